"""What the readers hand on, and what the user gets."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from bayesieve.data.errors import listing
from bayesieve.data.matrices import frame_of, is_sparse, mapped, matrix_of, stored
from bayesieve.data.numbers import numeric_part, only, side_by_side
from bayesieve.data.outcome import MAX_DISCRETE, may_number_classes
from bayesieve.data.preparation import Preparation
from bayesieve.data.readers.spelling import read_number


class Table(pd.DataFrame):
    """A DataFrame of samples by variables that carries the annotations of both.

    Anything derived from it, by slicing or arithmetic, is a plain DataFrame.

    Attributes
    ----------
    samples : DataFrame
        One row a sample: ids, labels and every column that was set aside.
    variables : DataFrame
        One row a variable: its ``symbol`` and other annotations, where there are any.
    outcome : Series or None
        The target after the choice of classes and the cut, if one was asked for.
    notes : list of str
        Everything that was set aside, renamed, merged or left out.
    methods : list of str
        What was done to the numbers, as sentences for a paper.
    recipe : dict
        The settings that were taken from the data: ``log_offset`` and ``target_cut``.
    size_factors : Series or None
        What each sample's counts were divided by, if they were normalised for depth.
    other_genes : list of str
        The columns of ``samples`` that hold the raw counts of genes that weren't chosen.
    preparation
        What was done to the numbers. A fit keeps it, to do the same to new samples.
    """

    _metadata: ClassVar[list[str]] = [
        "samples",
        "variables",
        "outcome",
        "notes",
        "methods",
        "recipe",
        "other_genes",
        "size_factors",
        "preparation",
    ]

    samples: pd.DataFrame
    variables: pd.DataFrame
    outcome: pd.Series | None
    notes: list[str]
    methods: list[str]
    recipe: dict[str, float]
    other_genes: list[str]
    size_factors: pd.Series | None
    preparation: Preparation

    def summary(self) -> str:
        """Say what was read: samples, variables, classes, missing cells and the notes."""
        names = list(self.columns)
        shown = listing(names) if len(names) <= 6 else f"{listing(names[:3])} ... {listing(names[-2:])}"
        labelled = text_columns(self)
        cells = stored(matrix_of(numeric_part(self)))
        missing = np.count_nonzero(np.isnan(cells)) + int(only(self, labelled).isna().to_numpy().sum())
        gaps = f"missing cells: {missing:,} ({missing / self.size:.1%})" if missing else "no missing cells"
        lines = [f"{len(self):,} samples, {len(names):,} variables ({shown}), {gaps}."]
        if self.outcome is not None:
            lines.append(_described(self.outcome))
        if 0 < len(labelled) < len(names):
            lines.append(f"Among the variables are columns of labels: {listing(labelled)}.")
        return "\n".join(lines + self.notes + self.methods)


@dataclass
class Sheet:
    """A file's contents while it is being read. The frames of samples are indexed by position."""

    cells: pd.DataFrame
    samples: pd.DataFrame
    ids: pd.Index | None = None
    variables: pd.DataFrame = field(default_factory=pd.DataFrame)
    notes: list[str] = field(default_factory=list)
    # Whether the format itself keeps annotations apart from measurements.
    sorted_out: bool = True
    could_be_turned: bool = False
    marked_logged: bool = False
    counted: bool = False  # whether the format holds raw counts
    mutations: bool = False  # whether it lists events, so that a sample or gene that it lacks has none
    methods: list[str] = field(default_factory=list)  # how the file's contents became numbers
    find_codes: bool = True  # whether a lone -999 is a gap
    plink_coded: set[str] = field(default_factory=set)  # casefolded names of columns from PLINK's files
    alleles: dict[str, str] = field(default_factory=dict)
    # The line of the file that holds each sample or, where genes are rows, each variable.
    sample_lines: np.ndarray | None = None
    variable_lines: dict[str, int] = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        return self.samples.columns.tolist() + self.cells.columns.tolist()

    def column(self, name: str) -> pd.Series:
        column = self.samples[name] if name in self.samples.columns else self.cells[name]
        return column.sparse.to_dense() if isinstance(column.dtype, pd.SparseDtype) else column

    def set_aside(self, names: list[str], what: str | None = None) -> None:
        """Move those of these columns that are variables to the annotations, and note `what` they are."""
        if names := [name for name in dict.fromkeys(names) if name in self.cells.columns]:
            kept = self.samples.drop(columns=names, errors="ignore")
            self.samples = side_by_side(kept, self.cells[names])
            self.cells = self.cells.drop(columns=names)
            self.notes += [f"Set aside as {what}: {listing(names, 12)}."] if what else []

    def without(self, missing: Sequence[str]) -> "Sheet":
        """With these spellings of a missing cell as NaN, for formats that aren't parsed as text."""
        if not missing:
            return self
        numbers = [number for number in map(read_number, missing) if not np.isnan(number)]
        cells, samples = (_masked(part, list(missing), numbers) for part in (self.cells, self.samples))
        return replace(self, cells=cells, samples=samples)

    def keep_rows(self, keep: Any) -> None:
        if not keep.all():
            self.cells, self.samples = (_rows(part, np.asarray(keep)) for part in (self.cells, self.samples))

    def place(self, row: int, name: str) -> str:
        """Where a cell stands, in words that let the user find it."""
        line = self.variable_lines.get(name) if self.sample_lines is None else self.sample_lines[row]
        sample = f"data row {row + 1}" if self.ids is None else f"sample {self.ids[row]!r}"
        return f"{sample}, column {name!r}" if line is None else f"row {line} ({sample}), column {name!r}"


def _masked(frame: pd.DataFrame, words: list[str], numbers: list[float]) -> pd.DataFrame:
    if is_sparse(frame):
        values = mapped(lambda cells: np.where(np.isin(cells, numbers), np.nan, cells), matrix_of(frame))
        return frame_of(values, frame.index, frame.columns)
    return frame.mask(frame.isin(words + numbers))


def _rows(frame: pd.DataFrame, keep: np.ndarray) -> pd.DataFrame:
    if is_sparse(frame) and not text_columns(frame):  # pandas would take a column at a time
        return frame_of(matrix_of(frame)[keep], frame.index[keep], frame.columns)
    return frame.loc[keep]


def text_columns(frame: pd.DataFrame) -> list[str]:
    return frame.columns[[dtype.kind not in "iuf" for dtype in frame.dtypes]].tolist()


def _described(outcome: pd.Series) -> str:
    counts = outcome.value_counts()
    measured = outcome.dtype != object and not may_number_classes(counts.index.to_numpy(), len(outcome))
    if measured and len(counts) > MAX_DISCRETE:
        low, middle, high = outcome.quantile([0, 0.5, 1])
        return f"{outcome.name!r} runs from {low:.4g} to {high:.4g}, with median {middle:.4g}."
    classes = ", ".join(f"{label} ({count:,})" for label, count in counts.iloc[:12].items())
    more = f" and {len(counts) - 12:,} more" if len(counts) > 12 else ""
    return f"Classes of {outcome.name!r}: {classes}{more}."


def distinct_names(names: list[str], notes: list[str], kind: str = "variable") -> list[str]:
    """Number the later copies of a repeated name, and say so."""
    taken = set(names)
    if len(taken) == len(names):
        return names
    seen: Counter[str] = Counter()
    result, renamed = [], []
    for name in names:
        seen[name] += 1
        if seen[name] > 1:
            while f"{name}_{seen[name]}" in taken:
                seen[name] += 1
            name = f"{name}_{seen[name]}"
            taken.add(name)
            renamed.append(name)
        result.append(name)
    notes.append(f"Repeated {kind} names were all kept, the later ones as {listing(renamed)}.")
    return result
