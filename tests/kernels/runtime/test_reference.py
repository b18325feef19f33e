import gc
import sys
from collections import namedtuple
from typing import NamedTuple

import numba
import numpy as np
import pytest

from bayesieve.kernels.runtime.compiled import by_address, inner_kernel, kernel


class Plain(NamedTuple):
    flag: bool
    pair: tuple


@by_address
class Leaf(NamedTuple):
    values: np.ndarray
    plain: Plain


@by_address
class Tree(NamedTuple):
    small: np.int8
    leaves: tuple
    total: np.ndarray


@inner_kernel
def weighed(leaf):
    leaf.values[0, 1] += 0.25
    return leaf.values[1, 0] * (leaf.plain.pair[0] if leaf.plain.flag else leaf.plain.pair[1])


@kernel
def add_up(tree):
    for leaf in tree.leaves:
        tree.total[0] += tree.small * weighed(leaf)


def new_tree(shift):
    tables = shift + np.arange(24.0).reshape(2, 3, 4)
    leaves = [
        Leaf(table.T[::2], Plain(bool(place), (np.float32(0.5), np.float32(4))))
        for place, table in enumerate(tables)
    ]
    return Tree(np.int8(3), tuple(leaves), np.zeros(1))


@pytest.mark.parametrize("shift", [0, 100])
def test_a_kernel_reads_and_writes_through_nested_fields_of_any_layout(shift):
    add_up(tree := new_tree(shift))
    assert tree.total[0] == pytest.approx(3 * (4 * (shift + 2) + 0.5 * (shift + 14)))
    for place, leaf in enumerate(tree.leaves):
        assert leaf.values[0, 1] == pytest.approx(shift + 12 * place + 4 + 0.25)


@pytest.mark.parametrize("function", [add_up, numba.njit(add_up.py_func)], ids=["kernel", "plain"])
def test_a_call_leaves_the_fields_reference_counts_as_they_were(function):
    function(tree := new_tree(0))
    gc.collect()
    held = [tree.total, tree.leaves[0].values, tree.leaves[0]]
    before = list(map(sys.getrefcount, held))
    function(tree)
    assert list(map(sys.getrefcount, held)) == before


def test_other_field_types_or_another_order_make_another_type():
    reordered = by_address(NamedTuple("Tree", [("total", object), ("leaves", tuple), ("small", int)]))
    tree = new_tree(0)
    renamed = namedtuple("Plain", ["pair", "flag"])
    leaves = tuple(leaf._replace(plain=renamed(*leaf.plain)) for leaf in tree.leaves)
    others = [
        tree._replace(total=np.zeros(1, np.float32)),
        reordered(**tree._asdict()),
        tree._replace(leaves=leaves),
    ]
    assert numba.typeof(tree) == numba.typeof(new_tree(1))
    assert len({numba.typeof(each) for each in (tree, *others)}) == 4


def test_an_inner_kernel_refuses_a_call_from_python():
    with pytest.raises(KeyError, match="weighed is for kernels"):
        weighed(new_tree(0).leaves[0])
