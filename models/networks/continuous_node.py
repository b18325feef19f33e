"""One continuous node given its parents, in plain algebra: the declared likelihood, and simulation."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_solve, solve_triangular
from scipy.sparse.linalg import spsolve_triangular
from scipy.special import softmax

from bayesieve.kernels.parents.gaussian import NOISE_SCALE, NOISE_SHAPE
from bayesieve.models.networks.blocks import Block, Variant
from bayesieve.models.networks.continuous_scores import log_normaliser


class Regression(NamedTuple):
    """The normal-inverse-gamma posterior under one variant of the noise."""

    log_marginal: float  # with the variant's prior
    mean: NDArray[np.float64]
    root: NDArray[np.float64]  # of the coefficients' precision
    shape: float
    scale: float


def regressions(block: Block, node: int, parents: NDArray, kept: NDArray, power: float) -> list[Regression]:
    """One for each of the block's variants, on the kept units."""
    found = []
    for variant in block.variants:
        columns = _columns(block, variant, block.values, np.flatnonzero(kept), node, parents)
        whitening = block.whitening(variant.noise, kept)
        whitened = np.sqrt(power) * (whitening @ columns)
        y, X = whitened[:, 0], whitened[:, 1:]
        root = np.linalg.cholesky(X.T @ X + np.eye(X.shape[1]))
        mean = cho_solve((root, True), X.T @ y)
        shape, scale = NOISE_SHAPE + power * len(y) / 2, NOISE_SCALE + y @ (y - X @ mean) / 2
        log_marginal = power * np.log(whitening.diagonal()).sum() - np.log(root.diagonal()).sum()
        log_marginal += log_normaliser(shape) - shape * np.log(scale) - np.log(len(block.variants))
        found.append(Regression(log_marginal, mean, root, shape, scale))
    return found


def simulate_block(
    block: Block, edges: NDArray, power: float, rng: np.random.Generator, fitted: bool
) -> NDArray[np.float64]:
    """``[unit, node]``: redraw the values that the likelihood has a term for, on the block's first scale."""
    values, mechanisms, every = block.values.copy(), [], np.ones(len(block.counted), bool)
    for node, column in enumerate(edges.T):
        parents = np.flatnonzero(column)
        found = regressions(block, node, parents, block.counted[:, node] & fitted, power)
        chosen = rng.choice(len(found), p=softmax([each.log_marginal for each in found]))
        (_, mean, root, shape, scale), variant = found[chosen], block.variants[chosen]
        spread = np.sqrt(scale / rng.gamma(shape))
        slopes = mean + spread * solve_triangular(root.T, rng.normal(size=len(mean)))
        noise = spsolve_triangular(
            block.whitening(variant.noise, every), spread * rng.normal(size=len(every))
        )
        mechanisms.append((parents, variant, slopes, noise))
    for units in block.stages():
        for node, (parents, variant, slopes, noise) in enumerate(mechanisms):
            own = units[block.counted[units, node]]
            columns = _columns(block, variant, values, own, node, parents)
            values[block.design.after[own], node] += columns[:, 1:] @ slopes + noise[own] - columns[:, 0]
    return (block.centre + block.spread * values)[block.design.after]


def _columns(
    block: Block, variant: Variant, values: NDArray, units: NDArray, node: int, parents: NDArray
) -> NDArray[np.float64]:
    """The response, and then all that explains it."""
    own = block.own(values, units, np.array([node]))[:, 0, : 1 + variant.own]
    if np.isin(block.pairs[node], parents).all():
        own = np.hstack([own, block.products(values, units, np.array([node]))])
    return np.hstack([own, variant.shared[units], block.features(values, units, parents)])
