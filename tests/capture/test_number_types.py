"""Numbers whose type depends on the path taken behave as Python's do on that path."""

import math

import numpy as np
import pytest

import lazytensor as lt

pytestmark = pytest.mark.filterwarnings("ignore:Bitwise inversion")
CASES = []
INPUTS = [np.linspace(-3.5, -0.5, 12), np.linspace(0.5, 3.5, 12), np.linspace(-2.5, 3.0, 12)]


@pytest.fixture(autouse=True)
def on_c(on_numpy, monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", "c")


def case(function):
    CASES.append(function)
    return function


def positive_sum(x):
    total = 0
    for v in x:
        if v > 0:
            total += v
    return total


@case
def inverted_bool(x):
    flag = float(x[0]) > 0
    return ~int(flag), ~(x[0] > 0)


@case
def bools_of_both_kinds(x):
    flag = True if x[0] > 0 else x[-1] > 0
    return int(flag + flag), int(~flag), flag is True, int(flag * flag)


@case
def bools_of_both_kinds_in_a_loop(x):
    seen = True
    for v in x:
        if v > 3.2:
            seen = v > 0
    return int(seen + True)


@case
def numpys_bool_or_an_int(x):
    v = 5 if x[0] > 0 else x[0] < 0
    return int(v + v)


@case
def a_large_constant(x):
    v = 2**53 + 1 if x[0] > 0 else x[0]
    return int(v)


@case
def an_int_that_grows(x):
    v = 3 if x[0] > 0 else 0.5
    p = 1
    for _ in range(39):
        p *= v
    return int(v**39), int(p)


@case
def a_narrow_integer(x):
    v = 200 if x[0] > 0 else np.uint8(3)
    return int(v + 100), int(v - 1)


@case
def type_tests(x):
    total, v = positive_sum(x), 1.0 if x[0] > 0 else x[0]
    return isinstance(total, int), type(2 * total + 1) is int, type(v) is float, hasattr(total, "dtype")


@case
def printing(x):
    total = positive_sum(x)
    print(total, f"{total + 1} {total:.2f} {-total!r}", "%s %g" % (total, total), round(total, 2), [total])  # noqa: UP031
    print(max(0, x[0]), min([1, x[0]]), True if x[0] > 0 else 2)
    return x[0]


@case
def the_narrower_type_at_every_step(x):
    v = 0.5
    for _ in x:
        v = 1
    print(v)
    return v


@case
def printing_many(x):
    sums = [positive_sum(x + k) for k in range(3)]
    a, b, c, d, e, f, g, h, i = *sums, *[max(0, v) for v in x[:6]]
    print(a, b, c, d, e, f, g, h, i, f"{a} {b} {c} {d} {e} {f} {g} {h} {i:>4}")
    return a + b + c + d + e + f + g + h + i


@case
def three_types_through_a_loop(x):
    v = 1
    for i in range(int(x[-1])):
        v = abs(x[0] > 0 if x[1] < 0 else i)
    print(v)
    return x[0]


@case
def given_to_numpy(x):
    total = positive_sum(x)
    filled = np.full(2, total)
    filled[0] = 1.5
    print(np.abs(total), np.sqrt(total), np.maximum(max(0, x[0]), 1))
    return filled[0] * 1.0 + x[np.abs(-1 if x[-1] > 0 else 0.5)]


@case
def types_that_unite_only_by_way_of_a_third(x):
    a, b = False, 1
    for _ in x:
        b += x.argmax()
    a += max(max(a, b), (x[1] > 0) + 0)
    for _ in range(12):
        b = min(b, a) < 2.0
    return a is True, b


@case
def an_index(x):
    k = 1 if x[-1] > 0 else 0.5
    return x[k + 1] + [1.0, 2.0][k] + x[k:].sum() + sum(x[i] for i in range(k)) + (k << 2)


@case
def an_index_that_starts_as_infinity(x):
    best = math.inf
    for i in range(len(x)):
        if x[i] > -1 and i < best:
            best = i
    return x[best]


@case
def an_array_of_its_kind(x):
    counts = np.arange(3) * (2 if x[0] > 0 else 0.5)
    counts[0] = 1.5
    return counts[0] * 1.0


@case
def division_by_pythons_zero(x):
    try:
        return 1 / positive_sum(x)
    except ZeroDivisionError:
        return -1.0


@case
def items_of_a_list(x):
    found = [v if v > 0 else 0 for v in x]
    return sum(isinstance(v, int) for v in found), np.array(found).sum() * 1.0


def outcome(function, x, capsys):
    try:
        found = function(x)
    except (IndexError, TypeError) as error:
        found = type(error)
    return found, capsys.readouterr().out


@pytest.mark.parametrize("function", CASES)
def test_as_in_python(function, capsys):
    compiled = lt.jit(function)
    for x in INPUTS:
        got, wanted = outcome(compiled, x, capsys), outcome(function, x, capsys)
        assert got[1] == wanted[1]
        if isinstance(wanted[0], tuple):
            for a, b in zip(got[0], wanted[0], strict=True):
                assert a == (pytest.approx(b, rel=1e-14) if isinstance(b, float) else b)
        else:
            assert got[0] == (
                wanted[0] if isinstance(wanted[0], type) else pytest.approx(wanted[0], rel=1e-14)
            )


def test_a_traced_int_that_no_float_holds_raises():
    compiled = lt.jit(lambda x, k: int(k) if x[0] > 0 else x[0])
    assert compiled(INPUTS[1], np.int64(2**53)) == 2**53
    assert compiled(INPUTS[0], np.int64(2**53 + 1)) == INPUTS[0][0]
    with pytest.raises(OverflowError, match=r"one type on every path.*test_number_types.py:\d+"):
        compiled(INPUTS[1], np.int64(2**53 + 1))


def test_a_python_int_does_not_wrap_as_numpys_on_another_path():
    def f(x):
        v = 2**40 if x[0] > 0 else x.argmax()
        return v * v

    assert lt.jit(f)(INPUTS[0]) == f(INPUTS[0]) and lt.jit(f)(INPUTS[1]) == 2**80


def test_transforms_take_a_result_of_either_type():
    def f(x):
        return (positive_sum(x) * np.arange(3)).sum()

    assert np.allclose(lt.vmap(f)(np.stack(INPUTS)), list(map(f, INPUTS)))
    assert np.array_equal(lt.grad(f)(INPUTS[2]), 3.0 * (INPUTS[2] > 0))


def test_accumulators_stay_plain_numbers():
    def from_start(start):
        def f(x):
            total = hinge = start
            for v in x:
                total += v
                hinge += max(start, v)
            return (2 * total + hinge**2) / len(x) if isinstance(total, float) else x[0]

        return lt.jit(f).program(INPUTS[0]).explain().count("kernel")

    assert from_start(0) == from_start(np.float64(0))


@pytest.mark.parametrize("exponent", [2, 39, -1])
def test_a_power_of_ints_is_a_float_only_if_its_exponent_is_negative(exponent):
    found = lt.jit(lambda n: 3 ** int(n))(np.int64(exponent))
    np.testing.assert_array_equal(found, 3**exponent, strict=True)


@pytest.mark.parametrize("number", [0.1, 1e300, 1e-50])
def test_a_python_float_keeps_its_digits_beside_float32(number):
    def f(x):
        return float(number if x[0] > 0 else x[1])

    for x in np.array([[1, 0.3], [-1, 0.3]], np.float32):
        assert lt.jit(f)(x) == f(x)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize("step", [lambda k: k + k, lambda k: 3 * k, lambda k: -k - k])
def test_a_python_int_beside_numpys_never_wraps(step, dtype):
    def f(x, n):
        k = 1
        for _ in range(n):
            k = step(k) if x[0] > 0 else x[1]
        return k

    x = np.array([1, 2], dtype)
    assert lt.jit(f)(x, 15) == f(x, 15)
    with pytest.raises(OverflowError):
        lt.jit(f)(x, 70)


def test_a_hash_that_starts_as_a_python_int_wraps_as_numpy_does():
    def f(x, n):
        h = 0
        for i in range(n):
            h = h * 31 + x[i]
        return h

    x, n = np.arange(1, 100), np.int64(90)
    with np.errstate(over="ignore"):
        assert lt.jit(f)(x, n) == f(x, n)


def series_with_a_factorial(x):
    return sum(x**k / math.factorial(k) for k in range(30))


def series_with_powers(x):
    return sum(x / 2**k for k in range(80))


def series_with_a_running_product(x):
    total, product = 0.0, 1
    for k in range(1, 40):
        product *= k
        total = total + x**k / product
    return total


@pytest.mark.parametrize(
    "series", [series_with_a_factorial, series_with_powers, series_with_a_running_product]
)
def test_a_short_loop_may_count_past_64_bits(series, agrees):
    agrees(series, (np.array([0.5, -2.0]),), (1.5,))


def test_inverting_a_traced_python_bool_is_refused():
    with pytest.raises(lt.LazyTensorError, match="Write `not x`"):
        lt.jit(lambda s: np.where(~(s > 0), 0.0, s))(2.0)
