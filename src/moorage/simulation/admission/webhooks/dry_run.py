"""`--server-dry-run`: the API server's own admission says what a new pod would become. Nothing is stored."""

from typing import Any, Protocol

import msgspec

from moorage.objects.admission import LimitRange, PriorityClass, ResourceQuota, RuntimeClass
from moorage.objects.inventory import Inventory, is_stored
from moorage.objects.meta import KubeObject, Namespace, ObjectMeta
from moorage.objects.ownership import MANIFEST_SPEC, manifest_spec, plain, template_in
from moorage.objects.pod import Pod
from moorage.objects.pod_security import FAILED_CHECKS
from moorage.objects.webhooks import MutatingWebhookConfiguration
from moorage.objects.workloads import PodTemplate, Rollout, template_digest
from moorage.simulation.admission.refusal import RefusedError
from moorage.simulation.admission.webhooks.evidence import Evidence
from moorage.simulation.admission.webhooks.mutation import containers_of, difference
from moorage.simulation.admission.webhooks.prediction import Prediction
from moorage.simulation.owners import Owners, Ref, controller_of
from moorage.simulation.store import Store, namespace_of

Json = dict[str, Any]

_GROUNDS = "as the API server's dry run shows"


class Reply(msgspec.Struct, frozen=True):
    code: int
    message: str = ""
    pod: Pod | None = None


class Server(Protocol):
    def get(self, stored: KubeObject) -> Json | None:
        """With all its fields."""

    def dry_run(self, pod: Json) -> Reply: ...


class NotAsked(msgspec.Struct, frozen=True):
    """The dump is all there is to go by."""

    reason: str
    doubtful: bool = False
    """The server refused the pod, and may do so in earnest too."""


class ServerDryRun:
    def __init__(self, server: Server, store: Store, inventory: Inventory, evidence: Evidence) -> None:
        self._server, self._store, self._inventory, self._evidence = server, store, inventory, evidence
        self._answers: dict[tuple[Ref, str], Prediction | NotAsked | RefusedError] = {}

    def predict(self, pod: Pod, owner: Ref | None) -> Prediction | NotAsked:
        """Asks once for each template. Raises RefusedError."""
        maker = controller_of(pod) or Ref.of(pod)
        workload = self._store.index(Owners).workload(maker)
        key = maker, template_digest(workload) if workload else ""
        if key not in self._answers:
            self._answers[key] = self._ask(pod, owner)
        if isinstance(answer := self._answers[key], RefusedError):
            raise RefusedError(*answer.args)
        return answer

    def _ask(self, pod: Pod, owner: Ref | None) -> Prediction | NotAsked | RefusedError:
        if missing := self._yet_to_be_applied(pod):
            return NotAsked(f"the change to {missing} is not applied yet")
        if (template := self._whole_template(pod)) is None:
            return NotAsked("its whole pod template is not known")
        manifest = _manifest(pod, template, seen.pod if owner and (seen := self._evidence.of(owner)) else None)
        reply, notes = self._server.dry_run(manifest), []
        account = manifest["spec"].pop("serviceAccountName", None), manifest["spec"].pop("serviceAccount", None)
        if reply.code == 403 and any(account) and (again := self._server.dry_run(manifest)).pod:
            reply, notes = again, [f"the service account {account[0] or account[1]}, taken to be created first"]
        if reply.pod:
            prediction = Prediction.of(difference(PodTemplate(pod.metadata, pod.spec), reply.pod), _GROUNDS)
            prediction.notes, prediction.certain = notes, True
            return prediction
        quotas = (quota.namespace for quota in self._evidence.stored(ResourceQuota).values())
        # A quota that is full now may have room by the time that the pod is made.
        if reply.code not in (400, 403, 422) or (reply.code == 403 and pod.namespace in quotas):
            return NotAsked(f"the API server's dry run failed: {reply.message}", doubtful=True)
        return RefusedError(reply.message)

    def _yet_to_be_applied(self, pod: Pod) -> str:
        """An object that bears on the pod's admission, and that the server does not have as the change leaves it."""
        namespace, known = self._store.get(Namespace, pod.namespace), self._evidence.stored(Namespace)
        before = self._evidence.namespace(pod.namespace)
        if known and namespace and (pod.namespace not in known or _marks(before) != _marks(namespace.metadata)):
            return f"Namespace {pod.namespace}"
        others = (
            self._store.get(PriorityClass, pod.spec.priority_class_name),
            self._store.get(RuntimeClass, pod.spec.runtime_class_name),
            *self._store.where(LimitRange, namespace_of, pod.namespace).values(),
            *self._store.all(MutatingWebhookConfiguration).values(),
        )
        changed = (found for found in others if found and found != self._evidence.stored(type(found)).get(found.key))
        return next((f"{type(found).__name__} {found.name}" for found in changed), "")

    def _whole_template(self, pod: Pod) -> Json | None:
        """From the manifest that it comes from, or else from the server."""
        owners, ref = self._store.index(Owners), controller_of(pod)
        if ref is None:
            return self._inventory.pod_manifests.get(pod.key)
        while ref and (workload := owners.workload(ref)):
            if isinstance(workload, Rollout) and workload.spec.workload_ref:
                ref = Ref(ref.namespace, workload.spec.workload_ref.kind, workload.spec.workload_ref.name)
                ref = None if ref.kind == "Rollout" else ref
                continue
            if MANIFEST_SPEC in workload.metadata.annotations:
                return template_in(manifest_spec(workload))
            if is_stored(workload):
                on_server = self._evidence.stored(type(workload)).get(workload.key, workload)
                if template_digest(on_server) != template_digest(workload):  # an operator has changed it
                    return None
                document = self._server.get(workload)
                return template_in(document["spec"]) if document else None
            ref = owners.parent(ref)
        return None


def _marks(namespace: ObjectMeta) -> tuple[dict[str, str], dict[str, str]]:
    return namespace.labels, namespace.annotations


def _manifest(pod: Pod, template: Json, sibling: Pod | None) -> Json:
    """The whole template, with what its controller and the steps so far have made of it."""
    spec, simulated, sizes = dict(template.get("spec", {})), plain(pod.spec), containers_of(pod.spec)
    for field in ("containers", "initContainers"):
        spec[field] = [
            container | {"resources": container.get("resources", {}) | plain(sizes[container["name"]].resources)}
            if container.get("name") in sizes
            else container
            for container in spec.get(field, ())
        ]
    spec |= {field: simulated[field] for field in ("nodeSelector", "tolerations", "affinity") if field in simulated}
    named = {volume.get("name") for volume in spec.get("volumes", ())}
    claims = [v for v in simulated.get("volumes", ()) if "persistentVolumeClaim" in v and v["name"] not in named]
    metadata = {
        "generateName": f"{pod.name}-",
        "namespace": pod.namespace,
        "labels": pod.metadata.labels,
        "annotations": {key: text for key, text in pod.metadata.annotations.items() if key != FAILED_CHECKS},
        # Some webhooks, the vertical autoscaler's among them, look up the owner, so it must be one that exists.
        "ownerReferences": plain(sibling.metadata).get("ownerReferences", []) if sibling else [],
    }
    volumes = [*spec.get("volumes", ()), *claims]
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec | {"volumes": volumes}}
