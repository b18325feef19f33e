"""Numbers, names and formulas as a reader would say them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from bayesieve.formulas import parser

_SPOKEN = {"&": "AND", "|": "OR", "^": "XOR", "~": "NOT ", "==": "=", "!=": "≠", "<=": "≤"}
_SPOKEN |= {"True": "always", "False": "never"}
_MEANINGS = {
    "accuracy": "the share predicted right",
    "balanced_accuracy": "the same, with all classes weighted equally",
    "log_loss": "surprise at the truth; lower is better",
    "rmse": "the root mean squared error; lower is better",
    "concordance": "the share of pairs put in the right order",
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

    @property
    def name(self) -> str:
        return "RMSE" if self.column == "rmse" else self.column.replace("_", " ")

    @property
    def meaning(self) -> str:
        return _MEANINGS.get(self.column, "")

    def value(self, value: float, error: float | None = None) -> str:
        style = ".1%" if self.column.endswith("accuracy") else ".3f" if self.column == "log_loss" else ".3g"
        text = format(value, style)
        return text if error is None else f"{text} ± {self.value(error)}"

    def compared(self, figures: Mapping[str, float]) -> str:
        model, guess = self.value(figures["model"], figures["error"]), self.value(figures["baseline"])
        return f"the {self.name} was {model} against {guess} for a guess"


def joined(items: Iterable[Any], word: str = "and", most: int = 6) -> str:
    """As in "a, b and c", or "a, b and 7 others"."""
    texts = [str(item) for item in items]
    if len(texts) > most:
        texts = [*texts[: most - 1], f"{len(texts) - most + 1:,} others"]
    return f"{', '.join(texts[:-1])} {word} {texts[-1]}" if len(texts) > 1 else "".join(texts)


def percent(share: float) -> str:
    """A probability, which is never rounded to certainty."""
    if share != share:
        return "unknown"
    return ">99%" if share >= 0.995 else "<1%" if share <= 0.005 else f"{share:.0%}"


def chance(share: float) -> str:
    """`percent` for a sentence."""
    return percent(share).replace(">", "over ").replace("<", "under ")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def readable(text: Any) -> str:
    """Replace control characters, which SVG forbids and which could reorder the text around them."""
    return "".join(char if char.isprintable() or char == "\n" else " " for char in str(text))
