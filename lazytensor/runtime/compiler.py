"""Finding a C compiler, choosing its flags and running it. Only building ever starts a process."""

import contextlib
import functools
import importlib.util
import os
import sys
from collections.abc import Iterator
from typing import NamedTuple

from lazytensor import settings
from lazytensor.errors import LazyTensorError
from lazytensor.runtime import target

HOW_TO_INSTALL = "install gcc or clang, or run `pip install ziglang` (lazytensor's `compiler` extra)"

# Kernels run as fast with these as with -O2, and gcc builds them in little over half the time.
_GCC_OPTIMISATION = (
    "-O1",
    "-fpeel-loops",  # keeps a reduction's lanes in registers
    "-fexpensive-optimizations",  # fuses the matrix product's multiplies and adds
    "-fira-region=one",
    "--param=vect-epilogues-nomask=0",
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
        program = next(_programs(command[0], search_path), None)
        if program is None:
            raise CompileError(
                f"CC names the C compiler `{command[0]}`, but there is no such program. "
                f"Correct CC or unset it; if you have no compiler, {HOW_TO_INSTALL}."
            )
        return _describe((program, *command[1:]), search_path)
    for name in ("cc", "gcc", "clang"):
        for program in _programs(name, search_path):
            if not _is_apple_placeholder(program):
                return _describe((program,), search_path)
    package = importlib.util.find_spec("ziglang")
    if package is not None and package.origin is not None:
        for program in _programs("zig", os.path.dirname(package.origin)):
            return _describe((program, "cc"), search_path)
    return None


def _programs(name: str, search_path: str) -> Iterator[str]:
    """Every executable file that a name could mean, the one that a shell would run first."""
    folders = [""] if os.sep in name else search_path.split(os.pathsep)
    for folder in folders:
        path = os.path.abspath(os.path.join(folder, os.path.expanduser(name)))
        if os.path.isfile(path) and os.access(path, os.X_OK):
            yield path


def _is_apple_placeholder(program: str) -> bool:
    """macOS always has /usr/bin/cc, but without the developer tools it only offers to install them."""
    tools = ("/Library/Developer/CommandLineTools", "/var/db/xcode_select_link", "/Applications/Xcode.app")
    return (
        sys.platform == "darwin" and program.startswith("/usr/bin/") and not any(map(os.path.exists, tools))
    )


def _describe(command: tuple[str, ...], search_path: str) -> Compiler:
    files = _files_run_by(command, search_path)
    cpu = target.processor()
    flags, libraries = choose_flags(command, os.path.basename(files[-1]), cpu.family, sys.platform)
    stamps = [(file, status.st_size, status.st_mtime_ns) for file in files for status in [os.stat(file)]]
    identity = repr((stamps, command[1:], flags, libraries, cpu, sys.platform, _c_library()))
    return Compiler(command, flags, libraries, identity)


def _files_run_by(command: tuple[str, ...], search_path: str) -> list[str]:
    """The real files behind a command, looking through links and through wrappers such as ccache."""
    files = []
    for word in command:
        if word.startswith("-"):
            break
        name = os.path.basename(word)
        for program in (*_programs(word, search_path), *_programs(name, search_path)):
            files.append(os.path.realpath(program))
            if name in _WRAPPERS or os.path.basename(files[-1]) not in _WRAPPERS:
                break
        if name.startswith("zig"):  # the `cc` that follows is its subcommand, not a program
            break
    return files


def _c_library() -> str | None:
    """A library linked against a newer glibc does not load under an older one."""
    with contextlib.suppress(ValueError, OSError):
        return os.confstr("CS_GNU_LIBC_VERSION")
    return None


def choose_flags(
    command: tuple[str, ...], real_name: str, cpu_family: str, system: str
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The flags that go before the source and the libraries that go after, less what `command` overrides."""
    is_gcc = "gcc" in real_name and (system, real_name) != ("darwin", "gcc")  # Apple's gcc is clang
    flags = [*(_GCC_OPTIMISATION if is_gcc else ["-O2"]), *_CODE_FLAGS]
    is_zig = any(os.path.basename(word).startswith("zig") for word in command)
    if cpu_family == "x86-64":
        flags += ["-march=native", "-mprefer-vector-width=512"]
    elif cpu_family in ("arm64", "ppc64le") and system != "darwin":  # Apple's default is its own chip
        flags.append("-mcpu=native")
    overridden = {_option(word) for word in command[1:]}
    flags = [flag for flag in flags if _option(flag) not in overridden]
    for feature in ("avx", "avx2", "avx512f", "fma"):
        if is_zig and f"-mno-{feature}" in command:  # Zig would put back whatever the CPU's others imply
            flags += ["-Xclang", "-target-feature", "-Xclang", f"-{feature}"]

    instrumented = any(
        word.startswith(("-fsanitize", "--coverage", "-fprofile", "-flto")) for word in command
    )
    if system != "linux" or instrumented or is_zig:
        return (*flags, "-shared"), ("-lm",)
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
    if flag.startswith("-W"):
        return flag
    return flag.partition("=")[0].replace("-fno-", "-f")


class Build:
    """One run of the compiler, which goes on in the background. It writes only beside `path`."""

    def __init__(self, compiler: Compiler, text: str, path: str, extra_flags: tuple[str, ...] = ()) -> None:
        import subprocess

        self._compiler, self._path = compiler, path
        arguments = [*compiler.flags, "-o", path, "-x", "c", "-", *compiler.libraries, *extra_flags]
        # Files rather than pipes: neither side waits for the other, and a fork cannot hold an end open.
        with open(f"{path}.c", "w+b") as source, open(f"{path}.log", "wb") as log:
            source.write(text.encode(errors="replace"))
            source.seek(0)
            try:
                self._process = subprocess.Popen(
                    [*compiler.command, *arguments],
                    stdin=source,
                    stdout=log,
                    stderr=log,
                    env=_compiler_environment(os.path.dirname(path)),
                )
            except OSError as error:
                raise compiler.failure("could not be started", str(error)) from None

    def result(self) -> bytes:
        """Wait for the library, and return its contents."""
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


def _compiler_environment(folder: str) -> dict[str, str]:
    environment = dict(os.environ, TMPDIR=folder)
    if "san" in os.path.basename(environment.get("LD_PRELOAD", "")):
        del environment["LD_PRELOAD"]  # a sanitizer that Python needs for our kernels would slow the compiler
    return environment
