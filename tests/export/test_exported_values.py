"""Exported C, built strictly and run on a dirty workspace, against NumPy."""

import numpy as np
import pytest
import scipy.optimize

import lazytensor as lt
from lazytensor.graph import build as nodes
from lazytensor.graph.scalar_ops import OPS
from lazytensor.tensor.tensor import node_of
from tests.export.harness import BUILDS, Rejected, assert_close, built, exported

every_build = pytest.mark.parametrize(
    "build",
    [
        pytest.param(BUILDS[name], id=name, marks=() if name == "gcc" else pytest.mark.slow)
        for name in ("gcc", "clang", "gcc-O3-native", "clang-O3-native")
    ],
)


def normal(*shape, dtype=np.float64, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def check(function, arguments, folder, build, reference=None):
    """`function` is NumPy code, unless there is a `reference`. Its arguments end as they do in NumPy."""
    ours, theirs = ([np.copy(x) for x in arguments] for _ in range(2))
    found = exported(function, arguments, folder, build)(*ours)
    wanted = lt.tree.leaves((reference or function)(*theirs))
    for number, pair in enumerate(zip(found + ours, wanted + theirs, strict=True)):
        assert_close(*pair, f"array {number}")


def operands_of(op, dtype):
    """Arrays that cover the edges of each operand's range, or None if the table has no C for this dtype."""
    if not (isinstance(op.c, str) or any(dtype.kind in kinds for kinds in op.c)) or op.name == "astype":
        return None
    text = op.expression(dtype.kind)
    if isinstance(op.numpy, np.ufunc):
        loops = {types.partition("->")[0] for types in op.numpy.types}
        if dtype.char * op.numpy.nin not in loops or (op.name.startswith("logical") and dtype.kind != "b"):
            return None
    elif dtype.kind != "f" and op.name != "where" and (op.name, dtype) != ("threefry", np.uint64):
        return None
    arity = op.numpy.nin if isinstance(op.numpy, np.ufunc) else sum(f"{{{n}}}" in text for n in range(3))
    if op.name == "where":
        return ["mask", "a", "b"]
    return ["a", "natural" if op.natural_operand and dtype.kind == "i" else "b"][:arity]


def edges(dtype):
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind == "f":
        ordinary = [0.0, -0.0, 1, -1, 0.3, -0.7, 2.5, -3.25, 11.3, 355, 1e-20, 1e30, np.inf, -np.inf, np.nan]
        return np.array(ordinary, dtype)
    limits = np.iinfo(dtype)
    return np.array([limits.min, limits.max, 0, 1, 2, 3, 7, 100, *([-1, -5] if limits.min else [])], dtype)


@every_build
@pytest.mark.parametrize(
    "names", ["float32 int8 bool", pytest.param("float64 int64 uint64 int32 uint8", marks=pytest.mark.slow)]
)
def test_every_scalar_operation(names, build, tmp_path):
    assert lt.special.ndtr and "gammaln" in OPS
    arrays, calls = {}, []
    for dtype in map(np.dtype, names.split()):
        a, b = (x.ravel() for x in np.meshgrid(edges(dtype), edges(dtype)))
        own = {"a": a, "b": b, "mask": np.arange(a.size) % 3 == 0, "natural": np.clip(b, 0, 9).astype(dtype)}
        arrays |= {f"{role}_{dtype}": x for role, x in own.items()}
        for op in OPS.values():
            if roles := operands_of(op, dtype):
                calls.append((op, [f"{role}_{dtype}" for role in roles]))
    left_out = set(OPS) - {op.name for op, _ in calls}
    assert (
        left_out <= {"astype", "real", "imag", "conj", "complex", "threefry", "variation"}
        or "bool" not in names
    )
    blanks = {name: lt.placeholder(x.shape, x.dtype, name) for name, x in arrays.items()}
    results = [lt.Tensor(nodes.apply(op, *[node_of(blanks[name]) for name in own])) for op, own in calls]
    lt.compile(list(blanks.values()), results).export_c(tmp_path)
    for (op, own), found in zip(calls, built(tmp_path, build)(*arrays.values()), strict=True):
        given = [arrays[name] for name in own]
        with np.errstate(all="ignore"):
            wanted = op.numpy(*given)
        if op.name == "reciprocal" and found.dtype.kind != "f":  # NumPy's 1 / 0 depends on the processor
            found, wanted = found[given[0] != 0], wanted[given[0] != 0]
        if op.exact or found.dtype.kind != "f":
            np.testing.assert_array_equal(found, wanted, err_msg=f"{op} of {own}")
        else:
            limits = np.finfo(found.dtype)
            np.testing.assert_allclose(found, wanted, 16 * limits.eps, limits.tiny, err_msg=f"{op} of {own}")


@every_build
def test_views_folds_and_indexing(build, tmp_path):
    def function(x, tall, long, rows, mask):
        weights = np.exp(x - x.max(1, keepdims=True))
        counts = np.zeros_like(x)
        np.add.at(counts, rows, x[rows[::-1]])
        return (
            weights / weights.sum(1, keepdims=True),
            np.concatenate([x[::-2, 3:], np.roll(x, 2, 0)[:5, :-3]]).T,
            np.broadcast_to(x[0], (3, 70)).reshape(6, 35) + np.arange(35, dtype=np.float32),
            (tall.T.copy(), tall.sum(0), tall.var(1), tall.argmax(0), (tall > 3).any(0)),
            (long.mean(), np.abs(long).max(), (long > 0).sum(), long[:50].cumsum()),
            (counts, x[rows], np.where(mask, rows, -1), mask.all(), ~mask, x, np.float32(2)),
            [(x * 20).astype(dtype) for dtype in (np.int8, np.int32, np.int64, np.float64, bool)],
            [np.abs(x * 20).astype(dtype) for dtype in (np.uint8, np.uint32, np.uint64)],
            (
                x[:0].sum(0),
                x[:0] + 1,
                (long[:, None] > np.ones(70))[:9].sum(1),
                rows == rows,
                rows.astype(np.uint8) >= 0,
                np.isnan(rows),
            ),
        )

    rows, long = np.array([3, -1, 3, 0, 8]), normal(100_003, dtype=np.float32) + 1
    check(
        function, [normal(9, 70, dtype=np.float32), normal(300, 130), long, rows, rows > 0], tmp_path, build
    )


@every_build
def test_products(build, tmp_path):
    weights = normal(300, 37, dtype=np.float32) / 20  # so that tanh keeps the scale of the sums

    def function(a, b, batch, image, filters, integers):
        windows = np.lib.stride_tricks.sliding_window_view(image, (3, 3), (0, 1))
        patches = windows.reshape(-1, filters.shape[0])
        return (
            (np.tanh(a @ weights), a.T @ a, a[::-1, ::2] @ a[:, ::-2].T, a @ a[0]),
            (b.T @ b, batch @ batch.mT, integers @ integers.T),
            (patches @ filters, patches.T @ (patches @ filters)),
        )

    arguments = [normal(21, 300, dtype=np.float32), normal(5000, 19), normal(3, 33, 20), normal(20, 22, 4)]
    check(function, [*arguments, normal(36, 18), np.arange(60).reshape(3, 20)], tmp_path, build)
    assert "window_matmul" in (tmp_path / "model.c").read_text()


def test_long_sums_stay_accurate(tmp_path):
    x = np.full((400_000, 17), 0.1, np.float32)
    total, gram = exported(lambda x: (x.sum(), x[:20_000].T @ x[:20_000]), [x], tmp_path, BUILDS["gcc-O2"])(x)
    np.testing.assert_allclose(total, x.sum(dtype=np.float64), 1e-6)
    np.testing.assert_allclose(gram, 200, 4e-6)  # adding the terms in a row is off by 2e-4


@every_build
def test_sorts_linear_algebra_and_complex_numbers(build, tmp_path):
    def function(x, mask, a, batch, z):
        ordered = np.sort(x)
        return (
            (ordered, np.argsort(x.reshape(10, 20), kind="stable"), np.searchsorted(ordered, x / 2)),
            (np.sort(mask), np.argsort(mask, kind="stable"), np.median(x)),
            (np.linalg.solve(a, x[:5]), np.linalg.inv(batch), np.linalg.det(a), *np.linalg.slogdet(a)),
            np.linalg.cholesky(a @ a.T),
            (np.exp(z) * z.conj(), np.abs(z), z @ z.T, z.imag),
        )

    a, batch = normal(5, 5) + 4 * np.eye(5), normal(7, 4, 4, dtype=np.float32) + 5 * np.eye(4, dtype="f4")
    x, z = normal(200), normal(3, 4) + 1j * normal(3, 4, seed=1)
    check(function, [x, x > 0, a, batch, z], tmp_path, build)


def test_symmetric_products_and_substitution(tmp_path):
    def function(x):
        return lt.grad(lambda a: np.log(np.diag(np.linalg.cholesky((a + a.T) / 2))).sum())(x.T @ x)

    check(function, [normal(700, 40)], tmp_path, BUILDS["gcc"], lambda x: np.linalg.inv(x.T @ x) / 2)


def test_matrices_that_python_leaves_to_routines(tmp_path):
    def function(a, b, twice=lambda step, x: lt.fori_loop(0, 2, lambda _, x: step(x), x)):
        return twice(lambda x: np.linalg.solve(a, x), b), np.linalg.cholesky(a @ a.T), np.linalg.slogdet(a)

    arguments = [normal(70, 70) + 30 * np.eye(70), normal(70, 150)]
    check(function, arguments, tmp_path, BUILDS["gcc"], lambda a, b: function(a, b, lambda f, x: f(f(x))))


@pytest.mark.parametrize("build", ["gcc-O3-native", "clang-O3-native"])
def test_nothing_is_contracted(build, tmp_path):
    a, b = normal(100), normal(100, seed=1)
    [found] = exported(lambda a, b, c: a * b - c, [a, b, a * b], tmp_path, BUILDS[build])(a, b, a * b)
    assert not found.any()


@every_build
def test_loops_and_writes(build, tmp_path):
    def step(h, x, w):
        h = np.tanh(h @ w + x)
        return h, (h > 0).sum(1)

    def mix(small):
        return [np.sin(a) + b.sum() / 16 for a, b in zip(small, small[1:] + small[:1], strict=True)]

    def looped(h, xs, w, n, grid):
        grid[1:-1] += grid[2:] - grid[:-2]
        last, counts = lt.scan(lambda h, x: step(h, x, w), h, xs, reverse=True)
        small = lt.fori_loop(0, n, lambda _, small: mix(small), list(w[:8, :16]))

        def collatz(state):
            return lt.cond(state[0] % 2 == 0, lambda k: k // 2, lambda k: 3 * k + 1, state[0]), state[1] + 1

        return last, counts, small, lt.while_loop(lambda state: state[0] != 1, collatz, (n * 9, n * 0))[1]

    def plain(h, xs, w, n, grid):
        grid[1:-1] += grid[2:] - grid[:-2]
        counts, small = [], list(w[:8, :16])
        for x in xs[::-1]:
            h, count = step(h, x, w)
            counts.insert(0, count)
        for _ in range(n):
            small = mix(small)
        return h, np.array(counts), small, np.int64(111)  # the steps from 27

    arguments = [normal(200, 90), normal(4, 90), normal(90, 90) / 10, np.int64(3), normal(40, 3)]
    check(looped, arguments, tmp_path, build, plain)


@every_build
def test_gradients_and_jacobians(build, tmp_path):
    def outputs(xp, w, xs):
        def step(h, x):
            return np.tanh(w @ h + x), None

        if xp is lt:
            return lt.scan(step, lt.zeros(3), xs)[0]
        return step(step(np.zeros(3), xs[0])[0], xs[1])[0]

    def derivatives(w, xs):
        return lt.grad(lambda w: (outputs(lt, w, xs) ** 2).sum())(w), lt.jacobian(outputs, 1)(lt, w, xs)

    w, xs = normal(3, 3), normal(2, 3)
    gradient, jacobian = exported(derivatives, [w, xs], tmp_path, build)(w, xs)
    differences = scipy.optimize.approx_fprime(w.ravel(), lambda w: outputs(np, w.reshape(3, 3), xs))
    np.testing.assert_allclose(jacobian.reshape(3, 9), differences, atol=1e-6)
    np.testing.assert_allclose(gradient.ravel(), 2 * outputs(np, w, xs) @ differences, atol=1e-6)


@every_build
def test_constants_and_custom_operations(build, tmp_path):
    table = np.array([np.nan, np.inf, -np.inf, -0.0, 1e-45, 0.1, 3.4028235e38], np.float32)
    integers = np.array([-(2**63), 2**63 - 1, 5])
    held = lt.asarray(np.arange(3.0))
    blend = lt.custom_op(
        "blend",
        "a > 0 && b > 0 || a < -1 ? cbrt(a) * M_PI : b",
        lambda a, b: np.where((a > 0) & (b > 0) | (a < -1), np.cbrt(a) * np.pi, b),
    )

    def function(exp, i):
        constants = [table, integers, integers.astype(np.uint64), integers > 0]
        return [lt.constant(each)[i] for each in constants], blend(exp, held)

    x, i = np.array([-8.0, 27, -0.5]), np.arange(7) % 3
    call = exported(function, [x, i], tmp_path, build)
    *found, blended = call(x, i)
    for own, wanted in zip(found, [table, integers, integers, integers > 0], strict=True):
        assert own.tobytes() == wanted[i].tobytes()
    assert_close(blended, np.array([-2 * np.pi, 3 * np.pi, 2]))


def test_a_key_and_its_step_give_the_generators_draws(tmp_path):
    captured = lt.random.default_rng(2)

    def draw(x, rng):
        return x + rng.standard_normal(40), rng.integers(0, 9, 5), captured.random(3)

    x, rng = normal(40), lt.random.default_rng(1)
    keys = [int(each._stream.start) for each in (rng, captured)]
    call = exported(draw, [x, rng], tmp_path)
    header = (tmp_path / "model.h").read_text()
    steps = [int(header.split(f"MODEL_{name}_STEP ")[1].split("ull")[0], 16) for name in ("RNG", "RNG_2")]
    for turn in range(2):
        found = call(x, *[(key + turn * step) % 2**64 for key, step in zip(keys, steps, strict=True)])
        for pair in zip(found, draw(x, rng), strict=True):
            assert_close(*pair)


def test_failed_checks_give_their_codes(tmp_path):
    def function(x, i, a, power):
        inside = lt.fori_loop(0, 2, lambda _, x: x[i[:30_000]] + 1, x)  # in a kernel that the loop launches
        return inside, np.linalg.inv(a), power**power

    x, i, a, power = normal(30_000), np.arange(30_000), np.eye(4), np.array([2, 3])
    call = exported(function, [x, i, a, power], tmp_path)
    assert_close(call(x, i, a, power)[0], x + 1 + 1)
    with pytest.raises(Rejected, match=r"IndexError: index is out of bounds .*test_exported_values.py:\d+"):
        call(x, i + 1, a, power)
    with pytest.raises(Rejected, match="LinAlgError: Singular matrix"):
        call(x, i, a * 0, power)
    with pytest.raises(Rejected, match=r"ValueError: .*negative"):
        call(x, i, a, -power)


def test_casts_of_what_no_integer_holds_are_defined(tmp_path):
    x = np.array([np.nan, np.inf, -1e300, -2.5, 7.9])

    def function(x):
        return [lt.where(abs(x) < 10, x.astype(dtype), 0) for dtype in ("int8", "int64", "uint32", "uint64")]

    found = exported(function, [x], tmp_path)(x)
    assert [each.tolist() for each in found] == [[0, 0, 0, n, 7] for n in (-2, -2, 2**32 - 2, 2**64 - 2)]
