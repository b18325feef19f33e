"""A model's PyMC steps as one chain, which can be paused, judged and continued."""

import copy
import dataclasses
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pymc as pm
from numpy.typing import NDArray
from pymc.step_methods.compound import BlockedStep

from bayesieve.samplers.chain import Chain, Draws, Target
from bayesieve.samplers.pymc.steps import SieveStep

type Point = dict[str, NDArray]
type Report = list[dict[str, Any]]  # the statistics of each step

_ARVIZ_NAMES = {
    "model_logp": "lp",
    "mean_tree_accept": "acceptance_rate",
    "depth": "tree_depth",
    "tree_size": "n_steps",
}
_STATISTIC = "statistic::"  # no variable's name can start so, unless a model is named for it


class StepChain(Chain):
    """All variables and statistics travel as the ``latent`` of its draws, which `split` takes apart.

    PyMC's steps are costly to build, so chains that take turns share them, each with its own state.
    """

    def __init__(
        self,
        steps: Sequence[BlockedStep],
        record: Callable[[Point], Point],
        start: Point,
        tuning_draws: int,
        rng: np.random.Generator,
    ) -> None:
        self.steps, self.record, self.point = [_own(step) for step in steps], record, start
        for step, own_rng in zip(self.steps, rng.spawn(len(steps)), strict=True):
            step.setup_chain(own_rng, tuning_draws, 0)
        self.states = [step.sampling_state for step in self.steps]

    def tune(self, count: int, progress: float) -> Draws:
        return self._advance(1, count, tuning=True)  # only the last is worth recording

    def draw(self, count: int, thin: int = 1) -> Draws:
        return self._advance(count, thin, tuning=False)

    def retarget(self, target: Target, indicators: NDArray[np.int8]) -> None:
        raise NotImplementedError("These steps cover the whole model.")

    def _advance(self, count: int, thin: int, tuning: bool) -> Draws:
        for step, state in zip(self.steps, self.states, strict=True):
            step.sampling_state = state
            if not tuning:
                step.stop_tuning()
        rows, reports = [], []
        for _ in range(count):
            reports.append(self._sweeps(thin))
            rows.append(self.record(self.point))
        self.states = [step.sampling_state for step in self.steps]
        columns = {name: np.array([row[name] for row in rows]) for name in rows[0]}
        return Draws(np.empty((count, 0), np.int8), np.zeros(count), columns | self._statistics(reports))

    def _sweeps(self, count: int) -> Report:
        """Run all steps so many times, and report on the last. A divergence in any of them counts."""
        diverged: set[int] = set()
        for _ in range(count):
            report: Report = []
            for step in self.steps:
                self.point, reported = step.step(self.point)
                report += reported
            diverged.update(place for place, each in enumerate(report) if each.get("diverging"))
        for place in diverged:
            report[place]["diverging"] = True
        return report

    def _statistics(self, reports: list[Report]) -> Point:
        """The steps' numbers, named as by `pm.sample`. A name that several steps use gets an axis."""
        found = defaultdict(list)
        for place, kinds in enumerate(kinds for step in self.steps for kinds in step.stats_dtypes):
            for name in reports[0][place]:
                is_stale = name == "model_logp" and place < len(reports[0]) - 1
                if np.dtype(kind := kinds.get(name, object)).kind in "biuf" and not is_stale:
                    column = np.array([report[place][name] for report in reports], kind)
                    found[_STATISTIC + _ARVIZ_NAMES.get(name, name)].append(column)
        return {name: each[0] if len(each) == 1 else np.stack(each, axis=1) for name, each in found.items()}


def split(draws: Draws) -> tuple[Point, Point]:
    """The variables and the statistics in the draws of a `StepChain`."""
    variables = {name: values for name, values in draws.latent.items() if not name.startswith(_STATISTIC)}
    others = {name: values for name, values in draws.latent.items() if name not in variables}
    return variables, {name.removeprefix(_STATISTIC): values for name, values in others.items()}


def recorder(model: pm.Model) -> Callable[[Point], Point]:
    """From a point to the values of the free variables and Deterministics."""
    names = {variable.name for variable in model.unobserved_RVs}
    outputs = [variable for variable in model.unobserved_value_vars if variable.name in names]
    evaluate = model.compile_fn(outputs, inputs=model.value_vars, on_unused_input="ignore")
    return lambda point: {each.name: value for each, value in zip(outputs, evaluate(point), strict=True)}


def _own(step: BlockedStep) -> BlockedStep:
    """A step that another chain's turn can't disturb."""
    if isinstance(step, SieveStep):
        return copy.copy(step)  # it shares the screen, and begins a chain of its own
    return step if dataclasses.fields(step.sampling_state) else copy.deepcopy(step)
