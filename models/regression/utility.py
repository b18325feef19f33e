"""The distribution of the multinomial probit's utilities."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pytensor
import pytensor.tensor as pt
from numpy.typing import NDArray
from pymc.distributions.dist_math import check_parameters
from pytensor.tensor import TensorVariable

from bayesieve.data.design import SINGULAR
from bayesieve.models.core.distribution import Distribution

if TYPE_CHECKING:
    from bayesieve.models.regression.probit_family import ProbitFamily


class UtilityDistribution(Distribution):
    """The utilities ``[row, class]`` given the indicators: N(0, I + c P), where P projects on D."""

    dtype = "float64"
    title = "Utility"

    def __init__(self, family: "ProbitFamily") -> None:
        self.family = family

    def shape(self, **_: TensorVariable) -> Sequence[int]:
        return len(self.family.X.rows), len(self.family.predicted)

    def axes(self) -> dict[str, Sequence]:
        return {"row": range(len(self.family.X.rows)), "class": self.family.predicted}

    def sample(self, rng: np.random.Generator, **values: NDArray) -> NDArray:
        indicators = values.pop("indicators")
        return self.family.given(values).draw_utility(indicators, rng)

    def logp(self, value: TensorVariable, **tensors: TensorVariable) -> TensorVariable:
        """Equations 7 and 8, normalised."""
        design, equations = self.family.design, int(self.family.modelled.sum())
        c = pt.as_tensor(tensors.get("c", np.float64(self.family.scale)))
        chosen = pytensor.shared(design.columns, borrow=True)[pt.flatnonzero(tensors["indicators"])]
        # A unit vector in a row of its own joins the design, so that no matrix is ever empty.
        spare = np.eye(1, design.rows + 1, design.rows)
        fixed = np.vstack([spare, np.pad(design.basis[:, : design.rows], ((0, 0), (0, 1)))])
        padded = pt.concatenate([chosen[:, : design.rows], pt.zeros((chosen.shape[0], 1))], axis=1)
        terms = pt.concatenate([fixed, padded])
        squares, rotation = pt.linalg.eigh(terms @ terms.T)
        along = rotation.T @ terms[:, :-1] @ value[:, :equations]
        explained = (along**2 / pt.maximum(squares, SINGULAR)[:, None]).sum()
        logp = -0.5 * (
            np.prod(self.shape()) * np.log(2 * np.pi)
            + equations * (terms.shape[0] - 1) * pt.log1p(c)
            + (value**2).sum()
            - c / (1 + c) * explained
        )
        return check_parameters(pt.switch(squares.min() < SINGULAR, -np.inf, logp), c > 0, msg="c > 0")
