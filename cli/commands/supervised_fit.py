"""The commands `boolean` and `probit`, from the fit on: sample, cross-validate, write and show."""

import inspect
from typing import Any

import pandas as pd

from bayesieve.cli.commands.supervised import Study
from bayesieve.cli.folder import results_folder, write_csv
from bayesieve.cli.inputs import note_aloud, symbols
from bayesieve.cli.options import Job
from bayesieve.cli.report.answers import Answers
from bayesieve.cli.report.finding import finding
from bayesieve.cli.report.page import write_report
from bayesieve.cli.terminal import show, show_table, show_verdict, typed_command, working
from bayesieve.data.errors import InputError
from bayesieve.data.inputs import Columns
from bayesieve.data.readers.table import Table
from bayesieve.models import papers
from bayesieve.models.builders import boolean_model, probit_model
from bayesieve.workflows.fitting.sample import sample
from bayesieve.workflows.storage import save
from bayesieve.workflows.validation.cross_validation import cross_validate

SHOWN_RULES = 3


def explain(job: Job, study: Study) -> bool:
    """Do the job, and return whether the fit converged."""
    table = study.table
    with working("Fitting", disposable=True):
        model = _build(job, study.X, study.y, study.settings)
        trace = sample(model, **job.run.budget)
    validation = _cross_validate(job, trace, table)
    fitted = Answers(trace, job.target.target, symbols(table))
    with working("Writing"), results_folder(study.out, job.run.overwrite) as folder:
        answers = _tables(fitted)
        for name, answer in answers.items():
            write_csv(folder / f"{name}.csv", answer)
        if validation is not None:
            write_csv(folder / "cross_validation.csv", validation.scores.reset_index(names="predictor"))
        save(trace, folder / "trace.nc")
        study.recipe.save(folder, typed_command())
        origin: dict[str, Any] = {
            "source": job.path.name,
            "reading": table.summary(),
            "command": typed_command(),
        }
        write_report(folder / "report.html", fitted, **origin, validation=validation)
    show(f"{finding(fitted).headline}\n")
    show_table(answers["inclusion"])
    if "rules" in answers:
        best = answers["rules"].groupby("outcome", sort=False).head(SHOWN_RULES)
        show_table(best[["outcome", "probability", "rule"]])
        if best["rule"].iloc[0] in ("True", "False"):
            show("True or False alone: no state changes the likeliest class. The report has the rates.\n")
    if validation is not None:
        show(f"{validation}\n")
    return show_verdict(fitted.verdict, study.out)


def _build(job: Job, X: Columns, y: Any, settings: dict[str, Any]) -> Any:
    builders: dict[str, Any] = {
        "boolean": (boolean_model, papers.mukherjee2009),
        "probit": (probit_model, papers.zhou2004),
    }
    build = builders[job.model][job.prior.paper]
    for name in sorted(settings.keys() - inspect.signature(build).parameters.keys()):
        raise InputError(f"The published model has no --{name.replace('_', '-')}. Leave it out, or --paper.")
    return build(X, y, **settings)


def _tables(fitted: Answers) -> dict[str, pd.DataFrame]:
    included = fitted.inclusion.reset_index()
    if known_symbols := fitted.names.symbols:
        included["symbol"] = included["variable"].map(known_symbols).fillna("")
    if fitted.kind == "boolean":
        return {"inclusion": included, "rules": fitted.rules}
    return {"inclusion": included, "coefficients": fitted.coefficients}


def _cross_validate(job: Job, trace: Any, table: Table) -> Any:
    """Held-out scores, or None. A table too small to split still gets its fit."""
    folds, group, run = job.validation.folds, job.validation.group, job.run
    if not folds:
        return None
    try:
        with working("Cross-validating", disposable=True):
            return cross_validate(
                trace,
                folds=folds,
                groups=table.samples[group].to_numpy() if group else None,
                max_seconds=run.max_seconds / folds,
                random_seed=run.seed,
                n_jobs=run.jobs,
                scheduler=run.scheduler,
            )
    except InputError as error:
        note_aloud(table, f"There is no cross-validation. {error}")
        return None
