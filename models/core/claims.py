"""Mark the free variables that our steps update, since PyMC offers a step a variable without its model."""

from collections.abc import Iterable
from dataclasses import dataclass

from pytensor.graph import Variable
from pytensor.tensor.random.type import RandomType


@dataclass
class _Claim:
    moves: str


def claim(variables: Iterable[Variable], moves: str) -> None:
    """Give these variables, and those that were claimed along with them, to the step for these moves."""
    tags = [_holder(variable).tag for variable in variables]
    shared = next((tag.bayesieve for tag in tags if hasattr(tag, "bayesieve")), _Claim(moves))
    shared.moves = moves
    for tag in tags:
        tag.bayesieve = shared


def claimed_moves(variable: Variable) -> str | None:
    """The moves that a free variable was claimed for, if it was."""
    found = getattr(_holder(variable).tag, "bayesieve", None)
    return found and found.moves


def _holder(variable: Variable) -> Variable:
    """A variable's generator: it keeps its tag in every copy of a model, even where the node is rebuilt."""
    return next((each for each in variable.owner.inputs if isinstance(each.type, RandomType)), variable)
