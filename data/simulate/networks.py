"""Random Boolean networks."""

from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np

from bayesieve.data.errors import InputError
from bayesieve.data.networks.network import Network
from bayesieve.data.networks.rule import Rule
from bayesieve.kernels.parents.flip_score import draw_rule
from bayesieve.kernels.parents.sets import MOST_INPUTS

MOST_REJECTIONS = 5000


def network(
    nodes: int = 20,
    parents: Sequence[int] = (0, 1, 2),
    *,
    acyclic: bool = True,
    roots: int = 0,
    root_rate: float | None = 0.5,
    random_seed: Any = None,
) -> Network:
    """Draw a network as Han et al. (2014) do. Its `Network.simulate` gives data.

    Each node takes a number of parents, then those among the other nodes, then a rule that depends on all
    of them, each uniformly. For an acyclic network this is repeated until there is no cycle. Where that
    is hopeless, parents are taken among the earlier nodes of a random order.

    Parameters
    ----------
    nodes
        How many; they are named ``g1``, ``g2``, ....
    parents
        The numbers of parents to choose from.
    acyclic
        False allows feedback.
    roots
        So many nodes have no parents, whatever ``parents`` is. They come first in a random order.
    root_rate
        How often a node without parents is on. None draws it uniformly for each.

    Examples
    --------
    >>> truth = bs.simulate.network(5, random_seed=1)
    >>> truth.simulate(100, noise=0.1, random_seed=1).shape
    (100, 5)
    """
    if not (
        len(parents)
        and 0 <= min(parents) <= max(parents) <= min(MOST_INPUTS, nodes - 1)
        and 0 <= roots <= nodes
    ):
        raise InputError(f"A node has from 0 to {MOST_INPUTS} parents, and fewer than there are nodes.")
    rng = np.random.default_rng(random_seed)
    by_rejection = not acyclic or (0 in parents and not roots)
    tries = (_wiring(nodes, parents, roots, False, rng) for _ in range(MOST_REJECTIONS * by_rejection))
    wiring = next((each for each in tries if not acyclic or _is_acyclic(each)), None)
    wiring = wiring or _wiring(nodes, parents, roots, True, rng)
    rules = [
        Rule.reduced(own, draw_rule(np.zeros(2 ** len(own), int), 0.0, rng) if own else [0]) for own in wiring
    ]
    rates = rng.random(nodes) if root_rate is None else np.full(nodes, root_rate)
    return Network(
        [f"g{node + 1}" for node in range(nodes)],
        rules,
        np.where([bool(own) for own in wiring], np.nan, rates),
    )


def _wiring(
    nodes: int, parents: Sequence[int], roots: int, ordered: bool, rng: np.random.Generator
) -> list[list[int]]:
    order, wiring = rng.permutation(nodes), [list[int]() for _ in range(nodes)]
    for place, count in list(enumerate(rng.choice(parents, nodes)))[roots:]:
        others = order[:place] if ordered else np.delete(order, place)
        wiring[order[place]] = sorted(rng.permutation(others)[:count].tolist())
    return wiring


def _is_acyclic(wiring: list[list[int]]) -> bool:
    try:
        TopologicalSorter(dict(enumerate(wiring))).prepare()
    except CycleError:
        return False
    return True
