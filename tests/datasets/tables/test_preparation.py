import numpy as np
import pytest

from .samples import KIND, PRICE, SIZE, N, examples_of

rng = np.random.default_rng(1)


@pytest.mark.parametrize(
    ("cells", "classes"),
    [
        (["Cat", "Cat", " cat", "CAT.", "Dog", "NA"], ["Cat", "Dog"]),
        (["10", "10", "10.0", "9", "9", "-1"], ["-1", "9", "10"]),
        (["AA", "Aa", "aa"], ["AA", "Aa", "aa"]),
    ],
)
def test_spellings_of_a_class(cells, classes):
    assert examples_of(kind=cells * (N // len(cells))).classes == classes


def test_a_total_is_not_a_row():
    columns = {"size": [*SIZE, "Total"], "kind": [*KIND, ""], "price": [*PRICE, PRICE.sum()]}
    assert len(examples_of("price", **columns).y) == N


def test_labels_that_are_dropped_or_merged_are_named():
    notes = "\n".join(examples_of(kind=["1.1", "1.1", "1.10", "other", "NA"] * 24).notes)
    assert "24 rows with no target, taking 'NA' as blank" in notes and "counted '1.10'" in notes
    with pytest.raises(ValueError, match=r"one class only, 'EU'.*'NA' as blank"):
        examples_of(kind=["EU", "NA"] * 60)
