"""The controllers around volume claims: the binder, the ephemeral volume controller, and a stand-in provisioner."""

from collections.abc import Callable, Iterable

from msgspec.structs import replace

from moorage.objects.meta import KubeObject, ObjectMeta, OwnerReference
from moorage.objects.node import ZONE, Node
from moorage.objects.pod import Pod
from moorage.objects.selectors import Expression, NodeSelector, NodeSelectorTerm
from moorage.objects.storage import (
    NO_PROVISIONER,
    ClaimReference,
    CSIDriver,
    CSINode,
    CSISource,
    PersistentVolume,
    PersistentVolumeSpec,
    StorageClass,
    VolumeNodeAffinity,
)
from moorage.objects.volumes import BIND_COMPLETED, SELECTED_NODE, PersistentVolumeClaim, PhaseStatus
from moorage.planning.admission.chain import Admission
from moorage.planning.admission.refusal import RefusedError
from moorage.planning.inventory import is_stored
from moorage.planning.state import State


class Volumes:
    def __init__(self, state: State, admission: Admission, warn: Callable[[str], None]) -> None:
        self._state = state
        self._admission = admission
        self._stalled: set[str] = set()  # classes with a claim in the cluster that nothing has provisioned
        self._promised: dict[str, str] = {}  # claim to the unbound volume that names it
        self._warn = warn

    def start(self, claims: Iterable[PersistentVolumeClaim], refused: dict[str, str]) -> None:
        """Stores the input's claims, once its volumes are stored. Those that are not admitted go into `refused`."""
        for volume in list(self._state.all(PersistentVolume).values()):
            if reference := volume.spec.claim_ref:
                if volume.status.phase not in ("Released", "Failed"):
                    self._promised[f"{reference.namespace}/{reference.name}"] = volume.name
            elif not volume.status.phase:
                self._state.put(replace(volume, status=PhaseStatus("Available")))
        waiting = []
        for claim in sorted(claims, key=lambda claim: (not is_stored(claim), not claim.spec.volume_name)):
            if is_stored(claim) or claim.status.phase:
                self._admission.quotas.count(claim, 1)
                self._state.put(claim)
                if not claim.spec.volume_name:
                    waiting.append(claim)
                    storage_class = self._state.all(StorageClass).get(claim.class_name)
                    if storage_class and is_stored(storage_class):
                        self._stalled.add(storage_class.name)
                elif not is_stored(claim) and claim.status.phase == "Bound":
                    self._reconcile(claim)
                continue
            try:
                self.create(claim)
            except RefusedError as refusal:
                refused[f"{claim.namespace}/PersistentVolumeClaim/{claim.name}"] = str(refusal)
        if not all(
            is_stored(found) for kind in (PersistentVolume, StorageClass) for found in self._state.all(kind).values()
        ):
            for claim in waiting:  # a manifest may bring what it was waiting for
                self._reconcile(claim)

    def create(self, claim: PersistentVolumeClaim) -> None:
        """Unless it exists. Raises RefusedError."""
        if claim.key not in self._state.all(PersistentVolumeClaim):
            claim = self._admission.claim(claim)
            self._admission.quotas.count(claim, 1)
            self._state.put(claim)
            self._reconcile(claim)

    def create_ephemeral(self, pod: Pod) -> None:
        owner = OwnerReference("v1", "Pod", pod.name, pod.metadata.uid, controller=True)
        for volume in pod.spec.volumes:
            if volume.ephemeral:
                template = volume.ephemeral.volume_claim_template
                name = f"{pod.name}-{volume.name}"
                metadata = replace(template.metadata, name=name, namespace=pod.namespace, owner_references=(owner,))
                self.create(PersistentVolumeClaim(metadata, template.spec))

    def collect(self, pod: Pod) -> None:
        """Deletes the ephemeral claims of a pod that is gone."""
        for volume in pod.spec.volumes:
            claim = volume.ephemeral and self._state.all(PersistentVolumeClaim).get(f"{pod.key}-{volume.name}")
            if claim:
                self._admission.quotas.count(claim, -1)
                self._state.drop(claim)

    def patched(self, patched: KubeObject) -> None:
        """The scheduler has chosen a volume or a node for a claim."""
        if isinstance(patched, PersistentVolumeClaim):
            self._reconcile(patched)
        elif isinstance(patched, PersistentVolume) and (reference := patched.spec.claim_ref):
            claim = self._state.all(PersistentVolumeClaim).get(f"{reference.namespace}/{reference.name}")
            if claim and BIND_COMPLETED not in claim.metadata.annotations:
                self._bind(claim, patched)

    def copy_drivers(self, node: str, copy: str) -> None:
        if original := self._state.all(CSINode).get(node):
            self._state.put(replace(original, metadata=ObjectMeta(copy, annotations=original.metadata.annotations)))

    def _reconcile(self, claim: PersistentVolumeClaim) -> None:
        if BIND_COMPLETED in claim.metadata.annotations:
            return
        volumes = self._state.all(PersistentVolume)
        storage_class = self._state.all(StorageClass).get(claim.class_name)
        node = self._state.all(Node).get(claim.metadata.annotations.get(SELECTED_NODE, ""))
        if name := claim.spec.volume_name or self._promised.get(claim.key):
            volume = volumes.get(name)
            if volume and (volume.status.phase == "Available" or self._promised.get(claim.key, name) == name):
                self._bind(claim, volume)
        elif node and storage_class:
            self._bind(claim, self._provision(claim, storage_class, node))
        elif storage_class is None or storage_class.volume_binding_mode == "Immediate":
            if suitable := [volume for volume in volumes.values() if volume.available and volume.suits(claim)]:
                self._bind(claim, min(suitable, key=lambda volume: (volume.size, volume.name)))
            elif storage_class and self._provisions_at_once(storage_class):
                self._warn(
                    f"StorageClass {storage_class.name} provisions before a pod is placed; its new volumes are "
                    "taken to be usable in every zone that the class allows"
                )
                self._bind(claim, self._provision(claim, storage_class, None))

    def _provisions_at_once(self, storage_class: StorageClass) -> bool:
        """Whether the input shows that the class's provisioner is installed and working."""
        if storage_class.name in self._stalled or storage_class.provisioner == NO_PROVISIONER:
            return False
        return (
            storage_class.provisioner in self._state.all(CSIDriver)
            or any(self._topology_keys(name, storage_class) is not None for name in self._state.all(CSINode))
            or any(
                volume.class_name == storage_class.name and volume.status.phase == "Bound"
                for volume in self._state.all(PersistentVolume).values()
            )
        )

    def _topology_keys(self, node: str, storage_class: StorageClass) -> tuple[str, ...] | None:
        """None if the driver is not registered on the node."""
        registered = self._state.all(CSINode).get(node)
        for driver in (registered and registered.spec.drivers) or ():
            if driver.name == storage_class.provisioner:
                return driver.topology_keys or ()
        return None

    def _provision(
        self, claim: PersistentVolumeClaim, storage_class: StorageClass, node: Node | None
    ) -> PersistentVolume:
        """A volume in the node's topology, which is its zone unless the driver has registered other keys."""
        allowed: list[dict[str, tuple[str, ...]]]
        if node:
            keys, labels = self._topology_keys(node.name, storage_class), node.metadata.labels
            allowed = [{key: (labels[key],) for key in ((ZONE,) if keys is None else keys) if key in labels}]
        else:
            allowed = [
                {e.key: e.values for e in term.match_label_expressions} for term in storage_class.allowed_topologies
            ]
        terms = tuple(
            NodeSelectorTerm(tuple(Expression(key, "In", values) for key, values in term.items()))
            for term in allowed
            if term
        )
        name = f"pvc-{claim.namespace}-{claim.name}-{len(self._state.all(PersistentVolume))}"
        spec = PersistentVolumeSpec(
            capacity=claim.spec.resources.requests,
            access_modes=claim.spec.access_modes,
            volume_mode=claim.spec.volume_mode,
            storage_class_name=storage_class.name,
            volume_attributes_class_name=claim.spec.volume_attributes_class_name,
            csi=CSISource(storage_class.provisioner, name),
            node_affinity=VolumeNodeAffinity(NodeSelector(terms) if terms else None),
        )
        return PersistentVolume(ObjectMeta(name), spec)

    def _bind(self, claim: PersistentVolumeClaim, volume: PersistentVolume) -> None:
        spec = replace(volume.spec, claim_ref=ClaimReference(claim.namespace, claim.name, claim.metadata.uid))
        self._promised[claim.key] = volume.name
        self._state.put(replace(volume, spec=spec, status=PhaseStatus("Bound")))
        metadata = replace(claim.metadata, annotations=claim.metadata.annotations | {BIND_COMPLETED: "yes"})
        bound = replace(claim.spec, volume_name=volume.name)
        self._state.put(replace(claim, metadata=metadata, spec=bound, status=PhaseStatus("Bound")))
