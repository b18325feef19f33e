"""The terms that a chain holds or tries, as the columns of a small table that the regression engine reads."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesieve.kernels.columns import SINGULAR, Predictors
from bayesieve.kernels.runtime.compiled import by_address, inner_kernel, kernel
from bayesieve.kernels.vectors.algebra import add_multiple, add_up, dot, set_multiple, set_product
from bayesieve.models.sums.terms import LINEAR, STRIDE, XOR, key_of, size_of
from bayesieve.samplers.regression.basis import delete, holds
from bayesieve.samplers.regression.collapsed import SPARE_SCORES, own, to_directions
from bayesieve.samplers.regression.walk import Likelihood


@by_address
class Slots(NamedTuple):
    """A slot is a row of ``terms``, and a column of the part's predictors."""

    table: Predictors  # the design's own, for terms that are a column
    levels: NDArray[np.uint16]  # [variable, row]
    is_labelled: NDArray[np.bool_]
    least_rows: int  # on each side of a term of several literals
    terms: NDArray[np.int32]
    keys: NDArray[np.int64]
    is_projected: NDArray[np.bool_]  # on the directions of the random effects
    sides: NDArray[np.uint8]  # [row]
    # For the quadratic score, as `Quadratic` has them:
    fixed: NDArray[np.float64]  # [fixed term, padded row], orthonormal under the weights
    pull: NDArray[np.float64]  # [padded row]: the weights times the working response
    response: NDArray[np.float64]  # that, less what the offset, the random effects and the fixed terms take


@kernel
def write(slots: Slots, likelihood: Likelihood, slot: int, term: NDArray) -> bool:
    """Put a term in a slot. False if it has too few rows, or the fixed terms span it."""
    basis, predictors, sides = likelihood.part.basis, likelihood.part.predictors, slots.sides
    if holds(basis.members[basis.fixed : basis.size[0]], slot):
        delete(basis, slot)
    for place, number in enumerate(term):
        slots.terms[slot, place] = number
    slots.keys[slot], slots.is_projected[slot] = key_of(term), False
    vector, along = predictors.dense[slot], predictors.along[slot]
    if term[0] == LINEAR:
        variable = term[1] // STRIDE
        set_multiple(vector, 1.0, slots.table.dense[variable])
        for fixed in range(len(along)):
            along[fixed] = slots.table.along[variable, fixed]
        predictors.lengths[slot] = slots.table.lengths[variable]
        return predictors.lengths[slot] > 0
    sides[:], size = 0, size_of(term)
    for literal in term[1 : 1 + size]:
        levels, cut, is_negated = (
            slots.levels[literal // STRIDE],
            np.uint16(literal % STRIDE // 2),
            literal % 2 == 1,
        )
        if slots.is_labelled[literal // STRIDE]:
            for row in range(len(sides)):
                sides[row] += (levels[row] == cut) != is_negated
        else:
            for row in range(len(sides)):
                sides[row] += (levels[row] > cut) != is_negated
    mask, wanted = np.uint8(1 if term[0] == XOR else 255), np.uint8(1 if term[0] == XOR else size)
    for row in range(len(sides)):
        vector[row] = sides[row] & mask == wanted
    true = add_up(vector)
    for fixed in range(len(along)):
        along[fixed] = dot(vector, predictors.basis[fixed])
        add_multiple(vector, -along[fixed], predictors.basis[fixed])
    left = dot(vector, vector)
    is_usable = left > SINGULAR * true and (
        size == 1 or slots.least_rows <= true <= len(sides) - slots.least_rows
    )
    predictors.lengths[slot] = math.sqrt(left) * is_usable
    set_multiple(vector, 1 / math.sqrt(left) if is_usable else 0.0, vector)
    return is_usable


@inner_kernel
def set_response(slots: Slots, likelihood: Likelihood) -> None:
    """Take note of the offset and the random effects."""
    part, response, weights = likelihood.part, slots.response, likelihood.quadratic.weights
    set_multiple(response, -1.0, part.offset[0])
    for effect, spread in enumerate(part.spreads):
        add_multiple(response, -spread, part.effects[effect, 0])
    set_product(response, response, weights)
    add_multiple(response, 1.0, slots.pull)
    for fixed in slots.fixed:
        set_product(part.room, fixed, weights)
        add_multiple(response, -dot(response, fixed), part.room)


@inner_kernel
def link(slots: Slots, likelihood: Likelihood, slot: int, others: NDArray) -> None:
    """Work out a slot's entries of the quadratic score, among them those with others that have theirs."""
    quadratic, columns, weighted = (
        likelihood.quadratic,
        likelihood.part.predictors.dense,
        likelihood.part.room,
    )
    set_product(weighted, quadratic.weights, columns[slot])
    for term, fixed in enumerate(slots.fixed):
        quadratic.along[slot, term] = dot(weighted, fixed)
    for other in others:
        entry = dot(weighted, columns[other]) - dot(quadratic.along[slot], quadratic.along[other])
        quadratic.gram[slot, other] = quadratic.gram[other, slot] = entry
    quadratic.lengths[slot], quadratic.products[slot] = (
        quadratic.gram[slot, slot],
        dot(slots.response, columns[slot]),
    )


@inner_kernel
def project(slots: Slots, likelihood: Likelihood, members: NDArray) -> None:
    """Work out the coordinates along the random effects, where they are missing."""
    state, columns, chosen = (
        likelihood.collapsed,
        likelihood.part.predictors.dense,
        likelihood.collapsed.now[0].effect,
    )
    for slot in members:
        for effect in range(0 if slots.is_projected[slot] else len(likelihood.part.spreads)):
            state.now[0].effect = effect
            to_directions(state, columns[slot : slot + 1], state.along[SPARE_SCORES])
            set_multiple(own(state, state.effects.variables[slot]), 1.0, state.along[SPARE_SCORES, 0])
        slots.is_projected[slot] = True
    state.now[0].effect = chosen
