"""A network and its data, in words."""

import dataclasses
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from bayesieve.models.core.description import HAN, MUKHERJEE, CutColumns, Description
from bayesieve.models.networks.blocks import Course

if TYPE_CHECKING:
    from bayesieve.models.networks.continuous_family import ContinuousFamily
    from bayesieve.models.networks.family import NetworkFamily

FEW_CHANGES = 0.05


def describe_network(family: "NetworkFamily") -> Description:
    """See `Family.describe`."""
    return Description(
        "Boolean network",
        len(family.design.after),
        unit="transition" if family.lagged else "sample",
        data=_data(family),
        methods=(*_methods(family), *_shared_methods(family)),
        references=(HAN, MUKHERJEE) if family.noise == "cell" else (HAN,),
        baseline="each variable's own last value" if family.lagged else "how common each level is",
        cuts=(CutColumns("variables", family.data, family.levels, _how_cut(family), family.cuts),),
        cautions=tuple(_cautions(family)),
    )


def describe_continuous(family: "ContinuousFamily") -> Description:
    """See `Family.describe`."""
    cuts = CutColumns(
        "variables", family.data, family.levels, f"{_how_cut(family)}, for rules and predictions"
    )
    return dataclasses.replace(
        describe_network(family),
        model="Network of continuous nodes",
        methods=(*_continuous_methods(family), *_shared_methods(family)),
        references=(),
        blind_spot="Continuous nodes can miss parents that act only together, as in an XOR.",
        cuts=(cuts,),
        cautions=(),
    )


def summarise_network(family: "NetworkFamily", max_parents: int, odds: float) -> str:
    """See `NetworkFamily.summary`."""
    noise, other = f"{family.noise.capitalize()} noise", "cell" if family.noise == "flip" else "flip"
    noise += "" if np.isnan(odds) else f" (the data favour it over {other} noise by {abs(odds):.1f} nats)"
    if family.noise == "cell" and not family.may_flip:
        noise += " (a rate for each state of a node's parents, since the values aren't clearly on or off)"
    parts = [noise, _limits(family, max_parents)]
    parts += ["nodes may differ between series"] * family.offsets
    parts += [] if family.cuts is None else [f"{len(family.cuts)} cuts pooled"]
    return "; ".join(parts) + "."


def summarise_continuous(family: "ContinuousFamily", max_parents: int) -> str:
    """See `NetworkFamily.summary`."""
    limits = _limits(family, max_parents)
    return f"Continuous nodes, with the likelihood to the power {family.power:g}; {limits}."


def _limits(family: "NetworkFamily", max_parents: int) -> str:
    return f"up to {max_parents} parents a node" + "; propensities to regulate learned" * family.hubs


def _data(family: "NetworkFamily") -> str:
    design, start = family.design, f"We inferred a network of {len(family.names):,} variables from"
    if design.series is None:
        return f"{start} {len(design.after):,} independent samples."
    moving = design.before != design.after
    series, steady = len(set(design.series[moving])), int((~moving).sum())
    where = f"in {series:,} time series"
    if design.binned:
        where = f"between the mean cells of bins along {series:,} branch{'es' * (series > 1)} of a pseudotime"
    return f"{start} {moving.sum():,} transitions {where}{f' and {steady:,} steady states' * bool(steady)}."


def _continuous_methods(family: "ContinuousFamily") -> Iterator[str]:
    yield (
        "Each node was a Bayesian regression on its parents' standardised values, with a slope and a bend "
        "for each. Wild values, four standard deviations beyond nearly all others, counted as missing."
    )
    if family.rooted:
        yield "Variables without a negative value were taken as square roots."
    if len(family.pooled()) > 1:
        yield "That fit was pooled with one of the values themselves."
    if isinstance(family.whitened.blocks[0], Course):
        yield (
            "Over a time step, a node relaxed towards the level that its parents set. We averaged over "
            "models of its measurement error, process noise, slow drift and shared trends."
        )
    if family.power != 1:
        yield f"The likelihood was raised to the power {family.power:g}, to allow for the model's misfit."


def _shared_methods(family: "NetworkFamily") -> Iterator[str]:
    if family.hubs:
        yield "Each node's propensity to regulate was learned, under an exponential prior."
    if family.design.held is not None:
        yield f"Of the values, {int(family.design.held.sum()):,} were set by intervention, and not modelled."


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


def _how_cut(family: "NetworkFamily") -> str:
    if family.cuts is None:
        return "at one threshold each" if family.levels.counts.max() <= 2 else "at fixed thresholds"
    return f"at {len(family.cuts)} different thresholds each, whose fits were pooled"


def _cautions(family: "NetworkFamily") -> Iterator[tuple[str, str]]:
    before, after = family.design.split(family.codes, -1)
    known = (before >= 0) & (after >= 0)
    changes = ((before != after) & known).sum(axis=0) / np.maximum(known.sum(axis=0), 1)
    if family.lagged and family.candidates.any() and np.median(changes[family.candidates]) < FEW_CHANGES:
        text = (
            f"As levels, most variables change in under {FEW_CHANGES:.0%} of the steps, which leaves little "
            "to explain. If the series differ in their overall level, centre each one first."
        )
        yield "The variables seldom change.", text
