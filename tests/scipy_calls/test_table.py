import importlib
import subprocess
import sys

import numpy as np
import pytest
from scipy import linalg, special

import lazytensor as lt
from lazytensor.scipy import table
from lazytensor.tensor.effects import host_call


def test_a_function_goes_to_its_namesake(check):
    check(lambda call, x: call(special.logsumexp, x, axis=0), np.arange(6.0).reshape(2, 3), wrt=(0,))


def test_a_function_with_no_rule_goes_to_the_host():
    def root(a):
        return table.call(linalg.sqrtm, (a,), {}, lambda *given: host_call(*given, np.eye(2)))

    assert table.covers(linalg.sqrtm) and not table.covers(np.sin) and not table.covers(root)
    np.testing.assert_allclose(lt.jit(root)(np.diag([4.0, 9.0])), np.diag([2.0, 3.0]))


@pytest.mark.parametrize("theirs", table.MODULES)
def test_every_name_is_one_of_scipys(theirs):
    names = importlib.import_module(table.MODULES[theirs]).__all__
    assert [name for name in names if not hasattr(importlib.import_module(theirs), name)] == []


def test_no_file_imports_scipy():
    imports = ", ".join(["sys", "lazytensor.scipy.table", *table.MODULES.values()])
    assert (
        subprocess.check_output(
            [sys.executable, "-c", f"import {imports}; print('scipy' in sys.modules)"]
        ).strip()
        == b"False"
    )
