"""Whether a fit can be trusted, and what to do if it can't."""

import html
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats.base import array_stats
from numpy.typing import NDArray

from bayesieve.diagnostics.answers.inclusion import frequencies
from bayesieve.diagnostics.fit import Fit

DEFAULT_PRECISION = 0.02
LARGEST_RHAT = 1.05
LEAST_ESS = 100
LEAST_DRAWS = 20
GAP_IN_ERRORS = 4  # chains may differ by this many times the error that the precision allows each one
LEAST_GAP = 0.05
LARGEST_SHARE_AT_LIMIT = 0.1
LARGEST_PARAMETER = 200  # elements; a longer variable of the user's is theirs to check


class ConvergenceWarning(UserWarning):
    """Sampling stopped before the answer could be trusted."""


@dataclass(frozen=True)
class Verdict:
    """The result of `check`. It is true if the fit converged.

    Attributes
    ----------
    problems
        Why it hasn't converged, in words.
    cautions
        What to know even if it has.
    mcse, chain_gap
        The largest Monte Carlo error of a probability, and the largest difference in one between chains.
    rhat, ess
        The worst over the log posterior, the size, the indicators that moved and the other parameters.
    exact
        Whether the posterior was enumerated.
    exhaustive_order
        The size up to which every subset was scored, if the sampler said.
    advice
        What to do about the problems.
    """

    problems: tuple[str, ...] = ()
    cautions: tuple[str, ...] = ()
    mcse: float = 0.0
    chain_gap: float = 0.0
    rhat: float = 1.0
    ess: float = np.inf
    exact: bool = False
    exhaustive_order: int | None = None
    advice: str = "sample for longer, by a larger `max_seconds` in bs.sample (or --max-seconds)"

    @property
    def converged(self) -> bool:
        return not self.problems

    def __bool__(self) -> bool:
        return self.converged

    @property
    def headline(self) -> str:
        """The verdict in one line."""
        if self.exact:
            return "Exact: the posterior was computed by enumeration."
        figures = f"Monte Carlo error at most {self.mcse:.3f}, chains differ by at most {self.chain_gap:.2f}"
        return f"{'Converged' if self else 'Not converged'}: {figures}, R-hat at most {self.rhat:.2f}."

    @property
    def details(self) -> list[str]:
        """The problems, the cautions, and what to do next."""
        lines = [*self.problems]
        if self.problems:
            lines.append(f"Next: {self.advice}.")
        if self.exhaustive_order and not self.exact:
            lines.append(
                f"Every set of up to {self.exhaustive_order} variables was scored; larger ones were sampled."
            )
        return [*lines, *self.cautions]

    def __repr__(self) -> str:
        return "\n".join([self.headline, *(f"- {line}" for line in self.details)])

    def _repr_html_(self) -> str:
        items = "".join(f"<li>{html.escape(line)}</li>" for line in self.details)
        style = f"border-left: 4px solid {'#2e7d32' if self else '#c62828'}; padding-left: 0.8em"
        return f'<div style="{style}"><strong>{html.escape(self.headline)}</strong><ul>{items}</ul></div>'


def check(trace: xr.DataTree, var_name: str | None = None, *, precision: float | None = None) -> Verdict:
    """Judge a fit by ArviZ's R-hat, ESS and MCSE, and by the agreement of its chains.

    It looks at the log posterior, the model's size, the indicators that moved and the model's other
    parameters. Indicators that are nearly constant raise no alarm.

    Parameters
    ----------
    trace
        From `bs.sample`, `pm.sample` or `bs.load`.
    var_name
        The likelihood or the indicators, where the model has several.
    precision
        The Monte Carlo error that each probability must be under. By default, what `bs.sample` was
        asked for, or else 0.02.
    """
    fit = Fit(trace, var_name)
    precision = precision or fit.posterior.attrs.get("precision", DEFAULT_PRECISION)
    order, at_limit = fit.statistic("exhaustive_order"), fit.statistic("at_limit")
    cautions = tuple(_cautions(fit, 0.0 if at_limit is None else at_limit.mean()))
    if fit.constant("exact") is not None:
        return Verdict(cautions=cautions, exact=True)
    verdict = judge(fit.indicators, dict(_series(fit)), fit.index, precision)
    exhaustive_order = None if order is None else int(order.min())
    if fit.statistic("published") is not None:
        verdict = replace(verdict, advice="use the default moves, which mix far better")
    elif "precision" not in fit.posterior.attrs:
        verdict = replace(verdict, advice="take more draws, or let bs.sample run until they are enough")
    return replace(verdict, cautions=cautions, exhaustive_order=exhaustive_order)


def judge(
    indicators: NDArray[np.int8], series: Mapping[str, NDArray], labels: pd.Index | None, precision: float
) -> Verdict:
    """The verdict on indicators ``[chain, draw, ...]`` and on other series ``[chain, draw]``, by name."""
    if indicators.shape[1] < LEAST_DRAWS:
        problem = f"{indicators.shape[1]} draws a chain are too few to judge."
        return Verdict((problem,), mcse=np.nan, chain_gap=np.nan, rhat=np.nan, ess=np.nan)
    found, problems = frequencies(indicators), []
    gaps = np.ptp(found.by_chain, axis=0)
    if gaps.max() > max(LEAST_GAP, GAP_IN_ERRORS * precision * np.sqrt(len(indicators))):
        shares = found.by_chain[:, gaps.argmax()]
        problems.append(
            f"The chains disagree on {_label(labels, gaps.argmax())}: "
            f"from {shares.min():.2f} to {shares.max():.2f}."
        )
    if found.mcse.max() > precision:
        problems.append(
            f"The probability of {_label(labels, found.mcse.argmax())} has a Monte Carlo error of "
            f"{found.mcse.max():.3f}, above {precision:g}."
        )
    flat = indicators.reshape(*indicators.shape[:2], -1)
    # Rounded, so that equal states have equal ranks whatever the order of their sums.
    series = {name: values.round(7) for name, values in series.items() if np.ptp(values) > 1e-7}
    rhats = {name: _rhat(values, "z_scale") for name, values in series.items()}
    rhats |= {_label(labels, place): _rhat(flat[:, :, place], "split") for place in found.watched}
    sizes = {
        name: float(array_stats.ess(values.astype(float), method="mean")) for name, values in series.items()
    }
    rhat, ess = max(rhats.values(), default=1.0), min(sizes.values(), default=float(flat[..., 0].size))
    if rhat > LARGEST_RHAT:
        problems.append(f"R-hat is {rhat:.2f} for {max(rhats, key=rhats.__getitem__)}, above {LARGEST_RHAT}.")
    if ess < LEAST_ESS:
        problems.append(f"There are only {ess:.0f} effective draws of {min(sizes, key=sizes.__getitem__)}.")
    return Verdict(tuple(problems), (), float(found.mcse.max()), float(gaps.max()), rhat, ess)


def _rhat(values: NDArray, method: str) -> float:
    """Chains that each stand still, but apart, give infinity."""
    with np.errstate(divide="ignore", invalid="ignore"):
        halves = values if len(values) > 1 else values[:, : values.shape[1] // 2 * 2].reshape(2, -1)
        return float(
            np.nan_to_num(array_stats.rhat(halves.astype(float), method=method), nan=1.0, posinf=np.inf)
        )


def _label(labels: pd.Index | None, place: np.integer) -> str:
    label: Any = int(place) if labels is None else labels[[int(place)]].tolist()[0]
    return " -> ".join(map(repr, label)) if isinstance(labels, pd.MultiIndex) else repr(label)


def _series(fit: Fit) -> Iterator[tuple[str, NDArray]]:
    if (log_posterior := fit.statistic("lp")) is not None:
        yield "the log posterior", log_posterior
    size = fit.statistic("size")
    flat = fit.indicators.reshape(*fit.indicators.shape[:2], -1)
    yield "the model's size", flat.sum(axis=2, dtype=np.int32) if size is None else size
    for name, variable in fit.posterior.items():
        is_parameter = variable.dtype.kind == "f" and name not in fit.latent_names
        if is_parameter and np.prod(variable.shape[2:]) <= LARGEST_PARAMETER:
            for place in np.ndindex(variable.shape[2:]):
                yield f"{name}{list(place) or ''}", variable.values[:, :, *place]


def _cautions(fit: Fit, share_at_limit: float) -> Iterator[str]:
    if share_at_limit > LARGEST_SHARE_AT_LIMIT:
        what, setting = ("draws", "max_size") if fit.indicators.ndim == 3 else ("parent sets", "max_parents")
        yield f"{share_at_limit:.0%} of {what} are as large as `{setting}` allows. Try raising it."
    if fit.statistic("published") is not None:
        yield "The published moves take small steps, so all chains can miss one mode. Try the default."
    if len(fit.indicators) == 1:
        yield "There is one chain, so a mode that it never found would go unnoticed. Run four."
    if "diverging" in fit.statistics and (count := int(fit.statistics["diverging"].sum())):
        yield f"NUTS diverged {count} times on the other parameters. Raise `target_accept`, or reparametrise."
