"""The cuts as a scikit-learn transformer."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from bayesieve.data.discretize import MISSING, fit_levels
from bayesieve.data.inputs import check_table


class Discretizer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Turn each column into the levels 0, 1, ..., by cuts learned from the training rows alone.

    A numeric column with more than five distinct values is cut. Any other keeps its values or labels as
    levels, in sorted order. A missing cell, or a discrete value not seen in training, becomes NaN.

    Parameters
    ----------
    cut : str, float, array or dict
        ``"default"`` (two-means, proof against outliers and unlogged intensities), ``"mean"``,
        ``"median"``, ``"two-means"``, ``"mixture"`` or ``"ternary"``; one number for all continuous
        columns; or a number for each column, as an array or by name.

    Attributes
    ----------
    thresholds_ : list of ndarray
        Each column's cuts; empty for a discrete column.

    Examples
    --------
    >>> bs.Discretizer("median").fit_transform([[1], [2], [3], [7], [8], [9]]).ravel()
    array([0., 0., 0., 1., 1., 1.])
    """

    def __init__(self, cut: Any = "default") -> None:
        self.cut = cut

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the cuts; `y` is ignored."""
        columns = check_table(self._validated(X, reset=True))
        cut = self.cut
        if isinstance(cut, dict):
            cut = np.full(len(columns.names), np.nan)
            cut[columns.positions(self.cut)] = list(self.cut.values())
        self.levels_ = fit_levels(columns.values, cut, columns.categorical)
        cuts = zip(self.levels_.points, (self.levels_.counts - 1) * self.levels_.continuous, strict=True)
        self.thresholds_ = [points[:count] for points, count in cuts]
        self._columns = columns.take([])
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Each cell's level, as a float."""
        check_is_fitted(self)
        levels = self.levels_.encode(self._columns.match(self._validated(X, reset=False)))
        return np.where(levels == MISSING, np.nan, levels)

    def _validated(self, X: Any, reset: bool) -> Any:
        """A DataFrame keeps its text columns, and new rows are matched to it by name."""
        if not hasattr(X, "columns"):
            return validate_data(self, X, reset=reset, ensure_all_finite="allow-nan")
        return validate_data(self, X, skip_check_array=True) if reset else X

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
