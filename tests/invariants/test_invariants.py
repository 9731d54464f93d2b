"""A history is a set of features and a seed. HISTORIES=2000 in the environment searches harder."""

import os

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.invariants import checks
from tests.invariants.checks import play, seeds
from tests.invariants.features import FEATURES

RACES = ("resources", "priorities", "slow server")
CLAIMS = ("exclusive claims", "zonal volumes", "volume limits", "delayed claims", "devices", "shared devices")


def histories(count, always=()):
    features = st.sets(st.sampled_from(list(FEATURES)), min_size=1, max_size=5).map(lambda some: some | {*always})
    search = settings(
        max_examples=int(os.environ.get("HISTORIES", count)),
        derandomize=True,
        deadline=None,
        suppress_health_check=[HealthCheck.too_slow],
    )
    return lambda test: search(given(features=features, seed=st.integers(0, 2**32))(test))


@histories(120)
def test_no_bind_breaks_a_hard_rule_and_no_parked_pod_could_be_scheduled_or_preempt(features, seed):
    play(features, seeds(seed), checks.no_rule_is_broken, checks.nobody_is_stranded)


@histories(25)
def test_cached_answers_and_columns_equal_fresh_ones(features, seed):
    play(features, seeds(seed, 20), checks.caches_are_fresh)


@histories(25)
def test_a_list_equals_its_objects_one_by_one(features, seed):
    play(features, seeds(seed, 12), checks.lists_equal_single_objects)


@histories(120, always=RACES)
def test_preemption_racing_its_own_writes_strands_nobody(features, seed):
    play(features, seeds(seed), checks.no_rule_is_broken, checks.nobody_is_stranded, checks.nominations_are_as_stored)


@pytest.mark.parametrize("claims", CLAIMS)
@histories(10)
def test_indexes_of_volumes_and_devices_equal_fresh_ones(claims, features, seed):
    play(features | {claims}, seeds(seed, 20), checks.caches_are_fresh)


@pytest.mark.parametrize("claims", CLAIMS)
@histories(40, always=["slow server", "failing writes"])
def test_racing_for_volumes_and_devices_strands_nobody_and_gives_none_twice(claims, features, seed):
    play(features | {claims}, seeds(seed), checks.no_rule_is_broken, checks.nobody_is_stranded)


@histories(80, always=["slow server"])
def test_each_pod_has_one_state_and_leaves_nothing_behind(features, seed):
    checks.nothing_is_left(play(features, seeds(seed), checks.each_pod_has_one_state))


@histories(20)
def test_a_rolled_back_trial_leaves_no_trace(features, seed):
    play(features, seeds(seed, 12), checks.trials_leave_no_trace, checks.nobody_is_stranded)
