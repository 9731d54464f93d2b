"""Recognises the pods that lead a gang."""

from moorage.engine.context import EngineContext
from moorage.engine.gangs.tracker import GangTracker
from moorage.engine.groups import Group, GroupKind
from moorage.engine.lifecycle import QueuedPod


class GangKind(GroupKind):
    def __init__(self, context: EngineContext) -> None:
        self._context, self.tracker = context, GangTracker(context)

    def led_by(self, head: QueuedPod) -> Group | None:
        if not (group := self.tracker.unstarted(head.group)):
            return None
        from moorage.engine.gangs.gang import Gang  # with its placement, which a cluster without gangs is spared

        return Gang(self._context, self.tracker, head, group)

    def member_left(self, group: str) -> None:
        self.tracker.retry(group, "PodGroupMemberDelete")
