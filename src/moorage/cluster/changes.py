"""The ways in which nodes and pods change, and the log that tells caches which rows did."""

from array import array
from collections.abc import Sequence
from enum import StrEnum


class NodeChange(StrEnum):
    ADDED = "NodeAdd"
    REMOVED = "NodeDelete"
    LABELS = "UpdateNodeLabel"
    ANNOTATIONS = "UpdateNodeAnnotation"
    TAINTS = "UpdateNodeTaint"
    """Cordoning too."""
    ALLOCATABLE = "UpdateNodeAllocatable"
    CONDITIONS = "UpdateNodeCondition"
    IMAGES = "UpdateNodeImages"
    DECLARED_FEATURES = "UpdateNodeDeclaredFeature"


class PodChange(StrEnum):
    """Changes to the pods on a node. A waiting pod's own changes always wake it."""

    ADDED = "AssignedPodAdd"
    REMOVED = "AssignedPodDelete"
    """A dropped nomination too."""
    LABELS = "UpdatePodLabel"
    ANNOTATIONS = "UpdatePodAnnotation"
    REQUESTS = "UpdatePodRequests"
    TERMINATING = "UpdatePodTerminating"


class RowLog:
    """The rows that changed, in order. It only moves forward, and forgets all but its recent entries."""

    KEPT = 4096

    def __init__(self) -> None:
        self.position = 0
        self._rows = array("q")  # NumPy takes it without reading each entry

    def append(self, row: int) -> None:
        self._rows.append(row)
        self.position += 1
        if len(self._rows) > 2 * self.KEPT:
            del self._rows[: self.KEPT]

    def extend(self, rows: Sequence[int]) -> None:
        self._rows.extend(rows)
        self.position += len(rows)
        del self._rows[: -2 * self.KEPT]

    def since(self, position: int) -> "array[int] | None":
        """None when the log no longer reaches back that far."""
        start = len(self._rows) - (self.position - position)
        return self._rows[start:] if start >= 0 else None
