import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lazytensor as lt
from lazytensor.schedule.index import Division, Index, Var, dense_strides, reshaped

VARS = [Var("axis", 0, 0, 5), Var("axis", 1, 2, 9), Var("axis", 2, 0, 3)]
steps = st.tuples(st.sampled_from(["+", "*", "//", "%", "var"]), st.integers(-12, 24), st.integers(0, 2))


def value_at(index, point):
    return index.substituted(lambda var: Index.of(point[var.number])).constant


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(steps, max_size=7))
def test_simplification_keeps_values_and_bounds(program):
    points = list(itertools.product(*[range(var.low, var.high + 1) for var in VARS]))
    columns = np.array(points).T
    index, expected = Index.of(VARS[0]), columns[0]
    for operation, number, which in program:
        divisor = abs(number) + 1
        if operation == "var":
            index, expected = index + Index.of(VARS[which]) * number, expected + columns[which] * number
        elif operation == "+":
            index, expected = index + number, expected + number
        elif operation == "*":
            index, expected = index * number, expected * number
        elif operation == "//":
            index, expected = index // divisor, expected // divisor
        else:
            index, expected = index % divisor, expected % divisor
    for form in (index, index.recombined()):
        assert [value_at(form, point) for point in points] == expected.tolist()
        assert form.low <= expected.min() and expected.max() <= form.high
        assert all(atom.dividend.low >= 0 for atom in form.atoms() if isinstance(atom, Division))


def test_a_reshape_of_contiguous_memory_needs_no_division():
    shape, into = (10, 6, 7), (3, 5, 14, 2)
    position = tuple(Index.of(Var("axis", axis, 0, size - 1)) for axis, size in enumerate(shape))
    offset = Index.dot(reshaped(position, shape, into), dense_strides(into)).recombined()
    assert offset == Index.dot(position, dense_strides(shape))


@pytest.mark.parametrize(
    "step",
    [
        lambda p: p[p],
        lambda p: p[p][p],
        lambda p: p[p[::-1]],
        lambda p: np.take_along_axis(p, (p + 1) % len(p), 0),
        lambda p: np.concatenate([p, p])[p],
    ],
)
def test_lookups_by_lookups_stay_short(step):
    def jump(p):
        for _ in range(12):
            p = step(p)
        return p

    p = np.random.default_rng(0).permutation(1000)
    program = lt.jit(jump).program(p)
    assert np.array_equal(program(p), jump(p))
    assert sum(kernel.source.count("launch->reject") for kernel in program.kernels) < 200
