"""A Tensor's operators and ndarray methods, and the hooks through which NumPy hands it calls."""

from __future__ import annotations

import functools
import operator
import sys
from collections.abc import Callable, Iterator
from types import GenericAlias, MethodType, ModuleType
from typing import TYPE_CHECKING, Any, NoReturn, Protocol, Self, TypeVar, cast

import numpy as np

from lazytensor.errors import UnsupportedError, user_line
from lazytensor.graph.dtypes import supported

_API_VERSIONS = (None, "2021.12", "2022.12", "2023.12", "2024.12", "2025.12")

_T = TypeVar("_T")

# The functions that the methods call, by name. They are built on Tensor, so numpy/dispatch.py fills this.
registry: dict[str, Callable[..., Any]] = {}


class _TensorMethod(Protocol):
    """The type of a method that gives a Tensor, which this file cannot name."""

    def __get__(self, instance: _T, owner: type | None = None, /) -> Callable[..., _T]: ...


class _Namesake:
    """Stands for the namespace's function of the same name, which takes its place when it is first used."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._owner, self._name = owner, name

    def __get__(self, instance: _T, owner: type | None = None) -> Callable[..., _T]:
        function = registry[self._name]
        setattr(self._owner, self._name, function)
        return function if instance is None else MethodType(function, instance)


def _operator(name: str) -> _TensorMethod:
    return cast(_TensorMethod, lambda self, *other: registry["operate"](name, self, *other))


def _reflected(name: str) -> _TensorMethod:
    return cast(_TensorMethod, lambda self, other: registry["operate"](name, other, self))


def _times(kind: Callable[[str], Any]) -> _TensorMethod:
    multiply = kind("multiply")

    def method(self: Any, other: Any) -> Any:
        is_count = self._weak and type(other) in (list, tuple) and self.dtype.kind == "i"  # as in [x] * n
        return other * self.__index__() if is_count else multiply(self, other)

    return cast(_TensorMethod, method)


def _augmented(name: str) -> _TensorMethod:
    return cast(_TensorMethod, lambda self, other: registry["augment"](name, self, other))


def _one_or_many(values: tuple[Any, ...]) -> Any:
    """ndarray's methods take `(2, 3)` or `2, 3`."""
    return values[0] if len(values) == 1 else values


@functools.lru_cache(maxsize=128)
def _is_foreign(kind: type, protocol: str) -> bool:
    """Whether a class answers NumPy's calls itself and offers us no array, so NumPy should ask it instead."""
    offers = ("__array__", "__dlpack__", "__array_interface__")
    return hasattr(kind, protocol) and not any(hasattr(kind, name) for name in offers)


class ArrayMethods:
    """What a Tensor has in common with an ndarray."""

    __slots__ = ()

    if TYPE_CHECKING:  # Tensor has these
        shape: Any
        dtype: Any
        size: Any

    def _find(self, name: str) -> Callable[..., Self]:
        return registry[name]

    def __class_getitem__(cls, parameters: Any) -> GenericAlias:
        return GenericAlias(cls, parameters)

    __add__, __radd__, __iadd__ = _operator("add"), _reflected("add"), _augmented("add")
    __sub__, __rsub__, __isub__ = _operator("subtract"), _reflected("subtract"), _augmented("subtract")
    __mul__, __rmul__, __imul__ = _times(_operator), _times(_reflected), _augmented("multiply")
    __truediv__, __rtruediv__ = _operator("divide"), _reflected("divide")
    __itruediv__ = _augmented("divide")
    __floordiv__, __rfloordiv__ = _operator("floor_divide"), _reflected("floor_divide")
    __ifloordiv__ = _augmented("floor_divide")
    __mod__, __rmod__ = _operator("remainder"), _reflected("remainder")
    __imod__ = _augmented("remainder")
    __pow__, __rpow__, __ipow__ = _operator("pow"), _reflected("pow"), _augmented("pow")
    __matmul__, __rmatmul__ = _operator("matmul"), _reflected("matmul")
    __imatmul__ = _augmented("matmul")
    __and__, __rand__ = _operator("bitwise_and"), _reflected("bitwise_and")
    __iand__ = _augmented("bitwise_and")
    __or__, __ror__ = _operator("bitwise_or"), _reflected("bitwise_or")
    __ior__ = _augmented("bitwise_or")
    __xor__, __rxor__ = _operator("bitwise_xor"), _reflected("bitwise_xor")
    __ixor__ = _augmented("bitwise_xor")
    __lshift__, __rlshift__ = _operator("bitwise_left_shift"), _reflected("bitwise_left_shift")
    __ilshift__ = _augmented("bitwise_left_shift")
    __rshift__, __rrshift__ = _operator("bitwise_right_shift"), _reflected("bitwise_right_shift")
    __irshift__ = _augmented("bitwise_right_shift")
    __neg__, __pos__ = _operator("negative"), _operator("positive")
    __abs__, __invert__ = _operator("abs"), _operator("bitwise_invert")
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
    __eq__: Any = _operator("equal")
    __ne__: Any = _operator("not_equal")

    def __divmod__(self, other: Any) -> tuple[Self, Self]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Self, Self]:
        return other // self, other % self

    def __round__(self, ndigits: int | None = None) -> Self:
        if ndigits is None:
            raise UnsupportedError(
                f"{user_line()}: round(x) gives a Python int, which a Tensor is not: write lt.round(x)"
            )
        return self.round(ndigits)

    def __getitem__(self, key: Any) -> Self:
        return self._find("index")(self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        self._find("assign")(self, key, value)

    def __delitem__(self, key: Any) -> NoReturn:
        raise ValueError(f"{user_line()}: cannot delete array elements")

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError(f"{user_line()}: len() of unsized object")
        return int(self.shape[0])

    def __iter__(self) -> Iterator[Self]:
        if not self.shape:
            raise TypeError(f"{user_line()}: iteration over a 0-d array")
        return (self[position] for position in range(len(self)))

    def __contains__(self, value: Any) -> bool:
        return bool((self == value).any())

    all, any = _Namesake(), _Namesake()
    sum, prod = _Namesake(), _Namesake()
    min, max = _Namesake(), _Namesake()
    argmin, argmax = _Namesake(), _Namesake()
    cumsum, cumprod = _Namesake(), _Namesake()
    mean, var, std = _Namesake(), _Namesake(), _Namesake()
    clip, round = _Namesake(), _Namesake()
    ravel, squeeze, swapaxes = _Namesake(), _Namesake(), _Namesake()
    take, choose, repeat = _Namesake(), _Namesake(), _Namesake()
    argsort, argpartition = _Namesake(), _Namesake()
    nonzero, searchsorted = _Namesake(), _Namesake()
    dot, trace, diagonal = _Namesake(), _Namesake(), _Namesake()

    def astype(
        self, dtype: Any, order: str = "K", casting: str = "unsafe", subok: bool = True, copy: bool = True
    ) -> Self:
        """The elements converted to `dtype`. With `copy=False`, this array itself if that would do."""
        converted = self._find("astype")(self, dtype, casting=casting, copy=copy)
        if order == "K":
            return converted
        return self._find("array")(converted, copy=copy or None, order=order)

    def conj(self) -> Self:
        """The complex conjugate. As in NumPy, that of a real array is the array itself."""
        return self._find("conj")(self) if self.dtype.kind == "c" else self

    conjugate = conj

    def compress(self, condition: Any, axis: int | None = None, out: Any = None) -> Self:
        """The slices along `axis` for which `condition` holds."""
        return self._find("compress")(condition, self, axis, out)

    def fill(self, value: Any) -> None:
        """Set every element to the scalar `value`."""
        if np.ndim(value):
            raise ValueError(f"{user_line()}: fill takes a scalar. For an array, write x[...] = value")
        self[...] = value

    def put(self, indices: Any, values: Any, mode: str = "raise") -> None:
        """Set the elements at these positions in C order to `values`, which repeat as needed."""
        self._find("put")(self, indices, values, mode)

    def sort(
        self,
        axis: int = -1,
        kind: str | None = None,
        order: None = None,
        *,
        stable: bool | None = None,
        descending: bool = False,
    ) -> None:
        """Sort along `axis`, in place."""
        self[...] = self._find("sort")(
            self, operator.index(axis), kind, order, stable=stable, descending=descending
        )

    def partition(
        self,
        kth: Any,
        axis: int = -1,
        kind: str = "introselect",
        order: None = None,
        descending: bool = False,
    ) -> None:
        """Partition along `axis`, in place."""
        self[...] = self._find("partition")(self, kth, operator.index(axis), kind, order, descending)

    def view(self, dtype: Any = None) -> Self:
        """The same memory: as it is, as other integers of its size, or as complex numbers or their parts."""
        return self._find("reinterpreted")(self, self.dtype if dtype is None else supported(dtype))

    @property
    def flat(self) -> Any:
        """The elements in C order, to index, assign to or iterate over."""
        return self._find("Flat")(self)

    @flat.setter
    def flat(self, value: Any) -> None:
        self.flat[:] = value

    def reshape(self, *shape: Any, order: str = "C", copy: bool | None = None) -> Self:
        """The same elements in another shape, given as a tuple or as separate sizes."""
        if not shape:
            raise TypeError(f"{user_line()}: reshape() needs a shape")
        return self._find("reshape")(self, _one_or_many(shape), order, copy=copy)

    def transpose(self, *axes: Any) -> Self:
        """The axes in the given order, or reversed."""
        return self._find("transpose")(self, _one_or_many(axes) if axes else None)

    def flatten(self, order: str = "C") -> Self:
        """A copy with one axis."""
        return self._find("copy")(self.ravel(order), "C")

    @property
    def T(self) -> Self:
        """The axes reversed."""
        return self.transpose()

    @property
    def mT(self) -> Self:
        """The last two axes swapped."""
        return self._find("matrix_transpose")(self)

    @property
    def real(self) -> Self:
        """The real part."""
        return self._find("real")(self)

    @real.setter
    def real(self, value: Any) -> None:
        self.real[...] = value

    @property
    def imag(self) -> Self:
        """The imaginary part."""
        return self._find("imag")(self)

    @imag.setter
    def imag(self, value: Any) -> None:
        if self.dtype.kind != "c":
            raise TypeError(f"{user_line()}: an array of {self.dtype} has no imaginary part to set")
        self.imag[...] = value

    @property
    def itemsize(self) -> int:
        """The bytes in one element."""
        return int(self.dtype.itemsize)

    @property
    def nbytes(self) -> int:
        """The bytes in all the elements."""
        return int(self.size * self.itemsize)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, /, *inputs: Any, **kwargs: Any) -> Any:
        given: tuple[Any, ...] = (*inputs, *kwargs.get("out", ()), kwargs.get("where")) if kwargs else inputs
        if any(_is_foreign(x.__class__, "__array_ufunc__") for x in given):
            return NotImplemented
        return registry["call_ufunc"](ufunc, method, inputs, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if any(_is_foreign(kind, "__array_function__") for kind in types):
            return NotImplemented
        return registry["call_function"](function, args, kwargs)

    def __array_namespace__(self, /, *, api_version: str | None = None) -> ModuleType:
        if api_version not in _API_VERSIONS:
            raise ValueError(
                f"{user_line()}: version {api_version!r} of the array API standard is not supported"
            )
        return sys.modules["lazytensor"]
