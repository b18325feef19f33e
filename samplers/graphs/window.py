"""Find the points of a grid, such as flip rates, that hold the posterior, without sweeping at all of them.

There may be two peaks: a low rate at which a few nodes follow their rules, and one near 1/2 at which every
node has a little gain from every set of parents.
"""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from bayesieve.kernels.vectors.aligned import padded
from bayesieve.kernels.vectors.doubles import EIGHT
from bayesieve.models.networks.node_scores import Parents
from bayesieve.samplers.graphs.target import GraphTarget

NEGLIGIBLE = 8.0  # nats under the likeliest point, from which on points are left out
DOUBT = 2.0  # nats a node, by which the guess at another peak may be too low
CONTEST = 0.5  # nats a node, by which it usually is
STANDING_OUT = 14.0  # nats on a floor, after which a sweep skips the sets that fit no better than it
PILOT_BIAS = 0.3  # points; a pilot that misses a parent takes its effect for flips


class Survey:
    """The log posterior of each point: exact where the nodes were swept, and a guess elsewhere."""

    def __init__(self, target: GraphTarget) -> None:
        self.target, self.swept = target, np.zeros(len(target.scores.log_weight), bool)
        self.floors = target.pilot_scores()  # [node, point]: lower bounds on the log totals
        self._unrelated = target.unrelated_scores()
        self._guess()

    def sweep(self, points: NDArray[np.int64], draws: int, rng: np.random.Generator) -> list[Parents]:
        """Sweep at some points. Each node's best set there raises its floor at all others too."""
        nodes, is_first = np.arange(len(self.floors)), not self.swept.any()
        posteriors = self.target.at(points).posteriors(nodes, draws, rng, self.floors[:, points])
        best = np.array([each.sets[each.probability.sum(axis=1).argmax()] for each in posteriors])
        self.floors = np.maximum(self.floors, self.target.log_weights(nodes, best))
        if is_first and len(points) < len(self.swept):
            counted = (best >= 0) & np.isfinite(self.target.prior.counted_weights()[best, nodes[:, None]])
            self._search(nodes[~counted.any(axis=1) | (points[0] > self.target.scores.typical_point)], rng)
        self.floors[:, points], self.swept[points] = [each.log_total for each in posteriors], True
        self._guess()
        return posteriors

    def likely(self) -> tuple[int, int]:
        """The first and the last point that matter."""
        likely = np.flatnonzero(self.log_joint > self.log_joint.max() - NEGLIGIBLE)
        return int(likely[0]), int(likely[-1])

    def window(self, spare: int = 0) -> NDArray[np.int64]:
        """The likely points, and at least so many more at each end."""
        (low, high), every = self.likely(), np.arange(len(self.swept))
        return self._covering(low - spare, high + spare, softmax(self.log_joint) @ every - PILOT_BIAS)

    def doubtful(self) -> NDArray[np.int64] | None:
        """The points around a rival peak that hasn't been swept, if there may be one."""
        is_peak = self._peaks() & self._within(DOUBT) & ~self.swept
        peak = int(np.where(is_peak, self.log_joint, -np.inf).argmax())
        return self._covering(peak, peak, peak) if is_peak.any() else None

    def basins(self) -> list[NDArray[np.bool_]]:
        """The points around the first peak, and around each later one that may well hold the posterior."""
        peaks, is_close = np.flatnonzero(self._peaks()), self._within(CONTEST)
        if self.target.prior.acyclic:  # the pilot allows cycles, and so may count a link twice
            gains = self.log_joint - self.log_joint.min()
            is_close |= gains > gains.max() / 3
        peaks = peaks[is_close[peaks] | (peaks == peaks[0])]
        valleys = [low + self.log_joint[low:high].argmin() for low, high in pairwise(peaks)]
        basins = np.searchsorted(valleys, np.arange(len(self.swept)))
        return [basins == place for place in range(len(peaks))]

    def _peaks(self) -> NDArray[np.bool_]:
        heights = np.pad(self.log_joint, 1, constant_values=-np.inf)
        return self.log_joint >= np.maximum(heights[:-2], heights[2:])

    def _within(self, nats_a_node: float) -> NDArray[np.bool_]:
        return self.log_joint > self.log_joint.max() - NEGLIGIBLE - nats_a_node * len(self.floors)

    def _search(self, nodes: NDArray[np.int64], rng: np.random.Generator) -> None:
        """Look all over the grid for sets that stand out, such as an XOR, which the pilot can't find.

        At a low rate a noisy rule loses to having no parents, and at a high one no rule gains much.
        """
        points = (2 * np.arange(EIGHT) + 1) * len(self.swept) // (2 * EIGHT)
        found = self.target.at(points).posteriors(nodes, 0, rng, self.floors[:, points] + STANDING_OUT)
        if found:
            best = np.vstack([each.sets[each.probability.argmax(axis=0)] for each in found])
            scores = self.target.log_weights(nodes.repeat(EIGHT), best).reshape(len(nodes), EIGHT, -1)
            self.floors[nodes] = np.maximum(self.floors[nodes], scores.max(axis=1))

    def _covering(self, low: int, high: int, centre: float) -> NDArray[np.int64]:
        count = min(padded(high - low + 2), len(self.swept))  # a vector's cost is the same
        first = np.clip(round(centre - (count - 1) / 2), high + 1 - count, low)
        return np.clip(first, 0, len(self.swept) - count) + np.arange(count)

    def _guess(self) -> None:
        """Swept values go on for a point in a straight line. A concave curve stays below that."""
        totals = np.where(self.swept, self.floors, np.logaddexp(self.floors, self._unrelated))
        self.log_joint = self.target.scores.log_weight + totals.sum(axis=0)
        for values, swept in ((self.log_joint, self.swept), (self.log_joint[::-1], self.swept[::-1])):
            edges = 1 + np.flatnonzero(swept[:-2] & swept[1:-1] & ~swept[2:])
            values[edges + 1] = np.maximum(values[edges + 1], 2 * values[edges] - values[edges - 1])
