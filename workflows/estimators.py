"""The supervised models as scikit-learn estimators, which also select features."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import pymc as pm
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.feature_selection import SelectorMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d, validate_data

from bayesieve.data.errors import InputError
from bayesieve.data.matrices import frame_of, sparse_if_large
from bayesieve.data.numbers import plain_labels, sorted_codes
from bayesieve.diagnostics.answers.credible import credible_sets
from bayesieve.diagnostics.answers.inclusion import probabilities
from bayesieve.diagnostics.answers.predict import predict
from bayesieve.diagnostics.convergence.check import DEFAULT_PRECISION
from bayesieve.diagnostics.fit import Fit
from bayesieve.models.builders import boolean_model, probit_model, regression_model, rule_sum_model
from bayesieve.models.outcomes.ordered import is_ordered
from bayesieve.models.regression.arguments import class_kind
from bayesieve.models.sums.family import DEFAULT_LITERALS
from bayesieve.workflows.fitting.sample import DEFAULT_MAX_SECONDS, available_cores, sample
from bayesieve.workflows.validation.panel import completed
from bayesieve.workflows.validation.recalibration import recalibrate


@dataclass(kw_only=True, eq=False, repr=False)
class _Run:
    """The parameters that don't go to the model's builder."""

    threshold: float = 0.5
    precision: float = DEFAULT_PRECISION
    max_seconds: float = DEFAULT_MAX_SECONDS
    n_jobs: int | None = None
    random_state: Any = None


@dataclass(kw_only=True, eq=False, repr=False)
class _Sieve(_Run, SelectorMixin, BaseEstimator):
    """What the estimators share."""

    expected_size: float = 4.0
    max_size: int | None = None
    weights: Any = None
    forced: Any = None
    covariates: Any = None

    @abstractmethod
    def _model(self, X: Any, y: Any, **settings: Any) -> pm.Model: ...

    def _fit(self, X: Any, y: Any, of_rows: dict[str, Any], **columns: Any) -> Self:
        self._check_threshold()
        X = self._table(X, reset=True)
        settings = {k: v for k, v in self.get_params(deep=False).items() if k not in _Run.__annotations__}
        settings |= _paired(X, **of_rows)
        self.trace_ = sample(
            self._model(X, y, **settings, **columns),
            precision=self.precision,
            max_seconds=self.max_seconds,
            random_seed=self._seed(),
            cores=self._cores(),
        )
        self.trace_ = recalibrate(self.trace_, cores=self._cores())
        fit = Fit(self.trace_)
        self._completed: dict[frozenset, frozenset] = {}  # filled on demand, since predictions don't need it
        self._outcome = fit.family.only_outcome
        self._names = plain_labels(X.columns) if isinstance(X, pd.DataFrame) else list(range(X.shape[1]))
        found = dict(zip(fit.names, probabilities(fit)["probability"], strict=True))
        self.feature_importances_ = np.array([found.get(name, 1.0) for name in self._names])
        return self

    def _predictions(self, X: Any, **of_rows: Any) -> NDArray[np.float64]:
        check_is_fitted(self)
        X = self._table(X, reset=False)
        related = _paired(X, **of_rows)
        if not isinstance(X, pd.DataFrame):
            X = frame_of(sparse_if_large(X), None, self._names)
        return np.array(predict(self.trace_, X, **related))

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
        mask = (self.feature_importances_ > self.threshold) | [name in stand_ins for name in self._names]
        kept = frozenset(name for name, is_kept in zip(self._names, mask, strict=True) if is_kept)
        if kept not in self._completed:
            self._completed[kept] = kept.union(completed(Fit(self.trace_), kept))
        return np.array([name in self._completed[kept] for name in self._names])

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

    def _column(self, y: Any) -> Any:
        """Without an index, since rows are paired by position. Ordered labels keep their order."""
        if y is None:
            raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        if is_ordered(y):
            return pd.Categorical(y)
        return y.to_numpy() if isinstance(y, pd.Series) else column_or_1d(y, warn=True)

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


def _paired(X: Any, groups: Any, kinship: Any, offset: Any) -> dict[str, Any]:
    """Those that are given. They are paired by position, but for a kinship where ``X`` has labels."""
    if isinstance(groups, pd.Series | pd.DataFrame):
        check_consistent_length(X, groups)
        groups = groups.set_axis(X.index if isinstance(X, pd.DataFrame) else range(len(groups)))
    if isinstance(kinship, pd.DataFrame) and not isinstance(X, pd.DataFrame):
        kinship = kinship.to_numpy()
    offset = offset.to_numpy() if isinstance(offset, pd.Series | pd.DataFrame) else offset
    given = {"groups": groups, "kinship": kinship, "offset": offset}
    return {name: each for name, each in given.items() if each is not None}


class _Classifier(ClassifierMixin, _Sieve):
    def fit(self, X: Any, y: Any, *, groups: Any = None, kinship: Any = None, offset: Any = None) -> Self:
        """Find the posterior over subsets of the columns. Rows are paired by position.

        ``groups``, ``kinship`` and ``offset`` are as in `Regression`.
        """
        labels = self._column(y)
        known = np.asarray(labels[~pd.isna(labels)])
        if known.dtype.kind == "f":
            check_classification_targets(known)
        self._fit(X, labels, {"groups": groups, "kinship": kinship, "offset": offset})
        # scikit-learn's scores take the columns of probabilities to be sorted, even for ordered classes.
        classes = np.array(self._outcome.labels, dtype=_label_dtype(known))
        self._sorted = pd.Index(self._outcome.labels).get_indexer(pd.Index(sorted_codes(classes)[1]))
        self.classes_ = classes[self._sorted]
        return self

    def predict_proba(
        self, X: Any, *, groups: Any = None, kinship: Any = None, offset: Any = None
    ) -> NDArray[np.float64]:
        """Each row's probability of each of ``classes_``. See `bs.predict` for the keywords."""
        return self._predictions(X, groups=groups, kinship=kinship, offset=offset)[:, self._sorted]

    def predict(self, X: Any, *, groups: Any = None, kinship: Any = None, offset: Any = None) -> NDArray:
        """Each row's most probable class."""
        best = self.predict_proba(X, groups=groups, kinship=kinship, offset=offset).argmax(axis=1)
        return self.classes_[best]

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """The accuracy."""
        return accuracy_score(y, self.predict(X, offset=offset), sample_weight=sample_weight)


def _label_dtype(labels: NDArray) -> np.dtype:
    """That of the labels, unless only their gaps made them objects."""
    inferred = (
        pd.Series(labels, dtype=object).infer_objects().dtype if labels.dtype == object else labels.dtype
    )
    return inferred if inferred.kind in "biuf" else labels.dtype


class _Regressor(RegressorMixin, _Sieve):
    def fit(
        self,
        X: Any,
        y: Any,
        event: Any = None,
        entry: Any = None,
        *,
        groups: Any = None,
        kinship: Any = None,
        offset: Any = None,
    ) -> Self:
        """Find the posterior over subsets of the columns. Rows are paired by position.

        For survival, ``y`` is scikit-survival's structured array of events and times; or it holds the times,
        and ``event`` is 1 for an event and 0 where a time is censored. ``groups``, ``kinship`` and
        ``offset`` are as in `Regression`.
        """
        of_rows = {"groups": groups, "kinship": kinship, "offset": offset}
        self.family_ = self._fit(X, of_rows=of_rows, **self._columns(y, event, entry))._outcome.kind
        return self

    def predict(
        self, X: Any, *, groups: Any = None, kinship: Any = None, offset: Any = None
    ) -> NDArray[np.float64]:
        """Each row's mean, or for survival its risk. Grades that are text count as 0, 1, 2 and so on."""
        predictions = self._predictions(X, groups=groups, kinship=kinship, offset=offset)
        return self._outcome.point(predictions)

    def score(self, X: Any, y: Any, event: Any = None, entry: Any = None, *, offset: Any = None) -> float:
        """R squared, or for survival Harrell's concordance. The outcome is given as in `fit`."""
        points, columns = self.predict(X, offset=offset), self._columns(y, event, entry)
        check_consistent_length(points, *columns.values())
        return self._outcome.skill(points, **columns)

    def _columns(self, y: Any, event: Any, entry: Any) -> dict[str, Any]:
        if isinstance(y, np.ndarray) and (fields := y.dtype.names):
            if len(fields) != 2 or y.dtype[0].kind != "b" or event is not None:
                raise InputError("A structured y holds the events, as booleans, and then the times: no more.")
            y, event = y[fields[1]], y[fields[0]]
        more = {"event": event, "entry": entry}
        return {"y": self._column(y)} | {
            key: self._column(each) for key, each in more.items() if each is not None
        }


@dataclass(kw_only=True, eq=False, repr=False)
class BooleanClassifier(_Classifier):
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
        each group of correlated columns that reaches it together. If a regression's signal is spread beyond
        those, it adds the columns of a `panel`. Predictions don't depend on it.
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

    expected_size: float = 2.0
    alpha: Any = None
    cut: Any = "default"
    screen_order: int | None = None

    def _model(self, X: Any, y: Any, **settings: Any) -> pm.Model:
        return boolean_model(X, y, **settings)

    def fit(self, X: Any, y: Any, *, groups: Any = None) -> Self:  # type: ignore[override]
        """Find the posterior over subsets of the columns. With ``groups`` the model is a sum of rules."""
        return super().fit(X, y, groups=groups)


@dataclass(kw_only=True, eq=False, repr=False)
class ProbitClassifier(_Classifier):
    """Classify by a multinomial probit of a few columns, averaged over which ones.

    Columns need no scaling, and NaN is filled with the training rows' mean. An ordered Categorical is fitted
    as ordered; ``classes_`` is sorted all the same, as scikit-learn's scores expect.

    Parameters
    ----------
    expected_size, max_size, weights, forced, c, background, preselect, min_t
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

    c: float | None = None
    background: bool | None = None
    preselect: int | None = None
    min_t: float | None = None

    def _model(self, X: Any, y: Any, **settings: Any) -> pm.Model:
        return probit_model(X, y, **settings)


@dataclass(kw_only=True, eq=False, repr=False)
class SparseRegressor(_Regressor):
    """Predict a measurement, a grade, a count or a survival time from a few columns, averaged over which.

    Columns need no scaling, and NaN is filled with the training rows' mean.

    Parameters
    ----------
    family, expected_size, max_size, weights, forced, c, background
        See `regression_model`. Name the family for cross-validation, so that every fold has the same one.
    covariates, threshold, precision, max_seconds, n_jobs, random_state
        See `BooleanClassifier`.

    Attributes
    ----------
    family_
        The family that was fitted.
    trace_, feature_importances_, n_features_in_, feature_names_in_
        See `BooleanClassifier`.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(60, 8))
    >>> regressor = bs.SparseRegressor(random_state=1).fit(X, rng.normal(2 * X[:, 2] - 2 * X[:, 5]))
    >>> regressor.get_support(indices=True).tolist()
    [2, 5]
    """

    family: str | None = None
    c: float | None = None
    background: bool | None = None

    def _model(self, X: Any, y: Any, **settings: Any) -> pm.Model:
        return regression_model(X, y, **settings)


@dataclass(kw_only=True, eq=False, repr=False)
class RuleSumClassifier(_Classifier):
    """Classify by a sum of a few rules on the columns, averaged over which ones.

    ``X`` may hold numbers, text and NaN. Thresholds are learned with the rules.

    Parameters
    ----------
    max_literals, expected_size, max_size, weights, forced, c, background
        See `rule_sum_model`.
    covariates, threshold, precision, max_seconds, n_jobs, random_state
        See `BooleanClassifier`, also for the attributes.

    Examples
    --------
    >>> X = np.random.default_rng(0).integers(2, size=(80, 8))
    >>> classifier = bs.RuleSumClassifier(random_state=1).fit(X, X[:, 2] ^ X[:, 5])
    >>> classifier.get_support(indices=True).tolist()
    [2, 5]
    """

    max_literals: int = DEFAULT_LITERALS
    c: float | None = None
    background: bool | None = None

    def _model(self, X: Any, y: Any, **settings: Any) -> pm.Model:
        return rule_sum_model(X, y, family=class_kind(y), **settings)


@dataclass(kw_only=True, eq=False, repr=False)
class RuleSumRegressor(_Regressor):
    """Predict a measurement, a grade, a count or a survival time by a sum of a few rules on the columns.

    ``X`` may hold numbers, text and NaN. Thresholds are learned with the rules.

    Parameters
    ----------
    family, max_literals, expected_size, max_size, weights, forced, c, background
        See `rule_sum_model`. Name the family for cross-validation, so that every fold has the same one.
    covariates, threshold, precision, max_seconds, n_jobs, random_state
        See `BooleanClassifier`. The attributes are those of `SparseRegressor`.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.integers(2, size=(100, 8))
    >>> regressor = bs.RuleSumRegressor(random_state=1).fit(X, rng.normal(4 * (X[:, 2] ^ X[:, 5])))
    >>> regressor.get_support(indices=True).tolist()
    [2, 5]
    """

    family: str | None = None
    max_literals: int = DEFAULT_LITERALS
    c: float | None = None
    background: bool | None = None

    def _model(self, X: Any, y: Any, **settings: Any) -> pm.Model:
        return rule_sum_model(X, y, **settings)
