import numpy as np
import pytest

from microgradopt.datasets.splitting import hold_out


@pytest.mark.parametrize(("rows", "share", "count"), [(50, 0.2, 10), (3, 0.01, 1), (3, 0.99, 2)])
def test_the_first_of_a_shuffle_are_held_out_and_neither_side_is_empty(rows, share, count):
    order = np.random.default_rng(7).permutation(rows)
    training, held_out = hold_out(rows, share, 7)
    assert (list(training), list(held_out)) == (sorted(order[count:]), sorted(order[:count]))


def test_a_share_of_zero_holds_nothing_out():
    assert [len(part) for part in hold_out(9, 0, 0)] == [9, 0]


def test_each_class_gives_its_share_and_keeps_a_row():
    classes = np.repeat([0, 2, 3, 4], [100, 50, 1, 1])
    _, held_out = hold_out(len(classes), 0.5, 0, classes)
    assert list(np.bincount(classes[held_out])) == [50, 0, 25]


@pytest.mark.parametrize("seed", range(10))
def test_a_group_stays_on_one_side_and_a_huge_one_is_trained_on(seed):
    groups = np.random.default_rng(seed).permutation([*range(50)] * 3 + [50] * 100)
    training, held_out = hold_out(len(groups), 0.2, seed, groups=groups)
    assert set(groups[training]).isdisjoint(groups[held_out])
    assert 50 in groups[training] and len(held_out) in (27, 30)
