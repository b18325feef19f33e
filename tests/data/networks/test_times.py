import pandas as pd
import pytest

from bayesieve.data.errors import InputError
from bayesieve.data.networks.times import read_times


def read(*labels):
    return read_times(pd.Series(labels), range(len(labels))).tolist()


@pytest.mark.parametrize(
    ("labels", "times"),
    [
        (["0", "1h", "2h"], [0, 1, 2]),
        ([0, "1 h", "2 Hours"], [0, 1, 2]),
        (["1 h", "0 min", "30 min", "1d"], [60, 0, 30, 1440]),
        (["Day0", "Day10", "day 2"], [0, 10, 2]),
        (["Day-1", "Day0", "Day1", "Week1"], [-1, 0, 1, 7]),
        (["t-1", "t-2", "t-10"], [1, 2, 10]),
        (["-2h", "-1h", "-.5h"], [-2, -1, -0.5]),
        (["T_0h", "T_30min"], [0, 30]),
        (["0", "6 hpf", "12hpf"], [0, 6, 12]),
        (["E9.5", "E10.5"], [9.5, 10.5]),
        (["0:30", "1:00", "10:00"], [30, 60, 600]),
    ],
)
def test_labels_are_read_as_times(labels, times):
    assert read(*labels) == pytest.approx(times)


@pytest.mark.parametrize(
    "labels",
    [
        ["0", "1h", "2h", "3"],
        ["0", "1h", "2h", "control"],
        ["E10", "E12", "E14", "P1"],
        ["1h", "2h", "3h", "30m"],
        ["1h", "2h", "3h", "3h30"],
        ["pre 1h", "pre 2h", "pre 3h", "post 1h"],
        [0, 1, 2, float("inf")],
    ],
)
def test_the_time_that_does_not_fit_is_the_one_named(labels):
    with pytest.raises(InputError, match="row 3 "):
        read(*labels)
