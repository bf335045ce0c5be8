import os
from pathlib import Path

import numpy as np
import pytest

from lazytensor import settings, system
from lazytensor.errors import LazyTensorError

READERS = {
    "LAZYTENSOR_BACKEND": settings.backend,
    "LAZYTENSOR_CACHE_BYTES": settings.cache_bytes,
    "LAZYTENSOR_NUM_THREADS": settings.num_threads,
    "OMP_NUM_THREADS": settings.num_threads,
    "CC": settings.compiler_command,
}
ACCEPTED = {
    "LAZYTENSOR_BACKEND": {"C": "c", " NumPy ": "numpy", "auto": "auto", "": "auto"},
    "LAZYTENSOR_CACHE_BYTES": {
        "": 2**30,
        "0": 0,
        "1": 1,
        "1_000 B": 1000,
        "1e9": 10**9,
        "64k": 2**16,
        "500M": 500 * 2**20,
        "500 MB": 500 * 10**6,
        "2GiB": 2**31,
        "1.5Gi": 3 * 2**29,
    },
    "LAZYTENSOR_NUM_THREADS": {"3": 3, " 12 ": 12, "": system.available_cpus()},
    "OMP_NUM_THREADS": {"4,2": 4, "5": 5, " ": system.available_cpus()},
    "CC": {"": (), "ccache  gcc -O3": ("ccache", "gcc", "-O3"), "'/my tools/cc' -g": ("/my tools/cc", "-g")},
}
REFUSED = {
    "LAZYTENSOR_BACKEND": ["gpu", "c,numpy"],
    "LAZYTENSOR_CACHE_BYTES": ["lots", "-1", "5X", "M", "inf", "1e999", "9" * 400],
    "LAZYTENSOR_NUM_THREADS": ["0", "-2", "1.5", "many", "9" * 5000],
    "OMP_NUM_THREADS": [",2", "four"],
    "CC": ["gcc 'open"],
}


@pytest.fixture(autouse=True)
def nothing_set(monkeypatch):
    for variable in READERS:
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setattr(settings, "_chosen_threads", None)


@pytest.mark.parametrize("variable", READERS)
def test_what_people_type_is_understood_and_the_rest_names_the_variable(monkeypatch, variable):
    for text, meaning in ACCEPTED[variable].items():
        monkeypatch.setenv(variable, text)
        assert READERS[variable]() == meaning
    for text in REFUSED[variable]:
        monkeypatch.setenv(variable, text)
        with pytest.raises(LazyTensorError, match=f"^{variable} is"):
            READERS[variable]()


def test_which_thread_setting_wins(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "7")
    monkeypatch.setenv("LAZYTENSOR_NUM_THREADS", "5")
    settings.set_num_threads(np.int64(3))
    assert settings.num_threads() == 3
    settings.set_num_threads(None)
    assert settings.num_threads() == 5


@pytest.mark.parametrize(
    ("n", "error"), [(0, ValueError), (2.0, TypeError), ("2", TypeError), (True, TypeError)]
)
def test_set_num_threads_refuses(n, error):
    with pytest.raises(error, match="set_num_threads"):
        settings.set_num_threads(n)


def test_the_cache_folder(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    for text in ("~/kept", "kept"):
        monkeypatch.setenv("LAZYTENSOR_CACHE_DIR", text)
        assert settings.cache_dir() == tmp_path / "kept"

    import platformdirs

    monkeypatch.setenv("LAZYTENSOR_CACHE_DIR", "")
    for base in ("", str(tmp_path / "xdg")):
        monkeypatch.setenv("XDG_CACHE_HOME", base)
        assert settings.cache_dir() == Path(platformdirs.user_cache_dir("lazytensor"))


@pytest.mark.parametrize(
    ("membership", "files", "cpus"),
    [
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "250000 100000"}, 3),
        ("0::/outside/the/container", {"cpu.max": "50000 100000"}, 1),
        ("0::/", {"cpu.max": "max 100000"}, None),
        ("4:cpu,cpuacct:/x", {"cpu/x/cpu.cfs_quota_us": "200000", "cpu/x/cpu.cfs_period_us": "100000"}, 2),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, None),
        ("", {}, None),
    ],
)
def test_cgroup_quotas(tmp_path, membership, files, cpus):
    for name, text in {"membership": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert system.cgroup_cpus(str(tmp_path / "membership"), str(tmp_path)) == cpus


@pytest.mark.parametrize(("quota", "threads"), [(None, 3), (2, 2), (8, 3)])
def test_the_default_is_the_least_of_affinity_and_quota(monkeypatch, quota, threads):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 4, 5}, raising=False)
    monkeypatch.setattr(system, "cgroup_cpus", lambda: quota)
    assert settings.num_threads() == threads
