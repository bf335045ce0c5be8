"""The examples of loops, each against an answer that owes nothing to lazytensor."""

import os
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import lazytensor as lt

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.slow


def example(name):
    return runpy.run_path(str(ROOT / "examples" / f"{name}.py"))


def test_the_fit_finds_the_rates_that_scipy_made_the_data_with():
    ode = example("fit_ode")
    for noise, tolerance in [(0, 1e-5), (0.1, 0.05)]:
        rates, _ = ode["fit"](ode["observations"](noise))
        np.testing.assert_allclose(rates, ode["TRUE_RATES"], rtol=tolerance)


def test_the_epidemic_is_fitted_to_the_values_that_made_its_cases():
    epidemic = example("epidemic")
    cases = epidemic["observations"](0)
    found = epidemic["fit"](cases)
    np.testing.assert_allclose(found, epidemic["TRUE_VALUES"], rtol=0.1)
    assert epidemic["surprise"](np.log(found), cases) < epidemic["surprise"](
        np.log(epidemic["TRUE_VALUES"]), cases
    )


def test_the_price_and_greeks_are_those_of_black_and_scholes():
    option = example("option_greeks")
    for market in (option["MARKET"], {"spot": 110.0, "volatility": 0.3, "rate": 0.02, "years": 0.5}):
        # About four standard errors of the noisiest estimate, which is gamma's.
        assert option["monte_carlo"](market, 400_000) == pytest.approx(
            option["black_scholes"](**market), rel=0.025
        )


def test_the_draws_follow_the_conjugate_posterior():
    hmc = example("hmc")
    chains, acceptance = hmc["sample"](lt.random.default_rng(1), 8, 5000)
    mean, covariance = hmc["exact_posterior"]()
    whitened = np.linalg.solve(np.linalg.cholesky(covariance), (chains.reshape(-1, 2) - mean).T)
    np.testing.assert_allclose(whitened.mean(axis=1), 0, atol=0.03)
    np.testing.assert_allclose(np.cov(whitened), np.eye(2), atol=0.06)
    assert 0.6 < acceptance < 1
    assert abs(np.corrcoef(chains[:2, :, 0])[0, 1]) < 0.1


def test_the_process_is_fitted_as_by_an_optimiser_with_no_gradient():
    process = example("gaussian_process")
    x, y = process["samples"](80)
    found = process["optimize"].minimize(process["surprise"], np.zeros(3), (x, y), "Nelder-Mead")
    np.testing.assert_allclose(process["fit"](x, y), np.exp(found.x), rtol=1e-3)


def test_the_beam_gets_stiffer_and_no_heavier():
    beam = example("topology")
    design, history = beam["optimise"](30)
    assert beam["compliance"](design) < history[-1] < history[0] / 4
    assert design.mean() == pytest.approx(beam["FILL"])


@pytest.mark.parametrize(
    "name", ["fit_ode", "option_greeks", "hmc", "gaussian_process", "topology", "epidemic"]
)
def test_each_has_help_and_writes_its_plot(name, tmp_path):
    def run(*arguments):
        command = [sys.executable, ROOT / "examples" / f"{name}.py", *arguments]
        return subprocess.check_output(
            command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(ROOT)}, text=True
        )

    assert "--out" in run("--help")
    assert f"{name}.png" in run()
    assert (tmp_path / "out" / f"{name}.png").read_bytes().startswith(b"\x89PNG")
