import numpy as np
import pytest

from bayesieve.data.errors import InputError
from bayesieve.data.readers.kinship import read_kinship

NAMES = ["a", "b", "007"]
EXPECTED = np.array([[1, 0.5, 0], [0.5, 1, 0.25], [0, 0.25, 1]])


@pytest.fixture
def read(tmp_path):
    def of(text, rows=NAMES, columns=NAMES):
        (path := tmp_path / "kin.txt").write_text(text.replace("/", "\n"))
        return read_kinship(path, rows, columns)

    return of


@pytest.mark.parametrize(
    "text",
    [
        ",b,a,x,007/b,1,0.5,0,0.25/a,0.5,1,0,0/x,0,0,1,0/007,0.25,0,0,1",
        "a b 007/a 1 0.5 0/b 0.5 1 0.25/007 0 0.25 1",
        "id,a,b,007/a,1,,/b,0.5,1,/007,0,0.25,1",
        "id1,id2,value/a,a,1/a,b,0.5/b,a,0.5/b,b,1/007,b,0.25/007,007,1/x,a,0.5",
        "b\ta\t0.5/b\t007\t0.25",
    ],
)
def test_every_layout_gives_the_same_matrix(read, text):
    np.testing.assert_array_equal(read(text).matrix, EXPECTED)
    np.testing.assert_array_equal(read(text, ["007"], ["b", "a"]).matrix, [[0.25, 0]])


def test_a_sample_that_is_not_listed_is_unrelated(read):
    found = read("a,b,0.5")
    assert found.unlisted == ["007"] and not found.has_diagonal and found.matrix[2].tolist() == [0, 0, 1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "names none"),
        ("x,y,0.5", "names none"),
        ("1,0,0,0/0,1,0,0/0,0,1,0/0,0,0,1", "names none"),
        ("a,b,0.5/b,a,0.25", "two different values"),
        (",a,b,007/a,1,0.5,0/b,0.1,1,0/007,0,0,1", "two different values"),
        ("a,b,0.5/b,007,sibs", "'sibs'"),
        ("a,b,0.5/b,007,inf", "'inf'"),
        ("a,b,0.5/b,007", "Row 2 has 2 cells"),
        ("a,a,1/b,b,1/a,007,0.5", "but not '007'"),
    ],
)
def test_a_mistake_is_named(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)
