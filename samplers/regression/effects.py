"""Lay a family's random effects out for the kernels."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from bayesieve.data.memory import require_memory
from bayesieve.kernels.vectors.aligned import aligned_zeros, padded
from bayesieve.models.regression.family import RegressionFamily
from bayesieve.models.regression.random_effects import Groups
from bayesieve.samplers.regression.collapsed import (
    LAYOUT,
    NONE,
    PROGRESS,
    ROW_ARRAYS,
    SCORE_ARRAYS,
    Collapsed,
    Effects,
)
from bayesieve.samplers.regression.part import Part
from bayesieve.samplers.regression.transport import refit_stand_in

FIRST_STEPS = (0.5, 0.5)


def new_effects(family: RegressionFamily, slots: int | None = None) -> Effects:
    """With the coordinates of the design's columns, or else with room for those of so many others."""
    effects, design, turn = family.random_effects, family.design, family.equation_factor
    layout, codes, dense = np.zeros(len(effects), LAYOUT), list[NDArray](), 0
    layout["count"] = [len(each.lengths) for each in effects]
    layout["end"] = np.cumsum([padded(count) for count in layout["count"]])
    layout["first"][1:], total = layout["end"][:-1], int(layout["end"].max(initial=0))
    count = len(family.names) if slots is None else slots
    require_memory(16.0 * total * count, "The random effects", "Use fewer columns, or fewer groups.")
    directions = aligned_zeros(
        sum(len(each.lengths) for each in effects if not isinstance(each, Groups)), design.rows
    )
    lengths, fixed, variables = (
        aligned_zeros(total),
        aligned_zeros(design.fixed, total),
        aligned_zeros(count, total),
    )
    for place, effect in zip(layout, effects, strict=True):
        own = slice(place["first"], place["first"] + place["count"])
        lengths[own], fixed[:, own] = effect.lengths, design.basis @ effect.directions.T
        if slots is None:
            variables[:, own] = design.training_table.project(effect.directions).T
        if isinstance(effect, Groups):
            place["is_grouped"], place["source"] = True, len(codes)
            codes.append(effect.codes)
        else:
            place["source"], dense = dense, dense + place["count"]
            directions[place["source"] : dense, : design.rows] = effect.directions
    presence = np.array(
        [expit(family.background_log_odds) if each.may_vanish else 1.0 for each in effects], float
    )
    by_row, turns = (
        np.array(codes, np.int64).reshape(-1, design.rows),
        np.array([turn, np.linalg.inv(turn), turn.T]),
    )
    return Effects(layout, presence, directions, by_row, lengths, fixed, variables, turns)


def new_collapsed(effects: Effects, part: Part) -> Collapsed:
    """Start a part's effects at zero, and the stand-in at its typical fit."""
    count, equations, now = len(effects.layout), len(part.precision), np.zeros(1, PROGRESS)
    terms, rows = part.basis.q.shape if count else (0, 0)
    scores = int(effects.layout["count"].max(initial=0))
    now["effect"] = now["seen"] = now["referenced"] = NONE
    state = Collapsed(
        effects,
        now,
        np.tile(FIRST_STEPS, (count, 1)),
        aligned_zeros(equations, len(effects.lengths)),
        aligned_zeros(ROW_ARRAYS, equations, rows),
        aligned_zeros(SCORE_ARRAYS, equations, scores),
        aligned_zeros(scores),
        aligned_zeros(terms, rows),
        aligned_zeros(terms, scores),
        aligned_zeros(2, terms, terms),
        aligned_zeros(equations + 3, terms),
        aligned_zeros(3, equations, padded(scores) + terms),
    )
    if count:
        state.columns[: part.basis.fixed], part.fitted[:] = part.predictors.basis, part.typical
        refit_stand_in(state, part)
        now["presence"], part.spreads[:] = 1.0, typical_spread(part) * (effects.presence == 1)
    return state


def typical_spread(part: Part) -> NDArray[np.float64]:
    """The median a priori."""
    now = part.now[0]
    return np.exp(now["log_unit"] + (part.rows.parameters[0] if now["scaled"] else 0.0))
