"""The command `network`, from the fit on."""

from bayesieve.cli.commands.network import Experiment
from bayesieve.cli.commands.results import cross_validated, publish
from bayesieve.cli.inputs import symbols
from bayesieve.cli.options import Run, Validation, Wiring
from bayesieve.cli.report.answers import Answers
from bayesieve.cli.report.page import Origin
from bayesieve.cli.terminal import tell, working
from bayesieve.models.papers import han2014
from bayesieve.workflows.fitting.infer_network import infer_network
from bayesieve.workflows.fitting.sample import sample


def infer(experiment: Experiment, wiring: Wiring, validation: Validation, run: Run) -> bool:
    """Do the job, and return whether the fit converged."""
    table, budget = experiment.table, run.budget
    with working("Fitting", disposable=True):
        if wiring.paper:
            trace = sample(han2014(experiment.data, **experiment.settings), **budget)
        else:
            trace = infer_network(experiment.data, **experiment.settings, **budget)
            tell(trace["posterior"].attrs["summary"])
    groups = None if experiment.groups is None else experiment.groups.to_numpy()
    answers = Answers(
        trace, None, symbols(table), cross_validated(trace, validation.folds, groups, run, table)
    )
    origin = Origin.of(experiment.path, table)
    return publish(answers, origin, experiment.out, run, experiment.recipe)
