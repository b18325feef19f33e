"""Where the data look better suited to another command or option than the one that was typed."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from bayesieve.cli.commands.supervised import Study
from bayesieve.cli.options import Job
from bayesieve.cli.report.answers import Answers
from bayesieve.cli.report.evidence import STRONG
from bayesieve.data.matrices import column_range, stored
from bayesieve.workflows.evidence.bayes_factor import exceeds

_TIME = re.compile(
    r"(.*[ _.])?(time|surv\w*|follow.?up|days?|weeks?|months?|years?|os|pfs|rfs|dfs)([ _.].*)?", re.I
)
_EVENT = re.compile(r"(.*[ _.])?(event|status|dead|death|died|censor\w*|relapse)([ _.].*)?", re.I)
MOST_LEVELS = 3  # of variables such as mutations and genotypes
MANY = 20
MOST_INPUTS = 4  # of a truth table that can still be read, and filled by the usual few hundred rows


def advice(job: Job, study: Study, answers: Answers, has_signal: bool) -> Iterator[str]:
    """A sentence or two for each."""
    target, count, labels = job.target.target, len(study.X.names), answers.fit.family.only_outcome.labels
    cut = sum(table.levels.continuous.sum() for table in answers.about.cuts)
    if not job.rows.event and _TIME.fullmatch(target) and (event := _event_column(study, target)):
        yield (
            f"If {target!r} is a time and {event!r} says whether it ended in an event, this fit ignores the "
            f"censoring. Use `bayesieve regression` with --event {event!r}."
        )
    elif job.target.target_cut is not None:
        yield (
            f"Cutting {target!r} loses information. `bayesieve regression` takes its values as they are, and "
            "so does `bayesieve rules`."
        )
    elif job.model.of_classes and not job.order and len(labels) > 2 and study.y.dtype.kind in "iuf":
        yield "The classes are numbers. If they are grades, `bayesieve regression` uses their order."
    if labels and cut > max(count / 2, MANY):
        yield (
            "Most variables are continuous, and were cut into levels. `bayesieve probit` takes their values "
            "as they are; `bayesieve compare` tells which fit predicts better."
        )
    elif not (has_signal or job.model.finds_interactions) and _are_levels(study):
        others = (
            "`bayesieve boolean` and `bayesieve rules` also find"
            if len(labels) == 2
            else "`bayesieve rules` also finds"
        )
        yield f"The variables have few levels. {others} those that act only together."
    elif has_signal and answers.truth_table is not None and _typical_size(answers) > MOST_INPUTS:
        yield (
            "A truth table doubles with each variable, so it holds one small rule. `bayesieve rules` adds up "
            "several."
        )
    elif answers.terms is not None and answers.bayes_factor and exceeds(answers.bayes_factor.many, STRONG):
        command = "probit" if labels else "regression"
        yield f"Many small effects add up here. `bayesieve {command}` gives a short panel for such a signal."


def _typical_size(answers: Answers) -> float:
    return float(np.median(answers.fit.indicators.sum(axis=2)))


def _event_column(study: Study, target: str) -> str | None:
    for table in (study.table.samples, study.table):
        for name in filter(_EVENT.fullmatch, table.columns):
            if name != target and pd.Series(table[name]).nunique() == 2:
                return name
    return None


def _are_levels(study: Study) -> bool:
    lowest, highest = column_range(study.X.values)
    return bool(np.nanmax(highest - lowest) < MOST_LEVELS and not (stored(study.X.values) % 1 > 0).any())
