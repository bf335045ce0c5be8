import importlib
import subprocess
import sys

import numpy as np
import pytest
from scipy import linalg, sparse, special, stats

import lazytensor as lt
from lazytensor.scipy import table
from lazytensor.tensor.effects import host_call
from tests.export.harness import exported


def test_a_function_goes_to_its_namesake(check):
    check(lambda call, x: call(special.logsumexp, x, axis=0), np.arange(6.0).reshape(2, 3), wrt=(0,))


def test_a_function_with_no_rule_goes_to_the_host():
    def root(a):
        return table.call(linalg.sqrtm, (a,), {}, lambda *given: host_call(*given, np.eye(2)))

    assert table.covers(linalg.sqrtm) and not table.covers(np.sin) and not table.covers(root)
    np.testing.assert_allclose(lt.jit(root)(np.diag([4.0, 9.0])), np.diag([2.0, 3.0]))


@pytest.mark.parametrize("ours", sorted(set(table.MODULES.values())))
def test_every_name_is_one_of_scipys(ours):
    modules = [importlib.import_module(name) for name, mirror in table.MODULES.items() if mirror == ours]
    assert set(importlib.import_module(ours).__all__) <= {name for module in modules for name in dir(module)}


def test_no_file_imports_scipy():
    imports = ", ".join(["sys", "lazytensor.scipy.table", *table.MODULES.values()])
    assert (
        subprocess.check_output(
            [sys.executable, "-c", f"import {imports}; print('scipy' in sys.modules)"]
        ).strip()
        == b"False"
    )


def test_what_runs_in_c_is_exported(call, tmp_path):
    def program(call, band, x):
        y = call(sparse.diags, [x[1:], x], [1, 0]) @ call(linalg.solve_banded, (1, 1), band, x)
        factors = call(linalg.lu_factor, call(linalg.expm, call(linalg.toeplitz, x)))
        return call(stats.gamma.cdf, call(linalg.lu_solve, factors, y) ** 2, 2.0)

    arguments = np.arange(1.0, 13).reshape(3, 4), np.linspace(1, 0.1, 4)
    [found] = exported(lambda *given: program(call, *given), arguments, tmp_path)(*arguments)
    np.testing.assert_allclose(found, program(lambda f, *given: f(*given), *arguments))
