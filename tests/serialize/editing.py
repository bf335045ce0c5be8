"""Files taken apart, changed, and put together again with a right checksum."""

import copy
import json
import zipfile

import numpy as np

import lazytensor as lt
from lazytensor.serialize import container, kinds, opcodes

_NAMES = [opcodes.DTYPES, kinds.KINDS, opcodes.ELEMENTWISE, opcodes.FUNCTIONS, opcodes.ERRORS]
_ODD = [
    None,
    True,
    -1,
    0,
    1,
    2**31,
    2**63,
    -(2**63),
    10**30,
    0.5,
    "",
    "n",
    "*/ #error\n",
    "\ud800",
    [],
    {},
    [[]],
]


def opened(path):
    with zipfile.ZipFile(path) as archive:
        return json.loads(archive.read("program.json")), archive.read("arrays.bin")


def sealed(path, document, arrays):
    with open(path, "w+b") as file:
        container.pack(
            file, document if isinstance(document, bytes) else json.dumps(document).encode(), arrays
        )
    return path


def _places(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        if key != "line":
            yield value, key
            if isinstance(value[key], dict | list):
                yield from _places(value[key])


def mutated(document, arrays, random):
    """A copy with a few changes, most of them plausible enough to get past the first checks."""
    document, arrays = copy.deepcopy(document), bytearray(arrays)
    for _ in range(random.choice([1, 1, 1, 2, 3])):
        owner, key = random.choice(list(_places(document)))
        value, draw = owner[key], random.random()
        if draw < 0.1 and arrays:
            arrays[random.randrange(len(arrays))] = random.choice([0, 1, 2, 7, 127, 128, 255])
        elif draw < 0.2:
            owner[key] = copy.deepcopy(random.choice(_ODD))
        elif draw < 0.25:
            del owner[key]
        elif draw < 0.35:
            _replace_all(document, value, random)
        elif isinstance(value, bool):
            owner[key] = not value
        elif isinstance(value, int):
            owner[key] = random.choice([value - 1, value + 1, -value, random.randrange(abs(value) + 2)])
        elif isinstance(value, str):
            owner[key] = random.choice(
                [*next((opcodes for opcodes in _NAMES if value in opcodes), ["n", "m", 3])]
            )
        elif isinstance(value, list) and value:
            owner[key] = random.choice([value[::-1], value[1:], [*value, copy.deepcopy(value[-1])]])
    return document, bytes(arrays)


def _replace_all(document, value, random):
    """Change a dtype or a size everywhere, so that the declarations still agree with each other."""
    is_dtype = isinstance(value, str)
    old = random.choice(["float64", "int64", "bool"] if is_dtype else [1, 2, 3, 4, "n"])
    new = random.choice([*opcodes.DTYPES] if is_dtype else [0, 1, 2, 5, 40, "n"])
    for node in document.get("nodes") if isinstance(document.get("nodes"), list) else ():
        if isinstance(node, dict) and isinstance(node.get("shape"), list):
            node["shape"] = [new if size == old else size for size in node["shape"]]
            node |= {name: new for name in ("dtype", "length") if node.get(name) == old}


def called(program):
    """The results on small arguments of the types that the program declares, or None if it is too large."""
    computation = program._computation
    if any(
        np.prod([size for size in x.shape if isinstance(size, int)], dtype=float) > 1e5
        for x in computation.graph.nodes
    ):
        return None

    inputs = iter(computation.arguments)

    def example(leaf):
        if leaf is not None:
            return leaf.value
        leaf = next(inputs)
        if computation.arguments.index(leaf) in computation.generators:
            return lt.random.default_rng(0)
        shape = [size if isinstance(size, int) else 5 for size in leaf.shape]
        return (np.arange(1, 1 + int(np.prod(shape))) % 3).reshape(shape).astype(leaf.dtype)

    return program(*[p.structure.unflatten(map(example, p.leaves)) for p in program._parameters])
