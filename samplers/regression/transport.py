"""Moves of a random effect together with the coefficients, exact however rough the stand-in is.

Both are standardised by their posterior under the stand-in of `collapsed`, and keep those values while the
subset or the spread changes. What is left to accept is the change in the `gap` between the likelihood and
the stand-in. For normal errors there is none.
"""

import math

import numpy as np
from numpy.typing import NDArray

from bayesieve.kernels.normal import normal_above
from bayesieve.kernels.rows import EXACT, GUIDE
from bayesieve.kernels.runtime.compiled import as_int, inner_kernel, kernel, source_inlined_kernel
from bayesieve.kernels.vectors.algebra import (
    add_multiple,
    add_up,
    dot,
    multiply,
    rotate,
    set_multiple,
    solve,
    solve_transposed,
)
from bayesieve.models.regression.random_effects import LOG_SPREAD_SPREAD
from bayesieve.samplers.acceptance import accept
from bayesieve.samplers.regression.collapsed import (
    FROM_EQUATIONS,
    FROM_SLOPES,
    GRAM,
    LEFT,
    MEAN_PREDICTOR,
    MEAN_SLOPE,
    NONE,
    PRECISION,
    PROJECTED,
    RESIDUALS,
    SPARE,
    SPARE_SCORES,
    TO_EQUATIONS,
    TRIAL,
    TRIAL_SCORES,
    Collapsed,
    add_turned,
    clear_rows,
    collapsed_score,
    coordinates,
    own,
    row_weight,
    set_shrinkage,
    sum_out,
    take_residuals,
    to_directions,
    to_rows,
)
from bayesieve.samplers.regression.part import Part, copy_rows, log_hyperprior, log_likelihood, log_scale

POSITION, MOMENTUM, FORCE = range(3)
TRAJECTORY, SPREAD = range(2)
AIMS = (0.75, 0.4)  # of their acceptance
LONGEST_STEPS = (math.pi / 2, 2.5)
FROM_PRIOR = 0.3  # the share of a spread's proposals, by which it also comes and goes
AFTER_TRADE = 0.3  # the chance that the other moves follow one
GAUSSIAN_MOVES = 10  # of the spread and the scale, which need no likelihood then


@source_inlined_kernel
def _terms(state: Collapsed, kind: int, equation: int) -> NDArray[np.float64]:
    return state.phase[kind, equation, len(state.shrinkage) :]


@inner_kernel
def _set_centres(state: Collapsed, part: Part, members: NDArray, equation: int, centres: NDArray) -> None:
    """The scores' means, given the coefficients in the last row of ``solved``."""
    lengths, coefficients = own(state, state.effects.lengths), state.solved[-1]
    left, pull = centres[: len(lengths)], row_weight(state, part) * part.spreads[state.now[0].effect]
    set_multiple(left, 1.0, state.along[PROJECTED, equation])
    for term in range(state.now[0].terms):
        add_multiple(left, -coefficients[term], coordinates(state, part, members, term))
    for score in range(len(lengths)):
        left[score] *= pull * lengths[score] * (1 - state.shrinkage[score])


@inner_kernel
def _standardise(state: Collapsed, part: Part, members: NDArray) -> None:
    """Set the position to the present state. The last score must be of these members."""
    count, coefficients, fitted = state.now[0].terms, state.solved[-1], state.rows[SPARE]
    clear_rows(fitted)
    clear_rows(state.phase[POSITION])
    add_turned(fitted, 1.0, state.effects.turns[FROM_EQUATIONS], part.fitted)
    for equation in range(len(fitted)):
        for term in range(count):
            coefficients[term] = dot(state.columns[term], fitted[equation])
        solve_transposed(state.factors[GRAM], coefficients, count)
        solve(state.factors[GRAM], coefficients, count)
        position = state.phase[POSITION, equation]
        _set_centres(state, part, members, equation, position)
        for score, value in enumerate(own(state, state.scores[equation])):
            position[score] = (value - position[score]) / math.sqrt(1 - state.shrinkage[score])
        multiply(state.factors[PRECISION], coefficients, count)
        for term in range(count):
            _terms(state, POSITION, equation)[term] = coefficients[term] - state.solved[equation, term]


@inner_kernel
def _place(state: Collapsed, part: Part, members: NDArray) -> None:
    """The inverse of `_standardise`, into ``part.proposed`` and the trial arrays."""
    now, coefficients, spare, turn = (
        state.now[0],
        state.solved[-1],
        state.rows[SPARE],
        state.effects.turns[TO_EQUATIONS],
    )
    clear_rows(spare)
    for equation in range(len(spare)):
        for term in range(now.terms):
            coefficients[term] = state.solved[equation, term] + _terms(state, POSITION, equation)[term]
        solve(state.factors[PRECISION], coefficients, now.terms)
        for term in range(now.terms):
            add_multiple(spare[equation], coefficients[term], state.columns[term])
        scores, position = state.along[TRIAL_SCORES, equation], state.phase[POSITION, equation]
        _set_centres(state, part, members, equation, scores)
        for score in range(state.effects.layout[now.effect].count):
            scores[score] += position[score] * math.sqrt(1 - state.shrinkage[score])
    clear_rows(part.proposed)
    add_turned(part.proposed, 1.0, turn, spare)
    clear_rows(state.rows[TRIAL])
    if part.spreads[now.effect]:
        to_rows(state, state.along[TRIAL_SCORES], spare)
        add_turned(state.rows[TRIAL], 1.0, turn, spare)


@inner_kernel
def commit(state: Collapsed, part: Part) -> None:
    """Go to what was last placed."""
    copy_rows(part.fitted, part.proposed)
    copy_rows(part.effects[state.now[0].effect], state.rows[TRIAL])
    for equation in range(len(part.fitted)):
        set_multiple(own(state, state.scores[equation]), 1.0, state.along[TRIAL_SCORES, equation])


@inner_kernel
def _gap(state: Collapsed, part: Part, fitted: NDArray, values: NDArray) -> float:
    """The log likelihood less the stand-in's, with the effect at these values. Its gradient is left too."""
    if part.now[0].gaussian:
        return 0.0
    effect, weight, left, whole = (
        state.now[0].effect,
        row_weight(state, part),
        state.rows[LEFT],
        state.rows[SPARE],
    )
    copy_rows(whole, fitted)
    for equation in range(len(whole)):
        add_multiple(whole[equation], part.spreads[effect], values[equation])
    copy_rows(left, state.rows[RESIDUALS])
    add_turned(left, -1.0, state.effects.turns[FROM_EQUATIONS], whole)
    total = 0.0
    for equation in range(len(whole)):
        total += 0.5 * weight * dot(left[equation], left[equation])
        set_multiple(left[equation], -weight, left[equation])
        add_multiple(whole[equation], -part.spreads[effect], part.effects[effect, equation])
    total += log_likelihood(part, whole, as_int(EXACT))
    add_turned(left, 1.0, state.effects.turns[FROM_SLOPES], part.rows.gradient)
    return total


@inner_kernel
def _present_gap(state: Collapsed, part: Part) -> float:
    return _gap(state, part, part.fitted, part.effects[state.now[0].effect])


@inner_kernel
def _placed_gap(state: Collapsed, part: Part, members: NDArray) -> float:
    _place(state, part, members)
    return _gap(state, part, part.proposed, state.rows[TRIAL])


@inner_kernel
def _draw(state: Collapsed, kind: int, rng: np.random.Generator) -> None:
    clear_rows(state.phase[kind])
    for equation in range(state.phase.shape[1]):
        for score in range(state.effects.layout[state.now[0].effect].count):
            state.phase[kind, equation, score] = rng.standard_normal()
        for term in range(state.now[0].terms):
            _terms(state, kind, equation)[term] = rng.standard_normal()


@inner_kernel
def carried_ratio(
    state: Collapsed, part: Part, before: NDArray, after: NDArray, shared: int, rng: np.random.Generator
) -> float:
    """Propose the coefficients and the effect for another subset, whose first members are ``shared``."""
    total = -collapsed_score(state, part, before)
    _standardise(state, part, before)
    total += collapsed_score(state, part, after) - _present_gap(state, part)
    if not abs(total) < np.inf:
        return -np.inf
    for equation in range(len(part.fitted)):
        for term in range(part.basis.fixed + shared, state.now[0].terms):
            _terms(state, POSITION, equation)[term] = rng.standard_normal()
    return total + _placed_gap(state, part, after)


@inner_kernel
def _set_force(state: Collapsed, part: Part) -> None:
    """The gradient of the last gap, in the position."""
    now, slopes, along = state.now[0], state.rows[LEFT], state.along[SPARE_SCORES]
    to_directions(state, slopes, along)
    clear_rows(state.phase[FORCE])
    for equation in range(len(slopes)):
        force, lengths = state.phase[FORCE, equation], own(state, state.effects.lengths)
        for score in range(len(lengths)):
            size = part.spreads[now.effect] * lengths[score] * math.sqrt(1 - state.shrinkage[score])
            force[score] = size * along[equation, score]
        force = _terms(state, FORCE, equation)
        for term in range(now.terms):
            taken = dot(state.probes[term, : len(lengths)], along[equation])
            force[term] = dot(state.columns[term], slopes[equation]) - taken
        solve_transposed(state.factors[PRECISION], force, now.terms)


@inner_kernel
def _energy(state: Collapsed) -> float:
    total = 0.0
    for kind in (POSITION, MOMENTUM):
        for vector in state.phase[kind]:
            total += 0.5 * dot(vector, vector)
    return total


@inner_kernel
def _kick(state: Collapsed, time: float) -> None:
    for equation in range(state.phase.shape[1]):
        add_multiple(state.phase[MOMENTUM, equation], time, state.phase[FORCE, equation])


@inner_kernel
def trajectory(state: Collapsed, part: Part, members: NDArray, rng: np.random.Generator) -> bool:
    """Hamiltonian Monte Carlo from the position, which follows the stand-in exactly."""
    now = state.now[0]
    step = state.steps[now.effect, TRAJECTORY] * (0.3 if rng.random() < 0.1 else 0.7 + 0.5 * rng.random())
    _draw(state, as_int(MOMENTUM), rng)
    before, gap = _present_gap(state, part) - _energy(state), 0.0
    _set_force(state, part)
    turn = LONGEST_STEPS[TRAJECTORY] * (1 + rng.random() * part.now[0].separable)
    for _ in range(min(max(round(turn / step), 1), now.leaps)):
        _kick(state, 0.5 * step)
        for equation in range(state.phase.shape[1]):
            rotate(
                state.phase[POSITION, equation],
                state.phase[MOMENTUM, equation],
                math.cos(step),
                math.sin(step),
            )
        gap = _placed_gap(state, part, members)
        _set_force(state, part)
        _kick(state, 0.5 * step)
    is_accepted = accept(gap - _energy(state) - before, rng)
    if is_accepted:
        commit(state, part)
    return is_accepted


@inner_kernel
def _adapt(state: Collapsed, kind: int, is_accepted: bool) -> None:
    now, steps = state.now[0], state.steps[state.now[0].effect]
    if now.tuning:
        factor = math.exp(2 * (is_accepted - AIMS[kind]) / math.sqrt(now.updates + 4))
        steps[kind] = min(max(steps[kind] * factor, 0.003), LONGEST_STEPS[kind])


@inner_kernel
def move_spread(
    state: Collapsed, part: Part, members: NDArray, score: float, rng: np.random.Generator
) -> None:
    """Move the spread while the position stays, and for normal errors their scale too."""
    effect, now, gap = state.now[0].effect, part.now[0], _present_gap(state, part)
    for move in range(GAUSSIAN_MOVES if now.gaussian else state.now[0].spread_moves):
        spread, scale, log_ratio = part.spreads[effect], log_scale(part), -log_hyperprior(part)
        is_drawn = rng.random() < FROM_PRIOR
        is_scaled = now.gaussian and now.scaled and move % 2 == 1 and not is_drawn
        if is_drawn:
            size = math.exp(now.log_unit + scale + LOG_SPREAD_SPREAD * rng.standard_normal())
            part.spreads[effect] = size * (rng.random() < state.effects.presence[effect])
        elif not spread:
            continue
        elif is_scaled:  # its posterior is the wider, the more the effect can make up for it
            step = 8 ** rng.random() / math.sqrt(state.effects.codes.shape[1])
            part.rows.parameters[0] += step * rng.standard_normal()
        else:
            part.spreads[effect] *= math.exp(state.steps[effect, SPREAD] * rng.standard_normal())
        if not (spread or part.spreads[effect]):
            continue
        set_shrinkage(state, part)
        proposed, moved = collapsed_score(state, part, members), 0.0
        if not now.gaussian:
            moved = _placed_gap(state, part, members)
        log_ratio = 0.0 if is_drawn else log_ratio + log_hyperprior(part)
        is_accepted = accept(log_ratio + proposed - score + moved - gap, rng)
        if not is_accepted:
            part.spreads[effect] = spread
            if is_scaled:
                part.rows.parameters[0] = scale
        else:
            score, gap = proposed, moved
            if not now.gaussian:
                commit(state, part)
        if not (is_drawn or is_scaled):
            _adapt(state, as_int(SPREAD), is_accepted)
    set_shrinkage(state, part)
    collapsed_score(state, part, members)


@inner_kernel
def _scale_all(state: Collapsed, part: Part, factor: float) -> None:
    """The utilities, the other effects and a learned c."""
    now = state.now[0]
    set_multiple(state.rows[RESIDUALS, 0], factor, state.rows[RESIDUALS, 0])
    set_multiple(state.along[PROJECTED, 0], factor, state.along[PROJECTED, 0])
    now.squares *= factor**2
    part.now[0].log_c += 2 * math.log(factor) * (part.now[0].log_c_spread > 0)
    for other in range(len(part.spreads)):
        part.spreads[other] *= factor if other != now.effect else 1.0


@inner_kernel
def trade(state: Collapsed, part: Part, members: NDArray, effect: int, rng: np.random.Generator) -> None:
    """Two classes hardly tell an effect from their own noise, so its spread trades against the scale of all.

    Given the utilities the stand-in is exact. They are scaled as the spread changes (Liu and Wu 1999).
    """
    now, rows, weight = state.now[0], state.effects.codes.shape[1], state.now[0].weight
    log_likelihood(part, part.fitted, as_int(EXACT))
    for row in range(rows):
        mean = part.rows.predictor[0, row] * state.effects.turns[FROM_EQUATIONS, 0, 0]
        sign = math.copysign(1.0, part.rows.gradient[0, row])
        state.rows[RESIDUALS, 0, row] = mean + sign * normal_above(-sign * mean, rng)
    now.effect, now.seen, now.weight = effect, NONE, 1.0
    take_residuals(state, part)
    set_shrinkage(state, part)
    score = collapsed_score(state, part, members) + log_hyperprior(part)
    for _ in range(GAUSSIAN_MOVES if score > -np.inf else 0):
        spread, noise = part.spreads[effect], rng.standard_normal()
        proposed, log_back = spread * math.exp(noise * 0.1 ** rng.random()), 0.0
        if rng.random() < FROM_PRIOR:
            proposed = math.exp(LOG_SPREAD_SPREAD * noise) * (rng.random() < state.effects.presence[effect])
            log_back = 0.5 * (
                noise**2 * (proposed > 0) - (math.log(spread) / LOG_SPREAD_SPREAD if spread else 0.0) ** 2
            )
        if proposed == spread:
            continue
        factor, part.spreads[effect] = math.sqrt((1 + proposed**2) / (1 + spread**2)), proposed
        _scale_all(state, part, factor)
        set_shrinkage(state, part)
        moved = collapsed_score(state, part, members) + log_hyperprior(part)
        if accept(moved - score + rows * math.log(factor) + log_back, rng):
            score = moved
        else:
            part.spreads[effect] = spread
            _scale_all(state, part, 1 / factor)
    set_shrinkage(state, part)
    if collapsed_score(state, part, members) > -np.inf:
        _redraw(state, part, members, rng)
    now.weight = weight


@inner_kernel
def _redraw(state: Collapsed, part: Part, members: NDArray, rng: np.random.Generator) -> None:
    """Draw the coefficients and the effect from the stand-in, where that is exact."""
    _draw(state, as_int(POSITION), rng)
    _place(state, part, members)
    commit(state, part)


@kernel
def refit_stand_in(state: Collapsed, part: Part) -> None:
    """Expand the likelihood around the running means of the predictor, its slopes and its curvature."""
    now, turn = state.now[0], state.effects.turns[TO_EQUATIONS]
    if not log_likelihood(part, part.fitted, as_int(GUIDE)) > -np.inf:
        return
    rate, units, curvature = 3 / (now.updates + 3), math.exp(2 * log_scale(part)), 0.0  # it forgets the start
    for one in range(len(turn)):
        for kind, factor, latest in (
            (MEAN_PREDICTOR, 1.0, part.rows.predictor),
            (MEAN_SLOPE, units, part.rows.gradient),
        ):
            set_multiple(state.rows[kind, one], 1 - rate, state.rows[kind, one])
            add_multiple(state.rows[kind, one], rate * factor, latest[one])
        for two in range(one + 1):
            for third in range(len(turn)):
                covariance = turn[one, third] * turn[two, third] * (1 + (one != two))
                curvature += covariance * add_up(part.rows.curvature[one, two])
    curvature = max(units * curvature / (len(turn) * state.effects.codes.shape[1]), 1e-6)
    now.weight += rate * (curvature - now.weight)
    is_present = False
    for spread in part.spreads:
        is_present |= spread > 0
    now.presence += rate * (is_present - now.presence)
    now.updates, now.seen = now.updates + 1, NONE


@inner_kernel
def move_effects(state: Collapsed, part: Part, members: NDArray, rng: np.random.Generator) -> bool:
    """Move each random effect in turn, or none. Returns whether it did."""
    if not (len(part.spreads) and rng.random() < state.now[0].chance):
        return False
    if state.now[0].tuning:
        refit_stand_in(state, part)
    for effect in range(len(part.spreads)):
        if state.now[0].trades:
            trade(state, part, members, effect, rng)
            if rng.random() > AFTER_TRADE:
                continue
        sum_out(state, part, effect)
        score = collapsed_score(state, part, members)
        if score == -np.inf:
            continue
        for scores in state.scores:
            for place in range(0 if part.spreads[effect] else state.effects.layout[effect].count):
                own(state, scores)[place] = rng.standard_normal()
        _standardise(state, part, members)
        move_spread(state, part, members, score, rng)
        if part.now[0].gaussian:
            _redraw(state, part, members, rng)
        elif part.spreads[effect]:
            _adapt(state, as_int(TRAJECTORY), trajectory(state, part, members, rng))
    return True


@inner_kernel
def record_effects(state: Collapsed, part: Part, stored: NDArray) -> None:
    """Write the spreads and the scores at the end of a draw's parameters."""
    at = len(stored)
    for effect in range(len(part.spreads) - 1, -1, -1):
        place = state.effects.layout[effect]
        at -= len(state.scores) * place.count
        for equation in range(len(state.scores)):
            for score in range(place.count):
                stored[at + equation * place.count + score] = state.scores[equation, place.first + score]
    for effect, spread in enumerate(part.spreads):
        stored[at - len(part.spreads) + effect] = spread
