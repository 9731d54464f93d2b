"""What the webhooks will do to a new pod: what they did to its owner's pods, or else to comparable workloads'."""

from collections.abc import Iterable, Sequence
from typing import Any

import msgspec

from moorage.objects.meta import ObjectMeta
from moorage.objects.pod import Pod
from moorage.objects.webhooks import MutatingWebhookConfiguration
from moorage.simulation.admission.webhooks.evidence import Evidence, Observation
from moorage.simulation.admission.webhooks.exposure import Exposure, Webhooks
from moorage.simulation.admission.webhooks.injectors import KNOWN_SIDECARS, Injector
from moorage.simulation.admission.webhooks.mutation import (
    Injected,
    Key,
    Mutation,
    Resize,
    containers_of,
    describe_addition,
)
from moorage.simulation.admission.webhooks.peers import Peers, largest, switches
from moorage.simulation.admission.webhooks.tolerations import ResourceTolerations, extended_resources
from moorage.simulation.owners import Ref

_NARROWING = ("selector", "affinity", "setting")
"""Additions of which neither taking nor leaving is the safe guess."""


class Prediction(msgspec.Struct):
    additions: dict[Key, Any] = msgspec.field(default_factory=dict)
    grounds: dict[Key, str] = msgspec.field(default_factory=dict)
    """For each addition, a clause such as `as its running pods have`."""
    resizes: tuple[Resize, ...] = ()
    resize_grounds: str = ""
    notes: list[str] = msgspec.field(default_factory=list)
    """Whatever else the pod is taken to get."""
    doubts: list[str] = msgspec.field(default_factory=list)
    """Why the pod cannot be judged."""
    certain: bool = False
    """The API server has admitted such a pod."""

    @property
    def mutation(self) -> Mutation:
        return Mutation(self.additions, self.resizes)

    @classmethod
    def of(cls, mutation: Mutation, grounds: str) -> "Prediction":
        return cls(dict(mutation.additions), dict.fromkeys(mutation.additions, grounds), mutation.resizes, grounds)

    def add(self, additions: Iterable[tuple[Key, Any]], grounds: str) -> None:
        for key, value in additions:
            if key not in self.additions:
                self.additions[key], self.grounds[key] = value, grounds

    def drop(self, keys: Iterable[Key]) -> None:
        for key in keys:
            self.additions.pop(key, None)

    def leave_out(self, key: Key, grounds: str) -> None:
        if key in self.additions:
            self.notes.append(f"no {describe_addition(key, self.additions.pop(key))}, as {grounds}")


class Predictor:
    def __init__(self, evidence: Evidence) -> None:
        self._evidence, self._tolerations = evidence, ResourceTolerations(evidence)
        self._groups: dict[object, tuple[Sequence[Observation], Peers]] = {}
        self._sidecars: dict[tuple[Injector, str], dict[Key, Injected]] = {}

    def predict(self, pod: Pod, owner: Ref | None, namespace: ObjectMeta, webhooks: Webhooks) -> Prediction:
        """The namespace and the webhooks are today's, which the change may have altered."""
        exposure = webhooks.exposure(namespace, pod.metadata, pod.spec)
        own = self._evidence.of(owner) if owner else None
        if own:
            prediction, examples = self._like_its_own(own, exposure), [own]
        else:
            prediction, examples = self._like_its_peers(pod, exposure)
        self._follow_switches(prediction, pod, exposure, examples)

        for injector in (
            exposure.opted_out
            | webhooks.bypassed(exposure)
            | ((own.exposure.opted_in - exposure.opted_in) if own else frozenset())
        ):
            prediction.drop(("container", name) for name in injector.containers)
        for injector in sorted(exposure.opted_in):
            self._inject(prediction, pod, injector, examples, webhooks.of_injector(injector) & exposure.webhooks)
        for injector in exposure.opted_in:
            for key in prediction.additions.keys() & {("container", name) for name in injector.containers}:
                added: Injected = prediction.additions[key]
                sized = injector.sized(added.container, pod.metadata.annotations)
                prediction.additions[key] = Injected(sized, added.place)

        for injector in sorted(exposure.opted_in):
            self._fill_placeholder(prediction, pod, injector)

        asked = extended_resources(pod.spec)
        for resource in {name for seen in examples for name in extended_resources(seen.template.spec)} - asked:
            prediction.drop(self._tolerations.of(resource))
        for resource in sorted(asked):
            for key, grounds in self._tolerations.of(resource).items():
                prediction.add([(key, key[1])], grounds)
        return prediction

    def _like_its_own(self, own: Observation, exposure: Exposure) -> Prediction:
        grounds = "as its running pods have" if own.unanimous else "as its newest pod has, though not all the others"
        prediction = Prediction.of(own.mutation, grounds)
        for webhook in own.exposure.webhooks - exposure.webhooks:
            kept = {key for other in exposure.webhooks for key in self._seen_by(other, own.pod.namespace)[1].common}
            prediction.drop(self._seen_by(webhook, own.pod.namespace)[1].common.keys() - kept)
        self._add_webhooks(prediction, exposure.webhooks - own.exposure.webhooks, own.pod.namespace)
        return prediction

    def _like_its_peers(self, pod: Pod, exposure: Exposure) -> tuple[Prediction, list[Observation]]:
        prediction, where = Prediction(), f"in {pod.namespace}"
        examples, peers = self._comparable(pod.namespace, exposure)
        nearby = bool(examples)
        if not nearby and exposure.webhooks:
            (examples, peers), where = self._comparable(None, exposure), "in other namespaces"
        if not examples:
            self._add_webhooks(prediction, exposure.webhooks, pod.namespace)
        prediction.add(peers.common.items(), f"as comparable workloads {where} have")
        for key, split in peers.splits.items():
            share = f"{split.have} of {peers.count} comparable workloads {where}"
            applies = split.applies_to(pod.metadata)
            if applies:
                prediction.add([(key, split.value)], f"as {share} have, going by its labels and annotations")
            elif applies is None and key[0] in ("container", "default"):
                prediction.add([(key, split.value)], f"to be safe: only {share} have it")
            elif applies is None and key[0] in _NARROWING and nearby:
                prediction.doubts.append(f"admission gave {describe_addition(key, split.value)} to {share}")
        return prediction, list(examples)

    def _follow_switches(
        self, prediction: Prediction, pod: Pod, exposure: Exposure, examples: list[Observation]
    ) -> None:
        """Where the pod's markers are not its examples', the rest of the cluster may show what they ask for."""
        own, theirs = switches(pod.metadata), {tag for seen in examples for tag in switches(seen.template.metadata)}
        for webhook in sorted(exposure.webhooks) if own != theirs else ():
            for key, split in self._seen_by(webhook, "")[1].splits.items():
                if key[0] != "container" or key[1] in KNOWN_SIDECARS:
                    continue
                if marks := split.opt_ins & (own - theirs):
                    prediction.add([(key, split.value)], f"as other workloads with {'='.join(min(marks))} have")
                elif split.side_by_side and split.opt_ins & theirs and not split.opt_ins & own:
                    prediction.leave_out(key, f"only workloads with {'='.join(min(split.opt_ins))} have it")

    def _add_webhooks(self, prediction: Prediction, webhooks: Iterable[str], namespace: str) -> None:
        for webhook in sorted(webhooks):
            examples, peers = self._seen_by(webhook, namespace)
            prediction.add(peers.common.items(), f"as the running pods that the webhook {webhook} saw have")
            if not examples:
                prediction.doubts.append(f"the webhook {webhook} may change its pods, and no running pod shows how")

    def _inject(
        self, prediction: Prediction, pod: Pod, injector: Injector, examples: list[Observation], webhooks: set[str]
    ) -> None:
        """For a pod whose markers ask for the injector. `webhooks` are those of its that the pod is shown to."""
        present = {name for field, name in prediction.additions if field == "container"}
        present |= {container.name for container in pod.spec.containers + pod.spec.init_containers}
        resized = any(
            seen.template.metadata.annotations.get(key) != pod.metadata.annotations.get(key)
            for seen in examples
            for key in injector.size_annotations
        )
        if not (resized or present.isdisjoint(injector.containers)):
            return
        if sidecars := self._usual_sidecars(injector, pod.namespace):
            prediction.drop(sidecars)
            prediction.add(sidecars.items(), f"as it is marked for {injector.name}, in the size that other pods have")
            return
        ignored = any(injector in seen.exposure.opted_in for seen in examples)
        if webhooks or not (ignored or self._evidence.covers(MutatingWebhookConfiguration)):
            prediction.doubts.append(f"it is marked for {injector.name}, and no running pod shows the sidecar's size")

    def _fill_placeholder(self, prediction: Prediction, pod: Pod, injector: Injector) -> None:
        """A template may declare the sidecar, to change part of it. The injector gives it the rest."""
        name, annotations = injector.containers[0], pod.metadata.annotations
        own = containers_of(pod.spec).get(name)
        if own is None or not injector.template_annotation or any(r.container == name for r in prediction.resizes):
            return
        if annotations.get(injector.template_annotation, "sidecar") != "sidecar":
            return
        if usual := self._usual_sidecars(injector, pod.namespace).get(("container", name)):
            sizes = injector.sized(usual.container, annotations).resources
            prediction.resizes += tuple(
                Resize(name, side, resource, None, size, regardless=False)
                for side in ("requests", "limits")
                for resource, size in getattr(sizes, side).items()
                if resource not in getattr(own.resources, side)
            )
            prediction.resize_grounds = prediction.resize_grounds or f"as {injector.name}'s other sidecars have"

    def _usual_sidecars(self, injector: Injector, namespace: str) -> dict[Key, Injected]:
        """From the namespace if it can be, and from pods whose annotations leave the size alone."""
        if (injector, namespace) not in self._sidecars:
            keys: list[Key] = [("container", name) for name in injector.containers]
            have = [seen for seen in self._evidence.everywhere if not seen.mutation.additions.keys().isdisjoint(keys)]
            have = [
                s for s in have if s.template.metadata.annotations.keys().isdisjoint(injector.size_annotations)
            ] or have
            have = [seen for seen in have if seen.pod.namespace == namespace] or have
            found = {key: [s.mutation.additions[key] for s in have if key in s.mutation.additions] for key in keys}
            self._sidecars[injector, namespace] = {key: largest(each) for key, each in found.items() if each}
        return self._sidecars[injector, namespace]

    def _comparable(self, namespace: str | None, exposure: Exposure) -> tuple[Sequence[Observation], Peers]:
        if (namespace, exposure) not in self._groups:
            among = self._evidence.everywhere if namespace is None else self._evidence.in_namespace(namespace)
            examples = [seen for seen in among if seen.exposure == exposure and (seen.whole or seen.mutation)]
            self._groups[namespace, exposure] = examples, Peers(examples)
        return self._groups[namespace, exposure]

    def _seen_by(self, webhook: str, namespace: str) -> tuple[Sequence[Observation], Peers]:
        if (namespace, webhook) not in self._groups:
            examples = [seen for seen in self._evidence.everywhere if seen.whole and webhook in seen.exposure.webhooks]
            examples = [seen for seen in examples if seen.pod.namespace == namespace] or examples
            self._groups[namespace, webhook] = examples, Peers(examples)
        return self._groups[namespace, webhook]
