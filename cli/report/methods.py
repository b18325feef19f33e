"""A methods paragraph that can go into a paper, and the settings behind it."""

import math
from collections.abc import Iterator
from functools import singledispatch
from importlib.metadata import version
from typing import Any

import numpy as np

from bayesieve.cli.report.answers import Answers
from bayesieve.cli.report.words import counted
from bayesieve.diagnostics.answers.recalibration import is_recalibrated
from bayesieve.models.priors.graph_prior import GraphPrior
from bayesieve.models.priors.subset_prior import SubsetPrior
from bayesieve.workflows.validation.refit import whole_prior

PANEL = (
    " A short panel of variables was chosen by forward search, projecting the posterior mean of the linear "
    "predictor on each list."
)


def paragraph(answers: Answers, preparation: str) -> str:
    """``preparation`` is what a command did to its table. Without it, the fit says what it knows of that."""
    about, prior = answers.about, whole_prior(answers.fit)
    if not preparation and answers.inputs.preparation is not None:
        preparation = " ".join(answers.inputs.preparation.methods(answers.inputs.names))
    sentences = [preparation, about.data, *about.methods, *how_cut(answers)]
    if answers.given:
        sentences.append(f"Every model held {answers.names.joined(answers.given, most=20)}.")
    sentences += [*_prior(prior and answers.fit.family.admit(prior)), *_computation(answers)]
    if answers.bayes_factor is not None:
        sentences.append(
            "The Bayes factor compares all other models, weighted by the prior, with the empty one"
            f"{', which has no background' * answers.has_background}."
        )
    if answers.stand_ins is not None:
        sentences.append(
            "The most probable table was weighed against small effects of all "
            "variables, in a linear mixed model."
        )
    if is_recalibrated(answers.fit):
        sentences.append(
            "Predicted probabilities were pooled with those of the background alone, and recalibrated by "
            "leave-one-out within the training samples."
        )
    if answers.misfits is not None:
        sentences.append("The fit was checked against data simulated from its posterior.")
    if answers.validation is not None:
        sentences.append(
            f"Prediction was assessed by {answers.validation.headline}, with the model fitted and its "
            "variables selected anew within each fold."
            + " The counts were prepared anew in each too."
            * (answers.inputs.library is not None)
        )
    return " ".join(filter(None, sentences))


def settings(answers: Answers) -> dict[str, Any]:
    attrs = answers.fit.posterior.attrs
    return {
        "Seed": attrs.get("random_seed", "not recorded"),
        "Precision": attrs.get("precision", "not recorded"),
        "Software": ", ".join(f"{name} {version(name)}" for name in ("bayesieve", "PyMC", "NumPy", "numba")),
    }


def how_cut(answers: Answers) -> Iterator[str]:
    for table in answers.about.cuts:
        if count := int(table.levels.continuous.sum()):
            yield f"Continuous {table.noun} ({count:,}) were cut {table.how}."


@singledispatch
def _prior(prior: Any) -> Iterator[str]:
    yield "The priors were those of our own PyMC model."


@_prior.register
def _subset_prior(prior: SubsetPrior) -> Iterator[str]:
    mean = prior.inclusion().sum() - len(prior.forced)
    largest = min(len(prior.log_size) - 1, np.isfinite(prior.log_weight).sum())
    weights = ", with unequal weights" * _unequal(prior.log_weight)
    yield f"The prior selected {mean:.3g} variables on average and at most {largest:,}{weights}."


@_prior.register
def _graph_prior(prior: GraphPrior) -> Iterator[str]:
    largest = int(np.isfinite(prior.log_size).sum(axis=1).max() - 1)
    besides = ["itself"] * bool(prior.free_loops) + ["those required"] * bool(prior.required.any())
    yield (
        f"The prior allowed each node up to {counted(largest, 'parent')}"
        f"{', besides ' * bool(besides)}{' and '.join(besides)}{', in an acyclic graph' * prior.acyclic}."
    )
    if required := int(prior.required.sum()):
        yield f"It required {counted(required, 'edge')}."
    between = ~np.eye(len(prior.required), dtype=bool) & ~prior.required
    if ruled_out := int(np.isneginf(prior.log_weight[between]).sum()):
        yield f"It ruled out {counted(ruled_out, 'edge')}."
    if _unequal(prior.log_weight[between]):
        yield "Edges had unequal prior weights."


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
            f"All {'sets' if answers.terms is None else 'terms'} of up to "
            f"{counted(verdict.exhaustive_order, 'variable')} were scored beforehand"
            f"{', at a few thresholds' * (answers.terms is not None)}, to guide the proposals."
        )
    if verdict:
        rhat, mcse = (math.ceil(1000 * figure) / 1000 for figure in (verdict.rhat, verdict.mcse))
        yield (
            f"R-hat was at most {rhat:.3f}, and the Monte Carlo standard error of any inclusion probability "
            f"at most {mcse:.3f}."
        )
    else:
        yield "The chains had not converged when sampling stopped."
