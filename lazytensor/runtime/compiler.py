"""Finding a C compiler, choosing its flags and running it. Only building ever starts a process."""

import contextlib
import functools
import importlib.util
import os
from typing import TYPE_CHECKING, NamedTuple

from lazytensor import settings, system
from lazytensor.errors import LazyTensorError
from lazytensor.runtime import store, target

if TYPE_CHECKING:
    from tempfile import TemporaryDirectory

_EXTRA = "run `pip install ziglang` (lazytensor's `compiler` extra)"
HOW_TO_INSTALL = f"{_EXTRA}, or use WSL" if system.IS_WINDOWS else f"install gcc or clang, or {_EXTRA}"

# Kernels run as fast with these as with -O2, and gcc builds them in little over half the time.
_GCC_OPTIMISATION = (
    "-O1",
    "-fpeel-loops",  # keeps a reduction's lanes in registers
    "--param=max-peel-branches=1",  # but leaves the scalar ends of loops rolled up
    "-fexpensive-optimizations",  # fuses the matrix product's multiplies and adds
    "-fcaller-saves",  # or the rare look for Ctrl-C keeps a loop's floats on the stack
    "-fira-region=one",
    "--param=lim-expensive=1",  # a condition that is the same all along a loop would keep it from vectorising
)
_CODE_FLAGS = (
    "-std=gnu11",
    "-fPIC",
    "-fopenmp-simd",
    "-ffp-contract=off",  # or a value computed in two kernels could differ between them
    "-fno-strict-aliasing",  # scratch memory holds one type after another
    "-fno-math-errno",
    "-fno-trapping-math",
    "-fno-stack-protector",
    "-fno-asynchronous-unwind-tables",
    "-Werror=implicit-function-declaration",
    "-pipe",
)
_WRAPPERS = ("ccache", "sccache", "distcc", "icecc")
_OUTPUT_SHOWN = 4000


class CompileError(LazyTensorError):
    """The C compiler is missing, or did not produce a library that loads."""


class Compiler(NamedTuple):
    """A C compiler. `identity` changes whenever the code that it would produce may change."""

    command: tuple[str, ...]
    flags: tuple[str, ...]
    libraries: tuple[str, ...]
    identity: str

    @property
    def name(self) -> str:
        return " ".join(self.command)

    def failure(self, what: str, output: str) -> CompileError:
        shown = output.strip()[:_OUTPUT_SHOWN]
        return CompileError(
            f"the C compiler `{self.name}` {what}. Set CC to another compiler, or LAZYTENSOR_BACKEND=numpy "
            "to do without one." + (f"\n{shown}" if shown else "")
        )


def find() -> Compiler | None:
    """`CC`, else the first of cc, gcc, clang and the ziglang package. A `CC` that is not there raises."""
    return _find(settings.compiler_command(), os.environ.get("PATH", os.defpath))


@functools.lru_cache(maxsize=16)
def _find(command: tuple[str, ...], search_path: str) -> Compiler | None:
    if command:
        program = next(system.programs(command[0], search_path), None)
        if program is None:
            raise CompileError(
                f"CC names the C compiler `{command[0]}`, but there is no such program. "
                f"Correct CC or unset it; if you have no compiler, {HOW_TO_INSTALL}."
            )
        return _describe((program, *command[1:]), search_path)
    for name in system.COMPILER_NAMES:
        for program in system.programs(name, search_path):
            if not system.is_placeholder(program):
                return _describe((program,), search_path)
    package = importlib.util.find_spec("ziglang")
    if package is not None and package.origin is not None:
        for program in system.programs("zig", os.path.dirname(package.origin)):
            return _describe((program, "cc"), search_path)
    return None


def _describe(command: tuple[str, ...], search_path: str) -> Compiler:
    files = _files_run_by(command, search_path)
    cpu = target.processor()
    flags, libraries = choose_flags(command, os.path.basename(files[-1]), cpu.family, system.NAME)
    # Container images keep times only to the second.
    stamps = [
        (file, status.st_size, status.st_mtime_ns // 10**9) for file in files for status in [os.stat(file)]
    ]
    identity = repr((stamps, command[1:], flags, libraries, cpu, system.NAME, system.c_library()))
    return Compiler(command, flags, libraries, identity)


def _is_zig(command: tuple[str, ...]) -> bool:
    return any(os.path.basename(word).startswith("zig") for word in command)


def _files_run_by(command: tuple[str, ...], search_path: str) -> list[str]:
    """The real files behind a command, looking through links and through wrappers such as ccache."""
    files = []
    for word in command:
        if word.startswith("-"):
            break
        name = os.path.basename(word)
        for program in (*system.programs(word, search_path), *system.programs(name, search_path)):
            files.append(os.path.realpath(program))
            if name in _WRAPPERS or os.path.basename(files[-1]) not in _WRAPPERS:
                break
        if name.startswith("zig"):  # the `cc` that follows is its subcommand, not a program
            break
    return files


def choose_flags(
    command: tuple[str, ...], real_name: str, cpu_family: str, platform: str
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The flags that go before the source and the libraries that go after, less what `command` overrides."""
    is_gcc = "gcc" in real_name and (platform, real_name) != ("darwin", "gcc")  # Apple's gcc is clang
    flags = [*(_GCC_OPTIMISATION if is_gcc else ["-O2"]), *_CODE_FLAGS]
    is_zig = _is_zig(command)
    if cpu_family == "x86-64":
        flags += ["-march=native", "-mprefer-vector-width=512"]
    elif cpu_family == "arm64" and platform == "linux":
        # NEON alone: plans assume 16-byte vectors, and gcc 12 crashes on some kernels with SVE.
        flags += ["-mcpu=generic"] if is_zig else ["-march=armv8-a", "-mtune=native"]
    elif cpu_family == "ppc64le":
        flags.append("-mcpu=native")
    overridden = {_option(word) for word in command[1:]}
    flags = [flag for flag in flags if _option(flag) not in overridden]
    for feature in ("avx", "avx2", "avx512f", "fma"):
        if is_zig and f"-mno-{feature}" in command:  # Zig would put back whatever the CPU's others imply
            flags += ["-Xclang", "-target-feature", "-Xclang", f"-{feature}"]

    instrumented = any(
        word.startswith(("-fsanitize", "--coverage", "-fprofile", "-flto")) for word in command
    )
    if platform != "linux" or instrumented:
        return (*flags, "-shared"), ("-lm",)
    if is_zig:  # or it spends seconds on building a run-time library that kernels do not use
        return (*flags, "-shared", "-nostdlib"), ("-lm",)
    # Start files cost time, and one of them would switch the whole process to flush subnormals to zero.
    # Reading libc costs time too, and the process has it loaded.
    if is_gcc:
        return (*flags, "-shared", "-nostdlib", "-fno-use-linker-plugin"), ("-lm", "-lgcc")
    return (*flags, "-shared", "-nostartfiles"), ("-lm",)


def _option(flag: str) -> str:
    """What a flag sets, so that `-O3` can displace `-O2`, and `-fmath-errno` displace `-fno-math-errno`."""
    if flag.startswith("-O"):
        return "-O"
    if flag.startswith(("-march=", "-mcpu=")):
        return "-march"
    if flag.startswith("--param="):
        return flag.rpartition("=")[0]
    if flag.startswith("-W"):
        return flag
    return flag.partition("=")[0].replace("-fno-", "-f")


def _steps(compiler: Compiler, path: str, extra_flags: tuple[str, ...]) -> list[list[str]]:
    """The commands that make a library at `path` from the C on standard input."""
    source, zig = ["-x", "c", "-"], compiler.command[0]
    if not (system.IS_WINDOWS and compiler.command[1:2] == ("cc",) and _is_zig((zig,))):
        return [[*compiler.command, *compiler.flags, "-o", path, *source, *compiler.libraries, *extra_flags]]
    # `zig cc` would first build MinGW's libraries. Its clang and linker can use the system's DLLs.
    headers = os.path.join(os.path.dirname(os.path.realpath(zig)), "lib")
    machine = "aarch64" if target.processor().family == "arm64" else "x86_64"
    clang = [zig, "clang", f"--target={machine}-windows-gnu", "-Qunused-arguments", "-nostdinc"]
    clang += ["-isystem", f"{headers}/include", "-isystem", f"{headers}/libc/include/any-windows-any"]
    clang += ["-D_UCRT", "-DLT_ONLY_UCRT", *compiler.command[2:], *compiler.flags, *extra_flags]
    link = [
        zig,
        "lld-link",
        "-lldmingw",
        "-dll",
        "-noentry",
        "-Brepro",
        "-alternatename:___chkstk_ms=__chkstk",
    ]
    return [
        [*clang, "-c", "-o", f"{path}.obj", *source],
        [*link, f"-out:{path}", f"{path}.obj", *system.windows_libraries()],
    ]


class Build:
    """A run of the compiler in the background. It writes only beside `path` and in our cache."""

    def __init__(self, compiler: Compiler, text: str, path: str, extra_flags: tuple[str, ...] = ()) -> None:
        self._compiler, self._path, self._steps = compiler, path, _steps(compiler, path, extra_flags)
        self._zig_cache: str | None = None
        if _is_zig(compiler.command) and len(self._steps) == 1:
            with contextlib.suppress(OSError), store.opened(settings.cache_dir(), create=True) as folder:
                self._zig_cache = folder.zig_cache()
        with open(f"{path}.c", "wb") as source:
            source.write(text.encode(errors="replace"))
        self._start(self._steps[0])

    def _start(self, command: list[str]) -> None:
        import subprocess

        # Files rather than pipes: neither side waits for the other, and a fork cannot hold an end open.
        with open(f"{self._path}.c", "rb") as source, open(f"{self._path}.log", "wb") as log:
            try:
                self._process = subprocess.Popen(
                    command,
                    stdin=source,
                    stdout=log,
                    stderr=log,
                    env=self._environment(),
                    creationflags=system.PROCESS_FLAGS,
                )
            except OSError as error:
                raise self._compiler.failure("could not be started", str(error)) from None

    def _environment(self) -> dict[str, str]:
        folder = os.path.dirname(self._path)
        environment = dict(os.environ, TMPDIR=folder)
        if _is_zig(self._compiler.command):  # the local cache gets a copy of every kernel
            environment["ZIG_LOCAL_CACHE_DIR"] = folder
            environment["ZIG_GLOBAL_CACHE_DIR"] = self._zig_cache or _private_folder().name
        if "san" in os.path.basename(environment.get("LD_PRELOAD", "")):
            del environment[
                "LD_PRELOAD"
            ]  # a sanitizer that Python needs for our kernels would slow the compiler
        return environment

    def result(self) -> bytes:
        """Wait for the library, and return its contents."""
        status = self._process.wait()
        if status and self._zig_cache:  # it may be damaged, or have been evicted meanwhile
            self._zig_cache = None
            self._start(self._steps[0])
            if not (status := self._process.wait()):
                with contextlib.suppress(OSError), store.opened(settings.cache_dir()) as folder:
                    folder.remove_zig_cache()
        for command in self._steps[1:]:
            if not status:
                self._start(command)
                status = self._process.wait()
        if status == 0 and os.path.isfile(self._path):
            with open(self._path, "rb") as library:
                return library.read()
        with open(f"{self._path}.log", errors="replace") as log:
            what = f"failed with exit status {status}" if status else "wrote no library"
            raise self._compiler.failure(what, log.read())

    def cancel(self) -> None:
        """Stop the compiler if it is still running."""
        self._process.kill()
        self._process.wait()


@functools.cache
def _private_folder() -> "TemporaryDirectory[str]":
    """Zig's cache until this process ends, where ours cannot hold it."""
    import tempfile

    return tempfile.TemporaryDirectory(prefix="lazytensor-", ignore_cleanup_errors=True)
