"""One node's rule: a truth table, or a formula where the table would be too large."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesieve.data.errors import InputError
from bayesieve.formulas.formula import (
    Formula,
    Input,
    Literal,
    evaluate,
    literals,
    substitute,
    without_xor,
    write,
)
from bayesieve.formulas.minimise import all_states, shortest

NO_RULE = "(no rule)"
MOST_TABLED = 10  # inputs of a given formula that becomes a truth table
MOST_RUN = 20  # inputs of a rule whose truth table can be made on demand


class Rule(NamedTuple):
    """A node's parents, in ascending order, and its truth table, with the first parent most significant."""

    parents: tuple[int, ...]
    truth: tuple[bool, ...]  # empty for a root

    @classmethod
    def reduced(cls, parents: Any, truth: Any) -> "Rule":
        """Leave out the parents that the table ignores."""
        table = np.reshape(truth, (2,) * len(parents))
        used = [bool((table != np.flip(table, axis)).any()) for axis in range(table.ndim)]
        table = table[tuple(slice(None) if use else 0 for use in used)]
        kept = tuple(int(parent) for parent, use in zip(parents, used, strict=True) if use)
        return cls(kept, tuple(table.ravel().astype(bool).tolist()) if kept else ())

    @property
    def formula(self) -> Formula:
        """A short formula, whose inputs are positions in ``parents``."""
        levels = [2] * len(self.parents)
        return shortest(all_states(levels), self.truth, levels)

    def values(self, states: NDArray[np.integer]) -> NDArray[np.bool_]:
        """The rule's value in each of ``[..., parent]``. A root's is False."""
        return np.array(self.truth or [False])[states @ 2 ** np.arange(len(self.parents))[::-1]]

    def text(self, inputs: list[Input]) -> str:
        """The formula, given how to print each node."""
        return write(self.formula, [inputs[parent] for parent in self.parents]) if self.parents else NO_RULE

    def sign(self, position: int) -> int:
        """1 if a parent only ever turns the node on, -1 if only off, and else 0."""
        change = np.diff(np.reshape(self.truth, (2,) * len(self.parents)).astype(int), axis=position)
        return int(change.max() > 0) - int(change.min() < 0)


class WideRule(NamedTuple):
    """A `Rule` of many parents, kept as it was written."""

    parents: tuple[int, ...]
    formula: Formula

    @property
    def truth(self) -> tuple[bool, ...]:
        if (count := len(self.parents)) > MOST_RUN:
            raise InputError(f"A rule has {count} inputs. Attractors are found with up to {MOST_RUN}.")
        return tuple(self.values(all_states([2] * count)).tolist())

    def values(self, states: NDArray[np.integer]) -> NDArray[np.bool_]:
        return evaluate(self.formula, states.reshape(-1, len(self.parents))).reshape(states.shape[:-1])

    def text(self, inputs: list[Input]) -> str:
        return write(self.formula, [inputs[parent] for parent in self.parents])

    def sign(self, position: int) -> int:
        """By whether the parent is written only plain, or only negated."""
        levels = {leaf.levels for leaf in literals(without_xor(self.formula)) if leaf.input == position}
        return ((1,) in levels) - ((0,) in levels)


def rule_of(formula: Formula) -> Rule | WideRule:
    """The rule of a formula whose inputs are the positions of a network's nodes."""
    parents = sorted({leaf.input for leaf in literals(formula)})
    formula = substitute(formula, lambda leaf: Literal(parents.index(leaf.input), leaf.levels))
    if len(parents) > MOST_TABLED:
        return WideRule(tuple(parents), formula)
    return Rule.reduced(parents, evaluate(formula, all_states([2] * len(parents))))
