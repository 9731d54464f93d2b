"""The controllers and Services that select pods."""

from collections.abc import Mapping
from typing import Annotated, Literal, TypeGuard, get_args

from msgspec import Meta
from msgspec.structs import replace

from moorage.errors import InputError
from moorage.objects.meta import Api, Condition, Instant, KubeObject, ObjectMeta, OwnerReference, Struct
from moorage.objects.pod import Pod, PodSpec
from moorage.objects.podgroup import NativeSpec
from moorage.objects.rollout_strategy import RolloutStatus, RolloutStrategy, WorkloadRef
from moorage.objects.selectors import LabelSelector
from moorage.objects.volumes import ClaimTemplate

POD_TEMPLATE_HASH = "pod-template-hash"
ROLLOUT_HASH = "rollouts-pod-template-hash"
REVISION_HASH = "controller-revision-hash"
TEMPLATE_GENERATION, POD_GENERATION = "deprecated.daemonset.template.generation", "pod-template-generation"
"""A DaemonSet's annotation, and the label in which its pods note it."""
JOB_CONTROLLER = "kubernetes.io/job-controller"

KUEUE = "kueue.x-k8s.io"
QUEUE_LABEL = f"{KUEUE}/queue-name"
"""Names the LocalQueue of a workload that Kueue manages."""

TEMPLATE_DIGEST = "moorage.io/template-digest"
"""An annotation that stands for the whole pod template, so that a change in a field we do not keep still rolls out."""
APPLIED_REPLICAS = "moorage.io/applied-replicas"
"""An annotation for: the manifest last applied gave `replicas`, so applying one without resets the count."""
RESTART_POLICY = "moorage.io/restart-policy"
"""An annotation for a manifest's `restartPolicy`, which only validation reads."""

MAX_REPLICAS = 200_000

Count = Annotated[int, Meta(ge=0, lt=2**31)]
CountOrPercent = Count | Annotated[str, Meta(pattern=r"^[0-9]{1,9}%$")]


def check_count(where: str, count: int | None) -> None:
    if count is not None and not 0 <= count <= MAX_REPLICAS:
        raise InputError(f"{where}: {count} is outside the limit of 0 to {MAX_REPLICAS:,} replicas")


def resolve(value: int | str, total: int, *, round_up: bool) -> int:
    """A count, or a percentage of `total`."""
    if isinstance(value, int):
        return value
    return (int(value.removesuffix("%")) * total + (99 if round_up else 0)) // 100


class PodTemplate(Struct, frozen=True):
    metadata: ObjectMeta = ObjectMeta()
    spec: PodSpec = PodSpec()


class WorkloadSpec(Struct, frozen=True):
    selector: LabelSelector | None = None
    template: PodTemplate = PodTemplate()


class ReplicaSetSpec(WorkloadSpec, frozen=True):
    replicas: Count | None = None


class ReplicaSetStatus(Struct, frozen=True):
    conditions: tuple[Condition, ...] = ()

    @property
    def failure(self) -> Condition | None:
        return next((c for c in self.conditions if (c.type, c.status) == ("ReplicaFailure", "True")), None)


class ReplicaSet(KubeObject, frozen=True):
    api = Api("apps/v1", "replicasets")
    spec: ReplicaSetSpec = ReplicaSetSpec()
    status: ReplicaSetStatus = ReplicaSetStatus()


class RollingUpdate(Struct, frozen=True):
    """Each kind of workload has its own defaults for these."""

    max_surge: CountOrPercent | None = None
    max_unavailable: CountOrPercent | None = None
    partition: Count = 0


class Strategy(Struct, frozen=True):
    type: Literal["RollingUpdate", "Recreate", "OnDelete"] = "RollingUpdate"
    rolling_update: RollingUpdate = RollingUpdate()


class Ordinals(Struct, frozen=True):
    start: Count = 0


class StatefulSetSpec(ReplicaSetSpec, frozen=True):
    volume_claim_templates: tuple[ClaimTemplate, ...] = ()
    service_name: str = ""
    pod_management_policy: Literal["OrderedReady", "Parallel"] = "OrderedReady"
    update_strategy: Strategy = Strategy()
    ordinals: Ordinals = Ordinals()


class StatefulSetStatus(Struct, frozen=True):
    current_revision: str = ""
    update_revision: str = ""


class StatefulSet(KubeObject, frozen=True):
    api = Api("apps/v1", "statefulsets")
    spec: StatefulSetSpec = StatefulSetSpec()
    status: StatefulSetStatus = StatefulSetStatus()


class DeploymentSpec(ReplicaSetSpec, frozen=True):
    strategy: Strategy = Strategy()
    paused: bool = False


class Deployment(KubeObject, frozen=True):
    api = Api("apps/v1", "deployments")
    spec: DeploymentSpec = DeploymentSpec()


class RolloutSpec(ReplicaSetSpec, frozen=True):
    strategy: RolloutStrategy = RolloutStrategy()
    paused: bool = False
    workload_ref: WorkloadRef | None = None


class Rollout(KubeObject, frozen=True):
    """Argo's stand-in for a Deployment."""

    api = Api("argoproj.io/v1alpha1", "rollouts", custom=True)
    spec: RolloutSpec = RolloutSpec()
    status: RolloutStatus = RolloutStatus()


class DaemonSetSpec(WorkloadSpec, frozen=True):
    update_strategy: Strategy = Strategy()


class DaemonSetStatus(Struct, frozen=True):
    current_number_scheduled: int = 0
    updated_number_scheduled: int = 0


class DaemonSet(KubeObject, frozen=True):
    api = Api("apps/v1", "daemonsets")
    spec: DaemonSetSpec = DaemonSetSpec()
    status: DaemonSetStatus = DaemonSetStatus()


class RevisionData(Struct, frozen=True):
    spec: WorkloadSpec = WorkloadSpec()


class ControllerRevision(KubeObject, frozen=True):
    """A pod template that a StatefulSet or DaemonSet has, or had."""

    api = Api("apps/v1", "controllerrevisions")
    data: RevisionData = RevisionData()
    revision: int = 0

    @property
    def hash(self) -> str:
        """As its pods are labelled. A DaemonSet's revision has that label too, and a StatefulSet's has that name."""
        return self.metadata.labels.get(REVISION_HASH, self.name)


class OnExitCodes(Struct, frozen=True):
    container_name: str | None = None
    operator: str = ""
    values: tuple[int, ...] = ()


class OnPodCondition(Struct, frozen=True):
    type: str = ""
    status: str = "True"


class PodFailureRule(Struct, frozen=True):
    action: str = ""
    on_exit_codes: OnExitCodes | None = None
    on_pod_conditions: tuple[OnPodCondition, ...] | None = None


class PodFailurePolicy(Struct, frozen=True):
    rules: tuple[PodFailureRule, ...] = ()


class JobSpec(WorkloadSpec, frozen=True):
    parallelism: Count | None = None
    completions: Count | None = None
    completion_mode: str = "NonIndexed"
    suspend: bool = False
    active_deadline_seconds: int | None = None
    backoff_limit: Count | None = None
    backoff_limit_per_index: Count | None = None
    max_failed_indexes: Count | None = None
    pod_failure_policy: PodFailurePolicy | None = None
    pod_replacement_policy: str = ""
    managed_by: str = JOB_CONTROLLER
    scheduling: NativeSpec | None = None


class UncountedPods(Struct, frozen=True):
    failed: tuple[str, ...] = ()


class JobStatus(Struct, frozen=True):
    succeeded: int = 0
    failed: int = 0
    failed_indexes: str = ""
    uncounted_terminated_pods: UncountedPods = UncountedPods()
    conditions: tuple[Condition, ...] = ()
    start_time: Instant | None = None


class Job(KubeObject, frozen=True):
    api = Api("batch/v1", "jobs")
    spec: JobSpec = JobSpec()
    status: JobStatus = JobStatus()


class JobTemplate(Struct, frozen=True):
    spec: JobSpec = JobSpec()
    metadata: ObjectMeta = ObjectMeta()


class CronJobSpec(Struct, frozen=True):
    job_template: JobTemplate = JobTemplate()
    suspend: bool = False


class CronJob(KubeObject, frozen=True):
    api = Api("batch/v1", "cronjobs")
    spec: CronJobSpec = CronJobSpec()


class ReplicationControllerSpec(Struct, frozen=True):
    selector: dict[str, str] = {}
    template: PodTemplate = PodTemplate()
    replicas: Count | None = None


class ReplicationController(KubeObject, frozen=True):
    api = Api("v1", "replicationcontrollers")
    spec: ReplicationControllerSpec = ReplicationControllerSpec()


class ServiceSpec(Struct, frozen=True):
    selector: dict[str, str] = {}


class Service(KubeObject, frozen=True):
    api = Api("v1", "services")
    spec: ServiceSpec = ServiceSpec()


Workload = Deployment | Rollout | ReplicaSet | ReplicationController | StatefulSet | DaemonSet | Job | CronJob
_WORKLOAD_TYPES = frozenset(get_args(Workload))


def is_workload(found: KubeObject) -> TypeGuard[Workload]:
    """For loops over all objects: `isinstance` with a union of structs takes ten times as long."""
    return type(found) in _WORKLOAD_TYPES


def template_of(workload: Workload) -> PodTemplate:
    return workload.spec.job_template.spec.template if isinstance(workload, CronJob) else workload.spec.template


def template_from(pod: Pod) -> PodTemplate:
    metadata = ObjectMeta(labels=pod.metadata.labels, annotations=pod.metadata.annotations)
    return PodTemplate(metadata, replace(pod.spec, node_name=""))


def template_digest(workload: KubeObject) -> str:
    """Equal for workloads whose pod templates are the same after defaults."""
    return workload.metadata.annotations.get(TEMPLATE_DIGEST, "").partition("-")[0]


def template_hash(workload: KubeObject) -> str:
    """The digest, short enough for a label."""
    digest = workload.metadata.annotations.get(TEMPLATE_DIGEST, "")
    return digest[:5] + digest[-5:]


def wanted(count: int | None) -> int:
    """`replicas` and `parallelism` default to 1."""
    return 1 if count is None else count


def reference_to(owner: KubeObject) -> OwnerReference:
    return OwnerReference(owner.api.version, type(owner).__name__, owner.name, owner.metadata.uid, controller=True)


def new_pod(
    owner: KubeObject, name: str, template: PodTemplate, spec: PodSpec | None = None, labels: Mapping[str, str] = {}
) -> Pod:
    metadata = ObjectMeta(
        name,
        owner.namespace,
        labels={**template.metadata.labels, **labels} if labels else template.metadata.labels,
        annotations=template.metadata.annotations,
        owner_references=(reference_to(owner),),
    )
    return Pod(metadata, spec or template.spec)
