"""The commands. Each imports its work when it runs, so that help and mistakes are answered at once."""

import io
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from importlib.metadata import version as installed
from pathlib import Path
from typing import Annotated, Any

import typer

from bayesieve.cli.options import (
    FLAG,
    MODEL,
    OUTCOME,
    RUN,
    Background,
    Course,
    Cut,
    Job,
    Jobs,
    Kinship,
    Model,
    Order,
    PriorOptions,
    RowOptions,
    Run,
    Scale,
    Seed,
    Source,
    TablePath,
    TargetOptions,
    Validation,
    Variables,
    Wiring,
    given,
    option,
    with_groups,
)
from bayesieve.cli.terminal import NOT_CONVERGED, importing, show_warning, tell
from bayesieve.data.errors import InputError, MissingExtra

FAILED, BAD_INPUT = 1, 2

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"bayesieve {installed('bayesieve')}")
        raise typer.Exit


@app.callback()
def about(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_show_version, is_eager=True)
    ] = False,
) -> None:
    """Which few of thousands of variables drive an outcome, by what rule, and how surely.

    Examples:
      bayesieve demo
      bayesieve boolean table.csv --target class --out results
      bayesieve predict results new.csv

    Exit codes: 0 done, 1 system failure, 2 bad input, 3 results written but not converged.
    """


@app.command()
@with_groups
def boolean(
    table: TablePath,
    target: TargetOptions,
    source: Source,
    variables: Variables,
    prior: PriorOptions,
    *,
    cut: Cut = None,
    alpha: Annotated[
        float | None, option(MODEL, "Beta prior of each cell's rate; small for clean rules.", "X")
    ] = None,
    run: Run,
    validation: Validation,
) -> None:
    """Find the few variables whose logical combination decides a class, and the rule.

    Examples:
      bayesieve boolean mutations.csv --target resistant --out results
      bayesieve boolean snps.raw --labels clinic.xlsx --target ill --covariates sex
      bayesieve boolean hiv.csv --target 3TC --target-cut 0.5 --predictors 'RT*'
    """
    settings = {"cut": cut, "alpha": alpha}
    model = Model(
        "boolean", "boolean_model", "mukherjee2009", finds_interactions=True, table_options=("cut", "alpha")
    )
    _explain(Job(model, table, source, variables, target, prior, settings, validation, run))


@app.command()
@with_groups
def probit(
    table: TablePath,
    target: TargetOptions,
    source: Source,
    variables: Variables,
    prior: PriorOptions,
    *,
    order: Order = None,
    c: Scale = None,
    background: Background = None,
    kinship: Kinship = None,
    preselect: Annotated[
        int | None, option(MODEL, "Keep only the genes that best separate the classes alone.", "N", min=1)
    ] = None,
    run: Run,
    validation: Validation,
) -> None:
    """Select the genes that separate two or more classes, by multinomial probit regression.

    Examples:
      bayesieve probit expression.csv --target class --out results
      bayesieve probit tumours.gct --labels tumours.cls --target class --log --floor 1
      bayesieve probit GSE1_series_matrix.txt.gz --target tissue --group patient
    """
    settings = {"c": c, "background": background, "kinship": kinship, "preselect": preselect}
    model = Model("probit", "probit_model", "zhou2004")
    _explain(Job(model, table, source, variables, target, prior, settings, validation, run, order))


@app.command()
@with_groups
def regression(
    table: TablePath,
    target: TargetOptions,
    source: Source,
    variables: Variables,
    prior: PriorOptions,
    *,
    family: Annotated[
        str | None,
        option(OUTCOME, "normal, student, ordinal, count or survival (default: read from the data).", "NAME"),
    ] = None,
    order: Order = None,
    rows: RowOptions,
    c: Scale = None,
    background: Background = None,
    kinship: Kinship = None,
    run: Run,
    validation: Validation,
) -> None:
    """Select the variables behind a measurement, a grade, a count or a survival time.

    Examples:
      bayesieve regression expression.csv --target yield --out results
      bayesieve regression tumours.csv --target grade --order low,middle,high
      bayesieve regression cohort.csv --target months --event status --event-is Dead
    """
    settings = {"family": family, "c": c, "background": background, "kinship": kinship}
    model = Model("regression", "regression_model", of_classes=False)
    _explain(Job(model, table, source, variables, target, prior, settings, validation, run, order, rows))


@app.command()
@with_groups
def rules(
    table: TablePath,
    target: TargetOptions,
    source: Source,
    variables: Variables,
    prior: PriorOptions,
    *,
    family: Annotated[
        str | None,
        option(OUTCOME, "classes, normal, student, ordinal, count or survival (default: read).", "NAME"),
    ] = None,
    order: Order = None,
    rows: RowOptions,
    max_literals: Annotated[
        int | None, option(MODEL, "The most variables in one rule (4).", "N", min=1, max=8)
    ] = None,
    c: Scale = None,
    background: Background = None,
    kinship: Kinship = None,
    run: Run,
    validation: Validation,
) -> None:
    """Find several rules whose effects add up, for a class, a measurement, a count or a survival time.

    Examples:
      bayesieve rules mutations.csv --target resistance --out results
      bayesieve rules snps.raw --labels clinic.csv --target ill --covariates age
      bayesieve rules mice.csv --target weight --kinship pedigree.csv --group cage
    """
    settings = {
        "family": family,
        "max_literals": max_literals,
        "c": c,
        "background": background,
        "kinship": kinship,
    }
    model = Model("rules", "rule_sum_model", of_classes=False, finds_interactions=True)
    _explain(Job(model, table, source, variables, target, prior, settings, validation, run, order, rows))


@app.command()
@with_groups
def network(
    table: TablePath,
    course: Course,
    source: Source,
    variables: Variables,
    wiring: Wiring,
    validation: Validation,
    run: Run,
) -> None:
    """Infer a regulatory network from samples, time series, knock-outs or single cells.

    Examples:
      bayesieve network arrays.csv --out results
      bayesieve network course.csv --series experiment --time minutes
      bayesieve network cells.h5ad --knock-outs guide --regulators tfs.txt
      bayesieve network cells.h5ad --pseudotime dpt_pseudotime --batch donor
      bayesieve network genome.csv --scheduler tcp://head:8786 --out results
    """
    from bayesieve.cli.commands.network import prepare

    experiment = prepare(table, given(source) | given(variables), course, wiring, validation, run)
    if experiment.per_target:
        with importing():
            from bayesieve.cli.commands.network_targets import infer_targets

        return _finish(infer_targets(experiment, wiring, run))
    with importing():
        from bayesieve.cli.commands.network_fit import infer

    _finish(infer(experiment, wiring, validation, run))


@app.command()
@with_groups
def predict(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The results of a fit with a --target.")],
    table: TablePath,
    source: Source,
    floor: Annotated[
        float | None, option(RUN, "Raise lower values to this before the fit's --log.", "X")
    ] = None,
    allow_absent: Annotated[
        bool, option(RUN, "Take variables that the table lacks as missing.", FLAG, "--allow-absent")
    ] = False,
    times: Annotated[
        list[str] | None, option(RUN, "For survival: give the chance of no event by each: 1,5.", "LIST")
    ] = None,
    interval: Annotated[float, option(RUN, "The probability between low and high.", "X")] = 0.9,
    kinship: Annotated[
        Path | None, option(RUN, "For a fit with one: how these samples are related to the fit's.", "FILE")
    ] = None,
    out: Annotated[Path | None, option(RUN, "Write the CSV here, not to stdout.", "FILE")] = None,
    overwrite: Annotated[bool, option(RUN, "Replace that file.", FLAG, "--overwrite")] = False,
) -> None:
    """Predict the outcome of new samples, and score the predictions if it is there.

    Examples:
      bayesieve predict results new.csv --out predictions.csv
      bayesieve predict results table.csv --where set=test
      bayesieve predict survival new.csv --times 1,5
    """
    from bayesieve.cli.commands.predict import predict_file

    predict_file(
        folder,
        table,
        source,
        floor,
        allow_absent,
        out,
        overwrite,
        times=times,
        interval=interval,
        kinship=kinship,
    )


@app.command()
def compare(
    folders: Annotated[
        list[Path], typer.Argument(metavar="DIR DIR...", help="Results for the same samples.")
    ],
    seed: Seed = 1,
    max_seconds: Annotated[float, option(RUN, "The time limit of each fit's refits.", "S", min=1e-3)] = 300,
    jobs: Jobs = None,
) -> None:
    """Rank saved fits of one outcome by how well each predicts the samples that it leaves out.

    Example:
      bayesieve compare tumours-boolean tumours-probit
    """
    with importing():
        from bayesieve.cli.commands.compare import compare_folders

    _finish(compare_folders(folders, random_seed=seed, max_seconds=max_seconds, n_jobs=jobs))


@app.command()
def demo(
    out: Annotated[
        Path | None, typer.Option(help="The folder (default: a new one here).", metavar="DIR")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an earlier demo in it.")] = False,
) -> None:
    """Run boolean, probit and network on example data, with no network and no files of yours."""
    from bayesieve.cli.commands.demo import demonstrate

    _finish(demonstrate(out, overwrite, run_command))


def _explain(job: Job) -> None:
    from bayesieve.cli.commands.supervised import prepare

    study = prepare(job)
    with importing():
        from bayesieve.cli.commands.supervised_fit import explain

    _finish(explain(job, study))


def _finish(converged: bool) -> None:
    if not converged:
        raise typer.Exit(NOT_CONVERGED)


def run_command(arguments: Sequence[str]) -> int:
    """Run one command line, and return its exit code."""
    typed, sys.argv = sys.argv, ["bayesieve", *arguments]
    try:
        with warnings.catch_warnings():
            warnings.showwarning = show_warning
            app(list(arguments), prog_name="bayesieve")
    except SystemExit as ending:
        return int(ending.code or 0)
    except InputError as error:
        return _fail(str(error), BAD_INPUT)
    except MemoryError as error:
        return _fail(f"Memory ran out. {error} Use fewer variables, or fewer --jobs.", FAILED)
    except OSError as error:
        return _fail(f"{error}. No results were written.", FAILED)
    except MissingExtra as error:
        return _fail(str(error), FAILED)
    finally:
        sys.argv = typed
    return 0


def _fail(message: str, code: int) -> int:
    tell(f"Error: {message}")
    return code


def _terminate(number: int, _: Any) -> None:
    sys.exit(128 + number)  # Unlike the default action, this clears up unfinished files.


def main() -> None:
    """The entry point."""
    os.environ.setdefault("MPLBACKEND", "Agg")
    signal.signal(signal.SIGTERM, _terminate)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    sys.exit(run_command(sys.argv[1:]))
