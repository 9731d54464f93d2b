"""The limit that the API server sets: lists, watches, and writes each binding and event, but decides nothing."""

import asyncio
import itertools
import json
import ssl
import sys
from datetime import UTC, datetime
from pathlib import Path

import aiohttp
import msgspec
import uvloop

WRITERS = 32


class Fields(msgspec.Struct, rename="camel"):
    name: str = ""
    uid: str = ""
    resource_version: str = ""
    node_name: str = ""


class Listed(msgspec.Struct):
    metadata: Fields
    spec: Fields | None = None
    items: "list[Listed]" = []


async def write(session: aiohttp.ClientSession, pod: Fields, node: str) -> None:
    binding = {"metadata": {"name": pod.name, "uid": pod.uid}, "target": {"kind": "Node", "name": node}}
    event = {
        "metadata": {"name": f"{pod.name}.scheduled"},
        "eventTime": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
        "regarding": {"kind": "Pod", "namespace": "default", "name": pod.name, "uid": pod.uid},
        "reportingController": "default-scheduler",
        "reportingInstance": "ceiling",
        "type": "Normal",
        "reason": "Scheduled",
        "action": "Binding",
        "note": f"Successfully assigned default/{pod.name} to {node}",
    }
    for path, body in (
        (f"/api/v1/namespaces/default/pods/{pod.name}/binding", binding),
        ("/apis/events.k8s.io/v1/namespaces/default/events", event),
    ):
        async with session.post(path, json=body) as reply:
            await reply.read()


async def main(kubeconfig: Path) -> None:
    config = json.loads(kubeconfig.read_text())
    cluster, token = config["clusters"][0]["cluster"], config["users"][0]["user"]["token"]
    connector = aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=cluster["certificate-authority"]))
    headers = {"Authorization": f"Bearer {token}"}
    async with aiohttp.ClientSession(
        cluster["server"], connector=connector, headers=headers, raise_for_status=True
    ) as session:
        nodes, pods = [
            msgspec.json.decode(await (await session.get(f"/api/v1/{plural}")).read(), type=Listed)
            for plural in ("nodes", "pods")
        ]
        pending = (pod.metadata for pod in pods.items if not pod.spec.node_name)
        pairs = zip(pending, itertools.cycle(node.metadata.name for node in nodes.items))

        async def writer() -> None:
            for pod, node in pairs:
                await write(session, pod, node)

        async def watcher() -> None:
            watch = await session.get(f"/api/v1/pods?watch=1&resourceVersion={pods.metadata.resource_version}")
            async for line in watch.content:
                msgspec.json.decode(line)

        await asyncio.gather(watcher(), *(writer() for _ in range(WRITERS)))


if __name__ == "__main__":
    uvloop.run(main(Path(sys.argv[1])))
