"""Writes lazytensor/special/series.py: Chebyshev series of special functions, found with mpmath."""

from pathlib import Path

import mpmath as mp

FILE = Path(__file__).resolve().parents[1] / "lazytensor/special/series.py"
POINTS = 48
mp.mp.dps = 50


def chebyshev(function, low, high):
    """The interpolant's coefficients, without those that no longer change a float64."""
    angles = [mp.pi * (j + 0.5) / POINTS for j in range(POINTS)]
    values = [function(low + (high - low) * (mp.cos(angle) + 1) / 2) for angle in angles]
    terms = [2 * mp.fdot(values, [mp.cos(k * angle) for angle in angles]) / POINTS for k in range(POINTS)]
    terms[0] /= 2
    count = max(k for k, term in enumerate(terms) if abs(term) > 2e-18 * max(map(abs, values))) + 1
    assert count < POINTS - 2, "the series has not converged"
    return [float(term) for term in terms[:count]]


def hankel(order, x):
    """P + iQ, the slowly varying factor of J + iY."""
    turn = mp.expj(-(x - (2 * order + 1) * mp.pi / 4))
    return (mp.besselj(order, x) + 1j * mp.bessely(order, x)) * turn * mp.sqrt(mp.pi * x / 2)


def normal_tail(r):
    """The x with ndtr(-x) = exp(-r * r)."""
    return mp.findroot(lambda x: mp.log(mp.ncdf(-x)) + r * r, 1.3 * r)


def of_root(function):
    return lambda square: function(mp.sqrt(square))


def of_inverse(function):
    return lambda inverse: function(1 / inverse)


def bessel_rows(n):
    def near_y(x):
        return (mp.bessely(n, x) - 2 / mp.pi * (mp.log(x) * mp.besselj(n, x) - n / x)) / x**n

    def near_k(x):
        return (mp.besselk(n, x) + (-1) ** n * mp.log(x / 2) * mp.besseli(n, x)) * x**n

    return {
        f"near_j{n}": (of_root(lambda x: mp.besselj(n, x) / x**n), 0, 25),
        f"near_y{n}": (of_root(near_y), 0, 25),
        f"p{n}": (of_root(of_inverse(lambda x: hankel(n, x).real)), 0, 0.04),
        f"q{n}": (of_root(of_inverse(lambda x: hankel(n, x).imag * x)), 0, 0.04),
        f"near_i{n}": (lambda x: mp.besseli(n, x) * mp.exp(-x) / x**n, 0, 8),
        f"far_i{n}": (of_inverse(lambda x: mp.besseli(n, x) * mp.exp(-x) * mp.sqrt(x)), 0, 0.125),
        f"near_k{n}": (of_root(near_k), 0, 4),
        f"far_k{n}": (of_inverse(lambda x: mp.besselk(n, x) * mp.exp(x) * mp.sqrt(x)), 0, 0.5),
    }


ROWS = {
    **bessel_rows(0),
    **bessel_rows(1),
    "erfcx": (lambda t: (x := 4 / t - 4, (1 + 2 * x) * mp.erfc(x) * mp.exp(x * x))[1], 0, 1),
    "near_ndtri": (of_root(lambda q: mp.sqrt(2) * mp.erfinv(2 * q) / q), 0, 0.16),
    "far_ndtri": (lambda u: normal_tail(mp.exp(u)) / mp.exp(u), 0.4, 3.4),
}

if __name__ == "__main__":
    lines = [
        '"""Written by tools/derive_series.py. Each row is an interval, and Chebyshev coefficients on it."""',
        "",
        "SERIES: dict[str, tuple[float, float, tuple[float, ...]]] = {",
    ]
    for name, (function, low, high) in ROWS.items():
        terms = [f"{term!r}," for term in chebyshev(function, mp.mpf(low), mp.mpf(high))]
        rows = ["        " + " ".join(terms[at : at + 4]) for at in range(0, len(terms), 4)]
        lines += [f'    "{name}": ({low}, {high}, (', *rows, "    )),"]
    FILE.write_text("\n".join([*lines, "}  # fmt: skip", ""]), encoding="utf-8")
