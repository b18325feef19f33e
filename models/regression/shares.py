"""How the signal divides between the selected variables and the random effects."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from bayesieve.models.core.family import Effect
from bayesieve.models.regression.parameters import Parameters

if TYPE_CHECKING:
    from bayesieve.models.regression.family import RegressionFamily


def random_parts(
    family: "RegressionFamily", drawn: Parameters, selected: NDArray | None
) -> dict[str, Effect]:
    """The spreads, and the shares if the variance of the ``selected`` part is given.

    A share is a part's variance over the training rows, over the sum of those. All are 0 if there is none.
    """
    names = [each.name for each in family.random_effects]
    found = {"spread": Effect(drawn.spreads, {"random": names})}
    if selected is not None:
        own = [
            each.variance(scores) for each, scores in zip(family.random_effects, drawn.scores, strict=True)
        ]
        parts = np.dstack([selected, np.dstack(own) * drawn.spreads**2])
        shares = parts / np.maximum(parts.sum(axis=2, keepdims=True), 1e-300)
        found["share"] = Effect(shares, {"part": ["selected", *names]})
    return found
