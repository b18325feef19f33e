"""Boolean networks beside BoolNet and bnlearn: accuracy, speed, mixing, and public data.

Run all parts, or name some: python benchmarks/networks.py speed mixing --seed 7
Times are CPU seconds after a warm-up. A peer that Rscript can't load is skipped.
"""

import argparse
import functools
import io
import shutil
import subprocess
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import bayesieve as bs
from bayesieve.data.networks.rule import Rule
from bayesieve.diagnostics.answers.network_scores import rule_scores
from bayesieve.kernels.parents.flip_score import Rates
from bayesieve.kernels.parents.node_score import pack_nodes
from bayesieve.models.networks.boolean_scores import BooleanScores
from bayesieve.models.priors.subset_prior import SubsetPrior, log_binomials
from bayesieve.samplers.chain import Target
from bayesieve.samplers.graphs.sampler import GraphSampler
from bayesieve.samplers.pymc.blocks import find_blocks
from bayesieve.samplers.pymc.conditional import Conditional

PUBLISHED = {0.1: [0.18, 0.86, 0.96, 0.99, 1.0], 0.2: [0.08, 0.69, 0.89, 0.94, 0.99]}
RSCRIPTS = ["Rscript"]

# Each script takes one setting and some tables, and prints: table, CPU seconds, target, parents, rule.
PEERS = {
    "BoolNet": """
        series <- lapply(split(table[-(1:2)], table$series), function(rows) t(as.matrix(rows)))
        used <- system.time(
          found <- reconstructNetwork(unname(series), "bestfit", maxK = setting, returnPBN = FALSE))
        for (node in seq_along(found$genes)) {
          rule <- found$interactions[[node]][[1]]
          say(found$genes[node], found$genes[rule$input], pmax(rule$func, 0))
        }""",
    "REVEAL": """
        series <- lapply(split(table[-(1:2)], table$series), function(rows) t(as.matrix(rows)))
        used <- system.time(found <- reconstructNetwork(unname(series), "reveal", maxK = setting))
        for (node in seq_along(found$genes)) {
          rule <- if (length(found$interactions[[node]])) found$interactions[[node]][[1]]
          say(found$genes[node], found$genes[rule$input], pmax(rule$func, 0))
        }""",
    "bnlearn": """
        held <- table$intervened; table$intervened <- NULL; table[] <- lapply(table, factor); set.seed(1)
        more <- if (is.null(held)) list() else
          list(score = "mbde", exp = split(which(held != ""), held[held != ""]))
        used <- system.time(found <- do.call(hc, c(list(table, restart = setting, perturb = 5), more)))
        for (node in names(table)) say(node, parents(found, node), 0)""",
}
R_FRAME = """
    suppressMessages(library({peer})); given <- commandArgs(TRUE); setting <- as.integer(given[1])
    say <- function(node, parents, rule)
      cat(number, used[[1]] + used[[2]], node,
          paste(parents, collapse = " "), paste(rule, collapse = " "), "\\n", sep = ",")
    for (number in seq_along(given[-1])) {{ table <- read.csv(given[number + 1]); {body} }}"""


@functools.cache
def rscript_for(peer):
    for program in filter(shutil.which, RSCRIPTS):
        if subprocess.run([program, "-e", f"library({peer})"], capture_output=True).returncode == 0:
            return program
    print(f"({peer} is not installed)")


def run_peer(peer, setting, tables, method=None):
    """For each table, the peer's CPU seconds and its (target, parents, truth table) rows."""
    if not rscript_for(peer):
        return []
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{number}.csv") for number in range(len(tables))]
        for table, path in zip(tables, paths, strict=True):
            table.to_csv(path, index=False)
        (script := Path(folder, "peer.R")).write_text(R_FRAME.format(peer=peer, body=PEERS[method or peer]))
        command = [rscript_for(peer), script, str(setting), *paths]
        text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    rows = pd.read_csv(io.StringIO(text), header=None, dtype={3: str, 4: str}, keep_default_na=False)
    return [
        (own[1].iloc[0], list(zip(own[2], own[3].str.split(), own[4].str.split(), strict=True)))
        for _, own in rows.groupby(0)
    ]


def boolnet_network(rows):
    names, rules = [target for target, *_ in rows], []
    for _, parents, truth in rows:
        places = np.array([names.index(parent) for parent in parents], int)
        table = np.array(truth, int).reshape((2,) * len(places)).transpose(np.argsort(places))
        rules.append(Rule.reduced(np.sort(places), table))
    return bs.Network(names, rules, np.full(len(names), 0.5))


def timed(function, *arguments, **options):
    start = time.process_time()
    return function(*arguments, **options), time.process_time() - start


def mean_and_error(values):
    return f"{np.mean(values):.3f} ({np.std(values) / np.sqrt(len(values)):.3f})" if len(values) else "-"


def show(title, rows):
    print(f"\n{title}\n{pd.DataFrame(rows).to_string(index=False, float_format='{:.3g}'.format)}", flush=True)


def infer(table, **settings):
    return bs.infer_network(table, "series", time="time", random_seed=1, cores=1, **settings)


def rate_over_draws(trace, truth):
    rules = bs.rules(trace, most=None).set_index(["target", "rule"])["probability"]
    return np.mean([rules.get(pair, 0.0) for pair in truth.formulas.items()])


def table2(rng):
    """Han et al.'s Table 2: the share of 20 nodes with the right parents and rule."""
    rows = []
    for noise, published in PUBLISHED.items():
        for length, theirs in zip((10, 50, 100, 300, 500), published, strict=True):
            truths = [bs.simulate.network(20, random_seed=rng) for _ in range(OPTIONS.networks)]
            tables = [truth.simulate(length, 1, noise, random_seed=rng) for truth in truths]
            rates = {name: [] for name in ("best", "over draws", "published prior", "empty")}
            for truth, table in zip(truths, tables, strict=True):
                trace = infer(table)
                rates["best"].append(rule_scores(bs.best_network(trace), truth)["correct_rate"])
                rates["over draws"].append(rate_over_draws(trace, truth))
                with warnings.catch_warnings(action="ignore"):  # a few of these don't converge in the time
                    model = bs.papers.han2014(table, "series", time="time")
                    paper = bs.sample(model, precision=0.1, chains=1, max_seconds=2, random_seed=1)
                rates["published prior"].append(rule_scores(bs.best_network(paper), truth)["correct_rate"])
                rates["empty"].append(np.mean([not rule.parents for rule in truth.rules]))
            found = [boolnet_network(own) for _, own in run_peer("BoolNet", 2, tables)]
            rates["BoolNet"] = [
                rule_scores(*pair)["correct_rate"] for pair in zip(found, truths, strict=False)
            ]
            rows.append(
                {"noise": noise, "m": length, "paper": theirs}
                | {name: mean_and_error(own) for name, own in rates.items()}
            )
    show("Table 2: correct rate (standard error)", rows)


def table3(rng):
    """Their Table 3: train on two thirds, and predict the children in the rest."""
    rows = []
    for noise in PUBLISHED:
        for length in (75, 150, 450, 750):
            ours, ceiling = [], []
            for _ in range(OPTIONS.networks // 2):
                truth = bs.simulate.network(20, random_seed=rng)
                table, split = truth.simulate(length, 1, noise, random_seed=rng), 2 * length // 3
                before, after = (
                    table[truth.names].to_numpy()[part] for part in (np.s_[split:-1], np.s_[split + 1 :])
                )
                predicted = bs.predict(infer(table[:split]), before).to_numpy() > 0.5
                for node, rule in enumerate(truth.rules):
                    if rule.parents:
                        ours.append(np.mean(predicted[:, node] == after[:, node]))
                        ceiling.append(np.mean(rule.values(before[:, rule.parents]) == after[:, node]))
            rows.append(
                {"noise": noise, "m": length, "ours": np.mean(ours), "true network": np.mean(ceiling)}
            )
    show("Table 3: prediction", rows)


def speed(rng):
    """The whole posterior of a network with feedback, from 100 transitions, against BoolNet's best fit."""
    rows = []
    for nodes, largest, count in ((100, 3, OPTIONS.networks // 2), (300, 2, 3)):
        truths = [bs.simulate.network(nodes, (1, 2), acyclic=False, random_seed=rng) for _ in range(count)]
        tables = [truth.simulate(101, 1, 0.1, random_seed=rng) for truth in truths]

        def exact(table, largest=largest, **settings):
            return bs.exact(
                bs.network_model(table, "series", time="time", max_parents=largest, **settings), random_seed=1
            )

        methods = {
            "flip": functools.partial(exact, noise="flip"),
            "flip, no self-loops": functools.partial(exact, noise="flip", self_loops=False),
            "cell": exact,
            "infer_network": functools.partial(infer, max_parents=largest),
        }
        results = {
            name: [
                (seconds, bs.best_network(trace))
                for trace, seconds in (timed(method, table) for table in tables)
            ]
            for name, method in methods.items()
        }
        results["BoolNet"] = [
            (seconds, boolnet_network(own)) for seconds, own in run_peer("BoolNet", largest, tables[:3])
        ]
        for name, own in results.items():
            right = [
                rule_scores(found, truth)["parent_sets"]
                for (_, found), truth in zip(own, truths, strict=False)
            ]
            seconds = np.mean([seconds for seconds, _ in own] or [np.nan])
            rows.append(
                {
                    "nodes": nodes,
                    "parents": largest,
                    "method": name,
                    "seconds": seconds,
                    "parent sets": mean_and_error(right),
                }
            )
    show("Speed", rows)


def genome(rng):
    """One target among all yeast genes: two parents and a free self-loop, missing values kept."""
    table = pd.read_csv(OPTIONS.data / "spellman1998/spellman_all.csv.gz")
    values = table.iloc[:, 3:].to_numpy()
    codes = np.where(np.isnan(values), 255, values > np.nanmedian(values, axis=0)).astype(np.uint8)
    steps, genes = np.flatnonzero(table["series"][1:].to_numpy() == table["series"][:-1]), codes.shape[1]
    nodes, seconds = pack_nodes(codes[steps], codes[steps + 1], np.full(genes, 2)), []
    log_size = np.arange(3) * np.log(2 / 3) - log_binomials(genes - 1, 2)
    for target in rng.choice(genes, 10):
        prior = SubsetPrior(np.where(np.arange(genes) == target, -np.inf, 0.0), log_size, np.empty(0, int))
        seconds.append(
            timed(BooleanScores(nodes, Rates.at(0.5)).posterior, target, prior, rng, loop_odds=0.0)[1]
        )
    each = np.mean(seconds)
    show(
        "Genome",
        [
            {
                "seconds a target": each,
                "ns a pair": 2e9 * each / genes**2,
                "CPU minutes for all": each * genes / 60,
            }
        ],
    )


def inefficiency(model, moves, seconds, rng):
    """The summed variance of edge probabilities between eight dispersed chains, times a chain's seconds."""
    target: Target = Conditional(model, find_blocks(model)[0], {}).target({}, None)
    sampler, means, used = GraphSampler(target, moves), [], []
    for index in range(8):
        chain, draws, start = sampler.chain(target, rng, target.prior.start(), index), [], time.process_time()
        for tenth in range(1, 11):
            chain.tune(sampler.tuning_draws // 10, tenth / 10)
        while not draws or time.process_time() - start < seconds:
            draws.append(chain.draw(50).indicators.mean(axis=0))
        means.append(np.mean(draws, axis=0))
        used.append(time.process_time() - start)
    return np.var(means, axis=0, ddof=1).sum() * np.mean(used)


def mixing(rng):
    """Independent rows of 20 nodes: two roots, the rest with one or two parents."""
    rows = []
    for length in (100, 500):
        truths = [
            bs.simulate.network(20, (1, 2), roots=2, random_seed=rng) for _ in range(OPTIONS.networks // 2)
        ]
        tables = [truth.simulate(length, noise=0.1, random_seed=rng) for truth in truths]
        models = [bs.network_model(table, noise="flip") for table in tables]
        runs = [
            timed(bs.sample, model, precision=0.004, max_seconds=120, random_seed=1, cores=1)
            for model in models
        ]
        gaps = [bs.check(trace).chain_gap for trace, _ in runs]
        right = [
            rule_scores(bs.best_network(trace), truth)["parent_sets"]
            for (trace, _), truth in zip(runs, truths, strict=True)
        ]
        theirs = [
            np.mean(
                [
                    set(parents) == {truth.names[p] for p in rule.parents}
                    for (_, parents, _), rule in zip(own, truth.rules, strict=True)
                ]
            )
            for (_, own), truth in zip(run_peer("bnlearn", 100, tables), truths, strict=False)
        ]
        papers = [bs.papers.han2014(table) for table in tables[:3]]
        gains = [
            inefficiency(model, "published", 0.5, rng) / inefficiency(model, "default", 0.5, rng)
            for model in papers
        ]
        rows.append(
            {
                "rows": length,
                "largest gap": max(gaps),
                "median seconds": np.median([seconds for _, seconds in runs]),
                "parent sets": mean_and_error(right),
                "bnlearn": mean_and_error(theirs),
                "gain over published": ", ".join(f"{gain:,.0f}" for gain in sorted(gains)),
            }
        )
    show("Independent rows", rows)


def expression_course(genes, series, rng):
    """A stochastic model of transcription and translation. Each series is pushed for its first half."""
    popularity = rng.pareto(1.5, genes) + 0.05
    edges = np.zeros((genes, genes), bool)
    for gene in range(genes):
        chances = np.where(np.arange(genes) == gene, 0, popularity)
        edges[rng.choice(genes, min(rng.poisson(1.8), 6), replace=False, p=chances / chances.sum()), gene] = (
            True
        )
    half, steepness = rng.uniform(0.05, 0.9, edges.shape), rng.normal(2.5, 1.5, edges.shape).clip(1, 8)
    effect = edges * rng.choice([-1, 1, 1], edges.shape) * rng.uniform(0.25, 0.9, edges.shape)
    basal = np.where(
        edges.any(axis=0), (0.5 - effect.sum(axis=0) / 2).clip(0.02, 0.98), rng.uniform(0.4, 0.9, genes)
    )
    decay = np.log(2) / rng.normal(27, 8, (2, 1, genes)).clip(5, 50)
    push = rng.normal(0, 0.6, (series, genes)) * (
        rng.random((series, genes)) < (1 / 3 if genes <= 10 else 0.1)
    )
    state, rows = np.full((2, series, genes), 0.5), []
    for minute in range(-500, 1001, 5):
        if minute >= 0 and minute % 50 == 0:
            measured = state[0] * np.exp(rng.normal(0, 0.1, push.shape)) + rng.normal(0, 0.02, push.shape)
            rows.append(pd.DataFrame(measured.clip(0)).assign(series=range(series), time=minute))
        bound = 1 / (1 + (half / np.maximum(state[1], 1e-9)[..., None]) ** steepness)
        made = np.stack(
            [(basal + push * (0 <= minute < 500) + (bound * effect).sum(axis=1)).clip(0, 1), state[0]]
        )
        noise = 0.05 * np.sqrt(5 * decay * (made + state)) * rng.normal(size=state.shape)
        state = (state + 5 * decay * (made - state) + noise).clip(0)
    return pd.concat(rows, ignore_index=True), [tuple(edge) for edge in np.argwhere(edges).tolist()]


def unrelated_genes(rng, genes=150, series=4, length=20):
    values = rng.normal(size=(length, series, genes))
    for step in range(1, length):
        values[step] = 0.7 * values[step - 1] + np.sqrt(1 - 0.7**2) * values[step]
    table = pd.DataFrame((values + rng.normal(0, 1, (series, genes))).reshape(-1, genes))
    return table.assign(series=np.tile(range(series), length), time=np.repeat(range(length), series))


def continuous(rng):
    """Continuous series: DREAM4, the simulations that set the defaults, and genes without edges."""
    rows = []
    for name in ("size10_1", "size10_2", "size100_1", "size100_2") if OPTIONS.data.is_dir() else ():
        table, gold = (
            pd.read_csv(OPTIONS.data / f"dream4/{name}_{part}.csv") for part in ("timeseries", "gold")
        )
        trace, seconds = timed(infer, table)
        rows.append(
            {"data": f"DREAM4 {name}", "aupr": bs.score_network(trace, gold)["aupr"], "seconds": seconds}
        )
    for genes, series, count in ((10, 5, OPTIONS.networks), (100, 10, 2)):
        courses = [expression_course(genes, series, rng) for _ in range(count)]
        scores = [bs.score_network(infer(table), gold)["aupr"] for table, gold in courses]
        rows.append({"data": f"simulated, {genes} genes", "aupr": np.mean(scores)})
    show("Continuous time series", rows)
    found = [bs.edges(infer(unrelated_genes(rng))).query("source != target")["probability"] for _ in range(3)]
    show(
        "150 unrelated genes", [{"edges above 0.9": (own > 0.9).sum(), "highest": own.max()} for own in found]
    )


def measured(rng):
    """Yeast's cell cycle, Sachs' signalling data, and published models from their simulated series."""
    data, rows = OPTIONS.data, []
    gasch = pd.read_csv(data / "gasch2000/gasch_14genes.csv", index_col="sample")
    spellman = pd.read_csv(data / "spellman1998/spellman_14genes.csv", index_col="sample")
    fits = {
        "Gasch": timed(bs.infer_network, gasch, random_seed=1, cores=1),
        "Spellman, series": timed(infer, spellman),
        "Spellman, rows": timed(
            bs.infer_network, spellman.drop(columns=["series", "time"]), random_seed=1, cores=1
        ),
    }
    for name, (trace, seconds) in fits.items():
        edges = trace["posterior"]["edges"]
        pairs = {
            f"{a}/{b}": float((edges.sel(source=a, target=b) | edges.sel(source=b, target=a)).mean())
            for a, b in (("CLN1", "CLN2"), ("CLB1", "CLB2"), ("CLB5", "CLB6"))
        }
        scores = bs.score_network(trace, pd.read_csv(data / "li2004/edges_genes.csv"))
        rows.append({"data": name, "seconds": seconds, **pairs, **scores})
    show("Yeast", rows)

    sachs, gold = (
        pd.read_csv(data / f"sachs2005/{name}.csv") for name in ("discrete_interventions", "consensus_edges")
    )
    trace, seconds = timed(bs.infer_network, sachs, intervened="intervened", random_seed=1, cores=1)
    found = {"bayesieve": (seconds, set(bs.to_networkx(trace).edges))}
    for seconds, own in run_peer("bnlearn", 100, [sachs]):
        found["bnlearn"] = seconds, {(parent, target) for target, parents, _ in own for parent in parents}
    true = set(gold.itertuples(index=False, name=None))
    show(
        f"Sachs, against {len(true)} consensus edges ({bs.check(trace).headline})",
        [
            {
                "method": name,
                "seconds": seconds,
                "edges": len(own),
                "right": len(own & true),
                "reversed": len({edge[::-1] for edge in own} & true),
            }
            for name, (seconds, own) in found.items()
        ],
    )

    rows = []
    for path in sorted((data / "boolean_models").glob("*.bnet")):
        if len((truth := bs.Network.read(path)).names) <= 60:
            table, largest = truth.simulate(10, 50, 0.05, random_seed=rng), 5 if len(truth.names) <= 20 else 3
            trace, seconds = timed(infer, table, max_parents=largest)
            scores = bs.score_network(trace, truth)[["aupr", "parent_sets", "correct_rate"]]
            theirs = [
                rule_scores(boolnet_network(own), truth)["correct_rate"]
                for _, own in run_peer("BoolNet", largest, [table])
            ]
            rows.append(
                {
                    "model": path.stem[:28],
                    "nodes": len(truth.names),
                    "parents": largest,
                    "seconds": seconds,
                    **scores,
                    "BoolNet": np.mean(theirs),
                }
            )
    show("Published models: 50 series of 10 steps, noise 0.05", rows)


def baselines(rng):
    """False edges among 30 unrelated genes whose series each have a baseline of their own."""
    fits = {
        "infer_network": lambda *data: bs.infer_network(*data, nodes="boolean", max_parents=2),
        "fit_targets": functools.partial(bs.fit_targets, model="boolean"),
        "cell, no offsets": functools.partial(bs.fit_targets, offsets=False),
        "flip": lambda *data: bs.exact(bs.network_model(*data, noise="flip", max_parents=2)),
        "flip, no offsets": lambda *data: bs.exact(
            bs.network_model(*data, noise="flip", max_parents=2, offsets=False)
        ),
    }
    rows = []
    for count, length, spread in ((6, 20, 0), (6, 20, 2), (60, 12, 2), (60, 4, 2)):
        series, false = np.repeat(range(count), length), dict.fromkeys(fits, 0)
        for _ in range(OPTIONS.networks // 2):
            values = rng.normal(0, spread, (count, 30))[series] + rng.normal(size=(len(series), 30))
            for name, fit in fits.items():
                false[name] += len(
                    bs.edges(fit(values, series)).query("source != target and probability > 0.9")
                )
        rows.append({"series": count, "rows": length, "sd of baselines": spread, **false})
    show(f"False edges above 0.9, in {OPTIONS.networks // 2} data sets together", rows)


PARTS = {
    part.__name__: part for part in (table2, table3, speed, genome, mixing, continuous, measured, baselines)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", choices=list(PARTS))
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--seed", type=int, default=2014)
    parser.add_argument(
        "--networks", type=int, default=20, help="for each cell of Table 2; other parts take half"
    )
    parser.add_argument(
        "--rscript", nargs="+", default=["Rscript"], help="the programs to look for the peers in"
    )
    OPTIONS = parser.parse_args()
    RSCRIPTS = OPTIONS.rscript
    warnings.simplefilter("ignore", bs.DataWarning)
    warm_up = bs.simulate.network(5, random_seed=0).simulate(20, 1, random_seed=0)
    for moves in ("default", "published"):
        inefficiency(bs.papers.han2014(warm_up, "series", time="time"), moves, 0, np.random.default_rng(0))
    bs.best_network(infer(warm_up))
    for name in OPTIONS.parts or PARTS:
        if OPTIONS.data.is_dir() or name not in ("genome", "measured"):
            PARTS[name](np.random.default_rng([OPTIONS.seed, list(PARTS).index(name)]))
