"""Values that mean more than their numbers: tables and quantities, named sizes, Python ints and draws."""

import itertools
import operator

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lazytensor as lt

X = np.array([1.0, 2.0])


@pytest.fixture(autouse=True)
def on_numpy(monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", "numpy")


class Plain:
    def __array__(self, dtype=None, copy=None):
        return X.copy()


class Metres(Plain):
    def __add__(self, other):
        return np.asarray(self) + 1000 * np.asarray(other)


class Sample(np.ndarray):
    def std(self):
        return np.asarray(self).std(ddof=1)


MEANINGFUL = {
    "own": Metres,
    "subclass": lambda: X.view(Sample),
    "matrix": lambda: X[None].view(np.matrix),
    "pandas": lambda: pytest.importorskip("pandas").Series(X),
    "xarray": lambda: pytest.importorskip("xarray").DataArray(X),
    "pint": lambda: pytest.importorskip("pint").Quantity(X, "km"),
    "astropy": lambda: X * pytest.importorskip("astropy.units").km,
}


def warm(f, value):
    f(np.asarray(value)), f(np.asarray(value))
    return f(value)


def program(shape):
    x = lt.placeholder(shape)
    return lt.compile([x], x * 2)


MEETINGS = [
    lambda v: warm(program(np.shape(np.asarray(v))), v),
    lambda v: program((1, *np.shape(np.asarray(v))))([v]),
    lambda v: lt.grad(lambda a: a.sum())(v),
    lambda v: lt.vmap(lambda a: a)(v),
    lambda v: lt.jvp(lambda a: a, (np.asarray(v),), (v,)),
    lambda v: lt.jit(lambda x: x + v)(X),
    lambda v: lt.jit(lambda x: v * x)(X),
    lambda v: lt.jit(lambda x: np.add(v, x))(X),
    lambda v: lt.jit(lambda x: np.where(x > 0, x, v))(X),
    lambda v: lt.fori_loop(0, 2, lambda i, c: c + c, v),
    lambda v: lt.scan(lambda c, x: (c, x), 0.0, v),
    lambda v: lt.asarray(X) * v,
]


@pytest.mark.filterwarnings("ignore:The unit of the quantity is stripped")
@pytest.mark.parametrize("kind", MEANINGFUL)
def test_own_arithmetic_is_never_stripped(kind):
    value = MEANINGFUL[kind]()
    for position, meet in enumerate(MEETINGS):
        with pytest.raises((TypeError, lt.LazyTensorError), match=r"\.to_numpy\(\)"):
            pytest.fail(f"{position} gave {meet(value)}")
    assert lt.asarray(value).ravel().tolist() == lt.asarray([value]).ravel().tolist() == [1, 2]


@pytest.mark.parametrize("kind", ["matrix", "pandas", "xarray", "pint", "astropy"])
def test_own_arithmetic_runs_where_no_traced_value_meets_it(kind):
    value = MEANINGFUL[kind]()
    found = warm(lt.jit(lambda a: a + 2 * a), value)
    assert type(found) is type(value) and np.all(found == 3 * value)


def test_plain_arrays_are_taken(tmp_path):
    np.save(tmp_path / "x.npy", X)
    for value in (Plain(), np.load(tmp_path / "x.npy", mmap_mode="r"), da.from_array(X)):
        assert_array_equal(lt.jit(lambda a, value=value: a + value)(value), 2 * X)


def test_a_dask_array_means_what_its_chunks_do():
    chunked = da.from_array(MEANINGFUL["matrix"](), asarray=False)
    with pytest.raises(TypeError, match=r"matrix.* arithmetic"):
        lt.dask.jit(lambda a: a * a)(chunked)
    with pytest.raises(TypeError, match="arithmetic"):
        lt.jit(lambda a, x: a * x)(chunked, X)


@pytest.mark.parametrize(
    "question",
    [
        lambda x, y: x.shape[0] == 3,
        lambda x, y: np.int64(3) != x.shape[0],
        lambda x, y: x.shape == y.shape,
        lambda x, y: x.shape[0] in (1, 2),
        lambda x, y: x.shape[0] in range(9),
        lambda x, y: not x.shape[0],
        lambda x, y: {3: True}.get(x.shape[0]),
        lambda x, y: len({x.shape, y.shape}),
        lambda x, y: np.array_equal(x.shape, (3,)),
        lambda x, y: 2 ** x.shape[0],
    ],
)
def test_a_question_about_a_named_size_raises(question):
    with pytest.raises(lt.LazyTensorError, match="named size 'n'"):
        question(lt.placeholder(("n",)), lt.placeholder(("m",)))


def test_a_named_size_equals_itself():
    x = lt.placeholder(("n", 2))
    assert x.shape == (x * 2).shape == ("n", 2)
    assert x.shape[0] not in (None, "m")


@pytest.mark.parametrize("combine", [operator.add, operator.matmul])
def test_a_mismatch_of_names_cannot_be_handled(combine):
    def f(x, y):
        try:
            return combine(x, y)
        except ValueError:
            return x

    with pytest.raises(ValueError, match="shapes"):
        lt.jit(f).program(lt.placeholder(("n",)), lt.placeholder(("m",)))


EDGES = [0, 1, -1, 2, -3, 62, 63, 64, 2**32, 3037000500, 2**62, 2**63 - 1, -(2**63)]


@pytest.mark.parametrize("backend", ["numpy", "c"])
@pytest.mark.parametrize("name", ["add", "sub", "mul", "floordiv", "pow", "lshift", "rshift"])
def test_python_ints_are_exact_or_raise(name, backend, monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", backend)
    op = getattr(operator, name)

    def result(i, j):
        return op(i, max(j, 0) if name == "pow" else j)  # a negative power would be a float

    @lt.jit
    def f(a, b):  # indices are Python ints
        return lt.fori_loop(a, a + 1, lambda i, c: lt.fori_loop(b, b + 1, lambda j, _: result(i, j), c), 0)

    for a, b in itertools.product([min(edge, 2**63 - 2) for edge in EDGES], repeat=2):
        if (name == "floordiv" and b == 0) or (name in ("pow", "lshift", "rshift") and not 0 <= b <= 64):
            continue
        if -(2**63) <= op(a, b) < 2**63:
            assert f(np.int64(a), np.int64(b)) == op(a, b)
        else:
            with pytest.raises(OverflowError, match="test_meanings"):
                f(np.int64(a), np.int64(b))


def test_a_carried_python_int_does_not_wrap():
    def factorial(n):
        return lt.fori_loop(1, n + 1, lambda i, product: product * i, 1)

    assert factorial(20) == 2432902008176640000
    with pytest.raises(OverflowError):
        factorial(21)


def test_index_arithmetic_needs_no_check():
    f = lt.jit(lambda n: lt.fori_loop(1, n, lambda i, c: c + 0.5 * (2 * i + 1 - i // 2 + (i % 7) ** 2), 0.0))
    assert "require" not in f.program(np.int64(5)).graph.to_dot()


def test_a_draw_in_a_graph_is_fresh_or_refused():
    rng, x = lt.random.default_rng(0), lt.placeholder((1, 50, 1, 1))
    masks = lt.compile([x], [lt.nn.dropout(x, rng=rng), lt.nn.dropout2d(x, rng=rng)])
    for first, second in zip(masks(np.ones(x.shape)), masks(np.ones(x.shape)), strict=True):
        assert not np.array_equal(first, second)
    noise = rng.normal(size=x.shape)
    with pytest.raises(lt.LazyTensorError, match=r"test_meanings.py:\d+: this draw .* lt.constant"):
        lt.compile([x], x + 0.1 * noise)
    assert_array_equal(lt.compile([x], x + lt.constant(noise))(np.zeros(x.shape)), noise)


@pytest.mark.parametrize("function", [lambda x: np.polynomial.polynomial.polyval(X, x), np.ma.sum])
def test_advice_names_no_other_function(function):
    with pytest.raises(lt.LazyTensorError) as caught:
        function(lt.placeholder(2))
    assert "call lt." not in str(caught.value)
