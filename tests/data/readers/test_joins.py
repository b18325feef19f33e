"""Which column of a file of labels is joined on, and which spellings of a name are the same sample."""

import numpy as np
import pandas as pd
import pytest

from bayesieve.data.errors import InputError
from bayesieve.data.readers.reader import read_table

IDS = np.arange(1, 41)
ORDER = np.random.default_rng(0).permutation(40)
SHEET = pd.DataFrame({"sample": IDS, "y": np.where(IDS <= 20, "case", "control")})
SHUFFLED = SHEET.iloc[ORDER].set_axis(IDS)


@pytest.fixture
def join(tmp_path):
    def joined(sheet, ids=IDS, row_numbers=False, **options):
        table = pd.DataFrame({"sample": ids, "g": np.linspace(0, 1, len(ids))}, IDS[: len(ids)])
        table.to_csv(tmp_path / "table.csv", index=row_numbers)
        (tmp_path / "sheet.csv").write_text(sheet if isinstance(sheet, str) else sheet.to_csv(index=False))
        return read_table(tmp_path / "table.csv", labels=tmp_path / "sheet.csv", **{"target": "y"} | options)

    return joined


@pytest.mark.parametrize("row_numbers", [False, True])
@pytest.mark.parametrize(
    "sheet",
    [
        SHUFFLED.to_csv(),
        SHUFFLED.to_csv(sep=" ", index_label=False),
        SHUFFLED.to_csv(index_label="run_order"),
        SHUFFLED.to_csv(index_label="Index"),
        SHEET.set_axis(IDS[ORDER]).to_csv(),
        SHUFFLED.assign(age=IDS)[["age", "y", "sample"]],
        SHUFFLED.assign(**{f"x{j}": IDS for j in range(9)}).iloc[:, ::-1],
        SHUFFLED.rename(columns={"sample": "mouse"}),
        SHUFFLED.rename(columns={"sample": "patient_id"}).assign(age=IDS).to_csv(),
        SHUFFLED.assign(run_id=IDS).iloc[:, ::-1],
    ],
    ids=[
        "write.csv",
        "write.table",
        "run order",
        "index",
        "sorted",
        "age",
        "last",
        "alone",
        "patient",
        "run",
    ],
)
def test_numbered_samples_are_joined_on_their_id_and_the_summary_names_it(join, sheet, row_numbers):
    table = join(sheet, IDS[::-1], row_numbers)
    assert table.outcome.tolist() == SHEET["y"].tolist()[::-1]
    assert "to the table's 'sample'" in table.summary()


@pytest.mark.parametrize(
    ("sheet", "message"),
    [
        (SHUFFLED.rename(columns={"sample": "mouse"}).to_csv(), "'row name', 'mouse' fit"),
        (SHUFFLED.assign(mouse_id=SHUFFLED["sample"], cage_id=IDS).drop(columns="sample"), "fit"),
        (SHUFFLED.assign(id=IDS).rename(columns={"sample": "mouse_id"}), "'mouse_id', 'id' fit"),
    ],
    ids=["unnamed", "two ids", "numbered id"],
)
def test_numbers_that_merely_fit_are_refused_until_the_column_is_named(join, sheet, message):
    with pytest.raises(InputError, match=f"{message}.*--join"):
        join(sheet)
    table = join(sheet, join="mouse" if isinstance(sheet, str) else "mouse_id")
    assert table.outcome.tolist() == SHEET["y"].tolist()


def test_row_numbers_in_the_thousands_are_no_names_either(join):
    ids = np.arange(1500, 0, -1)
    sheet = pd.DataFrame({"mouse_id": ids, "y": ids % 2}, ids[::-1])
    assert join(sheet.to_csv(), ids[:40]).outcome.tolist() == [0, 1] * 20


def test_two_columns_of_names_that_disagree_are_refused(join):
    with pytest.raises(InputError, match="Both 'left' and 'right'"):
        join("left,right,y\ns1,s2,a\ns2,s1,b\ns3,s4,a\ns4,s3,b\n", ["s1", "s2", "s3", "s4"])


def test_row_numbers_do_not_stand_in_for_names_that_differ(join):
    with pytest.raises(InputError, match="may be chance"):
        join(SHUFFLED.assign(sample=[f"GSM{i}" for i in range(700, 740)]).to_csv())


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("TCGA-XX-{:04}-01A", "TCGA-XX-{:04}"),
        ("TCGA.XX.{:04}", "TCGA-XX-{:04}-01"),
        ("aln/s{}.sorted.bam", "s{}"),
        ("star/s{}Aligned.sortedByCoord.out.bam", "S{}"),
        ("GSM{}_liver.CEL.gz", "GSM{}"),
        ("{:03}", "{}"),
        ("X{}.a", "{}-A"),
    ],
)
def test_names_that_nearly_match_are_joined(join, ours, theirs):
    sheet = SHUFFLED.assign(sample=SHUFFLED["sample"].map(theirs.format))
    assert join(sheet, [ours.format(i) for i in IDS]).outcome.tolist() == SHEET["y"].tolist()


def test_a_name_that_could_be_two_samples_is_not_joined(join):
    sheet = "id,y\nP1-01,tumour\nP1-11,normal\nP2-01,tumour\nP3-11,normal\n"
    table = join(sheet, ["P1", "P2", "P3", "P4"])
    assert table.outcome.to_dict() == {"P2": "tumour", "P3": "normal"}
    assert list(join("id,y\ns1,a\ns2,b\n", ["s1", "s1_2", "s2", "s3"]).index) == ["s1", "s2"]


def test_labels_without_a_header_keep_their_first_sample(join):
    table = join("s2,b\ns1,a\ns3,a\ns4,b\n", ["s1", "s2", "s3", "s4"], target="column 2")
    assert table.outcome.tolist() == list("abab")


def test_both_columns_can_be_named(tmp_path):
    (tmp_path / "a.csv").write_text("sample,tag,x\ns1,12,0.5\ns2,11,1.5\ns3,11,2.5\n")
    (tmp_path / "b.csv").write_text("sample,ear,y\ns1,11,u\ns2,12,v\n")
    table = read_table(tmp_path / "a.csv", labels=tmp_path / "b.csv", join="tag=ear", target="y")
    assert (list(table), table.outcome.tolist()) == (["x"], ["v", "u", "u"])


@pytest.mark.parametrize("genes", [("TP53", "MYC"), (7157, 4609)])
def test_labels_or_variables_that_name_the_other_axis_turn_the_table(tmp_path, genes):
    (tmp_path / "a.csv").write_text("gene,s1,s2,s3\n{},1.5,2,3\n{},4,5,6\n".format(*genes))
    (tmp_path / "b.csv").write_text("sample,y\ns3,u\ns2,v\ns1,v\n")
    table = read_table(tmp_path / "a.csv", labels=tmp_path / "b.csv", target="y")
    assert (list(table), table.outcome.tolist()) == (list(map(str, genes)), ["v", "v", "u"])
    assert read_table(tmp_path / "a.csv", predictors=list(table)).equals(table)
