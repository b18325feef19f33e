"""The end of every fit: write each answer that it supports, and show the top of them."""

import re
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from bayesieve.cli.commands.predict import Recipe
from bayesieve.cli.folder import results_folder, write_csv, write_whole
from bayesieve.cli.inputs import note_aloud, with_symbols
from bayesieve.cli.options import Run
from bayesieve.cli.report.answers import Answers
from bayesieve.cli.report.evidence import stated_factor
from bayesieve.cli.report.finding import finding
from bayesieve.cli.report.page import Origin, render
from bayesieve.cli.report.sections import LEAST_SHOWN, MOST_ROWS
from bayesieve.cli.report.trust import doubts, failed_checks, held_out
from bayesieve.cli.report.variables import CONSTANT_RULES
from bayesieve.cli.terminal import SHOWN_ROWS, show, show_edges, show_table, show_verdict, tell, working
from bayesieve.data.errors import InputError
from bayesieve.data.readers.table import Table
from bayesieve.diagnostics.answers.network import best_network, to_networkx
from bayesieve.diagnostics.convergence.check import ConvergenceWarning
from bayesieve.kernels.runtime.clock import allowed_threads, allowing
from bayesieve.workflows.storage import save
from bayesieve.workflows.validation.cross_validation import CrossValidation, cross_validate

SHOWN_RULES = 3
ALONE = {"direction": "taken_alone"}  # that of a plain correlation, which a fitted effect may contradict
NOT_IN_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def publish(answers: Answers, origin: Origin, out: Path, run: Run, recipe: Recipe) -> bool:
    """Return whether the fit converged."""
    with working("Summarising", disposable=True), allowing(run.jobs or allowed_threads(), run.max_seconds):
        page, tables = render(answers, origin), _tables(answers)
    with working("Writing"), results_folder(out, run.overwrite) as folder:
        for name, table in tables.items():
            write_csv(folder / f"{name}.csv", table)
        save(answers.trace, folder / "trace.nc")
        write_whole(folder / "report.html", page)
        if "edges" in tables:
            _export(answers, folder)
        replace(recipe, failed=failed_checks(answers)).save(folder, origin.command)
    _show(answers, tables)
    return show_verdict(answers.verdict, out)


def cross_validated(trace: Any, folds: int, groups: Any, run: Run, table: Table) -> CrossValidation | None:
    """Held-out scores, or None. A table too small to split still gets its fit."""
    if not folds:
        return None
    try:
        # The summary says if a refit fell short. Its own warning would read as that of the whole fit.
        with (
            working("Cross-validating", disposable=True),
            warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
        ):
            return cross_validate(
                trace,
                folds=folds,
                groups=groups,
                max_seconds=run.max_seconds,
                random_seed=run.seed,
                n_jobs=run.jobs,
                scheduler=run.scheduler,
            )
    except InputError as error:
        note_aloud(table, f"There is no cross-validation. {error}")
        return None


def _tables(answers: Answers) -> dict[str, pd.DataFrame]:
    found, tables = finding(answers), {"coefficients": answers.coefficients}
    if answers.terms is not None and answers.rules is not None:
        tables["terms"] = _named(answers.terms.drop(columns="variables"), answers)
        tables["rules"] = _named(answers.rules, answers)
        tables["interactions"] = answers.interactions
    elif not found.only_background:
        tables["rules"] = answers.rules
    if answers.parts:
        tables["shares"] = pd.DataFrame(answers.parts).rename(columns={"name": "part"})
    if answers.inclusion is not None:
        tables["inclusion"] = included = answers.inclusion.reset_index()
        if answers.symbols:
            included["symbol"] = included["variable"].map(answers.symbols).fillna("")
        if answers.fitted_directions is not None:
            tables["inclusion"] = included = included.join(answers.fitted_directions, on="variable")
        if answers.directions is not None:
            tables["inclusion"] = included.join(answers.directions.rename(columns=ALONE), on="variable")
    if (panel := answers.panel(found.kind)) is not None:
        tables["panel"] = answers.panel_table(panel).rename(columns=ALONE)
    if answers.edges is not None:
        tables["edges"] = with_symbols(answers.edges, dict(answers.symbols))
    if answers.validation is not None:
        tables["cross_validation"] = answers.validation.scores.reset_index(names="predictor")
    return {name: table for name, table in tables.items() if table is not None}


def _named(table: pd.DataFrame, answers: Answers) -> pd.DataFrame:
    """What is about no class is about the target, which the library knows only as the likelihood."""
    classes = answers.fit.family.only_outcome.reported()[0] or []
    return table.assign(outcome=[each if each in classes else answers.target for each in table["outcome"]])


def _export(answers: Answers, folder: Path) -> None:
    import networkx as nx

    graph = to_networkx(answers.trace)
    if any(NOT_IN_XML.search(str(node)) for node in graph):  # backslashes are doubled, so no two names merge
        graph = nx.relabel_nodes(graph, lambda node: repr(str(node))[1:-1])
    nx.write_graphml(graph, folder / "network.graphml")
    try:
        best_network(answers.trace).write(folder / "network.bnet")
    except InputError as error:
        tell(f"There is no network.bnet. {error}")


def _brief(inclusion: pd.DataFrame) -> pd.DataFrame:
    """The top rows, with one direction: the fitted one where there is one."""
    table = inclusion.head(SHOWN_ROWS).drop(columns="correlation", errors="ignore")
    if "coefficient" in table:  # in the variable's units, so of any size
        sizes = [
            "" if pd.isna(each) else f"{each:+.3g}".rjust(len("coefficient")) for each in table["coefficient"]
        ]
        table = table.assign(coefficient=sizes).drop(columns="taken_alone", errors="ignore")
    return table.fillna(dict.fromkeys(["direction", "contrast", "taken_alone"], ""))


def _show(answers: Answers, tables: dict[str, pd.DataFrame]) -> None:
    found = finding(answers)
    show(f"{found.headline}\n{stated_factor(answers)}\n")
    if found.only_background:  # without these, the tables below would read as a finding
        show("\n".join(found.paragraphs) + "\n")
    if found.kind in ("clear", "many") and "shares" in tables:
        show_table(tables["shares"].rename(columns={"part": "part of the signal"}))
    if "inclusion" in tables:
        show_table(_brief(tables["inclusion"]))
    if "edges" in tables:
        show_edges(tables["edges"])
    if "terms" in tables:
        if found.has_leads and len(terms := tables["terms"][tables["terms"]["probability"] >= LEAST_SHOWN]):
            show_table(terms[["outcome", "probability", "effect", "low", "high", "rows", "term"]], MOST_ROWS)
    elif found.has_leads and "outcome" in tables.get("rules", ()):
        best = tables["rules"].groupby("outcome", sort=False).head(SHOWN_RULES)
        show_table(best[["outcome", "probability", "rule"]])
        if best["rule"].iloc[0] in CONSTANT_RULES:
            show("True or False alone: the rate stays on one side of a half. The report has the rates.\n")
    if "panel" in tables:
        show(f"A short panel for prediction: {answers.names.joined(tables['panel']['variable'], most=20)}.\n")
    if answers.validation is not None:
        show(f"{answers.validation}\n{held_out(answers, found).title}\n")
    for check in doubts(answers, found):
        if check.status != "good":
            show(f"{check.title} {check.text}\n")
