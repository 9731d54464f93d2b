"""Users' code depends on these names: the list may grow, and never shrink."""

import subprocess
import sys

import pytest

import moorage
import moorage.testing
from moorage.cluster.shape import PodInfo

PUBLIC = """
    Plugin PreEnqueue QueueSort PreFilter Filter PostFilter PreScore Score Reserve Permit PreBind Bind PostBind
    Args Handle Pod Nodes WaitingPod ClusterEvent NodeChange PodChange Diagnosis
    Scores Rejection Unschedulable Wait PostFilterResult BindPod Patch Until
    MoorageError InputError ClusterUnreachableError SchedulingError ActionError
    simulate explain __version__
"""


def test_the_public_names():
    assert sorted(moorage.__all__) == dir(moorage) == sorted(PUBLIC.split())
    assert moorage.testing.__all__ == ["Scheduler", "node", "pod"]


@pytest.mark.parametrize("name", PUBLIC.split())
def test_each_name_can_be_imported(name):
    assert getattr(moorage, name) is not None


def test_pod_is_the_pod_that_plugins_are_given():
    assert moorage.Pod is PodInfo


def test_internal_names_are_not_offered():
    with pytest.raises(AttributeError, match="no attribute 'Cluster'"):
        _ = moorage.Cluster


def test_importing_the_package_loads_no_numpy():
    code = "import sys, moorage; moorage.InputError, moorage.__version__; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
