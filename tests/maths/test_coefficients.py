import runpy
from pathlib import Path

import mpmath
import pytest

SCRIPT = Path(__file__).parents[2] / "tools/derive_coefficients.py"


@pytest.mark.slow
@pytest.mark.parametrize("tag", ["f32", "f64"])
def test_the_script_reproduces_the_committed_coefficients(tag):
    with mpmath.workprec(53):  # the script changes mpmath's precision, and this restores it
        script = runpy.run_path(str(SCRIPT))
        assert script["data_template"](tag) == (script["FOLDER"] / f"coefficients_{tag}.j2").read_text()
