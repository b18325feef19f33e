"""Read the text of a formula, as `formula.write` prints it or as a person writes it."""

import ast
import itertools
import keyword
import operator
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesieve.formulas.formula import Formula, Literal, evaluate, join, negate

QUOTED_NAME = r"`(?:[^`]|``)*`"
_TOKEN = re.compile(
    rf"""(?P<quoted>{QUOTED_NAME})
    |(?P<label>'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")
    |(?P<number>\d[\d.]*(?:[eE][-+]?\d+)?)
    |(?P<name>\w+)
    |(?P<gate>[&|^~])
    |(?P<comparison>[=!<>]=|[<>])
    |(?P<other>.)""",
    re.VERBOSE | re.DOTALL,
)
_GATES = {ast.BitAnd: "&", ast.And: "&", ast.BitOr: "|", ast.Or: "|", ast.BitXor: "^"}
_COMPARISONS: dict[type, Callable] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.In: np.isin,
    ast.NotIn: lambda values, listed: ~np.isin(values, listed),
}


class Token(NamedTuple):
    """A piece of a formula. A name's text is without its backticks."""

    kind: str  # "name", "keyword", "label", "number", "gate", "comparison" or "other"
    text: str


class Variable(NamedTuple):
    """A name among the operands of a comparison."""

    name: str


class Condition(NamedTuple):
    """A comparison of two operands, each a `Variable` or a value; or one variable, which is on or off."""

    left: Any
    compare: Callable | None = None
    right: Any = None

    def holds(self, columns: Mapping[str, NDArray]) -> Any:
        left, right = (columns[x.name] if isinstance(x, Variable) else x for x in (self.left, self.right))
        return left.astype(float) != 0 if self.compare is None else self.compare(left, right)


class Parsed(NamedTuple):
    """A formula whose inputs are the positions of its conditions."""

    formula: Formula
    conditions: list[Condition]
    names: list[str]  # from left to right, each once

    def holds(self, columns: Mapping[str, NDArray], rows: int) -> NDArray[np.bool_]:
        """The formula's value in each row, given a column for each name."""
        states = np.empty((rows, len(self.conditions)), bool)
        for place, condition in enumerate(self.conditions):
            states[:, place] = condition.holds(columns)
        return evaluate(self.formula, states)


def tokens(text: str) -> Iterator[Token]:
    """Split any text. Nothing is left out, not even a space."""
    for match in _TOKEN.finditer(text):
        if match.lastgroup == "quoted":
            yield Token("name", match[0][1:-1].replace("``", "`"))
        else:
            yield Token("keyword" if keyword.iskeyword(match[0]) else str(match.lastgroup), match[0])


def parse(text: str) -> Parsed:
    """Read ``& | ^ ~``, or ``and or not``, with Python's precedence. Anything else is a `ValueError`."""
    pieces = list(tokens(text))
    names = list(dict.fromkeys(piece.text for piece in pieces if piece.kind == "name"))
    symbols = {name: f"_{place}" for place, name in enumerate(names)}
    source = "".join(f" {symbols[word]} " if kind == "name" else word for kind, word in pieces)
    conditions = list[Condition]()

    def operand(node: ast.expr) -> Any:
        return Variable(names[int(node.id[1:])]) if isinstance(node, ast.Name) else ast.literal_eval(node)

    def leaf(condition: Condition) -> Literal:
        conditions.append(condition)
        return Literal(len(conditions) - 1, (1,))

    def read(node: ast.expr) -> Formula:
        match node:
            case ast.Name():
                return leaf(Condition(operand(node)))
            case ast.Constant(value) if value in (0, 1):
                return bool(value)
            case ast.UnaryOp(ast.Invert() | ast.Not(), inner):
                return negate(read(inner))
            case ast.BoolOp(gate, parts):
                return join(_GATES[type(gate)], [read(part) for part in parts])
            case ast.BinOp(op=gate):
                return join(_GATES[type(gate)], [read(part) for part in _chain(node)])
            case ast.Compare(first, tests, others):
                pairs = zip(itertools.pairwise(map(operand, [first, *others])), tests, strict=True)
                return join("&", [leaf(Condition(a, _COMPARISONS[type(test)], b)) for (a, b), test in pairs])
        raise ValueError(f"{text!r} is no formula.")

    try:
        return Parsed(read(ast.parse(source.strip(), mode="eval").body), conditions, names)
    except (SyntaxError, KeyError, TypeError, RecursionError) as error:
        raise ValueError(f"{text!r} is no formula.") from error


def _chain(top: ast.BinOp) -> list[ast.expr]:
    """The parts that one gate joins. There may be too many for recursion."""
    parts = list[ast.expr]()
    node: ast.expr = top
    while isinstance(node, ast.BinOp) and type(node.op) is type(top.op):
        parts.append(node.right)
        node = node.left
    return [node, *reversed(parts)]
