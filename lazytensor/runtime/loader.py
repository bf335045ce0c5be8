"""From sources to addresses: out of memory, else from the disk, else through the compiler."""

import contextlib
import os
import threading
import warnings
import weakref
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from lazytensor import settings, system
from lazytensor.runtime import compiler, store, templates
from lazytensor.runtime.library import Export, Library
from lazytensor.runtime.plan import Source
from lazytensor.version import VERSION

MEMORY_ENTRIES = 2048
MOVE_THE_CACHE = "Set LAZYTENSOR_CACHE_DIR to a writable folder on a file system that allows execution."


@dataclass
class Counts:
    """How this process came by its kernels. The routines that they call and the runtime are not counted."""

    compiled: int = 0
    loaded: int = 0


class _Request(NamedTuple):
    key: str
    source: Source
    is_kernel: bool
    resident: bool


class _Built(NamedTuple):
    """A library in the compiler's temporary folder, and the requests that it exports, in order."""

    requests: Sequence[_Request]
    path: str
    contents: bytes


_Started = tuple[Sequence[_Request], str, compiler.Build]

counts = Counts()
_ahead: dict[str, _Started] = {}  # it belongs to the thread that has the compiler's lock
_recent: OrderedDict[str, Export] = OrderedDict()
_open_libraries: weakref.WeakValueDictionary[str, Library] = weakref.WeakValueDictionary()
_warned_about: Path | None = None

# Threads that race for one kernel compile it once. A load that needs no compiler never waits for that.
_memory_lock = threading.RLock()
_compiler_lock = threading.RLock()


def _renew_locks() -> None:
    global _memory_lock, _compiler_lock
    _memory_lock, _compiler_lock = threading.RLock(), threading.RLock()
    _ahead.clear()


system.at_fork(after_in_child=_renew_locks)


def load(
    kernels: Iterable[Source], routines: Iterable[Source] = (), resident: Iterable[Source] = ()
) -> dict[str, Export]:
    """The export of each source, by digest. A `resident` source gets a library that is never unloaded."""
    cc = compiler.find()
    if cc is None:
        raise compiler.CompileError(f"there is no C compiler: {compiler.HOW_TO_INSTALL}")
    requests = _requests(cc, kernels, routines, resident)
    found: dict[str, Export] = {}
    if _look_up(requests, found):
        with _compiler_lock:
            if missing := _look_up(requests, found):
                _compile(cc, missing, found)
    return {request.source.digest: found[request.key] for request in requests}


@contextlib.contextmanager
def building_ahead(routines: Iterable[Source] = (), resident: Iterable[Source] = ()) -> Iterator[None]:
    """Start building those that no cache has, for a `load` within the block. The rest are dropped."""
    cc = compiler.find()
    with contextlib.ExitStack() as cleanup:
        if cc and _look_up(requests := _requests(cc, (), routines, resident), {}):
            cleanup.enter_context(_compiler_lock)
            for request in _look_up(requests, {}):
                if request.key not in _ahead:
                    with contextlib.suppress(compiler.CompileError):  # `load` meets it again
                        [_ahead[request.key]] = _start_builds(cc, [request], cleanup)
                        cleanup.callback(_ahead.pop, request.key, None)
        yield


def _requests(
    cc: compiler.Compiler, kernels: Iterable[Source], routines: Iterable[Source], resident: Iterable[Source]
) -> list[_Request]:
    salt = store.digest(ascii((VERSION, cc.identity, templates.fill("c/runtime/exports.c.j2"))).encode())
    return [
        _Request(store.digest(f"{salt} {source.symbol} {digest}".encode()), source, is_kernel, is_resident)
        for sources, is_kernel, is_resident in (
            (resident, False, True),
            (routines, False, False),
            (kernels, True, False),
        )
        for digest, source in {source.digest: source for source in sources}.items()
    ]


def forget() -> None:
    """Empty the cache in memory. Plans keep what they use."""
    with _memory_lock:
        _recent.clear()


def _look_up(requests: Sequence[_Request], found: dict[str, Export]) -> list[_Request]:
    """Add to `found` what memory or the disk has, and return the rest."""
    with _memory_lock:
        for request in requests:
            if request.key in _recent:
                _remember(request, _recent[request.key], found)
        missing = {request.key: request for request in requests if request.key not in found}
        if missing:
            with contextlib.suppress(OSError), store.opened(settings.cache_dir()) as folder:
                for request in missing.values():
                    if export := _from_disk(folder, request):
                        _remember(request, export, found)
                        counts.loaded += request.is_kernel
    return [request for key, request in missing.items() if key not in found]


def _remember(request: _Request, export: Export, found: dict[str, Export]) -> None:
    found[request.key] = _recent[request.key] = export
    _recent.move_to_end(request.key)
    while len(_recent) > MEMORY_ENTRIES:
        _recent.popitem(last=False)


def _from_disk(folder: store.CacheFolder, request: _Request) -> Export | None:
    entry = folder.entry(request.key)
    if entry is None:
        return None
    library = _open_libraries.get(entry.library)
    if library is None:
        if not folder.has_library(entry.library):
            return None
        try:
            library = _open_libraries[entry.library] = Library(
                folder.path_of(entry.library), request.resident
            )
        except OSError:  # evicted a moment ago, or on a file system that forbids execution
            return None
    folder.mark_used(request.key, entry)
    return library.export(entry.position)


def _compile(cc: compiler.Compiler, requests: Sequence[_Request], found: dict[str, Export]) -> None:
    directory, limit = settings.cache_dir(), settings.cache_bytes()
    trouble, added_bytes = None, 0
    with contextlib.ExitStack() as cleanup:
        builds = _start_builds(cc, [request for request in requests if request.key not in _ahead], cleanup)
        builds += [_ahead.pop(request.key) for request in requests if request.key in _ahead]
        for batch, path, build in builds:
            built = _Built(batch, path, build.result())
            added_bytes += len(built.contents)
            try:
                library = _publish(built, directory)
            except OSError as error:
                library = _load_unpublished(cc, built)
                trouble = error
            library = library or _load_unpublished(cc, built)
            with _memory_lock:
                for position, request in enumerate(batch):
                    _remember(request, library.export(position), found)
                    counts.compiled += request.is_kernel
    with contextlib.suppress(OSError), store.opened(directory) as folder:
        folder.trim(limit, added_bytes)
    if trouble is not None:
        _warn_once(directory, trouble)


def _start_builds(
    cc: compiler.Compiler, requests: Sequence[_Request], cleanup: contextlib.ExitStack
) -> list[_Started]:
    import tempfile

    try:
        scratch = tempfile.TemporaryDirectory(prefix="lazytensor-", ignore_cleanup_errors=True)
        return _start_builds_in(cleanup.enter_context(scratch), cc, requests, cleanup)
    except OSError as error:
        raise compiler.CompileError(
            f"the C compiler needs a temporary folder ({error}); set TMPDIR to one with free space"
        ) from None


def _start_builds_in(
    scratch: str, cc: compiler.Compiler, requests: Sequence[_Request], cleanup: contextlib.ExitStack
) -> list[_Started]:
    """Start one compiler run for each core, with about as much text in each."""
    builds: list[_Started] = []

    def start(batch: Sequence[_Request], texts: Iterable[str], *flags: str) -> None:
        symbols = ", ".join(request.source.symbol for request in batch)
        text = "\n".join([*texts, templates.fill("c/runtime/exports.c.j2", symbols=symbols)])
        path = os.path.join(scratch, f"{len(builds)}.so")
        build = compiler.Build(cc, text, path, flags)
        cleanup.callback(build.cancel)
        builds.append((batch, path, build))

    # The runtime goes first, to be compiled while the kernels are rendered. It has no hot loop.
    for request in requests:
        if request.resident:
            start([request], [request.source.render()], "-O1", "-pthread", "-lc")
    texts = {request: request.source.render() for request in requests if not request.resident}
    batches: list[list[_Request]] = [[] for _ in range(min(system.available_cpus(), len(texts)))]
    lengths = [0] * len(batches)
    for request in sorted(texts, key=lambda request: -len(texts[request])):
        shortest = lengths.index(min(lengths))
        batches[shortest].append(request)
        lengths[shortest] += len(texts[request])
    for batch in batches:
        start(batch, [texts[request] for request in batch])
    return builds


def _publish(built: _Built, directory: Path) -> Library | None:
    """Add a library to the store and load it from there. None if another process removed it meanwhile."""
    name = store.digest(built.contents)
    with store.opened(directory, create=True) as folder, contextlib.suppress(FileNotFoundError):
        folder.add_library(name, built.contents)
        try:
            library = Library(folder.path_of(name), built.requests[0].resident)
        except OSError as error:
            if "No such file" in str(error) or not folder.has_library(name):
                return None
            folder.remove_library(name)
            raise
        for position, request in enumerate(built.requests):
            folder.add_entry(request.key, store.Entry(name, position))
        return library
    return None


def _load_unpublished(cc: compiler.Compiler, built: _Built) -> Library:
    try:
        return Library(built.path, built.requests[0].resident)
    except OSError as error:
        if system.forbids_execution(built.path):
            raise compiler.CompileError(
                f"kernels cannot be loaded from the cache in {settings.cache_dir()}, nor from "
                f"{Path(built.path).parents[1]}, which is mounted noexec. {MOVE_THE_CACHE}"
            ) from None
        raise cc.failure("wrote a library that does not load", str(error)) from None


def _warn_once(directory: Path, trouble: OSError) -> None:
    global _warned_about
    if _warned_about != directory:
        _warned_about = directory
        cause = trouble.strerror or str(trouble)
        advice = "Set LAZYTENSOR_CACHE_DIR to a folder of your own with free space."
        if system.forbids_execution(directory):
            cause, advice = "it is mounted noexec", MOVE_THE_CACHE
        warnings.warn(
            f"lazytensor cannot keep kernels in {directory} ({cause}), so each process "
            f"builds them again in a private temporary folder. {advice}",
            RuntimeWarning,
            stacklevel=1,
        )
