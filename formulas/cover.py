"""Cover the true cells of a partial truth table with few, short AND terms.

A set of cells is a Python integer with a bit for each cell, and ``planes[input][level]`` is the set of
cells at that level. Cells that are neither true nor false are free to fall on either side.
"""

from collections.abc import Iterator, Sequence
from functools import reduce
from operator import or_

import numpy as np
from numpy.typing import NDArray

from bayesieve.formulas.formula import Formula, Literal, join

type Planes = list[list[int]]
type Term = dict[int, frozenset[int]]  # the levels that each input may take

MOST_SEEDS = 32  # in larger tables, a cell that some term covers already seeds no other


def as_set(cells: NDArray[np.bool_]) -> int:
    """Turn a mask into a set of cells."""
    return int.from_bytes(np.packbits(cells, bitorder="little").tobytes(), "little")


def planes_of(states: NDArray[np.integer], levels: Sequence[int]) -> Planes:
    """The cells at each level of each input."""
    return [
        [as_set(column == level) for level in range(count)]
        for column, count in zip(states.T, levels, strict=True)
    ]


def cover(planes: Planes, true: int, false: int) -> Formula:
    """An OR of ANDs that holds in all true cells and in no false one, with common literals taken out."""
    found: dict[int, Term] = {}
    covered, seed_all = 0, true.bit_count() <= MOST_SEEDS
    for seed in _members(true):
        if seed_all or not seed & covered:
            term = _grow(planes, seed, true if seed_all else true & ~covered, false)
            cells = _cells(planes, term) & true
            if len(term) < len(found.get(cells, planes)) or cells not in found:
                found[cells] = term
            covered |= cells
    products = [
        {Literal(input, tuple(sorted(levels)), len(planes[input])) for input, levels in found[cells].items()}
        for cells in _choose(found, true)
    ]
    common = set.intersection(*products) if products else set()
    return join("&", [*common, join("|", [join("&", list(product - common)) for product in products])])


def _members(cells: int) -> Iterator[int]:
    while cells:
        yield cells & -cells
        cells &= cells - 1


def _cells(planes: Planes, term: Term) -> int:
    cells = -1
    for input, levels in term.items():
        cells &= sum(planes[input][level] for level in levels)
    return cells


def _grow(planes: Planes, seed: int, true: int, false: int) -> Term:
    """Narrow a term around one cell until it is pure, then widen it as far as it stays so."""
    own = [next(level for level, plane in enumerate(levels) if plane & seed) for levels in planes]
    options = {input: planes[input][level] for input, level in enumerate(own)}
    term: Term = {}
    inside = true | false
    while wrong := inside & false:
        right = inside & true
        purity = {
            input: (right & plane).bit_count() / ((wrong & plane).bit_count() + 0.5)
            for input, plane in options.items()
            if wrong & ~plane
        }
        best = max(purity, key=purity.__getitem__)
        term[best] = frozenset([own[best]])
        inside &= options.pop(best)
    for input in list(term):
        rest = {other: levels for other, levels in term.items() if other != input}
        if not _cells(planes, rest) & false:
            term = rest
    for input in [input for input in term if len(planes[input]) > 2]:
        around = _cells(planes, {other: levels for other, levels in term.items() if other != input})
        pure = [level for level, plane in enumerate(planes[input]) if not around & plane & false]
        term[input] |= {level for level in pure if around & planes[input][level]}
    return term


def _choose(found: dict[int, Term], true: int) -> list[int]:
    """Take the terms that cover most for their length, then drop any that the others made needless."""
    chosen, left = [], true
    while left:
        best = max(found, key=lambda cells: (cells & left).bit_count() / (len(found[cells]) + 1))
        chosen.append(best)
        left &= ~best
    for cells in sorted(chosen, key=lambda cells: -len(found[cells])):
        others = [other for other in chosen if other != cells]
        if reduce(or_, others, 0) == true:
            chosen = others
    return chosen
