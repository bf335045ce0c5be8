"""Derives the constants and minimax polynomials of the vector maths, and writes them as data templates.

Run `python tools/derive_coefficients.py` after changing a row of `FITS`. It needs mpmath.
"""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from pathlib import Path

from mpmath import mp, mpf

FOLDER = Path(__file__).resolve().parents[1] / "codegen/templates/c/functions"
PRECISION = {"f32": 24, "f64": 53}
WORKING_BITS = 256
GRID_POINTS = 500
REFITS = 4

mp.prec = WORKING_BITS


@dataclass(frozen=True)
class Fit:
    """A polynomial p that stands for `function`, with `weight` turning its error into the result's."""

    name: str
    meaning: str
    function: Callable[[mpf], mpf]
    weight: Callable[[mpf], mpf]
    interval: tuple[mpf, mpf]
    terms: dict[str, int]  # by dtype tag


def series_tail(name: str, meaning: str, whole: Callable[[mpf], mpf], reach: mpf, **terms: int) -> Fit:
    """The fit of whole(x) = 1 + z p(z), for an even function, with z = x * x and |x| <= reach."""
    return Fit(
        name,
        f"{meaning} = 1 + z p(z), z = x^2",
        lambda z: (whole(mp.sqrt(z)) - 1) / z,
        lambda z: z / whole(mp.sqrt(z)),
        (mpf(0), reach**2),
        terms,
    )


def growth(name: str, meaning: str, rate: mpf, reach: mpf, **terms: int) -> Fit:
    """The fit of exp(rate x) = 1 + x p(x)."""
    return Fit(
        name,
        f"{meaning} = 1 + x p(x)",
        lambda x: mp.expm1(rate * x) / x,
        lambda x: abs(x) / mp.exp(rate * x),
        (-reach, reach),
        terms,
    )


def raised_sine(tag: str, terms: int) -> Fit:
    """Aims a little high at the peak, where the clamp then gives exactly 1 despite rounding."""
    lift = mp.ldexp(0.8, -PRECISION[tag])
    return series_tail(
        "sin", "sin(x) / x", lambda x: mp.sinc(x) * (1 + lift * (2 * x / mp.pi) ** 8), PI / 2, **{tag: terms}
    )


def erf_exponent(reach: int, tag: str, terms: int) -> Fit:
    # Where erfc is far below the last bit, the floor keeps the exponent near enough for erf to round to 1.
    floor = mp.ldexp(16, -PRECISION[tag])
    return Fit(
        "erf",
        "erfc(x) = exp(-x - x p(x))",
        lambda x: -mp.log(mp.erfc(x)) / x - 1,
        lambda x: x * max(mp.erfc(x) / mp.erf(x), floor),
        (mpf(0), mpf(reach)),
        {tag: terms},
    )


def inverse_erfcx_slope(t: mpf) -> mpf:
    x = 4 * (1 + t) / (1 - t)
    return (mp.exp(-x * x) / mp.erfc(x) - 1) / x


def near_gamma_zeros(name: str, meaning: str, function: Callable[[mpf], mpf], **terms: int) -> Fit:
    """A fit for x from 1/2 to 8, in a variable that keeps the poles far from that interval."""

    def of_s(s: mpf) -> mpf:
        return function(2 * (1 + s) / (1 - s))

    reach = mpf(3) / 5
    return Fit(name, f"{meaning}, s = (x - 2) / (x + 2)", of_s, lambda s: 1 / of_s(s), (-reach, reach), terms)


def asymptotic(name: str, meaning: str, rest: Callable[[mpf], mpf], power: int, **terms: int) -> Fit:
    """The fit of rest(x) = p(z) / x^power, with z = 1 / x^2, for x from 8 on."""
    return Fit(
        name,
        f"{meaning}, z = 1 / x^2",
        lambda z: rest(z**-0.5) / mp.sqrt(z) ** power,
        lambda z: mp.sqrt(z) ** power / 2,
        (mpf(0), mpf(1) / 64),
        terms,
    )


# A range reduction rounds its quotient, so what is left may lie a little outside the ideal interval.
LN2, PI = mp.ln2 * mpf("1.0001"), mp.pi * mpf("1.01")
LOG_REACH = 3 - 2 * mp.sqrt(2)  # of (m - 1) / (m + 1), for m within a factor sqrt(2) of 1
DIGAMMA_ZERO = mp.findroot(mp.digamma, 1.5)

FITS = (
    growth("exp", "exp(x / 2)", mpf(0.5), LN2, f32=6, f64=11),
    growth("exp2", "2^x", +mp.ln2, mpf(0.5), f32=5, f64=10),
    Fit(
        "expm1",
        "expm1(x) = x + x^2 p(x)",
        lambda x: (mp.expm1(x) - x) / x**2,
        lambda x: x**2 / abs(mp.expm1(x)),
        (-LN2 / 2, LN2 / 2),
        {"f32": 5, "f64": 10},
    ),
    series_tail("coth", "x coth(x)", lambda x: x * mp.coth(x), LN2 / 4, f32=2, f64=5),
    series_tail("sinh", "sinh(x) / x", lambda x: mp.sinh(x) / x, LN2 / 2, f32=2, f64=5),
    series_tail("cosh", "cosh(x)", mp.cosh, LN2 / 2, f32=3, f64=5),
    series_tail("atanh", "atanh(x) / x", lambda x: mp.atanh(x) / x, LOG_REACH, f32=3, f64=7),
    raised_sine("f32", 4),
    raised_sine("f64", 8),
    series_tail("cot", "x cot(x)", lambda x: x * mp.cot(x), PI / 4, f32=4, f64=9),
    series_tail("asin", "asin(x) / x", lambda x: mp.asin(x) / x, mpf(0.5), f32=5, f64=12),
    series_tail("atan", "atan(x) / x", lambda x: mp.atan(x) / x, mpf(1), f32=8, f64=19),
    erf_exponent(4, "f32", 9),
    erf_exponent(6, "f64", 24),
    # pow multiplies the error of its logarithm by up to 700. Its float32 form works in doubles.
    Fit(
        "long_atanh",
        "atanh(x) / x = 1 + z / 3 + z^2 p(z), z = x^2",
        lambda z: (mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 1 - z / 3) / z**2,
        lambda z: z**2,
        (mpf(0), LOG_REACH**2),
        {"f64": 7},
    ),
    series_tail("short_atanh", "atanh(x) / x", lambda x: mp.atanh(x) / x, LOG_REACH, f64=4),
    growth("short_exp2", "2^x", +mp.ln2, mpf(0.5), f64=7),
    Fit(
        "erfcx",
        "exp(-x^2) / erfc(x) = 1 + x p(t), t = (x - 4) / (x + 4)",
        inverse_erfcx_slope,
        lambda t: 1 / (inverse_erfcx_slope(t) + (1 - t) / (1 + t) / 4),
        (mpf(-1), mpf(1)),
        {"f32": 13, "f64": 28},
    ),
    near_gamma_zeros(
        "gammaln",
        "gammaln(x) = (x - 1) (x - 2) p(s)",
        lambda x: mp.loggamma(x) / ((x - 1) * (x - 2)),
        f32=16,
        f64=32,
    ),
    near_gamma_zeros(
        "digamma",
        "digamma(x) = (x - zero) p(s) / x",
        lambda x: mp.digamma(x) * x / (x - DIGAMMA_ZERO),
        f32=14,
        f64=32,
    ),
    # digamma subtracts this over x, so its absolute error counts.
    Fit(
        "cot_pi",
        "pi x cot(pi x) = 1 + z p(z), z = x^2",
        lambda z: (mp.pi * mp.sqrt(z) * mp.cot(mp.pi * mp.sqrt(z)) - 1) / z,
        lambda z: 2 * z,
        (mpf(0), mpf(1) / 4),
        {"f32": 7, "f64": 15},
    ),
    asymptotic(
        "far_gammaln",
        "gammaln(x) = (x - 1/2) log(x) - x + log(2 pi) / 2 + p(z) / x",
        lambda x: mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2,
        1,
        f32=2,
        f64=6,
    ),
    asymptotic(
        "far_digamma",
        "digamma(x) = log(x) - 1 / (2 x) - z p(z)",
        lambda x: mp.log(x) - 0.5 / x - mp.digamma(x),
        2,
        f32=2,
        f64=6,
    ),
)


def rounded(value: mpf, bits: int, direction: str = "n") -> mpf:
    return mp.fadd(value, 0, prec=bits, rounding=direction)


def minimax(grid: Sequence[mpf], values: Sequence[mpf], weights: Sequence[mpf], terms: int) -> list[mpf]:
    """The polynomial with the least weighted error on the grid, by Remez's exchange. Lowest power first."""
    reference = [len(grid) * (3 * k + 1) // (3 * terms + 3) for k in range(terms + 1)]
    for _ in range(100):
        rows = [
            [grid[i] ** power for power in range(terms)] + [(-1) ** k / weights[i]]
            for k, i in enumerate(reference)
        ]
        *coefficients, level = mp.lu_solve(rows, [values[i] for i in reference])
        errors = [
            weight * (value - reduce(lambda total, c, x=x: c + x * total, coefficients[::-1]))
            for x, value, weight in zip(grid, values, weights, strict=True)
        ]
        if max(map(abs, errors)) <= abs(level) * 1.01:
            return coefficients
        reference = alternating_peaks(errors, abs(level) * (1 - 1e-9), terms + 1)
    raise ArithmeticError("the exchange did not converge")


def alternating_peaks(errors: Sequence[mpf], least: mpf, count: int) -> list[int]:
    """Where `count` errors of alternating sign and at least this size lie, the largest among them."""
    peaks: list[int] = []
    for i, error in enumerate(errors):
        if abs(error) < least:
            continue
        if not peaks or error * errors[peaks[-1]] < 0:
            peaks.append(i)
        elif abs(error) > abs(errors[peaks[-1]]):
            peaks[-1] = i
    while len(peaks) > count:
        # Signs still alternate without either end, or without any two neighbours.
        spans = [(0, 1), (len(peaks) - 1, len(peaks))]
        spans += [(k, k + 2) for k in range(len(peaks) - 1) if len(peaks) > count + 1]
        start, stop = min(spans, key=lambda span: max(abs(errors[i]) for i in peaks[span[0] : span[1]]))
        del peaks[start:stop]
    return peaks


def derive(fit: Fit, tag: str) -> tuple[list[mpf], mpf]:
    """The coefficients, rounded to the dtype, and the largest relative error that they leave."""
    low, high = fit.interval
    angles = [mp.pi * (i + 0.5) / GRID_POINTS for i in range(GRID_POINTS)]
    grid = [low + (high - low) * (1 - mp.cos(angle)) / 2 for angle in angles]
    values, weights = [fit.function(x) for x in grid], [fit.weight(x) for x in grid]
    coefficients: list[mpf] = []
    for power in range(fit.terms[tag]):
        # After rounding one of the leading coefficients, fit the rest again to make up for it.
        if power <= REFITS:
            rest = minimax(grid, values, weights, fit.terms[tag] - power)
        coefficients.append(rounded(rest.pop(0), PRECISION[tag]))
        values = [(value - coefficients[-1]) / x for x, value in zip(grid, values, strict=True)]
        weights = [weight * abs(x) for x, weight in zip(grid, weights, strict=True)]
    return coefficients, max(abs(value * weight) for value, weight in zip(values, weights, strict=True))


def parts(value: mpf, *widths: int) -> list[mpf]:
    """Positive numbers of these many bits whose sum is nearly `value`."""
    found: list[mpf] = []
    for bits in widths:
        found.append(rounded(value - sum(found), bits, "d"))
    return found


def constants(bits: int) -> dict[str, mpf | list[mpf]]:
    short = bits - (9 if bits == 24 else 12)  # times any exponent, it is exact
    return {
        "pi": rounded(mp.pi, bits),
        "inverse_pi": rounded(1 / mp.pi, bits),
        "ln2": rounded(mp.ln2, bits),
        "log2_e": rounded(1 / mp.ln2, bits),
        "log10_e": rounded(1 / mp.ln10, bits),
        "root_half": rounded(mp.sqrt(0.5), bits),
        "root_two_over_pi": rounded(mp.sqrt(2 / mp.pi), bits),
        "stirling": rounded((mp.log(2 * mp.pi) - 1) / 2, bits),
        "digamma_zero_parts": parts(DIGAMMA_ZERO, bits, bits),
        "pi_parts": parts(mp.pi, bits, bits, bits),
        "ln2_parts": parts(mp.ln2, short, bits),
        "log10_2_parts": parts(mp.log10(2), short, bits),
        "third_parts": parts(mpf(1) / 3, bits, bits),
    }


def assignment(name: str, value: mpf | list[mpf]) -> str:
    number = [float(part) for part in value] if isinstance(value, list) else float(value)
    return textwrap.fill(f"{{% set {name} = {number!r} %}}", 110, subsequent_indent="    ")


def data_template(tag: str) -> str:
    """The text of coefficients_TAG.j2."""
    lines = ["{# Written by tools/derive_coefficients.py. Polynomials list their lowest power first. #}"]
    lines += [assignment(name, value) for name, value in constants(PRECISION[tag]).items()]
    for fit in FITS:
        if tag in fit.terms:
            coefficients, error = derive(fit, tag)
            lines.append(f"{{# {fit.meaning}; relative error {float(error):.1e} #}}")
            lines.append(assignment(fit.name, coefficients))
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    for dtype_tag in PRECISION:
        (FOLDER / f"coefficients_{dtype_tag}.j2").write_text(data_template(dtype_tag))
