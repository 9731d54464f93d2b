"""The client and the informer against a scripted server, for replies that a real one rarely gives."""

import asyncio
import contextlib
import json

import pytest
from aiohttp import TCPConnector, web
from aiohttp.test_utils import RawTestServer

from moorage.assemble import build_engine
from moorage.framework.config import default_configuration
from moorage.live.connection.client import ApiClient, ApiError, FencedError
from moorage.live.connection.credentials import CredentialSource
from moorage.live.connection.login import Login
from moorage.live.scheduling.driver import Driver
from moorage.live.scheduling.informer import Informer
from moorage.objects.node import Node
from moorage.objects.pod import Pod
from moorage.objects.podgroup import PodGroup
from moorage.objects.policy import PodDisruptionBudget


@pytest.fixture
def play(tmp_path):
    """Runs `story(client)` against a server that answers with `handler`."""

    async def main(handler, story, timeout):
        async with RawTestServer(handler) as server:
            kubeconfig = {
                "current-context": "c",
                "clusters": [{"name": "c", "cluster": {"server": f"http://127.0.0.1:{server.port}"}}],
                "users": [{"name": "c", "user": {"token": "secret"}}],
                "contexts": [{"name": "c", "context": {"cluster": "c", "user": "c"}}],
            }
            (tmp_path / "kubeconfig").write_text(json.dumps(kubeconfig))
            login = await Login.open(CredentialSource(str(tmp_path / "kubeconfig")))
            async with ApiClient(login, timeout=timeout) as client, asyncio.timeout(60):
                return await story(client)

    return lambda handler, story, timeout=600: asyncio.run(main(handler, story, timeout))


def node(name, version):
    return {"metadata": {"name": name, "resourceVersion": version}}


def listing(version, *items, next_page=""):
    return web.json_response({"metadata": {"resourceVersion": version, "continue": next_page}, "items": items})


def stream(*notices):
    return web.Response(text="".join(json.dumps({"type": kind, "object": body}) + "\n" for kind, body in notices))


def test_a_429_is_sent_again_after_the_pause_that_it_asks_for(play, monkeypatch):
    replies, pauses = [web.Response(text="done"), web.Response(status=429, headers={"Retry-After": "7"})], []

    async def handler(request):
        return replies.pop()

    async def sleep(seconds, real=asyncio.sleep):
        pauses.append(seconds)
        await real(0)

    monkeypatch.setattr(asyncio, "sleep", sleep)
    assert play(handler, lambda client: client.request("POST", "/write", {})) == b"done"
    assert 7 in pauses


def test_one_connection_carries_requests_whatever_their_replies_look_like(play):
    ports = set()

    async def handler(request):
        ports.add(request.transport.get_extra_info("peername"))
        body = await request.read()
        if request.path == "/hints":
            request.transport.write(b"HTTP/1.1 103 Early Hints\r\n\r\n")
        reply = web.Response(body=body, status={"/empty": 204, "/missing": 404}.get(request.path, 200))
        if request.path == "/chunked":
            reply.enable_chunked_encoding()
        if request.path == "/compressed":
            reply.enable_compression(web.ContentCoding.gzip)
        return reply

    async def story(client):
        for path in ("/plain", "/hints", "/chunked", "/compressed"):
            for text in ("é", "x" * 900_000):
                assert json.loads(await client.request("POST", path, text)) == text
        with pytest.raises(ApiError, match="HTTP 404 Not Found"):
            await client.request("GET", "/missing")
        assert await client.request("GET", "/empty") == b""

    play(handler, story)
    assert len(ports) == 1


@pytest.mark.parametrize(
    ("method", "sent", "tries"),
    [
        ("GET", b"", 2),
        ("PUT", b"", 2),
        ("POST", b"", 1),
        ("GET", b"SSH-2.0\r\n\r\n", 1),
        ("GET", b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhalf", 1),
    ],
)
def test_only_an_idempotent_request_that_met_a_closed_connection_is_repeated(play, method, sent, tries):
    seen = []

    async def handler(request):
        seen.append(request.method)
        request.transport.write(sent)
        request.transport.close()
        return web.Response()

    with pytest.raises(ApiError) as raised:
        play(handler, lambda client: client.request(method, "/pods", None if method == "GET" else {}))
    assert (raised.value.code, seen) == (0, [method] * tries)


def test_the_reply_to_an_abandoned_request_is_not_taken_for_the_next_one(play):
    arrived = asyncio.Event()

    async def handler(request):
        arrived.set()
        await asyncio.sleep(0.01)
        return web.Response(text=request.path)

    async def story(client):
        first = asyncio.create_task(client.request("GET", "/first"))
        await arrived.wait()
        first.cancel()
        await asyncio.wait([first])
        return await client.request("GET", "/second")

    assert play(handler, story) == b"/second"


def test_a_path_that_is_not_quoted_is_not_sent(play):
    async def handler(request):
        return web.Response()

    with pytest.raises(ApiError, match="not quoted"):
        play(handler, lambda client: client.request("GET", "/pods/two\r\nlines"))


def test_a_write_is_withheld_if_the_lease_lapses_while_its_connection_opens(play):
    received = []

    async def handler(request):
        received.append(await request.read())
        return web.Response()

    async def story(client):
        answers = [False, True]

        def fence():
            if not (answers and answers.pop()):
                raise FencedError("lapsed")

        client.fence = fence
        for _ in range(2):
            with pytest.raises(FencedError):
                await client.request("POST", "/write", {"bind": "it"})
        await client.request("GET", "/read")

    play(handler, story)
    assert received == [b""]


@pytest.mark.parametrize("reading", [True, False], ids=["while it waits for a line", "between two lines"])
def test_a_watch_ends_when_a_neighbouring_connection_falls_silent(play, reading):
    """The watch itself is never quiet for long, and must not be left reading from a closed session."""
    hung_up = asyncio.Event()

    async def handler(request):
        await (reply := web.StreamResponse()).prepare(request)
        try:
            while request.transport:
                if "watch" in request.query:
                    await reply.write(b"{}\n")
                await asyncio.sleep(0.02)
        finally:
            hung_up.set()
        return reply

    async def story(client):
        async def watch():
            async for _ in client.watch("/nodes"):
                if not reading:
                    await hung_up.wait()

        return await asyncio.gather(watch(), client.request("GET", "/silent"), return_exceptions=True)

    errors = play(handler, story, timeout=0.5)
    assert [type(error) for error in errors] == [ApiError, ApiError]
    assert [error.code for error in errors] == [0, 0]


def test_a_watch_outlasts_a_connection_that_cannot_be_opened_in_time(play, monkeypatch):
    refused = asyncio.Event()

    async def handler(request):
        await (reply := web.StreamResponse()).prepare(request)
        await reply.write(b"first\n")
        await refused.wait()
        await reply.write(b"second\n")
        return reply

    async def never_connects(*_, **__):
        raise TimeoutError

    async def story(client):
        await anext(lines := client.watch("/nodes"))
        monkeypatch.setattr(TCPConnector, "connect", never_connects)
        with pytest.raises(ApiError, match="in time"):
            await client.request("GET", "/pods")
        await asyncio.sleep(0.01)  # in which the pool would be closed
        refused.set()
        return [line async for line in lines]

    assert play(handler, story) == [[b"second"]]


def test_bookmarks_move_the_watch_on_and_lost_history_is_listed_again(play):
    script = [
        (None, listing("2", node("kept", "1"), next_page="more")),
        ("more", listing("2", node("gone", "2"))),
        ("2", stream(("ADDED", node("brief", "3")), ("BOOKMARK", node("", "8")))),
        ("8", stream(("ERROR", {"code": 410, "message": "too old"}))),
        (None, listing("20", node("kept", "1"), next_page="expired")),
        ("expired", web.json_response({"message": "the list took too long"}, status=410)),
        (None, listing("30", node("kept", "1"), node("new", "25"))),
        ("30", web.json_response({"message": "too old"}, status=410)),
        (None, listing("40", node("kept", "35"), node("new", "25"))),
        ("40", stream()),
    ]
    engine, asked, ended = build_engine(default_configuration("default-scheduler")), [], asyncio.Event()

    async def handler(request):
        asked.append(request.query.get("continue") or request.query.get("resourceVersion"))
        if len(asked) == len(script):
            ended.set()
        return script[len(asked) - 1][1] if len(asked) <= len(script) else stream()

    async def story(client):
        informer = asyncio.create_task(Informer(Node, client, Driver(engine)).run())
        await ended.wait()
        informer.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await informer

    play(handler, story)
    assert asked[: len(script)] == [position for position, _ in script]
    assert {name: n.metadata.resource_version for name, n in engine.known(Node).items()} == {"kept": "35", "new": "25"}


def test_pods_are_read_beside_the_nodes_and_fed_after_them(play, monkeypatch):
    monkeypatch.setattr("moorage.live.scheduling.informer.FED_AT_ONCE", 2)
    driver, fed, pods_read = Driver(build_engine(default_configuration("default-scheduler"))), [], asyncio.Event()
    driver.feed = lambda event: fed.append((event.kind, [found.name for found in event.objects]))

    async def handler(request):
        if "watch" in request.query:
            return stream()
        if request.path.endswith("/pods"):
            pods_read.set()
            return listing("1", node("pod", "1"))
        await pods_read.wait()
        if "continue" in request.query:
            return listing("1", node("b", "1"), node("c", "1"))
        return listing("1", node("a", "1"), next_page="more")

    async def story(client):
        pods, nodes = (Informer(kind, client, driver) for kind in (Pod, Node))
        pods.after = nodes
        tasks = [asyncio.create_task(informer.run()) for informer in (pods, nodes)]
        await pods.synced.wait()
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)

    play(handler, story)
    assert fed == [(Node, ["a", "b"]), (Node, ["c"]), (Pod, ["pod"])]


def test_a_later_list_is_fed_a_page_at_a_time(play, monkeypatch):
    monkeypatch.setattr("moorage.live.scheduling.informer.PAGE_SIZE", 2)
    driver, fed, watches = Driver(build_engine(default_configuration("default-scheduler"))), [], asyncio.Queue()
    driver.feed = lambda event: fed.append(len(event.objects))

    async def handler(request):
        if "watch" not in request.query:
            return listing("1", *(node(name, "1") for name in "abc"))
        watches.put_nowait(None)
        return web.json_response({"message": "too old"}, status=410)

    async def story(client):
        informer = asyncio.create_task(Informer(Node, client, driver).run())
        for _ in range(2):
            await watches.get()
        informer.cancel()
        await asyncio.wait([informer])

    play(handler, story)
    assert fed == [3, 2, 1]


def test_a_broken_custom_resource_does_not_hold_up_the_start_as_a_built_in_kind_does(play):
    engine, asked = build_engine(default_configuration("default-scheduler")), []

    async def handler(request):
        asked.append(request.path.rpartition("/")[2])
        return web.json_response({"message": "conversion webhook failed"}, status=500)

    async def story(client):
        groups, budgets = (Informer(kind, client, Driver(engine)) for kind in (PodGroup, PodDisruptionBudget))
        tasks = [asyncio.create_task(informer.run()) for informer in (groups, budgets)]
        await groups.synced.wait()
        while asked.count("poddisruptionbudgets") <= asked.count("podgroups"):
            await asyncio.sleep(0.01)
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        return budgets.synced.is_set()

    assert not play(handler, story)
    assert (engine.cluster.unavailable, engine.cluster.absent) == ({PodGroup: "conversion webhook failed"}, set())
