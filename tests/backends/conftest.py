import pytest


@pytest.fixture(params=["cpu", "checked", pytest.param("cuda", marks=pytest.mark.gpu)])
def mode(request: pytest.FixtureRequest) -> str:
    return request.param
