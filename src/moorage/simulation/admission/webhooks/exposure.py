"""Which webhooks a pod is shown to, and which injectors it asks for. Pods that agree in this are comparable."""

from collections.abc import Iterable
from datetime import datetime

import msgspec

from moorage.objects.meta import ObjectMeta
from moorage.objects.pod import PodSpec
from moorage.objects.selectors import compile_selector
from moorage.objects.webhooks import MutatingWebhookConfiguration
from moorage.simulation.admission.webhooks.injectors import INJECTORS, MARKER_KEYS, Injector


class Exposure(msgspec.Struct, frozen=True):
    webhooks: frozenset[str] = frozenset()
    """The configurations' names: one's webhooks are usually the same server behind different selectors."""
    opted_in: frozenset[Injector] = frozenset()
    opted_out: frozenset[Injector] = frozenset()


NO_EXPOSURE = Exposure()


class Webhooks:
    """Those that are called for new pods."""

    def __init__(self, configurations: Iterable[MutatingWebhookConfiguration]) -> None:
        self._webhooks = [
            (
                found,
                webhook.name,
                compile_selector(webhook.namespace_selector),
                compile_selector(webhook.object_selector),
            )
            for found in configurations
            for webhook in found.webhooks
            if any(rule.covers_new_pods for rule in webhook.rules)
        ]

    def of_injector(self, injector: Injector) -> set[str]:
        return {found.name for found, name, _, _ in self._webhooks if injector.domain in name}

    def bypassed(self, exposure: Exposure) -> frozenset[Injector]:
        """The injectors that are installed, and that such a pod is not shown to, though older pods may have been."""
        installed = ((injector, self.of_injector(injector)) for injector in INJECTORS)
        return frozenset(injector for injector, names in installed if names and names.isdisjoint(exposure.webhooks))

    def exposure(self, namespace: ObjectMeta, pod: ObjectMeta, spec: PodSpec, when: datetime | None = None) -> Exposure:
        """A pod that was made at `when` never met the webhooks that came later."""
        webhooks = self._showing(namespace, pod, when) if self._webhooks else NO_EXPOSURE.webhooks
        if MARKER_KEYS.isdisjoint((*namespace.labels, *namespace.annotations, *pod.labels, *pod.annotations)):
            return Exposure(webhooks) if webhooks else NO_EXPOSURE
        asked = [(injector, injector.asked_for(namespace, pod, spec)) for injector in INJECTORS]
        opted_in, opted_out = (frozenset(found for found, wish in asked if wish is want) for want in (True, False))
        return Exposure(webhooks, opted_in, opted_out)

    def _showing(self, namespace: ObjectMeta, pod: ObjectMeta, when: datetime | None) -> frozenset[str]:
        return frozenset(
            found.name
            for found, _, namespaces, objects in self._webhooks
            if namespaces.matches(namespace.labels) and objects.matches(pod.labels)
            if not (when and (found.metadata.creation_timestamp or when) > when)
        )
