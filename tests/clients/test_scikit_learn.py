"""scikit-learn's estimators on Tensors. SciPy reads its array API switch at import, hence the subprocess."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = """
import numpy as np
import sklearn
from sklearn.datasets import load_iris
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

import lazytensor as lt

x, labels = load_iris(return_X_y=True)


def classifier():
    return make_pipeline(StandardScaler(), PCA(3, svd_solver="full"), LinearDiscriminantAnalysis())


def regressor():
    return make_pipeline(MinMaxScaler(), Ridge(solver="svd"))


for make, y, method in ((classifier, labels, "predict_proba"), (regressor, x[:, 0] * x[:, 2], "predict")):
    plain = make().fit(x, y)
    with sklearn.config_context(array_api_dispatch=True):
        ours = make().fit(lt.asarray(x), lt.asarray(y))
        found = getattr(ours, method)(lt.asarray(x))
        score = ours.score(lt.asarray(x), lt.asarray(y))
    assert isinstance(found, lt.Tensor) and isinstance(ours[-1].coef_, lt.Tensor)
    np.testing.assert_allclose(found.numpy(), getattr(plain, method)(x), rtol=1e-9)
    np.testing.assert_allclose(score, plain.score(x, y), rtol=1e-12)
"""


@pytest.mark.parametrize("backend", ["auto", pytest.param("c", marks=pytest.mark.slow)])
@pytest.mark.slow
def test_pipelines_with_array_api_dispatch(backend):
    settings = {"SCIPY_ARRAY_API": "1", "LAZYTENSOR_BACKEND": backend}
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT],
        cwd=Path(__file__).parents[2],
        env=os.environ | settings,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
