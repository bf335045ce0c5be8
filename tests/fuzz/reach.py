"""Schedule COUNT programs of each FAMILY without compiling them, for coverage.py to see what they reach."""

import contextlib
import os
import sys
from unittest import mock

from lazytensor.backends import plan_cache
from tests.fuzz.generator import EVERY_FAMILY, sample


class Scheduled(Exception):
    pass


def stop(*args):
    raise Scheduled


if __name__ == "__main__":
    os.environ["LAZYTENSOR_BACKEND"] = "c"
    with (
        mock.patch.object(plan_cache, "LoadedPlan", stop),
        mock.patch("tests.export.harness.built", stop),
    ):
        for family in sys.argv[2:] or EVERY_FAMILY:
            for program in sample(family, int(sys.argv[1])):
                with contextlib.suppress(Scheduled):
                    program.run()
