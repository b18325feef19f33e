"""Whether to trust a finding: the checks, each in a sentence or two."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from bayesieve.cli.report.answers import Answers
from bayesieve.cli.report.evidence import Finding
from bayesieve.cli.report.finding import finding
from bayesieve.cli.report.terms import screened
from bayesieve.cli.report.words import Score, chance, counted, joined
from bayesieve.diagnostics.answers.scores import beyond_baseline, errors_in_interval, worse_scores

ENTANGLED = 0.95  # the share of its variation past which the outcome is as good as a factor
MISFIT = 0.005  # the p below which one of up to six misfits counts


class Check(NamedTuple):
    """``status`` is "good", "note", "warn" or "bad"."""

    status: str
    title: str
    text: str


class Trust(NamedTuple):
    status: str
    headline: str
    checks: list[Check]


def trust(answers: Answers, found: Finding) -> Trust:
    checks = [
        _computation(answers),
        held_out(answers, found),
        *doubts(answers, found),
        *_cautions(answers, found),
    ]
    statuses = {check.status for check in checks}
    if "bad" in statuses:
        return Trust("bad", "Not yet.", checks)
    if "warn" in statuses or found.kind == "unknown":
        return Trust("warn", "With care.", checks)
    if found.kind == "hint":
        return Trust("warn", "As a lead, not as a result.", checks)
    return Trust("good", "Yes, as far as these checks go.", checks)


def _computation(answers: Answers) -> Check:
    verdict = answers.verdict
    if verdict.exact:
        text = "Every allowed model was weighed, so a rerun gives the same inclusion probabilities."
        return Check("good", "The computation is exact.", text)
    if not verdict:
        text = f"Any figure here may change. {verdict.problems[0]} Next: {verdict.advice}."
        return Check("bad", "The computation didn't converge.", text.replace("`", ""))
    points = counted(max(1, math.ceil(200 * verdict.mcse)), "percentage point")
    text = f"Each inclusion probability is good to about {points}."
    if (runs := len(answers.fit.indicators)) > 1:
        text = f"{runs} separate runs agree. {text}"
    return Check("good", "The computation converged.", text)


def held_out(answers: Answers, found: Finding) -> Check:
    """The claim rests on the log loss, which every model has. The first score is given too."""
    if (validation := answers.validation) is None:
        return Check("note", "It wasn't tested on new samples.", "There is no cross-validation in this run.")
    scores, about, claimed = validation.scores, answers.about, found.kind in ("clear", "many")
    gain, margin = scores.loc["gain"], errors_in_interval(validation.independent) * scores.loc["gain_error"]
    first = next(iter(scores.columns.drop("log_loss")), "log_loss")
    stated = [
        answers.score(name).compared(scores[name], validation.independent)
        for name in dict.fromkeys([first, "log_loss"])
    ]
    text = (
        f"On {about.unit}s that were kept out of the fit, {', and '.join(stated)}. The guess is from "
        f"{about.baseline}, and in brackets are 95% intervals."
    )
    if not validation.converged:
        text += " Some of those fits didn't converge, so the scores are rough."
    if helps := beyond_baseline(answers.fit):
        text += f" The gain includes that from {joined(helps)}."
    better, worse = gain > margin, worse_scores(scores, validation.independent)
    if worse or not better["log_loss"]:
        title = "It predicts worse than a guess." if worse else "The test can't tell it from a guess."
        if ahead := next((name for name in ("log_loss", first) if better[name]), None):
            behind = f"{Score(worse[0]).name} is worse" if worse else "log loss doesn't clearly"
            title = f"Its {Score(ahead).name} beats a guess, but its {behind}."
        if worse and better["log_loss"]:
            return Check("warn", title, f"{text} Don't rely on its predictions: the model may not suit.")
        doubt = " The effect may be weak, or the test too small, or it may not carry over." * claimed
        return Check("warn" if claimed else "note", title, text + doubt)
    status = "good" if claimed else "note"
    if found.kind == "nothing" and not helps:
        status, text = "warn", f"{text} That is more than the finding would lead you to expect."
    if better[first]:
        return Check(status, "It predicts better than a guess.", text)
    status = "note" if status == "good" and gain[first] < 0 else status
    return Check(status, f"Its log loss beats a guess, but its {Score(first).name} doesn't clearly.", text)


def failed_checks(answers: Answers) -> list[str]:
    """Those that speak against a fit, for whoever predicts from it later."""
    checks = trust(answers, finding(answers)).checks
    return [f"{each.title} {each.text}".strip() for each in checks if each.status in ("warn", "bad")]


def doubts(answers: Answers, found: Finding) -> Iterator[Check]:
    """The checks of the data: whether the model suits them, and what else the outcome follows."""
    if (misfits := answers.misfits) is not None:
        if failed := misfits.index[misfits["p"] < MISFIT].tolist():
            text = (
                f"Compared with data simulated from the fit, they show {joined(failed)}. So probabilities "
                f"and intervals may be too sure. {answers.fit.family.only_outcome.remedy}"
            )
            yield Check("warn", "The model doesn't fully suit the data.", text.strip())
        else:
            text = f"Beside data simulated from the fit, there is no sign of {joined(misfits.index, 'or')}."
            yield Check("good", "No misfit was found.", text)
    if found.has_leads and (split := answers.stand_ins) and split.explained:
        text = (
            "A truth table has no background of many small effects, such as "
            "relatives share. Beside one, only "
            f"{answers.names.joined(split.standing)} still stood out. A sum of rules allows for it: use "
            "bayesieve rules, or bs.rule_sum_model."
        )
        yield Check(
            "warn", f"A background explains as much as {answers.names.joined(split.explained)}.", text
        )
    if found.has_signal:
        yield from _followed(answers)
    for title, text in answers.remarks:
        yield Check("note", title, text)
    for text in answers.advice(found.has_signal):
        yield Check("note", "Another command may suit these data better.", text.replace("`", ""))


def _followed(answers: Answers) -> Iterator[Check]:
    broad = (
        "which the background allows for"
        if answers.has_background
        else "so those named may only stand for it"
    )
    reasons = {
        "technical": ("warn", "The finding may be an artefact of that. A batch can be made a covariate."),
        "annotation": ("note", "The finding may be about that. To see what is left, make it a covariate."),
        "component": (
            "note",
            f"That is a pattern shared by many variables, {broad}. It can be the "
            "biology in question, but also ancestry or a batch that wasn't recorded.",
        ),
    }
    for kind, (status, reason) in reasons.items():
        if own := [each for each in answers.factors if each.kind == kind and each.followed]:
            if own[0].share > ENTANGLED and kind != "component":
                reason = "So these samples can't tell an effect of one from an effect of the other."
            names, share = joined((each.measured.name for each in own), most=4), chance(own[0].share)
            text = (
                f"{'That' if len(own) == 1 else 'The first'} accounts for {share} of its variation. {reason}"
            )
            yield Check(status, f"The outcome follows {names}.", text)
    tried = [each for each in answers.factors if each.kind == "technical"]
    if tried and not any(each.followed for each in tried):
        names = joined((each.measured.name for each in tried), "or")
        yield Check("good", f"The outcome doesn't clearly follow {names}.", "")


def _cautions(answers: Answers, found: Finding) -> Iterator[Check]:
    verdict = answers.verdict
    for caution in verdict.cautions:
        text = caution.replace("`max_size`", "--max-size").replace("`max_parents`", "--max-parents")
        yield Check("warn", "The settings may limit the answer.", text.replace("`", ""))
    for title, text in answers.about.cautions:
        yield Check("warn", title, text)
    if (order := verdict.exhaustive_order) and not verdict.exact:
        text = (
            f"Every set of up to {counted(order, 'variable')} was tried in turn, and any larger ones by a "
            f"guided search. That can miss {order + 1} or more variables whose parts show nothing alone."
        )
        text = text if answers.terms is None else screened(order)
        if verdict.subsample_order:
            text += f" Sets of {verdict.subsample_order} were all tried too, "
            text += f"but on only {verdict.subsample_rows:,} of the rows."
        yield Check("note", f"The search was exhaustive up to {order} at a time.", text)
    if found.has_signal:
        text = "A variable can predict because it follows a true cause, or the batch that a sample came in."
        yield Check("note", "Predicting isn't causing.", text)
