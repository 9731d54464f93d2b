import pytest

from moorage import api
from tests.offline.conftest import moorage, write

__all__ = ["moorage", "write"]


@pytest.fixture
def reschedule(write):
    """Plans for the objects, given singly or in lists. Workloads of one replica may move, unless told otherwise."""

    def plan(*parts, **options):
        objects = [found for part in parts for found in (part if isinstance(part, list) else [part])]
        return api.reschedule(write(objects), **{"move_only_replicas": True, **options})

    return plan
