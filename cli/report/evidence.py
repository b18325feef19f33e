"""How strong the evidence for any signal is, by the library's Bayes factor, and how far the search went."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from bayesieve.cli.report.answers import Answers
from bayesieve.workflows.evidence.bayes_factor import bayes_factor

HINT, STRONG = 3.0, 20.0  # Kass and Raftery's "positive" and "strong"
ROUGH = 1.0  # a larger error of the log Bayes factor can't place it between those


@dataclass(frozen=True)
class Finding:
    """The kind "many" is a signal that no few variables own; an "unknown" fit can't tell if there is one."""

    kind: Literal["clear", "many", "hint", "nothing", "unknown"]
    headline: str
    paragraphs: list[str]

    @property
    def has_signal(self) -> bool:
        """Without one, the best rule or coefficient is noise, and would only mislead."""
        return self.kind not in ("nothing", "unknown")


def strength(answers: Answers) -> Literal["strong", "hint", "none", "unknown"]:
    """An unfinished search can show that there is a signal, but not that there is little or none."""
    if (factor := answers.bayes_factor) is None:
        return "unknown"
    if factor.log - 2 * factor.mcse > np.log(STRONG):
        return "strong"
    if not answers.verdict:
        return "unknown"
    if factor.log < np.log(HINT) and factor.log + 2 * factor.mcse < np.log(STRONG):
        return "none"
    return "hint" if factor.mcse < ROUGH else "unknown"


def stated_factor(answers: Answers) -> str:
    """The Bayes factor in a sentence."""
    if (factor := answers.bayes_factor) is None:
        return f"There is no Bayes factor. {answers.refusals[bayes_factor]}".replace("`", "")
    if not answers.verdict and strength(answers) != "strong":
        return "There is no Bayes factor. A search that hasn't converged can make it far too small."
    value = f"{np.exp(factor.log):.3g}" if abs(factor.log) < 6.9 else f"10^{factor.log / np.log(10):.1f}"
    pooled = any(cut.pooled is not None for cut in answers.about.cuts)
    return (
        f"Bayes factor {value} (log {factor.log:.2f} ± {factor.mcse:.2f}){' at the central cut' * pooled}: "
        "the data are that many times as probable if something matters as if nothing does"
        f"{'' if answers.verdict else ', going by an unfinished search'}."
    )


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
