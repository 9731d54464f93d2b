"""What the page's scripts draw on demand: the cluster, which nodes refuse which pod, and long lists of names.

It is compressed, since the last two grow as the pods that were judged times the nodes. `cluster.js` reads it.
"""

import gzip
from base64 import b64encode
from collections.abc import Hashable, Iterable, Sequence
from functools import partial
from typing import Any

import msgspec

from moorage.errors import printable
from moorage.objects.quantity import CPU, MEMORY
from moorage.planning.explain.results import Explanation, PodExplanation
from moorage.planning.listing import ClusterListing
from moorage.planning.results import Answer, NodeUsage
from moorage.planning.simulate_results import Simulation
from moorage.report import utilisation
from moorage.report.document import Document
from moorage.report.views.pods import alike
from moorage.report.wording import quantity


class _Numbered(dict[Any, int]):
    """Numbers values as they are first asked for, so that each is written once."""

    def __missing__(self, value: Hashable) -> int:
        self[value] = len(self)
        return self[value]

    def each(self, values: Iterable[Hashable]) -> list[int]:
        return [self[value] for value in values]


class PageData:
    """Users' text goes in by its number in `words`, where it is made printable."""

    def __init__(self, document: Document, listing: ClusterListing, result: Answer) -> None:
        self._document, self._listing, self._result = document, listing, result
        self._words, self._lists, self._sizes, self._reasons = _Numbered(), _Numbered(), _Numbered(), _Numbered()

    def stored(self, names: Sequence[str]) -> int:
        """The number by which the page asks for the list."""
        return self._lists[*names]

    def pod_names(self) -> str:
        """As JSON that cannot end its element. They are not compressed, so that a search of the file finds them."""
        return msgspec.json.encode([printable(pod.pod) for pod in self._listing.pods]).decode().replace("<", "\\u003c")

    def packed(self) -> str:
        words = self._words
        data = {
            "nodes": [self._node(node) for node in self._document.nodes],
            "workloads": words.each(self._listing.workloads),
            "pods": [
                [*words.each((pod.owner, pod.state, pod.node, pod.left)), self._sizes[*pod.requests.items()]]
                for pod in self._listing.pods
            ],
            "sizes": [self._size(dict(requests)) for requests in self._sizes],
            **self._judged(),
            "reasons": [
                [words.each((each.label, each.detail or each.reason)) for each in blockers if not each.redundant]
                for blockers in self._reasons
            ],
            "lists": [words.each(names) for names in self._lists],
            "words": [printable(word) for word in words],
        }
        return b64encode(gzip.compress(msgspec.json.encode(data), compresslevel=6, mtime=0)).decode()

    def _node(self, node: NodeUsage) -> dict[str, object]:
        words, document, listed = self._words, self._document, self._listing.nodes.get(node.name)
        resources = {} if node.state == "removed" else node.resources | self._listing.other_usage.get(node.name, {})
        amounts = partial(utilisation.amounts, partial=bool(document.pods_unknown))
        return {
            "name": words[node.name],
            "zone": words[node.zone],
            "status": msgspec.structs.astuple(utilisation.status(node)),
            "notes": words.each([*document.marks.get(node.name, ()), *document.remarks.get(node.name, ())]),
            "resources": [words.each([name, *amounts(name, usage)]) for name, usage in resources.items()],
            "taints": listed and words.each(map(str, listed.spec.taints)),
            "labels": listed and words.each(f"{key}={value}" for key, value in sorted(listed.metadata.labels.items())),
        }

    def _size(self, requests: dict[str, int]) -> dict[str, object]:
        amounts = [self._words.each((name, quantity(name, value))) for name, value in sorted(requests.items())]
        return {"cpu": requests.get(CPU, 0), "memory": requests.get(MEMORY, 0), "amounts": amounts}

    def _judged(self) -> dict[str, object]:
        result = self._result
        simulated = result.explained if isinstance(result, Simulation) else []
        explained = result.pods if isinstance(result, Explanation) else simulated
        places, judgements, judged = _Numbered(), [], {}
        for pod in (pod for pod in explained if pod.rejected or pod.feasible):
            if (shared := (id(pod.rejected), id(pod.feasible))) not in places:  # alike replicas were judged once
                judgements.append(self._judgement(pod))
            judged[pod.pod] = places[shared]
        groups = alike(result.pending) if isinstance(result, Simulation) else []
        stand_ins = [(pod.pod, first.pod) for first, *others in groups if first.pod in judged for pod in others]
        return {
            "judgements": judgements,
            "judged": [(self._words[pod], place) for pod, place in judged.items()],
            "standIns": [self._words.each(pair) for pair in stand_ins if pair[0] not in judged],
        }

    def _judgement(self, pod: PodExplanation) -> dict[str, list[int]]:
        """The nodes that come closest are first."""
        refusing = dict.fromkeys([*(node for group in pod.groups for node in group.nodes), *pod.rejected])
        return {
            "fitting": self._words.each(pod.feasible),
            "refusing": self._words.each(refusing),
            "reasons": [self._reasons[*pod.rejected[node]] for node in refusing],
        }
