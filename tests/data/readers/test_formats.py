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
