import pytest

from microgradopt.datasets.tables.spelling import numeral


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("1e-3", 0.001), ("+.5", 0.5), ("$1,200.50", 1200.5), ("(3.5)", -3.5), ("3.5-", -3.5),
        ("１２．５", 12.5), ("12.5 %", 12.5), ("1'234.5", 1234.5), ("12,34,567", 1234567),
    ],
)  # fmt: skip
def test_numerals(cell, value):
    assert numeral(cell).readings["."] == value


@pytest.mark.parametrize("cell", ["1_0", "1.2.3", "2020-01-02", "inf", "1e999", "A1", "3+", "1-5"])
def test_what_is_no_number(read, cell):
    table = read(f"x,y\n{cell},a\n" + "1.5,b\n" * 9, header=True)
    assert table.numbers(0).is_word.tolist() == [True] + [False] * 9
