"""A Laplace fit of one subset's coefficients, and importance draws around it.

A fit starts from a fixed predictor, so it is a function of the subset and not of the present coefficients.
"""

import math

import numpy as np
from numpy.typing import NDArray

from bayesieve.kernels.rows import EXACT, GUIDE
from bayesieve.kernels.runtime.compiled import as_int, inner_kernel
from bayesieve.kernels.vectors.algebra import (
    add_multiple,
    cholesky,
    clear,
    dot,
    multiply,
    set_multiple,
    set_product,
    solve,
    solve_transposed,
)
from bayesieve.kernels.vectors.doubles import EIGHT
from bayesieve.samplers.acceptance import accept
from bayesieve.samplers.regression.basis import refactor
from bayesieve.samplers.regression.part import (
    MODE,
    MOMENTUM,
    NOISE,
    POINT,
    STEP,
    Part,
    coefficient_count,
    expand,
    log_likelihood,
    log_prior,
    log_variances,
    project,
    set_slopes,
    squares,
)

# The nats that one more Newton step may still gain: in a fit that scores a subset, and one that shapes draws
ROUGH, FINE = 0.5, 0.003
MOST_STEPS = 60
# Where classes are nearly separable, the posterior reaches outwards from its mode. The importance draws then
# centre beyond it by up to this share of it, and spread wider by this factor. Both bear on speed alone.
SKEW, WIDENING = 0.6, 1.1
# The likelihood of a rare variable may be flat on its outer side, and the posterior as wide as the prior.
# That shows in how little it has fallen some standard deviations out. A share of the draws is then that wide.
PROBE, FLAT_FALL, TAIL_SHARE, LONGEST_TAIL = 4.0, 3.5, 0.5, 30.0


@inner_kernel
def padded_count(part: Part) -> int:
    """How much of each of ``part.vectors`` is in use. It clears what lies past the coefficients in that."""
    count = coefficient_count(part)
    part.vectors[:, count : count + -count % EIGHT] = 0.0
    return count + -count % EIGHT


@inner_kernel
def log_posterior(part: Part, coefficients: NDArray, request: int) -> float:
    """Prior times likelihood. The predictor is left in ``part.proposed``."""
    expand(part.basis, coefficients, part.proposed)
    return log_likelihood(part, part.proposed, request) + log_prior(part, squares(part, coefficients))


@inner_kernel
def _set_curvature(part: Part) -> None:
    q, equations, (log_fixed, log_selected) = part.basis.q, len(part.precision), log_variances(part)
    fixed, selected = math.exp(-log_fixed), math.exp(-log_selected)
    for term in range(part.basis.size[0]):
        ridge = fixed if term < part.basis.fixed else selected
        for one in range(equations):
            for two in range(one + 1):
                set_product(part.room, part.rows.curvature[one, two], q[term])
                for other in range(term + 1):
                    entry = dot(part.room, q[other]) + ridge * part.precision[one, two] * (other == term)
                    part.factor[other * equations + two, term * equations + one] = entry
                    part.factor[other * equations + one, term * equations + two] = entry


@inner_kernel
def fit(part: Part, tolerance: float) -> float:
    """Find the mode by Newton's method, and return the approximate log marginal likelihood."""
    end = padded_count(part)
    mode, point, step = part.vectors[MODE, :end], part.vectors[POINT, :end], part.vectors[STEP, :end]
    now, count, best, gain = part.now[0], coefficient_count(part), -np.inf, 0.0
    project(part.basis, part.typical, mode)
    set_multiple(step, 1.0, mode)
    for _ in range(MOST_STEPS):
        value = log_posterior(part, mode, as_int(GUIDE))
        if not value > best - ROUGH:  # overshot: go half of the way back
            set_multiple(step, 0.5, step)
            add_multiple(mode, -1.0, step)
            continue
        set_multiple(point, 1.0, mode)
        set_slopes(part, point, step)
        _set_curvature(part)
        now.half_log_curvature = cholesky(part.factor, count)
        solve_transposed(part.factor, step, count)
        best, gain = value, 0.5 * dot(step, step)
        solve(part.factor, step, count)
        add_multiple(mode, 1.0, step)
        if not gain > tolerance or now.gaussian:
            break
    found = best + (gain if now.gaussian else min(gain, ROUGH)) - now.half_log_curvature
    return found if found < np.inf else -np.inf


@inner_kernel
def fine(part: Part) -> float:
    """The tolerance of a fit that shapes draws. With several equations the derivatives are too rough."""
    return FINE if len(part.precision) == 1 else ROUGH


@inner_kernel
def fit_anew(part: Part, members: NDArray) -> float:
    """`fit` on a basis of these variables in this order. Minus infinity if they are singular."""
    return fit(part, fine(part)) if refactor(part.basis, part.predictors, members) else -np.inf


@inner_kernel
def _find_tails(part: Part, kept: int, tails: NDArray) -> None:
    """Turn the standardised mode in ``tails`` into the signed reach of each coefficient's tail, or zero."""
    mode, probe, count = (
        part.vectors[MODE, : len(tails)],
        part.vectors[STEP, : len(tails)],
        coefficient_count(part),
    )
    spread, peak = math.exp(0.5 * log_variances(part)[1]) / math.sqrt(part.precision[0, 0]), np.nan
    may_have = len(part.precision) == 1 and not part.now[0].gaussian
    for place in range(count):
        outwards, reach = math.copysign(1.0, tails[place]), spread / part.factor[place, place]
        tails[place] = 0.0
        if may_have and place >= max(kept, part.basis.fixed) and reach < LONGEST_TAIL:
            peak = log_posterior(part, mode, as_int(GUIDE)) if math.isnan(peak) else peak
            clear(probe)
            probe[place] = PROBE * outwards
            solve(part.factor, probe, count)
            add_multiple(probe, 1.0, mode)
            fall = peak - log_posterior(part, probe, as_int(GUIDE)) - 0.5 * (PROBE / reach) ** 2
            tails[place] = outwards * reach * (fall < FLAT_FALL and reach > 2)


@inner_kernel
def _log_chance(noise: NDArray, tails: NDArray, widening: float) -> float:
    """The density of standardised coefficients under the importance draws, over its peak without tails."""
    total = -0.5 * dot(noise, noise) / widening**2
    for place, reach in enumerate(tails):
        if reach:
            in_tail = (
                math.log(2 * TAIL_SHARE * widening / abs(reach)) if noise[place] * reach > 0 else -np.inf
            )
            in_tail += 0.5 * noise[place] ** 2 * (widening**-2 - reach**-2)
            total += np.logaddexp(math.log(1 - TAIL_SHARE), in_tail)
    return total


@inner_kernel
def log_weight(part: Part, own: bool, kept: int, tries: int, rng: np.random.Generator) -> float:
    """Estimate the marginal likelihood without bias, by importance draws around the last fit.

    With ``own``, the present coefficients stand in for the first draw. Otherwise one draw is chosen by its
    weight, and its predictor is left in ``part.proposed``. All draws share their first ``kept``
    standardised coordinates with the last call that had ``own``, so that what the Gaussian gets wrong about
    the terms that two subsets share cancels from their ratio.
    """
    end = padded_count(part)
    mode, draw, noise = part.vectors[MODE, :end], part.vectors[STEP, :end], part.vectors[NOISE, :end]
    chosen, count, outwards, widening = part.vectors[POINT, :end], coefficient_count(part), 1.0, 1.0
    tails = part.vectors[MOMENTUM, :end]
    set_multiple(tails, 1.0, mode)
    multiply(part.factor, tails, count)
    if part.now[0].separable:
        outwards, widening = 1 + SKEW * count / (count + dot(tails, tails)), WIDENING
    _find_tails(part, kept, tails)
    total, guide = -np.inf, 0.0
    for attempt in range(tries if kept < count else 1):
        if own and attempt == 0:
            project(part.basis, part.fitted, noise)
            add_multiple(noise, -outwards, mode)
            multiply(part.factor, noise, count)
        else:
            for place in range(kept, count):
                is_far, value = tails[place] != 0 and rng.random() < TAIL_SHARE, rng.standard_normal()
                noise[place] = tails[place] * abs(value) if is_far else widening * value
        set_multiple(draw, 1.0, noise)
        solve(part.factor, draw, count)
        add_multiple(draw, outwards, mode)
        value = log_posterior(part, draw, as_int(GUIDE))
        weight = value - _log_chance(noise, tails, widening)
        total = np.logaddexp(total, weight)
        if attempt == 0 or (not own and accept(weight - total, rng)):
            guide = value
            set_multiple(chosen, 1.0, draw)
    total += count * math.log(widening) - part.now[0].half_log_curvature - math.log(attempt + 1)
    if len(part.precision) > 1:  # only then is the guide rough
        return total + log_posterior(part, chosen, as_int(EXACT)) - guide
    expand(part.basis, chosen, part.proposed)
    return total
