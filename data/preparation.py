"""What the reader did to a table's numbers, kept with the fit so that new samples get the same."""

import json
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesieve.data.alleles import aligned
from bayesieve.data.depth import LARGEST_LOG, LEAST_GENES, depth_reference, mostly_whole, size_factors
from bayesieve.data.errors import InputError
from bayesieve.data.numbers import numeric_part, only, with_values

ALLELES = "bayesieve_alleles"  # Its value is text, which pandas passes on without a copy.


@dataclass(frozen=True)
class Preparation:
    """Counts are divided by their sample's size factor, raised to the floor, and then logged."""

    reference: dict[str, float] = field(default_factory=dict, repr=False)  # empty without size factors
    not_counts: list[str] = field(default_factory=list, repr=False)
    floor: float | None = None
    log_offset: float | None = None  # None without logs
    alleles: dict[str, str] = field(default_factory=dict, repr=False)

    def size_factors(self, raw: pd.DataFrame) -> NDArray[np.float64] | None:
        if not self.reference:
            return None
        counts = numeric_part(only(raw, self.reference))
        if counts.size and not _unlogged(counts.to_numpy()):
            raise InputError("The fit normalised raw counts, but these values look logged. Give the counts.")
        return size_factors(counts, self.reference)

    def apply(self, raw: pd.DataFrame, factors: NDArray | None) -> pd.DataFrame:
        frame = raw if factors is None else self._scaled(raw, 1 / factors)
        if self.log_offset is None:
            return frame
        numeric = numeric_part(frame)
        values = np.maximum(numeric.to_numpy(dtype=float), -np.inf if self.floor is None else self.floor)
        if (faulty := (values < 0) | (values + self.log_offset == 0)).any():
            row, column = np.argwhere(faulty)[0]
            raise InputError(
                f"Column {numeric.columns[column]!r} holds {values[row, column]:g}, which has no logarithm. "
                "Are the values logged already? If they are raw intensities, raise the low ones: --floor 1."
            )
        values += self.log_offset
        return with_values(frame, numeric.columns, np.log2(values, out=values))

    def undo(self, frame: pd.DataFrame, factors: NDArray | None = None) -> pd.DataFrame:
        """The numbers of the file, but for the floor. Whole ones come back whole."""
        if self.log_offset is None and factors is None:
            return frame
        names = numeric_part(frame).columns
        with np.errstate(over="ignore", invalid="ignore"):
            if self.log_offset is not None:
                frame = with_values(frame, names, np.exp2(frame[names].to_numpy(float)) - self.log_offset)
            values = (frame if factors is None else self._scaled(frame, factors))[names].to_numpy(float)
            whole = np.isclose(values, values.round(), rtol=1e-6, atol=0)
        return with_values(frame, names, np.where(whole, values.round(), values))

    def _scaled(self, frame: pd.DataFrame, by: NDArray) -> pd.DataFrame:
        counts = numeric_part(frame.drop(columns=self.not_counts, errors="ignore"))
        values = counts.to_numpy()
        return with_values(frame, counts.columns, values * by[:, None].astype(np.result_type(values, "f4")))


def preparation_of(X: Any) -> Preparation | None:
    """That of a table from `read_table`. What is derived from one keeps only the alleles, in its attrs."""
    if isinstance(found := getattr(X, "preparation", None), Preparation):
        return found
    if isinstance(X, pd.DataFrame) and ALLELES in X.attrs:
        return Preparation(alleles=json.loads(X.attrs[ALLELES]))
    return None


def prepared_as(fitted: Preparation, X: pd.DataFrame, names: list[Any]) -> pd.DataFrame:
    """New samples with the alleles, depth and log offset of the fit's columns `names`.

    Raw counts are known at sight. Whether other numbers are to be logged is the user's choice.
    """
    own = preparation_of(X)
    if own is not None:
        if own.alleles or own == fitted:
            return aligned(X, own.alleles, fitted.alleles)
        raw = own.undo(X, None if X.size_factors is None else X.size_factors.to_numpy())
        raw = pd.concat([raw, only(X.samples, fitted.reference)], axis=1)
        if not (fitted.reference and _unlogged(_counts(fitted, raw, names))):
            both_logged = None not in (own.log_offset, fitted.log_offset)
            fitted = replace(fitted if both_logged else own, reference={})
    elif fitted.reference:
        raw = X if _unlogged(_counts(fitted, X, names)) else fitted.undo(X)
        counts, complete = _counts(fitted, raw, names), fitted.reference.keys() <= set(X.columns.tolist())
        # Normalising again changes nothing, if all genes are there. A few must be taken as they come.
        if not (_unlogged(counts) and (complete or mostly_whole(counts))):
            return X
    else:
        return X
    return fitted.apply(only(raw, names), fitted.size_factors(raw))


def inferred(own: Preparation, training: pd.DataFrame) -> Preparation:
    """For a fit to part of a table, which keeps no record: the new table's steps, at the fit's depth."""
    counts = numeric_part(own.undo(only(training, own.reference)))
    values = counts.to_numpy()
    if counts.shape[1] < LEAST_GENES or (values < 0).any() or not LARGEST_LOG < np.nanmax(values) < 2**40:
        return own
    return replace(own, reference=depth_reference(counts))


def _counts(fitted: Preparation, frame: pd.DataFrame, names: list[Any]) -> NDArray:
    genes = {*names, *fitted.reference}.difference(fitted.not_counts)
    return numeric_part(only(frame, genes)).to_numpy()


def _unlogged(values: NDArray) -> bool:
    whole = (values[values > 0] % 1 == 0).all()  # or zeros alone
    return bool(whole or (values > LARGEST_LOG).any())
