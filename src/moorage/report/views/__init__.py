"""One module per command, which turns its result into a document."""

from moorage.planning.results import Losses, NodeCapacity, Record, ReplicaCapacity, Simulation
from moorage.report.document import Document
from moorage.report.views import capacity, simulate


def describe(result: Record) -> Document:
    match result:
        case Simulation():
            return simulate.simulation(result)
        case Losses():
            return simulate.losses(result)
        case ReplicaCapacity():
            return capacity.replicas(result)
        case NodeCapacity():
            return capacity.nodes(result)
    from moorage.planning.explain.results import Explanation
    from moorage.report.views.explain import explanation

    if isinstance(result, Explanation):
        return explanation(result)
    raise TypeError(f"there is no view of {type(result).__name__}")
