"""The marginal likelihood of a truth table whose cells have Dirichlet outcome rates."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import gammaln

from bayesieve.kernels.counts.cells import Counter, count_cells, new_counter
from bayesieve.kernels.counts.packed import Packed, Response
from bayesieve.kernels.runtime.compiled import inner_kernel, kernel


class Dirichlet(NamedTuple):
    """A cell's score is the sum of ``of_count`` over its classes, less ``of_total``. Both are 0 at 0."""

    of_count: NDArray[np.float64]  # [alpha, count]
    of_total: NDArray[np.float64]


class TableWork(NamedTuple):
    """All that `table_score` reads and writes."""

    packed: Packed
    response: Response
    dirichlet: Dirichlet
    counter: Counter
    complete: NDArray[np.int32]  # [group]: totals over the rows that are complete for the subset
    scores: NDArray[np.float64]  # [alpha]: the last subset's score under each


def dirichlet_terms(alphas: ArrayLike, classes: int, rows: int) -> Dirichlet:
    """Tabulate the log gamma terms of equation 7 in Mukherjee et al. (2009), for each alpha."""
    alpha, counts = np.reshape(alphas, (-1, 1)), np.arange(rows + 1)
    return Dirichlet(
        gammaln(alpha + counts) - gammaln(alpha), gammaln(classes * alpha + counts) - gammaln(classes * alpha)
    )


def new_table(packed: Packed, response: Response, alphas: ArrayLike) -> TableWork:
    """Prepare to score subsets, with one alpha for all cells that is equally likely to be any of these."""
    dirichlet = dirichlet_terms(alphas, response.classes, len(response.groups))
    counter, scores = new_counter(packed, response), np.empty(len(dirichlet.of_count))
    return TableWork(packed, response, dirichlet, counter, np.empty_like(response.totals), scores)


@kernel
def table_score(table: TableWork, members: NDArray[np.int64]) -> float:
    """Return the log marginal likelihood of a subset.

    Rows in which a member is missing are scored by the covariates alone, given the complete rows, so
    that missingness which depends on the outcome gains nothing.
    """
    response = table.response
    cells = count_cells(table.packed, response, members, table.counter)
    counts = table.counter.counts[: cells * len(response.totals)]
    has_gaps = False
    for variable in members:
        has_gaps |= table.packed.has_gaps[variable]
    if has_gaps:
        _sum_over_cells(counts, table.complete)
    for alpha in range(len(table.scores)):
        table.scores[alpha] = cells_score(table.dirichlet, alpha, counts, response.classes)
        if has_gaps:
            table.scores[alpha] += cells_score(table.dirichlet, alpha, response.totals, response.classes)
            table.scores[alpha] -= cells_score(table.dirichlet, alpha, table.complete, response.classes)
    return log_mean_exp(table.scores)


@kernel
def table_score_at(pointer: Any, members: NDArray[np.int64]) -> float:
    """`table_score` in the form that `Scorer` binds."""
    return table_score(pointer[0], members)


@inner_kernel
def cells_score(dirichlet: Dirichlet, alpha: int, counts: NDArray[np.int32], classes: int) -> float:
    """Sum the scores of cells whose class counts follow one another in ``counts``."""
    of_count, of_total = dirichlet.of_count[alpha], dirichlet.of_total[alpha]
    score, total, left = 0.0, 0, classes
    for count in counts:
        score += of_count[np.uint32(count)]
        total += count
        left -= 1
        if left == 0:
            score -= of_total[np.uint32(total)]
            total, left = 0, classes
    return score


@inner_kernel
def _sum_over_cells(counts: NDArray[np.int32], totals: NDArray[np.int32]) -> None:
    for group in range(len(totals)):
        totals[group] = 0
        for position in range(group, len(counts), len(totals)):
            totals[group] += counts[position]


@inner_kernel
def log_mean_exp(values: NDArray[np.float64]) -> float:
    """Return the log of the mean of the exponentials, without overflow."""
    if len(values) == 1:
        return values[0]
    largest, total = -np.inf, 0.0
    for value in values:
        largest = max(largest, value)
    for value in values:
        total += math.exp(value - largest)
    return largest + math.log(total / len(values))
