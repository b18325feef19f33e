"""How much the answer depends on the prior's settings."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm

from bayesieve.data.errors import InputError
from bayesieve.diagnostics.answers.inclusion import probabilities
from bayesieve.diagnostics.convergence.check import check
from bayesieve.diagnostics.fit import Fit
from bayesieve.workflows.executor import Executor
from bayesieve.workflows.fitting.sample import sample

SHOWN = 10


@dataclass(frozen=True, repr=False)
class Sensitivity:
    """The result of `sensitivity`.

    Attributes
    ----------
    probability, mcse
        A row for each variable or edge, by its highest probability, and a column for each setting.
    settings
        A row for each of those columns: its keywords, and whether its fit ``converged``.
    """

    probability: pd.DataFrame
    mcse: pd.DataFrame
    settings: pd.DataFrame

    @property
    def correlation(self) -> pd.DataFrame:
        """Between the settings' probabilities, over all variables: Table 3 of Mukherjee et al. (2009)."""
        return self.probability.corr()

    @property
    def spread(self) -> pd.Series:
        """How far each probability moves over the grid, the furthest first."""
        moved = self.probability.max(axis=1) - self.probability.min(axis=1)
        return moved.sort_values(ascending=False, kind="stable").rename("spread")

    def __repr__(self) -> str:
        lines = [
            f"Over {len(self.settings)} settings, {self.spread.index[0]!r} moves most, by "
            f"{self.spread.iloc[0]:.2f}. The least correlation is {self.correlation.min(axis=None):.2f}.",
            self.probability.head(SHOWN).T.to_string(float_format="{:.2f}".format),
        ]
        if failed := self.settings.index[~self.settings["converged"]].tolist():
            lines.append(f"These fits ran out of time before they converged: {'; '.join(failed)}.")
        return "\n".join(lines)


def sensitivity(
    build: Callable[..., pm.Model],
    grid: Mapping[str, Sequence] | Sequence[Mapping[str, Any]],
    *,
    random_seed: int | np.random.Generator | None = None,
    n_jobs: int | None = None,
    scheduler: Any = None,
    var_name: str | None = None,
    **options: Any,
) -> Sensitivity:
    """Refit over a grid of settings, and tabulate how the inclusion probabilities move.

    Parameters
    ----------
    build
        Takes one setting's keywords and returns a model.
    grid
        A list of values for each keyword, of which all combinations are fitted; or a list of dicts.
    random_seed, n_jobs, scheduler, var_name
        As in `cross_validate`.
    **options
        For `bs.sample`, such as ``precision``.

    Examples
    --------
    >>> from functools import partial
    >>> X = np.random.default_rng(0).integers(2, size=(60, 8))
    >>> build = partial(bs.boolean_model, X, X[:, 0] ^ X[:, 1])
    >>> result = bs.sensitivity(build, {"expected_size": [1, 4], "alpha": [0.3, 0.9]})
    >>> result.probability.shape
    (8, 4)
    """
    settings = _settings(grid)
    seeds = np.random.default_rng(random_seed).integers(2**31, size=len(settings)).tolist()
    executor = Executor(n_jobs, scheduler)
    work = partial(_fit, build, var_name, {"cores": executor.cores_per_task} | options)
    tables, converged = zip(*executor.map(work, list(zip(settings, seeds, strict=True))), strict=True)
    labels = pd.Index(_labels(settings), name="setting")
    probability, mcse = (
        pd.concat([table[column] for table in tables], axis=1, keys=labels, sort=False)
        for column in ("probability", "mcse")
    )
    order = np.argsort(-probability.max(axis=1).to_numpy(), kind="stable")
    described = pd.DataFrame(settings, index=labels).assign(converged=converged)
    return Sensitivity(probability.iloc[order], mcse.iloc[order], described)


def _fit(
    build: Callable, var_name: str | None, options: dict, task: tuple[dict, int]
) -> tuple[pd.DataFrame, bool]:
    setting, seed = task
    if not isinstance(model := build(**setting), pm.Model):
        raise InputError(f"`build` must return a pm.Model, not a {type(model).__name__}.")
    trace = sample(model, random_seed=seed, **options)
    if trace["posterior"].attrs.get("interrupted"):
        raise KeyboardInterrupt
    return probabilities(Fit(trace, var_name)), bool(check(trace, var_name))


def _settings(grid: Any) -> list[dict[str, Any]]:
    if isinstance(grid, Mapping):
        for name, values in grid.items():
            if isinstance(values, str | Mapping) or not hasattr(values, "__len__"):
                raise InputError(f"The grid needs a list of values for {name!r}, not {values!r}.")
        grid = [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]
    if len(grid := list(grid)) < 2 or not all(isinstance(setting, Mapping) for setting in grid):
        raise InputError('The grid needs at least two settings, as in {"expected_size": [1, 2, 4]}.')
    return [dict(setting) for setting in grid]


def _labels(settings: list[dict[str, Any]]) -> list[str]:
    """Name each setting by its keywords, and number them too if that leaves two alike."""
    labels = [", ".join(f"{name}={_short(value)}" for name, value in each.items()) for each in settings]
    labels = [label or "defaults" for label in labels]
    return labels if len(set(labels)) == len(labels) else [f"{k}: {text}" for k, text in enumerate(labels, 1)]


def _short(value: Any) -> str:
    text = f"{value:g}" if isinstance(value, float) else str(value)
    return text if len(text) <= 24 and "\n" not in text else f"<{type(value).__name__}>"
