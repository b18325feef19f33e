"""A term as a row of integers: its operator, then its literals in ascending order, padded with `BLANK`.

There is no OR, since with an intercept that is the AND of the opposite literals. For the same reason a lone
literal, and those of an XOR, are never negated.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesieve.kernels.runtime.compiled import inner_kernel, kernel

EMPTY, AND, XOR, LINEAR = range(4)  # the last is a numeric column as it is
BLANK = -1
STRIDE = 8192  # a literal is variable * STRIDE + 2 * cut, plus 1 if it is negated
AS_NUMBER = 4  # added to a draft's operator: if it ends up as one numeric variable, it is LINEAR
XOR_SHARE = 0.2  # of the terms of two literals or more, a priori


class Alphabet(NamedTuple):
    """`Literals` as kernels take them."""

    cuts: NDArray[np.int64]
    is_numeric: NDArray[np.bool_]
    is_labelled: NDArray[np.bool_]


@kernel
def size_of(term: NDArray) -> int:
    size = 0
    for literal in term[1:]:
        size += literal != BLANK
    return size


@kernel
def draw_operator(rng: np.random.Generator) -> int:
    """For a draft, from the prior."""
    return (XOR if rng.random() < XOR_SHARE else AND) + AS_NUMBER * (rng.random() < 0.5)


@kernel
def draw_literal(alphabet: Alphabet, variable: int, rng: np.random.Generator) -> int:
    """A cut and a side, from the prior."""
    return variable * STRIDE + int(2 * alphabet.cuts[variable] * rng.random())


@kernel
def settle(alphabet: Alphabet, draft: NDArray) -> bool:
    """Turn a draft into its term, in place. False if it has no literal, or two of one variable."""
    size = 0
    for place in range(1, len(draft)):
        literal, draft[place] = draft[place], BLANK
        if literal != BLANK:
            at = size = size + 1
            while at > 1 and draft[at - 1] > literal:
                draft[at], at = draft[at - 1], at - 1
            draft[at] = literal
    operator, variable = draft[0] % AS_NUMBER, draft[1] // STRIDE
    if size == 1:
        operator = LINEAR if draft[0] >= AS_NUMBER and alphabet.is_numeric[variable] else AND
        draft[1] = variable * STRIDE if operator == LINEAR else draft[1]
    draft[0] = operator
    for place in range(1, size + 1):
        draft[place] -= draft[place] % 2 * (size == 1 or operator == XOR)
        if place > 1 and draft[place] // STRIDE == draft[place - 1] // STRIDE:
            return False
    return size > 0


@inner_kernel
def lift(alphabet: Alphabet, term: NDArray, draft: NDArray, rng: np.random.Generator) -> None:
    """Draw one of the drafts that `settle` as this term, by their prior."""
    size, variable = size_of(term), term[1] // STRIDE
    for place in range(1, len(term)):
        is_free = place <= size and (size == 1 or term[0] == XOR)
        draft[place] = term[place] + (is_free and rng.random() < 0.5)
    draft[0] = draw_operator(rng)
    if size > 1:
        draft[0] += term[0] - draft[0] % AS_NUMBER
    elif alphabet.is_numeric[variable]:
        draft[0] = draft[0] % AS_NUMBER + AS_NUMBER * (term[0] == LINEAR)
        draft[1] = draw_literal(alphabet, variable, rng) if term[0] == LINEAR else draft[1]


@kernel
def log_form(alphabet: Alphabet, term: NDArray) -> float:
    """The prior probability of a term, given its variables."""
    size = size_of(term)
    chance = XOR_SHARE if term[0] == XOR else (1 - XOR_SHARE) / 2**size
    if size == 1:
        chance = 0.5 if alphabet.is_numeric[term[1] // STRIDE] else 1.0
    for literal in term[1 : 1 + size * (term[0] != LINEAR)]:
        chance /= alphabet.cuts[literal // STRIDE]
    return math.log(chance)


@kernel
def key_of(term: NDArray) -> np.int64:
    """A hash. Two terms share one with a chance of 1e-19."""
    key = np.uint64(0)
    for number in term:
        key = (key + np.uint64(number + 2)) * np.uint64(0x9E3779B97F4A7C15)
        key ^= key >> np.uint64(29)
    return np.int64(key)


def literals_of(term: NDArray | tuple) -> list[tuple[int, int, bool]]:
    """The variable and the cut of each, and whether it is negated."""
    return [
        (each // STRIDE, each % STRIDE // 2, bool(each % 2)) for each in map(int, term[1:]) if each != BLANK
    ]


def holds(term: NDArray | tuple, levels: Callable[[int], NDArray], is_labelled: NDArray) -> NDArray[np.bool_]:
    """A logical term's value in some rows, given a variable's levels in them."""
    sides = [
        (levels(variable) == cut if is_labelled[variable] else levels(variable) > cut) != is_negated
        for variable, cut, is_negated in literals_of(term)
    ]
    return (np.logical_xor if term[0] == XOR else np.logical_and).reduce(sides)
