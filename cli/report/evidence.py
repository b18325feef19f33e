"""How strong the evidence for any signal is, by the library's Bayes factor, and how far the search went."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from bayesieve.cli.report.answers import Answers
from bayesieve.cli.report.words import joined
from bayesieve.workflows.evidence.bayes_factor import bayes_factor, exceeds, stated

HINT, STRONG = 3.0, 20.0  # Kass and Raftery's "positive" and "strong"
ROUGH = 1.0  # a larger error of the log Bayes factor can't place it between those


@dataclass(frozen=True)
class Finding:
    """The kind "many" is a signal that no few variables own; an "unknown" fit can't tell if there is one."""

    kind: Literal["clear", "many", "hint", "nothing", "unknown"]
    headline: str
    paragraphs: list[str]
    only_background: bool = False  # the signal is that of many small effects, and none stands out

    @property
    def has_signal(self) -> bool:
        return self.kind not in ("nothing", "unknown")

    @property
    def has_leads(self) -> bool:
        """Without any, the best rule or coefficient is noise, and would only mislead."""
        return self.has_signal and not self.only_background


def strength(answers: Answers) -> Literal["strong", "hint", "none", "unknown"]:
    """An unfinished search can show that there is a signal, but not that there is little or none."""
    if (factor := answers.bayes_factor) is None:
        return "unknown"
    if exceeds(factor, STRONG):
        return "strong"
    if not answers.verdict or factor.bound > 0:
        return "unknown"
    if factor.log < np.log(HINT) and factor.log + 2 * factor.mcse < np.log(STRONG):
        return "none"
    return "hint" if factor.mcse < ROUGH and not factor.bound else "unknown"


def stated_factor(answers: Answers) -> str:
    """The Bayes factor in a sentence."""
    if (factor := answers.bayes_factor) is None:
        return f"There is no Bayes factor. {answers.refusals[bayes_factor]}".replace("`", "")
    if not answers.verdict and strength(answers) != "strong":
        return "There is no Bayes factor. A search that hasn't converged can make it far too small."
    pooled = any(cut.pooled is not None for cut in answers.about.cuts)
    kept = [*filter(None, [factor.kept]), *answers.related]
    text = (
        f"Bayes factor {stated(factor, '±')}{' at the central cut' * pooled}: "
        f"the data are {('', 'more than ', 'less than ')[factor.bound]}that many times as probable if "
        "something matters as if nothing does"
        f"{', beyond ' * bool(kept)}{joined(kept)}"
        f"{'' if answers.verdict else ', going by an unfinished search'}."
    )
    text += " That is only a bound, and the factor may be far from it." * bool(factor.bound)
    if factor.few is not None and factor.many is not None:
        return (
            f"{text} For a few variables that stand out it is {stated(factor.few, '±')}, and for a "
            f"background of many small effects {stated(factor.many, '±')}."
        )
    return text + " A background of many small effects counts as something." * answers.has_background


def undecided(answers: Answers, question: str) -> Finding:
    """The finding of a fit whose `strength` is unknown."""
    cause = "This fit doesn't settle" if answers.verdict else "The search stopped before it could tell"
    return Finding(
        "unknown", f"{cause} whether {question}.", ["That is no evidence that there is no effect."]
    )


def odds_ratio(answers: Answers, table: Any) -> Any:
    """How far the data raised the odds of each row of a table of probabilities."""
    resolution = 1e-15 if answers.verdict.exact else 1 / np.prod(answers.fit.indicators.shape[:2])
    absent = np.maximum(1 - table["probability"], resolution)
    return table["probability"] / absent * (1 - table["prior"]) / table["prior"]
