"""Folders with a file of counts for each sample."""

import numpy as np
import pandas as pd
import pytest

from bayesieve.data.errors import InputError
from bayesieve.data.readers.reader import read_table

COUNTS = pd.DataFrame([[5, 0, 70], [9, 1, 40]], ["s1", "s2"], ["g1", "g2", "g3"])
# A file's name, the text above its genes, a gene's row, and the text below.
FORMS = {
    "HTSeq": ("{}.htseq.counts", "", "{g} {n}\n", "__no_feature 99\n__ambiguous 7\n"),
    "STAR": ("{}_ReadsPerGene.out.tab", "N_unmapped 9 9 9\nN_noFeature 9 900 9\n", "{g} 77 0 {n}\n", ""),
    "salmon": ("{}/quant.sf", "Name Length EffectiveLength TPM NumReads\n", "{g} 90 8.5 0.5 {n}.000\n", ""),
    "kallisto": (
        "{}/abundance.tsv",
        "target_id length eff_length est_counts tpm\n",
        "{g} 9 8.5 {n} 0.5\n",
        "",
    ),
    "RSEM": (
        "{}.genes.results",
        "gene_id length effective_length expected_count TPM\n",
        "{g} 9 8 {n} 1\n",
        "",
    ),
    "featureCounts": (
        "{}.txt",
        "# Program:featureCounts\nGeneid Chr Start End Strand Length a.bam\n",
        "{g} 1;1 5;9 8;12 +;+ 8 {n}\n",
        "",
    ),
}


@pytest.fixture
def folder(tmp_path):
    def written(program):
        name, above, row, below = FORMS[program]
        for sample, counts in COUNTS.iterrows():
            rows = [row.format(g=g, n=n) for g, n in counts.items()][:: -1 if sample == "s2" else 1]
            (path := tmp_path / name.format(sample)).parent.mkdir(exist_ok=True)
            path.write_text((above + "".join(rows) + below).replace(" ", "\t"))
        (tmp_path / "s1.txt.summary").write_text("Status\ta.bam\nAssigned\t75\n")
        (tmp_path / "about.csv").write_text("sample,class\ns2,v\ns1,u\n")
        return tmp_path

    return written


@pytest.mark.parametrize("program", FORMS)
def test_a_folder_becomes_samples_by_genes(folder, program):
    path = folder(program)
    table = read_table(path, labels=path / "about.csv", target="class", normalise=False)
    assert table.to_dict() == COUNTS.to_dict() and table.outcome.tolist() == ["u", "v"]
    assert program in table.methods[0]
    alone = read_table(path / FORMS[program][0].format("s2"), normalise=False)
    assert alone.to_dict() == COUNTS[1:].to_dict()
    assert read_table(path, labels=path / "about.csv").size_factors is not None


def test_the_strand_can_be_chosen(folder):
    assert (read_table(folder("STAR"), sheet="unstranded", normalise=False) == 77).all(axis=None)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("g1\t4\ng2\t5\n", "2 rows of counts.*cut short"),
        ("g1\t4\ng2\t5\ng3", "Row 3 has 1 cells"),
        ("g1\t4\ng2\tfive\n", "Row 2 has 'five'"),
        ("a,b,c\nx,1,2\n", "Row 1 .*Move other files"),
    ],
)
def test_a_cut_off_or_malformed_file_is_named(folder, text, message):
    (path := folder("HTSeq")).joinpath("s3.txt").write_text(text)
    with pytest.raises(InputError, match=rf"s3\.txt: .*{message}"):
        read_table(path, labels=path / "about.csv")


def test_one_table_of_feature_counts_has_its_genes_in_rows(tmp_path):
    text = "# Program\nGeneid Chr Start End Strand Length a.bam b.bam\ng1 1 5 8 + 4 3 6\ng2 X 5 8 - 4 0 2\n"
    (tmp_path / "a.txt").write_text(text.replace(" ", "\t"))
    assert read_table(tmp_path / "a.txt").to_dict("list") == {"g1": [3, 6], "g2": [0, 2]}


@pytest.mark.parametrize(
    "text", ["id,a,b\ng1,3,6\ng2,0,2\n__ambiguous,1,1\n__no_feature,9,9\n", "a,b,gene\n3,6,g1\n0,2,g2\n"]
)
def test_merged_counts_keep_every_sample(tmp_path, text):
    (tmp_path / "a.csv").write_text(text)
    table = read_table(tmp_path / "a.csv", genes_in_rows="gene" in text)
    assert table.to_dict("list") == {"g1": [3, 6], "g2": [0, 2]}


def test_pasilla_keeps_its_first_row_and_loses_its_counters(shared_data):
    path = shared_data / "raw" / "pasilla_treated1fb.txt.gz"
    table, rows = read_table(path, normalise=False), pd.read_csv(path, sep="\t", header=None)[:-4]
    assert list(table) == rows[0].tolist()
    np.testing.assert_array_equal(table, [rows[1]])
