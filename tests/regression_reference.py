"""The regression models as slow plain code: SciPy's densities, summed by quadrature over every subset."""

from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from reference import subsets
from scipy import interpolate, optimize, special, stats

from bayesieve.models.outcomes.survival import Survival

KINDS = ("normal", "student", "ordinal", "count", "even count", "survival", "two classes", "three classes")
ROWS, VARIABLES, LARGEST = 30, 4, 2


class Problem(NamedTuple):
    kind: str
    X: np.ndarray
    y: np.ndarray
    more: dict  # the further arguments of the likelihood
    groups: np.ndarray  # +1 or -1, for an offset that has one random coefficient


@cache
def problem(kind):
    """Two correlated columns in odd units, a weak one, and noise."""
    rng = np.random.default_rng(KINDS.index(kind))
    X, groups = rng.normal(size=(ROWS, VARIABLES)), np.resize([1.0, -1.0], ROWS)
    X[:, 1] = X[:, 0] + 0.6 * X[:, 1]
    X[:, 3] += 0.7 * groups
    mean, noise, more = 0.7 * X[:, 0] - 0.4 * X[:, 2] + 0.4 * groups, rng.normal(size=ROWS), {}
    if kind == "survival":
        time, end = np.round(rng.exponential(np.exp(-mean)), 1), rng.exponential(6, ROWS)
        y = np.minimum(time, end)
        more = {"event": time <= end, "entry": y * rng.random(ROWS) * (rng.random(ROWS) < 0.3)}
    else:
        y = {
            "normal": 100 + 5 * (mean + noise),
            "student": mean + rng.standard_t(3, ROWS),
            "ordinal": np.digitize(mean + noise, [-0.5, 0.5]),
            "count": rng.poisson(rng.gamma(2, np.exp(0.7 * mean))),
            "even count": np.round(8 * np.exp(0.1 * mean) + 1.6 * noise),
            "two classes": (mean + noise > 0).astype(int),
            "three classes": np.digitize(mean + noise, [-0.5, 0.5]),
        }[kind]
    return Problem(kind, X * [1, 30, 0.01, 1] + [0, 200, 0, 3], y, more, groups)


def family_name(kind):
    return "classes" if "classes" in kind else kind.split()[-1]


def own_prior(case):
    """The means and spreads of the outcome's parameters; None is flat."""
    if case.kind in ("normal", "student"):
        spread = np.log(np.abs(case.y - np.median(case.y)).mean())
        return [(spread, None)] if case.kind == "normal" else [(spread, 3), (np.log(6), 1)]
    if case.kind == "survival":
        bends = baseline(case).bends
        return [(0, np.hypot(0.75, 4 * width / np.ptp(bends))) for width in np.diff(bends)]
    return {"ordinal": [(0, 1)], "count": [(0, 2.5)]}.get(family_name(case.kind), [])


def baseline(case):
    """Only for where the baseline bends, and where its intervals end."""
    return Survival.of(case.y, **case.more)


def row_terms(case, eta, own):
    """``[point, row]``, from ``eta[point, equation, row]`` and ``own[point, parameter]``."""
    y, first, own = case.y, eta[:, 0], own.T[..., None]
    if case.kind == "normal":
        return stats.norm.logpdf(y, first, np.exp(own[0]))
    if case.kind == "student":
        return stats.t.logpdf(y, 1 + np.exp(own[1]), first, np.exp(own[0]))
    if case.kind == "ordinal":
        cuts = np.exp(own[0]) * np.array([-1e9, -0.5, 0.5, 1e9])
        return np.log(special.ndtr(cuts[:, y + 1] - first) - special.ndtr(cuts[:, y] - first))
    if case.kind == "two classes":
        return special.log_ndtr((1 - 2 * y) * first / np.sqrt(2))
    if case.kind == "three classes":
        means = np.pad(eta, ((0, 0), (0, 1), (0, 0)))
        gaps = np.take_along_axis(means, y[None, None], axis=1) - means
        nodes, weights = special.roots_hermitenorm(20)
        wins = (special.ndtr(gaps + node).prod(axis=1) / special.ndtr(node) for node in nodes)
        return np.log(sum(map(np.multiply, weights / weights.sum(), wins)))
    if case.kind == "survival":
        return survival_terms(y, first, own[..., 0], baseline(case), **case.more)
    return count_terms(y, np.exp(first), np.exp(own[0]), y.mean())


def survival_terms(y, eta, steps, grid, event, entry):
    lead = (y - entry)[y > entry].min() * (y == entry)[event].any()
    start, bounds = entry - lead, np.array([grid.bends[0], *grid.knots, grid.bends[-1]])
    end = y - event * np.minimum(np.median(np.diff(np.unique(y[event]))), y - start) / 2
    at_bends = np.pad(steps.cumsum(axis=0), ((1, 0), (0, 0)))
    at_bends -= (at_bends[1:] + at_bends[:-1]).mean(axis=0) / 2
    levels = interpolate.make_interp_spline(grid.bends, at_bends, k=1)((bounds[1:] + bounds[:-1]) / 2).T
    levels += np.log(event.sum() / (y - entry).sum())
    spent = np.diff(np.clip(np.array([-np.inf, *grid.knots, np.inf])[:, None], start, end), axis=0)
    return event * (eta + levels[:, np.searchsorted(grid.knots, end)]) - np.exp(eta) * (
        np.exp(levels) @ spent
    )


def count_terms(y, mean, dispersion, typical):
    shape, steps = typical / np.maximum(dispersion - 1, 1e-6), np.clip(1 / dispersion, 1, 16)
    finer = np.floor((y - 1) * steps) + np.arange(1, 34)[:, None, None]
    log_poisson = finer * np.log(steps * mean) - steps * mean - special.gammaln(np.maximum(finer, 0) + 1)
    rounded = (np.exp(log_poisson) * np.clip(1 - np.abs(finer / steps - y), 0, 1) * (finer >= 0)).sum(axis=0)
    return np.where(dispersion > 1, stats.nbinom.logpmf(y, shape, shape / (shape + mean)), np.log(rounded))


def log_joint(case, members, points, c=None, offset=0.0):
    """Points hold log c, the outcome's parameters, and the coefficients of each term's equations.

    The terms are the intercept and the centred columns.
    """
    prior, equations = own_prior(case), 1 + (case.kind == "three classes")
    log_c, own = points[:, 0], points[:, 1 : 1 + len(prior)]
    coefficients = points[:, 1 + len(prior) :].reshape(len(points), -1, equations)
    columns = case.X[:, members] - case.X[:, members].mean(axis=0)
    eta = np.einsum("nt,pte->pen", np.column_stack([np.ones(ROWS), columns]), coefficients)
    eta = (
        eta + np.asarray(offset)[..., None, :] * (-np.sqrt(2) if "classes" in case.kind else 1)
        if np.ndim(offset)
        else eta
    )
    total = row_terms(case, eta, own).sum(axis=1) + stats.norm.logpdf(log_c, np.log(ROWS), 1.5)
    total += sum(stats.norm.logpdf(own[:, k], *each) for k, each in enumerate(prior) if each[1])
    between = np.eye(equations) + ("classes" in case.kind)
    if case.kind not in ("normal", "student"):
        fixed = 100 if "classes" not in case.kind else c / ROWS if c else 25
        total += stats.multivariate_normal(cov=fixed * between).logpdf(coefficients[:, 0])
    unit = np.exp(own[:, 0]) if case.kind in ("normal", "student") else 1.0
    size = (
        np.sqrt(c or np.exp(log_c))
        * unit
        * (min(case.y.std() / case.y.mean(), 1) if "count" in case.kind else 1)
    )
    if members:
        slopes, size = coefficients[:, 1:].reshape(len(points), -1), np.broadcast_to(size, len(points))
        slab = stats.multivariate_normal(cov=np.kron(np.linalg.inv(columns.T @ columns), between))
        total += slab.logpdf(slopes / size[:, None]) - slopes.shape[1] * np.log(size)
    return np.nan_to_num(total, nan=-np.inf, neginf=-np.inf)


def integrate(log_density, start, scales, shrunk):
    """The log integral and the mean, by Sobol points under a t distribution that is fitted to them.

    The scale of the last ``shrunk`` coordinates falls with the second one, which straightens their funnel.
    """

    def scales_at(points):
        return scales * special.expit(points[:, 1:2] + 1) ** (0.5 * (np.arange(len(start))[::-1] < shrunk))

    def standard(points):
        return log_density(start + scales_at(points) * points) + np.log(scales_at(points)).sum(axis=1)

    def slopes(at):
        values = np.maximum(standard(at + 1e-5 * np.eye(len(at) + 1, len(at), k=-1)), -1e9)
        return -values[0], (values[0] - values[1:]) / 1e-5

    centre, covariance = optimize.minimize(slopes, 0 * start, jac=True, tol=0.01).x, np.eye(len(start))
    for seed, power in enumerate([9] * 6 + [11, 13]):
        uniform = stats.qmc.Sobol(len(start) + 1, seed=seed).random_base2(power)
        radii = np.sqrt(6 / stats.chi2(6).ppf(uniform[:, :1]))
        points = centre + radii * special.ndtri(uniform[:, 1:]) @ np.linalg.cholesky(covariance).T
        logs = standard(points) - stats.multivariate_t(centre, covariance, df=6).logpdf(points)
        weights = special.softmax(logs)
        trust = 1 / (1 + 2 * len(start) * (weights @ weights))
        centre += trust * (weights @ points - centre)
        covariance += trust * (np.cov(points.T, aweights=weights, ddof=0) - covariance)
    assert 1 / (weights @ weights) > 500, "the quadrature has not converged"
    return special.logsumexp(logs) - np.log(len(logs)), start + weights @ (scales_at(points) * points)


@cache
def enumerated(kind, c=None, random_offset=False):
    """By subset: the log marginal likelihood, and the means of log c, of any offset, and of the slopes."""
    case, rows = problem(kind), {}
    prior, equations = own_prior(case), 1 + (kind == "three classes")
    size = case.y.std() if kind in ("normal", "student") else 0.2 if kind == "even count" else 1.0
    centre = (
        case.y.mean() if kind in ("normal", "student") else np.log(case.y.mean()) if "count" in kind else 0
    )
    for members in map(list, subsets(VARIABLES, LARGEST)):

        def density(points, members=members):
            offset = points[:, :1] * case.groups if random_offset else 0.0
            return stats.norm.logpdf(points[:, 0]) + log_joint(case, members, points[:, 1:], c, offset)

        start = np.array([0, np.log(ROWS), *(mean for mean, _ in prior), *[centre] * equations])
        slopes = np.repeat(0.3 * size / case.X[:, members].std(axis=0), equations)
        scales = np.array([0.3, 1, *[0.3] * len(prior), *[0.3 * size] * equations, *slopes])
        with np.errstate(all="ignore"):
            log, mean = integrate(density, np.append(start, 0 * slopes), scales, 0 if c else len(slopes))
        effects = np.zeros(VARIABLES)
        effects[members] = mean[len(start) :: equations]
        rows[tuple(members)] = [log, mean[1], mean[0], mean[2] if prior else 0, *effects]
    columns = ["log_marginal", "log_c", "offset", "own", *range(VARIABLES)]
    return pd.DataFrame(list(rows.values()), pd.Index(list(rows), tupleize_cols=False), columns)


def posterior(table, log_prior):
    """The inclusion probabilities, and the posterior mean of each column of `enumerated`."""
    weights = special.softmax(table["log_marginal"] + [log_prior(members) for members in table.index])
    return weights @ [np.isin(range(VARIABLES), members) for members in table.index], table.T @ weights
