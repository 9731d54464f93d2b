"""What controllers, admission and the engine keep from one change to the next must not alter any outcome."""

from random import Random

import pytest

from moorage import api
from moorage.engine import parking
from moorage.engine.refusals import LastRefusal
from moorage.planning.outcome import summarise, top_owners
from moorage.simulation.admission.chain import Admission
from moorage.simulation.budgets import BudgetSelectors
from moorage.simulation.controllers.daemon_set import DaemonSetController
from moorage.simulation.controllers.deployment import _Revisions
from moorage.simulation.kubectl.changes import Changes, carry_out
from tests.offline.builders import HOSTNAME, ZONE, budget, node, workload

NODES = [f"n{number}" for number in range(6)]


def some_cluster(rng):
    objects = [node(name, "3", zone=rng.choice("abc"), labels={"pool": rng.choice("xy")}) for name in NODES]
    objects.append(workload("DaemonSet", "agent", {"cpu": "100m", "nodeSelector": {"pool": "x"}}))
    for app in "pqrs":
        own, other = ({"labelSelector": {"matchLabels": {"app": name}}} for name in (app, rng.choice("pqrs")))
        spread = own | {"topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
        near = {"requiredDuringSchedulingIgnoredDuringExecution": [other | {"topologyKey": HOSTNAME}]}
        rule = rng.choice([{}, {"topologySpreadConstraints": [spread]}, {"affinity": {"podAffinity": near}}])
        objects += [workload("Deployment", app, {"cpu": "500m", **rule}, replicas=4), budget(app, maxUnavailable=1)]
    return objects


def some_changes(rng):
    lost, drained, removed, copied = rng.sample(NODES, 4)
    choices = {
        "lose": [lost],
        "drain": [drained],
        "remove": [removed],
        "add_nodes": {copied: 1},
        "scale": {f"deployment/{rng.choice('pqrs')}": rng.randrange(8)},
    }
    return Changes(**{name: choices[name] for name in rng.sample(sorted(choices), 2)})


def keep_nothing(monkeypatch):
    def afresh(kind, name, forget):
        method = getattr(kind, name)
        monkeypatch.setattr(kind, name, lambda *given: (forget(*given), method(*given))[1])

    afresh(Admission, "_completed", lambda admission, *_: admission._finished.clear())
    afresh(BudgetSelectors, "matching", lambda index, _: index._found.clear())
    afresh(_Revisions, "of", lambda index, _: index.build())
    afresh(DaemonSetController, "_survey", lambda _, __, coverage: setattr(coverage, "eligible", None))
    monkeypatch.setattr(LastRefusal, "repeated", lambda *_: None)
    monkeypatch.setattr(parking, "_awaited", lambda entry: None)


def outcome(simulated, changes):
    return summarise(simulated, carry_out(simulated, changes), top_owners(simulated))


@pytest.mark.parametrize("seed", range(4))
def test_trials_in_a_row_end_as_each_does_on_a_fresh_cluster_that_keeps_nothing(seed, write, monkeypatch):
    rng = Random(seed)
    files = write(some_cluster(rng))
    variants = [some_changes(rng) for _ in range(5)]

    def running():
        simulated = api.load(files)
        simulated.settle()
        return simulated

    simulated, found = running(), []
    for changes in variants:
        with simulated.trial():
            found.append(outcome(simulated, changes))
    keep_nothing(monkeypatch)

    assert found == [outcome(running(), changes) for changes in variants]
    assert any(result.evicted for result in found)
