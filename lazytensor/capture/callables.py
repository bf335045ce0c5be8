"""The call table, keyed by the function object, and how to treat a callable that has no row in it."""

from __future__ import annotations

import dataclasses
import enum
import functools
import sys
from collections.abc import Callable
from types import (
    BuiltinFunctionType,
    ClassMethodDescriptorType,
    FunctionType,
    MethodDescriptorType,
    MethodType,
    MethodWrapperType,
    ModuleType,
    WrapperDescriptorType,
)
from typing import Any, TypeVar

import numpy as np

from lazytensor.tensor.arrays import has_own_arithmetic

Rule = TypeVar("Rule", bound=Callable[..., Any])

_rules: dict[int, tuple[Any, Callable[..., Any]]] = {}
_awaited: dict[str, Callable[..., Any]] = {}  # by qualified name, until their modules are imported


# Each may take over a call that is another library's, as `(function, args, kwargs)`, or give NotImplemented.
libraries: list[Callable[..., Any]] = []


def rule(*targets: Any) -> Callable[[Rule], Rule]:
    """Have calls of each target go to the decorated function, which may decline with NotImplemented.

    A target is a function, a class, an unbound method, or a name such as "scipy.linalg.solve", which imports
    nothing.
    """

    def register(function: Rule) -> Rule:
        for target in targets:
            if isinstance(target, str):
                _awaited[target] = function
            else:
                _rules[id(target)] = target, function
        return function

    return register


def rule_for(function: Any) -> Callable[..., Any] | None:
    if _awaited and id(function) not in _rules:
        _resolve(len(sys.modules), len(_awaited))
    found = _rules.get(id(function))
    return found[1] if found else None


@functools.lru_cache(maxsize=1)
def _resolve(*_: int) -> None:
    for name in list(_awaited):
        parts = name.split(".")
        cut = next((at for at in range(len(parts) - 1, 0, -1) if ".".join(parts[:at]) in sys.modules), 0)
        target: Any = sys.modules.get(".".join(parts[:cut]))
        for part in parts[cut:]:
            target = getattr(target, "__dict__", {}).get(part)
        if target is not None:
            _rules[id(target)] = target, _awaited.pop(name)


class Kind(enum.Enum):
    WALKED = "Python that is compiled with its caller"
    PURE = "it runs while tracing, and gives the same for the same arguments"
    OURS = "it takes Tensors"
    FOREIGN = "it has arithmetic of its own, and runs at each call"
    HOST = "it may do anything, so the program calls it"


_PURE = frozenset(
    "numpy scipy mpmath sympy einops math cmath builtins operator itertools functools collections fractions "  # noqa: SIM905
    "decimal numbers string re typing enum abc types copy bisect heapq textwrap inspect struct array json "
    "posixpath unicodedata colorsys".split()
)
_WALKED = frozenset(["contextlib", "dataclasses", "statistics", "collections_abc"])
_WRAPPERS = ("UserDict", "UserList", "ChainMap")  # they are plain Python around a dict or a list
_PRELUDES = ("lazytensor.capture.prelude", "lazytensor.capture.tables")
_FOREIGN = frozenset("pandas xarray pint astropy dask torch jax jaxlib polars unyt".split())  # noqa: SIM905
_HOST = frozenset(
    "matplotlib tqdm h5py netCDF4 zarr PIL numba sklearn rich loguru joblib requests yaml f2py".split()  # noqa: SIM905
)
_NAMESPACES = ("SimpleNamespace", "Namespace")  # classes of the standard library that only hold attributes
_SELF_WRITING = ("networkx.utils.decorators", "networkx.utils.backends")  # they compile code at first use
_FILTERS = ("catch_warnings", "simplefilter", "filterwarnings")  # they run while tracing: see ambient.py
_IMPURE_MODULES = ("numpy.random", "numpy.lib._npyio_impl", "numpy.testing", "scipy.io", "scipy.datasets")
_IMPURE_NAMES = frozenset(
    "open input breakpoint print load save savez savez_compressed loadtxt savetxt genfromtxt "  # noqa: SIM905
    "fromfile tofile dump memmap set_printoptions rvs rand randn "
    "abspath realpath relpath expanduser expandvars".split()
)
_FILE_PARAMETERS = frozenset(("file", "filename", "file_name", "fname", "fp", "fd"))


def module_of(thing: Any) -> str:
    if isinstance(thing, ModuleType):
        return thing.__name__
    if isinstance(thing, FunctionType):
        return str(thing.__globals__.get("__name__"))
    if type(thing).__name__ == "fortran":  # which claims to be built in
        return "f2py"
    owner = (
        getattr(thing, "__self__", None)
        if isinstance(thing, BuiltinFunctionType | MethodWrapperType)
        else None
    )
    if owner is not None and not isinstance(owner, ModuleType):
        kinds = (owner if isinstance(owner, type) else type(owner)).__mro__
        thing = next((kind for kind in kinds if thing.__name__ in vars(kind)), kinds[0])
    if isinstance(thing, MethodType):
        return module_of(thing.__func__)
    if isinstance(thing, MethodDescriptorType | WrapperDescriptorType | ClassMethodDescriptorType):
        thing = thing.__objclass__
    is_named = isinstance(thing, type | BuiltinFunctionType) or (
        type(thing).__name__ == "cython_function_or_method"
        or type(thing).__module__ == "uarray"  # scipy.fft's
    )
    return str(thing.__module__ if is_named else type(thing).__module__)


def package_of(thing: Any) -> str:
    return module_of(thing).partition(".")[0].lstrip("_")


def kind_of(thing: Any) -> Kind:
    """Of a function, a class, a module, or an object by its class."""
    module = module_of(thing)
    package = module.partition(".")[0].lstrip("_")
    if package == "lazytensor":
        return Kind.WALKED if module in _PRELUDES else Kind.OURS
    if package == "warnings" and _class_name(thing) in _FILTERS:
        return Kind.PURE
    if module == "types" and (dataclasses.is_dataclass(thing) or _is_generated(thing)):
        return Kind.WALKED  # before Python 3.12, that is the module of what `make_dataclass` makes
    if module == "functools" and isinstance(thing, FunctionType) and "_from_" in thing.__code__.co_name:
        return Kind.WALKED  # the comparisons that `total_ordering` adds
    if package in _FOREIGN:
        return Kind.FOREIGN
    if module == "collections" and _class_name(thing) in _WRAPPERS:
        return Kind.WALKED
    if package in _PURE and (package not in sys.stdlib_module_names or _is_standard(module)):
        is_impure = module.startswith(_IMPURE_MODULES) or (
            callable(thing) and getattr(thing, "__name__", "") in _IMPURE_NAMES
        )
        return Kind.HOST if is_impure or (package in ("numpy", "scipy") and _takes_file(thing)) else Kind.PURE
    if (
        package in _HOST
        or module in _SELF_WRITING
        or (package in sys.stdlib_module_names and package not in _WALKED and _is_standard(module))
    ):
        return Kind.HOST
    is_python = isinstance(thing, FunctionType | ModuleType) or not isinstance(thing, BuiltinFunctionType)
    return Kind.WALKED if is_python else Kind.HOST


def _class_name(thing: Any) -> str:
    """Of a class, its method or its instance."""
    return (thing if isinstance(thing, type | FunctionType) else type(thing)).__qualname__.partition(".")[0]


def _takes_file(thing: Any) -> bool:
    code = thing.__code__ if isinstance(thing, FunctionType) else None
    return bool(code and code.co_argcount and code.co_varnames[0] in _FILE_PARAMETERS)


def _is_generated(thing: Any) -> bool:
    return isinstance(thing, FunctionType) and thing.__code__.co_filename == "<string>"


@functools.lru_cache(maxsize=256)
def _is_standard(module: str) -> bool:
    """Whether it is not a user's file that has the name of one in the standard library."""
    file = getattr(sys.modules.get(module), "__file__", None)
    return file is None or file.startswith((sys.base_prefix, sys.base_exec_prefix))


def is_users(kind: type) -> bool:
    """Whether the methods of this class are walked."""
    return _kind_of_class(kind) is Kind.WALKED


_kind_of_class: Callable[[type], Kind] = functools.lru_cache(maxsize=1024)(kind_of)


def is_namespace(value: Any) -> bool:
    return type(value).__name__ in _NAMESPACES


def wraps_python(function: Any) -> bool:
    """Whether it comes from `np.frompyfunc`, and so may read any state."""
    return type(function) is np.ufunc and function.__name__.endswith("(vectorized)")


def is_dict(value: Any) -> bool:
    """SciPy's `dok_matrix` is one only by descent."""
    return isinstance(value, dict) and not type(value).__module__.startswith("scipy.sparse")


def is_foreign(value: Any) -> bool:
    """Whether an object's operations are its library's to run."""
    kind = type(value)
    if isinstance(value, np.ndarray) or (is_users(kind) and hasattr(kind, "__array_ufunc__")):
        return has_own_arithmetic(kind)
    is_row = isinstance(value, tuple) and hasattr(kind, "_fields")  # as `itertuples` gives
    return (
        not (is_row or isinstance(value, type | ModuleType | FunctionType)) and package_of(value) in _FOREIGN
    )
