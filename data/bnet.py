"""BoolNet's text format: a line ``target, formula`` for each node."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesieve.data.errors import InputError
from bayesieve.data.simulate_rules import holds
from bayesieve.logic.formula import Formula, Literal, render, without_xor

MOST_RULE_INPUTS = 20
_NAME = re.compile(r"[^\s!~&|^()]+")
_RENAMED = re.compile(r'#\s*(\w+) stands for ("(?:[^"\\]|\\["\\/bfnrt]|\\u[0-9a-f]{4})*"|-?\d+)$')
_CONSTANTS = {"0": False, "false": False, "1": True, "true": True}
_RESERVED = {"true", "false", "targets", "factors", "all", "any", "maj", "sumis", "sumgt", "sumlt"}
_RESERVED |= {"timeis", "timegt", "timelt"}


def parse(text: str, source: str) -> tuple[dict[str, str], dict[str, Any]]:
    """Return each target's formula, and the original of each name that `compose` changed."""
    rules, renamed = dict[str, str](), {}
    for number, line in enumerate(text.splitlines(), 1):
        if match := _RENAMED.match(line.strip()):
            renamed[match[1]] = json.loads(match[2])
        fields = [field.strip() for field in line.partition("#")[0].split(",")]
        if fields == [""] or (not rules and fields[0].lower() == "targets"):
            continue
        if len(fields) != 2 or not all(fields):
            raise InputError(f"{source}, line {number}: expected 'target, formula', not {line.strip()!r}.")
        if fields[0] in rules:
            raise InputError(f"{source}, line {number}: {fields[0]!r} has a second rule.")
        rules[fields[0]] = fields[1]
    if not rules:
        raise InputError(f"{source} holds no rule.")
    return rules, renamed


def truth_tables(rules: Mapping[str, str]) -> tuple[list[str], list[tuple[list[int], NDArray[np.bool_]]]]:
    """All names, and for each its inputs and truth table. A name without a rule keeps its value."""
    words = [
        word
        for formula in rules.values()
        for word in _NAME.findall(formula)
        if word.lower() not in _CONSTANTS
    ]
    places = {name: place for place, name in enumerate(dict.fromkeys([*rules, *words]))}
    return list(places), [_truth_table(name, rules.get(name, name), places) for name in places]


def _truth_table(name: str, formula: str, places: dict[str, int]) -> tuple[list[int], NDArray[np.bool_]]:
    inputs = sorted({places[word] for word in _NAME.findall(formula) if word.lower() not in _CONSTANTS})
    if len(inputs) > MOST_RULE_INPUTS:
        raise InputError(f"The rule of {name!r} has {len(inputs)} inputs; the limit is {MOST_RULE_INPUTS}.")
    levels = np.indices([2] * len(inputs), np.uint8).reshape(len(inputs), 2 ** len(inputs))
    states = pd.DataFrame(levels.T, columns=[f"x{place}" for place in inputs])

    def column(word: re.Match) -> str:
        return f"is{_CONSTANTS[word[0].lower()]}" if word[0].lower() in _CONSTANTS else f"x{places[word[0]]}"

    try:
        truth = holds(
            _NAME.sub(column, formula).replace("!", "~").strip(), states.assign(isTrue=1, isFalse=0)
        )
    except InputError:
        raise InputError(f"The rule of {name!r} is no formula in ! & | and brackets: {formula!r}.") from None
    return inputs, np.asarray(truth, bool)


def plain_names(names: Sequence) -> list[str]:
    """Names that BoolNet and SBML take, of which no two differ by case alone. Those that can stay, do."""
    plain, taken = dict[int, str](), set(_RESERVED)
    wanted = [re.sub(r"^(?![A-Za-z])", "n", re.sub(r"\W", "_", str(name), flags=re.ASCII)) for name in names]
    for node in sorted(range(len(names)), key=lambda node: wanted[node] != names[node]):
        name, copies = wanted[node], 1
        while name.lower() in taken:
            copies += 1
            name = f"{wanted[node]}_{copies}"
        plain[node] = name
        taken.add(name.lower())
    return [plain[node] for node in range(len(names))]


def compose(names: Sequence, parents: Sequence[Sequence[int]], formulas: Sequence[Formula]) -> str:
    """Write formulas, whose inputs are positions in each node's parents."""
    plain, lines = plain_names(names), ["targets, factors"]
    for name, own, formula in zip(plain, parents, formulas, strict=True):

        def literal(leaf: Literal, own: Sequence[int] = own) -> str:
            return ("" if leaf.levels == (1,) else "!") + plain[own[leaf.input]]

        lines.append(f"{name}, {render(without_xor(formula), literal, ('0', '1'))}")
    for new, old in zip(plain, names, strict=True):
        if new != old:
            lines.append(f"# {new} stands for {json.dumps(old if isinstance(old, int) else str(old))}")
    return "\n".join(lines) + "\n"
