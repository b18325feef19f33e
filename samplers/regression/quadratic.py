"""The likelihood as a weighted least-squares problem that is fixed before sampling.

A subset's score then takes only entries of a Gram matrix, so a move costs the same for any number of rows.
That is exact for normal errors, and close wherever the rows outnumber the selected variables by far.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesieve.kernels.columns import SINGULAR, Predictors, column
from bayesieve.kernels.runtime.compiled import by_address, inner_kernel, kernel
from bayesieve.kernels.vectors.algebra import add_multiple, cholesky, dot, set_multiple, set_product
from bayesieve.kernels.vectors.aligned import aligned_zeros
from bayesieve.samplers.regression.part import Part, log_variances

MOST_CACHED = 384  # rows of the Gram matrix; those of the likeliest variables
MOST_CACHED_CELLS = 2e7
BLOCK_CELLS = 2**21  # of the columns that are multiplied at once


@by_address
class Quadratic(NamedTuple):
    """Products are weighted, and of what the fixed terms leave. Chains share it."""

    weights: NDArray[np.float64]  # [padded row]
    along: NDArray[
        np.float64
    ]  # [variable, padded fixed term]: on a basis that is orthonormal under the weights
    lengths: NDArray[np.float64]  # each column times itself
    products: NDArray[np.float64]  # each column times the working response
    places: NDArray[np.int64]  # each variable's row of `gram`, or -1
    gram: NDArray[np.float64]  # [cached variable, variable]
    mean_weight: float
    log_scale: float  # the outcome's, if it has one, at which the weights hold


@by_address
class Solved(NamedTuple):
    """One chain's working arrays."""

    factor: NDArray[np.float64]  # Cholesky's, of the members' Gram matrix
    lines: NDArray[np.float64]  # [member, place]: the products with some variables, solved by the factor
    left: NDArray[np.float64]  # [2, place]: their lengths and products that the members leave
    response: NDArray[np.float64]  # [member]: solved likewise
    rooms: NDArray[np.float64]  # [2, padded row]


def new_quadratic(part: Part, merit: NDArray[np.float64]) -> Quadratic:
    """Expand a likelihood of one equation around ``part.fitted``, where it was last evaluated."""
    predictors, weights, count = part.predictors, aligned_zeros(len(part.room)), len(merit)
    weights[:] = part.rows.curvature[0, 0]
    mean_weight = float(weights.sum() / (np.count_nonzero(weights) or 1))
    weights += 1e-3 * mean_weight * (weights > 0)  # so that the weights leave no column empty
    roots = np.sqrt(weights)
    fixed = np.linalg.qr((predictors.basis * roots).T)[0].T
    response = part.rows.gradient[0] + weights * part.fitted[0]
    response -= (fixed @ np.divide(response, roots, np.zeros_like(roots), where=roots > 0)) @ fixed * roots
    cached = np.argsort(-merit, stable=True)[: min(MOST_CACHED, int(MOST_CACHED_CELLS / count))]
    probes = np.vstack([response, fixed * roots, _columns(predictors, cached) * weights])
    products, lengths, step = np.empty((len(probes), count)), np.empty(count), BLOCK_CELLS // len(weights) + 1
    for block in (slice(first, first + step) for first in range(0, count, step)):
        columns = (
            predictors.dense[block]
            if len(predictors.dense)
            else _columns(predictors, np.arange(count)[block])
        )
        products[:, block], lengths[block] = probes @ columns.T, np.square(columns) @ weights
    along, gram = aligned_zeros(count, len(fixed)), products[1 + len(fixed) :]
    along[:, : len(fixed)] = products[1 : 1 + len(fixed)].T
    gram -= along[cached] @ along.T
    places = np.full(count, -1)
    places[cached] = np.arange(len(cached))
    log_scale = float(part.rows.parameters[0]) if part.now[0]["scaled"] else 0.0
    return Quadratic(
        weights, along, lengths - (along**2).sum(axis=1), products[0], places, gram, mean_weight, log_scale
    )


def no_quadratic() -> Quadratic:
    """What stands in its place where a row has several equations."""
    empty = np.zeros(0)
    return Quadratic(empty, np.zeros((0, 0)), empty, empty, np.zeros(0, np.int64), np.zeros((0, 0)), 0.0, 0.0)


def new_solved(part: Part, length: int) -> Solved:
    """For lists of candidates of this length."""
    most, width = part.basis.q.shape
    lines, left = aligned_zeros(most, length), aligned_zeros(2, length)
    return Solved(aligned_zeros(most, most), lines, left, np.zeros(most), aligned_zeros(2, width))


def _columns(predictors: Predictors, variables: NDArray[np.int64]) -> NDArray[np.float64]:
    found = aligned_zeros(len(variables), predictors.basis.shape[1])
    _fill_columns(predictors, variables, found)
    return found


@kernel
def _fill_columns(predictors: Predictors, variables: NDArray, found: NDArray) -> None:
    for place, variable in enumerate(variables):
        set_multiple(found[place], 1.0, column(predictors, variable, found[place]))


@inner_kernel
def _fill_line(
    quadratic: Quadratic, solved: Solved, part: Part, one: int, others: NDArray, line: NDArray
) -> None:
    """One variable's products with others. A negative one of those gets any number."""
    place = quadratic.places[one]
    if place >= 0:
        for other, variable in enumerate(others):
            line[other] = quadratic.gram[place, variable]
        return
    weighted, room = solved.rooms[0], solved.rooms[1]
    set_product(weighted, quadratic.weights, column(part.predictors, one, room))
    for other, variable in enumerate(others):
        if quadratic.places[variable] >= 0:
            line[other] = quadratic.gram[quadratic.places[variable], one]
        elif variable >= 0:
            line[other] = dot(weighted, column(part.predictors, variable, room))
            line[other] -= dot(quadratic.along[one], quadratic.along[variable])


@inner_kernel
def _rates(quadratic: Quadratic, part: Part) -> tuple[float, float]:
    """What a variable costs, and what a unit of explained squares earns, at the present c and scale."""
    stiffness = math.exp(2 * (quadratic.log_scale - part.rows.parameters[0])) if part.now[0].scaled else 1.0
    ratio = math.exp(log_variances(part)[1]) / part.precision[0, 0] * quadratic.mean_weight * stiffness
    return -0.5 * math.log1p(ratio), 0.5 * stiffness * ratio / (1 + ratio)


@inner_kernel
def quadratic_score(quadratic: Quadratic, solved: Solved, part: Part, members: NDArray) -> float:
    """The log marginal likelihood under the g-prior, less that of the empty set."""
    factor, response, count, explained = solved.factor, solved.response, len(members), 0.0
    for place, member in enumerate(members):
        _fill_line(quadratic, solved, part, member, members[place + 1 :], factor[place, place + 1 :])
        factor[place, place] = quadratic.lengths[member]
    cholesky(factor, count)
    for place, member in enumerate(members):
        if not factor[place, place] ** 2 * quadratic.lengths[member] * SINGULAR < 1:
            return -np.inf
        left = quadratic.products[member]
        for above in range(place):
            left -= factor[above, place] * response[above]
        response[place] = left * factor[place, place]
        explained += response[place] ** 2
    price, rate = _rates(quadratic, part)
    return count * price + rate * explained


@inner_kernel
def add_quadratic_gains(
    quadratic: Quadratic, solved: Solved, part: Part, members: NDArray, offered: NDArray, gains: NDArray
) -> None:
    """Add what each offered variable would bring to the last `quadratic_score`."""
    lines, lengths, products = solved.lines, solved.left[0], solved.left[1]
    for place, variable in enumerate(offered):
        lengths[place], products[place] = quadratic.lengths[variable], quadratic.products[variable]
    for row, member in enumerate(members):
        line = lines[row]
        _fill_line(quadratic, solved, part, member, offered, line)
        for above in range(row):
            add_multiple(line, -solved.factor[above, row], lines[above])
        set_multiple(line, solved.factor[row, row], line)
        add_multiple(products, -solved.response[row], line)
        for place in range(len(offered)):
            lengths[place] -= line[place] * line[place]
    price, rate = _rates(quadratic, part)
    for place, variable in enumerate(offered):
        is_new = lengths[place] > SINGULAR * quadratic.lengths[variable]
        gains[place] += price + rate * products[place] ** 2 / lengths[place] if is_new else -np.inf
