"""What a dump's pods reveal about classes that the dump leaves out."""

from collections.abc import Mapping

from moorage.objects.admission import Overhead, PriorityClass, RuntimeClass
from moorage.objects.meta import ObjectMeta
from moorage.objects.pod import Pod
from moorage.planning.inventory import is_stored


def infer_classes(
    priority_classes: Mapping[str, PriorityClass], runtime_classes: Mapping[str, RuntimeClass], pods: Mapping[str, Pod]
) -> tuple[dict[str, PriorityClass], dict[str, RuntimeClass]]:
    """Only for a kind of which the dump has nothing: otherwise a missing class really has been deleted."""
    priorities, runtimes = dict(priority_classes), dict(runtime_classes)
    lacks_priorities = not any(map(is_stored, priorities.values()))
    lacks_runtimes = not any(map(is_stored, runtimes.values()))
    for pod in pods.values():
        spec = pod.spec
        if (
            lacks_priorities
            and (name := spec.priority_class_name)
            and name not in priorities
            and spec.priority is not None
        ):
            policy = spec.preemption_policy or "PreemptLowerPriority"
            priorities[name] = PriorityClass(ObjectMeta(name), spec.priority, preemption_policy=policy)
        if lacks_runtimes and (name := spec.runtime_class_name) and name not in runtimes and is_stored(pod):
            runtimes[name] = RuntimeClass(ObjectMeta(name), Overhead(spec.overhead))
    return priorities, runtimes
