"""What the reader did to a table's numbers, kept with the fit so that new samples get the same."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csc_array, csr_array

from bayesieve.data.alleles import aligned
from bayesieve.data.counts import LEAST_SAMPLES, SHIFT, common_dispersion, stabilised, too_rare, unstabilised
from bayesieve.data.depth import (
    LARGEST_LOG,
    LEAST_GENES,
    LEAST_READS,
    depth_reference,
    mostly_whole,
    size_factors,
)
from bayesieve.data.errors import InputError
from bayesieve.data.matrices import Matrix, column_range, frame_of, mapped, matrix_of, scaled_rows, stored
from bayesieve.data.numbers import numeric_part, only, side_by_side, with_values

CODING = "bayesieve_coding"  # The key in a frame's attrs. Its value is text, which pandas doesn't copy.


@dataclass(frozen=True)
class Preparation:
    """Counts are divided by their sample's size factor and stabilised, unless all values are logged."""

    reference: dict[str, float] = field(default_factory=dict, repr=False)  # empty without size factors
    not_counts: list[str] = field(default_factory=list, repr=False)
    floor: float | None = None
    log_offset: float | None = None  # None without logs
    alleles: dict[str, str] = field(default_factory=dict, repr=False)
    dispersion: float | None = None  # None unless counts are stabilised
    rare: list[str] = field(default_factory=list, repr=False)
    mutations: bool = False  # a gene that isn't listed is 0

    def learned_from(self, counts: Matrix, genes: list[str]) -> Self:
        """The same steps, with the depth, the scale and the rare genes of these raw counts."""
        reference, rare = depth_reference(counts, genes), np.flatnonzero(too_rare(counts))
        steps = replace(self, reference=reference, rare=[genes[place] for place in rare])
        if self.log_offset is not None:
            return steps
        return replace(steps, dispersion=common_dispersion(counts, size_factors(counts, genes, reference)))

    def counts_of(self, frame: pd.DataFrame) -> pd.DataFrame:
        return numeric_part(only(frame, set(frame.columns.tolist()).difference(self.not_counts)))

    def size_factors(self, raw: pd.DataFrame) -> NDArray[np.float64] | None:
        if not self.reference:
            return None
        counts = numeric_part(only(raw, self.reference))
        if not _unlogged(values := matrix_of(counts)):
            raise InputError("The fit normalised raw counts, but these values look logged. Give the counts.")
        return size_factors(values, counts.columns.tolist(), self.reference)

    def apply(self, raw: pd.DataFrame, factors: NDArray | None) -> pd.DataFrame:
        frame = raw
        if factors is not None or self.dispersion:
            values = matrix_of(counts := self.counts_of(raw))
            values = scaled_rows(values, np.ones(len(raw)) if factors is None else 1 / factors)
            if self.dispersion:
                _refuse_below(0, values, counts, "is no count. Correct it, or read it as missing: --missing.")
                values = mapped(partial(stabilised, dispersion=self.dispersion), values)
            frame = with_values(raw, counts.columns, values)
        if (offset := self.log_offset) is None:
            return frame
        numeric, floor = numeric_part(frame), -np.inf if self.floor is None else self.floor
        values = mapped(lambda cells: np.maximum(cells, floor, dtype=float), matrix_of(numeric))
        _refuse_below(
            0 if offset else np.nextafter(0, 1),
            values,
            numeric,
            "has no logarithm. Are the values logged already? If they are raw intensities, raise the low "
            "ones: --floor 1.",
        )
        return with_values(frame, numeric.columns, mapped(lambda cells: np.log2(cells + offset), values))

    def undo(self, frame: pd.DataFrame, factors: NDArray | None = None) -> pd.DataFrame:
        """The numbers of the file, but for the floor. Whole ones come back whole."""
        with np.errstate(over="ignore", invalid="ignore"):
            if (offset := self.log_offset) is not None:
                values = matrix_of(numeric := numeric_part(frame))
                values = mapped(lambda cells: _whole(np.exp2(cells, dtype=float) - offset), values)
                frame = with_values(frame, numeric.columns, values)
            if factors is None and not self.dispersion:
                return frame
            values = matrix_of(counts := self.counts_of(frame))
            if self.dispersion:
                values = mapped(partial(unstabilised, dispersion=self.dispersion), values)
            values = values if factors is None else scaled_rows(values, factors)
            return with_values(frame, counts.columns, mapped(_whole, values))

    def attrs(self) -> dict[str, str]:
        """What a slice of the table must still know of its numbers."""
        coding = {
            name: value for name in ("alleles", "dispersion", "mutations") if (value := vars(self)[name])
        }
        return {CODING: json.dumps(coding)} if coding else {}

    def methods(self, names: Iterable[Any]) -> list[str]:
        """A sentence for each step that a table of these columns went through."""
        steps = []
        if self.reference:
            steps.append("Raw counts were normalised for sequencing depth by the median of ratios.")
        if self.dispersion:
            steps.append(
                "Counts were put on a variance-stabilising scale, on which a doubling of a strong gene "
                f"adds 1: 2 asinh(sqrt(d (x + {SHIFT}))) / ln 2, less its value at 0, with the fitted "
                f"dispersion d = {self.dispersion:.2g}."
            )
        if self.floor is not None:
            steps.append(f"Values below {self.floor:g} were raised to it.")
        if self.log_offset is not None:
            steps.append(f"Values were transformed to log2(x{' + 1' if self.log_offset else ''}).")
        if rare := len(set(self.rare).intersection(names)):
            steps.append(
                f"Genes with under {LEAST_READS} reads in all, or with reads in under {LEAST_SAMPLES} "
                f"samples ({rare:,} genes), were no candidates for explaining an outcome."
            )
        if self.mutations:
            steps.append(f"Genes mutated in under {LEAST_SAMPLES} samples were no candidates.")
        return steps


@dataclass(frozen=True, eq=False)
class Library:
    """What it takes, beside some prepared columns, to get back all of their samples' raw counts.

    That is the size factors and the other `genes`, as the parts of a CSR matrix, which a trace can hold.
    """

    size_factors: np.ndarray
    genes: list[str]
    data: np.ndarray
    indices: np.ndarray
    indptr: np.ndarray

    @classmethod
    def of(cls, X: Any, names: list[Any]) -> Self | None:
        """For these columns of a whole table of counts from `read_table`."""
        own, factors = preparation_of(X), getattr(X, "size_factors", None)
        if (
            own is None
            or not own.reference
            or not isinstance(factors, pd.Series)
            or not factors.index.equals(X.index)
        ):
            return None
        others = own.counts_of(only(X, set(X.columns.tolist()).difference(names)))
        others = side_by_side(own.undo(others, factors.to_numpy()), only(X.samples, X.other_genes))
        counts = csr_array(matrix_of(others), dtype=np.float32)
        return cls(factors.to_numpy(), others.columns.tolist(), counts.data, counts.indices, counts.indptr)

    def take(self, rows: NDArray) -> Self:
        counts = self._counts()[rows]
        return type(self)(self.size_factors[rows], self.genes, counts.data, counts.indices, counts.indptr)

    def raw(self, prepared: pd.DataFrame, steps: Preparation) -> pd.DataFrame:
        others = frame_of(csc_array(self._counts()), prepared.index, self.genes)
        return side_by_side(steps.undo(prepared, self.size_factors), others)

    def _counts(self) -> csr_array:
        return csr_array((self.data, self.indices, self.indptr), (len(self.size_factors), len(self.genes)))


def preparation_of(X: Any) -> Preparation | None:
    """That of a table from `read_table`. What is derived from one keeps only its attrs."""
    if isinstance(found := getattr(X, "preparation", None), Preparation):
        if not (isinstance(X, pd.DataFrame) and found.reference):
            return found
        known = set(X.variables.index.tolist())
        return replace(found, not_counts=found.not_counts + [x for x in X.columns.tolist() if x not in known])
    if isinstance(X, pd.DataFrame) and CODING in X.attrs:
        return Preparation(**json.loads(X.attrs[CODING]))
    return None


def prepared_as(fitted: Preparation, X: pd.DataFrame, names: list[Any]) -> pd.DataFrame:
    """New samples with the alleles, depth and scale of the fit's columns `names`.

    Raw counts are known at sight. Whether other numbers are to be logged is the user's choice.
    """
    own = preparation_of(X)
    if own is not None and own.mutations:
        return with_unmutated(X, fitted, names)
    if own is not None and (own.alleles or own == fitted):
        return aligned(X, own.alleles, fitted.alleles)
    if own is not None and hasattr(X, "size_factors"):
        raw = own.undo(X, None if X.size_factors is None else X.size_factors.to_numpy())
        raw = side_by_side(raw, only(X.samples, fitted.reference))
        if not (fitted.reference and _unlogged(_counts(fitted, raw, names))):
            both_logged = None not in (own.log_offset, fitted.log_offset)
            dispersion = own.dispersion and fitted.dispersion
            fitted = replace(fitted if both_logged else own, reference={}, dispersion=dispersion)
        return fitted.apply(only(raw, names), fitted.size_factors(raw))
    if not fitted.reference:
        if own is not None and fitted.dispersion:
            raise InputError(
                "These counts and the fit's were stabilised separately, and so are on different scales. "
                "Read the new file with like= the whole training table."
            )
        return X
    if own is not None:  # part of a table that has its own scale
        raw = replace(own, not_counts=fitted.not_counts).undo(only(X, {*names, *fitted.reference}))
    else:
        raw = X if _unlogged(_counts(fitted, X, names)) else fitted.undo(X)
    counts, complete = _counts(fitted, raw, names), fitted.reference.keys() <= set(X.columns.tolist())
    # Normalising again changes nothing, if all genes are there. A few must be taken as they come.
    if _unlogged(counts) and (complete or (own is None and mostly_whole(counts))):
        return fitted.apply(only(raw, names), fitted.size_factors(raw))
    return X if own is None else fitted.apply(only(raw, names), None)


def with_unmutated(X: pd.DataFrame, fitted: Preparation, names: Iterable[Any]) -> pd.DataFrame:
    """A list of mutations says nothing of the genes that have none. Add the fit's as zeros."""
    present = {*X.columns.tolist(), *fitted.not_counts}
    absent = [name for name in names if name not in present] if fitted.mutations else []
    return side_by_side(X, pd.DataFrame(0, X.index, absent, np.int8))


def inferred(own: Preparation, training: pd.DataFrame, dispersion: float | None) -> Preparation:
    """For a fit to part of a table, which keeps only its dispersion: the new table's steps, at its depth."""
    steps = replace(own, dispersion=dispersion, log_offset=None if dispersion else own.log_offset)
    counts = numeric_part(steps.undo(only(training, own.reference)))
    values = matrix_of(counts)
    cells = stored(values)
    if counts.shape[1] < LEAST_GENES or (cells < 0).any() or not LARGEST_LOG < np.nanmax(cells) < 2**40:
        return steps if dispersion else own
    return replace(steps, reference=depth_reference(values, counts.columns.tolist()))


def _counts(fitted: Preparation, frame: pd.DataFrame, names: list[Any]) -> Matrix:
    return matrix_of(fitted.counts_of(only(frame, {*names, *fitted.reference})))


def _unlogged(values: Matrix) -> bool:
    cells = stored(values)
    return bool((cells > LARGEST_LOG).any() or (cells[cells > 0] % 1 == 0).all())  # or zeros alone


def _whole(values: NDArray) -> NDArray:
    rounding, nearest = 1e-5 if values.dtype == np.float32 else 1e-9, values.round()
    return np.where(np.abs(values - nearest) <= rounding * np.abs(nearest), nearest, values)


def _refuse_below(least: float, values: Matrix, frame: pd.DataFrame, fault: str) -> None:
    if (stored(values) < least).any():
        lowest, _ = column_range(values)
        column = int((lowest < least).argmax())
        raise InputError(f"Column {frame.columns[column]!r} holds {lowest[column]:g}, which {fault}")
