"""Stepwise logistic regression by BIC, a baseline of Mukherjee et al. (2009)."""

import numpy as np
from scipy.special import expit

RIDGE = 1e-3  # keeps a fit finite when its terms separate the classes
NEWTON_STEPS = 12


def fit_each(terms, y, sets):
    """The BIC and the coefficients, intercept first, of each of several sets of columns of one size."""
    design = np.insert(terms[:, np.array(sets, int)].swapaxes(0, 1), 0, 1, axis=2)
    across, size = design.swapaxes(1, 2), design.shape[2]
    slopes = np.zeros((len(sets), size, 1))
    for _ in range(NEWTON_STEPS):
        rate = expit(design @ slopes)
        curvature = across @ (design * rate * (1 - rate)) + RIDGE * np.eye(size)
        slopes += np.linalg.solve(curvature, across @ (y[:, None] - rate) - RIDGE * slopes)
    deviance = 2 * np.logaddexp(0, (1 - 2 * y) * (design @ slopes)[..., 0]).sum(axis=1)
    return deviance + size * np.log(len(y)), slopes[..., 0]


def stepwise(terms, y):
    """Add columns while the BIC falls, then remove them likewise. Return the columns and coefficients."""

    def larger(chosen):
        return [[*chosen, new] for new in range(terms.shape[1]) if new not in chosen]

    def smaller(chosen):
        return [[kept for kept in chosen if kept != old] for old in chosen]

    chosen, ((best,), (slopes,)) = [], fit_each(terms, y, [[]])
    for neighbours in (larger, smaller):
        while sets := neighbours(chosen):
            scores, fitted = fit_each(terms, y, sets)
            if scores[winner := scores.argmin()] >= best:
                break
            chosen, best, slopes = sets[winner], scores[winner], fitted[winner]
    return chosen, slopes


def left_out_accuracy(terms, y):
    """The share of rows that are predicted rightly by a selection and a fit on the other rows."""
    right = []
    for row in range(len(y)):
        chosen, slopes = stepwise(np.delete(terms, row, axis=0), np.delete(y, row))
        right.append((slopes[0] + terms[row, chosen] @ slopes[1:] > 0) == y[row])
    return np.mean(right)
