"""What else the outcome follows: a batch, the sequencing depth, or a broad pattern in the variables."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from bayesieve.data.covariates import names_a_grouping
from bayesieve.data.inputs import Columns
from bayesieve.data.outcome import MAX_DISCRETE
from bayesieve.data.readers.spelling import cell_text, is_gap, read_number
from bayesieve.diagnostics.answers.association import Associations
from bayesieve.models.outcomes.views import Measured

LEVEL = 0.01  # of each test, before it is divided among the factors of one kind
LEAST_SHARE = 0.02
MOST_ANNOTATIONS = 60  # past this they are dropped variables, and only batches are tried
MOST_LEVELS = 600

type Kind = Literal["technical", "annotation", "component"]


class Factor(NamedTuple):
    kind: Kind
    measured: Measured  # in the rows that have it
    rows: np.ndarray
    share: float
    p: float
    beyond_chance: bool

    @property
    def followed(self) -> bool:
        return self.beyond_chance and self.share >= LEAST_SHARE


def factors(associations: Associations, samples: pd.DataFrame | None) -> list[Factor]:
    """Each that was tried, the strongest first. ``samples`` holds the annotations of the fit's rows."""
    tried, found = list(_candidates(associations, samples)), []
    for kind, name, column in tried:
        rows, measured = _measured(name, column)
        design = (
            np.zeros((len(column), len(measured.levels))) if measured.levels else np.full(len(column), np.nan)
        )
        if measured.levels:
            design[rows, measured.values] = 1
            design[np.setdiff1d(np.arange(len(column)), rows)] = np.nan
        else:
            design[rows] = measured.values
        share, p = associations.link(design.reshape(len(column), -1))
        beyond_chance = p < LEVEL / sum(kind == each[0] for each in tried)
        found.append(Factor(kind, measured, rows, share, p, beyond_chance))
    return sorted(found, key=lambda each: (not each.followed, -each.share))


def _candidates(
    associations: Associations, samples: pd.DataFrame | None
) -> Iterator[tuple[Kind, str, pd.Series]]:
    inputs: Columns = associations.inputs
    if inputs.library is not None:
        yield "technical", "the sequencing depth", pd.Series(inputs.library.size_factors)
    batches = inputs.select(inputs.positions(filter(names_a_grouping, inputs.names))).dense().to_frame()
    for table in (batches, pd.DataFrame() if samples is None else samples):
        for name, column in table.items():
            is_batch = names_a_grouping(name)
            if (is_batch or table.shape[1] <= MOST_ANNOTATIONS) and (
                typed := _typed(column, is_batch)
            ) is not None:
                yield "technical" if is_batch else "annotation", f"“{name}”", typed
    for number, scores in enumerate(associations.components().T, 1):
        yield "component", f"principal component {number}", pd.Series(scores)


def _typed(column: pd.Series, is_batch: bool) -> pd.Series | None:
    """Numbers or labels; or None for a constant, or for labels that seldom repeat, as ids do."""
    texts = column.astype(object).map(cell_text, na_action="ignore").reset_index(drop=True)
    texts = texts.mask(texts.map(is_gap, na_action="ignore").eq(True))
    numbers, count = texts.map(read_number, na_action="ignore").astype(float), texts.nunique()
    if numbers.count() == texts.count() and count > MAX_DISCRETE and not is_batch:
        return numbers.where(np.isfinite(numbers))
    return texts.astype("category") if 1 < count <= min(texts.count() / 2, MOST_LEVELS) else None


def _measured(name: str, column: pd.Series) -> tuple[np.ndarray, Measured]:
    rows = np.flatnonzero(column.notna())
    if isinstance(column.dtype, pd.CategoricalDtype):
        return rows, Measured(name, column.cat.codes.to_numpy(np.int64)[rows], column.cat.categories.tolist())
    return rows, Measured(name, column.to_numpy()[rows])
