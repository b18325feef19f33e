"""Lists of mutations."""

import numpy as np
import pandas as pd
import pytest

from bayesieve.data.errors import InputError
from bayesieve.data.inputs import check_table
from bayesieve.data.readers.reader import read_table

MAF = """#version 2.4
Hugo_Symbol,Center,Variant_Classification,Tumor_Sample_Barcode
TP53,a,Missense_Mutation,P1-01A
TP53,a,Nonsense_Mutation,P1-01A
KRAS,a,Frame_Shift_Del,P2-01A
TP53,a,Silent,P2-01A
TTN,a,Silent,P3-01A
"""


@pytest.fixture
def write(tmp_path):
    def written(name, text):
        (tmp_path / name).write_text(text if name.endswith("csv") else text.replace(",", "\t"))
        return tmp_path / name

    return written


@pytest.mark.parametrize("name", ["a.maf", "data_mutations.txt", "a.csv"])
def test_samples_with_silent_mutations_or_with_labels_alone_are_kept(write, name):
    labels = write("about.csv", "patient,days_to_death\nP4,9\nP3,7\nP2,5\nP1,3\nP5,-Inf\n")
    table = read_table(write(name, MAF), labels=labels, target="days_to_death")
    assert list(table.index) == ["P1-01A", "P2-01A", "P3-01A", "P4"]
    assert table.to_dict("list") == {"KRAS": [0, 1, 0, 0], "TP53": [1, 0, 0, 0]}
    assert table.outcome.tolist() == [3, 5, 7, 9]
    assert len(read_table(write(name, MAF), labels=labels, where="listed_mutations>0")) == 3


def test_a_gene_that_no_new_sample_has_mutated_is_zero(write):
    old, path = read_table(write("a.maf", MAF)), write("b.maf", MAF.replace("KRAS", "EGFR"))
    for new in (read_table(path), read_table(path)[:], read_table(path, like=old)):
        np.testing.assert_array_equal(check_table(old).match(new), [[0, 1], [0, 0], [0, 0]])


def test_a_gene_is_rare_in_the_rows_that_have_under_three_carriers(write):
    rows = "".join(f"{gene},a,Splice_Site,P{i}\n" for gene, n in (("A", 3), ("B", 9)) for i in range(n))
    columns = check_table(read_table(write("a.maf", MAF[: MAF.index("TP53")] + rows)))
    assert (columns.rare.tolist(), columns.take(range(1, 9)).rare.tolist()) == ([False, False], [True, False])


@pytest.mark.parametrize("last", ["TTN,a,Sil", "TTN,a,harmless,P3\n", "TTN,a,Silent,\n"])
def test_a_cut_off_or_malformed_row_is_named(write, last):
    with pytest.raises(InputError, match=r"a\.maf: Row 8 "):
        read_table(write("a.maf", MAF + last))


def test_tcga_agrees_with_a_cross_tabulation(shared_data):
    path, about = (shared_data / "raw" / f"tcga_laml{end}" for end in (".maf.gz", "_annot.tsv"))
    table, calls = read_table(path, labels=about), pd.read_csv(path, sep="\t")
    calls = calls[~calls["Variant_Classification"].isin(["Silent", "Intron", "IGR", "RNA", "5'Flank"])]
    counted = pd.crosstab(calls["Tumor_Sample_Barcode"], calls["Hugo_Symbol"])
    assert table.shape == (200, 1241)
    np.testing.assert_array_equal(table, counted.reindex(table.index, fill_value=0)[list(table)] > 0)
