"""The controllers and Services that select pods."""

from moorage.objects.meta import Api, KubeObject, ObjectMeta, Struct
from moorage.objects.pod import PodSpec
from moorage.objects.selectors import LabelSelector
from moorage.objects.volumes import ClaimTemplate


class PodTemplate(Struct, frozen=True):
    metadata: ObjectMeta = ObjectMeta()
    spec: PodSpec = PodSpec()


class WorkloadSpec(Struct, frozen=True):
    selector: LabelSelector | None = None
    template: PodTemplate = PodTemplate()


class ReplicaSetSpec(WorkloadSpec, frozen=True):
    replicas: int = 1


class ReplicaSet(KubeObject, frozen=True):
    api = Api("apps/v1", "replicasets")
    spec: ReplicaSetSpec = ReplicaSetSpec()


class StatefulSetSpec(ReplicaSetSpec, frozen=True):
    volume_claim_templates: tuple[ClaimTemplate, ...] = ()


class StatefulSet(KubeObject, frozen=True):
    api = Api("apps/v1", "statefulsets")
    spec: StatefulSetSpec = StatefulSetSpec()


class Deployment(KubeObject, frozen=True):
    api = Api("apps/v1", "deployments")
    spec: ReplicaSetSpec = ReplicaSetSpec()


class DaemonSet(KubeObject, frozen=True):
    api = Api("apps/v1", "daemonsets")
    spec: WorkloadSpec = WorkloadSpec()


class Job(KubeObject, frozen=True):
    api = Api("batch/v1", "jobs")
    spec: WorkloadSpec = WorkloadSpec()


class ReplicationControllerSpec(Struct, frozen=True):
    selector: dict[str, str] = {}
    template: PodTemplate = PodTemplate()
    replicas: int = 1


class ReplicationController(KubeObject, frozen=True):
    api = Api("v1", "replicationcontrollers")
    spec: ReplicationControllerSpec = ReplicationControllerSpec()


class ServiceSpec(Struct, frozen=True):
    selector: dict[str, str] = {}


class Service(KubeObject, frozen=True):
    api = Api("v1", "services")
    spec: ServiceSpec = ServiceSpec()
