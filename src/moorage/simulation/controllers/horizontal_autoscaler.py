"""HorizontalPodAutoscaler and KEDA's ScaledObject. With no metrics here, they keep a count within its bounds."""

import re
from typing import Literal

import msgspec

from moorage.cluster.journal import JournaledDict
from moorage.objects.autoscaling import HorizontalPodAutoscaler, ScaledObject
from moorage.objects.custom import CustomResource
from moorage.objects.inventory import is_stored
from moorage.objects.meta import KubeObject
from moorage.objects.workloads import check_count
from moorage.simulation.controllers.base import Context, Controller, Watches
from moorage.simulation.owners import WORKLOAD_KINDS, Owners, Ref

Autoscaler = HorizontalPodAutoscaler | ScaledObject
Bound = Literal["min", "max"]

_KINDS: tuple[type[Autoscaler], ...] = (ScaledObject, HorizontalPodAutoscaler)
_PAUSED, _PAUSED_AT = "autoscaling.keda.sh/paused", "autoscaling.keda.sh/paused-replicas"


class _Bounds(msgspec.Struct, frozen=True):
    least: int
    most: int
    idle: bool = False
    """A count of 0 is left alone."""


class HorizontalAutoscalerController(Controller):
    """It reconciles the targets."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._settings: JournaledDict[Literal["bound"], Bound] = JournaledDict(self.store.journal)
        self._overruled: JournaledDict[Ref, None] = JournaledDict(self.store.journal)

    def watches(self) -> Watches:
        return dict.fromkeys((*WORKLOAD_KINDS.values(), CustomResource), self._target_changed) | dict.fromkeys(
            _KINDS, self._changed
        )

    def start(self) -> None:
        for target in self._targets():
            self.enqueue(target)

    def hold_at(self, bound: Bound) -> bool:
        """Puts every target at that bound. False if there is none."""
        self._settings["bound"] = bound
        self.start()
        return bool(self._targets())

    def overrule(self, target: Ref) -> None:
        """Leaves the target's count to the user, whose question it is."""
        self._overruled[target] = None

    def bounds_of(self, target: Ref) -> tuple[int, int] | None:
        autoscalers = self._autoscalers(target)
        bounds = _bounds(autoscalers[0]) if autoscalers else None
        return (bounds.least, bounds.most) if bounds and bounds.least <= bounds.most else None

    def reconcile(self, ref: Ref) -> None:
        autoscalers = self._autoscalers(ref)
        if ref in self._overruled or not autoscalers or (bounds := _bounds(autoscalers[0])) is None:
            return
        name, controller, bound = Ref.of(autoscalers[0]), self.context.controller_of(ref), self._settings.get("bound")
        if bounds.least > bounds.most:
            if not is_stored(autoscalers[0]):
                self.history.unjudged[str(name)] = (
                    f"its minimum, {bounds.least:,}, is above its maximum, {bounds.most:,}"
                )
            return
        current = controller.replicas(ref)
        if current is None:
            if (bound or not is_stored(autoscalers[0])) and ref not in self.history.refused:
                self._report_missing(name, ref)
            return
        self.history.unjudged.pop(str(name), None)
        demand = max((found.demand for found in autoscalers if isinstance(found, HorizontalPodAutoscaler)), default=0)
        if not current and bounds.idle and not (bound and isinstance(autoscalers[0], ScaledObject)):
            return
        if bound:
            count, why = (bounds.least, "minimum") if bound == "min" else (bounds.most, "maximum")
        else:
            count = min(max(current, demand, bounds.least), bounds.most)
            why = {demand: "present demand", bounds.most: "maximum", bounds.least: "minimum"}.get(count, "")
        if count != current:
            check_count(str(name), count)
            controller.scale(ref, count)
            self.history.affected[ref] = None
            if not bound:
                self.history.assume(f"{ref} has {count:,} replicas, the {why} of {name.kind} {name.name}")

    def _report_missing(self, autoscaler: Ref, target: Ref) -> None:
        if self.store.index(Owners).all_pods(target) or target.kind not in WORKLOAD_KINDS:
            self.history.unjudged[str(autoscaler)] = f"it scales {target}, whose pod template is not known"
        elif "bound" in self._settings:
            self.history.warn(f"{autoscaler} scales {target}, which is not in the input")

    def _autoscalers(self, target: Ref) -> list[Autoscaler]:
        """The one whose bounds hold comes first: KEDA copies its own into a HorizontalPodAutoscaler."""
        return [
            found
            for kind in _KINDS
            for found in self.store.oldest_first(self.store.where(kind, _target, target).values())
        ]

    def _targets(self) -> list[Ref]:
        return sorted({_target(found) for kind in _KINDS for found in self.store.all(kind).values()})

    def _changed(self, old: Autoscaler | None, new: Autoscaler | None) -> None:
        if new is not None:
            self.enqueue(_target(new))

    def _target_changed(self, old: KubeObject | None, new: KubeObject | None) -> None:
        if new is not None and any(self.store.all(kind) for kind in _KINDS) and self._autoscalers(ref := Ref.of(new)):
            self.enqueue(ref)


def _target(autoscaler: Autoscaler) -> Ref:
    return Ref(autoscaler.namespace, autoscaler.spec.scale_target_ref.kind, autoscaler.spec.scale_target_ref.name)


def _bounds(autoscaler: Autoscaler) -> _Bounds | None:
    """None while it is paused."""
    if isinstance(autoscaler, HorizontalPodAutoscaler):
        bounds = _Bounds(autoscaler.spec.min_replicas, autoscaler.spec.max_replicas, idle=True)
    elif re.fullmatch("[0-9]{1,9}", fixed := autoscaler.metadata.annotations.get(_PAUSED_AT, "")):
        bounds = _Bounds(int(fixed), int(fixed))
    elif autoscaler.metadata.annotations.get(_PAUSED, "false").lower() != "false":
        return None
    else:
        spec = autoscaler.spec
        bounds = _Bounds(spec.min_replica_count, spec.max_replica_count, idle=spec.idle_replica_count is not None)
    return bounds
