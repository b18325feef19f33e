"""A Boolean network and its data, in words."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from bayesieve.models.core.description import HAN, MUKHERJEE, CutColumns, Description

if TYPE_CHECKING:
    from bayesieve.models.networks.family import NetworkFamily

FEW_CHANGES = 0.05


def describe_network(family: "NetworkFamily") -> Description:
    """See `Family.describe`."""
    count, series = len(family.design.after), family.design.series
    units = "independent samples" if series is None else f"transitions in {len(set(series)):,} time series"
    return Description(
        "Boolean network",
        count,
        unit="transition" if family.lagged else "sample",
        data=f"We inferred a network of {len(family.names):,} variables from {count:,} {units}.",
        methods=tuple(_methods(family)),
        references=(HAN, MUKHERJEE) if family.noise == "cell" else (HAN,),
        baseline="each variable's own last value" if family.lagged else "how common each level is",
        cuts=(CutColumns("variables", family.data, family.levels, _how_cut(family), family.cuts),),
        cautions=tuple(_cautions(family)),
    )


def _methods(family: "NetworkFamily") -> Iterator[str]:
    yield "The model was a Boolean network (Han et al. 2014)."
    if family.noise == "cell":
        yield (
            "Each state of a node's parents had its own rates, with a symmetric Dirichlet prior (Mukherjee "
            "et al. 2009)."
        )
        if family.even_roots and family.levels.counts.max() > 2:
            yield "A node of over two levels and no parents had, at even odds, equally likely levels."
    else:
        rate = "a prior of our own" if family.flip_rate is None else f"the value {family.flip_rate}"
        rate = "a Beta({:g}, {:g}) prior".format(*family.flip_rate) if np.ndim(family.flip_rate) else rate
        yield f"Each node followed a rule of its parents, flipped with one probability that had {rate}."
    if family.offsets:
        which = "rates" if family.noise == "cell" else "rate of a node without parents"
        yield f"The {which} could differ between series."
    if family.design.held is not None:
        yield f"Of the values, {int(family.design.held.sum()):,} were set by intervention, and not modelled."


def _how_cut(family: "NetworkFamily") -> str:
    if family.cuts is None:
        return "at one threshold each" if family.levels.counts.max() <= 2 else "at fixed thresholds"
    return f"at {len(family.cuts)} different thresholds each, whose fits were pooled"


def _cautions(family: "NetworkFamily") -> Iterator[tuple[str, str]]:
    before, after = family.design.split(family.observed, -1)
    known = (before >= 0) & (after >= 0)
    changes = ((before != after) & known).sum(axis=0) / np.maximum(known.sum(axis=0), 1)
    if family.lagged and family.candidates.any() and np.median(changes[family.candidates]) < FEW_CHANGES:
        text = (
            f"As levels, most variables change in under {FEW_CHANGES:.0%} of the steps, which leaves little "
            "to explain. If the series differ in their overall level, centre each one first."
        )
        yield "The variables seldom change.", text
