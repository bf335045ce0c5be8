"""A write in or through another library's object happens, or raises. So does a read of one that changes."""

import itertools

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import ndimage, sparse
from scipy.linalg import blas

import lazytensor as lt

REFUSALS = lt.LazyTensorError, TypeError
TABLE = pd.DataFrame({"group": [0, 1, 1], "amount": [1.0, 2.0, 3.0]})


@pytest.mark.parametrize(
    "write",
    [
        lambda out: np.add.at(out, TABLE["group"], TABLE["amount"]),
        lambda out: np.copyto(out, TABLE["amount"]),
        lambda out: np.add(np.ma.ones(3), out, out=out),
        lambda out: ndimage.uniform_filter1d(TABLE["amount"], 2, -1, out),
    ],
)
def test_a_write_to_an_array_beside_such_an_operand_is_refused(write):
    def local(x):
        write(out := np.zeros(3))
        return x * out

    outer = np.zeros(3)
    for function in (local, lambda x: write(outer)):
        with pytest.raises(REFUSALS, match="plain numbers first"):
            lt.jit(function)(1.0)
    assert not outer.any()


@pytest.mark.parametrize(
    "whole", [np.ma.ones(3), xr.DataArray(np.ones(3)), TABLE["amount"].copy().array], ids=type
)
def test_a_write_through_a_view_of_an_outer_one_is_refused(whole):
    def adds(x):
        part = whole[:2]
        part += 1

    def assigns(x):
        for _ in range(11):
            whole[:2][0] += 1

    before = np.array(whole)
    for function in (assigns, *[adds] * hasattr(whole, "__iadd__")):
        with pytest.raises(REFUSALS, match="cannot change this"):
            lt.jit(function)(1.0)
    assert np.array_equal(whole, before)


@pytest.mark.parametrize("make", [TABLE.copy, lambda: sparse.eye_array(2).tocsr()])
def test_another_name_does_not_miss_an_operator_in_place(make):
    def halve(part):
        part /= 2

    def f(x):
        halve(made := make())
        return x * made.sum().sum()

    with pytest.raises(lt.LazyTensorError, match="Use the result of that line"):
        lt.jit(f)(1.0)


@pytest.mark.parametrize("at", [0, 1])
@pytest.mark.parametrize("outer", [np.ma.ones(3), xr.DataArray(np.ones(3))], ids=type)
def test_nor_does_a_view(outer, at):
    def f(x):
        pair = [own := outer.copy(), own[:2]]
        pair[at] += 1
        return x * float(pair[1 - at].sum())

    with pytest.raises(lt.LazyTensorError, match=r"a = a \+ b"):
        lt.jit(f)(1.0)


def test_a_table_of_the_functions_own_can_be_updated(agrees):
    def f(x):
        own = TABLE.copy()
        own["amount"] *= 2
        own += 1
        return x * own["amount"].sum()

    agrees(f, (1.0,), (2.0,))


def test_a_call_in_a_branch_that_was_not_tried_cannot_lose_its_write():
    def f(x):
        w = np.ones(2)
        if x > 1:
            w = np.ones(2)
            blas.dscal(2.0, w)
        return w

    compiled = lt.jit(f)
    compiled(0.0)
    with pytest.raises(lt.LazyTensorError, match="wrote to an array"):
        compiled(2.0)


def test_what_an_array_of_objects_holds_is_read_at_each_call(same_story):
    def scenario(jit):
        ragged = np.array([[1.0], [1.0, 1.0]], object)
        record = np.array([(np.ones(2),)], [("k", object)])
        names = np.array(["a" * 40], np.dtypes.StringDType())
        f = jit(lambda x: (x * np.concatenate(ragged).sum(), x * record["k"][0].sum(), names[0]))
        seen = [f(1.0)]
        for k in (2, 3):
            ragged[1][0] = record["k"][0][0] = 10.0 * k
            names[0] = str(k) * 40
            seen.append(f(1.0))
        return seen

    same_story(scenario)


def test_both_sides_of_a_branch_read_one_file_in_order(same_story, tmp_path):
    np.savetxt(path := tmp_path / "rows.txt", [10, 20, 30, 40, 50])

    def scenario(jit):
        with open(path) as file:

            def update(x):
                if x > 1:
                    return x + np.loadtxt(file, max_rows=1)
                return x - np.loadtxt(file, max_rows=1)

            return list(map(jit(update), (0.0, 5.0, 0.0, 5.0))), file.readline()

    same_story(scenario)


def test_a_function_with_no_source_does_not_repeat_its_effects():
    scope = {"total": np.ones(2), "ids": itertools.count()}
    exec("def step(x):\n    total[0] += 1\n    return x + next(ids)", scope)
    with pytest.raises(lt.LazyTensorError, match="Put the function in a file"):
        lt.jit(scope["step"])(0.0)


def test_a_graph_that_the_function_makes_is_initialised(agrees):
    def f(x):
        graph = nx.Graph()
        graph.add_edge(0, 1)
        return x * len(graph)

    agrees(f, (1.0,), (2.0,))


@pytest.mark.parametrize("is_bound", [False, True])
def test_a_callback_of_pandas_writes_as_often_as_in_python(same_story, is_bound):
    def scenario(jit):
        seen, counts = [], {"calls": 0}

        def note(amount):
            counts["calls"] += 1
            return amount

        def f(x):
            for _ in range(12):
                x = x + TABLE["amount"].apply(seen.append if is_bound else note).size
            if x > 100:
                x = x + TABLE["amount"].apply(note).sum()
            return x

        return list(map(jit(f), (1.0, 2.0, 99.0))), seen, counts

    same_story(scenario)


@pytest.mark.parametrize("with_out", [False, True])
def test_a_callback_may_write_by_an_operator_or_out(same_story, with_out):
    def scenario(jit):
        total = np.zeros(1)

        def by_operator(amount):
            own = total
            own += amount
            return amount

        def by_out(amount):
            return np.add(total, amount, out=total)[0]

        callback = by_out if with_out else by_operator

        def f(x):
            for _ in range(12):
                x = x + TABLE["amount"].apply(callback).size
            return x

        return list(map(jit(f), (1.0, 2.0))), total

    same_story(scenario)


def test_a_method_of_a_class_with_arithmetic_runs_at_each_step(same_story):
    class Cursor(np.lib.mixins.NDArrayOperatorsMixin):
        at = 0

        def __array_ufunc__(self, *args, **kwargs):
            return NotImplemented

        def move(self):
            self.at += 1

        def read(self):
            self.move()
            return float(self.at)

    def scenario(jit):
        cursor = Cursor()

        def f(x):
            for _ in range(15):
                x = x + cursor.read()
            return x

        return list(map(jit(f), (1.0, 2.0))), cursor.at

    same_story(scenario)
