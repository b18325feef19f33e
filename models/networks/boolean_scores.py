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
from bayesieve.kernels.parents.flips import flip_tables, new_flips
from bayesieve.kernels.parents.node_score import (
    Nodes,
    NodeWork,
    new_scratch,
    requested_score,
    scores_of,
)
from bayesieve.kernels.parents.rows import KEY_BITS, PIECE, Choices, Room, cell_table, sort_units
from bayesieve.kernels.parents.sets import MOST_INPUTS
from bayesieve.kernels.parents.sweep import sweep
from bayesieve.kernels.parents.tally import new_tally
from bayesieve.kernels.runtime.clock import out_of_time
from bayesieve.kernels.runtime.scorer import Scorer
from bayesieve.kernels.vectors.aligned import aligned_zeros, padded
from bayesieve.kernels.vectors.doubles import EIGHT
from bayesieve.models.networks.node_scores import NANOSECONDS_AT_ONCE, NodeScores, Parents
from bayesieve.models.priors.subset_prior import SubsetPrior

# Up to so many rows, and nats between candidates' weights, a set's weight is a product that stays in range.
LARGEST_TABLE, WIDEST_WEIGHTS = 600, 50.0
SORTING_SETS = 10  # sorting a candidate's units takes as long as it saves in about so many sets
TYPICAL_RATE = 0.15
_LEVELS = np.arange(2)[:, None]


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
        lanes, rates, tables = self._lanes
        choices, bar = (
            _choices(nodes, node, prior, loop_odds),
            np.full(count, -1e300) if floor is None else floor,
        )
        room, scratch = _room(nodes, choices, len(lanes)), new_scratch(nodes)
        flips = new_flips(rates, tables, bar[lanes], _log_total_bound(choices) if nodes.flip else 0.0)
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

    @functools.cached_property
    def _lanes(self) -> tuple[NDArray[np.int64], Rates, tuple]:
        """The points that a sweep tallies, in whole vectors under flip noise; their rates; and tables."""
        lanes = np.arange(padded(len(self.log_weight))).clip(max=len(self.log_weight) - 1)
        rates = self.at(lanes).rates
        return (
            lanes if self.nodes.flip else lanes[:1],
            rates,
            flip_tables(rates, self.nodes.flip * self.units),
        )

    def _parts(self, choices: Choices) -> int:
        """Into how many to split a sweep."""
        largest, loops = len(choices.log_size) - 1, len(choices.log_loop) - 1
        count, each = len(choices.candidates), self.cost(choices.required + loops + largest)
        wanted = int(math.comb(count, largest) * each / NANOSECONDS_AT_ONCE)
        return 1 + min(wanted, count - largest) if largest > 1 else 1


def _choices(nodes: Nodes, target: int, prior: SubsetPrior, loop_odds: float) -> Choices:
    packed, candidates = nodes.packed, np.flatnonzero(prior.log_weight > -np.inf)
    log_weight = np.full(padded(len(candidates)), -np.inf)
    log_weight[: len(candidates)] = prior.log_weight[candidates]
    log_size = prior.log_size[: min(np.isfinite(prior.log_size).sum(), len(candidates) + 1)].astype(float)
    log_loop = np.array([0.0, loop_odds][: 1 + (loop_odds > -np.inf)])
    columns = np.full(len(log_weight) + EIGHT, target)
    columns[: len(candidates)], columns[len(log_weight) :][: len(prior.forced)] = candidates, prior.forced
    binary = bool(packed.levels[columns].max() == 2)
    planes = packed.planes.take(packed.first_plane[columns] + _LEVELS, axis=0), nodes.planes[:, target]
    bits, groups = (np.ascontiguousarray(each.transpose(0, 2, 1)) for each in planes)
    if binary and math.comb(len(candidates), len(log_size) - 1) > SORTING_SETS * len(candidates):
        bits, groups = (_sorted(nodes.groups[0, target], each) for each in (bits, groups))
    top, units = log_weight.max(initial=-1e300), packed.codes.shape[1]
    is_even = top - log_weight[: len(candidates)].min(initial=np.inf) <= WIDEST_WEIGHTS
    tabled = binary and not nodes.flip and units <= LARGEST_TABLE and is_even
    return Choices(
        int(target),
        candidates,
        log_weight,
        np.exp(log_weight - top),
        top,
        log_size,
        len(prior.forced),
        log_loop,
        bits.reshape(2, -1),
        groups,
        bool(packed.has_gaps[columns].any()),
        binary,
        cell_table(units) if tabled else np.empty(0),
        units + 1 if tabled else 2**KEY_BITS,
    )


def _sorted(classes: NDArray[np.int32], bits: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """With a node's zeros and its ones in separate words, there are half as many pieces to count."""
    moved = np.zeros((len(bits), bits.shape[1] + 1, bits.shape[2]), np.uint64)
    sort_units(classes, bits, moved)
    return moved


def _log_total_bound(choices: Choices) -> float:
    """Bound the prior's log total weight. The sets of k weigh at most sum^k / k!."""
    log_sum = choices.largest_log_weight + math.log(max(choices.weight.sum(), 1.0))
    terms = [term + k * log_sum - math.lgamma(k + 1) for k, term in enumerate(choices.log_size.tolist())]
    return float(np.logaddexp.reduce(terms) + np.logaddexp.reduce(choices.log_loop))


def _room(nodes: Nodes, choices: Choices, rates: int) -> Room:
    depths = max(1, choices.required + len(choices.log_loop) + len(choices.log_size) - 2)
    strata = 1 if nodes.flip else int(nodes.strata[-1])
    cells = (strata << depths) * choices.binary
    return Room(
        np.zeros(MOST_INPUTS + 1, np.int64),
        np.zeros(MOST_INPUTS + 1, np.int64),
        np.empty((cells, int(PIECE) * (2 * choices.groups.shape[1] + 1)), np.int64),
        np.empty(cells, np.int64),
        aligned_zeros(1 + choices.has_gaps, cells, len(choices.log_weight)).view(np.int64),
        np.empty(len(choices.log_weight)),
        np.empty(rates),
    )
