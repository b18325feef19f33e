"""A sparse linear predictor for any outcome, as a PyMC distribution."""

from collections.abc import Sequence
from typing import Any

from pytensor.tensor import TensorVariable

from bayesieve.models.core.symbolic import accepts
from bayesieve.models.regression.arguments import add_regression, checked_rows, wants_background
from bayesieve.models.regression.family import RegressionFamily


class Regression:
    r"""An outcome that follows a linear predictor of the selected columns.

    .. math:: \eta = b_0 + Z a + \text{offset} + X_S b + u, \qquad b \sim N(0, c \, s^2 (X_S^T X_S)^{-1})

    Here :math:`Z` are the covariates, :math:`X_S` is what they and the intercept leave of the selected
    columns, and :math:`s` is the size of the outcome's noise. So no answer depends on a column's units.
    :math:`u` is the sum of the background, the groups and the kinship, each normal with a learned spread.
    The model gains the free variable ``<name>_parameters``, which `QRGibbsStep` updates with the
    indicators, and `effects` reads. A subset whose design is singular has probability zero. A missing cell
    is set to its column's mean over the training rows.

    Parameters
    ----------
    name
        The variable's name.
    X
        A DataFrame, array, sparse matrix or `pm.Data` with a row for each sample.
    gamma
        The indicators, one for each column.
    family
        "normal", "student", "ordinal", "count" or "survival". By default it is read from the data, and
        logged: survival if there is an ``event``; ordinal for an ordered Categorical, two values, or up to
        five whole numbers that don't start at 0; count for other whole numbers from 0 up, if there is an
        offset, a quarter are under 20, or they have a long right tail; or else normal.
    c
        The scale of the g-prior: a number or a random variable. By default it is learned.
    covariates
        A table of inputs that are always in, or the names of such columns of ``X``. A text or categorical
        one gets a term for each label.
    offset
        One number a row, or any PyMC expression of that shape, such as a random intercept.
    background
        Whether all columns also have small effects at once, whose total size is learned and may be zero. A
        variable's probability then means that it stands out from the rest. By default they do if there are
        more than 50.
    groups
        One or more columns of labels, or their names in ``X``. Each label gets a random intercept.
    kinship
        A matrix of relationships between the rows, for a random effect with that covariance. A DataFrame
        is matched by its labels.
    event, entry
        For survival: 1 where the time is that of the event and 0 where it is censored; and when each row
        came under observation, by default at 0.
    observed
        The outcome. For ordered classes the PyMC variable holds their positions.
    classes
        The ordered labels, or their number, for an ordinal variable that isn't observed.
    dims
        The model's dimension for the rows.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X, ward = rng.normal(size=(60, 4)), np.arange(60) % 3
    >>> with pm.Model():
    ...     level = pm.Normal("level", 0, 0.5, shape=3)
    ...     gamma = bs.Subset("gamma", shape=4)
    ...     y = bs.Regression("y", X, gamma, "count", offset=level[ward], observed=rng.poisson(3, 60))
    """

    @accepts(scalars=("c",), parameters=("offset",), data=("X", "covariates", "observed", "event", "entry"))
    def __new__(
        cls,
        name: str,
        X: Any,
        gamma: TensorVariable,
        family: Any = None,
        *,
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
        data = {"covariates": covariates, "event": event, "entry": entry}
        rows, offset, relations = checked_rows(
            X, gamma, observed, family, offset, classes, groups=groups, kinship=kinship, **data
        )
        likelihood = RegressionFamily(
            *rows,
            learns_c=c is None,
            relations=relations,
            has_background=wants_background(background, rows[0]),
        )
        return add_regression(
            name, likelihood, gamma, c, offset, X=X, observed=observed, dims=dims, data=data
        )
