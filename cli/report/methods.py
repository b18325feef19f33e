"""A methods paragraph that can go into a paper, and the settings behind it."""

from collections.abc import Iterator
from importlib.metadata import version
from typing import Any

import numpy as np

from bayesieve.cli.report.answers import Answers
from bayesieve.cli.report.words import counted, joined
from bayesieve.models.priors.graph_prior import GraphPrior

CITATIONS = {
    "boolean": (
        "Mukherjee et al. (2009). Sparse combinatorial inference with an application in cancer biology."
    ),
    "network": (
        "Han S, Wong RKW, Lee TCM, Shen L, Li S-YR, Fan X (2014). A full Bayesian approach for Boolean "
        "genetic network inference. PLoS ONE 9(12): e115806. doi:10.1371/journal.pone.0115806"
    ),
    "probit": (
        "Zhou X, Wang X, Dougherty ER (2004). Gene prediction using multinomial probit regression with "
        "Bayesian gene selection. EURASIP Journal on Applied Signal Processing 2004(1): 115\N{EN DASH}124."
    ),
}
CUT_RULES = {
    "default": "by an outlier-resistant two-means rule",
    "mean": "at their means",
    "median": "at their medians",
    "two-means": "by two-means clustering",
    "mixture": "by a mixture of two normal distributions",
    "ternary": "into three levels",
}


def methods(answers: Answers, validation: Any) -> str:
    model = {"boolean": _boolean, "probit": _probit, "network": _network}[answers.kind]
    sentences = [*model(answers), *_computation(answers)]
    if validation is not None:
        relearned = (
            "the network" if answers.is_network else "all preprocessing and the selection of variables"
        )
        sentences.append(
            f"Prediction was assessed by {validation.headline}, with {relearned} repeated within each fold."
        )
    return " ".join(sentences)


def settings(answers: Answers) -> dict[str, Any]:
    attrs = answers.fit.posterior.attrs
    return {
        "Seed": attrs.get("random_seed", "not recorded"),
        "Precision": attrs.get("precision", "not recorded"),
        "Software": ", ".join(f"{name} {version(name)}" for name in ("bayesieve", "PyMC", "NumPy", "numba")),
    }


def cut_rule(answers: Answers) -> str:
    """How continuous columns were cut, to follow "were cut"."""
    if not answers.is_network:
        return CUT_RULES.get(str(answers.family.cut), "at the given thresholds")
    if answers.family.cuts is None:
        return "at one threshold each" if answers.family.levels.counts.max() <= 2 else "at fixed thresholds"
    return f"at {len(answers.family.cuts)} different thresholds each, whose fits were pooled"


def _boolean(answers: Answers) -> Iterator[str]:
    yield (
        f"We modelled {answers.target} in {_data(answers)} as a noisy Boolean function of a few of them "
        "(Mukherjee et al. 2009)."
    )
    yield from _cuts(answers)
    alphas = [f"{alpha:g}" for alpha in np.ravel(answers.family.alpha)]
    yield (
        "Each state of the selected variables had its own class rates, with a symmetric Dirichlet prior "
        "whose "
        f"parameter was {'equally likely to be ' * (len(alphas) > 1)}{joined(alphas, 'or')}."
    )
    if answers.family.packed.has_gaps.any():
        yield "Samples that lacked a selected variable were scored without the selected variables."
    yield from _subset_prior(answers)


def _probit(answers: Answers) -> Iterator[str]:
    family = answers.family
    yield (
        f"We modelled {answers.target} in {_data(answers)} by multinomial probit regression with Bayesian "
        "variable selection (Zhou et al. 2004)."
    )
    yield (
        f"Coefficients had a g-prior with c = {family.scale:g}, {'with' if family.intercept else 'without'} "
        "an intercept"
        f"{'' if family.symmetric else ', and with the last class as the reference'}."
    )
    if np.isnan(family.X.values).any():
        yield "A missing value was set to its variable's mean."
    if family.preselect is not None:
        yield (
            f"The {family.preselect:,} variables with the highest ratio of between-class to within-class "
            "sums of squares were preselected."
        )
    if family.min_t is not None:
        yield f"Only variables with a t statistic of at least {family.min_t:g} were candidates."
    yield from _subset_prior(answers)


def _network(answers: Answers) -> Iterator[str]:
    family = answers.family
    data = counted(answers.samples, "transition" if family.lagged else "independent sample")
    if family.lagged:
        data += f" in {len(np.unique(family.design.series)):,} time series"
    yield (
        f"We inferred a Boolean network of {counted(len(family.names), 'variable')} from {data} (Han et al. "
        "2014)."
    )
    yield from _cuts(answers)
    if family.noise == "flip":
        rate = (
            "a Beta({:g}, {:g}) prior".format(*family.flip_rate)
            if np.ndim(family.flip_rate)
            else f"the value {family.flip_rate:g}"
        )
        yield (
            f"Each node followed a rule of its parents, flipped with one shared probability that had {rate}."
        )
    else:
        yield (
            "Each state of a node's parents had its own rates, with a symmetric Dirichlet prior (Mukherjee "
            "et al. 2009)."
        )
    if family.offsets:
        yield "The rates could differ between series."
    if np.isfinite(answers.fit.posterior.attrs.get("log_odds_of_flip", np.nan)):
        yield "The data favoured this model of the noise over the other one that was tried."
    if family.design.held is not None:
        yield f"Of the values, {int(family.design.held.sum()):,} were set by intervention, and not modelled."
    if answers.fit.record.prior is not None:
        yield from _graph_prior(family.admit(answers.fit.record.prior))


def _graph_prior(prior: GraphPrior) -> Iterator[str]:
    largest = int(np.isfinite(prior.log_size).sum(axis=1).max() - 1)
    loops = ", besides itself" if prior.free_loops else ""
    yield (
        "The prior allowed each node up to "
        f"{counted(largest, 'parent')}{loops}{', in an acyclic graph' * prior.acyclic}."
    )
    if required := int(prior.required.sum()):
        yield f"It required {counted(required, 'edge')}."
    between = ~np.eye(len(prior.required), dtype=bool) & ~prior.required
    if ruled_out := int(np.isneginf(prior.log_weight[between]).sum()):
        yield f"It ruled out {counted(ruled_out, 'edge')}."
    if _unequal(prior.log_weight[between]):
        yield "Edges had unequal prior weights."


def _data(answers: Answers) -> str:
    family = answers.family
    sizes = np.bincount(family.outcome.codes, minlength=len(family.predicted))
    classes = joined(
        f"{size:,} of class {label}" for label, size in zip(family.predicted, sizes, strict=True)
    )
    return f"{counted(answers.samples, 'sample')} ({classes}), with {counted(len(family.names), 'variable')},"


def _cuts(answers: Answers) -> Iterator[str]:
    if count := int(answers.family.levels.continuous.sum()):
        yield f"Continuous variables ({count:,}) were cut {cut_rule(answers)}."


def _subset_prior(answers: Answers) -> Iterator[str]:
    if given := [*answers.family.covariates.names, *answers.forced]:
        yield f"Every model held {answers.names.joined(given, most=20)}."
    if (prior := answers.fit.record.prior) is not None:
        mean = answers.inclusion["prior"].sum() - len(answers.forced)
        weights = ", with unequal weights" if _unequal(prior.log_weight) else ""
        yield (
            f"The prior selected {mean:.2g} variables on average and at most {answers.largest_size}{weights}."
        )


def _unequal(log_weights: np.ndarray) -> bool:
    return len(np.unique(log_weights[np.isfinite(log_weights)].round(9))) > 1


def _computation(answers: Answers) -> Iterator[str]:
    verdict, (chains, draws) = answers.verdict, answers.fit.indicators.shape[:2]
    software = f"bayesieve {version('bayesieve')}"
    if verdict.exact:
        yield f"The posterior was computed by enumeration with {software}."
        return
    yield f"The posterior was sampled with {software}, in {counted(chains, 'chain')} of {draws:,} kept draws."
    if verdict.exhaustive_order:
        yield (
            f"All sets of up to {counted(verdict.exhaustive_order, 'variable')} were scored beforehand, to "
            "guide the proposals."
        )
    if verdict:
        yield (
            f"R-hat was at most {verdict.rhat:.2f}, and the Monte Carlo standard error of any probability at "
            f"most {verdict.mcse:.3f}."
        )
    else:
        yield "The chains had not converged when sampling stopped."
