"""What a family says of itself, from which a report on any likelihood is written."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesieve.data.discretize import Levels
from bayesieve.data.inputs import Columns

MUKHERJEE = "Mukherjee et al. (2009). Sparse combinatorial inference with an application in cancer biology."
HAN = (
    "Han S, Wong RKW, Lee TCM, Shen L, Li S-YR, Fan X (2014). A full Bayesian approach for Boolean "
    "genetic network inference. PLoS ONE 9(12): e115806. doi:10.1371/journal.pone.0115806"
)
ZHOU = (
    "Zhou X, Wang X, Dougherty ER (2004). Gene prediction using multinomial probit regression with "
    "Bayesian gene selection. EURASIP Journal on Applied Signal Processing 2004(1): 115\N{EN DASH}124."
)


def alone(adjusted: list[str]) -> str:
    """`Description.baseline`, where that has these beside the outcomes."""
    *first, last = ["the outcomes", *adjusted]
    return f"{', '.join(first)}{' and ' * bool(first)}{last} alone"


class CutColumns(NamedTuple):
    """A table whose continuous columns were cut into levels."""

    noun: str  # what its columns are
    columns: Columns
    levels: Levels
    how: str  # to follow "were cut"
    pooled: NDArray[np.float64] | None = None  # [cut, column]: the thresholds, if several fits were pooled


@dataclass(frozen=True)
class Description:
    """A likelihood and its data, in words. A text that is left empty isn't printed."""

    model: str  # such as "Probit regression"
    count: int  # of the units
    unit: str = "sample"
    data: str = ""  # a sentence on what was modelled
    methods: tuple[str, ...] = ()  # sentences on the likelihood, for a paper
    references: tuple[str, ...] = ()
    covariates: tuple = ()  # the names of what is in every model, apart from forced variables
    baseline: str = "the outcomes alone"  # what the baseline of held-out scores predicts from
    blind_spot: str = ""  # a sentence on the effects that this model can't see
    coefficients: str = ""  # a sentence on what one means
    rising: str = ""  # what a positive coefficient points to, such as "a higher dose"
    ruled: str = "is usually"  # between the outcome's name and the ``outcome`` of one of its rules
    cuts: tuple[CutColumns, ...] = ()
    cautions: tuple[tuple[str, str], ...] = ()  # a title and a text for each reason to doubt these data
