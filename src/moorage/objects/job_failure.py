"""What the loss of a pod costs its Job, by the Job controller's rules."""

import re
from collections.abc import Hashable

import msgspec
from msgspec.structs import replace

from moorage.objects.pod import Pod
from moorage.objects.workloads import Job, JobSpec, PodFailureRule

INDEX_FAILURE_COUNT = "batch.kubernetes.io/job-index-failure-count"

_TRACKING_FINALIZER = "batch.kubernetes.io/job-tracking"
_DEFAULT_BACKOFF_LIMIT = 6
_BACKOFF_LIMIT_BESIDE_ONE_PER_INDEX = 2**31 - 1
_EXIT_CODES = (143, 137, 1)
"""How an evicted container may end: by SIGTERM, by SIGKILL, or with an error of its own while it shuts down."""
_CONDITIONS_AFTER_EVICTION = {
    "DisruptionTarget": "True",
    "Ready": "False",
    "ContainersReady": "False",
    "PodReadyToStartContainers": "False",
}
_ACTIONS = ("Ignore", "Count", "FailIndex", "FailJob")
"""From the mildest to the worst."""


class Failures(msgspec.Struct, frozen=True):
    """A Job's failures so far."""

    pods: int
    indexes: int
    fatal: bool = False
    """An eviction has ended the Job."""
    harm: str = ""
    """What the latest eviction destroys, if anything. It reads on from the pod's name."""

    @classmethod
    def of(cls, job: Job) -> "Failures":
        status = job.status
        spans = re.findall(r"([0-9]{1,10})(?:-([0-9]{1,10}))?", status.failed_indexes)
        indexes = sum(max(int(last or first) - int(first) + 1, 0) for first, last in spans)
        return cls(status.failed + len(status.uncounted_terminated_pods.failed), indexes)

    def including(self, job: Job, pod: Pod) -> "Failures":
        """Adds a pod that has failed or is on its way out, if the Job's status has yet to count it."""
        uncounted = (
            _TRACKING_FINALIZER in pod.metadata.finalizers
            and (pod.status.phase == "Failed" or (pod.terminating and not pod.finished))
            and pod.metadata.uid not in job.status.uncounted_terminated_pods.failed
        )
        if uncounted and _worst_action(job.spec, pod, _conditions(pod))[0] != "Ignore":
            return replace(self, pods=self.pods + 1)
        return self

    def after_evicting(self, spec: JobSpec, pod: Pod, earlier: int = 0) -> "Failures":
        """`earlier` counts evictions of the pod's index that its annotation does not show."""
        action, rule = _worst_action(spec, pod, _conditions(pod) | _CONDITIONS_AFTER_EVICTION)
        if action == "Ignore":
            return replace(self, harm="")
        after = replace(self, pods=self.pods + 1, harm="")
        if action == "FailJob":
            return replace(after, fatal=True, harm=f"would fail its Job by {rule}")
        if after.end(spec):
            return replace(after, harm="would take its Job past backoffLimit")
        retries = spec.backoff_limit_per_index
        if action == "Count" and (retries is None or index_failures(pod) + earlier < retries):
            return after
        after = replace(after, indexes=self.indexes + 1)
        harm = f"would fail its index by {rule if action == 'FailIndex' else 'backoffLimitPerIndex'}"
        outcome = "take its Job past maxFailedIndexes" if after.end(spec) else "so in the end its Job"
        return replace(after, harm=f"{harm}, and {outcome}")

    def end(self, spec: JobSpec) -> bool:
        """Whether the controller gives the Job up at once, and deletes its other pods."""
        limit = spec.backoff_limit
        if limit is None and spec.backoff_limit_per_index is None:
            limit = _DEFAULT_BACKOFF_LIMIT
        return (
            self.fatal
            or (limit is not None and self.pods > limit)
            or (spec.max_failed_indexes is not None and self.indexes > spec.max_failed_indexes)
        )


def doubt_about_evicting(spec: JobSpec, pod: Pod) -> str:
    """Why the cost cannot be told, if so: early snapshots lack backoffLimitPerIndex, and only show traces of it."""
    traces = (
        INDEX_FAILURE_COUNT in pod.metadata.annotations or spec.backoff_limit == _BACKOFF_LIMIT_BESIDE_ONE_PER_INDEX
    )
    if spec.completion_mode != "Indexed" or spec.backoff_limit_per_index is not None or not traces:
        return ""
    if _worst_action(spec, pod, _conditions(pod) | _CONDITIONS_AFTER_EVICTION)[0] != "Count":
        return ""
    return "may fail its index by a backoffLimitPerIndex that the input leaves out; take a new snapshot"


def index_failures(pod: Pod) -> int:
    """How often its index failed before it. The controller too reads a malformed count as none."""
    text = pod.metadata.annotations.get(INDEX_FAILURE_COUNT, "")
    return int(text) if re.fullmatch(r"[0-9]{1,10}", text) else 0


def what_the_rules_read(pod: Pod) -> Hashable:
    """Of a pod, beyond its spec. Pods of one Job that agree in it cost the Job the same."""
    return pod.metadata.annotations.get(INDEX_FAILURE_COUNT), pod.status.phase, frozenset(_conditions(pod).items())


def _conditions(pod: Pod) -> dict[str, str]:
    return {condition.type: condition.status for condition in pod.status.conditions}


def _worst_action(spec: JobSpec, pod: Pod, conditions: dict[str, str]) -> tuple[str, str]:
    """The action, and the rule in words. Exit codes cannot be known, so each container is tried with each."""
    rules = spec.pod_failure_policy.rules if spec.pod_failure_policy else ()
    initializing = pod.status.phase == "Pending"
    running = (*pod.spec.containers, *(c for c in pod.spec.init_containers if c.is_sidecar or initializing))

    def first_match(container: str, code: int) -> tuple[str, str]:
        for number, rule in enumerate(rules):
            if rule.action in _ACTIONS and _matches(rule, conditions, container, code):
                proviso = f" (if {container} exits with {code})" if rule.on_exit_codes else ""
                return rule.action, f"podFailurePolicy.rules[{number}]{proviso}"
        return "Count", ""

    outcomes = (first_match(container.name, code) for container in running for code in _EXIT_CODES)
    return max(outcomes, key=lambda outcome: _ACTIONS.index(outcome[0]), default=("Count", ""))


def _matches(rule: PodFailureRule, conditions: dict[str, str], container: str, code: int) -> bool:
    if codes := rule.on_exit_codes:
        return codes.container_name in (None, container) and (code in codes.values) == (codes.operator == "In")
    return any(conditions.get(pattern.type) == pattern.status for pattern in rule.on_pod_conditions or ())
