"""A formula over inputs with two or more levels, as a small tree to evaluate and to print."""

import keyword
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

_RESERVED = {"not", "and", "or", "xor", "in", "true", "false"}
_FUNCTIONS = {"&": np.logical_and, "|": np.logical_or, "^": np.logical_xor}


@dataclass(frozen=True, order=True)
class Literal:
    """True where an input, which has ``count`` levels, is at one of ``levels``."""

    input: int
    levels: tuple[int, ...]
    count: int = 2


@dataclass(frozen=True)
class Gate:
    """The AND ("&"), OR ("|") or XOR ("^") of two or more parts. Only an XOR is ever negated."""

    operator: str
    parts: tuple["Literal | Gate", ...]
    negated: bool = False


type Formula = bool | Literal | Gate


class Input(NamedTuple):
    """How to print an input: by the ``labels`` of its levels, or by the ``thresholds`` between them."""

    name: Any
    labels: Sequence = (0, 1)
    thresholds: Sequence[float] = ()


def join(operator: str, parts: Sequence[Formula]) -> Formula:
    """Combine formulas, flattened and in a fixed order, so that equal formulas compare equal."""
    flat: list[Literal | Gate] = []
    odd = False
    for part in parts:
        if isinstance(part, bool):
            if operator != "^" and part == (operator == "|"):
                return part
            odd ^= operator == "^" and part
        elif isinstance(part, Gate) and part.operator == operator:
            flat += part.parts
            odd ^= part.negated
        elif operator == "^" and isinstance(part, Literal) and part.count == 2:
            flat.append(Literal(part.input, (1,)))
            odd ^= part.levels == (0,)
        else:
            flat.append(part)
    if len(flat) > 1:
        flat.sort(key=lambda part: (len(leaves := list(literals(part))), leaves))
        return Gate(operator, tuple(flat), odd)
    only: Formula = flat[0] if flat else operator == "&"
    return negate(only) if odd else only


def negate(formula: Formula) -> Formula:
    """The opposite formula, with the negation pushed down to literals and XORs."""
    if isinstance(formula, bool):
        return not formula
    if isinstance(formula, Literal):
        others = tuple(level for level in range(formula.count) if level not in formula.levels)
        return Literal(formula.input, others, formula.count)
    if formula.operator == "^":
        return Gate("^", formula.parts, not formula.negated)
    return join("|" if formula.operator == "&" else "&", [negate(part) for part in formula.parts])


def literals(formula: Formula) -> Iterator[Literal]:
    """Go through the leaves, from left to right."""
    if isinstance(formula, Literal):
        yield formula
    elif isinstance(formula, Gate):
        for part in formula.parts:
            yield from literals(part)


def terms(formula: Formula) -> Sequence[Formula]:
    """The alternatives of an OR. Any other formula is its own only term."""
    return formula.parts if isinstance(formula, Gate) and formula.operator == "|" else [formula]


def substitute(formula: Formula, replace: Callable[[Literal], Formula]) -> Formula:
    """Put a formula in the place of each literal."""
    if not isinstance(formula, Gate):
        return formula if isinstance(formula, bool) else replace(formula)
    joined = join(formula.operator, [substitute(part, replace) for part in formula.parts])
    return negate(joined) if formula.negated else joined


def without_xor(formula: Formula) -> Formula:
    """The same function in AND, OR and negated literals, for formats that have no XOR."""
    if not isinstance(formula, Gate):
        return formula
    if formula.operator != "^":
        return join(formula.operator, [without_xor(part) for part in formula.parts])
    half = len(formula.parts) // 2
    left, right = (without_xor(join("^", parts)) for parts in (formula.parts[:half], formula.parts[half:]))
    right = negate(right) if formula.negated else right
    return join("|", [join("&", [left, negate(right)]), join("&", [negate(left), right])])


def evaluate(formula: Formula, states: NDArray[np.integer]) -> NDArray[np.bool_]:
    """The formula's value in each row of levels, ``[row, input]``."""
    if isinstance(formula, bool):
        return np.full(len(states), formula)
    if isinstance(formula, Literal):
        return reduce(np.logical_or, [states[:, formula.input] == level for level in formula.levels])
    values = [evaluate(part, states) for part in formula.parts]
    return reduce(_FUNCTIONS[formula.operator], values) ^ formula.negated


def render(
    formula: Formula, write_literal: Callable[[Literal], str], constants: tuple[str, str] = ("False", "True")
) -> str:
    """Print a formula with every inner gate in brackets, so that no precedence needs to be known."""
    if isinstance(formula, bool):
        return constants[formula]
    if isinstance(formula, Literal):
        return write_literal(formula)
    texts = [render(part, write_literal) for part in formula.parts]
    inner = [isinstance(part, Gate) and not part.negated for part in formula.parts]
    text = f" {formula.operator} ".join(f"({t})" if gate else t for t, gate in zip(texts, inner, strict=True))
    return f"~({text})" if formula.negated else text


def write(formula: Formula, inputs: Sequence[Input]) -> str:
    """Print a formula in the user's names and values, as in ``SHC | ((SNP1 == 3) & ~`HLA-A`)``."""

    def write_literal(literal: Literal) -> str:
        name, labels, thresholds = inputs[literal.input]
        if len(thresholds):
            text = _intervals(quote(name), literal.levels, thresholds)
        elif list(labels) == [0, 1]:
            return ("" if literal.levels == (1,) else "~") + quote(name)
        else:
            text = _comparison(quote(name), literal.levels, labels)
        return text if literal is formula else f"({text})"

    return render(formula, write_literal)


def quote(name: Any) -> str:
    """Put a name in backticks unless it can only be read as one. A backtick in it is doubled."""
    text = str(name)
    plain = text.isascii() and text.isidentifier() and not keyword.iskeyword(text)
    return text if plain and text.lower() not in _RESERVED else "`" + text.replace("`", "``") + "`"


def _comparison(name: str, levels: Sequence[int], labels: Sequence) -> str:
    others = [label for level, label in enumerate(labels) if level not in levels]
    if len(levels) == 1:
        return f"{name} == {labels[levels[0]]!r}"
    if len(others) == 1:
        return f"{name} != {others[0]!r}"
    if len(others) < len(levels):
        return f"{name} not in {others!r}"
    return f"{name} in {[labels[level] for level in levels]!r}"


def _intervals(name: str, levels: Sequence[int], thresholds: Sequence[float]) -> str:
    cuts, texts = [f"{threshold:.6g}" for threshold in thresholds], []
    firsts = [level for level in levels if level - 1 not in levels]
    lasts = [level for level in levels if level + 1 not in levels]
    for first, last in zip(firsts, lasts, strict=True):
        if last == len(cuts):
            texts.append(f"{name} > {cuts[first - 1]}")
        else:
            texts.append(f"{cuts[first - 1]} < " * (first > 0) + f"{name} <= {cuts[last]}")
    return texts[0] if len(texts) == 1 else " | ".join(f"({text})" for text in texts)
