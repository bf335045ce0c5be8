"""`functools.cached_property` without the lock that it has in Python 3.11.

That lock is shared by all instances: threads would compile one at a time, and a child forked meanwhile
would wait for ever. Threads that race here each compute a value, and all get the one stored first.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from functools import cached_property as cached_property
else:

    class cached_property:
        def __init__(self, compute: Callable[[Any], Any]) -> None:
            self._compute = compute
            self.__doc__ = compute.__doc__

        def __get__(self, instance: Any, owner: type | None = None) -> Any:
            if instance is None:
                return self
            return vars(instance).setdefault(self._compute.__name__, self._compute(instance))
