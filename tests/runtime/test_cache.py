"""The kernel cache, in real processes with a real compiler."""

import os
import shlex
import shutil
import signal
import stat

import pytest

from lazytensor import system
from lazytensor.runtime import compiler

COUNTS = "\nprint(cache.info().compiled, cache.info().loaded)"
ONE = "check_additions(1)" + COUNTS
THREE = "check_additions(1, 2, 3)" + COUNTS
NOBODY = 65534

# Root ignores permissions, so the child is someone else while it has the cache open (only then, as Python
# and the compiler may be in root's home). The folders above its own are closed to that user.
AS_ORDINARY_USER = f"""
import contextlib, pathlib
from lazytensor.runtime import store

@contextlib.contextmanager
def opened_by_nobody(directory, create=False, opened=store.opened):
    os.seteuid({NOBODY})
    try:
        with opened(pathlib.Path("cache"), create) as folder:
            yield folder
    finally:
        os.seteuid(0)

if os.geteuid() == 0:
    os.chmod(".", 0o755)
    store.opened = opened_by_nobody
"""


def total_bytes(folder):
    return sum(file.stat().st_size for file in folder.iterdir())


def test_a_warm_start_runs_no_compiler_and_finds_each_kernel_alone(sandbox):
    assert sandbox.run("check_additions(*range(12))" + COUNTS) == "12 0"
    assert sandbox.compiler_runs() == min(system.available_cpus(), 12) + 1  # and one for the runtime
    assert sandbox.run("check_additions(7); check_additions(7, 2, 7)" + COUNTS) == "0 2"
    assert sandbox.compiler_runs() == 0

    info = sandbox.run("i = cache.info(); print(i.directory, i.entries, i.bytes, i.limit)")
    assert info == f"{sandbox.cache} 13 {total_bytes(sandbox.kernels)} {2**30}"
    assert stat.S_IMODE(sandbox.cache.stat().st_mode) == stat.S_IMODE(sandbox.kernels.stat().st_mode) == 0o700
    assert not list(sandbox.temporary.glob("lazytensor*"))

    slow = "{'jinja2', 'pycparser', 'subprocess', 'tempfile', 'platformdirs'}"
    assert sandbox.run(f"check_additions(3); print(sorted({slow} & set(sys.modules)))") == "[]"


def test_many_processes_fill_one_empty_cache(sandbox):
    processes = [sandbox.start(f"check_additions(0, {number % 2 + 1})") for number in range(5)]
    for process in processes:
        sandbox.finish(process)
    assert {file.suffix for file in sandbox.kernels.iterdir()} == {".so", ".entry"}
    assert sandbox.run("check_additions(0, 1, 2)" + COUNTS) == "0 3"


def test_a_process_killed_while_compiling_or_writing_leaves_nothing_in_the_way(sandbox):
    switch = sandbox.folder / "kill"
    switch.touch()
    sandbox.write_compiler("if [ -e kill ]; then rm kill && kill -KILL $PPID; exit 1; fi")
    while_writing = f"os.replace = lambda *_, **__: os.kill(os.getpid(), {signal.SIGKILL:d})\n"
    for code in (ONE, while_writing + ONE):
        with sandbox.start(code) as process:
            process.communicate()
        assert process.returncode == -signal.SIGKILL
        switch.unlink(missing_ok=True)
    [partial] = sandbox.kernels.glob("*.partial")
    os.utime(partial, (0, 0))

    assert sandbox.run(ONE, LAZYTENSOR_CACHE_BYTES="10M") == "1 0"
    assert sandbox.run(ONE) == "0 1"
    assert not partial.exists()


def truncate(files):
    for file in files:
        os.truncate(file, file.stat().st_size // 2)


def change_one_byte(files):
    for file in files:
        contents = bytearray(file.read_bytes())
        contents[len(contents) // 2] ^= 1
        file.write_bytes(contents)


def delete(files):
    for file in files:
        file.unlink()


def exchange(files):
    contents = [file.read_bytes() for file in files]
    for file, other in zip(files, contents[1:] + contents[:1], strict=True):
        file.write_bytes(other)


def replace_with_pipes(files):
    for file in files:
        file.unlink()
        os.mkfifo(file)


@pytest.mark.parametrize("suffix", ["so", pytest.param("entry", marks=pytest.mark.slow)])
def test_damage_is_never_loaded_and_heals(sandbox, suffix):
    sandbox.run(ONE)
    for damage in (exchange, truncate, change_one_byte, delete, replace_with_pipes):
        damage(sorted(sandbox.kernels.glob(f"*.{suffix}")))
        assert sandbox.run(ONE) == "1 0", damage.__name__
    sandbox.compiler_runs()
    assert sandbox.run(ONE) == "0 1"
    assert sandbox.compiler_runs() == 0


@pytest.mark.slow
def test_other_cpus_compilers_flags_and_versions_get_their_own_entries(sandbox):
    code = """
        import shlex
        from lazytensor.runtime import compiler, loader, target

        def load_again():
            compiler._find.cache_clear()
            loader.forget()
            check_additions(1)
            print(cache.info().compiled, end=" ")

        load_again()
        cpu = target.processor()
        target.processor = lambda: cpu._replace(features=cpu.features[1:])
        load_again()
        loader.VERSION = "99.0"
        load_again()
        os.environ["CC"] = shlex.join([os.environ["CC"], "-O1"])
        load_again()
    """
    assert sandbox.run(code) == "1 2 3 4"
    sandbox.compiler_runs()
    assert sandbox.run(code) == "0 0 0 0"
    assert sandbox.compiler_runs() == 0
    sandbox.write_compiler("# upgraded in place")
    assert sandbox.run(ONE) == "1 0"


@pytest.mark.slow
def test_a_read_only_folder_is_used_and_warned_about_once(sandbox):
    sandbox.run(ONE)
    for path in (*sandbox.kernels.iterdir(), sandbox.kernels, sandbox.cache):
        path.chmod(0o555)
    before = sorted(sandbox.kernels.iterdir())
    try:
        assert sandbox.run(AS_ORDINARY_USER + ONE) == "0 1"
        assert sandbox.run(AS_ORDINARY_USER + "check_additions(2)\n" + THREE, warnings=1) == "2 1"
        assert sorted(sandbox.kernels.iterdir()) == before
    finally:
        sandbox.cache.chmod(0o700)
        sandbox.kernels.chmod(0o700)
    assert not list(sandbox.temporary.glob("lazytensor*"))


def test_a_folder_that_cannot_be_made(sandbox):
    sandbox.cache.write_text("a file")
    code = "import warnings; warnings.simplefilter('always'); check_additions(2); cache.clear()\n" + ONE
    assert sandbox.run(code, warnings=1, LAZYTENSOR_CACHE_DIR=sandbox.cache / "below") == "2 0"
    assert not list(sandbox.temporary.glob("lazytensor*"))


def test_a_full_folder(sandbox):
    """A limit on file size, which the compiler lifts for itself, makes writes fail part of the way."""
    sandbox.write_compiler('ulimit -f "$(ulimit -H -f)"')
    code = """
        import resource
        check_additions(1)
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, resource.getrlimit(resource.RLIMIT_FSIZE)[1]))
        large = source("static volatile double t[100000] = {7}; *(double *)launch->buffers[0] = t[task];")
        print(executor.LoadedPlan(plan([step(large, [OUT])], [()], inputs=0))()[0], cache.info().entries)
    """
    assert sandbox.run(code, warnings=1) == "7.0 2"
    assert not list(sandbox.kernels.glob("*.partial"))


@pytest.mark.slow
def test_the_least_recently_used_go(sandbox):
    sandbox.run("for amount in (1, 2, 3): check_additions(amount)")
    limit = total_bytes(sandbox.kernels) + 1000
    assert (
        sandbox.run("check_additions(1); check_additions(4)" + COUNTS, LAZYTENSOR_CACHE_BYTES=limit) == "1 1"
    )
    assert total_bytes(sandbox.kernels) <= limit
    assert sandbox.run("check_additions(1, 3, 4)" + COUNTS) == "0 3"
    assert sandbox.run("check_additions(2)" + COUNTS) == "1 0"


@pytest.mark.slow
def test_eviction_and_clearing_spare_other_files_and_running_processes(sandbox):
    running = sandbox.start("again = check_additions(1); print(flush=True); input(); again(); " + THREE)
    running.stdout.readline()
    theirs = [sandbox.cache / "notes.txt", sandbox.kernels / "mine.so", sandbox.kernels / ("a" * 40)]
    for file in theirs:
        file.write_text("mine")

    def files():
        return sorted(file for file in sandbox.cache.rglob("*") if file.is_file())

    assert sandbox.run("check_additions(2); check_additions(3)" + COUNTS, LAZYTENSOR_CACHE_BYTES=1) == "2 0"
    assert files() == sorted(theirs)
    assert (
        sandbox.run("again = check_additions(2); cache.clear(); again(); print(cache.info()[1:3])")
        == "(0, 0)"
    )
    assert files() == sorted(theirs)
    running.stdin.write("\n")
    assert sandbox.finish(running) == "3 0"


@pytest.mark.slow
def test_processes_that_evict_each_others_files_as_they_are_written(sandbox):
    code = "for amount in range(4): check_additions(amount); cache.clear()" + COUNTS
    processes = [sandbox.start(code, LAZYTENSOR_CACHE_BYTES=1) for _ in range(3)]
    assert [sum(map(int, sandbox.finish(process).split())) for process in processes] == [4, 4, 4]


@pytest.mark.slow
def test_awkward_paths_and_a_wrapped_compiler(sandbox):
    awkward = sandbox.folder / "a b 'c' \"d\" $LIB ; `é` 名"
    awkward.mkdir()
    cc = shutil.copy(sandbox.cc, awkward / "my cc")
    variables = {"LAZYTENSOR_CACHE_DIR": awkward / "cache", "TMPDIR": awkward}
    assert sandbox.run(ONE, CC=cc, **variables) == "1 0"
    assert sandbox.run(ONE, CC=shlex.quote(str(cc)), **variables) == "0 1"
    wrapper = "ccache" if shutil.which("ccache") else "env"
    wrapped = shlex.join([wrapper, *compiler.find().command])
    assert sandbox.run(ONE, CC=wrapped, CCACHE_DIR=sandbox.folder / "ccache", **variables) == "1 0"


def test_what_others_could_have_written_is_not_loaded(sandbox):
    sandbox.run(ONE)
    for pattern, mode in (("*.so", 0o666), ("*.entry", 0o664)):
        for file in sandbox.kernels.glob(pattern):
            file.chmod(mode)
        assert sandbox.run(ONE) == "1 0"
    assert sandbox.run(ONE) == "0 1"
    sandbox.kernels.chmod(0o777)
    assert sandbox.run(ONE, warnings=1) == "1 0"


@pytest.mark.slow
def test_what_another_user_owns_is_not_loaded(sandbox):
    sandbox.run("os.umask(0)\n" + ONE)
    assert sandbox.run(ONE) == "0 1"
    if os.geteuid() == 0:
        for file in sandbox.kernels.glob("*.so"):
            os.chown(file, NOBODY, NOBODY)
        assert sandbox.run(ONE) == "1 0"
        os.chown(sandbox.kernels, NOBODY, NOBODY)
    # Only root can give files away, so anyone else has the child take itself for another user.
    stranger = "if os.geteuid(): os.geteuid = lambda: os.getuid() + 1\n"
    assert sandbox.run(stranger + ONE, warnings=1) == "1 0"


def test_a_failure_is_reported_and_never_cached(sandbox):
    sandbox.write_compiler("if [ -e broken ]; then echo 'out of coffee' >&2; exit 3; fi")
    code = """
        from lazytensor.errors import LazyTensorError

        def failure(action):
            try:
                action()
            except LazyTensorError as error:
                return str(error)

        open("broken", "w").close()
        message = failure(lambda: check_additions(1))
        assert "counting-cc" in message and "status 3" in message and "out of coffee" in message, message
        assert cache.info().bytes == 0
        os.remove("broken")
        check_additions(1)

        before = cache.info()
        for body in ("nowhere();", "void nowhere(void); nowhere();"):
            assert "nowhere" in failure(lambda: executor.LoadedPlan(plan([step(source(body), [])], [])))
        assert cache.info() == before
        print(before.compiled)
    """
    assert sandbox.run(code) == "1"


def test_memory_is_bounded_and_only_unused_libraries_are_unloaded(sandbox):
    code = """
        from lazytensor.runtime import loader
        loader.MEMORY_ENTRIES = 1
        first = check_additions(0)
        for amount in range(1, 5):
            check_additions(amount)
        first()
        with open("/proc/self/maps") as maps:
            print(len({line.split()[-1] for line in maps if "/cache/kernels/" in line}))
    """
    assert sandbox.run(code) == "3"  # the runtime, the plan still in use, and the most recent
