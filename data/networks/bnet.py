"""BoolNet's text format: a line ``target, formula`` for each node."""

import ast
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from bayesieve.data.errors import InputError
from bayesieve.formulas.formula import Formula, Literal, join, negate, render, without_xor

_GATES = {ast.BitAnd: "&", ast.BitOr: "|", ast.BitXor: "^"}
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


def formulas(rules: Mapping[str, str]) -> tuple[list[str], list[tuple[list[int], Formula]]]:
    """All names, each with its inputs and a formula in their positions. An input keeps its value."""
    words = [word for text in rules.values() for word in _names_in(text)]
    places = {name: place for place, name in enumerate(dict.fromkeys([*rules, *words]))}
    return list(places), [_formula(name, rules.get(name, name), places) for name in places]


def _names_in(text: str) -> list[str]:
    return [word for word in _NAME.findall(text) if word.lower() not in _CONSTANTS]


def _formula(name: str, text: str, places: dict[str, int]) -> tuple[list[int], Formula]:
    inputs = sorted({places[word] for word in _names_in(text)})

    def symbol(word: re.Match) -> str:
        constant = _CONSTANTS.get(word[0].lower())
        return f"x{inputs.index(places[word[0]])}" if constant is None else str(constant)

    try:
        return inputs, _from_tree(
            ast.parse(_NAME.sub(symbol, text).replace("!", "~").strip(), mode="eval").body
        )
    except (SyntaxError, ValueError):
        raise InputError(f"The rule of {name!r} is no formula in ! & | and brackets: {text!r}.") from None


def _from_tree(node: ast.expr) -> Formula:
    match node:
        case ast.Name(symbol):
            return Literal(int(symbol[1:]), (1,))
        case ast.Constant(bool(value)):
            return value
        case ast.UnaryOp(ast.Invert(), operand):
            return negate(_from_tree(operand))
        case ast.BinOp(op=gate):
            parts: list[ast.expr] = []  # a chain may be too long for recursion
            while isinstance(node, ast.BinOp) and type(node.op) is type(gate):
                parts.append(node.right)
                node = node.left
            return join(_GATES[type(gate)], [_from_tree(part) for part in (node, *parts)])
    raise ValueError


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
