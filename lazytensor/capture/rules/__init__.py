"""The rows of the call table, one library or family a file. Importing a file registers them."""

from lazytensor.capture.rules import (
    arrays,
    caches,
    containers,
    folds,
    iterables,
    objects,
    output,
    progress,
    queues,
    scalars,
    sets,
    statistics,
    strings,
)

__all__ = [
    "arrays",
    "caches",
    "containers",
    "folds",
    "iterables",
    "objects",
    "output",
    "progress",
    "queues",
    "scalars",
    "sets",
    "statistics",
    "strings",
]
