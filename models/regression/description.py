"""A regression in words, for the report."""

import dataclasses
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from bayesieve.models.core.description import Description

if TYPE_CHECKING:
    from bayesieve.models.regression.family import RegressionFamily


def described(family: "RegressionFamily", plain: Description, name: str) -> Description:
    """Add what is particular to a regression and to its outcome, which is called ``name``."""
    words = family.outcome.words
    return dataclasses.replace(
        plain,
        model=words.model,
        methods=tuple(_methods(family)),
        references=words.references,
        blind_spot="This model adds up linear effects, so it can miss variables that act only together.",
        coefficients=words.coefficients.format(y=name),
        rising=family.outcome.rising(name),
    )


def _methods(family: "RegressionFamily") -> Iterator[str]:
    words = family.outcome.words
    yield f"The model was {words.model.lower()} with variable selection."
    yield words.likelihood
    scale = f"c = {family.scale:g}"
    if family.learns_c:
        scale = f"a scale c that was learned, from a log-normal prior with the median {family.scale:g}"
    yield f"Coefficients had a g-prior with {scale}{'' if family.intercept else ', and no intercept'}."
    if not getattr(family.outcome, "symmetric", True):
        yield "The last class was the reference."
    if family.offset is not None:
        yield "An offset was added to each sample's linear predictor."
    if np.isnan(family.X.values.sum(dtype=np.float64)):
        yield "A missing value was set to its variable's mean."
    if family.preselect is not None and family.preselect < len(family.names):
        yield (
            f"The {family.preselect:,} variables with the highest ratio of between-class to within-class "
            "sums of squares were preselected."
        )
    if family.min_t is not None:
        yield f"Only variables with a t statistic of at least {family.min_t:g} were candidates."
