"""Job and CronJob. Nothing finishes during a simulation, so a Job shows the pods that it runs at once."""

import math

from moorage.objects.meta import ObjectMeta
from moorage.objects.pod import Pod
from moorage.objects.workloads import CronJob, Job
from moorage.planning.controllers.base import Context, Controller, revision, wanted
from moorage.planning.inventory import is_stored

_DEFAULT_BACKOFF_LIMIT = 6


class JobController(Controller[Job]):
    def __init__(self, context: Context, workload: Job) -> None:
        super().__init__(context, workload)
        self._failures = workload.status.failed
        self._succeeded = 0
        self._may_shrink = False

    @property
    def over(self) -> bool:
        ended = ("Complete", "Failed", "FailureTarget", "SuccessCriteriaMet")
        return self._failures > self._backoff_limit or any(
            condition.type in ended and condition.status == "True" for condition in self.workload.status.conditions
        )

    def observe(self, key: str, old: Pod | None, new: Pod | None) -> None:
        super().observe(key, old, new)
        if old is None and new and new.status.phase == "Succeeded":
            self._succeeded += 1

    def update(self, workload: Job) -> None:
        self._may_shrink = True
        super().update(workload)

    def disrupted(self, pod: Pod) -> None:
        if not self._ignores_disruptions:
            self._failures += 1
            self._may_shrink = True

    @property
    def spare_evictions(self) -> float:
        """An evicted pod counts against backoffLimit, unless the failure policy says to ignore disruptions."""
        return math.inf if self._ignores_disruptions else self._backoff_limit - self._failures

    @property
    def _backoff_limit(self) -> int:
        limit = self.workload.spec.backoff_limit
        return _DEFAULT_BACKOFF_LIMIT if limit is None else limit

    @property
    def _ignores_disruptions(self) -> bool:
        rules = (self.workload.spec.pod_failure_policy or {}).get("rules")
        return any(
            isinstance(rule, dict) and rule.get("action") == "Ignore" and rule.get("onPodConditions")
            for rule in (rules if isinstance(rules, list) else ())
        )

    def reconcile(self) -> None:
        self.refusal = ""
        spec = self.workload.spec
        succeeded, running = max(self._succeeded, self.workload.status.succeeded), wanted(spec.parallelism)
        if self.over or spec.suspend:
            running = 0
        elif spec.completions is not None:
            running = max(min(running, spec.completions - succeeded), 0)
        elif succeeded:  # a work queue is empty once any worker has finished
            running = len(self.active)
        for _ in range(running - len(self.active) - (len(self.terminating) if self.waits_for_termination else 0)):
            if not self.create(self._pod()):
                break
        if self._may_shrink:
            for key in sorted(self.active, key=self.unready.__contains__)[running:]:
                self.state.delete_pod(key)

    @property
    def waits_for_termination(self) -> bool:
        return self.workload.spec.pod_replacement_policy == "Failed" or bool(self.workload.spec.pod_failure_policy)

    def successor(self, pod: Pod) -> Pod | None:
        return None if self.over else self._pod()

    def _pod(self) -> Pod:
        name = self.workload.name
        labels = {"job-name": name, "batch.kubernetes.io/job-name": name}
        return self.new_pod(self.workload.spec.template, labels=labels)


class CronJobController(Controller[CronJob]):
    """One that is new or changed runs once. One that is already in the cluster waits for its schedule."""

    def __init__(self, context: Context, workload: CronJob) -> None:
        super().__init__(context, workload)
        self._due = not is_stored(workload)

    def update(self, workload: CronJob) -> None:
        before, after = self.workload.spec, workload.spec
        self._due |= revision(workload) != revision(self.workload) or before.suspend != after.suspend
        self._due |= wanted(before.job_template.spec.parallelism) != wanted(after.job_template.spec.parallelism)
        super().update(workload)

    def reconcile(self) -> None:
        cron_job = self.workload
        if self._due and not cron_job.spec.suspend:
            self._due = False
            metadata = ObjectMeta(f"{cron_job.name}-next", cron_job.namespace, owner_references=(self.reference,))
            self.context.adopt(Job(metadata, cron_job.spec.job_template.spec))
        for child in self.children:
            child.reconcile()
