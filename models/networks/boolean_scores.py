"""The scores of Boolean nodes, with a sweep that takes eight parent sets at a time in bounded memory."""

import dataclasses
import functools
import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from bayesieve.kernels.counts.packed import MISSING
from bayesieve.kernels.parents.flip_score import Rates
from bayesieve.kernels.parents.flips import new_flips
from bayesieve.kernels.parents.node_score import (
    ALPHA,
    Nodes,
    NodeWork,
    log_rising,
    new_scratch,
    requested_score,
    scores_of,
)
from bayesieve.kernels.parents.rows import Choices, Room
from bayesieve.kernels.parents.sets import MOST_INPUTS
from bayesieve.kernels.parents.sweep import sweep
from bayesieve.kernels.parents.tally import new_tally
from bayesieve.kernels.runtime.clock import out_of_time
from bayesieve.kernels.runtime.scorer import Scorer
from bayesieve.kernels.vectors.doubles import EIGHT
from bayesieve.models.networks.node_scores import NANOSECONDS_AT_ONCE, NodeScores, Parents
from bayesieve.models.priors.subset_prior import SubsetPrior

SKIPPED_MASS = 1e-4  # under flip noise, the skipped sets hold at most this share of a node's posterior
LARGEST_TABLE = 600  # rows up to which a cell's score is one look-up rather than three
TYPICAL_RATE = 0.15


@dataclass(eq=False)
class BooleanScores(NodeScores):
    """The grid is that of the flip rate, and has one point under cell noise."""

    nodes: Nodes
    rates: Rates
    beta_prior: tuple[float, ...] = ()  # of the flip rate, if it is summed out

    def __post_init__(self) -> None:
        self.units, self.log_weight = self.nodes.packed.codes.shape[1], self.rates.log_weight
        self.typical_point = int(np.abs(self.rates.values - TYPICAL_RATE).argmin())
        self.uses_floors = bool(self.nodes.flip)
        self._levels = int(self.nodes.packed.levels.max())
        self._tables = 1 if self.nodes.flip else int(self.nodes.strata.sum())

    def scorer(self, curve: NDArray[np.float64]) -> Scorer:
        work = NodeWork(self.nodes, new_scratch(self.nodes), self.rates, curve, np.empty(1))
        return Scorer(requested_score, work)

    def at(self, points: NDArray[np.int64]) -> Self:
        return dataclasses.replace(self, rates=Rates.at(self.rates.values[points], self.log_weight[points]))

    def cost(self, inputs: Any) -> Any:
        words = self.nodes.packed.planes.shape[1]
        each_cell = (0.4 + words / 12) if self._levels == 2 else (8 + 2 * words)
        return 2 + self._tables * float(self._levels) ** inputs * each_cell

    def of_sets(self, owners: NDArray[np.int64], sets: NDArray) -> NDArray[np.float64]:
        return scores_of(self.nodes, self.rates, owners, sets)

    def posterior(
        self,
        node: int,
        prior: SubsetPrior,
        rng: np.random.Generator,
        *,
        loop_odds: float = -np.inf,
        resolution: int = 1000,
        floor: NDArray[np.float64] | None = None,
    ) -> Parents:
        nodes, count = self.nodes, len(self.log_weight)
        lanes = np.arange(-(-count // EIGHT) * EIGHT if nodes.flip else 1).clip(max=count - 1)
        rates = self.rates if len(lanes) == count else self.at(lanes).rates
        choices, bar = (
            _choices(nodes, node, prior, loop_odds),
            np.full(count, -1e300) if floor is None else floor,
        )
        room, scratch = _room(nodes, choices, len(lanes)), new_scratch(nodes)
        flips = new_flips(rates, bar[lanes], _slack(choices), nodes.flip * self.units)
        room.members[: choices.required] = prior.forced
        tally, parts = (
            new_tally(len(choices.log_weight), len(lanes), resolution, rng.random()),
            self._parts(choices),
        )
        done = 0
        while done < parts and not (done and out_of_time()):
            sweep(nodes, scratch, flips, choices, room, tally, done, parts)
            done += 1
        inclusion, weights = (
            np.zeros((len(prior.log_weight), len(lanes))),
            tally.weights[: tally.used[0], :count],
        )
        inclusion[choices.candidates] = tally.inclusion[: len(choices.candidates)] / tally.total
        inclusion[node] += tally.inclusion[-1] / tally.total
        inclusion[prior.forced] = 1.0
        return Parents(
            (tally.shift + np.log(tally.total))[:count],
            np.minimum(inclusion[:, :count], 1.0),
            tally.sets[: len(weights)].copy(),
            weights / np.maximum(weights.sum(axis=0), 1e-300),
            complete=done == parts,
        )

    def balance(self, node: int, parents: NDArray[np.int64]) -> NDArray[np.int64]:
        """A two-level node's ones less its zeros in each cell, with the first parent most significant."""
        states, outcome = self.nodes.packed.codes[parents], self.nodes.groups[0, node]
        complete = (states != MISSING).all(axis=0) & (outcome >= 0)
        cells = 2 ** np.arange(len(parents))[::-1] @ states[:, complete]
        return np.bincount(cells, 2 * outcome[complete] - 1, 2 ** len(parents)).astype(np.int64)

    def _parts(self, choices: Choices) -> int:
        """Into how many to split a sweep."""
        largest, loops = len(choices.log_size) - 1, len(choices.log_loop) - 1
        count, each = len(choices.candidates), self.cost(choices.required + loops + largest)
        wanted = int(math.comb(count, largest) * each / NANOSECONDS_AT_ONCE)
        return 1 + min(wanted, count - largest) if largest > 1 else 1


def _choices(nodes: Nodes, target: int, prior: SubsetPrior, loop_odds: float) -> Choices:
    packed, candidates = nodes.packed, np.flatnonzero(prior.log_weight > -np.inf)
    places, involved = (
        -(-len(candidates) // EIGHT) * EIGHT,
        np.concatenate([candidates, prior.forced, [target]]),
    )
    log_weight, bits = np.full(places, -np.inf), np.zeros((2, packed.planes.shape[1], places), np.uint64)
    log_weight[: len(candidates)] = prior.log_weight[candidates]
    for level in (0, 1):
        bits[level, :, : len(candidates)] = packed.planes[packed.first_plane[candidates] + level].T
    log_size = prior.log_size[: min(np.isfinite(prior.log_size).sum(), len(candidates) + 1)].astype(float)
    log_loop = np.array([0.0, loop_odds][: 1 + (loop_odds > -np.inf)])
    return Choices(
        int(target),
        candidates,
        log_weight,
        log_size,
        len(prior.forced),
        log_loop,
        bits,
        bool(packed.has_gaps[involved].any()),
        bool(packed.levels[involved].max() == 2),
        _cell_scores(0 if nodes.flip else packed.codes.shape[1]),
    )


def _slack(choices: Choices) -> float:
    """Bound the prior's log total weight, over `SKIPPED_MASS`. The sets of k weigh at most sum^k / k!."""
    top = choices.log_weight.max(initial=-1e300)
    log_sum = top + math.log(max(np.exp(choices.log_weight - top).sum(), 1.0))
    terms = [term + k * log_sum - math.lgamma(k + 1) for k, term in enumerate(choices.log_size.tolist())]
    return float(np.logaddexp.reduce(terms) + np.logaddexp.reduce(choices.log_loop) - math.log(SKIPPED_MASS))


def _room(nodes: Nodes, choices: Choices, rates: int) -> Room:
    depths = max(1, choices.required + len(choices.log_loop) + len(choices.log_size) - 2)
    masks = int(nodes.strata[-1]) << depths
    return Room(
        np.zeros(MOST_INPUTS + 1, np.int64),
        np.zeros(MOST_INPUTS + 1, np.int64),
        np.empty((depths, masks, choices.bits.shape[1]), np.uint64),
        np.empty(masks, np.int64),
        np.empty(len(choices.log_weight)),
        np.empty(rates),
    )


@functools.lru_cache(maxsize=4)
def _cell_scores(rows: int) -> NDArray[np.float64]:
    if rows > LARGEST_TABLE:
        return np.empty((0, 0))
    (of_count, of_total), counts = log_rising(np.array([ALPHA, 2 * ALPHA]), 2 * rows), np.arange(rows + 1)
    return of_count[counts, None] + of_count[counts] - of_total[counts[:, None] + counts]
