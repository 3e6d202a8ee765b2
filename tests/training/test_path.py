"""A thinned path is even, bounded, and keeps both ends."""

import numpy as np
import pytest

from microgradopt.training.path import Thinned


@pytest.mark.parametrize("most", [1, 5, 8])
def test_at_every_length(most):
    path = Thinned(size=1, most=most)
    for step in range(70):
        path.add(step)
        assert (path.items[0], path.items[-1]) == (0, step) and len(path.items) <= max(most, 2)
        assert len(set(np.diff(path.items[:-1]))) <= 1
