"""The command `network` at genome scale: one target at a time, saved as they end."""

from pathlib import Path

from bayesieve.cli.commands.network import Experiment
from bayesieve.cli.folder import CHECKPOINT, results_folder, write_csv
from bayesieve.cli.inputs import symbols, with_symbols
from bayesieve.cli.options import Run, Wiring
from bayesieve.cli.report.page import Origin
from bayesieve.cli.report.targets import write_targets_report
from bayesieve.cli.terminal import show, show_edges, show_verdict, tell, working
from bayesieve.diagnostics.answers.target_fits import TargetFits
from bayesieve.workflows.storage import save
from bayesieve.workflows.targets.fit_targets import fit_targets
from bayesieve.workflows.targets.journal import OtherJobError


def infer_targets(experiment: Experiment, wiring: Wiring, run: Run) -> bool:
    """Do the job, and return whether every target was fitted and converged."""
    table, out = experiment.table, experiment.out
    tell(f"Targets are saved as they end. If this stops, run it again with --out {out} to go on.")
    with working(f"Fitting each of {len(experiment.data.names):,} targets on its own"):
        fits = _fit(experiment, wiring, run, out / CHECKPOINT)
    known = symbols(table)
    with working("Writing"), results_folder(out, overwrite=True, keep=CHECKPOINT) as folder:
        found = with_symbols(fits.edges, known)
        write_csv(folder / "edges.csv", found)
        write_csv(folder / "targets.csv", fits.outcomes().reset_index())
        save(fits, folder / "trace.nc")
        origin = Origin.of(experiment.path, table)
        write_targets_report(folder / "report.html", fits, origin, known)
    show()
    show_edges(found)
    return show_verdict(fits, out)


def _fit(experiment: Experiment, wiring: Wiring, run: Run, checkpoint: Path) -> TargetFits:
    """Even with --overwrite, the saved targets go only if they are those of another job."""
    settings = {
        name: value
        for name, value in (experiment.settings | run.budget).items()
        if name not in ("noise", "nodes")
    }
    settings |= {"n_jobs": settings.pop("cores"), "progressbar": True, "scheduler": run.scheduler}
    settings |= {
        "model": wiring.per_target or wiring.nodes or (wiring.noise and "boolean"),
        "checkpoint": checkpoint,
    }
    try:
        return fit_targets(experiment.data, **settings)
    except OtherJobError as error:
        if not run.overwrite:
            raise OtherJobError(f"{error} Or add --overwrite to start again.") from error
    checkpoint.unlink()
    return fit_targets(experiment.data, **settings)
