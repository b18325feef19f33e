"""The command `network`, from the fit on: infer, write and show."""

import sys
from pathlib import Path
from typing import Any

import networkx as nx
import pandas as pd

from bayesieve.cli.folder import results_folder, write_csv
from bayesieve.cli.inputs import symbols
from bayesieve.cli.network import Experiment
from bayesieve.cli.options import Run, Wiring
from bayesieve.cli.report import write_report
from bayesieve.cli.report_finding import finding
from bayesieve.cli.terminal import show, show_table, show_verdict, tell, typed_command, working
from bayesieve.data.errors import InputError
from bayesieve.diagnostics.check import check
from bayesieve.diagnostics.inclusion import edges
from bayesieve.diagnostics.network import best_network, to_networkx
from bayesieve.diagnostics.rules import rules
from bayesieve.models.papers import han2014
from bayesieve.workflows.infer_network import infer_network
from bayesieve.workflows.sample import sample
from bayesieve.workflows.storage import save

SHOWN_EDGES = 15


def infer(experiment: Experiment, wiring: Wiring, run: Run) -> bool:
    """Do the job, and return whether the fit converged."""
    table, budget = experiment.table, run.budget | {"progressbar": sys.stderr.isatty()}
    with working("Fitting"):
        if wiring.paper:
            trace = sample(han2014(experiment.data, **experiment.settings), **budget)
        else:
            trace = infer_network(experiment.data, **experiment.settings, **budget)
            tell(trace["posterior"].attrs["summary"])
    known = symbols(table)
    with working("Writing"), results_folder(experiment.out, run.overwrite) as folder:
        found = _with_symbols(edges(trace), known)
        write_csv(folder / "edges.csv", found)
        write_csv(folder / "rules.csv", rules(trace))
        _export(trace, folder)
        save(trace, folder / "trace.nc")
        origin: dict[str, Any] = {"source": experiment.path.name, "command": typed_command()}
        write_report(folder / "report.html", trace, **origin, reading=table.summary(), symbols=known)
    show(f"{finding(trace, symbols=known).headline}\n")
    show_table(found[found["source"] != found["target"]], SHOWN_EDGES)
    return show_verdict(check(trace), experiment.out)


def _with_symbols(found: pd.DataFrame, known: dict[str, str]) -> pd.DataFrame:
    ends = ("source", "target") if known else ()
    return found.assign(**{f"{end}_symbol": found[end].map(known).fillna("") for end in ends})


def _export(trace: Any, folder: Path) -> None:
    nx.write_graphml(to_networkx(trace), folder / "network.graphml")
    try:
        best_network(trace).write(folder / "network.bnet")
    except InputError as error:
        tell(f"There is no network.bnet. {error}")
