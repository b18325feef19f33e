"""Networks beside BoolNet, bnlearn and random forests, on simulations and public data.

The forests are GENIE3's and dynGENIE3's methods, written here on scikit-learn: a forest for each target, with
the square root of the sources tried at each split.
"""

from functools import partial

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestRegressor
from sklearn.metrics import average_precision_score

import bayesieve as bs
from bayesieve.data.networks.rule import Rule
from bayesieve.diagnostics.answers.network_scores import rule_scores

from .harness import clocked, inefficiency, marked, mean, section, share, timed, with_peak
from .peers import run_peer

PUBLISHED = {0.1: [0.18, 0.86, 0.96, 0.99, 1.0], 0.2: [0.08, 0.69, 0.89, 0.94, 0.99]}
COURSE = {"series": "series", "time": "time"}
TREES = 300


def boolnet_network(rows):
    names, rules = [target for target, *_ in rows], []
    for _, parents, truth in rows:
        places = np.array([names.index(parent) for parent in parents], int)
        table = np.array(truth, int).reshape((2,) * len(places)).transpose(np.argsort(places))
        rules.append(Rule.reduced(np.sort(places), table))
    return bs.Network(names, rules, np.full(len(names), 0.5))


def rate_over_draws(trace, truth):
    rules = bs.rules(trace, most=None).set_index(["target", "rule"])["probability"]
    return np.mean([rules.get(pair, 0.0) for pair in truth.formulas.items()])


def right(score, networks, truths):
    return mean(rule_scores(*pair)[score] for pair in zip(networks, truths, strict=False))


def by_boolnet(largest, tables):
    """Its networks, and its mean seconds."""
    found = run_peer("BoolNet", largest, tables)
    return [boolnet_network(rows) for _, rows in found], mean(seconds for seconds, _ in found)


@section(runs=5, seconds=2)
def paper(run):
    """Han's Table 2: the share of 20 nodes with the right parents and rule, over {runs} networks a row.
    "Best" and "Draws" are `bs.infer_network`'s best network and its mean over draws. "Published prior" is the
    best network of `bs.papers.han2014` from one chain of at most {seconds} s."""
    for noise, published in PUBLISHED.items():
        for length, theirs in zip((10, 50, 100, 300, 500), published, strict=True):
            truths = [bs.simulate.network(20, random_seed=run.rng) for _ in range(run.runs)]
            tables = [truth.simulate(length, 1, noise, random_seed=run.rng) for truth in truths]
            traces = [run.infer(table, **COURSE, max_seconds=60) for table in tables]
            papers = [
                run.sample(bs.papers.han2014(table, **COURSE), precision=0.1, chains=1) for table in tables
            ]
            yield {
                "Noise": str(noise),
                "Rows": length,
                "Paper": f"{theirs:.2f}",
                "Best": right("correct_rate", map(bs.best_network, traces), truths),
                "Draws": mean(map(rate_over_draws, traces, truths)),
                "Published prior": right("correct_rate", map(bs.best_network, papers), truths),
                "Empty network": mean(not rule.parents for truth in truths for rule in truth.rules),
                "BoolNet": right("correct_rate", by_boolnet(2, tables)[0], truths),
            }


@section(runs=2)
def boolnet(run):
    """{runs} networks a row, with feedback and one or two parents a node, from 100 transitions at noise 0.1.
    Ours is `bs.infer_network`, which compares both noise models. "Right" is the share of parent sets."""
    for nodes, largest in ((100, 3), (300, 2)):
        truths = [
            bs.simulate.network(nodes, (1, 2), acyclic=False, random_seed=run.rng) for _ in range(run.runs)
        ]
        tables = [truth.simulate(101, 1, 0.1, random_seed=run.rng) for truth in truths]
        traces, seconds = zip(
            *(timed(run.infer, table, **COURSE, max_parents=largest) for table in tables), strict=True
        )
        theirs, their_seconds = by_boolnet(largest, tables)
        yield {
            "Nodes": nodes,
            "Most parents": largest,
            "Right": right("parent_sets", map(bs.best_network, traces), truths),
            "Seconds": mean(seconds),
            "BoolNet": right("parent_sets", theirs, truths),
            "Its seconds": their_seconds,
        }


def cost_of_moves(run, model, moves):
    """From eight chains of half a second."""
    settings = {"moves": moves, "chains": 1, "precision": 0.005, "max_seconds": 0.5}
    runs = [timed(run.sample, model, random_seed=seed, **settings) for seed in range(8)]
    return inefficiency(
        (trace["posterior"]["edges"].mean(["chain", "draw"]), seconds) for trace, seconds in runs
    )


@section(runs=3, seconds=120)
def independent(run):
    """Independent rows of {runs} networks of 20 nodes under flip noise, sampled to an error of 0.004.
    The gain over the published moves is in variance times seconds, on the first network."""
    for length in (100, 500):
        truths = [bs.simulate.network(20, (1, 2), roots=2, random_seed=run.rng) for _ in range(run.runs)]
        tables = [truth.simulate(length, noise=0.1, random_seed=run.rng) for truth in truths]
        traces = [run.sample(bs.network_model(table, noise="flip"), precision=0.004) for table in tables]
        published, default = (
            cost_of_moves(run, bs.papers.han2014(tables[0]), each) for each in ("published", "default")
        )
        yield {
            "Rows": length,
            "Converged": share(map(bs.check, traces)),
            "Widest gap between four chains": max(bs.check(trace).chain_gap for trace in traces),
            "Parent sets right": right("parent_sets", map(bs.best_network, traces), truths),
            "bnlearn, 100 restarts": mean(
                set(parents) == {truth.names[parent] for parent in rule.parents}
                for (_, found), truth in zip(run_peer("bnlearn", 100, tables), truths, strict=False)
                for (_, parents, _), rule in zip(found, truth.rules, strict=True)
            ),
            "Gain over the published moves": published / default,
        }


def judged(fits, golds):
    """The mean AUPR, and how many of all the edges above 0.5 are true."""
    areas, hits = [], []
    for fit, gold in zip(fits, golds, strict=True):
        true = set(map(tuple, np.asarray(gold, object)[:, :2]))
        likely = bs.edges(fit).query("probability > 0.5 and source != target")
        hits += [edge in true for edge in zip(likely["source"], likely["target"], strict=True)]
        areas.append(bs.score_network(fit, list(true))["aupr"])
    return {"AUPR": mean(areas), "True": share(hits)}


def forest(X, y, trees):
    return (
        RandomForestRegressor(trees, max_features="sqrt", random_state=0)
        .fit(X, y / y.std())
        .feature_importances_
    )


def genie3(table, gold):
    sources = {target: table.drop(columns=target) for target in table}
    scores = pd.concat(
        {target: pd.Series(forest(X, table[target], TREES), X.columns) for target, X in sources.items()}
    )
    return average_precision_score(scores.index.isin(gold[["target", "source"]].values.tolist()), scores)


def dream_table(run, name, part=""):
    return run.read(f"dream4/{name}{part}.csv").drop(columns="sample", errors="ignore")


@section(seconds=60)
def dream(run):
    """DREAM4's series, with default settings. "True" counts the edges above 0.5."""
    for name in ("size10_1", "size10_2", "size100_1", "size100_2"):
        table, gold, *steady = (
            dream_table(run, name, f"_{part}") for part in ("timeseries", "gold", "wildtype", "knockouts")
        )
        for case, data, settings in (
            ("Default", table, {}),
            ("Boolean nodes", table, {"nodes": "boolean"}),
            (
                "With the wild type and knock-outs",
                pd.concat([table, *steady], ignore_index=True),
                {"intervened": "perturbed"},
            ),
        ):
            trace, seconds = timed(run.infer, data, **settings)
            row = {"Data": name, "Fit": case, "Nodes": trace["posterior"].attrs["nodes"]}
            yield row | judged([trace], [gold]) | {"Seconds": marked(seconds, bs.check(trace))}
    values = table.drop(columns=list(COURSE))
    after = values.groupby(table["series"]).shift(-1).dropna()
    before = values.loc[after.index]
    _, seconds = clocked(
        lambda: [forest(before, after[gene] - before[gene] / 2, 1000) for gene in values.columns[::20]]
    )
    yield {"Data": name, "Seconds of dynGENIE3 with 1,000 trees, going by 5 targets": 20 * seconds}


@section(seconds=60)
def multifactorial(run):
    """DREAM4's multifactorial tables of 100 genes. GENIE3 has 300 trees. A link is an edge either way."""
    for name in ("multifactorial100_1", "multifactorial100_2"):
        table, gold = dream_table(run, name), dream_table(run, name, "_gold")
        trace, seconds = timed(run.infer, table)
        links = "{links_recovered:.0f} of {links_found:.0f}".format(**bs.score_network(trace, gold))
        row = {"Data": name} | judged([trace], [gold]) | {"True links": links}
        yield row | {"Seconds": marked(seconds, bs.check(trace)), "GENIE3": genie3(table, gold)}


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


@section(runs=10, seconds=60)
def simulated(run):
    """Series from a simulator that had no part in choosing the constants of continuous nodes."""
    for genes, series, count in ((10, 5, run.runs), (100, 10, max(run.runs // 5, 1))):
        tables, golds = zip(*(expression_course(genes, series, run.rng) for _ in range(count)), strict=True)
        for nodes in (None, "boolean"):
            row = {"Genes": genes, "Networks": count, "Nodes": nodes or "default"}
            yield row | judged([run.infer(table, nodes=nodes) for table in tables], golds)


@section(seconds=60)
def cells(run):
    """BEELINE's single cells along a pseudotime. "Halves" is the correlation between the edges' probabilities
    from two random halves of the cells. GENIE3 has 300 trees."""
    for folder in ("hsc", "mcad", "bf", "cy"):
        gold = run.read(f"beeline_{folder}/edges.csv")
        for path in sorted(run.path(f"beeline_{folder}").glob("cells*.csv.gz")):
            table = pd.read_csv(path, index_col=0)
            branches, shuffled = table.filter(like="pseudotime").columns, table.sample(frac=1, random_state=0)
            trace = run.infer(table, pseudotime=branches)
            first, second = (bs.edges(run.infer(shuffled[half::2], pseudotime=branches)) for half in (0, 1))
            paired = first.merge(second, on=["source", "target"])
            yield {
                "Data": f"{folder}, {path.name.split('.')[0]}",
                **judged([trace], [gold]),
                "AUPR by chance": bs.score_network(trace, gold)["aupr_by_chance"],
                "Halves": paired["probability_x"].corr(paired["probability_y"]),
                "GENIE3": genie3(table.drop(columns=branches), gold) if "dropout" in path.name else None,
            }


def atlas_seconds(run, has_pseudotime):
    values = run.rng.normal(size=(5000, 1000)).astype(np.float32)
    values[:, 100:] += 0.5 * values[:, run.rng.integers(100, size=900)]
    branches = np.where(np.arange(5000)[:, None] % 3 == np.arange(3), run.rng.random((5000, 1)), np.nan)
    settings = {"pseudotime": branches if has_pseudotime else None, "regulators": range(100), "n_jobs": 1}
    return timed(bs.fit_targets, np.exp(values / 2), **settings)[1]


@section()
def atlas(run):
    """`bs.fit_targets` on 5,000 simulated cells by 1,000 genes, with 100 regulators."""
    for name, has_pseudotime in (("As independent rows", False), ("Along a pseudotime", True)):
        seconds, peak = with_peak(atlas_seconds, run, has_pseudotime)
        yield {"Cells": name, "Seconds": seconds, "Peak GB": peak}


@section(runs=50)
def genome(run):
    """`bs.fit_targets` on {runs} of Spellman's 6,178 genes as Boolean nodes, with all as regulators."""
    table = bs.read_table(run.path("spellman1998/spellman_all.csv"), aside=list(COURSE))
    settings = {role: table.samples[role].to_numpy() for role in COURSE}
    settings |= {"model": "boolean", "targets": run.rng.permutation(table.columns)[: run.runs], "n_jobs": 1}
    for name, offsets in (("Default", None), ("`offsets=False`", False)):
        each = timed(bs.fit_targets, table, offsets=offsets, **settings)[1] / len(settings["targets"])
        yield {"Offsets": name, "Seconds a target": each, "Minutes for all, in proportion": each * 6178 / 60}


@section(seconds=100)
def public(run):
    """Default settings, with a limit of {seconds} s. Sachs' data have interventions, and 20 consensus edges.
    Yeast's 14 genes are held against the links of Li et al. (2004)."""
    sachs, gold = run.read("sachs2005/discrete_interventions.csv"), run.read("sachs2005/consensus_edges.csv")
    trace, seconds = timed(run.infer, sachs, intervened="intervened")
    found = {"Ours": (marked(seconds, bs.check(trace)), set(bs.to_networkx(trace).edges))}
    for seconds, rows in run_peer("bnlearn", 100, [sachs]):
        found["bnlearn"] = seconds, {(parent, target) for target, parents, _ in rows for parent in parents}
    true = set(gold.itertuples(index=False, name=None))
    for name, (seconds, edges) in found.items():
        row = {"Sachs": name, "Edges": len(edges), "Right": len(edges & true)}
        yield row | {"Reversed": len({edge[::-1] for edge in edges} & true), "Seconds": seconds}
    spellman = run.read("spellman1998/spellman_14genes.csv", index_col="sample")
    for name, table in (
        ("Gasch", run.read("gasch2000/gasch_14genes.csv", index_col="sample")),
        ("Spellman, as series", spellman),
        ("Spellman, as independent rows", spellman.drop(columns=list(COURSE))),
    ):
        trace, seconds = timed(run.infer, table)
        edges, scores = (
            trace["posterior"]["edges"],
            bs.score_network(trace, run.read("li2004/edges_genes.csv")),
        )
        pairs = {
            f"{one}/{two}": float(
                (edges.sel(source=one, target=two) | edges.sel(source=two, target=one)).mean()
            )
            for one, two in (("CLN1", "CLN2"), ("CLB1", "CLB2"), ("CLB5", "CLB6"))
        }
        links = {"Links recovered": int(scores["links_recovered"]), "By chance": scores["links_by_chance"]}
        yield {"Yeast": name} | pairs | links | {"Seconds": marked(seconds, bs.check(trace))}


@section(seconds=60)
def published(run):
    """Published models of up to 60 nodes, from 50 simulated series of 10 steps at noise 0.05."""
    for path in sorted(run.path("boolean_models").glob("*.bnet")):
        if (nodes := len((truth := bs.Network.read(path)).names)) <= 60:
            table, largest = truth.simulate(10, 50, 0.05, random_seed=run.rng), 5 if nodes <= 20 else 3
            scores = bs.score_network(run.infer(table, **COURSE, max_parents=largest), truth)
            row = {
                "Model": path.stem,
                "Nodes": nodes,
                "AUPR": scores["aupr"],
                "Rules right": scores["correct_rate"],
            }
            yield row | {"BoolNet": right("correct_rate", by_boolnet(largest, [table])[0], [truth])}


@section(runs=10)
def baselines(run):
    """False edges above 0.9 among 30 unrelated genes whose series have baselines, in all of {runs} tables."""

    def flip(*data, **settings):
        return run.sample(bs.network_model(*data, noise="flip", max_parents=2, **settings), exact=True)

    fits = {
        "`infer_network`": lambda values, series: run.infer(
            values, series=series, nodes="boolean", max_parents=2
        ),
        "One cut, cell noise": partial(bs.fit_targets, model="boolean", n_jobs=1),
        "Cell noise without offsets": partial(bs.fit_targets, model="boolean", offsets=False, n_jobs=1),
        "Flip noise": flip,
        "Flip noise without offsets": partial(flip, offsets=False),
    }
    for count, length, spread in ((6, 20, 0), (6, 20, 2), (60, 12, 2), (60, 4, 2)):
        series, false = np.repeat(range(count), length), dict.fromkeys(fits, 0)
        for _ in range(run.runs):
            values = run.rng.normal(0, spread, (count, 30))[series] + run.rng.normal(size=(len(series), 30))
            for name, fit in fits.items():
                false[name] += len(
                    bs.edges(fit(values, series)).query("source != target and probability > 0.9")
                )
        yield {"Series x rows": f"{count} x {length}", "Baselines' sd": spread} | false
