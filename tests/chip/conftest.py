import pytest


@pytest.fixture(params=["compiled", "numpy"])
def engine(request):
    return request.param
