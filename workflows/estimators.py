"""The two supervised models as scikit-learn classifiers, which also select features."""

from abc import abstractmethod
from typing import Any, Self

import numpy as np
import pandas as pd
import pymc as pm
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from bayesieve.data.errors import InputError
from bayesieve.data.matrices import frame_of, sparse_if_large
from bayesieve.data.numbers import plain_labels
from bayesieve.diagnostics.answers.credible import credible_sets
from bayesieve.diagnostics.answers.inclusion import probabilities
from bayesieve.diagnostics.answers.predict import predict
from bayesieve.diagnostics.convergence.check import DEFAULT_PRECISION
from bayesieve.diagnostics.fit import Fit
from bayesieve.models.builders import boolean_model, probit_model
from bayesieve.workflows.fitting.sample import DEFAULT_MAX_SECONDS, available_cores, sample


class _Sieve(ClassifierMixin, SelectorMixin, BaseEstimator):
    """What the classifiers share. Any parameter that isn't declared here goes to the model's builder."""

    threshold: float
    precision: float
    max_seconds: float
    n_jobs: int | None
    random_state: Any

    @abstractmethod
    def _model(self, X: Any, y: Any, **settings: Any) -> pm.Model: ...

    def fit(self, X: Any, y: Any) -> Self:
        """Find the posterior over subsets of the columns. Rows are paired by position."""
        self._check_threshold()
        X, y = self._table(X, reset=True), self._labels(y)
        settings = {k: v for k, v in self.get_params(deep=False).items() if k not in _Sieve.__annotations__}
        self.trace_ = sample(
            self._model(X, y, **settings),
            precision=self.precision,
            max_seconds=self.max_seconds,
            random_seed=self._seed(),
            cores=self._cores(),
        )
        fit, labels = Fit(self.trace_), np.asarray(y)
        known = labels[~pd.isna(labels)]
        self.classes_ = np.array(fit.family.predicted, dtype=_label_dtype(known))
        self._names = plain_labels(X.columns) if isinstance(X, pd.DataFrame) else list(range(X.shape[1]))
        found = dict(zip(fit.names, probabilities(fit)["probability"], strict=True))
        self.feature_importances_ = np.array([found.get(name, 1.0) for name in self._names])
        return self

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Each row's probability of each of ``classes_``, averaged over the posterior."""
        check_is_fitted(self)
        X = self._table(X, reset=False)
        if not isinstance(X, pd.DataFrame):
            X = frame_of(sparse_if_large(X), None, self._names)
        return np.array(predict(self.trace_, X))

    def predict(self, X: Any) -> NDArray:
        """Each row's most probable class."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def transform(self, X: Any) -> Any:
        """Keep the selected columns. Those of a DataFrame are matched by name, as in `predict`."""
        check_is_fitted(self)
        if isinstance(X, pd.DataFrame) and set(self._names) <= set(plain_labels(X.columns)):
            X = X[self._names]
        kept = super().transform(X)
        if isinstance(kept, np.ndarray) and kept.dtype == object:  # any text column makes objects of all
            return pd.DataFrame(kept).infer_objects().to_numpy()
        return kept

    def _get_support_mask(self) -> NDArray[np.bool_]:
        check_is_fitted(self)
        self._check_threshold()
        # Interchangeable columns share their probability, so all of them may fall short of the threshold.
        stand_ins = {members[0] for members in credible_sets(self.trace_, self.threshold)["variables"]}
        return (self.feature_importances_ > self.threshold) | [name in stand_ins for name in self._names]

    def _table(self, X: Any, reset: bool) -> Any:
        """A DataFrame keeps its text columns, and new rows are matched to it by name."""
        if isinstance(X, pd.DataFrame):
            return validate_data(self, X, skip_check_array=True) if reset else X
        return validate_data(
            self,
            X,
            reset=reset,
            accept_sparse="csr",
            ensure_all_finite="allow-nan",
            ensure_min_samples=1 + reset,
        )

    def _labels(self, y: Any) -> Any:
        if y is None:
            raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        labels = y.to_numpy() if isinstance(y, pd.Series) else column_or_1d(y, warn=True)
        if labels.dtype.kind == "f":
            check_classification_targets(labels[~pd.isna(labels)])
        return labels

    def _seed(self) -> int | np.random.Generator | None:
        if isinstance(self.random_state, np.random.RandomState):
            return int(self.random_state.randint(2**31 - 1))
        return self.random_state

    def _cores(self) -> int | None:
        """As in scikit-learn, -1 is all of them, and -2 all but one."""
        if self.n_jobs is None or self.n_jobs >= 0:
            return self.n_jobs
        return max(1, available_cores() + 1 + self.n_jobs)

    def _check_threshold(self) -> None:
        if not 0 < self.threshold < 1:
            raise InputError(f"threshold is a probability between 0 and 1, not {self.threshold!r}.")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _label_dtype(labels: NDArray) -> np.dtype:
    """That of the labels, unless only their gaps made them objects."""
    inferred = (
        pd.Series(labels, dtype=object).infer_objects().dtype if labels.dtype == object else labels.dtype
    )
    return inferred if inferred.kind in "biuf" else labels.dtype


class BooleanClassifier(_Sieve):
    """Classify by a noisy Boolean function of a few columns, averaged over which ones.

    ``X`` may hold numbers, text and NaN. Continuous columns are cut where the training rows say.

    Parameters
    ----------
    expected_size, max_size, weights, forced, alpha, cut, screen_order
        See `boolean_model`.
    covariates
        The names, or for an array the positions, of columns that are always in.
    threshold
        `transform` keeps each column whose inclusion probability is above this, and the most probable of
        each group of correlated columns that reaches it together. Predictions don't depend on it.
    precision, max_seconds
        See `sample`.
    n_jobs
        Threads; by default, one for each core. The result doesn't depend on it.
    random_state
        Fixes the result.

    Attributes
    ----------
    trace_
        The fit, for `inclusion`, `rules`, `check` and every other answer.
    feature_importances_
        Each column's inclusion probability, in the order of ``X``.
    classes_, n_features_in_, feature_names_in_
        As usual in scikit-learn.

    Examples
    --------
    >>> X = np.random.default_rng(0).integers(2, size=(60, 8))
    >>> classifier = bs.BooleanClassifier(random_state=1).fit(X, X[:, 2] ^ X[:, 5])
    >>> classifier.get_support(indices=True).tolist()
    [2, 5]
    """

    def __init__(
        self,
        *,
        expected_size: float = 2.0,
        max_size: int | None = None,
        weights: Any = None,
        forced: Any = None,
        alpha: Any = None,
        covariates: Any = None,
        cut: Any = "default",
        screen_order: int | None = None,
        threshold: float = 0.5,
        precision: float = DEFAULT_PRECISION,
        max_seconds: float = DEFAULT_MAX_SECONDS,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.expected_size, self.max_size, self.weights, self.forced = (
            expected_size,
            max_size,
            weights,
            forced,
        )
        self.alpha, self.covariates, self.cut, self.screen_order = alpha, covariates, cut, screen_order
        self.threshold, self.precision, self.max_seconds = threshold, precision, max_seconds
        self.n_jobs, self.random_state = n_jobs, random_state

    def _model(self, X: Any, y: Any, **settings: Any) -> pm.Model:
        return boolean_model(X, y, **settings)


class ProbitClassifier(_Sieve):
    """Classify by a multinomial probit of a few columns, averaged over which ones.

    Columns need no scaling, and NaN is filled with the training rows' mean.

    Parameters
    ----------
    expected_size, max_size, weights, forced, c, preselect, min_t
        See `probit_model`.
    covariates, threshold, precision, max_seconds, n_jobs, random_state
        See `BooleanClassifier`, also for the attributes.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(60, 8))
    >>> classifier = bs.ProbitClassifier(random_state=1).fit(X, X[:, 2] > X[:, 5])
    >>> classifier.get_support(indices=True).tolist()
    [2, 5]
    """

    def __init__(
        self,
        *,
        expected_size: float = 4.0,
        max_size: int | None = None,
        weights: Any = None,
        forced: Any = None,
        c: float | None = None,
        covariates: Any = None,
        preselect: int | None = None,
        min_t: float | None = None,
        threshold: float = 0.5,
        precision: float = DEFAULT_PRECISION,
        max_seconds: float = DEFAULT_MAX_SECONDS,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.expected_size, self.max_size, self.weights, self.forced = (
            expected_size,
            max_size,
            weights,
            forced,
        )
        self.c, self.covariates, self.preselect, self.min_t = c, covariates, preselect, min_t
        self.threshold, self.precision, self.max_seconds = threshold, precision, max_seconds
        self.n_jobs, self.random_state = n_jobs, random_state

    def _model(self, X: Any, y: Any, **settings: Any) -> pm.Model:
        return probit_model(X, y, **settings)
