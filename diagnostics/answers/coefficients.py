"""The effect of each variable in a regression, in the variable's own units."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from bayesieve.data.errors import InputError
from bayesieve.data.memory import require_memory
from bayesieve.diagnostics.answers.predict import check_interval
from bayesieve.diagnostics.fit import Fit
from bayesieve.models.core.family import Effect
from bayesieve.models.core.indicators import positions

ROLES = {"coefficient": "variable", "covariate": "covariate", "intercept": "intercept"}


def effects(
    trace: xr.DataTree, variables: Any = None, *, min_probability: float = 0.05, var_name: str | None = None
) -> xr.DataTree:
    """A regression's coefficients and scales, draw by draw, for ArviZ's summaries, plots and contrasts.

    Parameters
    ----------
    trace
        A fit of a `Regression` or a `MultinomialProbit`.
    variables
        Their names. By default, those with at least ``min_probability``, the most probable first.
    min_probability
        See ``variables``.
    var_name
        The likelihood's name, where the model has several.

    Returns
    -------
    DataTree
        Its posterior holds ``coefficient`` along ``predictor``, which is zero in the draws that leave a
        variable out; ``covariate`` along ``term``; ``intercept``; a learned ``c``; and the outcome's own:
        ``sigma``, ``nu``, ``cutpoints``, ``dispersion`` or ``log_baseline_hazard``. For survival there is
        ``hazard_ratio`` too, and for counts ``rate_ratio``. Three classes or more add the axis ``class``.
        With a background, groups or kinship there is each one's ``spread`` along ``random``, and the
        ``share`` of the signal's variance along ``part``: the selected variables and each of those.
        A sum of rules has ``effect`` along ``rule`` in place of the coefficients and the intercept.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(200, 4))
    >>> draws = bs.effects(bs.sample(bs.regression_model(X, rng.normal(2 * X[:, 1])), random_seed=1))
    >>> round(float(draws["posterior"]["coefficient"].sel(predictor=1).mean()))
    2
    """
    fit = Fit(trace, var_name)
    chosen = _probable(fit, min_probability) if variables is None else positions(variables, fit.names)
    found = {name: each for name, each in _effects(fit, chosen).items() if each.values.size}
    if (ratio := fit.family.only_outcome.ratio_name()) and "coefficient" in found:
        found[ratio] = found["coefficient"]._replace(values=np.exp(found["coefficient"].values))
    coords: dict = {dim: fit.posterior[dim].values for dim in ("chain", "draw")}
    coords |= {
        dim: pd.Index(labels, tupleize_cols=False)
        for each in found.values()
        for dim, labels in each.axes.items()
    }
    draws = {name: (("chain", "draw", *each.axes), each.values) for name, each in found.items()}
    return xr.DataTree.from_dict(
        {"posterior": xr.Dataset(draws, coords, {"family": fit.family.only_outcome.kind})}
    )


def coefficients(
    trace: xr.DataTree,
    *,
    interval: float = 0.95,
    min_probability: float = 0.05,
    var_name: str | None = None,
    random_seed: Any = 0,
) -> pd.DataFrame:
    """Summarise a regression's coefficients, for each unit of the original columns.

    With two classes they are those of an ordinary probit: the second class has probability
    Phi(intercept + x . coefficients). With more, they are each class's utility less the mean over the
    classes, or less the last class's in the published model, where the noise of each utility is N(0, 1).

    Parameters
    ----------
    trace
        A fit of a `Regression` or a `MultinomialProbit`.
    interval
        The probability between ``low`` and ``high``, with equal tails.
    min_probability
        Leave out the variables that are in less often than this, whose intervals rest on few draws.
    var_name
        The likelihood's name, where the model has several.
    random_seed
        For the paper's model, whose coefficients are drawn given each draw's utilities.

    Returns
    -------
    DataFrame
        Indexed by variable, the most probable first, then the covariates and any intercept. ``role`` is
        "variable", "covariate" or "intercept". A probit has a ``class``, and a row for each of three or more.
        ``mean``, ``sd``, ``low`` and ``high`` hold given that the variable is in, which has ``probability``.
        ``averaged`` is the mean that counts it as zero when it is out. Survival adds ``hazard_ratio``, which
        is the exponential of the mean, with ``hazard_ratio_low`` and ``_high``; counts add ``rate_ratio``.
        If any row is of labels, ``contrast`` says which it compares, as in "treated against placebo".

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(80, 4))
    >>> table = bs.coefficients(bs.sample(bs.probit_model(X, X[:, 2] > 0), random_seed=1))
    >>> print(table.index[0], table["low"].iloc[0] > 0)
    2 True
    """
    check_interval(interval)
    fit, tails = Fit(trace, var_name), [0.5 - interval / 2, 0.5 + interval / 2]
    chosen = _probable(fit, min_probability)
    found, labels = _effects(fit, chosen, random_seed, shares=False), fit.family.only_outcome.reported()[0]
    if "coefficient" not in found:
        raise InputError(
            f"A {fit.family.title} has effects of terms, not of variables. See bs.rules and bs.effects."
        )
    rows = [
        (
            name,
            role,
            label,
            share,
            values.mean(),
            values.std(),
            *np.quantile(values, tails),
            share * values.mean(),
        )
        for name, role, share, draws in _terms(found, fit.indicators[:, :, chosen] != 0)
        for label, values in zip(labels or [None], draws.reshape(len(draws), -1).T, strict=True)
    ]
    columns = ["variable", "role", "class", "probability", "mean", "sd", "low", "high", "averaged"]
    table = pd.DataFrame(rows, columns=columns).set_index("variable")
    contrasts = fit.family.contrasts
    if ratio := fit.family.only_outcome.ratio_name():
        table[[ratio, f"{ratio}_low", f"{ratio}_high"]] = np.exp(table[["mean", "low", "high"]].astype(float))
    if any(said := [contrasts.get(name) for name in table.index]):
        table["contrast"] = said
    return table if labels else table.drop(columns="class")


def _probable(fit: Fit, least: float) -> NDArray[np.int64]:
    if not 0 <= least <= 1:
        raise InputError(f"min_probability must be between 0 and 1, not {least!r}.")
    shares = fit.indicators.mean(axis=(0, 1)).ravel()
    return np.argsort(-shares, stable=True)[: np.count_nonzero((shares >= least) & (shares > 0))]


def _effects(fit: Fit, variables: NDArray[np.int64], seed: Any = 0, shares: bool = True) -> dict[str, Effect]:
    require_memory(24 * len(variables) * fit.indicators[..., 0].size, "These coefficients", "Ask for fewer.")
    return fit.family.effects(
        fit.indicators, fit.all_fields(), variables, np.random.default_rng(seed), shares
    )


def _terms(found: dict[str, Effect], is_in: NDArray[np.bool_]) -> Iterator[tuple[Any, str, float, NDArray]]:
    """Each term's name, role and probability, and its draws ``[draw, ...]`` while it is in."""
    for key, role in ROLES.items():
        if key == "intercept" and key in found:
            yield "(intercept)", role, 1.0, np.concatenate(found[key].values)
        elif key in found:
            for place, name in enumerate(next(iter(found[key].axes.values()))):
                present = is_in[:, :, place] if key == "coefficient" else np.ones(is_in.shape[:2], bool)
                yield name, role, present.mean(), found[key].values[:, :, place][present]
