"""What differs between Linux, macOS and Windows. Its counterpart in C is `runtime/system.c.j2`."""

import contextlib
import ctypes
import functools
import math
import mmap
import os
import stat
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

NAME = sys.platform
IS_WINDOWS = NAME == "win32"

# Other compilers for Windows need Visual Studio's libraries, or misalign vectors on the stack.
COMPILER_NAMES = () if IS_WINDOWS else ("cc", "gcc", "clang")
# Opening a file neither follows a link nor waits for a pipe's writer.
PLAIN_FILE_FLAGS = 0 if IS_WINDOWS else os.O_NOFOLLOW | os.O_NONBLOCK
# A compiler started by a windowed program would open a console.
PROCESS_FLAGS = 0x08000000 if IS_WINDOWS else 0


def at_fork(**hooks: Callable[[], object]) -> None:
    """`os.register_at_fork`, where processes can fork."""
    if not IS_WINDOWS:
        os.register_at_fork(**hooks)


def physical_bytes() -> int:
    """How much memory the machine has."""
    if sys.platform == "win32":
        status = (ctypes.c_uint64 * 8)(64)  # a MEMORYSTATUSEX, which starts with its own size
        ctypes.windll.kernel32.GlobalMemoryStatusEx(status)
        return status[1]
    return os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE


def private_memory(size: int, is_sparse: bool = False) -> mmap.mmap:
    """New pages, which a forked child does not share. Sparse ones may be more than the system has."""
    if IS_WINDOWS:
        return mmap.mmap(-1, size)
    no_reserve = getattr(mmap, "MAP_NORESERVE", 0x4000 if sys.platform == "linux" else 0)
    return mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | no_reserve * is_sparse)


def advise(mapping: mmap.mmap, advice: str) -> None:
    """Give the `madvise` hint of this name, if the system takes it."""
    if hasattr(mmap, advice):
        with contextlib.suppress(OSError):
            mapping.madvise(getattr(mmap, advice))


def library_flags(path: str, resident: bool) -> int:
    """How to open a shared library. A `resident` one then stays loaded until the process ends."""
    if not IS_WINDOWS:
        return os.RTLD_NOW | os.RTLD_LOCAL | (os.RTLD_NODELETE if resident else 0)
    if resident:
        ctypes.CDLL(path)  # a reference that is never given back
    return 0


def c_library() -> str | None:
    """The version of glibc. A library linked against a newer one does not load under an older."""
    with contextlib.suppress(AttributeError, ValueError, OSError):
        return os.confstr("CS_GNU_LIBC_VERSION")
    return None


def windows_libraries() -> tuple[str, ...]:
    """The DLLs with the C library, threads and stack probes. Every Windows from 10 on has them."""
    folder = os.path.join(os.environ.get("SYSTEMROOT", r"C:\Windows"), "System32")
    return tuple(os.path.join(folder, f"{name}.dll") for name in ("ucrtbase", "kernel32", "ntdll"))


def command_words(text: str) -> tuple[str, ...]:
    """A command line's words. On Windows a backslash is part of a path. Raises ValueError."""
    import shlex

    return tuple(shlex.split(text.replace("\\", "\\\\") if IS_WINDOWS else text))


def programs(name: str, search_path: str) -> Iterator[str]:
    """Every executable file that a name could mean, the one that a shell would run first."""
    if IS_WINDOWS and not name.lower().endswith(".exe"):
        name += ".exe"
    for folder in [""] if os.path.dirname(name) else search_path.split(os.pathsep):
        path = os.path.abspath(os.path.join(folder, os.path.expanduser(name)))
        if os.path.isfile(path) and os.access(path, os.X_OK):
            yield path


def is_placeholder(program: str) -> bool:
    """macOS always has /usr/bin/cc, but without the developer tools it only offers to install them."""
    tools = ("/Library/Developer/CommandLineTools", "/var/db/xcode_select_link", "/Applications/Xcode.app")
    return NAME == "darwin" and program.startswith("/usr/bin/") and not any(map(os.path.exists, tools))


def user_cache_folder() -> str:
    """Where this system would have lazytensor keep a cache. It may start with `~`."""
    if NAME == "linux":  # importing platformdirs would be a tenth of a warm start
        base = os.environ.get("XDG_CACHE_HOME", "").strip()
        return os.path.join(base if os.path.isabs(base) else "~/.cache", "lazytensor")
    import platformdirs

    return platformdirs.user_cache_dir("lazytensor", appauthor=False)


def is_trusted(status: os.stat_result) -> bool:
    """Whether only this user or root can change a file. Windows' access lists are not read."""
    if IS_WINDOWS:
        return True
    return status.st_uid in (os.geteuid(), 0) and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


@contextlib.contextmanager
def held_folder(folder: Path) -> Iterator[tuple[int | None, str]]:
    """A folder's descriptor, if folders have them, and a path to it. Raises OSError unless it is trusted."""
    if IS_WINDOWS:
        folder.stat()
        yield None, str(folder)
        return
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        # Through /proc, dlopen reaches the very folder that was checked, even if its parent changes.
        path, relied_on = f"/proc/self/fd/{descriptor}", [os.fstat(descriptor)]
        if not os.path.isdir(path):
            path, relied_on = str(folder), [*relied_on, folder.parent.stat()]
        if not all(map(is_trusted, relied_on)):
            raise PermissionError(f"another user owns {folder} or can write to it")
        yield descriptor, path
    finally:
        os.close(descriptor)


def copy_permissions(old: os.stat_result, descriptor: int) -> None:
    """Give an open file another's owners and mode, as far as allowed. On Windows it inherits its folder's."""
    if IS_WINDOWS:
        return
    for owners in ((old.st_uid, -1), (-1, old.st_gid)):
        with contextlib.suppress(OSError):  # only root may give a file away
            os.fchown(descriptor, *owners)
    with contextlib.suppress(PermissionError):  # some file systems have no modes
        os.fchmod(descriptor, stat.S_IMODE(old.st_mode))


def forbids_execution(path: str | Path) -> bool:
    """Whether a path is on a file system that Linux has mounted `noexec`."""
    with contextlib.suppress(AttributeError, OSError):
        return bool(os.statvfs(path).f_flag & os.ST_NOEXEC)
    return False


def cpu_fields() -> dict[str, str]:
    """What Linux says of the first CPU. Other systems give nothing."""
    fields = {}
    try:
        with open("/proc/cpuinfo", encoding="utf-8", errors="replace") as lines:
            for line in lines:
                name, colon, value = line.partition(":")
                if not colon:
                    break
                fields[name.strip()] = value.strip()
    except OSError:
        return {}
    return fields


def available_cpus() -> int:
    """How many CPUs the process's affinity and its cgroup's quota allow."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(allowed, cgroup_cpus() or allowed)


@functools.lru_cache(maxsize=1)
def cgroup_cpus(membership: str = "/proc/self/cgroup", mount: str = "/sys/fs/cgroup") -> int | None:
    """The tightest CPU quota on this process's cgroups, rounded up, or None if there is none."""
    quotas = []
    for folder, files in _cgroup_folders(membership, mount):
        words = [word for file in files for word in _contents(os.path.join(folder, file)).split()]
        if len(words) == 2 and all(word.isdigit() and int(word) for word in words):
            quotas.append(math.ceil(int(words[0]) / int(words[1])))
    return min(quotas, default=None)


def _cgroup_folders(membership: str, mount: str) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Each cgroup that limits this process, with the files that hold its quota and period."""
    for line in _contents(membership).splitlines():
        controllers, _, path = line.partition(":")[2].partition(":")
        if not controllers:
            root, files = mount, ["cpu.max"]
        elif "cpu" in controllers.split(","):
            root, files = os.path.join(mount, "cpu"), ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        # Ancestors limit it too, and a container sees its own group at the root.
        names = [name for name in path.split("/") if name]
        for depth in range(len(names) + 1):
            yield os.path.join(root, *names[:depth]), tuple(files)


def _contents(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.read())
    except OSError:
        return ""
