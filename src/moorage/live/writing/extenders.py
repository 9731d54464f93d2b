"""The HTTP side of scheduler extenders."""

import ssl
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self

import aiohttp
import msgspec
from aiohttp.abc import AbstractStreamWriter

from moorage.errors import InputError
from moorage.framework.actions import ActionError, CallExtender
from moorage.framework.config import Extender, ExtenderTLS, parse_duration
from moorage.live.connection.client import ApiClient, FencedError
from moorage.live.connection.pool import JSON, USER_AGENT, describe
from moorage.live.connection.route import Route
from moorage.live.connection.tls import ClientTLS
from moorage.live.pulse import Deadlines
from moorage.live.writing.pod_writes import confirm_binding
from moorage.objects.meta import KubeObject, ObjectMeta
from moorage.objects.node import Node
from moorage.objects.pod import Pod

DEFAULT_TIMEOUT = 5.0


class FencedBody(aiohttp.BytesPayload):
    """Asks the fence at the last moment: opening a connection can take longer than the lease has left."""

    def __init__(self, data: bytes, fence: Callable[[], None]) -> None:
        super().__init__(data, content_type=JSON)
        self._fence = fence

    async def write_with_length(self, writer: AbstractStreamWriter, content_length: int | None) -> None:
        self._fence()
        await super().write_with_length(writer, content_length)


class ExtenderClient:
    """Use it in `async with`."""

    def __init__(self, configs: Sequence[Extender], api: ApiClient) -> None:
        self._configs, self._api = configs, api
        self._tls = [_tls_context(index, config) for index, config in enumerate(configs)]
        self._deadlines = [Deadlines(parse_duration(config.http_timeout) or DEFAULT_TIMEOUT) for config in configs]
        whole = [config for config in configs if not config.node_cache_capable]
        self._needs_nodes = any(config.filter_verb or config.prioritize_verb for config in whole)
        self._needs_victims = any(config.preempt_verb for config in whole)
        self._originals: dict[tuple[type, str], msgspec.Raw] = {}

    async def __aenter__(self) -> Self:
        self._session = aiohttp.ClientSession(headers={"User-Agent": USER_AGENT}, cookie_jar=aiohttp.DummyCookieJar())
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    def tap(self, kind: type[KubeObject]) -> Callable[[KubeObject, msgspec.Raw | None], None] | None:
        """For the informers of kinds whose whole JSON an extender will be sent."""
        return self._remember if (kind is Pod and self._configs) or (kind is Node and self._needs_nodes) else None

    def _remember(self, obj: KubeObject, whole: msgspec.Raw | None) -> None:
        if whole is None or (isinstance(obj, Pod) and obj.spec.node_name and not self._needs_victims):
            self._originals.pop((type(obj), obj.key), None)
        else:
            self._originals[type(obj), obj.key] = whole.copy()

    def _whole(self, value: Any) -> Any:
        if isinstance(value, KubeObject):
            return self._originals.get((type(value), value.key), value)
        if isinstance(value, dict):
            return {key: self._whole(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._whole(item) for item in value]
        return value

    def is_binding(self, action: CallExtender) -> bool:
        return "PodUID" in action.body

    async def call(self, action: CallExtender) -> Any:
        config, deadlines = self._configs[action.extender], self._deadlines[action.extender]
        try:
            route = Route.to("urlPrefix", config.url_prefix)
        except ValueError as error:  # not at the start: an extender that is never called needs no address
            raise ActionError(f"extenders[{action.extender}]: {error}") from None
        url = f"{route.url}/{action.verb}"

        async def post() -> Any:
            async with self._session.post(
                url,
                data=FencedBody(msgspec.json.encode(self._whole(action.body)), self._api.fence),
                ssl=self._tls[action.extender],
                server_hostname=(config.tls_config and config.tls_config.server_name) or None,
                timeout=aiohttp.ClientTimeout(),
                **route.options(),
            ) as reply:
                if reply.status != 200:
                    problem = f"failed {action.verb} with extender at URL {url}, code {reply.status}"
                    raise ActionError(problem, reply.status)
                return msgspec.json.decode(await reply.read())

        try:
            return await deadlines.limit(post())
        except TimeoutError as error:
            raise ActionError(f"extender at URL {url} did not answer within {deadlines.seconds:g} s") from error
        except (aiohttp.ClientError, OSError, ValueError, msgspec.DecodeError) as error:
            raise ActionError(f"extender at URL {url}: {describe(error)}") from error

    async def bind(self, action: CallExtender) -> Any:
        """An extender that fails may have bound the pod first, so the API server has the last word."""
        self._api.fence()
        try:
            return await self.call(action)
        except FencedError:
            raise
        except ActionError as error:
            body = action.body
            pod = ObjectMeta(name=body["PodName"], namespace=body["PodNamespace"], uid=body["PodUID"])
            still_working = error.code == 0 and not isinstance(error.__cause__, aiohttp.ClientConnectorError)
            doubt_until = time.monotonic() + self._api.timeout if still_working else 0
            await confirm_binding(self._api, pod, body["Node"], doubt_until, error)
            return {}


def _tls_context(index: int, extender: Extender) -> ssl.SSLContext | bool:
    if extender.tls_config is None and not extender.enable_https:
        return True
    tls = extender.tls_config or ExtenderTLS()
    try:
        authority = tls.ca_data or (Path(tls.ca_file).read_bytes() if tls.ca_file else b"")
        certificate = tls.cert_data or (Path(tls.cert_file).read_bytes() if tls.cert_file else b"")
        key = tls.key_data or (Path(tls.key_file).read_bytes() if tls.key_file else b"")
        insecure = tls.insecure or (extender.enable_https and not authority)  # as in kube-scheduler
        return ClientTLS(authority, certificate, key, insecure).context()
    except (OSError, ValueError) as error:
        raise InputError(f"extenders[{index}].tlsConfig: {error}") from None
