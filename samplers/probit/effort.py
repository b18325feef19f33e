"""How much work one draw of a probit chain is given. Costs are in operations of about a nanosecond."""

from typing import NamedTuple

from bayesieve.samplers.probit.cycle import Plan

SUMMED_STEPS = 12  # enough to renew a few genes, and to outweigh the cost of the excursion's two ends
MOST_DRAW_COST = 1.5e6
SPARE_COST = 3.6e6  # of all the cycles behind one of the usual draws, for two classes
MOST_SPARE_EFFORT = 32


class Shape(NamedTuple):
    """What the cost of the moves depends on."""

    rows: int
    variables: int
    regressions: int
    terms: float  # in the design, on average

    @property
    def list_length(self) -> int:
        """Enough candidates that screening them costs about as much as the fits of an exchange."""
        return max(min(max(8 + 40 * self.regressions, self.variables // 128), self.variables), 1)

    @property
    def screen_cost(self) -> float:
        return 1000 + self.list_length * (15 + 0.7 * self._dot_cost * (self.terms + self.regressions + 2))

    @property
    def fit_cost(self) -> float:
        blocks, parameters = self.regressions * (self.regressions + 1) / 2, self.regressions * self.terms
        dots = blocks * self.terms * (self.terms + 3) / 2 + 2 * parameters
        return 2.5 * (self._dot_cost * dots + 2.5 * self.rows * (self.regressions + 1) + parameters**3 / 20)

    @property
    def likelihood_cost(self) -> float:
        return self.rows * (15 if self.regressions == 1 else 130 * self.regressions)

    @property
    def _dot_cost(self) -> float:
        return 4 + self.rows / 12


def plan_for(shape: Shape) -> tuple[Plan, int]:
    """The moves of a cycle, and the multiple of a usual run that is still cheap.

    Excursions are made rarer where the variables are few, and where one would cost too much.
    """
    steps = min(SUMMED_STEPS, 2 + shape.variables // 4)
    excursion = (
        steps * (1.8 * shape.fit_cost + shape.screen_cost) + 4 * shape.fit_cost + 2 * shape.likelihood_cost
    )
    chance = min(1.0, max(shape.variables / 64, 0.15), MOST_DRAW_COST / excursion)
    plan = Plan(given=1 if chance > 0.5 else 3, summed=steps, tries=min(steps, 8), chance=float(chance))
    cost = chance * excursion + plan.given * shape.screen_cost
    affordable = SPARE_COST * (1 if shape.regressions == 1 else 3) / cost
    return plan, int(max(min(MOST_SPARE_EFFORT, shape.variables / 32, affordable), 1))
