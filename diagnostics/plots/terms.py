"""The outcome by the cells of a formula, such as a term of a sum of rules."""

import operator
from collections.abc import Mapping
from typing import Any

import numpy as np

from bayesieve.data.inputs import Columns
from bayesieve.data.simulate.rules import holds
from bayesieve.diagnostics.plots.style import shortened, shown_names
from bayesieve.formulas.parser import Condition, Variable, parse, tokens
from bayesieve.models.outcomes.outcome import Outcome
from bayesieve.models.outcomes.views import MOST_CURVES, Measured, View

MOST_CELLS = 16
LONGEST_TITLE = 40
_SIGNS: dict[Any, str] = {operator.eq: "=", operator.ne: "≠", operator.lt: "<", operator.le: "≤"}
_SIGNS |= {operator.gt: ">", operator.ge: "≥", np.isin: "in"}


def variable_of(term: Any, inputs: Columns) -> Any:
    """The variable that this is the name of, as it is or as formulas print it; None for a longer formula."""
    if not isinstance(term, str) or term in inputs.names:
        return term
    pieces = list(tokens(term))
    if any(piece.kind in ("gate", "comparison") for piece in pieces):
        return None
    return _by_text(inputs).get(pieces[0].text, term) if len(pieces) == 1 else term


def term_view(
    term: str, outcome: Outcome, inputs: Columns, target: str, labels: Mapping | None
) -> View | None:
    """On the rows that have all of its variables, if there are any."""
    known = _by_text(inputs)
    names = dict.fromkeys(known.get(text, text) for kind, text in tokens(term) if kind == "name")
    table = inputs.select(inputs.positions(names)).dense().to_frame().reset_index(drop=True).dropna()
    if not len(whole := holds(term, table)):
        return None
    outcome, parts = outcome.take(table.index.to_numpy()), parse(term).conditions
    columns = {str(name): table[name].to_numpy() for name in names}
    shown = dict(zip(columns, shown_names(list(names), labels), strict=True))
    states = np.column_stack([np.broadcast_to(part.holds(columns), len(table)) for part in parts] or [whole])
    cells, places = np.unique(states.astype(int), axis=0, return_inverse=True)
    axis = ", ".join(_text(part, shown) for part in parts)
    view = outcome.against(
        Measured(axis, places.ravel(), [" ".join(map(str, each)) for each in cells]), target
    )
    if len(cells) > (MOST_CELLS if view.x_levels else MOST_CURVES):
        view = outcome.against(Measured("The whole term", whole.astype(int), ["0", "1"]), target)
    return view._replace(
        title="\n".join(shortened(line, LONGEST_TITLE) for line in (term, view.title) if line)
    )


def _by_text(inputs: Columns) -> dict[str, Any]:
    return {str(name): name for name in inputs.names}


def _text(part: Condition, shown: Mapping[str, str]) -> str:
    left, right = (
        shown[each.name] if isinstance(each, Variable) else each for each in (part.left, part.right)
    )
    return left if part.compare is None else f"{left} {_SIGNS.get(part.compare, 'not in')} {right}"
