"""What host objects have learnt from traced values, so that a derivative through one raises.

A host call that may put traced values into an object gives one more number, the object's influence. Later
calls on that object take it as an operand. A call whose result is dropped may put them anywhere, as in a
file, so it influences all later results.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from types import ModuleType
from typing import Any

from lazytensor import tree
from lazytensor.capture.callables import Kind, kind_of
from lazytensor.capture.journal import Variable
from lazytensor.capture.plain import Handle
from lazytensor.capture.session import Session
from lazytensor.capture.values import CONSTANTS
from lazytensor.tensor import effects
from lazytensor.tensor.effects import Text
from lazytensor.tensor.tensor import Tensor


def has_state(value: Any) -> bool:
    if type(value) is Handle:
        return not isinstance(value.example, CONSTANTS)
    return not (isinstance(value, type | ModuleType) or callable(value)) and kind_of(value) is Kind.HOST


class Influences:
    """Those of the objects that one call meets."""

    def __init__(self, session: Session, function: Any, args: Any, kwargs: Any, is_bystander: bool) -> None:
        self._session = session
        leaves = tree.leaves((function, getattr(function, "__self__", None), args, kwargs))
        self._variables = [self._variable(id(x), x) for x in leaves if has_state(x) or type(x) is Handle]
        self._hidden = [] if is_bystander else [self._variable("hidden", None)]
        numbers = [x for leaf in leaves for x in (leaf.tensors if isinstance(leaf, Text) else [leaf])]
        self._takes_floats = not is_bystander and any(
            isinstance(x, Tensor) and x.dtype.kind in "fc" for x in numbers
        )

    def _variable(self, key: Hashable, owner: Any) -> Variable:
        if key not in self._session.influences:
            variable = Variable("the state of a host object", 0.0)
            variable.born = 0  # no region undoes what a host call did
            self._session.influences[key] = variable, owner
        return self._session.influences[key][0]

    def host_call(
        self,
        run: Callable[..., Any],
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        like: Any = None,
        *,
        makes: Handle | None = None,
        is_setter: bool = False,
        **options: Any,
    ) -> Any:
        """As `effects.host_call`."""
        session = self._session
        given = [x for variable in self._variables if isinstance(x := variable.get(), Tensor)]
        changed = list(self._variables) if self._takes_floats or (given and self._variables[1:]) else []
        if is_setter:
            changed += self._hidden if given or self._takes_floats else []
        if like is not None or makes is not None or changed:
            given += [x for variable in self._hidden if isinstance(x := variable.get(), Tensor)]
        if makes is not None:
            # By its site, since a loop's body makes another Handle each time that it is traced.
            own = self._variable((session.site, session.steps), None)
            session.influences[id(makes)] = own, makes
            changed += [own] if given or self._takes_floats else []
        if not (given or changed):
            return effects.host_call(run, args, kwargs, like, **options)

        def influenced(_: Any, /, *args: Any, **kwargs: Any) -> Any:
            found = run(*args, **kwargs)
            return None if like is None else found, 0.0

        found = effects.host_call(influenced, (given, *args), kwargs, (like, 0.0), **options)
        (result, influence), *failures = found if options.get("catches") else (found,)
        for variable in changed:
            session.journal.write(variable, influence)
        return (result, *failures) if failures else result
