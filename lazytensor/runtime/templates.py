"""Finding and rendering the templates. Jinja is imported only when something has to be rendered."""

import contextlib
import functools
import hashlib
import os
import sys
from typing import TYPE_CHECKING

from lazytensor import settings
from lazytensor.runtime import store
from lazytensor.version import VERSION

if TYPE_CHECKING:
    import jinja2


@functools.cache
def folder() -> str:
    """Where the templates are: inside an installed package, or beside the package in a checkout."""
    package = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    installed = os.path.join(package, "templates")
    if os.path.isdir(installed):
        return installed
    return os.path.join(os.path.dirname(package), "codegen", "templates")


def exists(name: str) -> bool:
    """Whether there is a template of this name, such as "c/kernel.c.j2"."""
    return os.path.isfile(os.path.join(folder(), name))


def fill(name: str, /, **values: object) -> str:
    """`render` for a template whose only markup is `{{ name }}`, without the cost of importing Jinja."""
    with open(os.path.join(folder(), name), encoding="utf-8") as file:
        text = file.read()
    for variable, value in values.items():
        text = text.replace("{{ " + variable + " }}", str(value))
    return text


def render(name: str, /, **context: object) -> str:
    """Fill in a template. A variable that it uses and `context` lacks is an error."""
    return _environment().get_template(name).render(context)


@functools.cache
def fingerprint() -> str:
    """A hash of the names and text of all the templates."""
    digest = hashlib.sha256()
    for parent, folders, files in os.walk(folder()):
        folders[:] = sorted(name for name in folders if name != "__pycache__")
        for name in sorted(files):
            path = os.path.join(parent, name)
            with open(path, "rb") as file:
                digest.update(os.fsencode(path.removeprefix(folder())) + b"\0" + file.read() + b"\0")
    return digest.hexdigest()


@functools.cache
def _environment() -> "jinja2.Environment":
    import jinja2

    class Parsed(jinja2.BytecodeCache):
        """Parsing its templates would take a process about as long as compiling a kernel."""

        def get_cache_key(self, name: str, filename: str | None = None) -> str:
            return store.digest(
                ascii((name, VERSION, jinja2.__version__, sys.version, fingerprint())).encode()
            )

        def load_bytecode(self, bucket: jinja2.bccache.Bucket) -> None:
            with contextlib.suppress(OSError), store.opened(settings.cache_dir()) as cache:
                bucket.bytecode_from_string(cache.record(bucket.key, "template") or b"")

        def dump_bytecode(self, bucket: jinja2.bccache.Bucket) -> None:
            with contextlib.suppress(OSError), store.opened(settings.cache_dir()) as cache:
                cache.add_record(bucket.key, "template", bucket.bytecode_to_string())

    return jinja2.Environment(
        bytecode_cache=Parsed(),
        loader=jinja2.FileSystemLoader(folder()),
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        undefined=jinja2.StrictUndefined,
        auto_reload=False,
        optimized=False,  # a template is rendered too few times to repay Jinja's optimiser
    )
