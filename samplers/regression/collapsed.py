"""A Gaussian stand-in for the likelihood, in which a random effect and the coefficients are summed out.

It gives every row one weight, so along the effect's orthonormal directions all is diagonal, whatever the
spread. It is exact for normal errors. Equations are turned so that they are independent a priori.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesieve.kernels.columns import SINGULAR, column
from bayesieve.kernels.runtime.compiled import by_address, inner_kernel, kernel, source_inlined_kernel
from bayesieve.kernels.vectors.algebra import (
    add_multiple,
    cholesky,
    clear,
    dot,
    set_multiple,
    set_product,
    solve_transposed,
)
from bayesieve.samplers.regression.part import Part, log_scale, log_variances

NONE = -1
# Where one random effect's scores are, and its directions: from the row `source` of `directions`, or by the
# row `source` of `codes`.
LAYOUT = np.dtype([("first", "i8"), ("count", "i8"), ("end", "i8"), ("source", "i8"), ("is_grouped", "?")])
PROGRESS = np.dtype(
    [
        ("effect", "i8"),  # the one that is summed out, or NONE
        ("referenced", "i8"),  # the one that the reference quadratic sums out, or NONE
        ("seen", "i8"),  # the one that `residuals` still hold for, or NONE
        ("terms", "i8"),  # in the last score
        ("squares", "f8"),  # of the residuals
        ("base", "f8"),  # the score without any term
        ("weight", "f8"),  # of a row, at a scale of 1
        ("tuning", "?"),
        ("trades", "?"),  # the outcome is the sign of the predictor plus normal noise
        ("updates", "f8"),  # how many of the running means there have been
        ("presence", "f8"),  # the running mean of whether some effect is present
        ("chance", "f8"),  # that a cycle moves the effects
        ("leaps", "i8"),  # at most, in a trajectory
        ("spread_moves", "i8"),
    ]
)


@by_address
class Effects(NamedTuple):
    """All random effects of one likelihood, side by side. Chains share it."""

    layout: NDArray  # records of `LAYOUT`
    presence: NDArray[np.float64]  # each one's probability a priori
    directions: NDArray[np.float64]  # [direction, padded row]
    codes: NDArray[np.int64]  # [column of groups, row]
    lengths: NDArray[np.float64]  # [score], each effect's padded
    fixed: NDArray[np.float64]  # [fixed term, score]: its coordinates along the directions
    variables: NDArray[np.float64]  # [variable, score]: those of its unit column
    turns: NDArray[np.float64]  # [TO_EQUATIONS and so on, equation, equation]


TO_EQUATIONS, FROM_EQUATIONS, FROM_SLOPES = range(3)


@by_address
class Collapsed(NamedTuple):
    """One chain's scores, and its working arrays. An axis ``score`` is for one effect, unless it says all."""

    effects: Effects
    now: NDArray  # one record of `PROGRESS`
    steps: NDArray[np.float64]  # [effect, of the trajectories or of the spread]
    scores: NDArray[np.float64]  # [equation, all scores]
    rows: NDArray[np.float64]  # [one of the names below, equation, padded row]
    along: NDArray[np.float64]  # [one of the names below, equation, score]
    shrinkage: NDArray[np.float64]  # [score]: the share of a residual along a direction that the effect takes
    columns: NDArray[np.float64]  # [term, padded row]
    probes: NDArray[np.float64]  # [term, score]: its coordinates times the shrinkage
    factors: NDArray[np.float64]  # Cholesky's, of the terms' Gram matrix and of their posterior precision
    solved: NDArray[np.float64]  # [equation, then three spare, term]
    phase: NDArray[np.float64]  # [position, momentum or force; equation; standardised scores, then terms]


MEAN_PREDICTOR, MEAN_SLOPE, RESIDUALS, TRIAL, LEFT, SPARE = range(ROW_ARRAYS := 6)
PROJECTED, TRIAL_SCORES, SPARE_SCORES = range(SCORE_ARRAYS := 3)
GRAM, PRECISION = range(2)


@inner_kernel
def is_summed_out(state: Collapsed) -> bool:
    return state.now[0].effect != NONE


@inner_kernel
def row_weight(state: Collapsed, part: Part) -> float:
    return state.now[0].weight * math.exp(-2 * log_scale(part))


@source_inlined_kernel
def own(state: Collapsed, vector: NDArray) -> NDArray[np.float64]:
    """The part of a vector over all scores that belongs to the effect that is summed out."""
    place = state.effects.layout[state.now[0].effect]
    return vector[place.first : place.end]


@inner_kernel
def add_turned(target: NDArray, factor: float, turn: NDArray, source: NDArray) -> None:
    """For arrays ``[equation, row]``."""
    for one in range(len(turn)):
        for two in range(len(turn)):
            if turn[one, two] * factor:
                add_multiple(target[one], factor * turn[one, two], source[two])


@inner_kernel
def clear_rows(rows: NDArray) -> None:
    for row in rows:
        clear(row)


@inner_kernel
def to_directions(state: Collapsed, rows: NDArray, found: NDArray) -> None:
    """``[equation, row]`` to its coordinates, ``[equation, score]``."""
    effects, place = state.effects, state.effects.layout[state.now[0].effect]
    clear_rows(found)
    if place.is_grouped:
        for equation in range(len(rows)):
            for row, code in enumerate(effects.codes[place.source]):
                found[equation, code] += rows[equation, row] / effects.lengths[place.first + code]
        return
    for score in range(place.count):
        for equation in range(len(rows)):
            found[equation, score] = dot(effects.directions[place.source + score], rows[equation])


@inner_kernel
def to_rows(state: Collapsed, scores: NDArray, found: NDArray) -> None:
    """The effect's values at a spread of 1."""
    effects, place = state.effects, state.effects.layout[state.now[0].effect]
    clear_rows(found)
    if place.is_grouped:
        for equation in range(len(found)):
            for row, code in enumerate(effects.codes[place.source]):
                found[equation, row] = scores[equation, code]
        return
    for score in range(place.count - 1, -1, -1):  # backwards, since `to_directions` leaves those in the cache
        for equation in range(len(found)):
            size = effects.lengths[place.first + score] * scores[equation, score]
            add_multiple(found[equation], size, effects.directions[place.source + score])


@kernel
def sum_out(state: Collapsed, part: Part, effect: int) -> None:
    """Turn to one effect, given the offset and the others."""
    now, turns, residuals = state.now[0], state.effects.turns, state.rows[RESIDUALS]
    now.effect = effect
    if now.seen != effect or len(part.spreads) > 1:
        clear_rows(residuals)
        add_turned(residuals, 1 / now.weight, turns[FROM_SLOPES], state.rows[MEAN_SLOPE])
        add_turned(residuals, 1.0, turns[FROM_EQUATIONS], state.rows[MEAN_PREDICTOR])
        add_turned(residuals, -1.0, turns[FROM_EQUATIONS], part.offset)
        take_residuals(state, part)
        now.seen = effect
    set_shrinkage(state, part)


@inner_kernel
def take_residuals(state: Collapsed, part: Part) -> None:
    """Take the other effects off the working response in ``RESIDUALS``, and project the rest."""
    now, residuals = state.now[0], state.rows[RESIDUALS]
    for other, spread in enumerate(part.spreads):
        add_turned(
            residuals,
            -spread * (other != now.effect),
            state.effects.turns[FROM_EQUATIONS],
            part.effects[other],
        )
    to_directions(state, residuals, state.along[PROJECTED])
    now.squares = 0.0
    for row in residuals:
        now.squares += dot(row, row)


@inner_kernel
def set_shrinkage(state: Collapsed, part: Part) -> None:
    """Take note of the spread and the outcome's scale."""
    now, weight, projected = state.now[0], row_weight(state, part), state.along[PROJECTED]
    ratio, log_volume, volume, left = weight * part.spreads[now.effect] ** 2, 0.0, 1.0, now.squares
    for score, length in enumerate(own(state, state.effects.lengths)):
        precision = 1 + ratio * length * length
        state.shrinkage[score], volume = 1 - 1 / precision, volume * precision
        if volume > 1e100:
            log_volume, volume = log_volume + math.log(volume), 1.0
        for equation in range(len(projected)):
            left -= state.shrinkage[score] * projected[equation, score] ** 2
    log_volume += math.log(volume) + 2 * state.effects.codes.shape[1] * log_scale(part)
    now.base = -0.5 * (weight * left + len(projected) * log_volume)


@source_inlined_kernel
def coordinates(state: Collapsed, part: Part, members: NDArray, term: int) -> NDArray[np.float64]:
    """A term's, along the directions."""
    effects, fixed = state.effects, part.basis.fixed
    return own(state, effects.fixed[term] if term < fixed else effects.variables[members[term - fixed]])


@inner_kernel
def collapsed_score(state: Collapsed, part: Part, members: NDArray) -> float:
    """The stand-in's log marginal likelihood. Minus infinity if the subset is singular."""
    fixed, equations, weight = part.basis.fixed, len(part.precision), row_weight(state, part)
    gram, precision, (log_fixed, log_selected) = (
        state.factors[GRAM],
        state.factors[PRECISION],
        log_variances(part),
    )
    count = state.now[0].terms = fixed + len(members)
    if count > len(state.columns):
        return -np.inf
    for term in range(count):
        vector, along = state.columns[term], coordinates(state, part, members, term)
        if term >= fixed:
            set_multiple(vector, 1.0, column(part.predictors, members[term - fixed], vector))
        probe, ridge = (
            state.probes[term, : len(along)],
            math.exp(-(log_fixed if term < fixed else log_selected)),
        )
        set_product(probe, along, state.shrinkage)
        for other in range(term + 1):
            entry = gram[other, term] = (
                dot(vector, state.columns[other]) if other >= fixed else 1.0 * (other == term)
            )
            precision[other, term] = (weight + ridge) * entry - weight * dot(along, state.probes[other])
        for equation in range(equations):
            product = dot(vector, state.rows[RESIDUALS, equation]) - dot(
                probe, state.along[PROJECTED, equation]
            )
            state.solved[equation, term] = weight * product
    log_volume = cholesky(gram, count) - cholesky(precision, count) - 0.5 * len(members) * log_selected
    total = state.now[0].base + equations * (
        log_volume - (0.5 * fixed * log_fixed if log_fixed < np.inf else 0.0)
    )
    for equation in range(equations):
        solve_transposed(precision, state.solved[equation], count)
    for term in range(count):
        if not gram[term, term] ** 2 * SINGULAR < 1:
            return -np.inf
        for equation in range(equations):
            total += 0.5 * state.solved[equation, term] ** 2
    return total if total < np.inf else -np.inf


@inner_kernel
def add_collapsed_gains(state: Collapsed, part: Part, offered: NDArray, gains: NDArray) -> None:
    """Add what each offered variable would bring to the last `collapsed_score`, where its gain is finite."""
    count, equations, weight = state.now[0].terms, len(part.precision), row_weight(state, part)
    plain, weighted, ridge = (
        state.solved[equations],
        state.solved[equations + 1],
        math.exp(-log_variances(part)[1]),
    )
    for place, variable in enumerate(offered):
        if not gains[place] > -np.inf:
            continue
        unit, along = (
            column(part.predictors, variable, part.room),
            own(state, state.effects.variables[variable]),
        )
        probe = state.along[SPARE_SCORES, 0, : len(along)]
        set_product(probe, along, state.shrinkage)
        for term in range(count):
            plain[term] = dot(unit, state.columns[term]) if term >= part.basis.fixed else 0.0
            weighted[term] = (weight + ridge) * plain[term] - weight * dot(along, state.probes[term])
        solve_transposed(state.factors[GRAM], plain, count)
        solve_transposed(state.factors[PRECISION], weighted, count)
        length, precision, explained = 1.0, weight * (1 - dot(probe, along)) + ridge, 0.0
        for term in range(count):
            length, precision = length - plain[term] ** 2, precision - weighted[term] ** 2
        for equation in range(equations):
            left = weight * (
                dot(unit, state.rows[RESIDUALS, equation]) - dot(probe, state.along[PROJECTED, equation])
            )
            for term in range(count):
                left -= weighted[term] * state.solved[equation, term]
            explained += left * left
        gain = 0.5 * (explained / precision + equations * math.log(ridge * length / precision))
        gains[place] += gain if length > SINGULAR and gain < np.inf else -np.inf
