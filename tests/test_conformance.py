"""Every decision recorded from kube-scheduler, made again in-process."""

import gzip
import json
import os
import re
from pathlib import Path

import numpy as np
import pytest

from moorage.assemble import build_engine
from moorage.cluster.nodes import Nodes
from moorage.engine.cycle import post_filter
from moorage.engine.inputs import Applied
from moorage.framework.config import API_VERSION, KIND, parse_configuration
from moorage.framework.filtering import diagnose, feasible
from moorage.framework.results import PluginError
from moorage.framework.scoring import best_rows, weighted_scores
from moorage.objects.kinds import KINDS
from moorage.objects.kubernetes_release import KubernetesRelease, minor_of
from moorage.objects.meta import from_document

RECORDINGS = Path(os.environ.get("MOORAGE_RECORDINGS", Path(__file__).parent / "data" / "conformance"))
DROPPED_PHRASES = re.compile(r"(no new claims to deallocate|still not schedulable), | not found$")


def cases():
    for path in sorted(RECORDINGS.rglob("*.jsonl.gz")):
        with gzip.open(path) as lines:
            name = str(path.relative_to(RECORDINGS)).removesuffix(".jsonl.gz")
            yield from (pytest.param(line, id=f"{name}-{i}") for i, line in enumerate(lines))


def decode(document):
    return from_document(KINDS[document["kind"]], document)


@pytest.mark.parametrize("line", list(cases()))
def test_decisions_match(line):
    case = json.loads(line)
    configuration = parse_configuration({"apiVersion": API_VERSION, "kind": KIND, **(case["config"] or {})})
    release = KubernetesRelease(minor_of(case.get("version", "1.34")), case.get("gates"))
    engine = build_engine(configuration, release=release)
    for document in case["objects"]:
        if document["kind"] in KINDS:
            engine.handle(Applied(decode(document)))
    for probe in case["probes"]:
        check(engine.profiles["default-scheduler"], engine.cluster.shapes.parse(decode(probe["pod"])), probe)


def check(profile, pod, recorded):
    try:
        rows = np.flatnonzero(feasible(profile, pod))
    except PluginError as error:
        # Upstream's detail depends on which node it happened to try first.
        assert str(error).partition(": ")[0] == recorded.get("message", "").partition(": ")[0], pod.key
        return
    names, nodes = [profile.cluster.nodes.names[row] for row in rows], Nodes(profile.cluster, rows)
    assert sorted(names) == recorded["feasible"], pod.key
    if recorded.get("scores"):
        ours = {plugin: np.broadcast_to(scores, len(rows)) for plugin, scores in weighted_scores(profile, pod, nodes)}
        for node, scores in recorded["scores"].items():
            assert {p: int(ours[p][names.index(node)]) if p in ours else 0 for p in scores} == scores, (pod.key, node)
        totals = sum((scores for _, scores in weighted_scores(profile, pod, nodes)), np.zeros(len(nodes), int))
        assert dict(zip(names, totals.tolist(), strict=True)) == recorded["totals"], pod.key
        assert list(best_rows(profile, pod, nodes, None, None)) == list(rows[totals == totals.max()]), pod.key
    if not names:
        failure = post_filter(profile, pod, diagnose(profile, pod))
        assert failure.message == DROPPED_PHRASES.sub("", recorded["message"]), pod.key
        best = failure.best and {"node": failure.best.node, "victims": sorted(v.key for v in failure.best.victims)}
        assert best == recorded.get("preemption"), pod.key
