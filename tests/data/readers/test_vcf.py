"""Genotypes from VCF files."""

import gzip

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from bayesieve.data.errors import InputError
from bayesieve.data.inputs import check_table
from bayesieve.data.readers.reader import read_table

pytest.importorskip("cyvcf2")

HEADER = "##fileformat=VCFv4.2\n#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT a b c\n"
SITE = "1 5 rs1 A G . . . GT 0/0 0|1 1/1\n"
CALLS = st.lists(st.sampled_from(".012"), min_size=1, max_size=3)


@pytest.fixture
def read(tmp_path):
    def write_and_read(rows, name="a.vcf", **options):
        text = (HEADER + rows).replace(" ", "\t").encode()
        (tmp_path / name).write_bytes(gzip.compress(text) if name.endswith("gz") else text)
        return read_table(tmp_path / name, **options)

    return write_and_read


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(CALLS, min_size=3, max_size=3))
def test_each_alternate_allele_is_counted_and_an_incomplete_call_is_missing(read, calls):
    table = read(f"1 5 . A G,T . . . GT {' '.join(map('/'.join, calls))}\n")
    counts = [[np.nan if "." in x else x.count(k) * (1 + (len(x) == 1)) for k in "12"] for x in calls]
    assert list(table) == ["1:5_G", "1:5_T"]
    np.testing.assert_array_equal(table, counts)


@pytest.mark.parametrize(
    ("rows", "name"),
    [(SITE, "a.vcf.gz"), (SITE, "a.txt"), (SITE[:-1], "a.vcf"), (SITE[:-1] + "\r\n\n", "a.vcf")],
)
def test_compression_a_suffix_and_line_ends_change_nothing(read, rows, name):
    assert read(rows, name).to_dict() == {"rs1": {"a": 0, "b": 1, "c": 2}}


@pytest.mark.parametrize("name", ["a.vcf", "a.vcf.gz"])
@pytest.mark.parametrize(
    "last",
    [
        "1 6 . A G . . . GT 0/0 0/1",
        "1 6 . A G . . . GT 0/0 0/1 0/",
        "1 6 . A G . . . GT 0/0 0/1 0",
        "1 6 . A G . . . GT 0/0 0/1 1-Jan\n",
        "1 6 . A G . . . GT 0/0 0/1 0/2\n",
        '1 6 . A "G,T" . . . GT 0/0 0/1 0/2\n',
        "1 6 . A G . . . DS 0.1 1 2\n",
        "1 6 . A",
        "1 6.0 . A G . . . GT 0/0 0/1 0/1\n",
        "1 1.4E+04 . A G . . . GT 0/0 0/1 0/1\n",
        "1 6 . A G . . . GT 0/0 0/1 0/1 1/1\n",
    ],
)
def test_a_cut_off_or_malformed_site_is_named_by_file_and_row(read, last, name):
    with pytest.raises(InputError, match=f"{name}: Row 4 "):
        read(SITE + last, name)


def test_a_compressed_file_that_is_cut_short_is_refused(tmp_path):
    rows = "".join(SITE.replace(" 5 rs1", f" {place} .") for place in range(1, 20_000))
    (tmp_path / "a.vcf.gz").write_bytes(gzip.compress((HEADER + rows).replace(" ", "\t").encode())[:-999])
    with pytest.raises(InputError, match=r"a\.vcf\.gz: .*cut short"):
        read_table(tmp_path / "a.vcf.gz")


def test_new_genotypes_follow_the_alleles_of_the_fit(read):
    fitted = check_table(read(SITE + "1 6 . C G,T . . . GT 0/1 1/2 2/2\n"))
    new = read("1 5 rs1 G A . . . GT 1/1 0/1 0/0\n1 6 . C T,A,G . . . GT 0/3 1/3 1/1\n")
    np.testing.assert_array_equal(fitted.match(new), fitted.values)


def test_the_example_of_the_specification_is_read_site_by_site(shared_data):
    table = read_table(shared_data / "raw" / "sequence.vcf")
    assert table.variables["site"].nunique() == 5
    assert table.to_numpy().T.tolist() == [
        [0, 1, 2],
        [0, 1, 0],
        [1, 1, 0],
        [1, 1, 2],
        [0] * 3,
        [1, 0, 2],
        [0, 1, 0],
    ]
