import shutil
import subprocess
import sys

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bayesieve as bs
from bayesieve.data.networks.bnet import plain_names
from bayesieve.diagnostics.answers.network_scores import rule_scores

AWKWARD = ["HLA-A", "HLA_A", "HLA.A", "14-3-3", "NOT", "1", "TGF-β", "a/b", "hla_a", "all", 'x,"y"\n#z', 7]


@pytest.fixture
def awkward():
    network = bs.simulate.network(len(AWKWARD), (1, 2, 3), acyclic=False, random_seed=0)
    return bs.Network(AWKWARD, network.rules, network.root_rates)


@given(st.lists(st.text(max_size=3) | st.sampled_from(["a", "A", "a_2", "true"]), unique=True))
def test_plain_names_never_merge(names):
    plain = plain_names(names)
    assert len({name.lower() for name in plain}) == len(names)
    assert all(name.isascii() and name.isidentifier() for name in plain)


def test_bnet_keeps_rules_and_names(awkward, tmp_path):
    awkward.write(tmp_path / "network.bnet")
    again = bs.Network.read(tmp_path / "network.bnet")
    assert (again.names, again.rules) == (AWKWARD, awkward.rules)


def test_boolnet_reads_the_same_truth_tables(awkward, tmp_path):
    if (
        not shutil.which("Rscript")
        or subprocess.run(["Rscript", "-e", "library(BoolNet)"], capture_output=True).returncode
    ):
        pytest.skip("BoolNet is not installed")
    awkward.write(tmp_path / "network.bnet")
    script = 'for (r in BoolNet::loadNetwork("network.bnet")$interactions) cat(r$input, ":", r$func, "\\n")'
    lines = subprocess.run(
        ["Rscript", "-e", script], cwd=tmp_path, capture_output=True, text=True, check=True
    ).stdout
    for line, rule in zip(lines.splitlines(), awkward.rules, strict=True):
        parents, truth = (np.array(part.split(), int) for part in line.split(":"))
        assert tuple(np.sort(parents) - 1) == rule.parents
        assert tuple(truth.reshape([2] * len(parents)).transpose(np.argsort(parents)).ravel()) == rule.truth


def test_sbml_keeps_the_rules(tmp_path):
    pytest.importorskip("biodivine_aeon")
    network = bs.Network.from_rules({"A": "!C", "B": "A & !B | C & input", "C": "A ^ B", "D": "1"})
    network.write(tmp_path / "network.sbml")
    assert rule_scores(bs.Network.read(tmp_path / "network.sbml"), network)["correct_rate"] == 1


def test_graphml_keeps_names_and_signs():
    network = bs.Network.from_rules({"<a>": "!b", "b": "<a> ^ b", "c": "b & !<a>"})
    edges = nx.parse_graphml(network.to_text("graphml")).edges(data="sign")
    assert set(edges) == {("b", "<a>", -1), ("<a>", "b", 0), ("b", "b", 0), ("b", "c", 1), ("<a>", "c", -1)}


def test_published_models_are_read(shared_data):
    models = {path.stem: bs.Network.read(path) for path in (shared_data / "boolean_models").glob("*.bnet")}
    cycle = models["bbm023_mammalian_cell_cycle_2006"]
    assert sorted(bs.attractors(cycle)["length"]) == [1, 7]  # as Faure et al. (2006) report


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a, b &", "rule of 'a'"),
        ("a, b\na, c", "line 2"),
        ("a b", "line 1"),
        ("", "no rule"),
        ("a, b[-2]\nb, a", "time delay"),
        ("a, (a & b)[-2]", "time delay"),
        ("a, maj(a, b, c)", "calls maj"),
        ("a, timegt(3)", "calls timegt"),
        ("targets, factors, probabilities\na, b, 0.3\na, !b, 0.7", "probabilistic"),
        ("a, b+c", "'b\\+c' has no rule"),
        ("a, b*c", "has no rule"),
        ("a, b=1", "has no rule"),
        ("a, b:2", "has no rule"),
        ("a, -b", "has no rule"),
        ("a, 2", "has no rule"),
        ("a, b and c", "no formula"),
    ],
)
def test_a_broken_file_is_refused(text, message, tmp_path):
    (tmp_path / "bad.bnet").write_text(text)
    with pytest.raises(bs.InputError, match=message):
        bs.Network.read(tmp_path / "bad.bnet")


def test_a_delay_of_one_step_and_a_certain_rule_are_ordinary_rules(tmp_path):
    (tmp_path / "a.bnet").write_text("targets, factors, probabilities\na, !b[-1] & HLA-A, 1\nb, a, 1.0")
    assert bs.Network.read(tmp_path / "a.bnet").formulas.tolist() == ["~b & `HLA-A`", "a", "`HLA-A`"]


def test_printed_formulas_are_read_back(awkward):
    network = bs.Network(list(map(str, AWKWARD)), awkward.rules, awkward.root_rates)
    assert bs.Network.from_rules(network.formulas.to_dict()).rules == network.rules


def test_simulated_series_follow_the_rules_but_for_the_noise():
    network = bs.Network.from_rules({"A": "!B", "B": "A & !C", "C": "B"})
    table = network.simulate(2001, 1, 0.2, held={"C": 0}, random_seed=0)
    flips = table["B"].to_numpy()[1:] != table["A"].to_numpy()[:-1]
    assert abs(flips.mean() - 0.2) < 4.5 * np.sqrt(0.16 / 2000)
    assert not table["C"].any()
    with pytest.raises(bs.InputError, match="feedback loop"):
        network.simulate(10)


@given(st.integers(3, 30), st.sampled_from([(0, 1, 2), (1, 2)]), st.integers(0, 100))
def test_random_networks_are_acyclic_with_essential_rules(nodes, parents, seed):
    network = bs.simulate.network(nodes if parents[0] else 5, parents, roots=2 * parents[0], random_seed=seed)
    sizes = [len(rule.parents) for rule in network.rules]
    assert nx.is_directed_acyclic_graph(nx.DiGraph(network.edges[["source", "target"]].to_numpy().tolist()))
    assert max(sizes) <= 2
    assert parents[0] == 0 or sizes.count(0) == 2


@pytest.mark.parametrize("count", [12, 40])
def test_a_rule_too_wide_for_a_table_is_simulated_signed_and_written(count, tmp_path):
    inputs = [f"g{number}" for number in range(count)]
    network = bs.Network.from_rules({"out": f"g0 & !g1 | {' & '.join(inputs[2:])}"})
    network.write(tmp_path / "wide.bnet")
    for each in (network, bs.Network.read(tmp_path / "wide.bnet")):
        data = each.simulate(2, series=200, noise=0, random_seed=0)
        before, after = data[data["time"] == 0].astype(bool), data[data["time"] == 1]
        assert list(after["out"]) == list(before["g0"] & ~before["g1"] | before[inputs[2:]].all(axis=1))
        assert each.edges.query("target == 'out'")["sign"].tolist() == [1, -1, *[1] * (count - 2)]
    held = dict.fromkeys(inputs, 1)
    if count <= 20:
        assert bs.attractors(network, held=held)["length"].tolist() == [1]
    else:
        with pytest.raises(bs.InputError, match="40 inputs"):
            bs.attractors(network, held=held)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "biodivine_aeon", None)
    with pytest.raises(ModuleNotFoundError, match=r'pip install "\.\[networks\]"'):
        bs.Network.from_rules({"A": "B"}).to_text("sbml")
