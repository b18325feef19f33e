"""What a family's data look like to those who hold some of it out."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesieve.data.inputs import Columns
from bayesieve.data.relations import Relations
from bayesieve.models.outcomes.scores import Scorable


class Units(NamedTuple):
    """The units that `Family.pointwise` scores."""

    name: str  # what one is, such as "row"
    rows: list  # the labels of the table's rows
    places: NDArray[np.int64]  # [unit]: the row that holds its outcome
    outcome: Scorable
    inputs: Columns  # a row for each unit
    covariates: Columns | None = None
    series: NDArray[np.int64] | None = None  # [unit]
    relations: Relations | None = None

    @property
    def labels(self) -> list:
        return [self.rows[place] for place in self.places]

    def asked(self, units: NDArray[np.int64]) -> tuple:
        """The arguments of `Family.new_rows` that ask for the outcomes of some units."""
        related = () if self.relations is None else (self.relations.take(units),)
        return self.inputs.take(units), self.covariates and self.covariates.take(units), *related
