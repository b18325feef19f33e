from itertools import combinations

import networkx as nx
import numpy as np
import pymc as pm
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st

import bayesieve as bs
from bayesieve.data.pathways import linked_pairs

pytestmark = pytest.mark.filterwarnings("ignore::bayesieve.data.errors.DataWarning")


def links(pathways, names, distance=1, symbols=None):
    places, bits = linked_pairs(pathways, names, distance, symbols)
    return np.unpackbits(bits, axis=1, bitorder="little")[np.ix_(places, places)]


def test_a_gmt_file_is_matched_through_symbols_and_unmeasured_genes_are_counted(tmp_path):
    path = tmp_path / "sets.gmt"
    path.write_bytes("\ufeffadhesion\t\tFAK\tSHC\tSRC\t\r\n\r\nTGF-β\tsignal\tSMAD2\t7157\r\n".encode())
    with pytest.warns(bs.DataWarning, match="2 of the pathways' 5 genes weren't measured: 'SRC', 'SMAD2'"):
        sets = bs.gene_sets(
            path, ["p1", "p2", "SHC", 7157], symbols={"p1": "FAK", "p2": "FAK", "SHC": np.nan}
        )
    assert sets == {"adhesion": ["p1", "p2", "SHC"], "TGF-β": [7157]}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a,,FAK\n", "Line 1.*tabs"),
        ("a\t\tFAK\na\t\tSHC\n", "Line 2.*repeats"),
        ("a\t\tfak\n", "None of.*symbols"),
    ],
)
def test_a_gmt_file_that_cannot_be_meant_is_explained(text, cause, tmp_path):
    (tmp_path / "sets.gmt").write_text(text)
    with pytest.raises(bs.InputError, match=cause):
        bs.gene_sets(tmp_path / "sets.gmt", ["FAK"])


def test_weights_favour_the_chosen_sets_or_fall_with_distance_through_unmeasured_genes():
    sets = {"one": ["a", "x"], "two": ["a", "b"]}
    assert bs.pathway_weights(sets, list("abc")).tolist() == [5, 5, 1]
    assert bs.pathway_weights(sets, list("abc"), "one", weight=2).tolist() == [2, 1, 1]
    graph = nx.DiGraph([("x", "a"), ("x", "b"), ("c", "d")])
    assert bs.pathway_weights(graph, list("abc"), "a", weight=16).tolist() == [16, 2, 1]
    with pytest.raises(bs.InputError, match="Did you mean 'one'"):
        bs.pathway_weights(sets, list("abc"), "ones")


@given(st.integers(0, 1000), st.integers(1, 4))
def test_links_in_a_graph_are_its_shortest_paths(seed, distance):
    graph, names = nx.gnm_random_graph(20, 18, seed), [*range(0, 20, 2), 99]
    steps = dict(nx.all_pairs_shortest_path_length(graph, distance))
    expected = [[one != two and two in steps.get(one, ()) for two in names] for one in names]
    np.testing.assert_array_equal(links(graph, names, distance), expected)


@given(st.lists(st.sets(st.integers(0, 20), min_size=1), min_size=1, max_size=4), st.integers(1, 3))
def test_links_by_gene_sets_are_shared_membership(sets, distance):
    expected = np.zeros((21, 21))
    for one, two in (pair for genes in sets for pair in combinations(genes, 2)):
        expected[one, two] = expected[two, one] = 1
    np.testing.assert_array_equal(links(dict(enumerate(sets)), list(range(21)), distance), expected)


def test_two_probes_of_one_gene_are_no_partners():
    found = links({"set": ["A", "B"]}, ["p", "q", "B"], symbols={"p": "A", "q": "A"})
    assert found.tolist() == [[0, 0, 1], [0, 0, 1], [1, 1, 0]]


def test_a_reward_with_weights_matches_enumeration():
    (X, y), sets = reference.small_problem(), {"one": [1, 5, 77], "two": [2, 3, 5]}
    with pm.Model(coords={"predictor": range(6)}) as model:
        gamma = bs.Subset(
            "gamma", max_size=3, weights=bs.pathway_weights(sets, range(6), "one"), dims="predictor"
        )
        bs.pathway_reward("together", gamma, sets, 1.5)
        bs.NoisyBoolean("y", X, gamma, alpha=0.9, observed=y)
    weights, score = np.array([1, 5, 1, 1, 1, 5]), reference.boolean_score(X, y)

    def log_prior(members):
        shared = [set(members) & set(genes) for genes in sets.values()]
        partnered = set().union(*(genes for genes in shared if len(genes) > 1))
        total = sum(weights[list(other)].prod() for other in combinations(range(6), len(members)))
        return 1.5 * len(partnered) + np.log((2 / 3) ** len(members) * weights[list(members)].prod() / total)

    trace = bs.sample(model, exact=False, random_seed=0)
    assert (
        reference.trace_errors_off(trace, reference.inclusion(6, 3, lambda s: log_prior(s) + score(s))) < 4.5
    )
    np.testing.assert_allclose(
        bs.inclusion(trace)["prior"].sort_index(), reference.inclusion(6, 3, log_prior)
    )


def test_a_random_strength_is_refused():
    with pm.Model(), pytest.raises(bs.InputError, match="fixed number"):
        bs.pathway_reward("together", bs.Subset("gamma", shape=3), {"set": [0, 1]}, pm.Normal("strength"))
