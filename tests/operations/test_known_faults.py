"""Kinds of fault that tensor compilers have shipped, as small programs.

Value case: the right answer is expected(*args) if given, else fn(np, *args).
Gradient case: expected(*args) is the gradient of the scalar fn by its first argument.

rtol=0 and atol=0 mean exact, including the sign of zero. Shape, dtype and the places
of NaN and inf must always match. The sign and payload of a NaN are never compared.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest

import lazytensor as lt


@dataclass(frozen=True)
class Case:
    name: str
    kind: str  # "value" or "grad"
    fn: Callable
    args: Callable
    rtol: float
    atol: float
    expected: Callable | None


CASES = {}  # name -> Case


def _register(kind, args, rtol, atol, expected):
    def decorate(fn):
        assert fn.__name__ not in CASES, fn.__name__
        CASES[fn.__name__] = Case(fn.__name__, kind, fn, args, rtol, atol, expected)
        return fn

    return decorate


def value_case(*, args, rtol=0, atol=0, expected=None):
    return _register("value", args, rtol, atol, expected)


def grad_case(*, args, expected, rtol=1e-12, atol=1e-12):
    return _register("grad", args, rtol, atol, expected)


nan, inf = float("nan"), float("inf")
f32, f64 = np.float32, np.float64


def lanes(values, dtype=f32):
    """The values repeated to 131 elements, so that a loop has a vector body and a tail."""
    return np.resize(np.array(values, dtype=dtype), 131)


def ramp(*shape, dtype=f32):
    """1, 2, 3, ... in the given shape: no two elements alike, none zero."""
    return np.arange(1, np.prod(shape, dtype=int) + 1).astype(dtype).reshape(shape)


@value_case(args=lambda: (lanes([nan, inf, -inf, -3.0, 3.0]),), rtol=0)
def times_zero_keeps_nan(xp, x):
    """x * 0 is NaN for NaN and inf, and -0.0 for negative x."""
    return x * 0, x * xp.zeros_like(x)


@value_case(args=lambda: (lanes([-0.0, 0.0, 4.0]),), rtol=0)
def adding_zero_clears_negative_zero(xp, x):
    """x + 0 is not x, and 0 - x is not -x, when x is a zero."""
    return x + 0.0, 0.0 - x, -x, 1 / (x + xp.zeros_like(x))


@value_case(args=lambda: (lanes([-5.0, 250.0, -250.0, 4e25, 3.0]),), rtol=1e-5)
def inverse_functions_do_not_cancel(xp, x):
    """Overflow, underflow and domain errors of the inner function reach the result."""
    return (
        xp.log(xp.exp(x)),
        xp.exp(xp.log(x)),
        xp.sqrt(x * x),
        xp.square(xp.sqrt(x)),
        xp.exp(x) * xp.exp(-x),
    )


@value_case(args=lambda: (lanes([0.3, 2.75, -41.6, 5e12]),), rtol=0)
def constants_are_not_regrouped(xp, x):
    """Each step rounds or overflows before the next constant is applied."""
    return (x + 12582912.0) - 12582912.0, (x * 1e30) * 1e-30


@value_case(args=lambda: (lanes([-inf, nan, -7.0, 7.0, inf]),), rtol=0)
def multiplying_by_a_mask_is_not_a_select(xp, x):
    """A mask counts as 0 or 1 in a product, while where() drops the other side."""
    return x * (x > 0), x * xp.astype(x > 0, xp.float32), xp.where(x > 0, x, 0.0)


@value_case(args=lambda: (lanes([3.0, -3.0, 8.0]),), rtol=0)
def zero_constants_of_either_sign_stay_apart(xp, x):
    """0.0 and -0.0 compare and hash alike in Python but are different constants."""
    return x / 0.0, x / -0.0, xp.copysign(x, 0.0), xp.copysign(x, -0.0), xp.full_like(x, -0.0)


@value_case(args=lambda: (lanes([-2.0, 0.0, 9.0]), lanes([4, -4], np.int64)), rtol=0)
def awkward_constants_can_be_written_in_c(xp, x, i):
    """NaN, infinities, negative literals and the least int64 survive code generation."""
    return (
        xp.where(x < 0, nan, x),
        xp.where(x > 0, inf, -inf),
        xp.maximum(x, nan),
        x - -2.5,
        xp.where(i < 0, -(2**63), i),
    )


@value_case(args=lambda: (ramp(131), ramp(131, dtype=f64), ramp(131, dtype=np.int64)), rtol=0)
def constants_keep_every_digit(xp, x, y, i):
    """A literal is not shortened in printing, nor passed through a narrower type."""
    return x * (2 / 7), x * (1 + 2**-23), y * (1 + 2**-52), i + (2**60 + 1)


@value_case(args=lambda: (lanes([17, -17, 0, 6], np.int32), lanes([0, 0, 0, 4], np.int32)), rtol=0)
def integer_division_by_zero_gives_zero(xp, a, b):
    """// and % by zero give 0 and do not kill the process."""
    return a // b, a % b, a // 0, a % 0


@value_case(
    args=lambda: (lanes([-(2**31), 11], np.int32), lanes([-(2**63), 11], np.int64), lanes([-1], np.int32)),
    rtol=0,
)
def least_integer_over_minus_one(xp, a, b, m):
    """The one overflowing quotient wraps, its remainder is 0, and nothing traps."""
    return a // m, a % m, b // m, b % m


@value_case(args=lambda: (lanes([2**31 - 1, -(2**31), 1500000000, 12], np.int32),), rtol=0)
def signed_overflow_wraps(xp, x):
    """The C compiler may not assume that signed arithmetic never overflows."""
    return x + 1 > x, (x * 2) // 2, xp.abs(x) < 0, -x, xp.astype(x + x, xp.int64)


@value_case(args=lambda: (lanes([250, 130, 2], np.uint8), lanes([65535, 300], np.uint16)), rtol=0)
def narrow_integers_wrap_at_every_step(xp, a, b):
    """Fused intermediates stay 8 or 16 bits wide despite C's promotion to int."""
    return (a + a) // 2, a - 5 > 200, ~a >> 1, xp.astype(-a, xp.float32), (b * b) >> 4


@value_case(args=lambda: (lanes([3, -7, 0, 5, -1], np.int64), lanes([39, 21, 0, 40, 63], np.int64)), rtol=0)
def integer_power_is_exact_and_wraps(xp, a, n):
    """Integer powers do not pass through floating point."""
    return a**n, a**37


@value_case(
    args=lambda: (
        lanes([2.0, -9.5, 8.0, -4.0, inf, 3e17, 5.0], f64),
        lanes([0.2, 4.0, -2.0, inf, 7.0, 0.7, 0.0], f64),
    ),
    rtol=0,
)
def float_floor_divide_and_remainder(xp, a, b):
    """a // b is not floor(a / b), and a % b is not a - b * floor(a / b)."""
    return a // b, a % b


@value_case(args=lambda: (lanes([6.5, 7.5, -6.5, -0.25, 0.49999997, 8388609.0, 7e22, -inf, nan]),), rtol=0)
def rounding_is_half_even_and_not_a_cast(xp, x):
    """Ties go to even; -0.0, huge values, inf and NaN come through all four roundings."""
    return xp.round(x), xp.trunc(x), xp.floor(x), xp.ceil(x)


@value_case(args=lambda: (lanes([0.25, -0.0, nan, 256.0]), lanes([512, 0, 2**40], np.int64)), rtol=0)
def bool_is_not_a_byte(xp, x, i):
    """Casting to bool tests for nonzero; + on bools is or; ~ is logical not."""
    p, q = xp.astype(x, xp.bool), xp.astype(i, xp.bool)
    return p, q, xp.astype(p + q, xp.int32), xp.astype(~p, xp.int32), xp.sum(p)


@value_case(args=lambda: (lanes([2, 9, 16777217], np.int32), lanes([1.0]), lanes([120], np.int8)), rtol=1e-13)
def integers_promote_as_in_numpy(xp, i, x, small):
    """int32 meets floats in float64, and sums of narrow integers are widened."""
    return i / 4, i * x, i**-2.0, xp.log(xp.sqrt(i)), xp.sum(small), xp.mean(small)


@value_case(
    args=lambda: (lanes([2**62 + 1, 2**64 - 1, 6], np.uint64), lanes([2**62, -1, -6], np.int64)), rtol=0
)
def signed_and_unsigned_compare_by_value(xp, u, s):
    """uint64 against int64 is exact: neither via float64 nor by C's unsigned conversion."""
    return u > s, u == s, u - 1


@value_case(args=lambda: (lanes([nan, 3.0, -8.0]), lanes([2.0, nan, 5.0])), rtol=0)
def maximum_clip_and_sign_pass_nan_on(xp, a, b):
    """NaN comes through from either operand."""
    return xp.maximum(a, b), xp.minimum(a, b), xp.maximum(a, 0), xp.clip(a, -1, 1), xp.sign(a)


@value_case(args=lambda: (ramp(5, 37) % 11, lanes([1.0, inf, 4.0, nan, -inf]), lanes([-inf])), rtol=0)
def argmax_takes_the_first_tie_or_nan(xp, x, y, low):
    """The first NaN or first extreme wins, counted in the view's order, for bools too."""
    t = xp.permute_dims(x, (1, 0))
    return (
        xp.argmax(x, axis=1),
        xp.argmax(t * 2),
        xp.argmin(t),
        xp.argmax(y),
        xp.argmin(y),
        xp.argmax(low),
        xp.argmin(x > 3, axis=0),
        xp.argmax(x > 3, axis=1),
    )


@value_case(
    args=lambda: (np.tile(np.array([0.7, 0.11, 1.9], dtype=f32), (2**19, 1)),),
    rtol=1e-5,
    expected=lambda x: (x.sum(0, dtype=f64).astype(f32), x.mean(0, dtype=f64).astype(f32)),
)
def long_strided_float32_sum(xp, x):
    """Reducing the outer axis is as accurate as the inner one (float32 NumPy is not)."""
    return xp.sum(x, axis=0), xp.mean(x, axis=0)


@value_case(args=lambda: (ramp(4099) % 8 / 4 + 5000,), rtol=1e-4)
def variance_far_from_zero(xp, x):
    """Variance is not computed as the mean of squares less the squared mean."""
    return xp.var(x), xp.std(x, correction=1)


@value_case(args=lambda: (np.array(-1.5, dtype=f32), ramp(1, 1), ramp(0)), rtol=0)
def zero_dimensional_arrays(xp, s, one, none):
    """A kernel with no loops runs once, and 0-d values broadcast, even to size 0."""
    return s * s + 1, xp.sum(s), xp.max(s), xp.argmax(s), s + one, s + none, s[None], one[0, 0]


@value_case(args=lambda: (ramp(3, 37), ramp(3, 37, dtype=np.int8)), rtol=0)
def tail_lanes_stay_out_of_reductions(xp, x, i):
    """Lanes past the end add no zero, and no f(0), to a reduction."""
    return (
        xp.max(-x, axis=1),
        xp.min(x, axis=1),
        xp.sum(x + 3, axis=1),
        xp.all(x > 0, axis=1),
        xp.prod(xp.sign(x), axis=1),
        xp.min(i, axis=1),
        xp.max(-i),
        xp.argmin(i, axis=1),
    )


@value_case(args=lambda: (ramp(23), ramp(5, 7)[::-1, ::-2]), rtol=0)
def negative_steps_and_slices_out_of_range(xp, x, backwards):
    """Slices clamp as Python's do, and reversed views and inputs are read correctly."""
    return (
        x[::-1] * 3,
        x[20:2:-4] + 1,
        x[-90:90] + 1,
        x[90:-90:-5] + 1,
        x[:-90] + 1,
        x[9:4] + 1,
        x[::-1][3::2][::-3] + 1,
        backwards * 3,
        xp.sum(backwards, axis=0),
    )


@value_case(args=lambda: (ramp(3, 4, 5),), rtol=0)
def reshape_follows_logical_order(xp, x):
    """Reshape after transpose, broadcast or flip reads the view's order, not memory's."""
    t = xp.reshape(xp.permute_dims(x + 1, (2, 0, 1)), (6, 10))
    wide = xp.broadcast_to(x[:, :1, :], (3, 2, 5))
    return (
        t,
        xp.reshape(xp.permute_dims(t, (1, 0)), (4, 15))[:, ::-2],
        xp.flip(xp.reshape(wide, (-1,))) * 2,
        xp.flip(xp.repeat(t, 3, axis=1), axis=1),
    )


@value_case(args=lambda: (ramp(3, 5), ramp(3, 2)), rtol=0)
def concat_and_roll_read_only_the_chosen_side(xp, a, b):
    """The other piece's inf or NaN does not leak in, and shifts of any size wrap."""
    c = xp.concat([1 / a, (b - 2) / 0.0, -0.0 * b], axis=1)
    return (
        c,
        xp.reshape(c, (9, 3))[::-1],
        xp.roll(c, -20, axis=-1),
        xp.roll(a * 2, 17),
        xp.roll(a, (1, -1), axis=(0, 1)) - a,
    )


@value_case(args=lambda: (ramp(4, 6), np.array([-1, 2, 2, -4], dtype=np.int64)), rtol=0)
def gather_with_negative_and_repeated_indices(xp, x, i):
    """Negative indices count from the end of their own axis, given or computed."""
    return (
        x[i],
        x[:, i] + 1,
        x[i, i],
        xp.take(x[:, ::-1], i, axis=1),
        xp.take_along_axis(x, i[:, None], axis=1),
        x[:, xp.arange(5) - 3],
    )


@value_case(
    args=lambda: (lanes([2e-7, -7.7, 8.3, 60.0, -89.2, 2e30, inf, nan]), lanes([3e170, 1.5], f64)), rtol=2e-6
)
def hyperbolic_functions_do_not_overflow_inside(xp, x, y):
    """tanh stays within [-1, 1], and no textbook formula overflows before its result does."""
    return xp.tanh(x), xp.abs(xp.tanh(x)) > 1, xp.sinh(x), xp.cosh(x), xp.asinh(x), xp.acosh(y)


@value_case(
    args=lambda: (lanes([355.0, 52174.0, 7e6, -6e9, 2e27, inf]), lanes([0.9, 355.0, 4e15, 1e200], f64)),
    rtol=2e-6,
)
def sine_and_cosine_of_large_arguments(xp, x, y):
    """Range reduction holds for every finite input; float64 is not done in float32."""
    s, c = xp.sin(y), xp.cos(y)
    return xp.sin(x), xp.cos(x), s, c, xp.abs(s * s + c * c - 1) < 1e-14


@value_case(args=lambda: (lanes([2.0**-140, -(2.0**-130), 2.0**-126]),), rtol=0)
def subnormals_are_not_flushed(xp, x):
    """Subnormal inputs and results keep their values."""
    return x / 4, x * 2.0**100, x != 0, xp.sqrt(xp.abs(x)), xp.isfinite(xp.log(xp.abs(x)))


@value_case(args=lambda: (ramp(131) / 7, ramp(131) / 3, ramp(131) / 7, ramp(131) / 3), rtol=0)
def equal_products_cancel_exactly(xp, a, b, c, d):
    """Both products are rounded, so their difference is 0 and its root is not NaN."""
    return a * b - c * d, xp.sqrt(a * a - c * c), b * d - b * d


@value_case(args=lambda: (ramp(37, 37),), rtol=0)
def outputs_that_share_buffers(xp, x):
    """Inputs, repeats and views may be outputs; a buffer still being read is not reused."""
    y = x @ (x % 2)
    z = x @ (x % 3)
    return x, x * 1, y, y, y[1:], y + 1, y + 1, z + xp.permute_dims(z, (1, 0)), xp.roll(y, 1) - y


@grad_case(
    args=lambda: (np.array([-4.0, 0.0, 16.0]),), expected=lambda x: np.array([0.0, 0.0, 1 / 8 + 1 / 16])
)
def where_selects_the_gradient(xp, x):
    """An infinite gradient arriving at the side not taken becomes 0, not NaN."""
    ok = x > 0
    return xp.sum(xp.sqrt(xp.where(ok, x, 0.0)) + xp.where(ok, xp.log(xp.where(ok, x, 1.0)), 0.0))


@grad_case(
    args=lambda: (np.array([2.5, 3.0]), np.array([0.0, 4.0])),
    expected=lambda p, base: np.array([0.0, 64 * np.log(4.0)]),
)
def power_by_exponent_at_zero_base(xp, p, base):
    """0 ** p is flat in p for positive p."""
    return xp.sum(base**p)


@grad_case(
    args=lambda: (np.array([7.0, 1.0, 7.0, 7.0]),),
    expected=lambda x: np.array([1 / 3 + 1, 0.5, 1 / 3 + 1, 1 / 3 + 1]),
)
def ties_share_the_gradient(xp, x):
    """Tied maxima split the gradient evenly, in max and in maximum."""
    return xp.max(x) + xp.sum(xp.maximum(x, xp.ones_like(x)))


@grad_case(
    args=lambda: (np.array([[4.0, 0.0, 5.0], [0.0, 7.0, 0.0], [2.0, -1.0, 6.0]]),),
    expected=lambda x: np.array([[0.0, 20.0, 0.0], [0.0, 0.0, 0.0], [-6.0, 12.0, -2.0]]),
)
def prod_with_zeros(xp, x):
    """Rows with one, two and no zeros: the gradient is not prod / x."""
    return xp.sum(xp.prod(x, axis=1))


@grad_case(args=lambda: (np.array([3.0, 0.0, 5.0, 0.0]),), expected=lambda x: np.array([1.0, 18.0, 0.0, 0.0]))
def cumulative_prod_with_zeros(xp, x):
    """A running product is differentiated without dividing by its input."""
    return xp.sum(xp.cumulative_prod(x))


@grad_case(
    args=lambda: (np.array([900.0, -inf, 900.0 + np.log(3.0)]),),
    expected=lambda x: np.array([0.25 + 3 / 16, 0.0, 0.75 - 3 / 16]),
)
def softmax_with_a_masked_logit(xp, x):
    """A logit of -inf gets gradient 0 from logsumexp and softmax, and spoils no other."""
    top = xp.max(x)
    e = xp.exp(x - top)
    return top + xp.log(xp.sum(e)) + (e / xp.sum(e))[0]


@grad_case(
    args=lambda: (np.array([[0.0, 0.0], [5.0, -12.0]]),),
    expected=lambda x: np.array([[0.0, 0.0], [5 / 13, -12 / 13]]),
)
def guarded_norm_at_zero(xp, x):
    """A floor under the root keeps the gradient of a zero row at 0."""
    squares = xp.sum(x * x, axis=1)
    return xp.sum(xp.sqrt(xp.maximum(squares, xp.full_like(squares, 1e-20))))


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_case(case):
    fn = partial(case.fn, lt)
    results = lt.jit(lt.grad(fn) if case.kind == "grad" else fn)(*case.args())
    with np.errstate(all="ignore"):
        expected = (case.expected or partial(case.fn, np))(*case.args())
    for got, want in zip(*(r if isinstance(r, tuple) else (r,) for r in (results, expected)), strict=True):
        got, want = np.asarray(got), np.asarray(want)
        if case.rtol or case.atol:
            np.testing.assert_allclose(got, want, rtol=case.rtol, atol=case.atol, strict=True)
        else:
            np.testing.assert_array_equal(got, want, strict=True)
            np.testing.assert_array_equal(np.signbit(got[want == 0]), np.signbit(want[want == 0]))
