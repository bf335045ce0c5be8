"""Work that the passes put in a cheaper form, against NumPy on both sides of each threshold."""

import numpy as np
import pytest

import lazytensor as lt
from tests.export.harness import exported
from tests.standard.test_sorting import sample
from tests.standard.test_sorting_kernels import assert_same_bits, kinds_of_rows

SLOW = pytest.mark.slow


def each_dtype(quick, slow):
    return pytest.mark.parametrize(
        "dtype", [*quick.split(), *[pytest.param(x, marks=SLOW) for x in slow.split()]]
    )


def calls(function, name, *arguments):
    return any(f"lt_{name}" in kernel.source for kernel in lt.jit(function).program(*arguments).kernels)


def few_places(x):
    length, middle = x.shape[-1], x.shape[-1] // 2
    ordered, order = np.sort(x, stable=True), np.argsort(x, stable=True)
    columns = np.sort(x.T[::-1], 0, stable=True)
    picked = [
        ordered[:, :3],
        ordered[:, ::-1][:, 1:9:2],
        ordered[:, [middle, -1, length // 3]],
        columns[middle],
    ]
    return [*picked, order[:, middle : middle + 5], np.argsort(x[:, 1:], stable=True)[:, -4:]]


@each_dtype("float64", "bool int8 float32 uint32 int64")
def test_a_few_places_of_a_sort_are_selected(dtype):
    compiled = lt.jit(few_places)
    for length in (256, 257, 3000, 40_001):
        x = kinds_of_rows(dtype, length)
        assert_same_bits(compiled(x), few_places(x))


@pytest.mark.parametrize(
    ("function", "selects"),
    [
        (np.median, True),
        (lambda x: np.percentile(x, [5, 95], axis=1), True),
        (lambda x: np.argpartition(-x, 5)[:, :5], True),
        (lambda x: np.sort(x)[:, :600], False),
        (lambda x: np.sort(x)[1], False),
        (lambda x: np.sort(x)[[0, 1]], False),
        (lambda x: np.sort(x).reshape(1000, 2)[:, 0], False),
        (lambda x: np.sort(x)[:, :1] + np.sort(x).sum(), False),
    ],
)
def test_what_is_selected(function, selects):
    x = np.random.default_rng(0).permutation(2000).reshape(2, 1000).astype(float)
    source = "".join(
        kernel.source.rpartition("void kernel_")[2] for kernel in lt.jit(function).program(x).kernels
    )
    assert ("sort_places" in source) == selects
    np.testing.assert_array_equal(np.sort(lt.jit(function)(x), None), np.sort(function(x), None))


def divisions(a, b):
    constants = [7, np.iinfo(a.dtype).max, *([-10] if a.dtype.kind == "i" else [])]
    return [part for divisor in (b, *constants) for part in (a // divisor, a % divisor)]


def divisors_and_dividends(dtype):
    limits, wide = np.iinfo(dtype), sample(dtype, 1000)
    near_powers = [
        sign * (1 << n) + by for n in (1, 15, 31, 32, 62, 63) for sign in (1, -1) for by in (-1, 0, 1)
    ]
    for divisor in {0, 7, 1000, limits.max, limits.min, *wide[:9].tolist(), *near_powers}:
        if limits.min <= divisor <= limits.max:
            b = np.array(divisor, dtype)
            multiples = wide // b * b
            yield np.concatenate([wide, wide >> 20, multiples, multiples - 1, multiples + 1]), b


@each_dtype("int64 uint32", "int32 uint64")
def test_division_by_one_divisor(dtype):
    compiled = lt.jit(divisions)
    with np.errstate(all="ignore"):
        for a, b in divisors_and_dividends(dtype):
            assert_same_bits(compiled(a, b), divisions(a, b))
    assert calls(divisions, "floor_divide_by_inverse", a, b)
    assert not calls(divisions, "floor_divide_by_inverse", a[:512], b)


def positions_of_extremes(x):
    return [x.argmax(1), x.argmin(1), x[1].argmax()[None]]


@each_dtype("bool float64", "int8 uint16 float32 int64")
def test_the_first_extreme_of_long_and_short_rows(dtype):
    compiled, block = lt.jit(positions_of_extremes), 4096 // np.dtype(dtype).itemsize
    for length in (70, 1000, 32 * block - 1, 32 * block, 33 * block + 5):
        x = np.zeros((6, length), dtype)
        x[0] = sample(dtype, length)
        x[1, -1] = x[2, length // 2 :] = x[3, 1:] = x[4, :-1] = 1
        assert_same_bits(compiled(x), positions_of_extremes(x))


def counts(mask):
    return [np.count_nonzero(mask, 1), (~mask).sum(keepdims=True), mask.any(1), mask.all(1)]


def test_counting_bools():
    compiled = lt.jit(counts)
    for length in (511, 512, 65_535, 65_536, 100_001):
        mask = np.ones((4, length), bool)
        mask[0], mask[1, :-1], mask[2, -1] = sample(bool, length), False, False
        assert_same_bits(compiled(mask), counts(mask))


@SLOW
def test_exported(tmp_path):
    def run(x, a, b, mask):
        return [*few_places(x), *divisions(a, b), *counts(mask), *positions_of_extremes(mask)]

    arguments = (
        kinds_of_rows("float64", 3000),
        sample("int64", 3000),
        np.int64(-37),
        sample(bool, (2, 140_000)),
    )
    with np.errstate(all="ignore"):
        assert_same_bits(exported(run, arguments, tmp_path)(*arguments), run(*arguments))


def test_many_pieces_share_their_kernels():
    def run(x):
        return np.block([[x * (20 * i + j + 0.1) for j in range(20)] for i in range(20)])

    x = np.arange(16.0).reshape(4, 4)
    np.testing.assert_array_equal(lt.jit(run)(x), run(x))
    assert sum(len(kernel.source) > 10_000 for kernel in lt.jit(run).program(x).kernels) <= 2


@pytest.mark.parametrize("ufunc", [np.maximum, np.minimum])
def test_running_extremes_have_the_slopes_of_their_steps(ufunc):
    def by_steps(x):
        rows = [x[:, 0]]
        for k in range(1, x.shape[1]):
            rows.append(ufunc(rows[-1], x[:, k]))
        return np.stack(rows, 1)

    x = np.array([[0.0, 0, 1, 1, 1, -2, 3], [-np.inf, 5, 4, 5, -1, -1, np.inf]])

    def at_once(x):
        return ufunc.accumulate(x, 1)

    direction = np.arange(14.0).reshape(2, 7) ** 2
    np.testing.assert_array_equal(lt.jacobian(at_once)(x), lt.jacobian(by_steps)(x))
    np.testing.assert_array_equal(*[lt.jvp(f, (x,), (direction,))[1] for f in (at_once, by_steps)])


def test_one_matrix_by_a_stack_of_vectors_is_one_product():
    def run(x, w):
        rows = [x[:, :1] @ w, x @ w, x.transpose(1, 0, 2)[..., None, :] @ w[None]]
        return [*rows, w.T @ x[..., None], w.T @ x.mT]

    rng = np.random.default_rng(0)
    x, w = rng.integers(-9, 9, (40, 3, 20)).astype(float), rng.integers(-9, 9, (20, 24)).astype(float)
    for found, wanted in zip(lt.jit(run)(x, w), run(x, w), strict=True):
        np.testing.assert_array_equal(found, wanted, strict=True)
    assert calls(lambda x, w: x[:, :1] @ w, "f64_matmul *)", x, w)
