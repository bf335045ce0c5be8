"""Each kind of node on complex values, compiled, against NumPy."""

import numpy as np
import pytest

import lazytensor as lt
from lazytensor.programs.pictures import phase_dot

RNG = np.random.default_rng(0)


def normal(*shape, dtype=np.complex128):
    return (RNG.normal(size=shape) + 1j * RNG.normal(size=shape)).astype(dtype)


def agree(fn, *args):
    with np.errstate(all="ignore"):
        want = fn(*args)
    for position, (ours, theirs) in enumerate(zip(lt.jit(fn)(*args), want, strict=True)):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype), position
        close = 1e-5 if ours.dtype.char in "fF" else 1e-13
        for part in (np.real, np.imag):
            np.testing.assert_allclose(part(ours), part(theirs), close, close, err_msg=f"output {position}")


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_arithmetic_and_promotion(dtype):
    def results(z, x, n, c):
        mixed = [z * x, z / n, x * 1j, n + 2j, z * c, x - c, c / z, z + 1.5, -z.conj(), z**3, z * (x > 0)]
        parts = [z.real, z.imag, abs(z), np.angle(z), np.angle(x, deg=True), np.iscomplex(z), np.isreal(x)]
        casts = [z.astype(bool), z.astype(np.complex64), n.astype(dtype), np.where(x > 0, z, 1j)]
        return [*mixed, *parts, *casts, np.round(z, 1), np.isclose(z, z + 1e-9j), np.isclose(z, 1j), z]

    agree(results, normal(2, 3, dtype=dtype), np.float32([1, -2, 3]), np.int8([1, 2, 3]), 2 - 1j)


def test_order_is_lexicographic_and_nan_wins():
    parts = [1, 2, -np.inf, np.nan]
    z = np.array([[complex(x, y) for y in parts] for x in parts])

    def results(z):
        a, b, clean = z.reshape(-1, 1), z.reshape(-1), z[:3, :3]
        pairs = [a < b, a <= b, a > b, a >= b, a == b, a != b, np.maximum(a, b), np.minimum(a, b)]
        folds = [z.max(), z.min(0), z.argmax(1), clean.max(1), clean.min(), clean.argmin(0), clean.argmax()]
        return [*pairs, *folds, np.isnan(z), np.isinf(z), np.isfinite(z), np.clip(clean, 1 + 2j, 2)]

    agree(results, z)


def test_folds_and_products():
    def results(a, b, x):
        folds = [a.sum(0), a.mean(), a.var(1), a.std(ddof=1), a[:3].prod(), a.prod(1), a[:0].prod(0), a.any()]
        running = [a.cumsum(1), a.cumprod(1), a[:1].cumprod(0)]
        return [*folds, *running, a @ b, x @ a.T, np.vecdot(a, b.T), np.vdot(a, b), np.outer(a[0], b[0])]

    agree(results, normal(9, 10), normal(10, 9), RNG.normal(size=10))


def test_any_strides_views_and_host_steps():
    table = normal(3)

    def results(a, b, c, index):
        moves = [a.T, a[::-1, 1], b.reshape(-1), c + table, a[index], np.concatenate([a, b]), a[:0], a[1, 2]]
        return [*moves, np.pad(b, 1), np.fft.fft(a.T), np.fft.irfft(b * 2), np.fft.rfft(b.real), np.sort(a)]

    agree(results, normal(8, 6)[::-2, ::2], normal(3, 4).T, np.broadcast_to(1j, (3,)), np.array([3, -1, 0]))


def test_writes_reach_the_callers_array():
    def write(z, index):
        z[1:] = z[:-1] * 1j
        z.T[0] += 2
        z.imag[1] = 5
        np.add.at(z, index, 1 - 1j)
        np.multiply.at(z, index, 2j)
        fresh = z * 2
        fresh[index[0]] = 3j
        fresh[::2] = 1
        return fresh

    ours, index = normal(4, 6), np.array([3, 0, 3])
    theirs = ours.copy()
    np.testing.assert_allclose(lt.jit(write)(ours[:, ::2], index), write(theirs[:, ::2], index), 1e-15)
    np.testing.assert_allclose(ours, theirs, 1e-15)


def test_loops_and_lanes():
    def escape_time(c):
        def step(state):
            return state[0] ** 2 + c, state[1] + 1

        return lt.while_loop(lambda state: (abs(state[0]) < 2) & (state[1] < 20), step, (0j, 0))[1]

    def results(zs):
        last, stack = lt.scan(lambda total, z: (total * 1j + z, (total, abs(z))), 0j, zs)
        chosen = lt.cond(zs[0].real > 0, lambda: zs * 2, zs.conj)
        return lt.vmap(escape_time)(zs), last, *stack, chosen

    zs = np.array([1 + 0j, 1j, 0.5 + 0.5j, -3])
    times, last, totals, sizes, chosen = lt.jit(results)(zs)
    assert times.tolist() == [2, 20, 5, 1]
    assert [*totals, last] == [0, 1, 2j, -1.5 + 0.5j, -3.5 - 1.5j]
    np.testing.assert_allclose([sizes, chosen], [abs(zs), zs * 2], 1e-15)


def test_a_complex_argument_is_weak_and_not_traced_again():
    @lt.jit
    def scaled(x, c):
        return x * c

    results = [scaled(np.float32([2]), c) for c in (1j, 2 + 1j, 3j)]
    assert [(x.dtype, x[0]) for x in results] == [(np.complex64, c) for c in (2j, 4 + 2j, 6j)]
    assert scaled.trace_count == 1


def test_a_formula_is_one_kernel_and_can_be_reported():
    z = normal(5000)
    program = lt.jit(lambda z: z * z.conj() + 1j).program(z)
    assert len(program.kernels) == 1
    assert "multiply" in program.explain()
    assert "kernel 0" in program.profile(z)
    assert "complex128" in phase_dot(program, "optimized")
    assert "cluster_0" in phase_dot(program, "fused")


def test_what_numpy_refuses_or_warns_of():
    z = lt.asarray([1.5 + 2j])
    with pytest.warns(np.exceptions.ComplexWarning):
        assert z.astype(int).tolist() == [1]
    for refused in (
        lt.floor,
        lambda z: z % 2,
        lambda z: lt.atan2(z, z),
        lt.custom_op("twice", "2 * a", lambda a: 2 * a),
    ):
        with pytest.raises(TypeError):
            refused(z)
    assert np.iscomplexobj(z) and np.isrealobj(z.real)
