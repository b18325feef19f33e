"""The supervised commands, from the fit on. They differ only in the builder and its options."""

import inspect
from dataclasses import replace
from functools import partial
from typing import Any

from bayesieve.cli.commands.advice import advice
from bayesieve.cli.commands.results import cross_validated, publish
from bayesieve.cli.commands.supervised import Study
from bayesieve.cli.inputs import symbols
from bayesieve.cli.options import Job
from bayesieve.cli.report.answers import Answers
from bayesieve.cli.report.page import Origin
from bayesieve.cli.terminal import stopping, tell, working
from bayesieve.data.errors import InputError
from bayesieve.data.readers.spelling import TRUTH
from bayesieve.models import builders, papers
from bayesieve.workflows.fitting.sample import sample
from bayesieve.workflows.validation.recalibration import recalibrate


def explain(job: Job, study: Study) -> bool:
    """Do the job, and return whether the fit converged."""
    table = study.table
    with working("Fitting", disposable=True):
        model = _build(job, study)
        trace = sample(model, **job.run.budget)
    with stopping(disposable=True):  # apart, so that Ctrl-C during the fit ends the command first
        trace = recalibrate(trace, cores=job.run.jobs)
    target, groups = job.target.target, None if study.groups is None else study.groups.to_numpy()
    validation = cross_validated(trace, job.validation.folds, groups, job.run, table)
    samples = study.samples.drop(columns=[target, *job.rows.columns.values()], errors="ignore")
    answers = Answers(
        trace, target, symbols(table), validation, model, samples=samples, remarks=study.remarks
    )
    answers.advice = partial(advice, job, study, answers)
    outcome = answers.fit.family.only_outcome
    recipe = replace(study.recipe, outcomes=[str(label) for label in outcome.labels])
    if job.settings.get("family", "") is None:
        table.notes.append(f"The family {outcome.kind!r} was chosen from the data. --family sets another.")
    if job.model.table_options and answers.terms is not None:
        what = "groups" if answers.related else "a continuous covariate"
        text = (
            f"A truth table can't adjust for {what}. --alpha, or a --cut such as median, asks for one anyway."
        )
        answers.remarks.append(("This is a sum of rules, as from bayesieve rules.", text))
    _offer_the_other_class(job, answers, recipe.outcomes)
    origin = Origin.of(job.path, table)
    return publish(answers, origin, study.out, job.run, recipe)


def _build(job: Job, study: Study) -> Any:
    if not job.prior.paper:
        return getattr(builders, job.model.builder)(study.X, study.y, **study.settings)
    if job.model.published is None:
        raise InputError(f"`{job.model.command}` has no published model. Leave out --paper.")
    build = getattr(papers, job.model.published)
    for name in sorted(study.settings.keys() - inspect.signature(build).parameters.keys()):
        raise InputError(f"The published model has no --{name.replace('_', '-')}. Leave it out, or --paper.")
    return build(study.X, study.y, **study.settings)


def _offer_the_other_class(job: Job, answers: Answers, classes: list[str]) -> None:
    undirected = job.target.positive is None and job.target.target_cut is None
    named = len(classes) == 2 and not classes[1].isdigit() and classes[1].casefold() not in TRUTH
    if named and undirected and answers.terms is None and answers.rules is not None:
        tell(f"Rules say when a sample is {classes[1]!r}. For the other class: --positive {classes[0]!r}")
