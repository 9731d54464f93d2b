"""The view of nodes that plugins are given. Each question is answered with one array, an entry per node."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from moorage.cluster.arrays import Floats, Index, Ints, Mask, Numbers, read_only
from moorage.cluster.attributes import Attribute
from moorage.cluster.cluster import Cluster
from moorage.cluster.delta import Delta
from moorage.cluster.shape import NON_ZERO_CPU, NON_ZERO_MEMORY, PodInfo, in_namespaces
from moorage.cluster.tally import Tally
from moorage.objects.node import Node
from moorage.objects.quantity import CPU, MEMORY
from moorage.objects.selectors import NodeSelector, NodeSelectorTerm, Requirement, Selector
from moorage.objects.taints import REPELLING, Effect, Taint, Toleration, filed

if TYPE_CHECKING:
    from moorage.cluster.usage import Usage

_NON_ZERO = {CPU: NON_ZERO_CPU, MEMORY: NON_ZERO_MEMORY}


class Nodes:
    """All rows of the node table, or some. Rows whose node is gone may be among them; answers there are ignored.

    The arrays may be the cluster's own columns: never change them in place.
    """

    __slots__ = ("_length", "_table", "cluster", "delta", "index")

    def __init__(self, cluster: Cluster, rows: Ints | int | None = None, delta: Delta | None = None) -> None:
        self.cluster = cluster
        self.delta = delta
        self._table = cluster.nodes
        self.index: Index
        """Takes these nodes' entries from an array by row."""
        if rows is None:
            self.index, self._length = slice(0, cluster.nodes.size), cluster.nodes.size
        elif isinstance(rows, int):
            self.index, self._length = slice(rows, rows + 1), 1
        else:
            self.index, self._length = rows, len(rows)

    @staticmethod
    def where(cluster: Cluster, mask: Mask) -> "Nodes":
        """`mask` is by row."""
        return Nodes(cluster, None if np.count_nonzero(mask) == len(mask) else mask.nonzero()[0])

    def __len__(self) -> int:
        return self._length

    def full(self, value: bool) -> Mask:
        """The same answer for every node."""
        mask = np.zeros(self._length, np.bool_)
        return ~mask if value else mask  # twice as fast as np.ones

    # Identity

    @property
    def rows(self) -> Ints:
        return np.arange(self.index.start, self.index.stop) if isinstance(self.index, slice) else self.index

    @property
    def exists(self) -> Mask:
        return self._table.flags["exists"][self.index] > 0

    def node(self, position: int) -> Node:
        """The object behind one entry, for messages."""
        row = self.index.start + position if isinstance(self.index, slice) else self.index[position]
        return self._table.objects[row] or Node()

    def named(self, *names: str) -> Mask:
        mask = np.zeros(self._table.size, np.bool_)
        mask[[self._table.row_of[name] for name in names if name in self._table.row_of]] = True
        return mask[self.index]

    # Resources, in millicores of cpu and whole units of the rest

    def allocatable(self, resource: str) -> Ints:
        columns = self._table.allocatable
        return columns.views.get(resource, columns.zeros)[self.index]

    def requested(self, resource: str) -> Ints:
        """What the pods on each node request. The resource `pods` counts them."""
        columns = self._table.requested
        requested = columns.views.get(resource, columns.zeros)[self.index]
        return requested if self.delta is None else requested + self.delta.requested(resource)[self.index]

    def non_zero_requested(self, resource: str) -> Ints:
        """As `requested`, but a container that names no cpu or memory counts for a little. For scoring only."""
        return self.requested(_NON_ZERO.get(resource, resource))

    def capacity(self, resource: str) -> tuple[Floats, Mask | None]:
        """Allocatable, safe to divide by; and, unless all do, which nodes really have the resource."""
        divisors, present = self._table.capacity(resource)
        return divisors[self.index], None if present is None else present[self.index]

    def free(self, resource: str) -> Ints:
        return self.allocatable(resource) - self.requested(resource)

    def all_have_free(self, resource: str, amount: int) -> bool:
        """A quick test that may say no although they do."""
        spare = self._table.least_free(resource) - amount
        return spare >= 0 and (self.delta is None or spare >= self.delta.most_added(resource))

    def freed(self, usage: "Usage", resource: str) -> Ints:
        """What each node's would-be victims among these pods request. Outside preemption there are none."""
        if self.delta is None:
            return np.zeros(self._length, np.int64)
        removed = self.delta.slots[self.delta.signs < 0]
        theirs = Delta(self.cluster, removed=removed[np.isin(removed, usage.slots())])
        return np.negative(theirs.requested(resource)[self.index])

    # Labels and annotations

    def has_label(self, key: str, *values: str) -> Mask:
        """Whether each node has the label, with one of `values` if any are given."""
        return self._among(self._table.labels[key], values) if values else self.domain(key) > 0

    def label(self, key: str, default: str = "") -> Numbers:
        """The label's value, as an array of strings."""
        return self._text(self._table.labels[key], default)

    def annotation(self, key: str, default: str = "") -> Numbers:
        return self._text(self._table.annotations[key], default)

    def number(self, key: str, default: float = 0) -> Floats:
        """The label, or else the annotation, as a number; `default` where it is neither."""
        numbers = np.full(self._length, default, np.float64)
        for attribute in (self._table.annotations[key], self._table.labels[key]):
            if attribute.rows:
                parsed = attribute.numbers[self.codes(attribute)]
                np.copyto(numbers, parsed, where=~np.isnan(parsed))
        return numbers

    def domain(self, key: str) -> Ints:
        """A code that is equal where the label is, and 0 where it is missing."""
        return read_only(self.codes(self._table.labels[key]))

    def codes(self, attribute: Attribute) -> Ints:
        return attribute.codes(self._table.size)[self.index]

    def labelled(self, selector: Selector) -> Mask:
        mask = self.full(True)
        for requirement in selector.requirements:
            mask &= self._satisfying(requirement)
        return mask

    def wanted_by(self, pod: PodInfo) -> Mask | None:
        """The nodes that satisfy the pod's nodeSelector and required affinity; None when it has neither."""
        required = pod.spec.affinity.node_affinity.required
        if required is None and not pod.spec.node_selector:
            return None
        selected = self.labelled(pod.shape.node_selector)
        return selected if required is None else selected & self.matching(required)

    def matching(self, selector: NodeSelector) -> Mask:
        mask = self.full(False)
        for term in selector.node_selector_terms:
            mask |= self.matching_term(term)
        return mask

    def matching_term(self, term: NodeSelectorTerm) -> Mask:
        """An empty or malformed term matches nothing."""
        mask = self.full(bool(term.match_expressions or term.match_fields))
        for expression in term.match_expressions:
            requirement = expression.compile()
            mask &= requirement.valid and self._satisfying(requirement)
        for field in term.match_fields:
            if field.operator not in ("In", "NotIn") or len(field.values) != 1:
                return self.full(False)
            named = self.named(*field.values) if field.key == "metadata.name" else self.full(False)
            mask &= named if field.operator == "In" else ~named
        return mask

    # Taints and conditions

    @property
    def unschedulable(self) -> Mask:
        return self._table.flags["unschedulable"][self.index] > 0

    def untolerated(self, tolerations: Sequence[Toleration], effects: Sequence[Effect]) -> Iterator[Mask]:
        """For each taint key with one of the effects, the nodes that carry it with a value not tolerated."""
        own = None
        for (key, effect), attribute in self._table.taints.items():
            if effect in effects:
                own = own or filed(tuple(tolerations))
                values = [v for v in attribute.code_of if not own.tolerate(Taint(key, effect, v))]
                if values:
                    yield self._among(attribute, values)

    def repelling(self, tolerations: Sequence[Toleration]) -> Mask:
        """The nodes whose taints keep such a pod off."""
        mask = self.full(False)
        for tainted in self.untolerated(tolerations, REPELLING):
            mask |= tainted
        return mask

    def condition(self, kind: str, *statuses: str) -> Mask:
        return self._among(self._table.conditions[kind], statuses)

    # Pods

    def count_pods(self, labels: dict[str, str], namespace: str | None = None) -> Ints:
        """The pods on each node that have all these labels."""
        selector = Selector.of(labels).narrowed([in_namespaces(namespace)] if namespace else [])
        return self.count(self.cluster.tallies.matching(selector)).astype(np.int64)

    def count(self, tally: Tally) -> Floats:
        counts = tally.by_row(self._table.size)[self.index]
        return counts if self.delta is None else counts + self.delta.count(tally)[self.index]

    def count_in_domain(self, tally: Tally, key: str) -> Floats:
        """The tallied pods on all nodes that share each node's value of the label; 0 where it has none."""
        topology = self._table.labels[key]
        if len(topology.code_of) == len(topology.rows):  # no two nodes share a value, as with the hostname
            counts = self.count(tally)
            return counts if len(topology.rows) == self._table.size else counts * (self.codes(topology) > 0)
        by_domain, codes = tally.by_domain(topology, self._table.size), self.codes(topology)
        by_domain[0] = 0
        counts = by_domain[codes]
        return counts if self.delta is None else counts + self.delta.count(tally)[self.index] * (codes > 0)

    def domain_count(self, key: str, among: Mask | None = None) -> int:
        """How many values of the label these nodes have, or those of them in `among`. To lack it counts as one."""
        table, topology = self._table, self._table.labels[key]
        if among is None and self._length == table.size and isinstance(self.index, slice):
            return len(topology.code_of) + (len(topology.rows) < table.size)
        codes = self.codes(topology)
        return int(np.count_nonzero(np.bincount(codes if among is None else codes[among])))

    def _satisfying(self, requirement: Requirement) -> Mask:
        attribute = self._table.labels[requirement.key]
        if requirement.operator in ("In", "NotIn"):
            among = self._among(attribute, tuple(requirement.values))
            return among if requirement.operator == "In" else ~among
        if requirement.operator in ("Exists", "DoesNotExist"):
            present = self.codes(attribute) > 0
            return present if requirement.operator == "Exists" else ~present
        return np.array([requirement.accepts(value) for value in attribute.values], np.bool_)[self.codes(attribute)]

    def _among(self, attribute: Attribute, values: Sequence[str]) -> Mask:
        wanted = [attribute.code_of[value] for value in values if value in attribute.code_of]
        if not wanted:
            return self.full(False)
        if len(wanted) == 1:
            return np.equal(self.codes(attribute), wanted[0])
        by_code = np.zeros(len(attribute.values), np.bool_)
        by_code[wanted] = True
        return by_code[self.codes(attribute)]

    def _text(self, attribute: Attribute, default: str) -> Numbers:
        values = np.array(attribute.values, object)
        values[0] = default
        return values[self.codes(attribute)]
