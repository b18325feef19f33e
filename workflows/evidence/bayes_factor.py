"""The Bayes factor against "nothing matters"."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pymc as pm
import xarray as xr
from numpy.typing import NDArray

from bayesieve.data.errors import InputError
from bayesieve.diagnostics.fit import Fit
from bayesieve.models.priors.subset_prior import Prior
from bayesieve.workflows.evidence.bridge import Estimate, Points, log_mean, log_total
from bayesieve.workflows.evidence.joint import PRIOR_PRECISION, Joint
from bayesieve.workflows.evidence.marginals import log_likelihoods, log_prior_total
from bayesieve.workflows.fitting.sample import sample
from bayesieve.workflows.validation.refit import NEEDS_MODEL, Refit, check_model, prior_model, whole_prior

POINTS = 1000
VERDICTS = ((150, "very strong"), (20, "strong"), (3, "positive"))  # Kass and Raftery's scale


@dataclass(frozen=True, repr=False)
class BayesFactor:
    """The natural ``log`` of a Bayes factor, and the Monte Carlo standard error ``mcse`` of that."""

    log: float
    mcse: float

    @property
    def verdict(self) -> str:
        """The evidence in words, less two standard errors."""
        side = "something" if self.log > 0 else "nothing"
        for least, strength in VERDICTS:
            if abs(self.log) - 2 * self.mcse > np.log(least):
                return f"{strength} evidence that {side} matters"
        return "no clear evidence either way"

    def __repr__(self) -> str:
        factor = f"{np.exp(self.log):.3g}" if abs(self.log) < 9 else f"10^{self.log / np.log(10):.1f}"
        return f"Bayes factor {factor} (log {self.log:.2f} +/- {self.mcse:.2f}): {self.verdict}."


def bayes_factor(
    trace: xr.DataTree,
    model: pm.Model | None = None,
    *,
    random_seed: int | np.random.Generator | None = 0,
    var_name: str | None = None,
) -> BayesFactor:
    """How much better the data are explained if some variable matters than if none does.

    It is the probability of the data under the prior without its empty model, over that under the empty
    model, which keeps covariates, forced variables and required edges. It is exact after enumeration, and
    else from bridge sampling, so no chain needs to have visited the empty model. A network that pools
    several cuts is refitted at the central one.

    Parameters
    ----------
    trace
        From `bs.sample`, `pm.sample` or `bs.load`.
    model
        Its model. Only a fit with Potentials, hyperpriors or several likelihoods needs it.
    random_seed
        It is fixed by default, so that one trace gives one answer.
    var_name
        The likelihood or the indicators, where the model has several.

    Examples
    --------
    >>> X = np.random.default_rng(0).integers(2, size=(100, 8))
    >>> bs.bayes_factor(bs.sample(bs.boolean_model(X, X[:, 0] ^ X[:, 1]), random_seed=1)).verdict
    'very strong evidence that something matters'
    """
    fit, rng = Fit(trace, var_name), np.random.default_rng(random_seed)
    if len(fit._records) < 2 and (prior := whole_prior(fit)) is not None:
        if (central := fit.family.unpooled()) is not fit.family:
            fit = Fit(sample(Refit(trace, None, var_name).of(central), random_seed=rng))
        posterior, before, nothing = _under_fixed_prior(fit, fit.family.admit(prior), rng)
    elif model is None:
        raise InputError(NEEDS_MODEL)
    else:
        posterior, before, nothing = _under_model(fit, model, rng)
    if before.log == -np.inf:
        raise InputError("The prior allows the empty model alone, so there is nothing to compare it with.")
    error = np.linalg.norm([posterior.mcse, before.mcse, nothing.mcse])
    return BayesFactor(float(posterior.log - before.log - nothing.log), float(error))


def _under_fixed_prior(fit: Fit, prior: Prior, rng: np.random.Generator) -> tuple[Estimate, ...]:
    """The weights of all other states in the posterior and in the prior, and the empty one's likelihood."""
    start, family = prior.start(), fit.family
    at_start = prior.log_probability(start)

    def log_prior(points: Points) -> NDArray[np.float64]:
        return np.array([prior.log_probability(state) - at_start for state in points.indicators])

    def log_posterior(points: Points) -> NDArray[np.float64]:
        scores = log_prior(points)
        allowed = scores > -np.inf
        scores[allowed] += log_likelihoods(family, points.indicators[allowed], rng)
        return scores

    if (total := log_prior_total(prior)) is None:
        drawn = sample(prior_model(fit.indicators_name, prior), precision=PRIOR_PRECISION, random_seed=rng)
        before = _apart_from(start, Points.of(Fit(drawn).indicators), log_prior, rng)
    else:
        before = Estimate(_less_one(total))
    if (exact := fit.posterior.attrs.get(f"{fit.indicators_name}_log_evidence")) is not None:
        return Estimate(_less_one(exact)), before, Estimate(0.0)
    nothing = log_mean(np.concatenate([log_likelihoods(family, start[None], rng) for _ in range(20)]))
    return _apart_from(start, Points.of(fit.indicators), log_posterior, rng), before, nothing


def _under_model(fit: Fit, model: pm.Model, rng: np.random.Generator) -> tuple[Estimate, ...]:
    for name in fit._records:
        check_model(Fit(fit.trace, name), model)
    joint = Joint(model, fit.indicators_name, rng)
    prior_draws = joint.sample_prior()
    some = prior_draws.take(slice(None, None, 1 + len(prior_draws.others) // POINTS))
    empty = Points(np.broadcast_to(joint.start, some.indicators.shape).copy(), some.others)
    return (
        _apart_from(joint.start, joint.points(fit.posterior), joint.log_posterior, rng),
        _apart_from(joint.start, prior_draws, joint.log_prior, rng),
        log_mean(joint.log_likelihood(empty)),
    )


def _apart_from(start: NDArray, draws: Points, log_weight: Callable, rng: np.random.Generator) -> Estimate:
    """The total weight of all states but the start."""

    def is_other(points: Points) -> NDArray[np.bool_]:
        return (points.indicators != start).reshape(len(points.others), -1).any(axis=1)

    others = draws.take(is_other(draws))
    if draws.others.shape[1] and len(others.others) < 20:
        raise InputError("Nearly all draws are of the empty model. Sample with a smaller `precision` first.")
    return log_total(others, lambda at: np.where(is_other(at), log_weight(at), -np.inf), POINTS, rng)


def _less_one(log: float) -> float:
    """log(exp(x) - 1)."""
    return float(log + np.log(-np.expm1(-log))) if log > 0 else -np.inf
