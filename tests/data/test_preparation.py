"""Depth, alleles and scale: in the table that is fitted, and in new samples."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import ttest_ind

import bayesieve as bs
from bayesieve.data.depth import depth_reference, size_factors
from bayesieve.data.errors import InputError
from bayesieve.data.inputs import check_table
from bayesieve.data.readers.reader import read_table
from bayesieve.samplers.pymc.blocks import likelihood_of

MEANS = np.exp(np.random.default_rng(0).normal(4, 1.5, 300))
DEPTHS = np.repeat([1.0, 2.0], 20)


def sequenced(depths, means=MEANS, seed=1):
    counts = np.random.default_rng(seed).poisson(np.asarray(depths)[:, None] * means)
    return pd.DataFrame(counts).add_prefix("G").add_prefix("s", axis=0).rename_axis("sample")


@pytest.fixture
def read(tmp_path):
    def write_and_read(frame, **options):
        (frame.T if options.get("genes_in_rows") else frame).to_csv(tmp_path / "table.csv")
        return read_table(tmp_path / "table.csv", **options)

    return write_and_read


def group_ratios(table):
    normalised = table.preparation.undo(table)
    return normalised.iloc[20:].mean() / normalised.iloc[:20].mean()


@pytest.mark.parametrize("genes_in_rows", [False, True])
def test_deeper_samples_do_not_have_higher_genes_even_beside_dominant_ones(read, genes_in_rows):
    counts = sequenced(DEPTHS)
    counts.iloc[20:, :3] = 100_000
    table = read(counts, genes_in_rows=genes_in_rows)
    assert group_ratios(table)[3:].median() == pytest.approx(1, abs=0.02)
    assert "normalised for sequencing depth" in table.summary()
    np.testing.assert_array_equal(read(counts, normalise=False), counts)


def test_estimated_counts_and_single_cells_are_normalised(read):
    estimated = sequenced(DEPTHS) + 0.37 * (np.arange(300) % 3 == 0)
    assert group_ratios(read(estimated)).median() == pytest.approx(1, abs=0.02)
    cells = sequenced(DEPTHS, np.exp(np.random.default_rng(0).normal(-1, 1.8, 3000)))
    factors = read(cells).size_factors
    assert factors[20:].mean() / factors[:20].mean() == pytest.approx(2, rel=0.05)


def test_depth_is_judged_from_all_genes_and_spares_other_columns(read):
    others = {"mutated": [0, 1] * 20, "age": range(30, 70), "crp": np.linspace(0.5, 9, 40)}
    counts = sequenced(DEPTHS).assign(**others)
    table = read(counts)
    np.testing.assert_array_equal(table[list(others)], counts[list(others)])
    np.testing.assert_allclose(read(counts, predictors="G1,G2"), table[["G1", "G2"]])


def test_codes_for_missing_and_variables_from_the_labels_are_no_counts(read, tmp_path):
    counts = sequenced(DEPTHS)
    counts.iloc[0, :100] = -999
    pd.DataFrame({"pulse": range(60, 100)}, counts.index).to_csv(tmp_path / "about.csv")
    table = read(counts, labels=tmp_path / "about.csv", predictors=["G*", "pulse"], genes_in_rows=True)
    assert table["pulse"].tolist() == list(range(60, 100))
    assert group_ratios(table)[1:101].median() == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize(
    ("low", "high", "columns"),
    [(0, 1, 200), (0, 2, 200), (1, 7, 200), (0, 100, 200), (-50, 900, 200), (0, 900, 30)],
)
def test_other_whole_numbers_are_left_alone(read, low, high, columns):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(low, high + 1, (60, columns))).add_prefix("x").add_prefix("s", axis=0)
    frame = frame.assign(weight=rng.integers(50, 90, 60), pulse=rng.integers(50, 90, 60))
    np.testing.assert_array_equal(read(frame), frame)


@settings(max_examples=20)
@given(st.floats(0.01, 100))
def test_a_size_factor_follows_its_sample_alone(scale):
    counts, genes = sequenced(DEPTHS[::8]).to_numpy(), list(range(len(MEANS)))
    reference = depth_reference(counts, genes)
    np.testing.assert_allclose(
        size_factors(counts[:1] * scale, genes, reference), scale * size_factors(counts, genes, reference)[0]
    )


@pytest.mark.parametrize("log", [False, True])
def test_new_counts_come_to_the_depth_of_the_fit_however_they_are_given(read, log):
    counts = sequenced(DEPTHS)
    table = read(counts, log=log)
    fitted, deeper = check_table(table), counts[:3] * 5
    forms = [read(deeper, log=log), read(deeper), read(deeper, like=table), deeper, deeper.to_numpy()]
    for new in [*forms, table[:3], forms[0].copy(), np.log2(deeper + 1) if log else deeper]:
        np.testing.assert_allclose(fitted.match(new), table[:3], rtol=1e-6)
    np.testing.assert_allclose(fitted.match(read(deeper[:1], log=log)), table[:1], rtol=1e-6)
    np.testing.assert_allclose(check_table(table.iloc[2:]).match(forms[0]), table[:3], rtol=0.02)


@pytest.mark.parametrize("log", [False, True])
def test_a_shallow_cell_that_is_normalised_already_passes(read, log):
    table = read(sequenced(DEPTHS, np.full(100, 3)), normalise=True, log=log)
    np.testing.assert_allclose(check_table(table).match(table[:1]), table[:1])


def test_a_fit_to_a_few_genes_needs_the_rest_for_depth(read):
    counts = sequenced(DEPTHS)
    table = read(counts, predictors="G1,G2")
    for new in (table.copy(), read(counts * 3), read(counts * 3, predictors="G1,G2")):
        np.testing.assert_allclose(check_table(table).match(new), table, rtol=1e-6)
    with pytest.raises(InputError, match="whole table of counts"):
        check_table(table).match(counts[["G1", "G2"]])


def test_a_saved_fit_normalises_new_counts(read, tmp_path):
    counts, y = sequenced(np.ones(40), MEANS[:60]), np.arange(40) % 2
    counts["G0"] *= 1 + 3 * y
    trace = bs.sample(bs.boolean_model(read(counts, log=True), y, max_size=1), random_seed=0)
    bs.save(trace, tmp_path / "fit.nc")
    predicted = bs.predict(bs.load(tmp_path / "fit.nc"), read(counts * 4, log=True))
    assert predicted.idxmax(axis=1).tolist() == y.tolist()


def overdispersed(rows, dispersion=0.1, seed=0):
    rng, means = np.random.default_rng(seed), np.geomspace(0.02, 20_000, 400)
    rates = rng.uniform(0.5, 2, (rows, 1)) * means * rng.gamma(1 / dispersion, dispersion, (rows, len(means)))
    return pd.DataFrame(rng.poisson(rates)).add_prefix("G").add_prefix("s", axis=0).rename_axis("sample")


@pytest.mark.parametrize("dispersion", [0.02, 0.3])
def test_middling_and_strong_genes_get_the_same_noise(read, dispersion):
    table = read(overdispersed(60, dispersion), genes_in_rows=True)
    assert table.preparation.dispersion == pytest.approx(dispersion, rel=0.25)
    noise = table.std().to_numpy()[250:].reshape(6, -1).mean(axis=1)  # from 100 reads to 20,000
    np.testing.assert_allclose(noise, np.sqrt(dispersion) / np.log(2), rtol=0.2)
    assert "variance-stabilising" in table.summary() and "variance-stabilising" in " ".join(table.methods)


def test_weak_genes_do_not_follow_the_depth(read):
    table = read(sequenced(np.repeat([1, 4], 200), np.geomspace(0.2, 100, 200)), genes_in_rows=True)
    statistics = ttest_ind(table[200:], table[:200]).statistic
    assert abs(statistics.mean()) < 0.5 and abs(statistics).max() < 4.5


@pytest.mark.parametrize("fold", [1, 4])
def test_a_cut_of_a_weak_gene_is_a_finding_only_if_the_gene_changes(read, fold):
    y = np.arange(300) % 2
    counts = sequenced(1 + 2 * y, np.geomspace(0.2, 100, 100))
    counts["G20"] = np.random.default_rng(0).poisson((1 + 2 * y) * np.where(y, fold, 1) * 0.7)
    with pytest.warns(bs.DataWarning, match="depth differed"):
        model = bs.boolean_model(read(counts, genes_in_rows=True), y, max_size=1)
    found = bs.inclusion(bs.sample(model, random_seed=0))["probability"]
    assert found.index[found > 0.5].tolist() == ["G20"] * (fold > 1)


def test_weak_genes_are_filtered_only_where_cuts_or_logs_meet_a_depth_that_follows_the_outcome(read):
    y = np.arange(40) // 20
    counts = sequenced(DEPTHS, np.geomspace(1, 500, 100))

    def filtered(build, outcome, **options):
        family = likelihood_of(build(read(counts, genes_in_rows=True, **options), outcome)["y"]).family
        assert ("depth differed" in family.describe("y").data) == family.filtered.any()
        return family.filtered.any()

    assert filtered(bs.probit_model, y, log=True)
    assert not filtered(bs.probit_model, y) and not filtered(bs.boolean_model, np.arange(40) % 2)


def test_rare_genes_stay_in_the_table_but_are_no_candidates_unless_forced(read):
    y = np.arange(30) % 2
    counts = overdispersed(30).iloc[:, 340:].assign(few=y, lone=[900] + [0] * 29)
    table = read(counts, genes_in_rows=True)
    assert table.shape == counts.shape and table.preparation.rare == ["few", "lone"]
    assert "(2 genes), were no candidates" in table.summary()
    for forced, expected in ((None, 0), (["few"], 1)):
        trace = bs.sample(bs.boolean_model(table, y, max_size=1, forced=forced), random_seed=0)
        assert bs.inclusion(trace).loc["few", "probability"] == pytest.approx(expected)


@pytest.mark.parametrize("options", [{}, {"log": True}, {"predictors": "G2?,G39?"}])
def test_a_fold_is_prepared_as_if_the_held_out_rows_were_in_another_file(read, options):
    counts, y = overdispersed(24), np.arange(24) % 2
    counts.iloc[18:, :200] *= 30
    counts.iloc[3, 300] = np.nan
    layout = {"genes_in_rows": True, "predictors": options.get("predictors", ())}
    whole, alone = read(counts, **layout | options), read(counts[:18], **layout | options)
    model = bs.boolean_model(whole, y, covariates="G399")
    family = likelihood_of(model["y"]).family
    fold, names = family.take(np.arange(18)), family.names
    np.testing.assert_allclose(fold.X.values, alone[names], rtol=1e-6)
    np.testing.assert_allclose(fold.covariates.values, alone[["G399"]], rtol=1e-6)
    assert set(fold.X.preparation.rare) == set(alone.preparation.rare) > set(whole.preparation.rare)
    held_out = fold.X.match(family.X.take(np.arange(18, 24)))
    new = read(counts[18:], **layout, like=alone)
    np.testing.assert_allclose(held_out, new[names], rtol=1e-6)


def test_a_saved_fit_of_counts_can_be_cross_validated(read, tmp_path):
    counts, y = overdispersed(30).iloc[:, 340:], np.arange(30) % 2
    counts["G399"] *= 1 + 19 * y
    trace = bs.sample(bs.boolean_model(read(counts, predictors="G39?"), y, max_size=1), random_seed=0)
    bs.save(trace, tmp_path / "fit.nc")
    found = bs.cross_validate(bs.load(tmp_path / "fit.nc"), folds=2, random_seed=0)
    assert found.scores.loc["model", "accuracy"] > 0.9


def test_slices_of_separately_stabilised_tables_are_refused_or_brought_to_one_scale(read):
    old, new = read(overdispersed(20, 0.05).iloc[:, 200:]), overdispersed(20, 0.3, seed=1).iloc[:, 200:]
    expected, genes = read(new, like=old), ["G390", "G391"]
    np.testing.assert_allclose(check_table(old).match(read(new)[:]), expected, rtol=1e-6)
    np.testing.assert_array_equal(check_table(old[genes]).match(expected[genes]), expected[genes])
    with pytest.raises(InputError, match="like="):
        check_table(old[genes]).match(read(new)[genes])


def test_new_samples_take_the_log_offset_of_the_fit(read):
    frame = pd.DataFrame({"a": [0, 3, 7.5], "b": [1, 1, 3]}, list("uvw"))
    table = read(frame, log=True)
    np.testing.assert_allclose(check_table(table).match(read(frame[1:], log=True)), table[1:])


GENOTYPES = np.array([[0, 1], [2, np.nan], [1, 0], [0, 2]])


@pytest.fixture
def plink(tmp_path):
    def written(suffix, first="AG", swapped=False):
        counts = np.where([swapped, False], 2 - GENOTYPES, GENOTYPES)
        if suffix == "bed":
            about = {"sid": ["rs1", "rs2"], "allele_1": [first[0], "C"], "allele_2": [first[1], "T"]}
            pytest.importorskip("bed_reader").to_bed(tmp_path / "a.bed", counts, about)
        else:
            rows = "".join(f"f s{i} 0 0 1 1 {a} {b}\n" for i, (a, b) in enumerate(counts))
            (tmp_path / "a.raw").write_text(f"FID IID PAT MAT SEX PHENOTYPE rs1_{first[0]} rs2_C\n{rows}")
        return read_table(tmp_path / f"a.{suffix}")

    return written


@pytest.mark.parametrize("new", ["bed", "raw"])
@pytest.mark.parametrize("old", ["bed", "raw"])
def test_swapped_alleles_give_the_same_genotypes(plink, old, new):
    fitted = check_table(plink(old))
    for table in (plink(new), plink(new, "GA", swapped=True)):
        np.testing.assert_array_equal(fitted.match(table), GENOTYPES)
        np.testing.assert_array_equal(check_table(plink(old).dropna()).match(table[1:]), GENOTYPES[1:])


@pytest.mark.parametrize(("suffix", "alleles"), [("bed", "AC"), ("bed", "TC"), ("raw", "TC")])
def test_other_alleles_or_another_strand_are_refused(plink, suffix, alleles):
    with pytest.raises(InputError, match=r"alleles of 'rs1.*strand"):
        check_table(plink(suffix)).match(plink(suffix, alleles))


def expression(rows, seed):
    return pd.DataFrame(np.random.default_rng(seed).normal(8, 1, (rows, 40))).add_prefix("g")


@pytest.mark.parametrize("rows", [1, 20])
@pytest.mark.parametrize(
    ("old", "new"),
    [
        (np.positive, np.exp2),
        (np.exp2, np.positive),
        (np.positive, np.log2),
        (np.positive, lambda x: x - 8),
        (np.positive, lambda x: x * np.log10(2)),
    ],
    ids=["unlogged", "logged", "logged twice", "centred", "log10"],
)
def test_new_rows_on_another_scale_are_refused(old, new, rows):
    with pytest.raises(InputError, match="another scale"):
        check_table(old(expression(60, 0))).match(new(expression(rows, 1)))


def test_ratios_and_sparse_counts_are_told_from_their_logs():
    ratios = [expression(40, seed) - 8 for seed in (0, 1)]
    sparse = [np.exp2(part + 8) * (part[::-1].to_numpy() > 0.5) for part in ratios]
    pairs = [(ratios[0], 2 ** ratios[1]), (sparse[0], np.log1p(sparse[1])), (np.log1p(sparse[0]), sparse[1])]
    for old, new in pairs:
        with pytest.raises(InputError, match="another scale"):
            check_table(old).match(new)


def test_one_measurement_in_other_units_is_refused():
    with pytest.raises(InputError, match=r"another scale.*'g3'"):
        check_table(expression(60, 0)).match(expression(8, 1).assign(g3=lambda frame: frame["g3"] * 1000))


def test_outliers_and_modest_shifts_pass():
    fitted, new = check_table(expression(60, 0)), expression(20, 1)
    fitted.match(new + 1)
    new.iloc[0], new.iloc[1, 0] = 1e7, 1e7
    fitted.match(new)
    fitted.match(new[1:2])
    check_table(expression(60, 0) - 8).match(new[:1] * 0)
    assert check_table(np.tile([-3, -2, -1, 1, 2, 3], 3) * 1e4).match([[1e7]]) == 1e7
