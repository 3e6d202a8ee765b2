"""Which rows each step sees."""

import numpy as np
from numpy.testing import assert_allclose

from microgradopt.training.batches import Batches


def test_reshuffling_shows_each_row_once_and_in_any_place():
    rows = Batches(5, 2, replacement=False, seed=0).draw(0, 5000)
    epochs = rows.reshape(5000, 5)
    assert (np.sort(epochs) == np.arange(5)).all()
    assert_allclose([np.bincount(place) for place in epochs.T], 1000, 0.12)


def test_drawing_with_replacement_is_uniform():
    rows = Batches(5, 5, replacement=True, seed=0).draw(0, 2000)
    assert_allclose(np.bincount(5 * rows[:-1] + rows[1:]), 400, 0.2)  # of pairs, so independent too


def test_an_epoch_is_its_draw_cut_into_batches():
    batches = Batches(5, 2, replacement=False, seed=0)
    second = batches.epoch(steps_taken=3)
    assert list(map(len, second)) == [2, 2, 1]
    assert np.concatenate(second).tolist() == batches.draw(0, 2)[5:].tolist()
