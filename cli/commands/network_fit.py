"""The command `network`, from the fit on: infer, write and show."""

from pathlib import Path
from typing import Any

import networkx as nx

from bayesieve.cli.commands.network import Experiment
from bayesieve.cli.folder import results_folder, write_csv
from bayesieve.cli.inputs import symbols, with_symbols
from bayesieve.cli.options import Run, Wiring
from bayesieve.cli.report.answers import Answers
from bayesieve.cli.report.finding import finding
from bayesieve.cli.report.page import write_report
from bayesieve.cli.terminal import show, show_table, show_verdict, tell, typed_command, working
from bayesieve.data.errors import InputError
from bayesieve.diagnostics.answers.network import best_network, to_networkx
from bayesieve.models.papers import han2014
from bayesieve.workflows.fitting.infer_network import infer_network
from bayesieve.workflows.fitting.sample import sample
from bayesieve.workflows.storage import save

SHOWN_EDGES = 15


def infer(experiment: Experiment, wiring: Wiring, run: Run) -> bool:
    """Do the job, and return whether the fit converged."""
    table, budget = experiment.table, run.budget
    with working("Fitting", disposable=True):
        if wiring.paper:
            trace = sample(han2014(experiment.data, **experiment.settings), **budget)
        else:
            trace = infer_network(experiment.data, **experiment.settings, **budget)
            tell(trace["posterior"].attrs["summary"])
    known = symbols(table)
    fitted = Answers(trace, symbols=known)
    with working("Writing"), results_folder(experiment.out, run.overwrite) as folder:
        found = with_symbols(fitted.edges, known)
        write_csv(folder / "edges.csv", found)
        write_csv(folder / "rules.csv", fitted.rules)
        _export(trace, folder)
        save(trace, folder / "trace.nc")
        origin: dict[str, Any] = {"source": experiment.path.name, "command": typed_command()}
        write_report(folder / "report.html", fitted, **origin, reading=table.summary())
    show(f"{finding(fitted).headline}\n")
    show_table(found[found["source"] != found["target"]], SHOWN_EDGES)
    return show_verdict(fitted.verdict, experiment.out)


def _export(trace: Any, folder: Path) -> None:
    nx.write_graphml(to_networkx(trace), folder / "network.graphml")
    try:
        best_network(trace).write(folder / "network.bnet")
    except InputError as error:
        tell(f"There is no network.bnet. {error}")
