"""A Permit plugin: a pod that asks for approval holds its node until someone answers.

kubectl annotate pod NAME --overwrite example.com/approval=granted
"""

from moorage import Args, Permit, Pod, Unschedulable, Wait, WaitingPod

ANNOTATION = "example.com/approval"
DENIED = "approval was denied"


class ApprovalArgs(Args, frozen=True):
    timeout_seconds: int = 600


class Approval(Permit):
    args: ApprovalArgs
    reads = frozenset()  # only the pod's own annotation matters, and a pod's own changes always wake it

    def permit(self, pod: Pod, node: str) -> Unschedulable | Wait | None:
        match pod.annotations.get(ANNOTATION):
            case None | "granted":
                return None
            case "denied":
                return Unschedulable(DENIED)
        return Wait(self.args.timeout_seconds)

    def waiting_pod_changed(self, waiting: WaitingPod) -> None:
        answer = self.permit(waiting.pod, waiting.node)
        if answer is None:
            waiting.allow(self.name)
        elif isinstance(answer, Unschedulable):
            waiting.reject(self.name, answer.reason)
