"""Array arithmetic on would-be victims, which are given as slots of the pod table."""

import numpy as np

from moorage.cluster.arrays import Ints, Mask
from moorage.cluster.delta import NO_SLOTS, Combined, Delta
from moorage.cluster.lineup import Lineup, Removal
from moorage.cluster.nodes import Nodes
from moorage.cluster.shape import PodInfo
from moorage.framework.filtering import nominees_against, still_passing
from moorage.framework.profile import Profile


def group_starts(keys: Ints) -> Ints:
    """Where each run of equal keys begins."""
    return np.flatnonzero(keys != np.concatenate(([-1], keys[:-1])))


def rank_in_group(keys: Ints) -> Ints:
    """Each entry's position within its run of equal keys."""
    starts, first = group_starts(keys), np.zeros(len(keys), np.int64)
    first[starts] = starts
    return np.arange(len(keys)) - np.maximum.accumulate(first)


def reprieve(profile: Profile, pod: PodInfo, lineup: Lineup, rows: Mask) -> Mask:
    """By turn and row, the pods that must go, once each that the pod can live with has been put back in its turn.

    The nodes in `rows` must pass the filters without any of their pods in the line-up.
    """
    cluster, removal, nominees = profile.cluster, Removal(lineup), nominees_against(profile, pod)
    contested = np.zeros(len(rows), np.bool_)
    contested[nominees.rows if nominees else NO_SLOTS] = True

    def refused(among: Mask, delta: Delta) -> Mask:
        count = np.count_nonzero(among)
        nodes = Nodes(cluster, None if 2 * count > len(among) else np.flatnonzero(among), delta)  # a slice is cheaper
        found = np.zeros(len(among), np.bool_)
        if count:
            found[nodes.index] = ~still_passing(profile, pod, nodes)
        return found & among

    victims = np.zeros(lineup.slots.shape, np.bool_)
    for turn in range(lineup.lengths.max(where=rows, initial=0)):
        tried = rows & (lineup.lengths > turn)
        removal.put_back(turn)
        victims[turn] = refused(tried, removal)
        if nominees:
            victims[turn] |= refused(tried & contested & ~victims[turn], Combined(nominees, removal))
        removal.remove_again(turn, victims[turn])
    return victims
