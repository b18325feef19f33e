"""A prior over edges as plain arrays: the form in which samplers read it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from scipy.special import comb, expit

from bayesieve.data.errors import InputError, listing
from bayesieve.kernels.parents.sets import MOST_INPUTS
from bayesieve.kernels.runtime.compiled import by_address
from bayesieve.models.priors.acyclic import acyclic_sum, draw_acyclic
from bayesieve.models.priors.subset_prior import Prior, SubsetPrior

MOST_REJECTIONS = 2000


@by_address
class GraphPrior(NamedTuple):
    """``log P(G) = sum(log_weight[G]) + sum(log_size[target, k])``, with k of the target's edges counted.

    Required edges add nothing. With ``free_loops``, a self-loop has its weight but isn't counted.
    """

    log_weight: NDArray[np.float64]  # [source, target]; minus infinity if required or ruled out
    log_size: NDArray[np.float64]  # [target, k] up to MOST_INPUTS; minus infinity past the target's cap
    required: NDArray[np.bool_]
    free_loops: bool
    acyclic: bool

    @classmethod
    def of(cls, prior: Prior) -> "GraphPrior":
        """Read the flat prior of independent edges as a graph. A `GraphPrior` is returned as it is."""
        if isinstance(prior, GraphPrior):
            return prior
        assert isinstance(prior, SubsetPrior)
        nodes = round(len(prior.log_weight) ** 0.5)
        required = prior.start().reshape(nodes, nodes) > 0
        log_size = np.where(
            np.arange(MOST_INPUTS + 1) + required.sum(axis=0)[:, None] > MOST_INPUTS, -np.inf, 0.0
        )
        return cls(prior.log_weight.reshape(nodes, nodes), log_size, required, False, False)

    def among(self, candidates: NDArray[np.bool_], names: list) -> "GraphPrior":
        if candidates.all():
            return self
        possible = np.outer(candidates, candidates)
        for source, target in np.argwhere(self.required & ~possible):
            constant = names[target if candidates[source] else source]
            raise InputError(
                f"The edge {names[source]!r} -> {names[target]!r} is required, but {constant!r} is constant."
            )
        return self._replace(log_weight=np.where(possible, self.log_weight, -np.inf))

    def without_cycles(self, names: list) -> "GraphPrior":
        """Restrict the prior to acyclic graphs."""
        if self.acyclic:
            return self
        if cycle := [names[node] for node in on_cycles(self.required)]:
            raise InputError(
                f"The graph must be acyclic, but the required edges among {listing(cycle)} form a cycle."
            )
        log_weight = np.where(np.eye(len(names), dtype=bool), -np.inf, self.log_weight)
        return self._replace(log_weight=log_weight, free_loops=False, acyclic=True)

    def tilted(self, log_odds: NDArray[np.float64]) -> "GraphPrior":
        return self._replace(log_weight=self.log_weight + log_odds.reshape(self.log_weight.shape))

    def reweighted(self, log_factors: NDArray[np.float64]) -> "GraphPrior":
        """Multiply the weights of the counted edges, and leave each target's number of parents alone."""
        counted = self.counted_weights()
        before, after = (log_column_sums(counted + tilt, MOST_INPUTS) for tilt in (0, log_factors))
        change = np.subtract(before, after, out=np.zeros_like(before), where=np.isfinite(before))
        log_weight = self.log_weight + log_factors * np.isfinite(counted)
        return self._replace(log_weight=log_weight, log_size=self.log_size + change)

    def capped(self, largest: int) -> "GraphPrior":
        """Allow no target more counted edges than this."""
        return self._replace(log_size=np.where(np.arange(MOST_INPUTS + 1) > largest, -np.inf, self.log_size))

    def by_target(self, nodes: NDArray[np.int64] | None = None) -> Iterator[tuple[int, SubsetPrior, float]]:
        """Each target, its parents' prior if cycles are allowed, and the log odds of a free self-loop."""
        counted = self.counted_weights()
        for node in range(len(counted)) if nodes is None else nodes.tolist():
            own = SubsetPrior(counted[:, node], self.log_size[node], np.flatnonzero(self.required[:, node]))
            yield node, own, self.log_weight[node, node] if self.free_loops else -np.inf

    def set_counts(self) -> NDArray[np.float64]:
        """[target, size]: how many parent sets there are."""
        candidates, sizes = (
            np.isfinite(self.counted_weights()).sum(axis=0)[:, None],
            np.arange(MOST_INPUTS + 1),
        )
        return comb(candidates, sizes) * np.isfinite(self.log_size) * (1 + self.free_loops)

    def start(self) -> NDArray[np.int8]:
        return self.required.astype(np.int8)

    def log_probability(self, indicators: NDArray) -> float:
        edges = indicators.reshape(self.required.shape) > 0
        sizes = self._sizes(edges[None].view(np.int8), np.int16)[0]
        if (
            (self.required > edges).any()
            or sizes.max() > MOST_INPUTS
            or (self.acyclic and len(on_cycles(edges)))
        ):
            return -np.inf
        return float(
            self.log_weight[edges > self.required].sum() + self.log_size[np.arange(len(sizes)), sizes].sum()
        )

    def emptied(self) -> "GraphPrior":
        """A node that follows its own last value is no link, so free self-loops stay."""
        loops = np.eye(len(self.log_weight), dtype=bool) & self.free_loops
        return self._replace(log_weight=np.where(loops, self.log_weight, -np.inf))

    def log_total(self) -> float | None:
        if self.acyclic and np.isfinite(self.log_weight).any():
            alike = self.exchangeable()
            return None if alike is None else acyclic_sum(len(alike[0]), alike[1] - alike[1][0])[0]
        return float(self.log_node_totals().sum())

    def log_node_totals(self) -> NDArray[np.float64]:
        """The log weight of all of a target's parent sets over its smallest one's, cycles allowed."""
        log_size = self.log_size[:, : self._largest + 1]
        by_size = log_size - log_size[:, :1] + log_column_sums(self.counted_weights(), self._largest)
        loops = np.logaddexp(0, self.log_weight.diagonal()) if self.free_loops else 0.0
        return np.logaddexp.reduce(by_size, axis=1) + loops

    def inclusion(self) -> NDArray[np.float64]:
        if self.acyclic:
            if (alike := self.exchangeable()) is None:
                return np.where(np.isfinite(self.log_weight), np.nan, self.required)
            possible = np.isfinite(self.log_weight)
            return possible * acyclic_sum(len(alike[0]), alike[1])[1] / max(possible.sum(), 1)
        weights, log_scale = _scaled(self.counted_weights())
        largest = self._largest
        log_size = self.log_size[:, : largest + 1].T + np.outer(np.arange(largest + 1), log_scale)
        by_size = np.exp(log_size - log_size.max(axis=0))
        before, after = _partial_sums(weights, largest), _partial_sums(weights[::-1], largest)[:, ::-1]
        rest = np.zeros_like(weights)
        for left in range(largest):
            for right in range(largest - left):
                rest += by_size[left + right + 1] * before[left, :-1] * after[right, 1:]
        inclusion = weights * rest / (by_size * before[:, -1]).sum(axis=0) + self.required
        return inclusion + np.diag(self.free_loops * expit(self.log_weight.diagonal()))

    def sample(self, rng: np.random.Generator) -> NDArray[np.int8]:
        if self.acyclic and (alike := self.exchangeable()) is not None:
            edges = self.start()
            edges[np.ix_(alike[0], alike[0])] = draw_acyclic(len(alike[0]), alike[1], rng)
            return edges
        counted, loops = self.counted_weights(), self.free_loops * expit(self.log_weight.diagonal())
        columns = [
            SubsetPrior(counted[:, target], self.log_size[target], np.flatnonzero(self.required[:, target]))
            for target in range(len(counted))
        ]
        for _ in range(MOST_REJECTIONS):
            edges = np.column_stack([column.sample(rng) for column in columns])
            edges |= np.diag(rng.random(len(edges)) < loops)
            if not (self.acyclic and len(on_cycles(edges))):
                return edges
        raise InputError(
            "Acyclic graphs with weights or listed edges are drawn by rejection, which fails for this many "
            "nodes. Run bs.sample on a model that holds the Graph alone."
        )

    def at_limit(self, draws: NDArray[np.int8]) -> NDArray[np.float64]:
        caps = np.isfinite(self.log_size).sum(axis=1) - 1
        capped = caps < np.isfinite(self.counted_weights()).sum(axis=0)
        sizes = self._sizes(draws.reshape(-1, *self.required.shape), np.int8)  # a draw's are small
        return ((sizes == caps) & capped).mean(axis=1)

    def counted_weights(self) -> NDArray[np.float64]:
        """``log_weight`` for the edges that count towards a node's size."""
        if not self.free_loops:
            return self.log_weight
        return np.where(np.eye(len(self.log_weight), dtype=bool), -np.inf, self.log_weight)

    def exchangeable(self) -> tuple[NDArray[np.int64], NDArray[np.float64]] | None:
        """If all nodes that can have edges are alike: those, and a parent set's log weight by its size."""
        possible = np.isfinite(self.log_weight)
        linked, weights = (
            np.flatnonzero(possible.any(axis=0) | possible.any(axis=1)),
            self.log_weight[possible],
        )
        if self.required.any() or len(weights) != len(linked) * (len(linked) - 1):
            return None
        if not len(linked):
            return linked, np.zeros(1)
        log_size = self.log_size[linked] + weights[0] * np.arange(MOST_INPUTS + 1)
        return (linked, log_size[0]) if np.ptp(weights) == 0 and np.allclose(log_size, log_size[0]) else None

    @property
    def _largest(self) -> int:
        return int(np.isfinite(self.log_size).sum(axis=1).max()) - 1

    def _sizes(self, draws: NDArray[np.int8], dtype: type) -> NDArray[np.int64]:
        """[draw, target]: the counted edges."""
        sizes = draws.sum(axis=1, dtype=dtype) - self.required.sum(axis=0)
        return sizes - self.free_loops * (np.diagonal(draws, 0, 1, 2) > self.required.diagonal())


def on_cycles(edges: NDArray) -> NDArray[np.int64]:
    """The nodes that lie on a cycle."""
    _, components = connected_components(csr_array(edges), connection="strong")
    return np.flatnonzero((np.bincount(components)[components] > 1) | (edges.diagonal() > 0))


def log_column_sums(log_weight: NDArray[np.float64], largest: int) -> NDArray[np.float64]:
    """[column, k]: the log elementary symmetric polynomials of each column's weights."""
    weights, log_scale = _scaled(log_weight)
    with np.errstate(divide="ignore"):
        return np.log(_partial_sums(weights, largest)[:, -1].T) + np.outer(log_scale, np.arange(largest + 1))


def _scaled(log_weight: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    log_scale = np.nan_to_num(log_weight.max(axis=0), neginf=0.0)
    return np.exp(log_weight - log_scale), log_scale


def _partial_sums(weights: NDArray[np.float64], largest: int) -> NDArray[np.float64]:
    """[k, j, column]: the elementary symmetric polynomial of degree k in a column's first j weights."""
    table = np.zeros((largest + 1, len(weights) + 1, weights.shape[1]))
    table[0] = 1.0
    for degree in range(1, largest + 1):
        np.cumsum(weights * table[degree - 1, :-1], axis=0, out=table[degree, 1:])
    return table
