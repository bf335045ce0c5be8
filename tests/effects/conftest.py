import pytest


@pytest.fixture(params=["c", "numpy"])
def backend(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LAZYTENSOR_BACKEND", request.param)
        yield request.param
