"""Numbers, names and formulas as a reader would say them."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

_SPOKEN = {"&": "AND", "|": "OR", "^": "XOR", "~": "NOT ", "==": "=", "!=": "≠", "<=": "≤"}
# A name in backticks, a quoted label, an operator, or a plain name
_TOKEN = re.compile(
    r"""`((?:[^`]|``)*)`|('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")|([&|^~]|[=!<]=)|\b([^\W\d]\w*)"""
)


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
        parts, end = [], 0
        for match in _TOKEN.finditer(formula):
            quoted, label, operator, plain = match.groups()
            parts.append(("text", _rounded(formula[end : match.start()])))
            end = match.end()
            if operator:
                parts.append(("gate" if operator in "&|^~" else "text", _SPOKEN[operator]))
            elif label or plain in ("in", "not", "if", "True", "False"):
                parts.append(("text", {"True": "always", "False": "never"}.get(plain, match.group())))
            else:
                parts.append(("name", self(plain or quoted.replace("``", "`"))))
        return _bracket_negations([part for part in [*parts, ("text", _rounded(formula[end:]))] if part[1]])

    def spoken(self, formula: str) -> str:
        return "".join(text for _, text in self.tokens(formula))


def _bracket_negations(parts: list[tuple[str, str]]) -> list[tuple[str, str]]:
    """In words, "NOT a AND b" could be read in two ways."""
    for place in range(len(parts) - 2, -1, -1) if len(parts) > 2 else ():
        if parts[place] == ("gate", _SPOKEN["~"]) and parts[place + 1][0] == "name":
            parts[place : place + 2] = [("text", "("), *parts[place : place + 2], ("text", ")")]
    return parts


def _rounded(text: str) -> str:
    """Thresholds to the four digits that the truth table has. Those of 1,000 or more are short already."""
    return re.sub(r"(?<![\d.])\d{1,3}\.\d+(?![\de])", lambda number: f"{float(number.group()):.4g}", text)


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
