import os

import pytest

os.environ["LAZYTENSOR_BACKEND"] = "c"
os.environ.setdefault("LAZYTENSOR_POISON", "1")


@pytest.fixture(autouse=True)
def plans_of_its_own(request):
    """A test that patches the compiler must neither get a cached plan nor leave one to others."""
    if "monkeypatch" in request.fixturenames:
        from lazytensor.backends import plan_cache

        salt = os.urandom(8).hex()
        request.getfixturevalue("monkeypatch").setattr(plan_cache, "_code_fingerprint", lambda: salt)
