"""Numbers, names and formulas as a reader would say them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from bayesieve.diagnostics.answers.scores import errors_in_interval, score_name
from bayesieve.formulas import parser

_SPOKEN = {"&": "AND", "|": "OR", "^": "XOR", "~": "NOT ", "==": "=", "!=": "≠", "<=": "≤"}
_SPOKEN |= {"True": "always", "False": "never"}
_MEANINGS = {
    "accuracy": "the share predicted right",
    "balanced_accuracy": "the same, with all classes weighted equally",
    "log_loss": "surprise at the truth; lower is better",
    "rmse": "the root mean squared error; lower is better",
    "concordance": "the share of pairs put in the right order; a coin gets 0.5",
}


@dataclass(frozen=True)
class Names:
    """Variables' names, each with its gene symbol if it has one."""

    symbols: Mapping[Any, str]

    def __call__(self, name: Any) -> str:
        symbol = self.symbols.get(name)
        return f"{symbol} ({name})" if symbol and symbol != name else str(name)

    def joined(self, names: Iterable[Any], word: str = "and", most: int = 6) -> str:
        return joined(map(self, names), word, most)

    def tokens(self, formula: str) -> list[tuple[str, str]]:
        """Split a formula from `bs.rules` into (kind, text), with its operators as words."""
        parts = []
        for kind, text in parser.tokens(formula):
            if kind == "name":
                parts.append((kind, self(text)))
            else:
                parts.append((kind if kind == "gate" else "text", _SPOKEN.get(text, text)))
        return _bracket_negations(parts)

    def spoken(self, formula: str) -> str:
        return "".join(text for _, text in self.tokens(formula))


def _bracket_negations(parts: list[tuple[str, str]]) -> list[tuple[str, str]]:
    """In words, "NOT a AND b" could be read in two ways."""
    for place in range(len(parts) - 2, -1, -1) if len(parts) > 2 else ():
        if parts[place] == ("gate", _SPOKEN["~"]) and parts[place + 1][0] == "name":
            parts[place : place + 2] = [("text", "("), *parts[place : place + 2], ("text", ")")]
    return parts


@dataclass(frozen=True)
class Score:
    """How to print one column of a table of held-out scores, known or not."""

    column: str
    of_probabilities: bool = False  # then a log loss can't be negative, as it can for densities

    @property
    def name(self) -> str:
        return score_name(self.column)

    @property
    def meaning(self) -> str:
        return _MEANINGS.get(self.column, "")

    def value(self, value: float) -> str:
        style = ".1%" if self.column.endswith("accuracy") else "#.3g" if self.column == "rmse" else ".3f"
        return format(value, ",.0f" if abs(value) >= 100 else style)

    def stated(self, figures: Mapping[str, float], independent: int, row: str = "model") -> tuple[str, str]:
        """The model's score or its gain, and the 95% interval. That of a share is Wilson's."""
        value, error = figures[row], figures["error" if row == "model" else "gain_error"]
        half, centre = (width := errors_in_interval(independent)) * error, value
        if row == "model" and self.column.endswith(("accuracy", "concordance")):
            spread = width**2 * (
                error**2 / (value * (1 - value)) if 0 < value < 1 and error else 1 / independent
            )
            centre = (value + spread / 2) / (1 + spread)
            half = (spread * value * (1 - value) + spread**2 / 4) ** 0.5 / (1 + spread)
        if not half:  # all samples gained alike, which says nothing of how others would
            return self.value(value), ""
        is_positive = row == "model" and (self.column != "log_loss" or self.of_probabilities)
        low = max(centre - half, 0.0) if is_positive else centre - half
        return self.value(value), f"{self.value(low)} to {self.value(centre + half)}"

    def compared(self, figures: Mapping[str, float], independent: int) -> str:
        model, interval = self.stated(figures, independent)
        model += f" ({interval})" * bool(interval)
        return f"the {self.name} was {model} against {self.value(figures['baseline'])} for a guess"


def joined(items: Iterable[Any], word: str = "and", most: int = 6) -> str:
    """As in "a, b and c", or "a, b and 7 others"."""
    texts = [str(item) for item in items]
    if len(texts) > most:
        texts = [*texts[: most - 1], f"{len(texts) - most + 1:,} others"]
    return f"{', '.join(texts[:-1])} {word} {texts[-1]}" if len(texts) > 1 else "".join(texts)


def percent(share: float, decimals: int = 0) -> str:
    """A probability, which is never rounded to certainty."""
    if share != share:
        return "unknown"
    least = 10.0 ** -(decimals + 2)
    if min(share, 1 - share) <= least / 2 * (1 + 1e-9):
        return f">{1 - least:.{decimals}%}" if share > 0.5 else f"<{least:.{decimals}%}"
    return f"{share:.{decimals}%}"


def chance(share: float) -> str:
    """`percent` for a sentence."""
    return percent(share).replace(">", "over ").replace("<", "under ")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def readable(text: Any) -> str:
    """Replace control characters, which SVG forbids and which could reorder the text around them."""
    return "".join(char if char.isprintable() or char == "\n" else " " for char in str(text))
