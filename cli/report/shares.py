"""How the signal divides between the selected variables, the background, the kinship and the groups."""

from typing import NamedTuple

import numpy as np

from bayesieve.diagnostics.fit import Fit


class Part(NamedTuple):
    """A share of the signal's variance, with its 95% interval."""

    name: str
    share: float
    low: float
    high: float


def related(fit: Fit) -> list[str]:
    """The kinship and the groups that a fit adjusts for, in words and in the order of `bs.effects`."""
    if (relations := fit.family.units.relations) is None:
        return []
    groups = ["the groups" if name == "groups" else f"the groups in “{name}”" for name in relations.labels]
    return ["the kinship"] * (relations.factor is not None) + groups


def has_background(fit: Fit) -> bool:
    return fit.family.has_many_effects(fit.all_fields()) is not None


def parts(fit: Fit) -> list[Part]:
    """Over the draws that have any signal. There are none if the selected variables are all there is."""
    if not (others := ["the background"] * has_background(fit) + related(fit)):
        return []
    found = fit.family.effects(fit.indicators, fit.all_fields(), np.zeros(0, int), np.random.default_rng(0))
    shares = np.concatenate(found["share"].values)
    if not len(shares := shares[shares.any(axis=1)]):
        return []
    named = zip(["the selected variables", *others], shares.T, strict=True)
    return [Part(name, own.mean(), *np.quantile(own, [0.025, 0.975])) for name, own in named]
