"""Whether to trust a finding: the checks, each in a sentence or two."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesieve.cli.report.answers import Answers
from bayesieve.cli.report.finding import Finding

BETTER = 0.95  # of the baseline's log loss; chance alone often gains a little
FEW_CHANGES = 0.05


class Check(NamedTuple):
    """``status`` is "good", "note", "warn" or "bad"."""

    status: str
    title: str
    text: str


class Trust(NamedTuple):
    status: str
    headline: str
    checks: list[Check]


def trust(answers: Answers, found: Finding, validation: Any) -> Trust:
    checks = [_computation(answers), _held_out(answers, found, validation), *_cautions(answers, found)]
    statuses = {check.status for check in checks}
    if "bad" in statuses:
        return Trust("bad", "Not yet: run it for longer.", checks)
    if "warn" in statuses:
        return Trust("warn", "With care.", checks)
    if found.kind == "hint":
        return Trust("warn", "As a lead, not as a result.", checks)
    return Trust("good", "Yes, as far as these samples go.", checks)


def _computation(answers: Answers) -> Check:
    verdict = answers.verdict
    if verdict.exact:
        return Check(
            "good",
            "The computation is exact.",
            "Every allowed model was weighed, so a rerun gives the same probabilities.",
        )
    if not verdict:
        text = (
            "It stopped before its answer had settled, so any figure here may change. Run it again with a "
            "larger --max-seconds."
        )
        return Check("bad", "The computation didn't finish.", text)
    points = max(1, round(200 * verdict.mcse))
    text = f"Each probability is good to about {points} percentage point{'s' * (points > 1)}."
    if (runs := len(answers.fit.indicators)) > 1:
        text = f"{runs} separate runs agree. {text}"
    return Check("good", "The computation converged.", text)


def _held_out(answers: Answers, found: Finding, validation: Any) -> Check:
    if validation is None:
        return Check("note", "It wasn't tested on new samples.", "There is no cross-validation in this run.")
    model, baseline = (validation.scores.loc[name] for name in ("model", "baseline"))
    guess = "each variable's own last value" if answers.unit == "transition" else "the commonest class"
    text = (
        f"On {answers.unit}s that were kept out of the fit, {model['accuracy']:.0%} of predictions were "
        f"right, against {baseline['accuracy']:.0%} from {guess} alone."
    )
    ratio, claimed = model["log_loss"] / baseline["log_loss"], found.kind in ("clear", "many")
    if ratio > BETTER:
        if claimed:
            return Check(
                "warn",
                "It predicts little better than a guess.",
                f"{text} The effect is weak, or may not carry over to new samples.",
            )
        return Check(
            "note", "It predicts little better than a guess.", f"{text} That agrees with the finding."
        )
    if round(model["accuracy"], 2) <= round(baseline["accuracy"], 2):
        text += " Its probabilities were nearer the truth, though."
    if not answers.is_network and (answers.forced or answers.family.covariates.names):
        text += " That includes what the variables in every model contribute."
    return Check("good" if claimed else "note", "It predicts better than a guess.", text)


def _changes(family: Any) -> NDArray[np.float64]:
    """The share of transitions in which each node changes its level."""
    before, after = family.design.split(family.observed, -1)
    known = (before >= 0) & (after >= 0)
    return (((before != after) & known).sum(axis=0) / np.maximum(known.sum(axis=0), 1))[family.candidates]


def _cautions(answers: Answers, found: Finding) -> Iterator[Check]:
    for caution in answers.verdict.cautions:
        text = caution.replace("`max_size`", "--max-size").replace("`max_parents`", "--max-parents")
        yield Check("warn", "A setting may limit the answer.", text)
    if answers.unit == "transition" and np.median(_changes(answers.family)) < FEW_CHANGES:
        text = (
            f"Once cut into levels, most variables change in under {FEW_CHANGES:.0%} of the steps, which "
            "leaves little to explain. If the series differ in their overall level, centre each one first."
        )
        yield Check("warn", "The variables seldom change.", text)
    order = answers.verdict.exhaustive_order
    if answers.kind == "boolean" and order is not None and order < (answers.largest_size or 0):
        sets = {
            0: "No set",
            1: "Every single variable",
            2: "Every variable and pair",
            3: "Every variable, pair and triple",
        }
        text = (
            f"{sets.get(order, f'Every set of up to {order} variables')} was tried in turn, and larger sets "
            "by a guided "
            f"search. That can miss a rule of {order + 1} or more variables whose parts show nothing on "
            "their own."
        )
        yield Check("note", f"The search was exhaustive up to {order} at a time.", text)
    if found.kind != "nothing":
        text = (
            "A variable can predict because it follows a true cause, or the batch that its samples came in."
        )
        yield Check("note", "Predicting isn't causing.", text)
