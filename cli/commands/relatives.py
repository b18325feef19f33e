"""The options that say which samples are alike: --group and --kinship."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesieve.cli.inputs import note_aloud, split_lists
from bayesieve.cli.options import Job
from bayesieve.data.errors import InputError, listing
from bayesieve.data.readers.kinship import read_kinship
from bayesieve.data.readers.spelling import cell_text
from bayesieve.data.readers.table import Table
from bayesieve.data.relations import MOST_RELATIVES


def group_labels(table: Table, column: pd.Series) -> pd.Series:
    """Each sample's group, as text. One without a label is a group of its own."""
    labels, gaps = column.astype(object).map(cell_text, na_action="ignore").to_numpy(object), column.isna()
    if gaps.any():
        note_aloud(
            table, f"{gaps.sum():,} of the samples lack {column.name!r}, so each is a group of its own."
        )
    own = [
        f"(none: {row + 1})" if gap else label
        for row, (label, gap) in enumerate(zip(labels, gaps, strict=True))
    ]
    return pd.Series(own, column.index, object, column.name)


def why_not_adjusted(job: Job, groups: pd.Series) -> str:
    """Why the model can't have an intercept for each group; empty if it can."""
    if job.prior.paper:
        return "The published model has no groups."
    if job.model.table_options and (
        asked := [x for x in job.model.table_options if job.settings[x] not in (None, "default")]
    ):
        return f"--{asked[0]} asks for a truth table, which can't adjust for groups."
    if groups.name in split_lists(job.prior.covariates):
        return "It is a covariate already."
    if groups.nunique() in (1, len(groups)):
        return "All samples are in one group." if groups.nunique() == 1 else "No two samples share a group."
    return ""


def kinship_of(path: Path, table: Table, samples: pd.Index, fitted: list[Any] | None = None) -> np.ndarray:
    """The kinship among these samples, or between them and those of a fit."""
    if pd.api.types.is_integer_dtype(samples):
        raise InputError("--kinship goes by the samples' names, and the table has no column of them.")
    if fitted is None and len(samples) > MOST_RELATIVES:
        raise InputError(
            f"--kinship is for up to {MOST_RELATIVES:,} samples. Give families as --group instead."
        )
    names = [str(name) for name in samples]
    found = read_kinship(path, names, names if fitted is None else [str(name) for name in fitted])
    if found.unlisted:
        note_aloud(
            table,
            f"{len(found.unlisted):,} of the samples aren't in {path.name}, and count as unrelated: "
            f"{listing(found.unlisted, 3)}.",
        )
    if fitted is None and not found.has_diagonal:
        note_aloud(table, f"{path.name} gives no sample's kinship with itself, so that is taken as 1.")
    return found.matrix
