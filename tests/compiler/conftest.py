import pytest

import microgradopt as mg


@pytest.fixture(params=["numpy", "native"])
def jit(request):
    return lambda f: mg.jit(f, backend=request.param)
