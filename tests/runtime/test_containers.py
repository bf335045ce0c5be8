"""What containers and hardened servers take away."""

import importlib.util
import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

ONE = "check_additions(1); print(cache.info().compiled, cache.info().loaded)"

# The mounts are in a namespace of the child's own, and end with it.
NOEXEC = """
import subprocess
if "MOUNTED" not in os.environ:
    os.execvpe("unshare", ["unshare", "-rm", sys.executable, __file__], {**os.environ, "MOUNTED": "1"})

def forbid(folder):
    os.makedirs(folder, exist_ok=True)
    subprocess.run(["mount", "-t", "tmpfs", "-o", "noexec,mode=700", "none", folder], check=True)
"""


def test_loops_and_host_steps_need_no_memory_that_is_writable_and_executable(sandbox):
    code = """
        import ctypes, mmap
        PR_SET_MDWE, refuse = 65, map(ctypes.c_ulong, (1, 0, 0, 0))
        if sys.platform != "linux" or ctypes.CDLL(None).prctl(PR_SET_MDWE, *refuse):
            sys.exit()
        np.testing.assert_raises(PermissionError, mmap.mmap, -1, 1, prot=mmap.PROT_WRITE | mmap.PROT_EXEC)
        from tests.platforms import sample
        sample.loops()
        sample.host_steps()
        print("ran")
    """
    if sandbox.run_on_shared_cache(code) != "ran":
        pytest.skip("only Linux 6.3 and later can forbid such memory")


def test_a_noexec_folder_is_named_as_the_cause(sandbox):
    mount = ["unshare", "-rm", "mount", "-t", "tmpfs", "none", sandbox.temporary]
    if not shutil.which("unshare") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("this user cannot mount a file system")
    code = """
import pytest
from lazytensor.cli import doctor
from lazytensor.errors import LazyTensorError

forbid("cache")
with pytest.warns(RuntimeWarning, match="mounted noexec.*LAZYTENSOR_CACHE_DIR.*allows execution"):
    check_additions(1)
fault = dict(doctor.examine())["cache"]
assert isinstance(fault, LazyTensorError) and "mounted noexec" in str(fault)
forbid("temporary")
with pytest.raises(LazyTensorError, match="temporary, which is mounted noexec"):
    check_additions(2)
os.environ["LAZYTENSOR_CACHE_DIR"] = "elsewhere"
check_additions(2)
print(cache.info().entries)
"""
    assert sandbox.run(NOEXEC + code) == "1"


@pytest.mark.slow
def test_a_cache_baked_into_an_image_hits(sandbox):
    code = "from tests.platforms import sample; sample.special(); print(cache.info().compiled)"
    assert sandbox.run(code) != "0"
    for file in (sandbox.cc, *sandbox.kernels.iterdir()):
        os.utime(file, (seconds := file.stat().st_mtime_ns // 10**9, seconds))
    assert sandbox.run(code + "; print('jinja2' in sys.modules)") == "0\nFalse"


@pytest.mark.slow
def test_zigs_cache_is_part_of_ours(sandbox):
    package = importlib.util.find_spec("ziglang") or pytest.skip("this needs the ziglang package")
    (home := sandbox.folder / "home").write_text("not even root can make a folder here")
    cc = shlex.join([str(Path(package.origin).with_name("zig")), "cc"])
    variables, zig = {"CC": cc, "HOME": home, "XDG_CACHE_HOME": home}, sandbox.kernels / "zig"
    assert sandbox.run(ONE, **variables) == "1 0"
    (zig / "ballast").write_bytes(bytes(10**6))
    on_disk = sum(file.stat().st_size for file in sandbox.cache.rglob("*") if file.is_file())
    assert sandbox.run("print(cache.info().bytes)") == str(on_disk)
    sandbox.run("check_additions(2)", LAZYTENSOR_CACHE_BYTES=10**6, **variables)
    assert not zig.exists()

    zig.mkdir(0o700)
    for name in ("h", "o", "z", "tmp"):
        (zig / name).write_text("damage")
    sandbox.run("check_additions(3)", **variables)
    sandbox.run("check_additions(4); cache.clear()", **variables)
    assert not list(sandbox.kernels.iterdir())

    assert sandbox.run(ONE, warnings=1, LAZYTENSOR_CACHE_DIR=home / "cache", **variables) == "1 0"
    assert not list(sandbox.temporary.iterdir())
