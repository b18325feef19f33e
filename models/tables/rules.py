"""The probable rules of a truth table.

A draw's rule is true where the cell's rate exceeds a threshold (equation 1 in Mukherjee et al. 2009). For a
small table we list the probable truth tables of the cells with enough rows, and write each as a formula. A
large one has too many, so its inputs get one formula: the one that best trades the cells' evidence against
its length. Either way, a formula's probability is that of its being right in every cell that holds a row.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesieve.data.errors import unknown_name
from bayesieve.formulas.formula import Formula, evaluate, terms, write
from bayesieve.formulas.minimise import simplest
from bayesieve.models.tables.tabulated import Tabulated

MOST_CELLS_TO_LIST = 16
THIN_ROWS, THIN_ODDS = (
    2,
    19.0,
)  # a cell with no more rows than this, and no better odds, doesn't shape the formula
LEAST_PROBABILITY = 1e-3  # of a truth table that is listed beside its inputs' most probable one
BUDGET_IN_CELLS = 30_000  # that are simplified, over all sets of inputs; each takes some 50 microseconds
FEWEST_SETS = 50
_SURE = 1e3  # log odds that no saving in length outweighs


class _Summary(NamedTuple):
    """A formula for one state of the listed cells. Whether it is right in the other cells is still open."""

    formula: Formula
    weights: NDArray[np.float64]  # [alpha]: the probability of that state, given the inputs
    open_states: NDArray[np.uint8]
    open_sides: NDArray[np.float64]  # see `CellPosterior.sides`


def explained(classes: Sequence, outcome: Any = None) -> Sequence[int]:
    """The classes that get rules: the one asked for; else the second of two, or each of more."""
    if outcome is None:
        return range(int(len(classes) == 2), len(classes))
    if outcome not in classes:
        raise unknown_name(outcome, classes, "class")
    return [classes.index(outcome)]


def by_indicators(states: Sequence[Any]) -> list[list[Any]]:
    """Group draws with equal indicators, the most probable group first."""
    groups = defaultdict(list)
    for state in states:
        groups[np.flatnonzero(state.indicators).tobytes()].append(state)
    return sorted(groups.values(), key=lambda group: -sum(state.share for state in group))


def probable_rules(states: Sequence[Any], threshold: float, outcome: Any = None) -> list[dict[str, Any]]:
    """Each rule of the `explained` classes. Its ``terms`` have a probability, hits and rows each."""
    classes, found = states[0].family.tabulated(states[:1]).classes, {}
    labels = explained(classes, outcome)
    for share, group in _affordable(by_indicators(states), len(labels)):
        table = group[0].family.tabulated(group)
        for label in labels:
            for summary in _summaries(table, label, threshold, LEAST_PROBABILITY / share):
                text = write(summary.formula, table.inputs)
                if (label, text) not in found:
                    described = {"outcome": classes[label], "rule": text, "probability": 0.0, "share": 0.0}
                    found[label, text] = described | _support(summary.formula, table, label)
                _add(found[label, text], summary, table, share)
    return [found[key] for key in sorted(found, key=lambda key: key[0])]


def by_rule(rules: list[dict[str, Any]]) -> pd.DataFrame:
    """`probable_rules` as a table, with the terms' support in words."""
    table = pd.DataFrame(rules)
    table["support"] = [
        "; ".join(f"{term}: {own['hits']}/{own['rows']}" for term, own in each.items())
        for each in table.pop("terms")
    ]
    return table


def by_term(rules: list[dict[str, Any]]) -> pd.DataFrame:
    """The terms of `probable_rules`, each summed over the rules that have it."""
    rows = [
        {"outcome": rule["outcome"], "term": term, **own}
        for rule in rules
        for term, own in rule["terms"].items()
    ]
    table = pd.DataFrame(rows, columns=["outcome", "term", "probability", "hits", "rows"])
    summary = {"probability": "sum", "hits": "first", "rows": "first"}
    return table.groupby(["outcome", "term"], sort=False, as_index=False).agg(summary)


def _affordable(groups: list[list[Any]], classes: int) -> Iterator[tuple[float, list[Any]]]:
    """The groups with their shares; or, if there are too many, a systematic sample of them."""
    family = groups[0][0].family
    shares = np.array([sum(state.share for state in group) for group in groups])
    cells = np.array([family.packed.levels[group[0].indicators != 0].prod(dtype=float) for group in groups])
    costs = 40 + np.minimum(cells * (family.strata.max() + 1), len(family.strata) / 2)
    costs, bounds, count = costs * classes, np.cumsum(shares), 2**14
    while costs[shares > 0].sum() > BUDGET_IN_CELLS and count // 2 >= FEWEST_SETS:
        count //= 2
        shares = np.diff(np.round(bounds * count), prepend=0) / count
    return ((share, group) for share, group in zip(shares.tolist(), groups, strict=True) if share > 0)


def _summaries(table: Tabulated, label: int, threshold: float, least: float) -> Iterator[_Summary]:
    """Formulas for one class."""
    posterior = table.posterior(label)
    sides = posterior.sides(threshold)
    below, above = np.maximum(posterior.weights @ sides, 1e-100)
    log_odds = np.log(above) - np.log(below)
    decided = (posterior.rows > THIN_ROWS) | (np.abs(log_odds) > np.log(THIN_ODDS))
    decided &= len(log_odds) <= MOST_CELLS_TO_LIST
    for truth, weights in _probable_tables(sides[..., decided], posterior.weights, least):
        log_odds[decided] = np.where(truth, _SURE, -_SURE)
        formula = simplest(table.states, log_odds, table.levels)
        yield _Summary(formula, weights, table.states[~decided], sides[..., ~decided])


def _add(row: dict[str, Any], summary: _Summary, table: Tabulated, share: float) -> None:
    """Count a summary, whose inputs have this share of the draws, towards its rule and its terms."""
    formula, weights, states, (below, above) = summary
    row["share"] += share * weights.sum()
    row["probability"] += share * weights @ np.where(evaluate(formula, states), above, below).prod(axis=1)
    for term in _terms(formula):
        holds = above[:, evaluate(term, states)].prod(axis=1)
        row["terms"][write(term, table.inputs)]["probability"] += share * weights @ holds


def _probable_tables(sides: NDArray, weights: NDArray, least: float) -> Iterator[tuple[NDArray, NDArray]]:
    """The truth tables with at least this probability, or the likeliest, and that jointly with each alpha."""
    tables, joint = np.empty((1, 0), bool), weights[None]
    for cell in range(sides.shape[2]):
        tables = np.column_stack([np.tile(tables, (2, 1)), np.repeat([False, True], len(tables))])
        joint = (sides[:, None, :, cell] * joint).reshape(len(tables), -1)
        probabilities = joint.sum(axis=1)
        kept = probabilities >= min(least, probabilities.max())
        tables, joint = tables[kept], joint[kept]
    return zip(tables, joint, strict=True)


def _support(formula: Formula, table: Tabulated, label: int) -> dict[str, Any]:
    """How the training rows that are complete for the table bear out a formula and each of its terms."""
    hits, rows = table.counts[:, label], table.counts.sum(axis=1)
    right = np.where(evaluate(formula, table.states), hits, rows - hits).sum()
    covered = {write(term, table.inputs): evaluate(term, table.states) for term in _terms(formula)}
    support = {
        text: {"probability": 0.0, "hits": int(hits[at].sum()), "rows": int(rows[at].sum())}
        for text, at in sorted(covered.items(), key=lambda term: -rows[term[1]].sum())
    }
    return {"accuracy": right / max(rows.sum(), 1), "terms": support}


def _terms(formula: Formula) -> list[Formula]:
    return [term for term in terms(formula) if term is not False]
