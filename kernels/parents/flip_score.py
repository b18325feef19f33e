"""Sum a flipped rule's likelihood over all rules that depend on every input, at many flip rates.

A cell's *balance* is its ones less its zeros. The best rule follows the sign of each balance, and a rule
that departs from it in a cell pays ``exp(-cost * |balance|)``, where ``cost = log((1 - q) / q)``. The sum
over all rules is therefore a product over cells; so is that over the rules that ignore some inputs, whose
cells merge; and the essential rules follow by inclusion and exclusion.
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp, roots_jacobi

from bayesieve.kernels.parents.sets import MOST_INPUTS
from bayesieve.kernels.runtime.compiled import inner_kernel, kernel
from bayesieve.kernels.vectors.doubles import EIGHT, exp, load, maximum, spread, store

RESOLVED = 17.0  # nats below the best rule at which inclusion and exclusion still keeps seven digits

LOG_RULES = np.array(
    [
        math.log(
            sum((-1) ** (inputs - kept) * math.comb(inputs, kept) * 2**2**kept for kept in range(inputs + 1))
        )
        for inputs in range(MOST_INPUTS + 1)
    ]
)
LOW_CELLS = np.array(
    [sum(1 << cell for cell in range(64) if not cell >> bit & 1) for bit in range(MOST_INPUTS)], np.uint64
)
SIGNS = np.array([(-1.0) ** ignored.bit_count() for ignored in range(2**MOST_INPUTS)])
MERGED_CELLS = 3 ** np.arange(MOST_INPUTS + 1)


def _merging_plan() -> NDArray[np.int64]:
    """For each merged cell, numbered in base 3 with 2 for an ignored input: those inputs, and its halves."""
    digits = np.arange(MERGED_CELLS[-1])[:, None] // MERGED_CELLS[:-1] % 3
    bits = 2 ** np.arange(MOST_INPUTS)
    ignored, step = (digits == 2) @ bits, MERGED_CELLS[(digits == 2).argmax(axis=1)]
    merged = np.arange(len(digits))
    return np.column_stack([ignored, np.where(ignored > 0, merged - 2 * step, digits @ bits), merged - step])


PLAN = _merging_plan()
_TERMS = 2 * EIGHT * len(PLAN)  # where the terms begin in the work space


class Rates(NamedTuple):
    """A quadrature over the flip rate q, folded at 1/2: a rule flipped more often is its complement.

    ``cost`` and ``log_keep`` run on past the end, so that vectors can be loaded from any position.
    """

    values: NDArray[np.float64]
    log_weight: NDArray[np.float64]
    cost: NDArray[np.float64]
    log_keep: NDArray[np.float64]  # log(1 - q)

    @classmethod
    def at(cls, values: Any, log_weight: Any = 0.0) -> "Rates":
        """These rates, with these weights."""
        values = np.clip(np.minimum(values, 1 - np.asarray(values)), 1e-300, 0.5 - 1e-9).astype(float).ravel()
        padded = np.concatenate([values, np.full(EIGHT, values[-1])])
        log_keep = np.log1p(-padded)
        return cls(values, log_weight + np.zeros(len(values)), log_keep - np.log(padded), log_keep)


@functools.lru_cache(maxsize=16)
def beta_rates(flips: float, keeps: float, terms: int) -> Rates:
    """Gauss nodes for a Beta prior, at most 1.5 standard deviations of any posterior of ``terms`` apart."""
    half = 8 + math.ceil(1.05 * math.sqrt(terms + flips + keeps))
    # Whole powers go into the weights. In the nodes, a strong prior would overflow, and leave out the tails.
    least = min(flips, keeps)
    part = least - (math.ceil(least) - 1)
    nodes, weights = roots_jacobi(2 * half, part - 1, part - 1)
    values, powers = (1 + nodes[:half]) / 2, np.array([[flips, keeps], [keeps, flips]]) - part
    log_weight = np.log(weights[:half]) + logsumexp(powers @ [np.log(values), np.log1p(-values)], axis=0)
    return Rates.at(values, log_weight - logsumexp(log_weight))


def new_work() -> NDArray[np.float64]:
    """Make room for `rule_sum`."""
    return np.empty(_TERMS + EIGHT * 2**MOST_INPUTS)


@kernel
def is_essential(truth: np.uint64, inputs: int) -> bool:
    """Whether a truth table, one bit a cell, depends on all of its inputs."""
    essential = True
    for bit in range(inputs):
        essential &= ((truth >> np.uint64(1 << bit)) ^ truth) & LOW_CELLS[bit] != 0
    return essential


@inner_kernel
def least_departure(balance: NDArray[np.int64], inputs: int) -> int:
    """The least number of errors that an essential rule makes beyond those of the best rule."""
    truth, least = np.uint64(0), 1 << 62
    for cell in range(1 << inputs):
        truth |= np.uint64(balance[cell] > 0) << np.uint64(cell)
        least = min(least, abs(balance[cell]))
    return 0 if is_essential(truth, inputs) else least


@inner_kernel
def rule_sum(balance: NDArray[np.int64], inputs: int, departure: int, cost: Any, work: NDArray) -> Any:
    """Return vectors ``(sum, discount)``: the essential rules weigh ``sum * exp(-discount)`` best rules.

    When the best rule ignores an input, the terms all but cancel. What is left then comes from the rules
    that depart from it in one cell, so every cell's price can be lowered by one discount.
    """
    discount = maximum(cost * departure - RESOLVED, 0.0)
    for ignored in range(1 << inputs):
        store(work, _TERMS + EIGHT * ignored, spread(SIGNS[ignored]))
    for merged in range(MERGED_CELLS[inputs]):
        ignored, low, high = PLAN[merged, 0], PLAN[merged, 1], PLAN[merged, 2]
        here = 2 * EIGHT * merged  # the weights of a rule that is false there, and of one that is true
        if ignored == 0:
            first, second, best = spread(1.0), exp(discount - cost * abs(balance[low])), balance[low] > 0
            store(work, here + EIGHT * best, first)
            store(work, here + EIGHT * (1 - best), second)
        else:
            first = load(work, 2 * EIGHT * low) * load(work, 2 * EIGHT * high)
            second = load(work, 2 * EIGHT * low + EIGHT) * load(work, 2 * EIGHT * high + EIGHT)
            store(work, here, first)
            store(work, here + EIGHT, second)
        store(work, _TERMS + EIGHT * ignored, load(work, _TERMS + EIGHT * ignored) * (first + second))
    essential = spread(0.0)
    for ignored in range(1 << inputs):
        essential = essential + load(work, _TERMS + EIGHT * ignored)
    return essential, discount


@kernel
def log_rule_sums(
    balance: NDArray[np.int64], inputs: int, cost: NDArray, work: NDArray, sums: NDArray[np.float64]
) -> None:
    """Fill in the log of `rule_sum` at the first costs, one for each place in ``sums``."""
    departure = least_departure(balance, inputs)
    for first in range(0, len(sums), EIGHT):
        essential, discount = rule_sum(balance, inputs, departure, load(cost, first), work)
        store(work, 0, essential)
        store(work, EIGHT, discount)
        for lane in range(min(EIGHT, len(sums) - first)):
            sums[first + lane] = math.log(work[lane]) - work[EIGHT + lane]


@kernel
def rule_truths(
    balance: NDArray[np.int64], inputs: int, cost: NDArray, work: NDArray, truths: NDArray
) -> None:
    """Fill in ``[cell, rate]``, the chance that the rule is true, and a next row with `log_rule_sums`."""
    sums = truths[1 << inputs]
    log_rule_sums(balance, inputs, cost, work, sums)
    for cell in range(1 << inputs):
        balance[cell] += 1
        log_rule_sums(balance, inputs, cost, work, truths[cell])
        balance[cell] -= 1
        # One more 1 in a cell multiplies the sum by 1 where the rule is true, and by exp(-cost) elsewhere.
        for rate in range(len(sums)):
            gain = truths[cell, rate] - sums[rate] - (balance[cell] < 0) * cost[rate]
            truths[cell, rate] = min(max(1 - math.expm1(gain) / math.expm1(-cost[rate]), 0.0), 1.0)


def rule_posterior(balance: NDArray[np.int64], rates: Rates) -> tuple[NDArray, NDArray]:
    """Return each rate's `log_rule_sums`, and ``[rate, cell]``: the probability that the rule is true."""
    truths = np.empty((len(balance) + 1, len(rates.values)))
    rule_truths(np.array(balance, np.int64), len(balance).bit_length() - 1, rates.cost, new_work(), truths)
    return truths[-1], truths[:-1].T


def draw_rule(balance: NDArray[np.int64], cost: float, rng: np.random.Generator) -> NDArray[np.bool_]:
    """Draw an essential rule from its posterior."""
    return draw_essential(balance[None], cost, rng)[0]


def draw_essential(balance: NDArray[np.int64], cost: Any, rng: np.random.Generator) -> NDArray[np.bool_]:
    """`draw_rule` for each of ``[table, cell]``."""
    best, price = balance > 0, cost * np.abs(balance)
    log_stay, cells = -np.logaddexp(0, -price), np.arange(best.shape[1])
    rules, waiting, must_depart = (
        best.copy(),
        np.arange(len(best)),
        ~used_inputs(best).all(axis=1, keepdims=True),
    )
    while len(waiting):
        departs = rng.random(best[waiting].shape) > np.exp(log_stay[waiting])
        # Where the best rule won't do, draw the first cell that departs: rejection might never find one.
        first = (log_stay[waiting].cumsum(axis=1) - price[waiting] + rng.gumbel(size=departs.shape)).argmax(
            axis=1
        )[:, None]
        rules[waiting] = best[waiting] ^ np.where(
            must_depart[waiting] & (cells <= first), cells == first, departs
        )
        waiting = waiting[~used_inputs(rules[waiting]).all(axis=1)]
    return rules


def used_inputs(tables: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """[table, input]: whether a truth table depends on each input, the most significant first."""
    cells = np.arange(tables.shape[1])
    bits = 2 ** np.arange(len(cells).bit_length() - 1)[::-1]
    return (tables[:, None] != tables[:, cells ^ bits[:, None]]).any(axis=2)


def truth_bits(rule: NDArray[np.bool_]) -> np.uint64:
    """A truth table as one bit a cell."""
    return np.uint64(int.from_bytes(np.packbits(rule, bitorder="little").tobytes(), "little"))
