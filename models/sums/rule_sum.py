"""A sum of rules for any outcome, as a PyMC distribution."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pytensor.tensor import TensorVariable

from bayesieve.data.errors import InputError
from bayesieve.models.core.symbolic import accepts
from bayesieve.models.regression.arguments import (
    add_regression,
    checked_rows,
    classes_if_labels,
    wants_background,
)
from bayesieve.models.sums.family import DEFAULT_LITERALS, MOST_LITERALS, RuleSumFamily

MOST_COLUMNS = 250_000  # so that a literal fits 32 bits


class RuleSum:
    r"""An outcome that follows a sum of a few rules, each with a coefficient.

    .. math:: \eta = b_0 + Z a + \text{offset} + \sum_t b_t \, T_t(x) + u

    A term :math:`T_t` is an AND, OR or XOR of a few literals (a label, or a side of a threshold that the
    posterior chooses), or a numeric column as it is. The indicators mark the variables that some term uses.
    Given them, all ways to deal them into terms are equally likely, and each further use of one costs a
    factor of 0.03. A sum whose terms are linearly dependent has probability zero, as has one with a term of
    several literals that sets fewer than five rows apart (a twentieth of a small table). All else is as in
    `Regression`. The model gains the free variables ``<name>_summands`` and ``<name>_parameters``, which
    `rules`, `interactions` and `effects` read.

    Parameters
    ----------
    name, gamma, c, covariates, offset, background, groups, kinship, event, entry, observed, classes, dims
        See `Regression`.
    X
        As there, and it may hold labels.
    family
        As there, or "classes", which labels without an order get by default.
    max_literals
        The most variables in one term.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.integers(2, size=(80, 6))
    >>> with pm.Model():
    ...     y = bs.RuleSum("y", X, bs.Subset("gamma", shape=6), observed=rng.normal(3 * X[:, 0] * X[:, 1]))
    """

    @accepts(scalars=("c",), parameters=("offset",), data=("X", "covariates", "observed", "event", "entry"))
    def __new__(
        cls,
        name: str,
        X: Any,
        gamma: TensorVariable,
        family: Any = None,
        *,
        max_literals: int = DEFAULT_LITERALS,
        c: Any = None,
        covariates: Any = None,
        offset: Any = None,
        background: bool | None = None,
        groups: Any = None,
        kinship: Any = None,
        event: Any = None,
        entry: Any = None,
        observed: Any = None,
        classes: Sequence | int = 2,
        dims: Any = None,
    ) -> TensorVariable:
        if not (isinstance(max_literals, int | np.integer) and 1 <= max_literals <= MOST_LITERALS):
            raise InputError(
                f"max_literals must be a whole number from 1 to {MOST_LITERALS}, not {max_literals!r}."
            )
        data, family = (
            {"covariates": covariates, "event": event, "entry": entry},
            classes_if_labels(family, observed, event),
        )
        (columns, outcome, fixed), offset, relations = checked_rows(
            X, gamma, observed, family, offset, classes, groups=groups, kinship=kinship, **data
        )
        if len(columns.names) > MOST_COLUMNS:
            raise InputError(f"A sum of rules takes up to {MOST_COLUMNS:,} columns. Keep fewer of them.")
        likelihood = RuleSumFamily(
            columns.dense(),
            outcome,
            fixed,
            learns_c=c is None,
            relations=relations,
            has_background=wants_background(background, columns),
            max_literals=int(max_literals),
        )
        return add_regression(
            name, likelihood, gamma, c, offset, X=X, observed=observed, dims=dims, data=data
        )
