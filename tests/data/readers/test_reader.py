"""Plain tables, saved in all the ways that people save them, and the choice of rows and columns."""

import csv
import gzip
import pickle
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bayesieve.data.errors import InputError
from bayesieve.data.readers.reader import read_table

CLEAN = """sample,TP53,TGF-β,mutated,class
007,0.25,1200.5,1,tumour
s2,-1.5,980.25,0,normal
s3,,15.5,1,tumour
s4,2.125,3000.75,0,normal
s5,0.75,41.5,1,tumour
s6,1.5,7.25,0,normal
"""
EXPECTED = pd.DataFrame(
    {
        "TP53": [0.25, -1.5, np.nan, 2.125, 0.75, 1.5],
        "TGF-β": [1200.5, 980.25, 15.5, 3000.75, 41.5, 7.25],
        "mutated": [1.0, 0.0] * 3,
    },
    index=pd.Index(["007", "s2", "s3", "s4", "s5", "s6"], name="sample"),
)
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
SAME = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",,", ",NA,").replace(",", "  "),
    "semicolons and decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("1200,5", "1.200,5"),
    "thousands commas": CLEAN.replace("1200.5", '"1,200.5"'),
    "quoted decimal commas": re.sub(r"[^;\n]+", r'"\g<0>"', EUROPEAN).replace(";", ","),
    "byte-order mark": "\ufeff" + CLEAN,
    "Windows line ends": CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "title": "Study 4\n\n" + CLEAN,
    "padded title": "Study 4,,,,\nExported,2020,by me,,\n" + CLEAN,
    "title over semicolons": "Study 4, final\n" + EUROPEAN,
    "comments": "# a, b, c, d, e\n" + CLEAN + "# end\n",
    "commented header": "#" + CLEAN.replace("sample", "sample id"),
    "empty rows": CLEAN.replace("\ns3", "\n\n,,,,\ns3") + ",,,,\n",
    "empty margins": "".join(f",{line},\n" for line in CLEAN.splitlines()),
    "trailing delimiters": CLEAN.replace("r\n", "r,\n").replace("l\n", "l,\n"),
    "units": CLEAN.replace("\n007", "\n,(log2),[pg/ml],,\n007"),
    "total": CLEAN + "Total,3.125,5245.75,3,\n",
    "repeated header": CLEAN.replace("s4,", CLEAN.splitlines()[0] + "\ns4,"),
    "padding": CLEAN.replace(",", " , "),
    "case": CLEAN.replace("41.5,1,tumour", "41.5,1,Tumour "),
    "yes and no": CLEAN.replace(",1,", ",yes,").replace(",0,", ",No,"),
    "TRUE and FALSE": CLEAN.replace(",1,", ",TRUE,").replace(",0,", ",FALSE,"),
    "typographic minus": CLEAN.replace("-1.5", "\u22121.5"),
    **{
        word: CLEAN.replace(",,", f",{word},") for word in ["NA", "n/a", "NaN", "#N/A", "null", ".", "-", "?"]
    },
}


@pytest.fixture
def read(tmp_path):
    def write_and_read(text, **options):
        text = text if isinstance(text, str) else text.to_csv(index=False)
        (tmp_path / "table.csv").write_bytes(text.encode())
        return read_table(tmp_path / "table.csv", **options)

    return write_and_read


def assert_clean(table):
    pd.testing.assert_frame_equal(pd.DataFrame(table), EXPECTED, check_names=False, check_index_type=False)
    assert table.outcome.tolist() == ["tumour", "normal"] * 3


@pytest.mark.parametrize("variant", SAME)
def test_a_table_saved_another_way_gives_the_clean_result(read, variant):
    assert_clean(read(SAME[variant], target="class"))


def test_compressed_files_and_other_encodings_are_read(tmp_path):
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(CLEAN.encode("utf-16")))
    with pytest.raises(InputError, match="--encoding"):
        read_table(tmp_path / "t.csv.gz")
    assert_clean(read_table(tmp_path / "t.csv.gz", target="class", encoding="utf-16"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("2.125", "high"), r"'high' in row 5 \(sample 's4'\), column 'TP53'"),
        (CLEAN.replace("41.5,1", "41.5,yes"), "'yes' in row 6 .* 'mutated'"),
        (CLEAN.replace("2.125", "2_1"), "'2_1' in row 5"),
        (CLEAN.replace("2.125", '"2,5"'), "'2,5' in row 5 .* --decimal"),
        (CLEAN.replace("2.125", '"2,125"'), "'2,125' .*row 5.* decimals or thousands"),
        (EUROPEAN.replace("2,125", "2.125"), "'2.125' .*row 5.* decimals or thousands"),
        (re.sub(r"(\.\d+),(\d,)", r"\1%,\2", CLEAN), "'1200.5%' in row 2"),
        (CLEAN.replace("2.125", "inf"), "row 5 .* 'TP53' is infinite"),
        (CLEAN[:-12], "Row 7 has 3 cells"),
        (CLEAN.replace("41.5,1,tumour", "41.5,1,tumour,early"), "Row 6 has 6 cells"),
        (CLEAN.replace("s5", '"s5'), "Row 6 .* stray quote"),
        (CLEAN.replace("normal", "None"), "'None' .* could be a class or a gap"),
        (CLEAN.replace("class", "Clas"), "no column 'class'. Did you mean 'Clas'"),
        (CLEAN.splitlines()[0], "no data under it"),
        ("0,1,0\n1,1,0\n", "Add a row of names"),
        ("a,class\n0,1\n1,0\n1,maybe\n", "'maybe' in row 4"),
        ("a,class\n0,1\n1,0\n1,99\n", "'99' .* could be a class or a gap"),
        (CLEAN.replace("7.25,0,normal", "7.25,0,Unknown"), "'Unknown' .* could be a class or a gap"),
        ("s1,0.5,0.25\ns2,1.5,2\n", "Add a row of names"),
        ("", "empty"),
    ],
    ids=lambda value: value[:12],
)
def test_a_doubtful_table_is_refused_with_the_place_and_the_cause(read, text, message):
    with pytest.raises(InputError, match=f"table.csv: .*{message}"):
        read(text, target="class")


def test_the_remedies_that_the_errors_offer_work(read):
    assert read("a;b\n1,250;3\n2,500;4\n", decimal=",")["a"].tolist() == [1.25, 2.5]
    assert read("a;b\n1,250;3\n2,500;4\n", decimal=".")["a"].tolist() == [1250, 2500]
    for word in ("lost", "-999", "inf"):
        assert_clean(read(CLEAN.replace(",,", f",{word},"), target="class", missing=word))
    assert list(read(CLEAN.replace("2.125", "high"), target="class", drop="TP53")) == ["TGF-β", "mutated"]
    untreated = CLEAN.replace("normal", "None")
    assert read(untreated, target="class", classes="None,tumour").outcome.tolist() == ["tumour", "None"] * 3


def test_samples_without_an_outcome_are_counted(read):
    table = read(CLEAN + "s7,1,1,1,NA\ns8,1,1,1,\n", target="class")
    assert_clean(table)
    assert "2 of 8 samples have no 'class'" in table.summary()
    assert "'NA' for 'class', which was read as missing" in table.summary()


def test_awkward_and_repeated_names_are_all_kept(read):
    table = read('TP53,NA,TP53,TP53_2,"a""b",=1+1,<script>,1\n0,1,2,3,4,5,6,7\n1,1,1,1,1,1,1,1\n')
    assert list(table) == ["TP53", "NA", "TP53_3", "TP53_2", 'a"b', "=1+1", "<script>", "1"]
    assert "'TP53_3'" in table.summary()


def test_case_is_kept_where_it_is_the_meaning(read):
    table = read("snp,strand,drug\nAA,+,none\nAa,-,DMSO\naa,+,dmso\nAA,-,DMSO\n")
    assert table.nunique().tolist() == [3, 2, 2]


@given(
    values=st.lists(st.tuples(*[st.floats(allow_infinity=False)] * 10), min_size=3, max_size=6),
    delimiter=st.sampled_from(",;\t"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    turned=st.booleans(),
)
def test_written_numbers_come_back_exactly(tmp_path_factory, values, delimiter, quoting, turned):
    frame = pd.DataFrame(values, [f"s{i}" for i in range(len(values))], [f"g{j}" for j in range(10)])
    path = tmp_path_factory.getbasetemp() / "numbers.txt"
    (frame.T if turned else frame).to_csv(path, sep=delimiter, quoting=quoting, na_rep="NA")
    table = read_table(path, genes_in_rows=turned)
    assert (list(table.index), list(table)) == (list(frame.index), list(frame))
    np.testing.assert_array_equal(table, frame)


@pytest.fixture
def study():
    """Sixty genes beside ids, annotations and a second outcome."""
    rng, n = np.random.default_rng(0), 24
    genes = pd.DataFrame(rng.lognormal(size=(n, 60)), columns=["SET", *(f"g{j}" for j in range(59))])
    about = {
        "No.": range(1, n + 1),
        "patient": [f"p{i // 2}" for i in range(n)],
        "array": [f"A{i}" for i in range(n)],
        "set": ["train", "train", "train", "test"] * 6,
        "type": ["ALL", "AML", "CML"] * 8,
        "relapse": [0, 1] * 12,
        "age": range(30, 30 + n),
    }
    return pd.concat([pd.DataFrame(about), genes], axis=1)


def test_ids_and_the_split_are_set_aside_and_named(read, study):
    table = read(study, target="type")
    assert list(table) == list(study)[5:]
    assert table.index.name == "array"
    assert all(repr(name) in table.summary() for name in list(study)[:5])
    assert pickle.loads(pickle.dumps(table)).samples["set"].tolist() == study["set"].tolist()


@pytest.mark.parametrize("place", [0, 60])
@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("mutated", [0, 1] * 12),
        ("genotype", ["wt", "ko"] * 12),
        ("treatment", ["drug", "placebo", "placebo"] * 8),
        ("class", ["statin", "fibrate", "fibrate"] * 8),
        ("dose", range(24)),
        *((name, np.linspace(0.5, 9, 24)) for name in ["Bmi1", "Set", "age", "response"]),
    ],
)
def test_a_column_that_could_be_the_answer_stays(read, study, name, cells, place):
    genes = study.iloc[:, 7:].assign(y=["a", "b"] * 12)
    genes.insert(place, name, cells)
    assert list(read(genes, target="y")) == list(genes.drop(columns="y"))


def test_a_second_name_for_the_outcome_is_set_aside(read, study):
    labelled = study.iloc[:, 7:].assign(class3=study["type"], **{"class": ["ALL", "ML", "ML"] * 8})
    for target in ("class", "class3"):
        assert list(read(labelled, target=target)) == list(study)[7:]


def test_a_small_table_loses_its_serial_numbers_and_names_its_labels(read, study):
    small = study[["g0", "g1", "type", "set"]].assign(
        **{f"x{j}": 0 for j in range(6)}, donor_id=np.arange(24) // 2
    )
    table = read(small, target="set")
    assert "donor_id" in table.samples and "donor_id" not in table
    assert "columns of labels: 'type'" in table.summary()


def test_a_measured_outcome_is_handed_on_uncut_and_a_second_one_is_named(read):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(np.c_[rng.normal(size=(20, 2)), rng.integers(0, 2, (20, 30))]).add_prefix("x")
    table = read(frame, target="x0")
    np.testing.assert_array_equal(table.outcome, frame["x0"])
    assert list(table) == list(frame)[1:]
    assert "'x0' runs from" in table.summary() and "Unlike the other variables: 'x1'." in table.summary()
    table = read(frame, target="x0", target_cut="median", drop="x1")
    assert list(table) == list(frame)[2:]
    assert table.recipe["target_cut"] == pytest.approx(frame["x0"].median())
    assert ((table.outcome == max(table.outcome)) == (frame["x0"] > frame["x0"].median())).all()


def test_a_survival_time_keeps_its_zeros_and_its_event(read):
    frame = pd.DataFrame({"days": range(20), "died": ["yes", "no"] * 10, "g": np.linspace(0, 1, 20)})
    table = read(frame, target="days", aside="died")
    assert (table.outcome.tolist(), list(table)) == (list(range(20)), ["g"])
    assert table.samples["died"].tolist() == [1, 0] * 10


@pytest.mark.parametrize("code", ["[Not Available]", "[Not Evaluated]", "[Unknown]", "not reported", "'--"])
def test_a_registry_s_code_for_missing_is_no_class_and_no_level(read, code):
    table = read(CLEAN + f"s7,1,1,1,{code}\n", target="class", positive="tumour")
    assert_clean(table)
    assert_clean(read(CLEAN.replace(",,", f",{code},"), target="class"))
    assert read(f"x,ER\n1,pos\n2,neg\n1,{code}\n2,pos\n")["ER"].isna().tolist() == [False, False, True, False]


@pytest.mark.parametrize("code", [-9, -99, -999])
def test_a_lone_negative_code_is_missing_unless_values_are_near(read, code):
    text = f"snp,y\n0,1\n{code},2\n2,{code}\n1,1\n"
    table = read(text, target="y")
    assert (table.outcome.tolist(), table["snp"].isna().tolist()) == ([1, 2, 1], [False, True, False])
    assert f"Read {code} as missing" in table.summary()
    assert read(text, missing="")["snp"][1] == code
    assert read(text + f"{code + 1},1\n")["snp"][1] == code


def test_accents_typed_in_two_ways_are_one_label(read):
    assert read("x,y\n1,b\u00e9nin\n2,be\u0301nin\n3,malin\n1,malin\n", target="y").outcome.nunique() == 2


def test_rows_classes_and_columns_can_be_chosen(read, study):
    table = read(
        study, target="type", where=["set=train", "age<50"], classes=["all", "AML"], predictors="g1?"
    )
    chosen = study.query("set == 'train' and age < 50 and type != 'CML'")
    assert (list(table.index), list(table)) == (list(chosen["array"]), [f"g{j}" for j in range(10, 20)])
    table = read(study, target="type", positive="ALL", predictors=["*", "age"], drop="g*,SET,relapse")
    assert (list(table), sorted(set(table.outcome))) == (["age"], ["(not ALL)", "ALL"])
    for options in ({"drop": "g100"}, {"where": "set=trian"}, {"target": "type", "classes": "AMLL"}):
        with pytest.raises(InputError, match="Did you mean"):
            read(study, **options)


def test_logs_allow_for_zeros_and_refuse_negatives(read):
    assert read("a,b\n1,4\n2,8\n", log=True).to_numpy().tolist() == [[0, 2], [1, 3]]
    assert read("a,b\n0,3\n1,7\n", log=True).to_numpy().tolist() == [[0, 2], [1, 3]]
    assert read("a,b\n-5,4\n2,8\n", log=True, floor=1).to_numpy().tolist() == [[0, 2], [1, 3]]
    with pytest.raises(InputError, match="'a' holds -5"):
        read("a,b\n-5,4\n2,8\n", log=True)


def test_a_table_too_large_for_the_memory_is_refused_with_the_estimate(read, monkeypatch):
    monkeypatch.setattr("bayesieve.data.memory.available_memory", lambda: 10)
    with pytest.raises(InputError, match=r"need about .* GB.* Save a part"):
        read(CLEAN)


def test_without_a_target_the_few_labels_among_numbers_are_annotations(read, study):
    table = read(study.assign(target=[0, 1] * 12))
    assert {"set", "type", "target"} < set(table.samples) and list(table) == list(study)[5:]


def test_the_target_may_be_typed_in_another_case(read):
    assert_clean(read(CLEAN.replace("class", "CLASS"), target="class"))
