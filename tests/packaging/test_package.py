import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import lazytensor as lt


def test_every_public_name_exists_once():
    assert len(set(lt.__all__)) == len(lt.__all__)
    assert all(hasattr(lt, name) for name in lt.__all__)
    assert lt.__version__[0].isdigit()


def test_an_unsupported_numpy_name_says_so():
    with pytest.raises(TypeError, match=r"does not support numpy\.busday_count"):
        lt.busday_count(1, 2)
    assert not hasattr(lt, "busday_count")
    with pytest.raises(AttributeError, match="no attribute 'tnah'"):
        lt.tnah(1.0)


def test_importing_loads_nothing_slow():
    code = "import sys, lazytensor; print(*sorted({'networkx', 'jinja2', 'subprocess'} & set(sys.modules)))"
    root = Path(lt.__file__).parents[1]
    assert subprocess.check_output([sys.executable, "-c", code], cwd=root, text=True).strip() == ""


def test_clearing_the_cache_makes_known_graphs_compile_again(monkeypatch, tmp_path):
    monkeypatch.setenv("LAZYTENSOR_CACHE_DIR", str(tmp_path / "kernels"))
    for _ in range(2):
        lt.cache.clear()
        assert lt.cache.info().entries == 0
        assert (lt.asarray(np.ones(3)) + 1).tolist() == [2, 2, 2]
        assert lt.cache.info().entries > 0
