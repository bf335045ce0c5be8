import numpy as np
import pytest
from numpy import polynomial

rng = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("kind", "prefix"), [("Polynomial", "poly"), ("Chebyshev", "cheb"), ("Legendre", "leg")]
)
def test_series(check, kind, prefix):
    module, series = getattr(polynomial, kind.lower()), getattr(polynomial, kind)
    val, vander, der = (getattr(module, prefix + name) for name in ("val", "vander", "der"))
    fitted = series.fit(np.arange(6), rng.normal(size=6), 3)

    def program(call, x, c):
        return [
            *[call(val, x, c[:n, 0]) for n in (1, 2, 5)],
            call(val, x, c),
            call(val, x[:2], c, tensor=False),
            call(val, x[0], [1, 2, 3]),
            call(vander, x, 4),
            call(der, c, 2, scl=0.5),
            call(fitted, x),
            call(call(call(series, c[:, 0], domain=[0, 4]).deriv), x),
        ]

    check(program, rng.uniform(-1, 1, 3), rng.normal(size=(5, 2)), wrt=(0, 1))
