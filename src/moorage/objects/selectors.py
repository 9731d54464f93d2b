"""Label and node selectors: as the API writes them, and compiled for matching and hashing."""

import re
from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple

import msgspec

from moorage.objects.meta import Struct

Operator = Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]

_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")


class Requirement(NamedTuple):
    key: str
    operator: Operator
    values: frozenset[str] = frozenset()

    def accepts(self, value: str | None) -> bool:
        """Whether a label's value, or its absence, satisfies this."""
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
        if value is None or not self.valid or not _INTEGER.fullmatch(value):
            return False
        (bound,) = self.values
        return int(value) > int(bound) if self.operator == "Gt" else int(value) < int(bound)

    @property
    def valid(self) -> bool:
        if self.operator in ("Gt", "Lt"):
            return len(self.values) == 1 and all(map(_INTEGER.fullmatch, self.values))
        return bool(self.values) == (self.operator in ("In", "NotIn"))

    def __str__(self) -> str:
        values = ", ".join(sorted(self.values))
        if self.operator == "In" and len(self.values) == 1:
            return f"{self.key}={values}"
        return f"{self.key} {self.operator} ({values})" if values else f"{self.key} {self.operator}"


class Selector(msgspec.Struct, frozen=True, cache_hash=True):
    """Requirements that must all hold. With none, it matches everything."""

    requirements: frozenset[Requirement] = frozenset()

    @classmethod
    def of(cls, labels: Mapping[str, str]) -> "Selector":
        return cls(frozenset(Requirement(key, "In", frozenset((value,))) for key, value in labels.items()))

    def matches(self, labels: Mapping[str, str]) -> bool:
        for requirement in self.requirements:
            key, operator, values = requirement
            if not (labels.get(key) in values if operator == "In" else requirement.accepts(labels.get(key))):
                return False
        return True

    def narrowed(self, requirements: Iterable[Requirement]) -> "Selector":
        return Selector(self.requirements.union(requirements))

    def __str__(self) -> str:
        return ", ".join(sorted(map(str, self.requirements)))


NOTHING = Selector(frozenset({Requirement("", "In")}))


class Expression(Struct, frozen=True):
    key: str
    operator: Operator
    values: tuple[str, ...] = ()

    def compile(self) -> Requirement:
        return Requirement(self.key, self.operator, frozenset(self.values))


class LabelSelector(Struct, frozen=True):
    match_labels: dict[str, str] = {}
    match_expressions: tuple[Expression, ...] = ()


def compile_selector(selector: LabelSelector | None) -> Selector:
    """An absent selector matches nothing, and an empty one everything."""
    if selector is None:
        return NOTHING
    return Selector.of(selector.match_labels).narrowed(e.compile() for e in selector.match_expressions)


class NodeSelectorTerm(Struct, frozen=True, cache_hash=True):
    match_expressions: tuple[Expression, ...] = ()
    match_fields: tuple[Expression, ...] = ()


class NodeSelector(Struct, frozen=True, cache_hash=True):
    node_selector_terms: tuple[NodeSelectorTerm, ...] = ()
