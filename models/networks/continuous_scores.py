"""The scores of continuous nodes, from cross products that all parent sets share."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import solve_triangular
from scipy.special import gammaln

from bayesieve.data.memory import require_memory
from bayesieve.kernels.parents.gaussian import (
    MOST_OWN,
    NOISE_SCALE,
    NOISE_SHAPE,
    Grams,
    Work,
    gaussian_score,
    last_slope,
)
from bayesieve.kernels.parents.sets import MOST_INPUTS
from bayesieve.kernels.runtime.scorer import Scorer
from bayesieve.models.networks.blocks import Block, Variant
from bayesieve.models.networks.node_scores import NodeScores

LEAST_SLOPE = 1.5  # standard errors, under which an edge has no sign


@dataclasses.dataclass(eq=False)
class ContinuousScores(NodeScores):
    """Nodes and their sources are numbered as they were given to `Whitened.scores`."""

    grams: Grams
    units: int

    def scorer(self, curve: NDArray[np.float64]) -> Scorer:
        return Scorer(gaussian_score, self._work())

    def cost(self, inputs: Any) -> Any:
        grams = self.grams
        dropped = len(grams.dropped) / grams.own.shape[1]
        return 150 + (3 + 2 * inputs) ** 2 * (3.0 * len(grams.shared) + dropped / 2)

    @property
    def batch_size(self) -> int:
        return int(5e7 / self.cost(3)) + 1

    def signs(self, node: int, probability: NDArray[np.float64]) -> NDArray[np.int64]:
        """The sign of each source's slope, given the node's other probable parents."""
        likeliest = np.argsort(-probability, kind="stable")[: MOST_INPUTS - 1]
        given, scorer = likeliest[probability[likeliest] > 0.5], Scorer(last_slope, self._work())
        requests = np.tile([node, 0, *given, 0], (len(probability), 1))
        requests[:, -1] = np.arange(len(probability))
        slopes = scorer.each(requests)
        slopes[given] = [scorer([node, 0, *given[given != source], source]) for source in given]
        return (np.sign(slopes) * (np.abs(slopes) > LEAST_SLOPE) * (probability > 0)).astype(np.int64)

    def _work(self) -> Work:
        size = MOST_OWN + 2 * MOST_INPUTS
        return Work(self.grams, np.zeros(size, np.int64), np.zeros((size, size)))


class Precision(NamedTuple):
    """That of one variant's noise and shared covariates together: ``W' (I - B B') W``."""

    block: Block
    variant: Variant
    whitening: Any  # W, which holds the power too
    basis: NDArray[np.float64]  # B
    log_root: float  # half its log determinant, as the power weighs it

    @classmethod
    def of(cls, block: Block, variant: Variant, power: float) -> "Precision":
        whitening = block.whitening(variant.noise, np.ones(len(block.counted), bool))
        shared = np.sqrt(power) * (whitening @ variant.shared)
        root = np.linalg.cholesky(shared.T @ shared + np.eye(shared.shape[1]))
        log_root = power * np.log(whitening.diagonal()).sum() - np.log(root.diagonal()).sum()
        basis = solve_triangular(root, shared.T, lower=True).T
        return cls(block, variant, np.sqrt(power) * whitening, basis, log_root - np.log(len(block.variants)))

    def times(self, columns: NDArray[np.float64]) -> NDArray[np.float64]:
        whitened = self.whitening @ columns.reshape(len(columns), -1)
        return (self.whitening.T @ (whitened - self.basis @ (self.basis.T @ whitened))).reshape(columns.shape)

    def among(self, units: NDArray[np.int64]) -> NDArray[np.float64]:
        require_memory(24 * len(units) ** 2, "One node's unscored rows", "Use fewer rows.")
        columns = self.whitening[:, units]
        projected = columns.T @ self.basis
        return (columns.T @ columns).toarray() - projected @ projected.T


class Whitened:
    """The blocks of a network under each variant of their noise, with the likelihood raised to a power."""

    def __init__(self, blocks: Sequence[Block], power: float) -> None:
        self.blocks, self.power = blocks, power
        self.precisions = [Precision.of(block, each, power) for block in blocks for each in block.variants]

    def scores(self, sources: NDArray[np.int64], nodes: NDArray[np.int64]) -> ContinuousScores:
        """Those of some nodes, given parents among some sources."""
        count, width = len(self.precisions), 2 * len(sources)
        unscored = sum(
            np.minimum((~each.block.counted[:, nodes]).sum(0), width).sum() for each in self.precisions
        )
        needed = 8 * width * (count * (width + MOST_OWN * len(nodes)) + 2 * unscored)
        if needed > 1e8:
            require_memory(needed, "The nodes' cross products", "Use bs.fit_targets or --per-target.")
        shared, own = (
            np.empty((count, width, width)),
            np.zeros((count, len(nodes), MOST_OWN, width + MOST_OWN)),
        )
        log_constant, units, dropped = np.empty((count, len(nodes))), np.empty((count, len(nodes))), []
        columns = {
            block: (block.features(block.values, slice(None), sources), _padded(block, nodes))
            for block in self.blocks
        }
        for place, precision in enumerate(self.precisions):
            (features, private), counted = columns[precision.block], precision.block.counted[:, nodes]
            of_features, of_private = precision.times(features), precision.times(private)
            shared[place] = features.T @ of_features
            own[place, ..., :width] = np.tensordot(of_private, features, (0, 0))
            own[place, ..., width:] = np.einsum("una,unb->nab", of_private, private)
            log_constant[place], units[place] = precision.log_root, counted.sum(axis=0)
            for node in range(len(nodes)):
                out = np.flatnonzero(~counted[:, node])
                rows = np.hstack([of_features[out], of_private[out, node]])
                if len(out):
                    rows, change = self._without(precision, out, rows)
                    log_constant[place, node] += change
                dropped.append(rows)
        shape = NOISE_SHAPE + self.power * units / 2
        places = np.full(self.blocks[0].counted.shape[1] + 1, -1)  # the last is for a node without a pair
        places[sources] = np.arange(len(sources))
        grams = Grams(
            shared,
            own,
            np.ascontiguousarray(np.vstack(dropped)),
            np.cumsum([0, *map(len, dropped)]),
            log_constant + log_normaliser(shape),
            shape,
            np.array([each.variant.own for each in self.precisions]),
            np.array([places[each.block.pairs[nodes]] for each in self.precisions]),
            np.cumsum([0, *(len(block.variants) for block in self.blocks)]),
        )
        return ContinuousScores(grams, sum(len(block.counted) for block in self.blocks))

    def single_parents(self) -> "SingleParents":
        """A quick guide to each node's sources."""
        every = np.arange(self.blocks[0].counted.shape[1])
        features = {block: block.features(block.values, slice(None), every) for block in self.blocks}
        sizes = [
            (features[each.block] * each.times(features[each.block])).sum(axis=0) for each in self.precisions
        ]
        return SingleParents(self.precisions, features, sizes)

    def _without(self, precision: Precision, out: NDArray, rows: NDArray) -> tuple[NDArray, float]:
        """Leaving units out is giving each a free mean. Return such rows, and the constant's change."""
        root, columns = np.linalg.cholesky(precision.among(out)), precision.whitening[:, out]
        of_noise = np.linalg.slogdet((columns.T @ columns).toarray() / self.power)[1] / 2
        change = (
            (1 - self.power) * of_noise + len(out) * np.log(self.power) / 2 - np.log(root.diagonal()).sum()
        )
        rows = solve_triangular(root, rows, lower=True)
        return np.linalg.qr(rows, "r") if len(rows) > rows.shape[1] else rows, change


class SingleParents(NamedTuple):
    """Calling it with a node gives about the log Bayes factor of each source as its only parent."""

    precisions: list[Precision]
    features: dict[Block, NDArray[np.float64]]
    sizes: list[NDArray[np.float64]]  # [feature] for each precision

    def __call__(self, node: int) -> NDArray[np.float64]:
        total: Any = 0.0
        for precision, sizes in zip(self.precisions, self.sizes, strict=True):
            block, counted = precision.block, precision.block.counted[:, node, None]
            own = block.own(block.values, slice(None), np.array([node]))[:, 0, : 1 + precision.variant.own]
            own = np.where(counted, own, (own * counted).sum(axis=0) / max(int(counted.sum()), 1))
            gram = own.T @ (weighed := precision.times(own))
            mix = np.append(1, -np.linalg.solve(gram[1:, 1:] + np.eye(len(gram) - 1), gram[1:, 0]))
            explained = (
                (weighed @ mix @ self.features[block]) ** 2 / (sizes + 1) / (mix @ gram @ mix + NOISE_SCALE)
            )
            total += explained * counted.sum() / 2 / len(block.variants)
        return total.reshape(-1, 2).sum(axis=1)


def log_normaliser(shape: Any) -> Any:
    """The part of a multivariate t's log density that follows from the number of units alone."""
    prior = NOISE_SHAPE * np.log(NOISE_SCALE) - gammaln(NOISE_SHAPE)
    return prior + gammaln(shape) - (shape - NOISE_SHAPE) * np.log(2 * np.pi)


def _padded(block: Block, nodes: NDArray[np.int64]) -> NDArray[np.float64]:
    own = block.own(block.values, slice(None), nodes)
    padding = np.zeros((*own.shape[:2], MOST_OWN - 1 - own.shape[2]))
    return np.dstack([own, padding, block.products(block.values, slice(None), nodes)])
