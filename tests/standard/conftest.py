import numpy as np
import pytest

import lazytensor as lt


def _same(got, expected):
    """Equal in nesting, shape, dtype and values, the signs of zeros included."""
    got, expected = lt.tree.leaves(lt.evaluate(got)), lt.tree.leaves(expected)
    assert len(got) == len(expected)
    for position, (ours, theirs) in enumerate(zip(got, expected, strict=True)):
        np.testing.assert_array_equal(ours, theirs, err_msg=f"result {position}", strict=True)
        if np.asarray(theirs).dtype.kind == "f":
            assert (np.signbit(ours) == np.signbit(theirs))[~np.isnan(theirs)].all(), f"result {position}"


@pytest.fixture
def same():
    return _same
