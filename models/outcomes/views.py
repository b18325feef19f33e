"""What to draw of an outcome, as plain arrays, so that one plot serves every kind."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

Z = 1.96  # standard errors in a 95% interval
JITTER = 0.22
MOST_CURVES = 6

type Curves = Callable[[NDArray], NDArray]  # from times to [row, time]: a fit's probability of no event


class Measured(NamedTuple):
    """A variable without gaps. If it has ``levels``, its values are places among those."""

    name: str
    values: NDArray
    levels: Sequence[str] = ()


class Trend(NamedTuple):
    """A number a row, and what to say of a variable that rises or falls with it."""

    values: NDArray
    rising: str
    falling: str


class Layer(NamedTuple):
    """Marks of one style. Layers of one ``series`` share a colour; "means" and "bars" need both ends."""

    style: Literal["dots", "means", "bars", "steps", "dashes", "ticks"]
    x: NDArray
    y: NDArray
    ends: tuple[NDArray, NDArray] | None = None
    series: int = 0
    label: str = ""


class View(NamedTuple):
    """One panel."""

    layers: list[Layer]
    x_name: str
    y_name: str
    caption: str  # how to read it
    x_levels: Sequence[str] = ()
    y_limits: tuple[float, float] | None = None
    diagonal: bool = False
    title: str = ""


def strips(groups: Measured, numbers: Measured) -> View:
    """Numbers by group."""
    x = groups.values + np.random.default_rng(0).uniform(-JITTER, JITTER, len(groups.values))
    layers = [Layer("dots", x, numbers.values), _means(groups.values, groups.values, numbers.values)]
    caption = "A dot is a sample; the orange marks are means, with 95% intervals."
    return View(layers, groups.name, numbers.name, caption, _with_sizes(groups))


def scatter(x: Measured, y: Measured) -> View:
    """Numbers against numbers, with the means in bins of equal size."""
    edges = np.quantile(x.values, np.linspace(0, 1, _bins(len(x.values)) + 1)[1:-1])
    layers = [Layer("dots", x.values, y.values), _means(np.searchsorted(edges, x.values), x.values, y.values)]
    caption = "A dot is a sample; the orange marks are means, with 95% intervals."
    return View(layers, x.name, y.name, caption)


def shares(groups: Measured, classes: Measured) -> View:
    """The share of each class in each group."""
    counts = np.zeros((len(classes.levels), len(groups.levels)))
    np.add.at(counts, (classes.values, groups.values), 1)
    tops = np.pad(counts.cumsum(axis=0) / np.maximum(counts.sum(axis=0), 1), ((1, 0), (0, 0)))
    layers = [
        Layer(
            "bars", np.arange(len(groups.levels)), tops[code + 1], (tops[code], tops[code + 1]), code, label
        )
        for code, label in enumerate(classes.levels)
    ]
    caption = "A bar splits the samples of one value by their class."
    return View(layers, groups.name, f"Share of {classes.name}", caption, _with_sizes(groups), (0, 1))


def reliability(chances: NDArray, happened: NDArray[np.bool_], name: str) -> View:
    """How often it happened, in bins of the predicted probability, with Wilson's intervals."""
    edges = np.linspace(chances.min(), chances.max(), _bins(len(chances)) + 1)[1:-1]
    bins = np.unique(np.searchsorted(edges, chances), return_inverse=True)[1].ravel()
    sizes, hits = np.bincount(bins), np.bincount(bins, happened.ravel())
    centre = (hits + Z**2 / 2) / (sizes + Z**2)
    half = Z * np.sqrt(hits * (sizes - hits) / sizes + Z**2 / 4) / (sizes + Z**2)
    x = np.bincount(bins, chances.ravel()) / sizes
    layer = Layer("means", x, hits / sizes, (centre - half, centre + half))
    caption = (
        "Samples are grouped by their predicted probability. Each mark is how often that came true, with a "
        "95% interval; if the probabilities are right, the marks follow the line."
    )
    return View([layer], f"Predicted probability of {name}", "Observed share", caption, (), (0, 1), True)


def just_before(entry: NDArray, time: NDArray) -> NDArray:
    """The time after which each row is at risk: at its own end, and at 0 if it is there from the start."""
    return np.where(entry > 0, np.minimum(entry, np.nextafter(time, -1)), -1.0)


def hazard_steps(entry: NDArray, time: NDArray, event: NDArray) -> tuple[NDArray, NDArray]:
    """The distinct times, and at each the share of the rows at risk that had the event."""
    times, place = np.unique(time, return_inverse=True)
    at_risk = np.searchsorted(np.sort(just_before(entry, time)), times) - np.searchsorted(
        np.sort(time), times
    )
    return times, np.bincount(place, event) / at_risk


def kaplan_meier(entry: NDArray, time: NDArray, event: NDArray) -> tuple[NDArray, NDArray]:
    """The distinct times, and the share with no event just after each."""
    times, hazards = hazard_steps(entry, time, event)
    return times, np.cumprod(1 - hazards)


def survival_curves(
    entry: NDArray, time: NDArray, event: NDArray, groups: Measured, name: str, fitted: Curves | None = None
) -> View:
    """A Kaplan-Meier curve for each of the largest groups, and beside it any mean of the fit's."""
    sizes, labels, layers = np.bincount(groups.values), _with_sizes(groups, " "), []
    grid = np.linspace(0, time.max(), 60)
    expected = None if fitted is None else fitted(grid)
    for series, group in enumerate(np.sort(np.argsort(-sizes)[: min(MOST_CURVES, (sizes > 0).sum())])):
        own = groups.values == group
        times, alive = kaplan_meier(entry[own], time[own], event[own])
        censored = np.isin(times, time[own & (event == 0)])
        layers.append(Layer("steps", np.r_[0, times], np.r_[1, alive], None, series, labels[group]))
        layers.append(Layer("ticks", times[censored], alive[censored], None, series))
        if expected is not None:
            layers.append(Layer("dashes", grid, expected[own].mean(axis=0), None, series))
    caption = "These are Kaplan-Meier curves, with a tick where a sample was censored."
    caption += " The dashed curves are the model's." * (fitted is not None)
    return View(layers, name, "Share with no event", caption, y_limits=(0, 1))


def quantile_groups(values: NDArray, labels: Sequence[str]) -> Measured:
    """Groups of about equal size, from the lowest values to the highest."""
    edges = np.quantile(values, np.arange(1, len(labels)) / len(labels))
    return Measured("", np.searchsorted(edges, values), labels)


def _bins(count: int) -> int:
    return int(np.clip(count // 25, 3, 10))


def _means(groups: NDArray, x: NDArray, y: NDArray) -> Layer:
    groups = np.unique(groups, return_inverse=True)[1]
    sizes = np.bincount(groups)
    means = np.bincount(groups, y) / sizes
    spread = np.sqrt(np.bincount(groups, (y - means[groups]) ** 2) / np.maximum(sizes - 1, 1) / sizes)
    half = np.where(sizes > 2, stdtrit(np.maximum(sizes - 1, 1), 0.975) * spread, np.nan)
    return Layer("means", np.bincount(groups, x) / sizes, means, (means - half, means + half), 1)


def _with_sizes(groups: Measured, gap: str = "\n") -> list[str]:
    sizes = np.bincount(groups.values, minlength=len(groups.levels))
    return [f"{label}{gap}(n={size:,})" for label, size in zip(groups.levels, sizes, strict=True)]
