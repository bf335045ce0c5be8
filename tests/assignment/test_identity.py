"""Which results are scalars, new arrays or old ones: a later write shows the difference."""

import numpy as np
import pytest

import lazytensor as lt

RESULTS = """
z.sum().real; z[0].imag; v[0].imag; v[0].T; v[0].squeeze(); np.reshape(v[0], ()); np.flip(v[0, ...])
v[0, ...] ** 0; np.power(v[0, ...], 1); v[0, ...].round(); np.clip(v[0], None, None); np.nanmax(v)
np.sinc(v[0]); np.inner(v, v); np.interp(v[0], [0, 1], [2, 3]); np.digitize(v[0], [0, 1]); np.median(v)
np.fmax(v[0], 1); np.nan_to_num(v[0]); v[0].astype(int); v[0].copy(); np.linalg.norm(v); np.polyval(v, v[0])
np.where(v[0] > 0, 1.0, 2.0); np.copy(v[0]); np.tensordot(v, v, 1); np.select([v[0] > 0], [v[1]])
np.roll(v[0, ...], 1); v[0, ...].astype(int); v[0][...]; v[:1].squeeze()
v.conj(); np.conj(v); z.conj(); np.linalg.matrix_power(m, 1); np.linalg.matrix_power(m, 2)
m[np.where(v[0] > 0, 0, 1)]; m[v.argmax() % 2]; np.rollaxis(m, 1); m.view(float)
"""


def arguments():
    return np.array([0.5, -1.5, 2.0]), np.array([1 + 2j, 3 - 1j]), np.array([[1.0, 2.0], [3.0, 4.0]])


@pytest.fixture(autouse=True)
def on_numpy(monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", "numpy")


@pytest.mark.parametrize("expression", RESULTS.strip().replace("\n", "; ").split("; "))
def test_a_write_to_a_result_shows_where_it_does_in_numpy(expression):
    def program(v, z, m):
        result = before = eval(expression, {"np": np, "v": v, "z": z, "m": m})
        result += 1
        return result, before, v, z, m

    expected = program(*arguments())
    for found in (lt.jit(program)(*arguments()), lt.evaluate(*program(*map(lt.asarray, arguments())))):
        for ours, theirs in zip(found, expected, strict=True):
            np.testing.assert_allclose(ours, theirs, 1e-14, strict=True)


@pytest.mark.parametrize(
    "make",
    [
        lambda x: np.ones((2, 3), order="F", like=x),
        lambda x: np.full_like(x, 7, order="F"),
        lambda x: np.eye(2, 3, order="F", like=x),
        lambda x: np.array(x, order="F", like=x),
        lambda x: np.asfortranarray(x.copy(), like=x),
        lambda x: x.copy("F"),
    ],
)
def test_fortran_order_decides_which_reshapes_are_views(make):
    def program(x):
        y = make(x)
        y.ravel()[1] = -1
        y.ravel("F")[2] = -2
        y[1, 2] += x[0, 1]
        return y

    x = np.arange(6.0).reshape(2, 3)
    np.testing.assert_array_equal(lt.jit(program)(x), program(x), strict=True)


@pytest.mark.parametrize(
    ("statement", "error", "advice"),
    [
        ("x.shape = (3, 1)", lt.LazyTensorError, r"x\.reshape"),
        ("x.view(np.int64)", TypeError, r"x\.astype"),
        ("x.astype(np.uint8)[0] = 300", OverflowError, "300 out of bounds"),
        ("np.real_if_close(x + 0j)", lt.LazyTensorError, r"x\.real"),
    ],
)
def test_errors_name_the_line_and_the_fix(statement, error, advice):
    with pytest.raises(error, match=f"^<string>:1: .*{advice}"):
        lt.jit(lambda x: exec(statement, {"np": np, "x": x}))(np.ones(3))
