"""The QR factors of the selected columns, updated by insert and delete (Zhou et al. 2004, section 3.3)."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesieve.data.design import SINGULAR, Design
from bayesieve.logic.compiled import kernel


class Basis(NamedTuple):
    """Vector i of ``q`` belongs to ``members[i]``. The first ``fixed`` are the intercept and covariates."""

    q: NDArray[np.float64]  # [term, padded row], orthonormal
    r: NDArray[np.float64]  # r[i, :i + 1] are the coordinates of member i, so this is R transposed
    members: NDArray[np.int64]
    size: NDArray[np.int64]  # one number: the terms in use
    fixed: int


def new_basis(design: Design, most_variables: int) -> Basis:
    """The factors of the design without any variable."""
    fixed, width = design.basis.shape
    capacity = min(fixed + most_variables, design.rows)
    q = np.zeros((capacity, width))
    q[:fixed] = design.basis
    return Basis(q, np.zeros((capacity, capacity)), np.full(capacity, -1), np.array([fixed]), fixed)


@kernel
def dot(a: NDArray, b: NDArray) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@kernel
def add_multiple(target: NDArray, factor: float, source: NDArray) -> None:
    for i in range(len(target)):
        target[i] += factor * source[i]


@kernel
def set_multiple(target: NDArray, factor: float, source: NDArray) -> None:
    for i in range(len(target)):
        target[i] = factor * source[i]


@kernel
def rescale(target: NDArray, factor: float) -> None:
    for i in range(len(target)):
        target[i] *= factor


@kernel
def _orthogonalise(basis: Basis, column: NDArray) -> float:
    """Gram-Schmidt into the first spare vector. Returns the squared length that was left."""
    place = basis.size[0]
    vector, coordinates = basis.q[place], basis.r[place]
    set_multiple(vector, 1.0, column)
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
    rescale(vector, 1 / coordinates[place])
    return left


@kernel
def insert(basis: Basis, columns: NDArray, variable: int) -> bool:
    """Append a variable, unless that makes the design singular."""
    if basis.size[0] == len(basis.q) or not _orthogonalise(basis, columns[variable]) > SINGULAR:
        return False
    basis.members[basis.size[0]] = variable
    basis.size[0] += 1
    return True


@kernel
def reinsert(basis: Basis, columns: NDArray, variable: int) -> None:
    """Append a variable that was in with these members before."""
    _orthogonalise(basis, columns[variable])
    basis.members[basis.size[0]] = variable
    basis.size[0] += 1


@kernel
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
        _rotate(basis.q[term], basis.q[term + 1], cosine, sine)
    basis.size[0] = last


@kernel
def _rotate(first: NDArray, second: NDArray, cosine: float, sine: float) -> None:
    for i in range(len(first)):
        first[i], second[i] = cosine * first[i] + sine * second[i], cosine * second[i] - sine * first[i]


@kernel
def refactor(basis: Basis, columns: NDArray, members: NDArray, size: int) -> None:
    """Factor ``members[fixed:size]`` from scratch, which also clears the rounding of past updates."""
    basis.size[0] = basis.fixed
    for place in range(basis.fixed, size):
        reinsert(basis, columns, members[place])


@kernel
def cholesky(matrix: NDArray, size: int) -> float:
    """Replace a leading block's lower triangle by its Cholesky factor L. Returns log det L."""
    log_determinant, product = 0.0, 1.0
    for row in range(size):
        for column in range(row + 1):
            left = matrix[row, column]
            for inner in range(column):
                left -= matrix[row, inner] * matrix[column, inner]
            matrix[row, column] = math.sqrt(left) if column == row else left / matrix[column, column]
        product *= matrix[row, row]
        if row % 16 == 15:
            log_determinant, product = log_determinant + math.log(product), 1.0
    return log_determinant + math.log(product)


@kernel
def solve_lower(factor: NDArray, vector: NDArray) -> None:
    """Multiply a vector by the inverse of L, in place."""
    for row in range(len(vector)):
        left = vector[row]
        for column in range(row):
            left -= factor[row, column] * vector[column]
        vector[row] = left / factor[row, row]


@kernel
def solve_upper(factor: NDArray, vector: NDArray) -> None:
    """Multiply a vector by the inverse of L transposed, in place."""
    for row in range(len(vector) - 1, -1, -1):
        solved = vector[row] / factor[row, row]
        vector[row] = solved
        for column in range(row):
            vector[column] -= factor[row, column] * solved
