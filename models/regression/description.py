"""A regression in words, for the report."""

import dataclasses
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from bayesieve.data.errors import listing
from bayesieve.models.core.description import Description, alone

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
        baseline=alone(family.adjusted + ["the offset"] * (family.offset is not None)),
        blind_spot="This model adds up linear effects, so it can miss variables that act only together.",
        coefficients=words.coefficients.format(y=name),
        rising=family.outcome.rising(name),
    )


def wild_caution(family: "RegressionFamily") -> str:
    """Which cells were pulled in."""
    (row, column, value), names = family.wild[0], [family.names[column] for _, column, _ in family.wild]
    return (
        f"One cell lay far from all others in {listing(names)}, and was set to the nearest of them: in row "
        f"{family.X.rows[row]!r} of {names[0]!r}, {family.X.values[row, column]:.4g} became {value:.4g}."
    )


def _random_effects(family: "RegressionFamily") -> Iterator[str]:
    if background := family.background:
        yield (
            "With a prior probability of one half, all variables also had small normal effects at once (a "
            "background), so a variable's probability is that of its standing out from the rest."
        )
        if not background.axes.is_whole:
            count = len(background.axes.lengths)
            yield f"The table is large, so the background held only its first {count} principal components."
    if family.kinship_axes:
        yield "A random effect followed the samples' kinship."
    for name, labels in family.relations.labels.items() if family.relations else ():
        yield f"Each of the {len(labels):,} groups in “{name}” had a random intercept."
    if family.random_effects:
        yield "The size of each random effect was learned, from a log-normal prior around that of the noise."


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
    yield from _random_effects(family)
    if family.wild:
        yield wild_caution(family)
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
