"""Each format of the field, and the second files that are joined to a table."""

import sys

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from bayesieve.data.errors import InputError
from bayesieve.data.readers.reader import read_table

VALUES = [[1.5, 4], [2, np.nan], [3, 6]]
FRAME = pd.DataFrame(VALUES, ["GSM1", "GSM2", "GSM3"], ["p1", "p2"])
SAMPLES = """!Series_title|"A study"
!Sample_title|"one"|"two"|"three"
!Sample_geo_accession|"GSM1"|"GSM2"|"GSM3"
!Sample_characteristics_ch1|"class: u"|"age: 40"|"class: u"
!Sample_characteristics_ch1|"age: 30"|"class: v"|""
!series_matrix_table_begin
"ID_REF"|"GSM1"|"GSM2"|"GSM3"
"""
FAMILY = "".join(
    f"^SAMPLE = {name}\n!Sample_characteristics_ch1 = class: {label}\n"
    f"!sample_table_begin\nID_REF|VALUE\np1|{a}\np2|{b}\n!sample_table_end\n"
    for name, label, (a, b) in zip(FRAME.index, "uvu", VALUES, strict=True)
)
PLATFORM = "^PLATFORM = GPL1\n!platform_table_begin\nID|Gene Symbol\np2|MYC\np1|TP53\n!platform_table_end\n"
FILES = {
    "matrix.txt": SAMPLES + "p1|1.5|2|3\np2|4|null|6\n!series_matrix_table_end\n",
    "family.soft": "^DATABASE = GeoMiame\n" + PLATFORM + FAMILY,
    "set.soft": "^DATABASE = Geo\n"
    "^SUBSET = 1\n!subset_description = u\n!subset_sample_id = GSM1,GSM3\n!subset_type = class\n"
    "^SUBSET = 2\n!subset_description = v\n!subset_sample_id = GSM2\n!subset_type = class\n"
    "!dataset_table_begin\nID_REF|IDENTIFIER|GSM1|GSM2|GSM3|Gene ID\n"
    "p1|TP53|1.5|2|3|7157\np2|MYC|4|null|6|4609\n!dataset_table_end\n",
    "new.gct": "#1.3\n2|3|1|1\nid|symbol|GSM1|GSM2|GSM3\nclass|na|u|v|u\np1|TP53|1.5|2|3\np2|MYC|4||6\n",
    "old.gct": "#1.2\n2|3\nName|Description|GSM1|GSM2|GSM3\np1|TP53|1.5|2|3\np2|MYC|4||6\n",
    "a.pcl": "UID|NAME|GWEIGHT|GSM1|GSM2|GSM3\nEWEIGHT|||1|1|1\np1|TP53|1|1.5|2|3\np2|MYC|1|4||6\n",
    "bare.pcl": "UID|NAME|GSM1|GSM2|GSM3\np1|TP53|1.5|2|3\np2|MYC|4||6\n",
    "a.cdt": "GID|UID|NAME|GWEIGHT|GSM1|GSM2|GSM3\nAID||||A|B|C\nG0|p1|TP53|1|1.5|2|3\nG1|p2|MYC|1|4||6\n",
    "r.txt": '"p1" "p2"\n"GSM1" 1.5 4\n"GSM2" 2 NA\n"GSM3" 3 6\n',
}
TURNED = "Geneid|Chr|Length|GSM1|GSM2|GSM3\nclass|||u|v|u\np1|chr1|900|1.5|2|3\np2|chrX|70|4||6\n"


@pytest.fixture
def write(tmp_path):
    def written(name, text=None):
        (tmp_path / name).write_text((text or FILES[name]).replace("|", "\t"), encoding="utf-8")
        return tmp_path / name

    return written


def assert_frame(table):
    assert (list(table.index), list(table)) == (list(FRAME.index), list(FRAME))
    np.testing.assert_array_equal(table, VALUES)


@pytest.mark.parametrize("name", FILES)
def test_each_text_format_gives_the_same_table_with_its_annotations(write, name):
    target = "class" if "class" in FILES[name] else None
    table = read_table(write(name), target=target)
    assert_frame(table)
    assert target is None or table.outcome.tolist() == list("uvu")
    assert "TP53" not in FILES[name] or table.variables["symbol"].tolist() == ["TP53", "MYC"]


def test_genes_in_rows_keep_their_annotations_out_of_the_samples(write):
    path = write("counts.tsv", TURNED)
    assert_frame(read_table(path, genes_in_rows=True, target="class"))
    with pytest.raises(InputError, match="--genes-in-rows"):
        read_table(path, target="class")
    with pytest.raises(InputError, match=r"'x' in row 3 \(sample 'GSM3'\), column 'p1'"):
        read_table(write("counts.tsv", TURNED.replace("|3\n", "|x\n")), genes_in_rows=True, target="class")


@pytest.mark.parametrize(
    ("name", "lines", "message"),
    [("old.gct", -1, "promises 2 genes"), ("matrix.txt", -1, "cut short"), ("set.soft", -2, "cut short")],
)
def test_a_file_cut_short_is_refused(write, name, lines, message):
    with pytest.raises(InputError, match=message):
        read_table(write(name, "\n".join(FILES[name].splitlines()[:lines])))


def test_samples_can_be_left_out_by_name(write):
    assert list(read_table(write("old.gct"), where="sample!=GSM2").index) == ["GSM1", "GSM3"]


def test_empty_lines_divide_dream_series(write):
    table = read_table(write("dream.tsv", '"Time"|"G1"\n\n0|0.1\n50|0.2\n\n0|0.3\n\n50|0.4\n'))
    assert list(table) == ["G1"]
    assert table.samples.to_dict("list") == {"Time": [0, 50, 0, 50], "series": [1, 1, 2, 2]}


def test_plink_codes_for_missing_are_not_classes(write):
    rows = "".join(f"f s{i} 0 0 1 {code} {i % 3} NA\n" for i, code in enumerate([1, 2, -9, 0, 2]))
    table = read_table(
        write("a.raw", "FID IID PAT MAT SEX PHENOTYPE rs1_A rs2_T\n" + rows), target="PHENOTYPE"
    )
    assert (table.outcome.to_dict(), list(table)) == ({"s0": 1, "s1": 2, "s4": 2}, ["rs1_A", "rs2_T"])


def test_bed_files_take_labels_from_a_phenotype_file(tmp_path, write):
    genotypes = np.array([[0, 1], [2, np.nan], [1, 1]])
    properties = {"iid": list("abc"), "sid": ["rs1", "rs2"], "pheno": ["-9"] * 3}
    pytest.importorskip("bed_reader").to_bed(tmp_path / "a.bed", genotypes, properties)
    with pytest.raises(InputError, match="--labels"):
        read_table(tmp_path / "a.bed", target="PHENOTYPE")
    labels = write("a.pheno", "FID IID ill\n0 c -9\n0 b 2\n0 a 1\n")
    table = read_table(tmp_path / "a.bed", labels=labels, target="ill")
    assert table.outcome.to_dict() == {"a": 1, "b": 2}
    np.testing.assert_array_equal(table, genotypes[:2])


def test_sparse_anndata_is_read_with_its_layers(tmp_path):
    obs = pd.DataFrame({"class": pd.Categorical(list("uvu"), list("uvw"))}, FRAME.index)
    data = pytest.importorskip("anndata").AnnData(
        scipy.sparse.csr_array(FRAME), obs, pd.DataFrame(index=list(FRAME))
    )
    data.layers["twice"] = 2 * FRAME.to_numpy()
    data.write_h5ad(tmp_path / "a.h5ad")
    table = read_table(tmp_path / "a.h5ad", target="class")
    assert_frame(table)
    assert table.outcome.tolist() == list("uvu")
    assert_frame(read_table(tmp_path / "a.h5ad", sheet="twice") / 2)


def test_parquet_is_read_either_way_up(tmp_path):
    pytest.importorskip("pyarrow")
    FRAME.to_parquet(tmp_path / "a.parquet")
    FRAME.T.to_parquet(tmp_path / "b.parquet")
    assert_frame(read_table(tmp_path / "a.parquet"))
    assert_frame(read_table(tmp_path / "b.parquet", genes_in_rows=True))


def test_a_missing_extra_is_named(write, monkeypatch):
    monkeypatch.setitem(sys.modules, "anndata.io", None)
    with pytest.raises(ModuleNotFoundError, match=r"\[formats\]"):
        read_table(write("a.h5ad", "x"))


@pytest.mark.parametrize("name", ["a.xlsx", "a.csv.gz", "a.parquet", "a.h5ad", "a.bed"])
def test_a_corrupt_file_is_an_input_error(write, name):
    with pytest.raises(InputError, match=name):
        read_table(write(name, "not what the suffix says"))


def test_one_workbook_can_hold_the_table_its_labels_and_its_symbols(tmp_path):
    path = tmp_path / "a.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"id": ["p2", "p1"], "name": ["MYC", "TP53"]}).to_excel(
            book, sheet_name="Genes", index=False
        )
        pd.Series(list("uvu"), FRAME.index, name="class").iloc[::-1].to_excel(book, sheet_name="Labels")
        FRAME.to_excel(book, sheet_name="Data", startrow=2, startcol=1)
    table = read_table(path, labels=path, annotation=path, target="class")
    assert_frame(table)
    assert (table.outcome.tolist(), table.variables["symbol"].tolist()) == (list("uvu"), ["TP53", "MYC"])
    with pytest.raises(InputError, match="Did you mean 'Data'"):
        read_table(path, sheet="data")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("by_name.csv", "class,array\nw,GSM9\nu,GSM3\nv,gsm2\nu,GSM1\n"),
        ("names.cls", "3 2 1\n# u v\nu v u\n"),
        ("numbers.cls", "3 2 1\n# u v\n0 1 0\n"),
        ("empty_matrix.txt", SAMPLES + "!series_matrix_table_end\n"),
    ],
)
def test_labels_come_from_a_second_file(write, name, text):
    table = read_table(write("old.gct"), labels=write(name, text), target="class")
    assert_frame(table)
    assert table.outcome.tolist() == list("uvu")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "id,class\nx,u\ny,v\n", "No sample name here"),
        ("a.csv", "id,class\np1,u\np2,v\n", "--genes-in-rows"),
        ("a.csv", "id,class\nGSM1,u\nGSM2,v\nGSM1,v\n", "'GSM1' is listed more than once"),
        ("a.cls", "2 2 1\n# u v\nu v\n", "2 labels, but the table has 3"),
        ("a.cls", "3 2 1\n# u v\n1 0 1\n", "class names in place of the numbers"),
    ],
)
def test_labels_that_do_not_fit_are_refused(write, name, text, message):
    with pytest.raises(InputError, match=message):
        read_table(write("old.gct"), labels=write(name, text), target="class")


def test_symbols_come_from_a_platform_file(write):
    table = read_table(write("matrix.txt"), annotation=write("GPL1.annot", PLATFORM))
    assert table.variables["symbol"].tolist() == ["TP53", "MYC"]


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("GDS5652.soft", (6, 4100)),
        ("GSE285754_series_matrix.txt.gz", (18, 757)),
        ("GastricCancer_NMR.xlsx", (140, 149)),
        ("Leukemia_hgu95av2.gct", (48, 901)),
        ("dream4_size10_1_timeseries.tsv", (105, 10)),
        ("krumsiek11_v0-8.h5ad", (640, 11)),
        ("mmc4.xls", (442, 48)),
        ("oligodendroglioma_write_table.counts.matrix", (184, 393)),
        ("plink_chr1.raw", (199, 300)),
        ("spellman.cdt", (60, 97)),
    ],
)
def test_real_files_read_to_their_true_shape(shared_data, name, shape):
    assert read_table(shared_data / "raw" / name, genes_in_rows="write_table" in name).shape == shape


def test_a_real_geo_file_without_a_table_says_so(shared_data):
    with pytest.raises(InputError, match="12 samples, but its table is empty"):
        read_table(shared_data / "raw" / "gse201926_series_matrix.txt.gz")


@pytest.mark.parametrize("header", ["FID IID PHENOTYPE\n", "#FID IID PHENOTYPE\n", "#IID PHENOTYPE\n", ""])
def test_plink_s_codes_are_missing_in_a_phenotype_file_too(write, header):
    family = "" if header.startswith("#IID") else "0 "
    rows = "".join(f"{family}s{i} {code}\n" for i, code in enumerate([1, 2, -9, 0, 2]))
    genotypes = write("a.csv", "id,rs1\n" + "".join(f"s{i},{i % 3}\n" for i in range(5)))
    table = read_table(genotypes, labels=write("a.pheno", header + rows), target="PHENOTYPE")
    assert table.outcome.to_dict() == {"s0": 1, "s1": 2, "s4": 2}


@pytest.mark.parametrize("labels", ["u|-666|v", "1|-666|2"])
def test_gct_s_code_for_missing_is_no_class(write, labels):
    table = read_table(write("new.gct", FILES["new.gct"].replace("u|v|u", labels)), target="class")
    assert list(table.outcome.index) == ["GSM1", "GSM3"]


@pytest.mark.parametrize("name", ["a.parquet", "a.h5ad", "a.bed", "family.soft"])
def test_missing_spellings_apply_to_every_format(tmp_path, write, name):
    path, about = tmp_path / name, pd.DataFrame({"class": ["u", "lost", "v"]}, FRAME.index)
    frame = pd.DataFrame([[0.0, 1], [1, 1], [2, 0]], FRAME.index, FRAME.columns)
    if name == "a.parquet":
        pytest.importorskip("pyarrow")
        frame.join(about).to_parquet(path)
    elif name == "a.h5ad":
        pytest.importorskip("anndata").AnnData(frame, about).write_h5ad(path)
    elif name == "a.bed":
        pytest.importorskip("bed_reader").to_bed(path, frame.to_numpy())
    else:
        write(name)
    table = read_table(path, missing=["2", "lost"])
    assert table.iloc[:, 0].isna().sum() == 1 and not (table == 2).any(axis=None)
    assert "lost" not in table.samples.to_numpy()


@pytest.mark.parametrize("ids", [pd.Index([7, 3, 5], name="mouse"), pd.RangeIndex(3, name="mouse")])
def test_a_parquet_index_of_numbers_names_the_samples(tmp_path, ids):
    pytest.importorskip("pyarrow")
    FRAME.set_axis(ids).to_parquet(tmp_path / "a.parquet")
    table = read_table(tmp_path / "a.parquet")
    assert (list(table), list(table.index)) == (list(FRAME), list(map(str, ids)))


@pytest.mark.parametrize("counter", ["__no_feature", "__alignment_not_unique", "N_unmapped", "_ambiguous"])
def test_totals_of_unassigned_reads_are_no_genes(write, counter):
    table = read_table(write("a.tsv", f"{TURNED}{counter}|||9|8|7\n"), genes_in_rows=True, target="class")
    assert_frame(table)
    assert repr(counter) in table.summary()


@pytest.mark.parametrize("first", ["0|0|0", "512|80|233", "1.5|2|3", "7"])
def test_counts_without_a_header_keep_their_first_gene(write, first):
    table = read_table(write("a.tsv", f"TP53|{first}\nMYC|{first}\n"), genes_in_rows=True)
    assert list(table) == ["TP53", "MYC"] and table["TP53"].tolist() == list(map(float, first.split("|")))
    assert "no header" in table.summary()


@pytest.mark.parametrize("header", ["gene|12|7|9|3", "|12|7|9|3", "locus|0|0.5|1|2"])
def test_numbers_may_name_the_samples(write, header):
    table = read_table(write("a.tsv", f"{header}\nTP53|1|2|3|4\n"), genes_in_rows=True)
    assert (list(table), list(table.index)) == (["TP53"], header.split("|")[1:])


@pytest.mark.parametrize(
    "results",
    [
        ["gene_length", "baseMean", "log2FoldChange", "lfcSE", "stat", "pvalue", "padj"],
        ["logFC", "AveExpr", "t", "P.Value", "adj.P.Val", "B"],
        ["KO_vs_WT.log2FC", "FDR (KO vs WT)"],
    ],
)
def test_the_results_of_a_test_are_no_samples(tmp_path, results):
    samples = list("ACDEFGHIJK")
    pd.DataFrame(1.5, ["p1", "p2"], samples + results).to_csv(tmp_path / "a.csv")
    table = read_table(tmp_path / "a.csv", genes_in_rows=True)
    assert (list(table.index), list(table.variables)) == (samples, results)


def test_gene_names_may_stand_last_and_are_named_if_excel_made_them_dates(write):
    table = read_table(write("a.csv", "a,b,gene\n1.5,2,TP53\n3,4,1-Mar\n"), genes_in_rows=True)
    assert (list(table.index), list(table)) == (["a", "b"], ["TP53", "1-Mar"])
    assert "like dates: '1-Mar'" in table.summary()


def test_anndata_marked_as_logged_is_not_logged_again(tmp_path):
    data = pytest.importorskip("anndata").AnnData(np.log1p(FRAME), uns={"log1p": {}})
    data.layers["counts"] = FRAME.to_numpy()
    data.write_h5ad(tmp_path / "a.h5ad")
    with pytest.raises(InputError, match="logged already"):
        read_table(tmp_path / "a.h5ad", log=True)
    np.testing.assert_allclose(read_table(tmp_path / "a.h5ad", sheet="counts", log=True), np.log2(FRAME))


def test_a_family_of_two_platforms_is_read_one_platform_at_a_time(write):
    other = PLATFORM.replace("GPL1", "GPL2").replace("TP53", "ACTB").replace("MYC", "ALB")
    samples = FAMILY.replace("\n!Sample_char", "\n!Sample_platform_id = GPL1\n!Sample_char")
    path = write(
        "a.soft", PLATFORM + other + samples + samples.replace("GPL1", "GPL2").replace("GSM", "GSM9")
    )
    with pytest.raises(InputError, match=r"--sheet: GPL1 \(3 samples\), GPL2"):
        read_table(path)
    assert_frame(read_table(path, sheet="GPL1"))
    assert read_table(path, sheet="GPL1").variables["symbol"].tolist() == ["TP53", "MYC"]
    assert read_table(path, sheet="GPL2").variables["symbol"].tolist() == ["ACTB", "ALB"]


@pytest.mark.parametrize(
    ("name", "text", "kind"),
    [
        ("a.ped", "f s1 0 0 1 2 A G\nf s2 0 0 1 1 A A\n", ".ped"),
        ("a.txt", "CHR|SNP|(C)M|POS|COUNTED|ALT|f_s1\n1|rs1|0|5|A|G|2\n", ".traw"),
        ("matrix.txt", "%%MatrixMarket\n", "10x"),
    ],
)
def test_formats_that_are_not_read_are_refused_by_name(write, name, text, kind):
    with pytest.raises(InputError, match=f"{name}: .*{kind}"):
        read_table(write(name, text))


def test_real_counts_keep_every_gene_and_are_normalised(shared_data):
    counts, about = (
        shared_data / "raw" / f"GSE96870_{x}" for x in ("counts_cerebellum.csv.gz", "coldata_cerebellum.csv")
    )
    table = read_table(counts, labels=about, target="sex")
    assert table.shape == (22, 41786) and {"Bmi1", "Set"} < set(table)
    raw = pd.read_csv(counts, index_col=0)
    logs = np.log(raw[(raw > 0).all(axis=1)])
    deseq = np.exp(logs.sub(logs.mean(axis=1), axis=0).median())
    np.testing.assert_allclose(table.size_factors, deseq, rtol=0.05)
