"""The exact posterior of one node's parents in a time series, one target at a time in bounded memory."""

import functools
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesieve.kernels.parents.flip_score import MOST_INPUTS, Rates
from bayesieve.kernels.parents.flips import new_flips
from bayesieve.kernels.parents.node_score import ALPHA, Nodes, log_rising, new_scratch
from bayesieve.kernels.parents.rows import Choices, Room
from bayesieve.kernels.parents.sweep import sweep
from bayesieve.kernels.parents.tally import new_tally
from bayesieve.kernels.vectors.doubles import EIGHT
from bayesieve.models.priors.subset_prior import SubsetPrior

SKIPPED_MASS = (
    1e-4  # under flip noise, the sets that are skipped hold at most this share of a node's posterior
)
LARGEST_TABLE = 600  # rows up to which a cell's score is one look-up rather than three


class Parents(NamedTuple):
    """One node's posterior. The last axis is for the flip rates, and has length 1 under cell noise."""

    log_total: NDArray[np.float64]  # of prior weight times likelihood
    inclusion: NDArray[np.float64]  # [source, rate]
    sets: NDArray[np.int32]  # [set, position], padded with -1
    probability: NDArray[np.float64]  # [set, rate]

    def draw(self, rates: NDArray[np.int64], rng: np.random.Generator) -> NDArray[np.int64]:
        """Draw a row of ``sets`` at each of these rates."""
        bounds = (self.probability.cumsum(axis=0) + np.arange(len(self.log_total))).T.ravel()
        rows = np.searchsorted(bounds, rates + rng.random(len(rates))) - rates * len(self.sets)
        return rows.clip(0, len(self.sets) - 1)


def parent_posterior(
    nodes: Nodes,
    target: int,
    prior: SubsetPrior,
    rng: np.random.Generator,
    *,
    loop_odds: float = -np.inf,
    resolution: int = 1000,
    rates: Rates | None = None,
    floor: NDArray[np.float64] | None = None,
) -> Parents:
    """Score every parent set of one node. It releases the GIL, and only reads ``nodes``.

    Parameters
    ----------
    nodes, target
        From `pack_nodes`, and the node's number.
    prior
        Over the sources. With a free self-loop, it must rule the target out.
    rng
        It picks among the light sets only. ``log_total`` and ``inclusion`` don't depend on it.
    loop_odds
        The log odds of a free self-loop: 0 for even odds.
    resolution
        About how many sets to return at most. All with more than ``1 / resolution`` of the probability are
        there, and an unbiased sample of the others stands for the rest. With offsets a set may come twice.
    rates, floor
        Under flip noise, a multiple of 8 rates; and a lower bound on ``log_total``, which saves time.
    """
    rates = Rates.at(0.5) if rates is None else rates
    choices, count = _choices(nodes, target, prior, loop_odds), len(rates.values)
    room, bar = _room(nodes, choices, count), np.full(count, -1e300) if floor is None else floor.copy()
    flips = new_flips(rates, bar, _slack(choices), nodes.flip * nodes.packed.codes.shape[1])
    room.members[: choices.required] = prior.forced
    tally = new_tally(len(choices.log_weight), count, resolution, rng.random())
    sweep(nodes, new_scratch(nodes), flips, choices, room, tally)
    inclusion, weights = np.zeros((len(prior.log_weight), count)), tally.weights[: tally.used[0]]
    inclusion[choices.candidates] = tally.inclusion[: len(choices.candidates)] / tally.total
    inclusion[target] += tally.inclusion[-1] / tally.total
    inclusion[prior.forced] = 1.0
    sets, probability = tally.sets[: len(weights)].copy(), weights / np.maximum(weights.sum(axis=0), 1e-300)
    return Parents(tally.shift + np.log(tally.total), np.minimum(inclusion, 1.0), sets, probability)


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
