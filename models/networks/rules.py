"""Each node's probable rules, as the rows of `bs.rules`."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from bayesieve.data.errors import InputError, listing
from bayesieve.data.networks.rule import NO_RULE
from bayesieve.formulas.formula import Input, literals, write
from bayesieve.formulas.minimise import all_states, shortest
from bayesieve.models.networks.draws import Distinct, RuleDraws, draw_rules
from bayesieve.models.tables.cell_posterior import describe

if TYPE_CHECKING:
    from bayesieve.models.networks.family import NetworkFamily

RULE_DRAWS = 4000
MOST_DRAWN_RULES = 400_000  # over all nodes
MOST_RULES = 20  # of one node
LEAST_PROBABILITY = 0.005


def resampled(states: Sequence[Any], count: int) -> tuple[Distinct, NDArray[np.int64]]:
    """The parent sets of so many draws, which repeat the states by their shares; and each draw's state."""
    bounds = np.cumsum([state.share for state in states])
    places = np.searchsorted(bounds, (np.arange(count) + 0.5) / count * bounds[-1])
    used, repeats = np.unique(places, return_inverse=True)
    distinct = Distinct.of([states[place].indicators for place in used])
    return distinct._replace(chosen=distinct.chosen[repeats]), places


def rule_draws(family: "NetworkFamily", states: Sequence[Any], count: int | None = None) -> RuleDraws:
    """Draw whole networks. The seed is fixed, so that a trace always gives the same answers."""
    if wide := [name for name, levels in zip(family.names, family.levels.counts, strict=True) if levels > 2]:
        raise InputError(f"A Boolean network needs nodes of two levels, but {listing(wide)} have more.")
    distinct, places = resampled(states, count or _draw_count(family))
    given = family.flip_rate is None
    rates = np.array([states[place].family.rates.values[0] for place in places]) if given else family.rates
    return draw_rules(family.coding.nodes, rates, distinct, np.random.default_rng(0))


def rule_rows(family: "NetworkFamily", states: Sequence[Any]) -> list[dict[str, Any]]:
    """A row for each probable rule of each node."""
    inputs = [_input(family, node) for node in range(len(family.names))]
    if family.levels.counts.max() > 2:
        return list(_level_rows(family, resampled(states, _draw_count(family))[0], inputs))
    draws = rule_draws(family, states)
    probability, rows = draws.probability, []
    for node, name in enumerate(family.names):
        for number in _probable(np.flatnonzero(draws.owners == node), probability):
            rule = draws.rule(number)
            parents = tuple(family.names[parent] for parent in rule.parents)
            rows.append(
                {
                    "target": name,
                    "rule": rule.text(inputs),
                    "probability": probability[number],
                    "parents": parents,
                }
            )
    return rows


def _level_rows(family: "NetworkFamily", distinct: Distinct, inputs: list[Input]) -> Iterator[dict[str, Any]]:
    """With more levels, a rule says where each is the most frequent, and has its parents' probability."""
    probability = np.bincount(distinct.chosen.ravel()) / len(distinct.chosen)
    for node, name in enumerate(family.names):
        for number in _probable(np.flatnonzero(distinct.owners == node), probability)[:5]:
            parents = distinct.sets[number][distinct.sets[number] >= 0]
            counts, levels = family.node(node, parents).counts[:-1], family.levels.counts[parents].tolist()
            seen, parts = counts.any(axis=1), []
            for level in np.unique(counts[seen].argmax(axis=1)) if len(parents) else ():
                formula = shortest(all_states(levels)[seen], counts[seen].argmax(axis=1) == level, levels)
                if any(literals(formula)):
                    condition = write(formula, [inputs[parent] for parent in parents])
                    parts.append(f"{family.label(node, level)} if {condition}")
            names = tuple(family.names[parent] for parent in parents)
            yield {
                "target": name,
                "rule": "; ".join(parts) or NO_RULE,
                "probability": probability[number],
                "parents": names,
            }


def _probable(numbers: NDArray[np.int64], probability: NDArray[np.float64]) -> NDArray[np.int64]:
    ranked = numbers[np.argsort(-probability[numbers], kind="stable")[:MOST_RULES]]
    return ranked[: max(1, (probability[ranked] >= LEAST_PROBABILITY).sum())]


def _draw_count(family: "NetworkFamily") -> int:
    return min(RULE_DRAWS, MOST_DRAWN_RULES // len(family.names))


def _input(family: "NetworkFamily", node: int) -> Input:
    """A node that was cut in two goes by its name alone, which means "high"."""
    if family.levels.continuous[node] and family.levels.counts[node] == 2:
        return Input(family.names[node])
    return describe(family.data, family.levels, node)
