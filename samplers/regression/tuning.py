"""How often each move is made, and how boldly. Costs are in operations of about a nanosecond."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesieve.samplers.regression.collapsed import Collapsed
from bayesieve.samplers.regression.cycle import (
    HAMILTONIAN,
    PARAMETERS,
    QUARTER_TURN,
    STRETCH,
    WITHIN,
    Schedule,
)
from bayesieve.samplers.regression.excursion import EXCURSION
from bayesieve.samplers.regression.part import Part
from bayesieve.samplers.regression.walk import Likelihood

QUADRATIC, REDRAWING, KEEPING, COLLAPSED, REFERENCE = range(KINDS := 5)  # of excursion; see `new_schedule`
LAPLACE_STEPS = 12  # enough to renew a few variables, and to outweigh the cost of the excursion's two ends
MOST_QUADRATIC_STEPS = 200
MOST_LEAPS = 10
FEWEST_EFFECT_LEAPS, MOST_EFFECT_LEAPS = 5, 30
RARE = 0.1  # of the draws
DRAW_COST = 1.0e6  # what each kind of move may take of one draw
SPARE_COST = 2e6  # of all the cycles behind one of the usual draws, for one equation
MOST_SPARE_EFFORT = 32
# The acceptance that step sizes aim at, by kind of move. These are the usual optima.
AIMS = np.array([0.75, 0.3, 0.4])


class Shape(NamedTuple):
    """What the cost of one likelihood's moves depends on."""

    rows: int
    variables: int
    equations: int
    terms: float  # in the design, on average
    scores: int = 0  # of the largest random effect
    effect_cost: float = 0.0  # of taking all random effects' scores to the rows
    presence: float = 0.0  # the share of the draws with some random effect
    has_reference: bool = False

    @property
    def list_length(self) -> int:
        """Enough candidates that screening them costs about as much as the fits of an exchange."""
        return max(min(max(8 + 40 * self.equations, self.variables // 128), self.variables), 1)

    @property
    def screen_cost(self) -> float:
        return 1000 + self.list_length * (15 + 0.7 * self._dot_cost * (self.terms + self.equations + 2))

    @property
    def fit_cost(self) -> float:
        blocks, count = self.equations * (self.equations + 1) / 2, self.equations * self.terms
        dots = blocks * self.terms * (self.terms + 3) / 2 + 2 * count
        return 2.5 * (self._dot_cost * dots + 2.5 * self.rows * (self.equations + 1) + count**3 / 20)

    @property
    def likelihood_cost(self) -> float:
        rows = self.rows * (5 if self.equations == 1 else 100 + 30 * self.equations)
        return rows + 2 * self.terms * self.equations * self._dot_cost

    @property
    def quadratic_cost(self) -> float:
        return 600 + self.list_length * self.terms * (1 + self.terms / 12)

    @property
    def collapsed_cost(self) -> float:
        """Of an exchange."""
        products = self.list_length * (self.terms + self.equations + 2) + 1.5 * self.terms**2
        return (
            1000
            + products * (self._dot_cost + 4 + self.scores / 12)
            + self.list_length * (30 + self.terms**2)
        )

    @property
    def _dot_cost(self) -> float:
        return 4 + self.rows / 12


def shape_of(likelihood: Likelihood, variables: int, size: float) -> Shape:
    """With so many candidates, of which ``size`` are in on average."""
    part, effects, now = likelihood.part, likelihood.collapsed.effects, likelihood.collapsed.now[0]
    rows, equations = effects.codes.shape[1], len(part.precision)
    cost = equations * (effects.directions.size / 4 + 2 * effects.codes.size)
    presence = now["presence"] if len(part.spreads) else 0.0
    return Shape(
        rows,
        variables,
        equations,
        part.basis.fixed + size,
        effects.layout["count"].max(initial=0),
        cost,
        presence,
        now["referenced"] >= 0,
    )


def new_schedule(parts: Sequence[Part], spreads: Sequence[NDArray], room: int) -> Schedule:
    """With first guesses of the step sizes. `plan` sets the rest."""
    excursions, within = np.zeros(KINDS, EXCURSION), np.zeros((len(parts), 3), WITHIN)
    excursions["checked"] = excursions["quadratic"][[QUADRATIC, REFERENCE]] = True
    excursions["keeps"][[QUADRATIC, KEEPING]] = excursions["collapsed"][[COLLAPSED, REFERENCE]] = True
    excursions["sparse"][:COLLAPSED] = all(part.now[0]["gaussian"] for part in parts)
    for kinds, part in zip(within, parts, strict=True):
        kinds["step"][HAMILTONIAN] = QUARTER_TURN / (2 if part.now[0]["separable"] else 1)
        kinds["step"][PARAMETERS] = 2.4 / max(len(part.rows.parameters), 1) ** 0.5
        kinds["step"][STRETCH] = 0.3
    return Schedule(excursions, within, np.ones(len(parts)), tuple(spreads), np.zeros(room, np.int64))


def adapt(schedule: Schedule) -> None:
    """Move each step size towards its aim, and let older excursions count for less."""
    within, excursions = schedule.within, schedule.excursions
    miss = (within["accepted"] - AIMS * within["proposed"]) / (within["proposed"] + 5)
    within["step"] *= np.exp(2 * miss)
    within["step"][:, HAMILTONIAN] = within["step"][:, HAMILTONIAN].clip(0.01, QUARTER_TURN)
    within["proposed"] = within["accepted"] = 0
    excursions["proposed"] *= 0.8
    excursions["accepted"] *= 0.8


def plan(schedule: Schedule, parts: Sequence[Part], shapes: Sequence[Shape], loose: float) -> float:
    """Share a draw's work among the moves. Returns the multiple of a usual run that is worth its cost.

    ``loose`` is about how many of the variables that are in might be otherwise.
    """
    for kinds, part, shape, place in zip(schedule.within, parts, shapes, range(len(parts)), strict=True):
        affordable = max(int(DRAW_COST / shape.likelihood_cost), 1)
        kinds["count"][HAMILTONIAN] = min(MOST_LEAPS, max(affordable, 3))
        kinds["count"][PARAMETERS] = min(2 * len(part.rows.parameters), max(affordable // 2, 2))
        kinds["count"][STRETCH] = part.now[0]["separable"] and kinds["step"][STRETCH] > 0.05
        cost = (shape.fit_cost + 3 * shape.likelihood_cost) / shape.equations**2
        schedule.within_chance[place] = np.clip(0.15 * DRAW_COST / cost, 0.4, 1)
    spare = _plan_excursions(schedule.excursions, parts, shapes, loose)
    if not any(shape.scores for shape in shapes):
        return spare
    _plan_collapsed(schedule.excursions, shapes, loose, all(part.now[0]["gaussian"] for part in parts))
    return spare if max(shape.presence for shape in shapes) < RARE else 0.0


def plan_effects(collapsed: Collapsed, shape: Shape) -> None:
    """Move the random effects as often as they can afford, and seldom if they are seldom present."""
    now, cost = collapsed.now[0], shape.effect_cost + shape.likelihood_cost + shape.fit_cost
    now["chance"] = 1.0 if shape.presence >= RARE else np.clip(0.02 * DRAW_COST / cost, RARE, 1)
    now["leaps"] = np.clip(DRAW_COST / cost, FEWEST_EFFECT_LEAPS, MOST_EFFECT_LEAPS)
    now["spread_moves"] = np.clip(0.3 * DRAW_COST / cost, 2, 6)


def _plan_collapsed(kinds: NDArray, shapes: Sequence[Shape], loose: float, is_gaussian: bool) -> None:
    """Walks are as long as their ends are accepted, and as many as it takes to renew the loose variables."""
    ends = sum(shape.effect_cost + 2 * shape.likelihood_cost for shape in shapes)
    rates, most = (kinds["accepted"] + 1) / (kinds["proposed"] + 2), max(DRAW_COST / ends, 2)
    steps = int(
        np.clip(2 * DRAW_COST / sum(shape.collapsed_cost for shape in shapes), 6, max(4 * (loose + 1), 24))
    )
    kinds["steps"][COLLAPSED] = steps if is_gaussian else np.clip(2 + 16 * rates[COLLAPSED] ** 2, 2, steps)
    kinds["chance"][COLLAPSED] = (
        min(steps / kinds["steps"][COLLAPSED], most) * np.clip(2 * rates[COLLAPSED], 0.2, 1) ** 2
    )
    if max(shape.presence for shape in shapes) < 1 - RARE:  # the cheaper moves work while it is absent
        kinds["chance"][COLLAPSED] *= 0.4
    if any(shape.has_reference for shape in shapes) and all(shape.equations == 1 for shape in shapes):
        trust = np.clip((rates[REFERENCE] - 0.1) / 0.4, 0, 1)
        kinds["steps"][REFERENCE] = min(4 + trust**2 * 8 * (loose + 1), MOST_QUADRATIC_STEPS)
        kinds["chance"][REFERENCE] = max(trust, 0.25) * 2
        kinds["chance"][COLLAPSED] *= 1 - 0.9 * trust
    kinds["chance"] *= shapes[0].variables > 0


def _plan_excursions(kinds: NDArray, parts: Sequence[Part], shapes: Sequence[Shape], loose: float) -> float:
    fit, screen, likelihood, quadratic = (
        sum(getattr(shape, f"{name}_cost") for shape in shapes)
        for name in ("fit", "screen", "likelihood", "quadratic")
    )
    variables, rates = shapes[0].variables, (kinds["accepted"] + 1) / (kinds["proposed"] + 2)
    has_quadratic = all(shape.equations == 1 for shape in shapes)
    # From 0 where the quadratic score is no use, to 1 where most of its walks are accepted
    trust = float(np.clip((rates[QUADRATIC] - 0.3) / 0.25, 0, 1)) * has_quadratic
    is_gaussian = all(part.now[0]["gaussian"] for part in parts)
    kinds["steps"][QUADRATIC] = min(
        4 + trust * max(3 * (loose + 1), 2 * fit / quadratic), MOST_QUADRATIC_STEPS
    )
    kinds["chance"][QUADRATIC] = max(trust, 0.15) * has_quadratic
    steps = min(LAPLACE_STEPS, 4 + variables // 4)
    kinds["steps"][[REDRAWING, KEEPING]], kinds["tries"] = steps, (1, 8, 6, 6, 1)
    cost = steps * (1.8 * fit + screen) + 4 * fit + 2 * likelihood
    chance = np.clip(1.5 * DRAW_COST / cost, 0.2 * (1 - has_quadratic), 1)
    chance *= 1 - (0.98 if is_gaussian else 0.85) * trust
    share = np.clip(rates[REDRAWING] ** 4 / (rates[[REDRAWING, KEEPING]] ** 4).sum(), 0.25, 0.75)
    kinds["chance"][[REDRAWING, KEEPING]] = chance * share, chance * (1 - share)
    kinds["chance"][[COLLAPSED, REFERENCE]] = 0
    kinds["chance"] *= variables > 0
    affordable = SPARE_COST * (1 if has_quadratic else 3) / (chance * cost + fit + 3 * likelihood)
    if affordable < 2 or (trust > 0.5 and variables > 32):
        return 0.0
    return float(min(variables / 32, affordable, MOST_SPARE_EFFORT))
