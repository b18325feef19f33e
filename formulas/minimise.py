"""From a partial truth table to a short formula.

`shortest` finds a formula that agrees with every cell given. `simplest` weighs each cell's evidence
against the formula's length. Both are heuristics: the search for the very shortest formula is NP-hard.
"""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bayesieve.formulas.cover import as_set, cover, planes_of
from bayesieve.formulas.formula import Formula, Gate, Literal, evaluate, join, literals, negate, substitute

PRICE_OF_LITERAL = 2.0  # in log odds: about the log of the number of literals to choose from
LONGEST_TO_PRUNE = 120  # pruning takes time quadratic in the length
MOST_LEVELS_IN_GATE = 4
MOST_INPUTS_TO_PAIR = 4  # up to here, terms may hold an XOR of inputs that also appear elsewhere


class _Table(NamedTuple):
    """Distinct states with their values. A column is an input, or a formula that stands for several."""

    states: NDArray[np.int64]
    truth: NDArray[np.bool_]
    levels: list[int]
    meanings: list[int | Formula]


def shortest(states: ArrayLike, truth: ArrayLike, levels: Sequence[int]) -> Formula:
    """Find a short formula with these values at these states. States that aren't listed are don't-cares.

    Parameters
    ----------
    states
        Distinct rows of levels, ``[cell, input]``.
    truth
        The value at each.
    levels
        Each input's number of levels.
    """
    return _shortest(
        np.asarray(states, np.uint8).tobytes(), np.asarray(truth, bool).tobytes(), tuple(map(int, levels))
    )


def all_states(levels: Sequence[int]) -> NDArray[np.uint8]:
    """Every state of these inputs, the first input most significant."""
    return np.array(list(itertools.product(*map(range, levels))), np.uint8)


def simplest(states: NDArray[np.integer], log_odds: NDArray[np.float64], levels: Sequence[int]) -> Formula:
    """Find a formula with a high sum of the log odds of its true cells, less a price for each literal.

    The log odds, which are finite, say how sure each cell is to be true. Doubtful cells therefore act as
    don't-cares, and an exception is written out only if the data pay for it.
    """
    sureness = np.abs(log_odds)
    floors = {
        np.min(sureness, where=sureness > least, initial=np.inf)
        for least in PRICE_OF_LITERAL * np.array([1e-6, 1, 2, 4])
    }
    formulas = [shortest(states[sureness >= f], log_odds[sureness >= f] > 0, levels) for f in sorted(floors)]
    pruned = [_prune(formula, states, log_odds) for formula in dict.fromkeys([*formulas, False, True])]
    return max(pruned, key=lambda pair: pair[1])[0]


def length(formula: Formula) -> float:
    """The number of literals. An XOR and a choice of levels are harder to read, and add a little."""
    if isinstance(formula, bool):
        return 0.0
    if isinstance(formula, Literal):
        return 1.0 + 0.01 * (len(formula.levels) - 1)
    return sum(map(length, formula.parts)) + 0.5 * (formula.operator == "^") * (len(formula.parts) - 1)


@functools.lru_cache(maxsize=4096)
def _shortest(state_bytes: bytes, truth_bytes: bytes, levels: tuple[int, ...]) -> Formula:
    truth = np.frombuffer(truth_bytes, bool)
    if truth.all() or not truth.any():
        return bool(truth.any())
    states = np.frombuffer(state_bytes, np.uint8).reshape(len(truth), len(levels)).astype(np.int64)
    table = _Table(states, truth, list(levels), list(range(len(levels))))
    best = _two_level(table)
    used = [literal.input for literal in literals(best)]
    if len(set(used)) == len(used):
        return best
    merged = _without_needless_inputs(table)
    while (smaller := _merge_a_pair(merged)) is not None:
        merged = smaller
    tables = [merged] if merged is not table else []
    if len(merged.levels) <= MOST_INPUTS_TO_PAIR:
        binary = [column for column, count in enumerate(merged.levels) if count == 2]
        xor = join("^", [Literal(0, (1,)), Literal(1, (1,))])
        tables += [_with_gate(merged, *pair, xor) for pair in itertools.combinations(binary, 2)]
    return min([best, *map(_two_level, tables)], key=length)


def _two_level(table: _Table) -> Formula:
    """The shorter of an OR of ANDs and an AND of ORs."""
    planes, true, false = planes_of(table.states, table.levels), as_set(table.truth), as_set(~table.truth)
    forms = cover(planes, true, false), negate(cover(planes, false, true))
    return min((substitute(form, functools.partial(_meaning, table)) for form in forms), key=length)


def _meaning(table: _Table, literal: Literal) -> Formula:
    meaning = table.meanings[literal.input]
    if isinstance(meaning, int):
        return Literal(meaning, literal.levels, literal.count)
    return meaning if literal.levels == (1,) else negate(meaning)


def _keys(table: _Table) -> NDArray[np.int64]:
    """[cell, column]: numbers whose sum over some columns is a 64-bit hash of the state of those."""
    return table.states * _factors(len(table.levels))


@functools.cache
def _factors(count: int) -> NDArray[np.int64]:
    return np.random.default_rng(0).integers(2**63, size=count)


def _keep(table: _Table, columns: list[int]) -> _Table:
    _, first = np.unique(_keys(table)[:, columns].sum(axis=1), return_index=True)
    levels, meanings = [table.levels[c] for c in columns], [table.meanings[c] for c in columns]
    return _Table(table.states[first][:, columns], table.truth[first], levels, meanings)


def _without_needless_inputs(table: _Table) -> _Table:
    for column in reversed(range(len(table.levels))):
        others = [other for other in range(len(table.levels)) if other != column]
        rest = _keys(table)[:, others].sum(axis=1)
        if set(rest[table.truth].tolist()).isdisjoint(rest[~table.truth].tolist()):
            table = _keep(table, others)
    return table


def _with_gate(table: _Table, left: int, right: int, gate: Formula) -> _Table:
    """Add a column that is a gate on two others, which the gate calls inputs 0 and 1."""
    pair = table._replace(meanings=[table.meanings[left], table.meanings[right]])
    meaning = substitute(gate, functools.partial(_meaning, pair))
    states = np.column_stack([table.states, evaluate(gate, table.states[:, [left, right]])])
    return _Table(states, table.truth, [*table.levels, 2], [*table.meanings, meaning])


def _merge_a_pair(table: _Table) -> _Table | None:
    """Replace two columns by one gate on them, if the table depends on them through that gate alone."""
    keys, count = _keys(table), len(table.levels)
    whole = keys.sum(axis=1)
    small = [column for column in range(count) if table.levels[column] <= MOST_LEVELS_IN_GATE]
    for left, right in itertools.combinations(small, 2):
        gates, values = _gates(table.levels[left], table.levels[right])
        pair = table.states[:, left] * table.levels[right] + table.states[:, right]
        _, rest = np.unique(whole - keys[:, left] - keys[:, right], return_inverse=True)
        seen = np.zeros((2, len(pair), values.shape[1]), np.float32)
        seen[table.truth.astype(int), rest, pair] = 1
        # Two states of the pair that differ in value, all else being equal, must differ under the gate.
        true, false = np.nonzero(seen[1].T @ seen[0])
        fitting = np.flatnonzero((values[:, true] != values[:, false]).all(axis=1))
        if len(fitting):
            wider = _with_gate(table, left, right, gates[fitting[0]])
            return _keep(wider, [column for column in range(count + 1) if column not in (left, right)])
    return None


@functools.cache
def _gates(left: int, right: int) -> tuple[list[Formula], NDArray[np.bool_]]:
    """The gates on two inputs with so many levels, the plainest first, and their truth tables."""
    leaves = [
        [
            Literal(input, chosen, count)
            for size in range(1, count)
            for chosen in itertools.combinations(range(count), size)
        ][::-1]
        for input, count in enumerate((left, right))
    ]
    gates = sorted((join(op, pair) for op in "&^" for pair in itertools.product(*leaves)), key=length)
    states = all_states((left, right))
    return gates, np.array([evaluate(gate, states) for gate in gates]).reshape(len(gates), len(states))


def _prune(formula: Formula, states: NDArray, log_odds: NDArray[np.float64]) -> tuple[Formula, float]:
    """Keep cutting off the part whose loss raises the worth most. Return the formula and its worth."""

    @functools.cache
    def value(part: Formula) -> NDArray[np.bool_]:
        return evaluate(part, states)

    while True:
        worth = float(log_odds @ value(formula)) - PRICE_OF_LITERAL * length(formula)
        cuts = list(_cuts(formula, log_odds, (), value)) if length(formula) <= LONGEST_TO_PRUNE else []
        gain, path = max(cuts, default=(0.0, ()))
        if gain <= 0:
            return formula, worth
        formula = _without(formula, path)


def _cuts(formula: Formula, stakes: NDArray, path: tuple, value: Callable) -> Iterator[tuple[float, tuple]]:
    """Each part's path and the gain from cutting it off. A cell wins its stake if ``formula`` holds in it."""
    if not isinstance(formula, Gate):
        return
    values = np.array([value(part) for part in formula.parts])
    others = values.sum(axis=0) - values
    if formula.operator == "^":
        parts_stakes = np.where((others % 2 == 1) ^ formula.negated, -stakes, stakes)
    else:
        parts_stakes = stakes * (others == (len(values) - 1 if formula.operator == "&" else 0))
    changes = (parts_stakes * ((formula.operator == "&") - values.astype(np.int8))).sum(axis=1)
    for position, part in enumerate(formula.parts):
        yield changes[position] + PRICE_OF_LITERAL * length(part), (*path, position)
        yield from _cuts(part, parts_stakes[position], (*path, position), value)


def _without(formula: Formula, path: tuple[int, ...]) -> Formula:
    assert isinstance(formula, Gate)
    parts: list[Formula] = list(formula.parts)
    parts[path[0]] = _without(parts[path[0]], path[1:]) if path[1:] else formula.operator == "&"
    joined = join(formula.operator, parts)
    return negate(joined) if formula.negated else joined
