"""Owners as the command line names them: `[namespace/]Kind/name`, with the kind in any spelling that kubectl takes."""

from moorage.errors import InputError, did_you_mean
from moorage.objects.pod import Pod
from moorage.simulation.cluster import SimulatedCluster
from moorage.simulation.owners import Ref

_SHORT_NAMES = {"deploy": "deployment", "sts": "statefulset", "rs": "replicaset", "ds": "daemonset", "po": "pod"}
_SHORT_NAMES |= {"rc": "replicationcontroller", "cj": "cronjob"}
_SHORT_NAMES |= {"ro": "rollout", "dc": "deploymentconfig", "lws": "leaderworkerset", "ksvc": "service", "vcjob": "job"}
_SHORT_NAMES |= {"es": "elasticsearch", "knp": "kafkanodepool", "sparkapp": "sparkapplication"}


def find_owner(simulated: SimulatedCluster, text: str) -> Ref | Pod:
    asked, known = _parse(simulated, text), simulated.owners.controllers()
    if asked.kind == "pod" and (pod := simulated.pods.get(asked.key)):
        return pod
    if found := next((ref for ref in known if _spelt_plainly(ref) == asked), None):
        return found
    if refused := refused_owner(simulated, text):
        raise InputError(f"{refused} is rejected: {simulated.history.refused[refused]}")
    tops = [ref for ref in known if simulated.owners.parent(ref) is None]
    namesakes = [ref for ref in tops if ref.name == asked.name]
    full = text if text.count("/") == 2 else f"{simulated.namespace}/{text}"
    hint = did_you_mean(full, list(map(str, namesakes or tops)), 0 if namesakes else 0.8)
    raise InputError(f"there is no {full}{hint}")


def refused_owner(simulated: SimulatedCluster, text: str) -> Ref | None:
    """If the API server refused the object that `text` names."""
    asked = _parse(simulated, text)
    return next((ref for ref in simulated.history.refused if _spelt_plainly(ref) == asked), None)


def names_replica_set(text: str) -> bool:
    return any(_spelt_plainly(Ref("", kind, "")).kind == "replicaset" for kind in text.split("/")[-2:-1])


def _parse(simulated: SimulatedCluster, text: str) -> Ref:
    parts = text.split("/")
    if len(parts) not in (2, 3):
        tops = map(simulated.owners.top, simulated.owners.controllers())
        example = next(
            (ref for ref in tops if ref.name == parts[-1]), Ref(simulated.namespace, "Deployment", parts[-1])
        )
        raise InputError(f"{text!r} is not an owner; write it like {example}")
    return _spelt_plainly(Ref(*[simulated.namespace, *parts][-3:]))


def _spelt_plainly(ref: Ref) -> Ref:
    kind = ref.kind.lower().partition(".")[0]
    return Ref(ref.namespace, _SHORT_NAMES.get(kind, kind).removesuffix("s"), ref.name)
