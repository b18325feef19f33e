"""What a family's data look like to those who hold some of it out, or compare its inputs."""

import dataclasses
from functools import singledispatch
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesieve.data.errors import InputError
from bayesieve.data.inputs import Columns
from bayesieve.kernels.counts.packed import MISSING
from bayesieve.models.core.family import Family, Supervised
from bayesieve.models.networks.family import NetworkFamily
from bayesieve.models.tables.table import TableFamily


class Units(NamedTuple):
    """The units that `Family.pointwise` scores. Each has one outcome, or one for each node of a network."""

    name: str  # what one is, such as "row"
    rows: list  # the labels of the table's rows
    places: NDArray[np.int64]  # [unit]: the row that holds its outcomes
    outcomes: NDArray[np.int64]  # [unit, target]: a class, or -1 where there is none to score
    class_counts: NDArray[np.int64]  # [target]
    previous: NDArray[np.int64]  # [unit, target]: its class one step earlier, or -1
    series: NDArray[np.int64] | None  # [unit]
    inputs: Columns  # a row for each unit
    covariates: Columns | None

    @property
    def labels(self) -> list:
        return [self.rows[place] for place in self.places]

    def asked(self, units: NDArray[np.int64]) -> tuple[Columns, Columns | None]:
        """The arguments of `Family.new_rows` that ask for the outcomes of some units."""
        return self.inputs.take(units), self.covariates and self.covariates.take(units)

    def by_target(self, predictions: NDArray[np.float64]) -> NDArray[np.float64]:
        """Lay the columns of `Family.predict` out as ``[unit, target, class]``, padded with zeros."""
        if predictions.shape[1] == self.class_counts.sum() and self.class_counts.shape == (1,):
            return predictions[:, None] if self.class_counts[0] > 1 else np.ones((len(predictions), 1, 1))
        table = np.zeros((len(predictions), len(self.class_counts), self.class_counts.max()))
        widths, binary = np.where(self.class_counts > 2, self.class_counts, 1), self.class_counts == 2
        targets = np.arange(len(widths)).repeat(widths)
        table[:, targets, np.arange(len(targets)) - (widths.cumsum() - widths - binary)[targets]] = (
            predictions
        )
        table[:, binary, 0] = 1 - table[:, binary, 1:].sum(axis=2)
        table[:, self.class_counts == 1, 0] = 1.0
        return table


@singledispatch
def units_of(family: Family) -> Units:
    """Describe a family's units."""
    raise InputError(f"The rows of a {family.title} can't be held out.")


@units_of.register
def _rows(family: Supervised) -> Units:
    outcomes, places = family.outcome.codes[:, None], np.arange(len(family.X.rows))
    counts, previous = np.array([len(family.predicted)]), np.full_like(outcomes, -1)
    return Units("row", family.X.rows, places, outcomes, counts, previous, None, family.X, family.covariates)


@units_of.register
def _transitions(family: NetworkFamily) -> Units:
    design = family.design
    before, after = design.split(family.observed, -1)
    return Units(
        "transition" if family.lagged else "row",
        family.data.rows,
        design.after,
        np.where(family.candidates, after, -1),
        np.maximum(family.levels.counts, 1),
        before if family.lagged else np.full_like(before, -1),
        design.series,
        family.data.take(design.before),
        None,
    )


def unpooled(family: Family) -> Family:
    """The family itself, or, if it pools the posteriors of several cuts, that of the central cut alone."""
    pools = isinstance(family, NetworkFamily) and family.cuts is not None
    return dataclasses.replace(family, cuts=None) if pools else family  # type: ignore[type-var]


@singledispatch
def inputs_of(family: Family) -> NDArray[Any]:
    """``[unit, variable]``: the candidates as the likelihood sees them, with NaN for a missing cell."""
    return units_of(family).inputs.values


@inputs_of.register
def _levels(family: TableFamily) -> NDArray[np.float32]:
    return np.where(family.packed.codes == MISSING, np.float32(np.nan), family.packed.codes).T


@inputs_of.register
def _levels_before(family: NetworkFamily) -> NDArray[np.float64]:
    before = family.observed[family.design.before]
    return np.where(before < 0, np.nan, before)
