"""BoolNet's text format: a line ``target, formula`` for each node."""

import json
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from bayesieve.data.errors import InputError
from bayesieve.formulas.formula import Formula, Literal, quote, render, substitute, without_xor
from bayesieve.formulas.parser import QUOTED_NAME, Parsed, parse

_WORD = re.compile(rf"(?P<quoted>{QUOTED_NAME})|(?P<bare>[^\s!~&|^()]+)(?P<call>\()?|!")
_INPUT = re.compile(r"(?![\d.]+$)\w[\w./-]*\+*")  # what may be a name, though no rule says so
_RENAMED = re.compile(r'#\s*(\w+) stands for ("(?:[^"\\]|\\["\\/bfnrt]|\\u[0-9a-f]{4})*"|-?\d+)$')
_CONSTANTS = {"0": False, "false": False, "1": True, "true": True}
_RESERVED = {"true", "false", "targets", "factors", "all", "any", "maj", "sumis", "sumgt", "sumlt"}
_RESERVED |= {"timeis", "timegt", "timelt"}


def read(text: str, source: str) -> tuple[list[Any], list[Formula]]:
    """Each node's name, as it was before `compose` changed it, and its rule in the nodes' positions."""
    rules, renamed = dict[str, str](), {}
    for number, line in enumerate(text.splitlines(), 1):
        if match := _RENAMED.match(line.strip()):
            renamed[match[1]] = json.loads(match[2])
        target, _, rule = (field.strip() for field in line.partition("#")[0].partition(","))
        if not (target or rule) or (not rules and target.lower() == "targets"):
            continue
        if not (target and rule):
            raise InputError(f"{source}, line {number}: expected 'target, formula', not {line.strip()!r}.")
        if chance := re.fullmatch(r"(.*),\s*(\d*\.?\d+)", rule):
            if float(chance[2]) != 1:
                raise InputError(f"{source}, line {number}: probabilistic networks can't be read.")
            rule = chance[1]
        if target in rules:
            raise InputError(f"{source}, line {number}: {target!r} has a second rule.")
        rules[target] = rule
    if not rules:
        raise InputError(f"{source} holds no rule.")
    names, found = formulas(rules)
    return [renamed.get(name, name) for name in names], found


def formulas(rules: Mapping[str, str]) -> tuple[list[str], list[Formula]]:
    """All names, and each one's rule in their positions. A name without a rule keeps its value."""
    parsed = [_parsed(target, text, rules) for target, text in rules.items()]
    names = list(dict.fromkeys([*rules, *(name for each in parsed for name in each.names)]))
    places = {name: place for place, name in enumerate(names)}

    def placed(rule: Parsed) -> Formula:
        inputs = [places[condition.left.name] for condition in rule.conditions]
        return substitute(rule.formula, lambda leaf: Literal(inputs[leaf.input], leaf.levels))

    return names, [*map(placed, parsed), *(Literal(place, (1,)) for place in range(len(rules), len(names)))]


def _parsed(target: str, text: str, targets: Collection[str]) -> Parsed:
    """BoolNet's names need no backticks, so they are put in."""

    def spelled(word: re.Match) -> str:
        if (name := word["bare"]) is None:
            return word["quoted"] or "~"
        if word["call"]:
            raise InputError(f"The rule of {target!r} calls {name}(). Write it in ! & | and brackets.")
        if name.lower() in _CONSTANTS:
            return str(_CONSTANTS[name.lower()])
        name = name if name in targets else name.removesuffix("[-1]")  # one step back is the usual delay
        if name not in targets and not _INPUT.fullmatch(name):
            cause = (
                "has a time delay, but a rule can only read the last step"
                if re.search(r"\[.*\]$", name)
                else "has no rule and doesn't look like a name. Use ! & | and brackets, and levels 0 and 1"
            )
            raise InputError(f"In the rule of {target!r}, {name!r} {cause}.")
        return quote(name)

    source = _WORD.sub(spelled, text)
    try:
        return parse(source)
    except ValueError:
        raise InputError(f"The rule of {target!r} is no formula in ! & | and brackets: {text!r}.") from None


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


def compose(names: Sequence, parents: Sequence[Sequence[int]], rules: Sequence[Formula]) -> str:
    """Write formulas, whose inputs are positions in each node's parents."""
    plain, lines = plain_names(names), ["targets, factors"]
    for name, own, formula in zip(plain, parents, rules, strict=True):

        def literal(leaf: Literal, own: Sequence[int] = own) -> str:
            return ("" if leaf.levels == (1,) else "!") + plain[own[leaf.input]]

        lines.append(f"{name}, {render(without_xor(formula), literal, ('0', '1'))}")
    for new, old in zip(plain, names, strict=True):
        if new != old:
            lines.append(f"# {new} stands for {json.dumps(old if isinstance(old, int) else str(old))}")
    return "\n".join(lines) + "\n"
