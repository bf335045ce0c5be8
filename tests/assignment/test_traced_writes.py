"""Writes under jit, derivatives, vmap and loops."""

import math

import numpy as np
import pytest

import lazytensor as lt

RNG = np.random.default_rng(0)
MATRIX = RNG.normal(size=(4, 4)) + 4 * np.eye(4)


def jacobi(u, v):
    for _ in range(3):
        v[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
        u, v = v, u
    return u


def cholesky(a, _):
    a = a @ a.T
    low = np.zeros_like(a)
    for j in range(len(a)):
        low[j, j] = np.sqrt(a[j, j] - low[j, :j] @ low[j, :j])
        low[j + 1 :, j] = (a[j + 1 :, j] - low[j + 1 :, :j] @ low[j, :j]) / low[j, j]
    return low


def eliminate(a, b):
    for k in range(len(a) - 1):
        pivot = k + np.argmax(np.abs(a[k:, k]))
        a[[k, pivot]] = a[[pivot, k]]
        a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])
    y = np.zeros(len(a), like=a)
    for i in range(len(a)):
        y[i] = b[i, 0] - a[i, :i] @ y[:i]
    return y


def histogram(a, b):
    totals = np.zeros(3, like=a)
    np.add.at(totals, (a > 0).astype(int) + (a > 2), b)
    b[b < 0] = 0
    row = b[np.argmax(totals)]
    row[1:] *= a[0, 1:]
    return totals * b.sum()


PROGRAMS = [jacobi, cholesky, eliminate, histogram]


@pytest.mark.parametrize("program", PROGRAMS)
def test_results_and_arguments_match_numpy(program):
    compiled = lt.jit(program)
    ours, theirs = [[MATRIX.copy(), MATRIX.T - 1] for _ in range(2)]
    for _ in range(2):
        found, expected = compiled(*ours), program(*theirs)
        np.testing.assert_allclose(found, expected, rtol=1e-12)
        np.testing.assert_allclose(ours, theirs, rtol=1e-12)
        assert [np.shares_memory(found, x) for x in ours] == [np.shares_memory(expected, x) for x in theirs]


@pytest.mark.parametrize("program", PROGRAMS)
def test_gradients_match_differences_and_leave_the_arguments(program):
    def loss(a, b):
        return (program(a, b) ** 2).sum()

    a, b, step = MATRIX.copy(), MATRIX - 1, 1e-6 * np.cos(MATRIX)
    slope = lt.grad(loss)(a, b)
    np.testing.assert_array_equal([a, b], [MATRIX, MATRIX - 1])
    expected = (loss(a + step, b.copy()) - loss(a - step, b.copy())) / 2
    np.testing.assert_allclose((slope * step).sum(), expected, rtol=1e-6)


def test_a_table_filled_by_nested_loops():
    def distance(s, t, loop):
        def row(i, table):
            def cell(j, table):
                change = table[i - 1, j - 1] + (s[i - 1] != t[j - 1])
                table[i][j] = np.minimum(change, np.minimum(table[i - 1, j], table[i, j - 1]) + 1)
                return table

            return loop(1, len(t) + 1, cell, table)

        table = np.zeros((len(s) + 1, len(t) + 1), int, like=s)
        table[0], table[:, 0] = np.arange(len(t) + 1), np.arange(len(s) + 1)
        return loop(1, len(s) + 1, row, table)[-1, -1]

    s, t = (np.frombuffer(word, np.uint8) for word in (b"kitten", b"sitting"))
    assert lt.jit(distance, static_argnums=2)(s, t, lt.fori_loop) == 3


def test_a_carry_is_a_private_copy():
    def body(i, x):
        x[i] += x[i - 1]
        return x

    start = np.ones(4)
    np.testing.assert_array_equal(lt.fori_loop(1, 4, body, start), [1, 2, 3, 4])
    np.testing.assert_array_equal(start, np.ones(4))


def shift(x, y):
    x[1:] += y[:-1]


def unaligned(values):
    array = np.zeros(values.nbytes + 1, np.uint8)[1:].view(values.dtype)
    array[...] = values
    return array


class Lender:
    def __init__(self, array):
        self.array = array

    def __array__(self, dtype=None, copy=None):
        return self.array


@pytest.mark.parametrize(
    "make", [np.array, lambda a: a.repeat(2)[::-2], lambda a: a.astype(">f8"), unaligned, Lender, lt.asarray]
)
def test_any_kind_of_argument_is_updated(make):
    compiled, x = lt.jit(shift), make(np.zeros(3))
    for _ in range(3):
        assert compiled(x, np.arange(1.0, 4.0)) is None
    np.testing.assert_array_equal(np.asarray(x), [0, 3, 6])


def test_programs_nested_calls_and_calls_on_tensors_write_too():
    compiled, x, y = lt.jit(shift), np.zeros(3), np.ones(3)
    program = compiled.program(x, y)
    for call in (
        program,
        program,
        lt.jit(lambda x, y: compiled(x[:], y)),
        lt.jit(lambda x, y: program(x, y)),
    ):
        call(x, y)
    compiled(x, lt.asarray(y))
    program.profile(x, y)
    np.testing.assert_array_equal(x, [0, 5, 5])
    with pytest.raises(TypeError, match="writes to its argument 'x'"):
        program([0.0, 0.0, 0.0], y)


def test_unsafe_arguments_raise_also_on_the_warm_path():
    class Copier(Lender):
        def __array__(self, dtype=None, copy=None):
            return self.array.copy()

    compiled, both, frozen = lt.jit(shift), np.ones(6), np.ones(3)
    frozen.flags.writeable = False
    repeated, lazy = np.lib.stride_tricks.as_strided(np.ones(1), (3,), (0,)), lt.ones(4)
    for x, y, message in [
        (frozen, np.ones(3), "read-only"),
        (both[:3], both[2:5], "shares memory"),
        (lazy[:3], lazy[1:], "shares memory"),
        (*[np.ones(3)] * 2, "shares memory"),
        (repeated, np.ones(3), "one another"),
        (Copier(np.ones(3)), np.ones(3), "lend"),
    ]:
        compiled(np.ones(3), np.ones(3))
        with pytest.raises(ValueError, match=message):
            compiled(x, y)
    compiled(both[::2], both[1::2])
    np.testing.assert_array_equal(both, [1, 1, 2, 1, 2, 1])
    with pytest.raises(ValueError, match="captures"):
        lt.jit(lambda x: shift(x, both))(both)


def test_a_scalar_argument_is_rebound_and_an_array_without_axes_written():
    @lt.jit
    def bump(s):
        s += 1
        return s

    cell = np.array(1.0)
    assert [float(bump(x)) for x in (np.float64(1), cell, cell, 1.0, np.float64(1))] == [2, 2, 3, 2, 2]
    assert cell == 3


def test_a_captured_tensor_that_is_written_becomes_an_input():
    w = lt.zeros(3)
    tail, before = w[1:], w + 1

    @lt.jit
    def total(x):
        return lt.fori_loop(0, 2, lambda _, s: s + w.sum(), x.sum()) + tail[0] + before[0]

    for step in range(4):
        assert total(np.zeros(2)) == total(np.zeros(2)) == 7 * step + 1
        w += 1
    assert total.trace_count == 2


def test_a_captured_value_that_python_read_is_traced_again():
    w = lt.zeros(2)
    scaled = lt.jit(lambda x: x * float(w[0]))
    assert scaled(np.float64(2)) == 0
    w[0] = 3
    assert scaled(np.float64(2)) == 6


def bumped(x):
    x += 1
    return x


def ruled(x):
    function = lt.custom_vjp(bumped)
    function.defvjp(lambda x: (x + 1, None), lambda _, slope: (slope,))
    return function(x)


@pytest.mark.parametrize(
    "program",
    [
        lambda x: lt.vmap(bumped)(x),
        lambda x: lt.vmap(lambda row, y: bumped(y), (0, None))(x, x),
        lambda x: lt.scan(lambda c, row: (c, bumped(row)), 0, x),
        lambda x: lt.while_loop(lambda c: bumped(c).sum() < 0, lambda c: c, x),
        ruled,
    ],
)
def test_other_writes_under_a_transform_raise(program):
    for call in (program, lt.jit(program)):
        with pytest.raises(lt.LazyTensorError, match=r"x\.copy\(\)"):
            call(lt.ones((2, 2)))


@pytest.mark.parametrize(
    "statement",
    [
        "a[0] = x[0]",
        "a[:] = x",
        "a[i] = 1",
        "a[x > 1] = 1",
        "a += x",
        "np.exp(x, out=a)",
        "np.add.at(a, i, x[0])",
        "np.fill_diagonal(a.reshape(2, 2), x)",
        "lt.jit(shift)(a, x)",
    ],
)
def test_an_array_that_is_made_inside_takes_traced_writes(statement):
    def written(x, i):
        a = np.zeros(4)
        exec(statement, {"np": np, "lt": lt, "shift": shift, "a": a, "x": x, "i": i})
        return a

    given = np.arange(1.0, 5.0), np.int64(1)
    np.testing.assert_allclose(lt.jit(written)(*given), written(*given))


def test_a_write_that_depends_on_the_layout_names_the_fix():
    def write(x):
        x.ravel()[0] = 2

    x = np.ones((2, 2))
    lt.jit(write)(x)
    assert x[0, 0] == 2
    with pytest.raises(lt.LazyTensorError, match="layout"):
        lt.jit(write)(np.ones((2, 4))[:, :2])


def test_in_a_trace_a_doubtful_reshape_raises_only_if_it_is_read():
    def program(x, is_read):
        flat = x.reshape(-1)
        x[0] = flat.sum()
        return flat if is_read else None

    x = np.ones((2, 2), order="F")
    lt.jit(program)(x, False)
    np.testing.assert_array_equal(x, [[4, 4], [1, 1]])
    with pytest.raises(lt.LazyTensorError, match="layout"):
        lt.jit(program)(x, True)


def test_a_traced_index_is_checked_against_the_view():
    @lt.jit
    def mark(x, i):
        x[1:3][i] = math.inf

    x = np.zeros(5)
    mark(x, np.int64(-1))
    np.testing.assert_array_equal(x, [0, 0, math.inf, 0, 0])
    with pytest.raises(IndexError):
        mark(x, np.int64(2))


def test_an_augmented_assignment_is_one_write():
    def program(x, i):
        x.T[1:][::2] += 1
        x[i, 1:] *= 2

    dag = lt.jit(program).program(MATRIX, np.int64(0)).graph.dag
    ops = [op for _, op in dag.nodes(data="op")]
    assert (ops.count("update"), ops.count("scatter")) == (1, 1)


def test_named_sizes_and_lanes():
    x = lt.placeholder(("n", 3))
    y = x.copy()
    y[:, 0] = 1
    y[:, [2, 1]] += x[:, :2]
    y[y > 9] = 0
    a = np.arange(9.0).reshape(3, 3)
    np.testing.assert_array_equal(lt.compile([x], y)(a), [[1, 2, 2], [1, 8, 8], [1, 0, 0]])

    def marked(row, i):
        row = row.copy()
        row[i] = -1
        return row

    np.testing.assert_array_equal(lt.vmap(marked)(a, np.arange(3)), np.where(np.eye(3), -1, a))


def test_a_write_to_an_outer_numpy_array_is_made():
    counts = np.zeros(1)

    def counted(x):
        counts[0] += 1
        return x

    for call in (lt.jit(counted), lt.vmap(counted), lambda x: lt.while_loop(lambda x: x[0] < 0, counted, x)):
        call(np.ones(2))
    assert counts[0] == 1 + 2 + 0


def test_arguments_exchange_their_contents():
    @lt.jit
    def exchange(x, y):
        old = x.copy()
        x[:], y[:] = y, old
        return old

    x, y = np.zeros(3), np.ones(3)
    np.testing.assert_array_equal([exchange(x, y), x, y], [[0] * 3, [1] * 3, [0] * 3])


@pytest.mark.parametrize("part", [lambda x: x, lambda x: x[0], lambda x: x.T])
def test_what_both_branches_of_cond_hand_on_is_a_new_array(part):
    def f(x):
        y = lt.cond(x[0, 0] < 1, part, part, x)
        z = lt.cond(x[0, 0] < 1, part, part, x)
        x += 1
        z += 5
        return y, z

    x = np.zeros((2, 2))
    y, z = lt.jit(f)(x)
    assert (x == 1).all() and (y == 0).all() and (z == 5).all()


def test_what_cond_hands_on_is_another_variable():
    x = lt.asarray([1.0, 2.0])
    y = lt.cond(x[0] < 5, lambda a: a, lambda a: a, x)
    assert [g.tolist() for g in lt.gradients((x * 3 + y).sum(), [x, y])] == [[4, 4], [1, 1]]
