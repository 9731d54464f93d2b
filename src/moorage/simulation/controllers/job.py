"""Job. Nothing finishes during a simulation, so a Job shows the pods that it runs at once."""

from collections.abc import Iterable

import msgspec
from msgspec.structs import replace

from moorage.cluster.journal import JournaledDict
from moorage.objects.job_failure import INDEX_FAILURE_COUNT, Failures, doubt_about_evicting, index_failures
from moorage.objects.pod import Pod
from moorage.objects.workloads import JOB_CONTROLLER, Job, new_pod, wanted
from moorage.simulation.api_server import was_disrupted
from moorage.simulation.controllers.base import Context, Watches, WorkloadController
from moorage.simulation.controllers.job_groups import JobGroups
from moorage.simulation.owners import Ref, controller_of
from moorage.simulation.store import only_deletions

_ENDED = ("Complete", "Failed", "FailureTarget", "SuccessCriteriaMet")


class _Status(msgspec.Struct, frozen=True):
    """What the controller has counted. A dump's own status may lag behind its pods."""

    failures: Failures
    succeeded: int
    retries: tuple[int, ...] = ()
    """For each index that awaits a new pod, how often it has failed."""
    may_shrink: bool = False
    """Until the Job changes or fails, pods that the input lists beyond its parallelism are taken as they are."""

    @classmethod
    def of(cls, job: Job, pods: Iterable[Pod]) -> "_Status":
        failures, succeeded = Failures.of(job), 0
        for pod in pods:
            failures, succeeded = failures.including(job, pod), succeeded + (pod.status.phase == "Succeeded")
        return cls(failures, max(succeeded, job.status.succeeded))


class JobController(WorkloadController[Job]):
    kinds = (Job,)

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._statuses: JournaledDict[Ref, _Status] = JournaledDict(self.store.journal)
        self._given_up: JournaledDict[str, None] = JournaledDict(self.store.journal)
        """The evicted pods that get no replacement."""
        self._groups = JobGroups(context)

    def watches(self) -> Watches:
        return {**super().watches(), Pod: self._pod_changed}

    def applied(self, ref: Ref, old: Job | None, new: Job) -> None:
        if old is not None:
            self._statuses[ref] = replace(self._status(ref), may_shrink=True)

    def deleted(self, ref: Ref) -> None:
        self._statuses.pop(ref, None)

    def reconcile(self, ref: Ref) -> None:
        job, status, pods = self.workload(ref), self._status(ref), self.owners.pods(ref)
        spec, running = job.spec, wanted(job.spec.parallelism)
        if spec.managed_by != JOB_CONTROLLER:
            if ref in self.history.affected:
                self.history.assume(f"{ref} gets no pods in this cluster, as it is managed by {spec.managed_by}")
            return
        if self.is_over(ref) or spec.suspend:
            running = 0
        elif spec.completions is not None:
            running = max(min(running, spec.completions - status.succeeded - status.failures.indexes), 0)
        elif status.succeeded:  # a work queue is empty once any worker has finished
            running = len(pods.active)
        if status.may_shrink and running < len(pods.active):
            by_worth = sorted(self.store.oldest_first(pods.active.values()), key=_worth, reverse=True)
            for pod in by_worth[running:]:
                self.api.delete_pod(pod)
            return
        if running:
            self._groups.keep(job)
        for _ in range(running - len(pods.active) - (len(pods.terminating) if _waits_for_termination(job) else 0)):
            self.api.create_pod(self._pod(job, self.next_name(ref), status.retries[-1] if status.retries else 0))
            if status.retries:
                self._statuses[ref] = status = replace(status, retries=status.retries[:-1])

    def failures(self, ref: Ref) -> Failures:
        return self._status(ref).failures

    def is_over(self, ref: Ref) -> bool:
        job = self.workload(ref)
        ended = any(condition.type in _ENDED and condition.status == "True" for condition in job.status.conditions)
        return ended or self.failures(ref).end(job.spec)

    def harm_of_evicting(self, ref: Ref, pod: Pod) -> str:
        """Empty if the Job would only replace the pod, or is over already."""
        if self.is_over(ref):
            return ""
        return self.failures(ref).after_evicting(self.workload(ref).spec, pod).harm or self._why_no_new_pod(ref)

    def successor(self, ref: Ref, pod: Pod) -> Pod | None:
        if self.is_over(ref) or self.harm_of_evicting(ref, pod):
            return None
        return self._pod(self.workload(ref), pod.name)

    def replaces(self, ref: Ref, evicted: Pod) -> bool:
        return evicted.key not in self._given_up

    def _pod(self, job: Job, name: str, failures: int = 0) -> Pod:
        return self._groups.joined(job, _pod(job, name, failures))

    def _why_no_new_pod(self, ref: Ref) -> str:
        spec = self.workload(ref).spec
        if spec.managed_by != JOB_CONTROLLER:
            return f"may not be replaced, as its Job is managed by {spec.managed_by}"
        if spec.suspend:
            return "would not be replaced, as its Job is suspended"
        if spec.completions is None and self._status(ref).succeeded:
            return "would not be replaced, as its Job has no completions and a pod that has succeeded"
        return ""

    def _status(self, ref: Ref) -> _Status:
        pods = self.owners.pods(ref)
        return self._statuses.get(ref) or _Status.of(
            self.workload(ref), (*pods.finished.values(), *pods.terminating.values())
        )

    @only_deletions
    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if old is None or (new is not None and not new.terminating):
            return
        ref = controller_of(old)
        if ref is None or not isinstance(job := self.owners.workload(ref), Job):
            return
        if ref not in self._statuses:  # as it was before this change, which the Job's pods no longer show
            self._statuses[ref] = _Status.of(job, (old, *(pod for pod in self.owners.pods(ref) if pod is not new)))
        if was_disrupted(old, new):
            self._count_eviction(ref, job, old, lingers=new is not None)

    def _count_eviction(self, ref: Ref, job: Job, pod: Pod, *, lingers: bool) -> None:
        if lingers and _waits_for_termination(job):  # it never reaches the phase Failed, so it is not counted
            self._given_up[pod.key] = None
            return
        before, was_over = self._statuses[ref], self.is_over(ref)
        failures = before.failures.after_evicting(job.spec, pod)
        counted, retries = failures.pods - before.failures.pods, before.retries
        if job.spec.backoff_limit_per_index is not None and not failures.harm:
            retries += (index_failures(pod) + counted,)
        self._statuses[ref] = _Status(failures, before.succeeded, retries, before.may_shrink or counted > 0)
        unreplaced = "" if job.spec.suspend else self._why_no_new_pod(ref)  # a suspended Job's pods go anyway
        if was_over or failures.harm or unreplaced:
            self._given_up[pod.key] = None
        if failures.harm and not was_over:
            self.history.warn(f"the loss of {pod.key} {failures.harm}")
        elif unreplaced and not was_over:
            self.history.warn(f"{pod.key} {unreplaced}")
        elif not was_over and (doubt := doubt_about_evicting(job.spec, pod)):
            self.history.unjudged[str(ref)] = f"the loss of {pod.key} {doubt}"


def _waits_for_termination(job: Job) -> bool:
    return job.spec.pod_replacement_policy == "Failed" or bool(job.spec.pod_failure_policy)


def _worth(pod: Pod) -> tuple[bool, bool]:
    return bool(pod.spec.node_name), pod.ready


def _pod(job: Job, name: str, failures: int = 0) -> Pod:
    labels = {"job-name": job.name, "batch.kubernetes.io/job-name": job.name}
    pod = new_pod(job, name, job.spec.template, labels=labels)
    if not failures:
        return pod
    annotations = pod.metadata.annotations | {INDEX_FAILURE_COUNT: str(failures)}
    return replace(pod, metadata=replace(pod.metadata, annotations=annotations))
