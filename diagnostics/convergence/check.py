"""Whether a fit can be trusted, and what to do if it can't."""

import html
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from bayesieve.diagnostics.answers.inclusion import frequencies
from bayesieve.diagnostics.convergence import mixing
from bayesieve.diagnostics.fit import Fit

DEFAULT_PRECISION = 0.02
LARGEST_RHAT = 1.05
LEAST_ESS = 100
LEAST_DRAWS = 20
GAP_IN_ERRORS = 4  # chains may differ by this many times the error that the precision allows each one
LEAST_GAP = 0.05
LARGEST_SHARE_AT_LIMIT = 0.1
_CUT_SHORT = (
    "The time ran out before the search was done, so a better answer may have been missed.",
    "allow a larger `max_seconds` in bs.sample (or --max-seconds)",
)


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
        The worst over the log posterior, the size, the indicators that moved, the coefficients and the
        other parameters.
    exact
        Whether the posterior was enumerated.
    exhaustive_order
        The size up to which every subset was searched on all rows, if the sampler said.
    subsample_order, subsample_rows
        A larger size up to which every subset was searched on a part of the rows, and the fewest of those.
    searched
        What those sizes are of: a "set" of variables, or a "term" of a sum.
    needs_draws
        Whether more draws could cure any of the problems.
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
    subsample_order: int | None = None
    subsample_rows: int | None = None
    needs_draws: bool = False
    searched: str = "set"

    @property
    def converged(self) -> bool:
        return not self.problems

    def __bool__(self) -> bool:
        return self.converged

    @property
    def headline(self) -> str:
        """The verdict in one line."""
        if self.exact:
            return (
                f"{'Exact:' if self else 'Not converged, though'} the posterior was computed by enumeration."
            )
        figures = f"Monte Carlo error at most {self.mcse:.3f}, chains differ by at most {self.chain_gap:.2f}"
        return f"{'Converged' if self else 'Not converged'}: {figures}, R-hat at most {self.rhat:.2f}."

    @property
    def details(self) -> list[str]:
        """The problems, the cautions, and what to do next."""
        lines = [*self.problems]
        if self.problems:
            lines.append(f"Next: {self.advice}.")
        if self.exhaustive_order and not self.exact:
            noun = "variable" if self.exhaustive_order == 1 else "variables"
            searched = f"Every {self.searched} of up to {self.exhaustive_order} {noun} was scored"
            if self.subsample_order:
                searched += f", and of up to {self.subsample_order} on {self.subsample_rows:,} of the rows"
            lines.append(f"{searched}; larger ones were sampled.")
        return [*lines, *self.cautions]

    def __repr__(self) -> str:
        return "\n".join([self.headline, *(f"- {line}" for line in self.details)])

    def _repr_html_(self) -> str:
        items = "".join(f"<li>{html.escape(line)}</li>" for line in self.details)
        style = f"border-left: 4px solid {'#2e7d32' if self else '#c62828'}; padding-left: 0.8em"
        return f'<div style="{style}"><strong>{html.escape(self.headline)}</strong><ul>{items}</ul></div>'


def check(trace: xr.DataTree, var_name: str | None = None, *, precision: float | None = None) -> Verdict:
    """Judge a fit by ArviZ's R-hat, ESS and MCSE, and by the agreement of its chains.

    It looks at the log posterior, the model's size, the indicators that moved, a sum's terms, the
    coefficients and the model's other parameters. Indicators that are nearly constant raise no alarm. A fit
    also fails if NUTS diverged, if the time ended its search for good sets, or if its chains stood still
    without good cause.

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
    at_limit = fit.statistic("at_limit")
    cautions = tuple(_cautions(fit, 0.0 if at_limit is None else at_limit.mean()))
    if fit.constant("exact") is not None:
        obstacles = dict([_CUT_SHORT] if _fact(fit, "cut_short") else [])
        return Verdict(tuple(obstacles), cautions, exact=True, advice=_CUT_SHORT[1])
    watched = dict(_watched(fit))
    derived = {name: watched.pop(name) for name in list(watched) if watched[name].dtype == np.int8}
    series = summaries(fit.indicators, fit.statistic("lp")) | watched | _parameters(fit)
    indicators, labels = fit.indicators, fit.index
    if derived:
        indicators = np.dstack([indicators, *derived.values()])
        labels = labels.append(pd.Index(list(derived)))
    verdict = judge(indicators, series, labels, precision)
    obstacles = dict(_obstacles(fit))
    if _fact(fit, "published"):
        advice = ["use the default moves, which mix far better"]
    elif obstacles and (not verdict.needs_draws or _fact(fit, "cut_short")):
        advice = [*obstacles.values()]
    elif "precision" not in fit.posterior.attrs:
        advice = ["take more draws, or let bs.sample run until they are enough", *obstacles.values()]
    else:
        advice = [verdict.advice, *obstacles.values()]
    return replace(
        verdict,
        problems=(*obstacles, *verdict.problems),
        cautions=cautions,
        advice="; ".join(advice),
        exhaustive_order=_fact(fit, "exhaustive_order"),
        subsample_order=_fact(fit, "subsample_order"),
        subsample_rows=_fact(fit, "subsample_rows"),
        searched="term" if _fact(fit, "searched_terms") else "set",
    )


def judge(
    indicators: NDArray[np.int8], series: Mapping[str, NDArray], labels: pd.Index | None, precision: float
) -> Verdict:
    """The verdict on indicators ``[chain, draw, ...]`` and on other arrays of that form, by name."""
    if indicators.shape[1] < LEAST_DRAWS:
        problem = f"{indicators.shape[1]} draws a chain are too few to judge."
        return Verdict((problem,), mcse=np.nan, chain_gap=np.nan, rhat=np.nan, ess=np.nan, needs_draws=True)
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
    series = mixing.slowest(series)
    rhats = {name: mixing.rhat(values, "z_scale") for name, values in series.items()}
    rhats |= {_label(labels, place): mixing.rhat(flat[:, :, place], "split") for place in found.watched}
    sizes = {name: mixing.effective_draws(values) for name, values in series.items()}
    rhat, ess = max(rhats.values(), default=1.0), min(sizes.values(), default=float(flat[..., 0].size))
    if rhat > LARGEST_RHAT:
        problems.append(f"R-hat is {rhat:.2f} for {max(rhats, key=rhats.__getitem__)}, above {LARGEST_RHAT}.")
    if ess < LEAST_ESS:
        problems.append(f"There are only {ess:.0f} effective draws of {min(sizes, key=sizes.__getitem__)}.")
    figures = float(found.mcse.max()), float(gaps.max()), rhat, ess
    return Verdict(tuple(problems), (), *figures, needs_draws=bool(problems))


def summaries(indicators: NDArray[np.int8], log_posterior: NDArray | None) -> dict[str, NDArray]:
    """The series that every sampler is judged by."""
    series = {"the model's size": indicators.reshape(*indicators.shape[:2], -1).sum(axis=2, dtype=np.int32)}
    # Rounded, so that equal states have equal ranks whatever the order of their sums.
    return series if log_posterior is None else series | {"the log posterior": log_posterior.round(7)}


def _label(labels: pd.Index | None, place: np.integer) -> str:
    label: Any = int(place) if labels is None else labels[[int(place)]].tolist()[0]
    return " -> ".join(map(repr, label)) if isinstance(labels, pd.MultiIndex) else repr(label)


def _fact(fit: Fit, name: str) -> int | None:
    values = fit.statistic(name)
    return None if values is None else int(values.min())


def _watched(fit: Fit) -> Iterator[tuple[str, NDArray]]:
    for record in fit._records.values():
        yield from record.family.watched(fit.indicators, fit.all_fields(record)).items()


def _parameters(fit: Fit) -> dict[str, NDArray]:
    """The model's other variables. Other indicators get a verdict of their own."""
    return {
        str(name): variable.values
        for name, variable in fit.posterior.items()
        if variable.dtype.kind in "biuf" and variable.dims[:2] == ("chain", "draw")
        if name not in (fit.indicators_name, *fit.latent_names) and f"{name}_size" not in fit.statistics
    }


def _obstacles(fit: Fit) -> Iterator[tuple[str, str]]:
    """The problems that more draws won't cure, each with what would."""
    if _fact(fit, "cut_short"):
        yield _CUT_SHORT
    if "diverging" in fit.statistics and (count := int(fit.statistics["diverging"].sum())):
        yield (
            f"NUTS diverged {count} times on the other parameters.",
            "raise `target_accept`, or reparametrise",
        )
    if fit.indicators.shape[1] >= LEAST_DRAWS and mixing.hardly_moved(fit.indicators):
        stood = "The chains hardly ever changed their set"
        if len(fit.indicators) == 1 or _fact(fit, "published") or fit.statistic("lp") is None:
            yield f"{stood}, and did not start apart, so their agreement proves nothing.", "run four chains"
        elif _fact(fit, "withstood_challenge") == 0:
            yield (
                f"{stood}, yet one that was given other variables did not return to it.",
                "fit a simpler model, with fewer classes or a narrower prior on the coefficients",
            )
        elif not _fact(fit, "withstood_challenge") and _may_be_held_back(fit):
            yield (
                f"{stood}. Other parameters may be holding them there, so their agreement proves nothing.",
                "let bs.sample test that, as it does with time to spare and no free parameters of your own",
            )


def _may_be_held_back(fit: Fit) -> bool:
    """Whether a variable was kept out given values that had adapted to its absence.

    With all parameters summed out, each refusal of a move says that the other set is far less probable.
    """
    is_conditional = (
        any(each.family.latent for each in fit._records.values()) if fit._records else _parameters(fit)
    )
    prior, is_out = fit.constant("prior"), fit.indicators[0, 0] == 0
    return bool(is_conditional and (is_out if prior is None else is_out & (prior != 0)).any())


def _cautions(fit: Fit, share_at_limit: float) -> Iterator[str]:
    if share_at_limit > LARGEST_SHARE_AT_LIMIT:
        what, setting = ("parent sets", "max_parents") if fit.is_network else ("draws", "max_size")
        yield f"{share_at_limit:.0%} of {what} are as large as `{setting}` allows. Try raising it."
    if fit.statistic("published") is not None:
        yield "The published moves take small steps, so all chains can miss one mode. Try the default."
    if len(fit.indicators) == 1:
        yield "There is one chain, so a mode that it never found would go unnoticed. Run four."
