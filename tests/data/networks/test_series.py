import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bayesieve.data.errors import DataWarning, InputError
from bayesieve.data.networks.series import check_network

TABLE = pd.DataFrame(
    {
        "u": [0, 1, 1, 0, 0, 1, 1],
        "v": [0, 0, 1, 1, 1, 0, 0],
        "run": list("aaaabbc"),
        "t": [0, 1, 2, 3, 0, 1, 0],
    }
)


def steps(times):
    design = check_network(np.arange(len(times)) % 2, time=times)[1]
    return [(times[before], times[after]) for before, after in zip(design.before, design.after, strict=True)]


@given(st.permutations(range(7)))
def test_uneven_series_give_the_same_transitions_in_any_order(order):
    columns, design = check_network(TABLE.iloc[order], "run", "t")
    assert columns.names == ["u", "v"]
    assert np.array(order)[[design.before, design.after]].T.tolist() == [[0, 1], [1, 2], [2, 3], [4, 5]]


def test_pandas_annotations_are_paired_by_index():
    design = check_network(TABLE[["u", "v"]], TABLE["run"][::-1], TABLE["t"][::-1])[1]
    assert design.after.tolist() == [1, 2, 3, 5]


def test_a_skipped_time_makes_no_neighbours():
    with pytest.warns(DataWarning, match="1 to 3"):
        assert steps([0, 1, 3, 4]) == [(0, 1), (3, 4)]


def test_a_schedule_without_a_usual_step_is_kept_and_reported():
    with pytest.warns(DataWarning, match="uneven, from 5 to 120"):
        assert len(steps([0, 5, 15, 30, 60, 120, 240])) == 6


@pytest.mark.parametrize(
    "intervened",
    [
        {"b": "u", "c": ["u", "v"]},
        [None, "", np.nan, None, "u", "u", "u; v"],
        [[], [], [], [], ["u"], ["u"], ["v", "u"]],
        pd.DataFrame({"v": [0] * 6 + [1], "u": [0] * 4 + [1] * 3}),
    ],
)
def test_interventions_may_come_in_any_form(intervened):
    held = check_network(TABLE, "run", "t", intervened)[1].held
    assert np.argwhere(held).tolist() == [[4, 0], [5, 0], [6, 0], [6, 1]]


@pytest.mark.parametrize(
    ("table", "settings", "message"),
    [
        (TABLE[6:], {}, "no transition"),
        (TABLE.assign(t=[0, 1, 1, 3, 0, 1, 0]), {}, "Time 1 occurs twice in series 'a'"),
        (TABLE.assign(t=[0, 1, None, 3, 0, 1, 0]), {}, "time is missing in row 2"),
        (TABLE.assign(t=[0, 1, "2h", 3, 0, 1, 0]), {}, "row 2 is '2h'"),
        (TABLE.drop(columns="run"), {}, "no column 'run'"),
        (TABLE, {"intervened": {"z": "u"}}, "no series 'z'"),
        (TABLE, {"intervened": ["w"] * 7}, "no column 'w'"),
    ],
)
def test_what_is_wrong_is_named(table, settings, message):
    with pytest.raises(InputError, match=message):
        check_network(table, "run", "t", **settings)


def test_dates_written_as_text_order_the_rows():
    dates = ["2024-03-15", "2024-03-01", "2024-03-08"]
    design = check_network(pd.DataFrame({"a": [0, 1, 0], "b": [1, 1, 0]}), time=dates)[1]
    assert (design.before.tolist(), design.after.tolist()) == ([1, 2], [2, 0])


def test_columns_called_series_and_time_are_no_nodes():
    table = pd.DataFrame(
        {"a": [0, 1, 0, 1], "Time": ["Day2", "Day1", "Day1", "Day2"], "series": list("uuvv")}
    )
    for settings in ({}, {"series": table["series"]}, {"time": "Time"}):
        columns, design = check_network(table, **settings)
        assert (columns.names, design.before.tolist(), design.after.tolist()) == (["a"], [1, 2], [0, 3])
