"""The Bayes factor against "nothing matters"."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from numpy.typing import NDArray
from scipy.special import expit, logit

from bayesieve.data.errors import InputError
from bayesieve.diagnostics.answers.inclusion import forced_in_words
from bayesieve.diagnostics.convergence.check import ConvergenceWarning, check
from bayesieve.diagnostics.fit import Fit
from bayesieve.kernels.runtime.clock import allowed_threads, allowing, out_of_time
from bayesieve.models.core.family import Family
from bayesieve.models.core.pymc_internals import without
from bayesieve.models.core.symbolic import plain
from bayesieve.models.priors.subset_prior import Prior, SubsetPrior
from bayesieve.workflows.evidence.bridge import (
    LEAST_DRAWS,
    Estimate,
    Points,
    log_integral,
    log_mean,
    log_total,
)
from bayesieve.workflows.evidence.joint import PRIOR_PRECISION, Joint
from bayesieve.workflows.evidence.marginals import OUT_OF_TIME, hyperparameters, log_likelihoods
from bayesieve.workflows.evidence.visits import Odds, visited_odds
from bayesieve.workflows.fitting.sample import DEFAULT_MAX_SECONDS, sample
from bayesieve.workflows.validation.refit import (
    NEEDS_MODEL,
    Refit,
    check_model,
    empty_model,
    fixed_model,
    prior_model,
    whole_prior,
)

type Density = Callable[[Points], NDArray[np.float64]]

EMPTY_RUN = {"chains": 2, "draws": 500}  # of the empty model, where the trace hardly visited it
SHORT_RUN = {"chains": 2, "draws": 400, "tune": 100}
ROUGH = 0.2  # an error of the log that another run should lower
TILTS = (8.0, 4.0)  # in log odds; the second is for a factor that the first overshoots
SURE = 30.0  # log odds that leave no doubt
NOTHING_ELSE = "The prior allows the empty model alone, so there is nothing to compare it with."
POINTS = 1000
PART_POINTS, PART_ERRORS = 200, 3  # of the integrals behind a bound, and the errors that are taken off it
VERDICTS = ((150, "very strong"), (20, "strong"), (3, "positive"))  # Kass and Raftery's scale


@dataclass(frozen=True, repr=False)
class BayesFactor:
    """The natural ``log`` of a Bayes factor, and the Monte Carlo standard error ``mcse`` of that.

    Attributes
    ----------
    bound
        1 if the factor is only known to be larger than that, -1 if smaller, and else 0.
    few, many
        For a fit with a background: the Bayes factors for some variable's standing out, and for the
        background, each whether or not the other holds. They have a ``log``, an ``mcse`` and a ``bound``.
    kept
        What both sides hold, in words, if the prior forces anything in.
    """

    log: float
    mcse: float
    bound: int = 0
    few: Odds | None = None
    many: Odds | None = None
    kept: str = ""

    @property
    def verdict(self) -> str:
        """The evidence in words, less two standard errors. A bound only gives the least that it can be."""
        side = "something" if self.log > 0 else f"nothing beyond {self.kept}" if self.kept else "nothing"
        for least, strength in VERDICTS if self.bound * self.log >= 0 else ():
            if abs(self.log) - 2 * self.mcse > np.log(least):
                is_open = bool(self.bound) and least < VERDICTS[0][0]
                return f"{'at least ' * is_open}{strength} evidence that {side} matters"
        return "too loose a bound to weigh the evidence" if self.bound else "no clear evidence either way"

    @property
    def kind(self) -> str:
        """Evidence of: "nothing", "a few variables", "many small effects", "both" or "either"."""
        whole, few, many = (exceeds(each, VERDICTS[-1][0]) for each in (self, self.few, self.many))
        if not whole:
            return "nothing"
        if self.few is None or self.many is None:
            return "a few variables"
        return (("either", "many small effects"), ("a few variables", "both"))[few][many]

    def __repr__(self) -> str:
        whole = f"Bayes factor {stated(self)}: {self.verdict}."
        if self.few is None or self.many is None:
            return whole
        sides = {"a few variables that stand out": self.few, "many small effects": self.many}
        return "\n".join([whole, *(f"- For {side}: {stated(odds)}." for side, odds in sides.items())])


def exceeds(odds: Odds | BayesFactor | None, least: float) -> bool:
    """Whether a Bayes factor is known to be larger than this."""
    return bool(odds is not None and odds.bound >= 0 and odds.log - 2 * odds.mcse > np.log(least))


def stated(odds: Odds | BayesFactor, plus_minus: str = "+/-") -> str:
    """A Bayes factor with its error, or as a bound."""
    factor = f"{np.exp(odds.log):.3g}" if abs(odds.log) < 6.9 else f"10^{odds.log / np.log(10):.1f}"
    if odds.bound:
        return f"{'over' if odds.bound > 0 else 'under'} {factor}"
    return f"{factor} (log {odds.log:.2f} {plus_minus} {odds.mcse:.2f})"


def bayes_factor(
    trace: xr.DataTree,
    model: pm.Model | None = None,
    *,
    random_seed: int | np.random.Generator | None = 0,
    max_seconds: float = DEFAULT_MAX_SECONDS,
    var_name: str | None = None,
) -> BayesFactor:
    """How much better the data are explained if some variable matters than if none does.

    It is the probability of the data under the prior without its empty model, over that under the empty
    model, which keeps covariates, forced variables, required edges and free self-loops. It is exact after
    enumeration, and else from bridge sampling, so no chain needs to have visited the empty model. A network
    that pools several cuts is refitted at the central one.

    A background counts as something, and groups and kinship are kept on both sides. With any of those, and
    for a sum of rules, a very large factor may only be bounded from below: see ``bound``.

    Parameters
    ----------
    trace
        From `bs.sample`, `pm.sample` or `bs.load`.
    model
        Its model. Only a fit with Potentials, hyperpriors or several likelihoods needs it.
    random_seed
        It is fixed by default, so that one trace gives one answer.
    max_seconds
        If they run out, that is an error.
    var_name
        The likelihood or the indicators, where the model has several.

    Examples
    --------
    >>> X = np.random.default_rng(0).integers(2, size=(100, 8))
    >>> bs.bayes_factor(bs.sample(bs.boolean_model(X, X[:, 0] ^ X[:, 1]), random_seed=1)).verdict
    'very strong evidence that something matters'
    """
    fit, rng = Fit(trace, var_name), np.random.default_rng(random_seed)
    with allowing(allowed_threads(), max_seconds):
        prior = whole_prior(fit) if len(fit._records) < 2 else None
        if prior is None and model is None:
            raise InputError(NEEDS_MODEL)
        fits = [Fit(trace, name) for name in Fit(trace, fit.indicators_name)._records]
        for each in fits if prior is None else ():
            check_model(each, model)
        if all(each.family.summable() is each.family for each in fits):
            found = _by_bridge(fit, prior, model, rng)
        else:
            found = _by_visits(fits, prior, model, rng)
    return replace(found, kept=forced_in_words(fits[0] if fits else fit))


def _by_bridge(fit: Fit, prior: Prior | None, model: pm.Model, rng: np.random.Generator) -> BayesFactor:
    if prior is None:
        posterior, before, nothing = _under_model(fit, model, rng)
    else:
        if (central := fit.family.unpooled()) is not fit.family:
            fit = Fit(_sample(Refit(fit.trace, None, fit.name).of(central), rng))
            if not (verdict := check(fit.trace)):
                raise InputError(f"The refit at the central cut has failed. {verdict}")
        posterior, before, nothing = _under_fixed_prior(fit, fit.family.admit(prior), rng)
    if before.log == -np.inf:
        raise InputError(NOTHING_ELSE)
    log, mcse = _over(_over(posterior, before), nothing)
    return BayesFactor(float(log), float(mcse))


def _by_visits(
    fits: list[Fit], prior: Prior | None, model: pm.Model, rng: np.random.Generator
) -> BayesFactor:
    """From the share of the draws in which nothing matters. Where that is too small, other runs help."""
    if prior is None:
        joint = Joint(model, fits[0].indicators_name, rng)
        null = joint.limits[0].emptied()
        empty = float(_is_null(prior_draws := joint.sample_prior(), null).mean())
    else:
        prior = fits[0].family.admit(prior)
        null, empty = prior.emptied(), float(np.exp(-(prior.log_total() or 0.0)))
    few, many, absent = _sides(fits, null)
    if (nothing := empty * absent) == 1:
        raise InputError(NOTHING_ELSE)
    found = visited_odds(few | many).over(-logit(nothing)) if nothing else None
    of_many = visited_odds(many)
    is_rough = found is None or found.bound > 0 or found.mcse > ROUGH
    if is_rough and of_many.bound <= 0 and empty < 1 and all(each.family.summable() for each in fits):
        sparse = _without_many(fits, prior, model, rng)
        with np.errstate(divide="ignore"):  # of the data under the whole model, over that under nothing:
            whole = np.logaddexp(np.log(empty), np.log1p(-empty) + sparse.log) + np.log(
                absent / (~many).mean()
            )
            log = _less(whole, np.log(nothing)) - np.log1p(-nothing)
        found = Odds(float(log), float(np.hypot(sparse.mcse, of_many.mcse * many.mean())))
    elif found is None:
        raise InputError(
            "The prior all but rules out the empty model, so this fit can't be compared with it."
        )
    elif is_rough and isinstance(null, SubsetPrior):
        least = -np.inf
        if found.bound > 0 and len(fits) == 1 and not len(null.forced):
            chance = partial(_chance, prior) if prior else partial(_chance_under, joint, prior_draws, fits[0])
            least = _by_one_part(fits[0], chance, rng) + np.log(absent / (1 - nothing))
        if least < found.log + TILTS[0]:  # else a tilted run wouldn't get to nothing either
            found = _doubting(fits, prior, model, null, found, nothing, rng)
        found = found._replace(log=float(max(found.log, least))) if found.bound > 0 else found
    if absent == 1 or not 0 < empty < 1:
        return BayesFactor(*found)
    return BayesFactor(*found, visited_odds(few).over(-logit(empty)), of_many.over(-logit(absent)))


def _sides(fits: list[Fit], null: Prior) -> tuple[NDArray[np.bool_], NDArray[np.bool_], float]:
    """Whether each draw has a few variables, and many effects; and the prior probability of not many."""
    few = (fits[0].indicators > _reach(null)).any(axis=2)
    many, absent = np.zeros_like(few), 1.0
    for found in filter(None, (each.family.has_many_effects(each.all_fields()) for each in fits)):
        many, absent = many | found[0], absent * float(expit(-found[1]))
    return few, many, absent


def _without_many(
    fits: list[Fit], prior: Prior | None, model: pm.Model, rng: np.random.Generator
) -> BayesFactor:
    refits = [Refit(each.trace, None if prior else model, each.name) for each in fits]
    for refit in refits:
        refit.model = model
        model = refit.of(cast(Family, refit.family.summable()))
    return _by_bridge(Fit(_sample(model, rng, **SHORT_RUN), fits[0].indicators_name), prior, model, rng)


def _by_one_part(fit: Fit, chance: Callable[..., Estimate | None], rng: np.random.Generator) -> float:
    """A lower bound on the log probability of the data, over that under nothing, if there is no background.

    That probability is a sum of positive terms, so it exceeds any one of them: a state's prior probability,
    of which ``chance`` gives the indicators' factor, times its marginal likelihood.
    """
    part = fit.family.likeliest_part(fit.indicators, fit.all_fields())
    if part is None or (before := chance(part.indicators, rng)) is None:
        return -np.inf
    every, score = np.ones(len(part.family.names), np.int8), partial(log_likelihoods, part.family, rng=rng)
    model = empty_model(fit.family.doubting_many(SURE), fit.indicators_name, fit.name)
    emptied = Fit(_sample(model, rng, **SHORT_RUN))
    own = log_integral(every, hyperparameters(fit), score, PART_POINTS, rng)
    ratio = _over(own, log_integral(0 * every, hyperparameters(emptied), score, PART_POINTS, rng))
    least = before.log + part.log_prior + ratio.log - PART_ERRORS * np.hypot(before.mcse, ratio.mcse)
    return float(least) if np.isfinite(least) else -np.inf


def _chance(prior: Any, indicators: NDArray[np.int8], rng: np.random.Generator) -> Estimate:
    return Estimate(prior.log_probability(indicators) - prior.log_normaliser())


def _chance_under(
    joint: Joint, prior_draws: Points, fit: Fit, indicators: NDArray[np.int8], rng: np.random.Generator
) -> Estimate | None:
    """`_chance` under a model, unless its other variables bear on the likelihood."""
    if joint.has_random_fields or joint.likelihoods != [fit.name]:
        return None
    nearby = joint.points(fit.trace).others[:, : prior_draws.others.shape[1]]
    own = log_integral(indicators, nearby, joint.log_prior, PART_POINTS, rng)
    return _over(own, log_total(prior_draws, joint.log_prior, POINTS, rng))


def _doubting(
    fits: list[Fit],
    prior: Prior | None,
    model: pm.Model,
    null: Prior,
    best: Odds,
    nothing: float,
    rng: np.random.Generator,
) -> Odds:
    """Run under a prior that favours nothing, so that it is visited, or is seen to be even less probable."""
    if len(fits) > 1:
        return best
    for tilt in TILTS:
        trace = _sample(_tilted(fits[0], prior, model, null, tilt), rng, **SHORT_RUN)
        few, many, absent = _sides([Fit(trace, fits[0].name)], null)
        log_tilts = tilt * (1.0 * ~few + ~many * (absent < 1))
        if (few | many).all():  # as if it had been seen, which it wasn't
            log_tilts[0, 0] = tilt * (1 + (absent < 1))
        if (found := visited_odds(few | many, log_tilts).over(-logit(nothing))).bound >= 0:
            return found
    return best


def _tilted(fit: Fit, prior: Any, model: pm.Model, null: Prior, tilt: float) -> pm.Model:
    """With the odds of no variable, and those of no background, raised by so much."""
    family = fit.family.doubting_many(tilt)
    if prior is not None:
        log_size = prior.log_size + tilt * (np.arange(len(prior.log_size)) == 0)
        return fixed_model(fit.indicators_name, prior._replace(log_size=log_size), fit.name, family)
    with Refit(fit.trace, model, fit.name).of(family) as tilted:
        pm.Potential("bayesieve_tilt", tilt * pt.all(plain(tilted[fit.indicators_name]) <= _reach(null)))
    return tilted


def _under_fixed_prior(fit: Fit, prior: Prior, rng: np.random.Generator) -> tuple[Estimate, ...]:
    """The weights of all other states in the posterior and in the prior, and the empty one's likelihood."""
    null, (log_prior, log_posterior) = prior.emptied(), _densities(fit, prior, rng)
    of_null = null.log_total() or 0.0
    if (total := prior.log_total()) is None:
        drawn = _sample(prior_model(fit.indicators_name, prior), rng, precision=PRIOR_PRECISION)
        before = _total(Points.of(Fit(drawn).indicators), log_prior, null, False, rng)
    else:
        before = Estimate(_less(total, of_null))
    if before.log == -np.inf:
        return before, before, before
    nothing = _empty_likelihood(fit, null, rng)
    if (exact := _exact_total(fit, null, rng)) is not None:
        return Estimate(_less(exact, nothing.log + of_null)), before, nothing
    return _total(_points(fit), log_posterior, null, False, rng), before, nothing


def _under_model(fit: Fit, model: pm.Model, rng: np.random.Generator) -> tuple[Estimate, ...]:
    fits = [Fit(fit.trace, name) for name in fit._records]
    joint = Joint(model, fit.indicators_name, rng)
    null, draws, prior_draws = joint.limits[0].emptied(), joint.points(fit.trace), joint.sample_prior()
    posterior = _total(draws, joint.log_posterior, null, False, rng)
    before = _total(prior_draws, joint.log_prior, null, False, rng)
    is_apart = not (joint.has_random_fields or null.log_total())
    if is_apart and set(joint.likelihoods) == set(fit._records):  # then no other variable bears on it
        logs, errors = np.transpose([_empty_likelihood(each, null, rng) for each in fits])
        return posterior, before, Estimate(logs.sum(), float(np.linalg.norm(errors)))
    with without(model, set()) as emptied:
        is_null = pt.all(plain(emptied[fit.indicators_name]) <= _reach(null))
        pm.Potential("bayesieve_empty", pt.switch(is_null, 0.0, -np.inf))
    if _is_null(draws, null).sum() < LEAST_DRAWS:
        draws = joint.points(_sample(emptied, rng, **EMPTY_RUN))
    if _is_null(prior_draws, null).sum() < LEAST_DRAWS:
        prior_draws = Joint(emptied, fit.indicators_name, rng).sample_prior()
    nothing = _total(draws, joint.log_posterior, null, True, rng)
    return posterior, before, _over(nothing, _total(prior_draws, joint.log_prior, null, True, rng))


def _empty_likelihood(fit: Fit, null: Prior, rng: np.random.Generator) -> Estimate:
    """The probability of the data if nothing matters."""
    draws, of_null = _points(fit), Estimate(null.log_total() or 0.0)
    if not (of_null.log or draws.others.shape[1]):
        start = Points.of(null.start()[None, None])
        return log_mean(np.concatenate([log_likelihoods(fit.family, start, rng) for _ in range(20)]))
    if fit.constant("exact") is not None or _is_null(draws, null).sum() < LEAST_DRAWS:
        fit = Fit(_sample(fixed_model(fit.indicators_name, null, fit.name, fit.family), rng, **EMPTY_RUN))
    if (exact := _exact_total(fit, null, rng)) is not None:
        return _over(Estimate(exact), of_null)
    return _over(_total(_points(fit), _densities(fit, null, rng)[1], null, True, rng), of_null)


def _densities(fit: Fit, prior: Prior, rng: np.random.Generator) -> tuple[Density, Density]:
    """The log prior, over that of its start, and that times the likelihood."""
    at_start = prior.log_probability(prior.start())

    def log_prior(points: Points) -> NDArray[np.float64]:
        return np.array([prior.log_probability(state) - at_start for state in points.indicators])

    def log_posterior(points: Points) -> NDArray[np.float64]:
        scores = log_prior(points)
        allowed = scores > -np.inf
        scores[allowed] += log_likelihoods(fit.family, points.take(allowed), rng)
        return scores

    return log_prior, log_posterior


def _exact_total(fit: Fit, prior: Prior, rng: np.random.Generator) -> float | None:
    """The total of the second of `_densities`, if the fit was enumerated."""
    if (over_start := fit.posterior.attrs.get(f"{fit.indicators_name}_log_evidence")) is None:
        return None
    return over_start + log_likelihoods(fit.family, Points.of(prior.start()[None, None]), rng)[0]


def _total(draws: Points, density: Density, null: Prior, inside: bool, rng: np.random.Generator) -> Estimate:
    """The total weight of the states in which nothing matters, or else of all the others."""

    def log_weight(points: Points) -> NDArray[np.float64]:
        scores, counted = np.full(len(points.others), -np.inf), _is_null(points, null) == inside
        scores[counted] = density(points.take(counted))
        return scores

    return log_total(draws.take(_is_null(draws, null) == inside), log_weight, POINTS, rng, draws.others)


def _points(fit: Fit) -> Points:
    return Points.of(fit.indicators)._replace(others=hyperparameters(fit))


def _reach(null: Prior) -> NDArray[np.bool_]:
    """The indicators that may be on while nothing matters."""
    return null.inclusion().reshape(null.start().shape) > 0


def _is_null(points: Points, null: Prior) -> NDArray[np.bool_]:
    return ~(points.indicators > _reach(null)).reshape(len(points.others), -1).any(axis=1)


def _sample(model: pm.Model, rng: np.random.Generator, **options: Any) -> xr.DataTree:
    """A run whose draws only feed a bridge, which states its own error."""
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        trace = sample(model, random_seed=rng, max_seconds=np.inf, **options)
    if out_of_time():
        raise InputError(OUT_OF_TIME)
    return trace


def _over(one: Estimate, other: Estimate) -> Estimate:
    return Estimate(one.log - other.log, float(np.hypot(one.mcse, other.mcse)))


def _less(log: float, part: float) -> float:
    """log(exp(log) - exp(part))."""
    return float(log + np.log(-np.expm1(part - log))) if log > part else -np.inf
