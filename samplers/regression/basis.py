"""The QR factors of the selected columns, updated by insert and delete (Zhou et al. 2004, section 3.3)."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesieve.kernels.columns import SINGULAR, Predictors, column
from bayesieve.kernels.runtime.compiled import by_address, inner_kernel
from bayesieve.kernels.vectors.algebra import add_multiple, dot, rotate, set_multiple
from bayesieve.kernels.vectors.aligned import aligned_zeros


@by_address
class Basis(NamedTuple):
    """Vector i of ``q`` belongs to ``members[i]``. The first ``fixed`` are the intercept and covariates."""

    q: NDArray[np.float64]  # [term, padded row], orthonormal
    r: NDArray[np.float64]  # r[i, :i + 1] are the coordinates of member i, so this is R transposed
    members: NDArray[np.int64]
    size: NDArray[np.int64]  # one number: the terms in use
    fixed: int


def new_basis(predictors: Predictors, capacity: int) -> Basis:
    """The factors of the design without any variable, with room for so many terms."""
    fixed, width = predictors.basis.shape
    q = aligned_zeros(capacity, width)
    q[:fixed] = predictors.basis
    return Basis(q, np.zeros((capacity, capacity)), np.full(capacity, -1), np.array([fixed]), fixed)


@inner_kernel
def _orthogonalise(basis: Basis, predictors: Predictors, variable: int) -> float:
    """Gram-Schmidt into the first spare vector. Returns the squared length that was left."""
    place = basis.size[0]
    vector, coordinates = basis.q[place], basis.r[place]
    set_multiple(vector, 1.0, column(predictors, variable, vector))
    coordinates[: place + 1] = 0.0
    for first in (basis.fixed, 0):
        for term in range(first, place):
            along = dot(basis.q[term], vector)
            add_multiple(vector, -along, basis.q[term])
            coordinates[term] += along
        left = dot(vector, vector)
        if left > 1e-3:  # otherwise cancellation has cost digits, and a second pass restores them
            break
    coordinates[place] = math.sqrt(left)
    set_multiple(vector, 1 / coordinates[place], vector)
    return left


@inner_kernel
def insert(basis: Basis, predictors: Predictors, variable: int) -> bool:
    """Append a variable, unless that makes the design singular."""
    if basis.size[0] == len(basis.q) or not _orthogonalise(basis, predictors, variable) > SINGULAR:
        return False
    basis.members[basis.size[0]] = variable
    basis.size[0] += 1
    return True


@inner_kernel
def delete(basis: Basis, variable: int) -> None:
    """Take a member out, and make R triangular again by Givens rotations."""
    last, r = basis.size[0] - 1, basis.r
    place = last
    while basis.members[place] != variable:
        place -= 1
    for term in range(place, last):
        basis.members[term] = basis.members[term + 1]
        for coordinate in range(term + 2):
            r[term, coordinate] = r[term + 1, coordinate]
    for term in range(place, last):
        length = math.sqrt(r[term, term] ** 2 + r[term, term + 1] ** 2)
        cosine, sine = r[term, term] / length, r[term, term + 1] / length
        for later in range(term, last):
            one, two = r[later, term], r[later, term + 1]
            r[later, term], r[later, term + 1] = cosine * one + sine * two, cosine * two - sine * one
        rotate(basis.q[term], basis.q[term + 1], cosine, sine)
    basis.size[0] = last


@inner_kernel
def refactor(basis: Basis, predictors: Predictors, members: NDArray) -> bool:
    """Factor these variables in this order, which also clears the rounding of past updates."""
    basis.size[0] = basis.fixed
    for variable in members:  # noqa: SIM110 (a kernel can't make a generator)
        if not insert(basis, predictors, variable):
            return False
    return True


@inner_kernel
def follow(basis: Basis, predictors: Predictors, members: NDArray) -> bool:
    """Update the factors to those of these variables, in any order. False if they are singular."""
    for place in range(basis.size[0] - 1, basis.fixed - 1, -1):
        if not holds(members, basis.members[place]):
            delete(basis, basis.members[place])
    for variable in members:
        if not (
            holds(basis.members[basis.fixed : basis.size[0]], variable) or insert(basis, predictors, variable)
        ):
            return False
    return True


@inner_kernel
def holds(members: NDArray, variable: int) -> bool:
    found = False
    for member in members:
        found |= member == variable
    return found
