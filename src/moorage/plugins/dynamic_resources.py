"""DynamicResources: allocates the devices that a pod's ResourceClaims ask for, and keeps the pod where they are."""

import math
from collections.abc import Hashable, Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from moorage.cluster.arrays import Mask
from moorage.cluster.changes import NodeChange, PodChange
from moorage.cluster.extended_resources import ExtendedResources
from moorage.cluster.nodes import Nodes
from moorage.cluster.shape import DEVICE_CLAIMS, PodInfo
from moorage.framework import filtering
from moorage.framework.actions import RecordEvent, Steps
from moorage.framework.config import parse_duration
from moorage.framework.events import ClusterEvent
from moorage.framework.plugin import Args, Filter, Handle, PostFilter, PreBind, PreEnqueue, PreFilter, Reserve, Score
from moorage.framework.profile import Profile
from moorage.framework.reasons import Code, because
from moorage.framework.results import Diagnosis, PostFilterResult, Rejection, Scores, Unschedulable
from moorage.framework.scoring import scaled
from moorage.objects.devices import DeviceClass, DeviceTaintRule, ResourceClaim, ResourceSlice
from moorage.objects.quantity import may_be_devices
from moorage.plugins.devices import conditions, writing
from moorage.plugins.devices.demand import UnusableClaimError
from moorage.plugins.devices.extended import ExtendedClaim, ExtendedClaims, made_for
from moorage.plugins.devices.ledger import Consumer, Ledger
from moorage.plugins.devices.pod_claims import PodClaims, references
from moorage.plugins.devices.taints import DeviceTaints

if TYPE_CHECKING:
    from moorage.plugins.devices.judging import Judgement

_STEPS_PER_SECOND = 20_000
"""The engine has no clock, so `filterTimeout` buys steps of search; few, since nothing else runs meanwhile."""


class DynamicResourcesArgs(Args, frozen=True):
    filter_timeout: str = "10s"
    """Zero lifts the bound."""
    binding_timeout: str = "10m"


class _Reserved(NamedTuple):
    claims: list[ResourceClaim]
    extended: ExtendedClaim | None


class DynamicResources(PreEnqueue, PreFilter, Filter, PostFilter, Score, Reserve, PreBind):
    args: DynamicResourcesArgs
    profile: Profile
    explained_by_filters = scores_in_range = True
    only_for = DEVICE_CLAIMS
    reads = {
        *(NodeChange.LABELS, NodeChange.ALLOCATABLE, PodChange.REMOVED),
        *(ResourceClaim, ResourceSlice, DeviceClass, DeviceTaintRule),
    }
    journaled = True

    def __init__(self, args: DynamicResourcesArgs, handle: Handle) -> None:
        super().__init__(args, handle)
        self._steps = parse_duration(args.filter_timeout) * _STEPS_PER_SECOND or math.inf
        self._binding_timeout = parse_duration(args.binding_timeout)
        if self._binding_timeout < 1:
            raise ValueError("bindingTimeout must be at least 1s")
        self._ledger = self.cluster.listener(Ledger)
        self._resources = self.cluster.listener(ExtendedResources)
        self._extended = self.cluster.listener(ExtendedClaims)
        self.cluster.listener(DeviceTaints)
        self._reserved: dict[str, _Reserved] = {}
        """By pod, from Reserve to the end of PreBind."""

    def key(self, pod: PodInfo) -> Hashable:
        claims = tuple(key for key, _ in references(pod)) if pod.spec.resource_claims else ()
        if pod.shape.features & DEVICE_CLAIMS:
            return claims, pod.shape.requests_key, *self._extended.made(pod)
        return claims

    def hint(self, pod: PodInfo, event: ClusterEvent) -> bool:
        old, new = event.old, event.new
        if not self._concerns(pod):
            return DeviceClass in event.changes  # it was only waiting for a class, or has just lost one
        if ResourceClaim in event.changes:
            claim = new or old
            if made_for(claim) == (pod.key, pod.uid) or any(key == claim.key for key, _ in references(pod)):
                return True
            # Any deleted claim may have held devices that it did not show yet.
            return new is None or self._ledger.freed_by.get(new.key) is new
        if PodChange.REMOVED in event.changes:  # a bound pod's devices are freed by a change to its claim
            return not old.spec.node_name and bool(old.features & DEVICE_CLAIMS)
        return True

    def pre_enqueue(self, pod: PodInfo) -> Unschedulable | None:
        # A gated pod is told nothing, so an API that cannot be read is left for PreFilter to report.
        if pod.spec.resource_claims and ResourceClaim not in self.cluster.unavailable:
            try:
                PodClaims(self.cluster, pod)
            except UnusableClaimError as error:
                return Unschedulable(error.reason)
        return None

    def pre_filter(self, pod: PodInfo) -> Unschedulable | None:
        if self._concerns(pod):
            self._ledger.expire(self.handle.now)
            try:
                PodClaims(self.cluster, pod).demand()
            except UnusableClaimError as error:
                return Unschedulable(error.reason)
        return None

    def filter(self, pod: PodInfo, nodes: Nodes) -> Iterable[Rejection]:
        return self._rejections(pod, nodes) if self._concerns(pod) else ()

    def post_filter(self, pod: PodInfo, diagnosis: Diagnosis) -> PostFilterResult | None:
        release = self.cluster.kubernetes
        if diagnosis.refusal and not diagnosis.refusal.resolvable and release.dynamic_resources:
            if release.post_filter_skips_claimless and not pod.spec.resource_claims:
                return None
            # Upstream fails here when its own PreFilter was never reached, and so never tries preemption.
            order = [plugin.name for plugin in self.profile.pre_filter]
            reached = self.name in order and not diagnosis.rejectors.isdisjoint(order[order.index(self.name) :])
            return None if reached else PostFilterResult(final=True)
        if self.name in diagnosis.rejectors and (abandoned := self._ledger.abandoned()):
            return PostFilterResult(actions=[writing.retraction(claim) for claim in abandoned])
        if any(r.code is Code.DEVICES_ELSEWHERE for r in diagnosis.causes) and (claim := self._in_the_way(pod)):
            return PostFilterResult("deallocation of ResourceClaim completed", actions=[writing.deallocation(claim)])
        # A new class may supply what NodeResourcesFit found lacking, and only this plugin hears of classes.
        if pod.shape.features & DEVICE_CLAIMS:
            lacking = {reason.resource for reason in diagnosis.causes if reason.code is Code.INSUFFICIENT_RESOURCE}
            if any(map(may_be_devices, lacking.difference(self._resources.unchecked(pod)))):
                return PostFilterResult(rejectors={self.name})
        return None

    def score(self, pod: PodInfo, nodes: Nodes) -> Scores | None:
        if not (pod.spec.resource_claims and self.cluster.kubernetes.scores_first_available):
            return None
        claims = PodClaims(self.cluster, pod)
        if not any(request.first_available for claim in claims.named for request in claim.spec.devices.requests):
            return None
        return self._judged(claims, nodes).scores()

    def normalize(self, scores: Scores) -> Scores:
        return scaled(scores)

    def reserve(self, pod: PodInfo, node: str) -> Unschedulable | None:
        if not self._concerns(pod):
            return None
        from moorage.plugins.devices.allocator import Allocator

        nodes = Nodes(self.cluster, self.cluster.nodes.row_of[node])
        try:
            claims = PodClaims(self.cluster, pod)
            _, extended, demand = next(claims.variants(nodes))
        except UnusableClaimError as error:
            return Unschedulable(error.reason)
        allocations = Allocator(demand, nodes, self.profile).allocate(self._steps) if demand.claims else []
        if allocations is None:
            return Unschedulable(because(Code.INSUFFICIENT_DEVICES))
        planned = {claim.key: allocation for claim, allocation in zip(demand.claims, allocations, strict=True)}
        reserved = _Reserved([*claims.named, extended.claim] if extended else claims.named, extended)
        self.cluster.journal.put(self._reserved, pod.key, reserved)
        for claim in reserved.claims:
            self._ledger.reserve(claim, _consumer(pod), planned.get(claim.key))
        return None

    def unreserve(self, pod: PodInfo, node: str) -> None:
        self._release(pod)

    def pre_bind(self, pod: PodInfo, node: str) -> Steps | None:
        return self._write(pod, node) if pod.key in self._reserved else None

    def _concerns(self, pod: PodInfo) -> bool:
        return bool(pod.spec.resource_claims or self._resources.unchecked(pod) or self._extended.made(pod))

    def _judged(self, claims: PodClaims, nodes: Nodes) -> "Judgement":
        from moorage.plugins.devices.judging import Judgement  # with the allocator, which few clusters need

        return Judgement(claims, nodes, self.profile, self._steps)

    def _write(self, pod: PodInfo, node: str) -> Steps:
        claims, extended = self._reserved[pod.key]
        if extended and self._ledger.claim(extended.claim.key) is None:
            created = yield from writing.create(self.handle, extended.claim)
            self._ledger.reserve(created, _consumer(pod), self._ledger.allocation(extended.claim))
            self.cluster.journal.put(self._reserved, pod.key, _Reserved([*claims, created], extended))
            claims = [*claims[:-1], created]
        for claim in claims:
            self._ledger.note_write(claim.key, _consumer(pod))
            yield from writing.commit(self.handle, claim, _consumer(pod), node)
        if extended or pod.object.status.extended_resource_claim_status:
            yield writing.announcement(pod.object, extended)
        note = f"waiting for binding conditions for device on node {node}"
        event = RecordEvent(pod.object, self.profile.name, "Normal", "BindingConditionsPending", "Scheduling", note)
        for claim in claims if self.cluster.kubernetes.device_binding_conditions else ():
            yield from writing.await_conditions(self.handle, claim, self._binding_timeout, event)
        self._release(pod)

    def _release(self, pod: PodInfo) -> None:
        reserved = self.cluster.journal.pop(self._reserved, pod.key)
        for claim in reserved.claims if reserved else ():
            self._ledger.release(claim, _consumer(pod))

    def _rejections(self, pod: PodInfo, nodes: Nodes) -> Iterator[Rejection]:
        try:
            judgement = self._judged(PodClaims(self.cluster, pod), nodes)
        except UnusableClaimError as error:  # PreFilter has said so, unless it is disabled or `explain` goes on
            yield Rejection(error.reason, nodes.full(True))
            return
        yield from judgement.shortages(partial(self._reached, pod, nodes))
        if ties := list(judgement.ties(self._is_hopeless)):

            def detail(position: int) -> str:
                return ", ".join(f"claim {tie.claim.key} {tie.why}" for tie in ties if tie.nodes[position])

            yield Rejection(
                because(Code.DEVICES_ELSEWHERE), np.logical_or.reduce([t.nodes for t in ties]), detail=detail
            )

    def _is_hopeless(self, claim: ResourceClaim) -> bool:
        waits = self.cluster.kubernetes.device_binding_conditions
        return waits and conditions.is_hopeless(claim, self._binding_timeout, self.handle.clock.wall)

    def _in_the_way(self, pod: PodInfo) -> ResourceClaim | None:
        """A claim that nobody else uses, and whose devices alone keep the pod off some node."""
        nodes = Nodes(self.cluster)
        judgement = self._judged(PodClaims(self.cluster, pod), nodes)
        otherwise_fit = self._reached(pod, nodes)
        for rejection in judgement.shortages(otherwise_fit.copy):
            otherwise_fit &= ~rejection.nodes
        for claim, tied, _ in judgement.ties(self._is_hopeless):
            if claim.status.allocation and self._idle(claim, pod) and (otherwise_fit & tied).any():
                return claim
        return None

    def _reached(self, pod: PodInfo, nodes: Nodes) -> Mask:
        """The nodes that everything before this filter lets through."""
        names = filtering.pre_filter(self.profile, pod).names
        reached = nodes.exists if names is None else nodes.exists & nodes.named(*names)
        for plugin in self.profile.filter[: self.profile.filter.index(self)]:
            reached &= np.logical_not(plugin.refused(pod, nodes))
        return reached

    def _idle(self, claim: ResourceClaim, pod: PodInfo) -> bool:
        """Whether no other pod uses the claim. A reservation that we wrote for a pod and then did not bind is void."""
        ours, placed = self._ledger.written_for.get(claim.key, ()), self.cluster.pods.placed
        return self._ledger.use(claim) is None and all(
            user == _consumer(pod) or (user in ours and f"{claim.namespace}/{user.name}" not in placed)
            for user in claim.status.reserved_for
        )


def _consumer(pod: PodInfo) -> Consumer:
    return Consumer(resource="pods", name=pod.name, uid=pod.uid)
