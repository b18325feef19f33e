"""Other programs on our tables. Each gives an empty answer if it isn't installed."""

import functools
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from .harness import clocked

PRELUDE = r"""
set.seed(1)
given <- lapply(commandArgs(TRUE), function(path) {
  if (endsWith(path, ".csv")) return(read.csv(path))
  numbers <- readBin(path, "double", file.size(path) / 8); matrix(numbers[-1], numbers[1])
})
cpu <- function(work) sum(system.time(work)[1:2])
say <- function(...) cat("\nsaid", sapply(list(...), paste, collapse = " "), "\n", sep = "\t")
"""
BOOLNET = """
series <- lapply(split(table[-(1:2)], table$series), function(rows) t(as.matrix(rows)))
options(warn = -1)  # REVEAL warns of every noisy series
used <- cpu(found <- reconstructNetwork(unname(series), method, maxK = setting, returnPBN = FALSE))
for (node in seq_along(found$genes)) {
  rule <- if (length(found$interactions[[node]])) found$interactions[[node]][[1]]
  say(number, used, found$genes[node], found$genes[rule$input], pmax(rule$func, 0))
}"""
BNLEARN = """
held <- table$intervened; table$intervened <- NULL; table[] <- lapply(table, factor)
more <- if (is.null(held)) list() else list(score = "mbde", exp = split(which(held != ""), held[held != ""]))
used <- cpu(found <- do.call(hc, c(list(table, restart = setting, perturb = 5), more)))
for (node in names(table)) say(number, used, node, parents(found, node), 0)"""
LOGICREG = """
X <- given[[1]]; control <- logreg.anneal.control(start = 2, end = -1, iter = steps)
say(cpu(fit <- logreg(drop(given[[2]]), X, type = type, select = 1, ntrees = trees, nleaves = leaves,
  anneal.control = control)))
for (tree in fit$model$trees) say(tree$trees$knot[tree$trees$conc == 3] - 1)"""
SUSIE = """
for (k in seq_len(ncol(given[[2]]))) {
  used <- cpu(fit <- suppressMessages(susie(given[[1]], given[[2]][, k])))
  do.call(say, c(list(used), unname(lapply(fit$sets$cs, function(set) set - 1))))
}"""
GLMNET = """
X <- given[[1]]; Y <- given[[2]]; fold <- drop(given[[3]]); is_cox <- family == "cox"
y <- if (is_cox) cbind(time = Y[, 1] + 1e-3, status = Y[, 2]) else drop(Y)
if (family == "multinomial") y <- factor(y)
for (k in sort(unique(fold))) {
  out <- fold == k
  fit <- suppressWarnings(cv.glmnet(X[!out, ], if (is_cox) y[!out, ] else y[!out], family = family,
    alpha = alpha, nfolds = 5, nlambda = 30, lambda.min.ratio = if (is_cox) 0.1 else 0.01))
  level <- if (is_cox) exp(mean(predict(fit, X[!out, ], s = "lambda.min"))) else 1
  say(t(drop(predict(fit, X[out, ], s = "lambda.min", type = "response"))) / level)
}"""
GEMMA_STEPS = 20_000


@functools.cache
def rscript_for(package):
    """The first Rscript on the PATH that has the package. Some need a newer R than others."""
    for program in filter(None, (shutil.which("Rscript", path=folder) for folder in os.get_exec_path())):
        if not subprocess.run([program, "-e", f"library({package})"], capture_output=True).returncode:
            return program
    print(f"({package} is not installed)", file=sys.stderr)


def in_r(package, script, *tables, **settings):
    """For each call of ``say`` in the script, the words of each of its arguments.

    The script finds the tables in ``given``, as data frames or matrices, and the settings by name.
    """
    if not (program := rscript_for(package)):
        return []
    assigned = "".join(f"{name} <- {value!r}\n" for name, value in settings.items())
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, "peer.R")]
        paths[0].write_text(f"suppressMessages(library({package}))\n{assigned}{PRELUDE}{script}")
        for number, table in enumerate(tables):
            if isinstance(table, pd.DataFrame):
                table.to_csv(path := Path(folder, f"{number}.csv"), index=False)
            else:
                np.r_[float(len(table)), np.ravel(table, "F")].tofile(path := Path(folder, str(number)))
            paths.append(path)
        printed = subprocess.check_output([program, *paths], text=True)
    said = [line.split("\t")[1:-1] for line in printed.splitlines() if line.startswith("said\t")]
    return [[field.split() for field in fields] for fields in said]


def run_peer(peer, setting, tables, method="bestfit"):
    """For each table, the CPU seconds of BoolNet or bnlearn, and its (target, parents, truth table) rows.

    The setting is BoolNet's most parents, or bnlearn's restarts.
    """
    body = {"BoolNet": BOOLNET, "bnlearn": BNLEARN}[peer]
    script, found = f"for (number in seq_along(given)) {{ table <- given[[number]]; {body} }}", {}
    said = in_r(peer, script, *tables, setting=setting, method=method.lower())
    for (number,), (seconds,), (target,), parents, rule in said:
        found.setdefault(number, (float(seconds), []))[1].append((target, parents, rule))
    return list(found.values())


def logicreg(tables, **settings):
    """For each (X, y), its CPU seconds and the set of columns in each of its trees."""
    runs = [in_r("LogicReg", LOGICREG, np.asarray(X), np.asarray(y), **settings) for X, y in tables]
    return [
        (float(seconds), [set(map(int, leaves)) for (leaves,) in trees if leaves])
        for ((seconds,),), *trees in filter(None, runs)
    ]


def susie(X, outcomes):
    """For each outcome, its CPU seconds and its credible sets."""
    said = in_r("susieR", SUSIE, X, np.transpose(outcomes))
    return [(float(seconds), [list(map(int, each)) for each in sets]) for (seconds,), *sets in said]


def glmnet(X, y, folds, family, alpha):
    """The predictions of each fold's rows in turn, or None. For "cox", ``y`` has times and events."""
    fold_of = np.empty(len(X))
    for fold, (_, held) in enumerate(folds):
        fold_of[held] = fold
    said = in_r("glmnet", GLMNET, X, y, fold_of, family=family, alpha=alpha)
    return np.concatenate([words for (words,) in said]).astype(float).reshape(len(X), -1) if said else None


def gemma(X, y, seeds):
    """For each seed, the inclusion probabilities of GEMMA's BSLMM and its CPU seconds."""
    if not shutil.which("gemma"):
        return
    with tempfile.TemporaryDirectory() as folder:
        X.T.assign(a="A", b="C")[["a", "b", *X.index]].to_csv(Path(folder, "X"), header=False)
        y.to_csv(Path(folder, "y"), header=False, index=False)
        for seed in seeds:
            command = f"gemma -g X -p y -bslmm 1 -w {GEMMA_STEPS // 4} -s {GEMMA_STEPS} -seed {seed} -o fit"
            _, seconds = clocked(subprocess.run, command.split(), cwd=folder, check=True, capture_output=True)
            yield pd.read_table(Path(folder, "output/fit.param.txt"))["gamma"], seconds
