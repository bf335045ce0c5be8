"""Building an exported model with a C `main`, which is written from the header alone, and running it."""

import json
import math
import os
import re
import shutil
import subprocess
from typing import NamedTuple

import numpy as np
import pytest

import lazytensor as lt

STRICT = ["-Wall", "-Wextra", "-Werror", "-pedantic"]
SANITIZERS = ["-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"]
QUICK = ("gcc", "-std=c99", "-O0", *SANITIZERS)
BUILDS = {
    "gcc": QUICK,
    "clang": ("clang", "-std=c99", "-O0", *SANITIZERS),
    "gcc-O2": ("gcc", "-std=c99", "-O2"),
    # Without -std, both compilers contract, and here they have an instruction to do it with.
    "gcc-O3-native": ("gcc", "-O3", "-march=native"),
    "clang-O3-native": ("clang", "-O3", "-march=native"),
}
_ROW = re.compile(r"^ \*   (\w+) +(in, out|in|out) +(\w+)(\[[\d, ]*\])", re.MULTILINE)
_MAIN = """\
#define _POSIX_C_SOURCE 200112L
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include "model.h"

static void *dirty(size_t bytes, size_t alignment) {{
    static void *memory;
    if (posix_memalign(&memory, alignment, bytes)) exit(2);
    memset(memory, 0xFF, bytes);
    return memory;
}}

int main(void) {{
    static const char *const messages[] = MODEL_ERROR_MESSAGES;
    const size_t sizes[] = {{ {sizes} }};
    void *arrays[{count}], *workspace = dirty(MODEL_WORKSPACE_BYTES, 64);
    for (int i = 0; i < {count}; i++) {{
        arrays[i] = dirty(sizes[i], 8);
        if (i < {inputs} && fread(arrays[i], 1, sizes[i], stdin) != sizes[i]) return 2;
    }}
    const int code = model({arguments}, workspace);
    printf("%s\\n", messages[code]);
    for (int i = 0; i < {count}; i++) {{
        fwrite(arrays[i], 1, sizes[i], stdout);
        free(arrays[i]);
    }}
    free(workspace);
    return 0;
}}
"""


class Rejected(Exception):
    """The model returned an error code, which has this message."""


class Argument(NamedTuple):
    name: str
    role: str
    dtype: np.dtype
    shape: list[int]

    @property
    def bytes(self):
        return math.prod(self.shape) * self.dtype.itemsize


def require(tool):
    if not shutil.which(tool):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{tool} is not installed")


def run(*command, cwd=None, given=b""):
    if os.sep not in str(command[0]):
        require(command[0])
    done = subprocess.run(command, cwd=cwd, input=given, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()[:4000]
    return done.stdout


def documented(header):
    rows = _ROW.findall(header.read_text())
    return [Argument(name, role, np.dtype(dtype), json.loads(shape)) for name, role, dtype, shape in rows]


def built(folder, build=QUICK):
    """A function that runs the model in `folder` on flat arguments, and writes to those that it says."""
    arguments = documented(folder / "model.h")
    inputs = [each for each in arguments if each.role != "out"]
    main = _MAIN.format(
        sizes=", ".join(str(each.bytes) for each in arguments),
        count=len(arguments),
        inputs=len(inputs),
        arguments=", ".join(f"arrays[{i}]" for i in range(len(arguments))),
    )
    (folder / "main.c").write_text(main)
    run(*build, *STRICT, "model.c", "main.c", "-lm", "-o", "main", cwd=folder)

    def call(*values):
        given = [np.asarray(x, each.dtype).tobytes() for x, each in zip(values, inputs, strict=True)]
        message, _, rest = run(folder / "main", given=b"".join(given)).partition(b"\n")
        if message != b"success":
            raise Rejected(message.decode())
        results = []
        for position, each in enumerate(arguments):
            own, rest = rest[: each.bytes], rest[each.bytes :]
            array = np.frombuffer(own, each.dtype).reshape(each.shape)
            if each.role == "out":
                results.append(array)
            elif each.role == "in":
                assert own == given[position], f"{each.name} changed"
            else:
                values[position][...] = array
        return results

    return call


def exported(function, arguments, folder, build=QUICK):
    lt.jit(function).program(*arguments).export_c(folder)
    return built(folder, build)


def assert_close(found, wanted, what=""):
    """Floats may differ by a few roundings of the largest element."""
    wanted = np.asarray(wanted)
    assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape), what
    if wanted.dtype.kind not in "fc":
        np.testing.assert_array_equal(found, wanted, err_msg=what)
        return
    scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
    np.testing.assert_allclose(found, wanted, 0, 64 * np.finfo(wanted.dtype).eps * scale, err_msg=what)
