"""Keeps a gang's members from being scheduled singly once the cluster has their PodGroup resource.

Without the resource they are ordinary pods. A scheduler's role cannot watch for its arrival, so each write that rests
on its absence asks the API server first.
"""

import asyncio
from collections.abc import Mapping

from moorage.engine.engine import Engine
from moorage.framework.actions import ActionError
from moorage.live.connection.client import ApiClient, ApiError, path_of
from moorage.live.connection.discovery import served_api
from moorage.live.scheduling.informer import Informer
from moorage.objects.meta import KubeObject
from moorage.objects.pod import Pod
from moorage.objects.podgroup import GROUP_KINDS, AnyPodGroup, group_key, group_kind, group_title


class UngroupedMembers:
    def __init__(self, engine: Engine, client: ApiClient, informers: Mapping[type[KubeObject], Informer]) -> None:
        self._engine = engine
        self._guards = {
            kind: _Guard(engine, client, kind, informers[kind]) for kind in GROUP_KINDS if kind in informers
        }

    async def check(self, key: str) -> None:
        """Raises ActionError unless this pod may be bound, or may preempt, as the engine decided."""
        pod = self._engine.known(Pod).get(key)
        if pod and (group := group_key(pod)) and (guard := self._guards.get(group_kind(group))):
            await guard.check(pod)


class _Guard:
    """For one of the PodGroup resources."""

    def __init__(self, engine: Engine, client: ApiClient, kind: type[AnyPodGroup], informer: Informer) -> None:
        self._engine, self._client, self._kind, self._hurry = engine, client, kind, informer.hurry
        informer.on_installed = self._installed
        self._assumed: set[str] = set()
        """Members that had been given a node singly, and were not yet bound, when the resource was noticed."""
        self._asking = asyncio.Lock()
        self._asked = 0
        self._last_absent = 0

    def _installed(self) -> None:
        pods = (placement.pod.object for placement in self._engine.cluster.pods.placed.values())
        self._assumed = {pod.key for pod in pods if not pod.spec.node_name and self._is_member(pod)}

    async def check(self, pod: Pod) -> None:
        if not self._is_member(pod):
            return
        installed = self._kind in self._engine.cluster.absent and not await self._still_absent()
        if installed or pod.key in self._assumed:
            self._assumed.discard(pod.key)
            self._hurry.set()
            title = group_title(group_key(pod))
            raise ActionError(f"the cluster now has the PodGroup resource, so pod group {title} applies")

    def _is_member(self, pod: Pod) -> bool:
        profile = self._engine.profiles.get(pod.spec.scheduler_name)
        return bool(profile and profile.grouping and (key := group_key(pod)) and group_kind(key) is self._kind)

    async def _still_absent(self) -> bool:
        """One request serves all who were waiting when it was sent."""
        arrived = self._asked
        async with self._asking:
            if self._last_absent <= arrived:
                self._asked += 1
                api = await served_api(self._client, self._kind.api) if self._kind.api.older else None
                api = api or self._kind.api
                try:
                    await self._client.request("GET", f"{path_of(api)}?limit=1")
                except ApiError as error:
                    if error.code not in (403, 404):
                        raise
                    if await self._client.lacks(api, error):
                        self._last_absent = self._asked
            return self._last_absent > arrived
