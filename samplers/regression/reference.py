"""The quadratic score with one random effect summed out, at the spread that a pilot found.

Many rows pin the spread down, so that this is close to the collapsed score at a hundredth of its cost.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import solve_triangular

from bayesieve.data.design import Design
from bayesieve.kernels.vectors.aligned import aligned_zeros
from bayesieve.samplers.regression.collapsed import PROJECTED, RESIDUALS, Collapsed, sum_out
from bayesieve.samplers.regression.part import Part
from bayesieve.samplers.regression.quadratic import MOST_CACHED_CELLS, Quadratic

MOST_OPERATIONS = 5e10  # for the cached rows of the Gram matrix


def reference_quadratic(
    state: Collapsed, part: Part, design: Design, effect: int, merit: NDArray
) -> Quadratic:
    """Expand around a chain's stand-in. The rows of the variables with most merit are cached."""
    sum_out(state, part, effect)
    place, table, count = state.effects.layout[effect], design.training_table, len(merit)
    own, log_scale = (
        slice(place["first"], place["end"]),
        part.rows.parameters[0] if part.now[0]["scaled"] else 0.0,
    )
    weight, scores = state.now[0]["weight"] * np.exp(-2 * log_scale), own.stop - own.start
    roots, residuals = np.sqrt(weight * state.shrinkage[:scores]), state.rows[RESIDUALS, 0, : design.rows]
    along, fixed = aligned_zeros(count, scores + design.fixed), state.effects.fixed[:, own] * roots
    np.multiply(state.effects.variables[:, own], roots, along[:, :scores])
    factor = np.linalg.cholesky(weight * (1 + 1e-9) * np.eye(design.fixed) - fixed @ fixed.T)
    along[:, scores : scores + design.fixed] = (
        -along[:, :scores] @ solve_triangular(factor, fixed, lower=True).T
    )
    response = np.zeros(along.shape[1])
    response[:scores] = state.along[PROJECTED, 0, :scores] * roots
    left = weight * design.basis @ residuals - fixed @ response[:scores]
    response[scores : scores + design.fixed] = solve_triangular(factor, left, lower=True)
    products = weight * table.project(residuals[None])[0] - along @ response
    lengths = weight - np.einsum("ij,ij->i", along, along)
    alone = products**2 / np.maximum(lengths, 1e-12 * weight)
    most = int(
        min(
            MOST_CACHED_CELLS / design.rows,
            MOST_CACHED_CELLS / count,
            MOST_OPERATIONS / (count * (design.rows + scores)),
        )
    )
    ranks = np.minimum(*(np.argsort(np.argsort(-each, stable=True)) for each in (merit, alone)))
    cached, places, weights = (
        np.argsort(ranks, stable=True)[:most],
        np.full(count, -1),
        aligned_zeros(design.rows),
    )
    places[cached], weights[: design.rows] = np.arange(len(cached)), weight
    gram = np.ascontiguousarray(table.project(weight * design.unit_columns(cached)) - along[cached] @ along.T)
    typical = float(np.average(lengths, weights=merit + 1e-12))
    return Quadratic(weights, along, lengths, products, places, gram, typical, float(log_scale))
