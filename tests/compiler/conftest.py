import pytest

import microgradopt as mg
from microgradopt.compiler import variant


@pytest.fixture(params=["numpy", "native"])
def jit(request, monkeypatch):
    """On the native back end the shortcuts start at once, so a few calls test both ways."""
    if request.param == "native":
        monkeypatch.setattr(variant, "WARM", 1)
    return lambda f: mg.jit(f, backend=request.param)
