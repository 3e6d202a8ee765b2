import numpy as np
import pytest

from microgradopt.datasets.tables import prepare, read_table
from microgradopt.datasets.tables.columns import Categorical, Numeric

from .samples import KIND, PRICE, SIZE, N, examples_of, write

rng = np.random.default_rng(1)


@pytest.mark.parametrize(
    ("name", "cells", "kind", "said"),
    [
        ("count", np.arange(N), None, "identifier"),
        ("UserId", rng.integers(10**6, size=N), None, "identifier"),
        ("ref", [f"A{i}" for i in range(N)], None, "identifier"),
        ("remark", [f"seen on trip {i}" for i in range(N)], None, "free text"),
        ("when", [f"2020-01-{i % 28 + 1}" for i in range(N)], None, "dates"),
        ("Unnamed: 0", np.arange(N) * 7, None, "identifier"),
        ("seen", [f"{i % 28 + 1} March 2020" for i in range(N)], None, "dates"),
        ("stamp", 20200101 + np.arange(N) % 28, None, "dates"),
        ("same", [7] * N, None, "always the same"),
        ("void", ["NA"] * N, None, "no values"),
        ("year", 1900 + np.arange(N), Numeric, "scaled"),
        ("NO", rng.integers(50, size=N), Numeric, "scaled"),
        ("cost", [f"${x:,.2f}" for x in PRICE], Numeric, "scaled"),
        ("huge", SIZE * 1e307, Numeric, "scaled"),
        ("gaps", np.where(SIZE < 7, "?", PRICE.astype(str)), Numeric, "with the median"),
        ("doors", ["2", "3", "4", "5+"] * (N // 4), Categorical, "mixes numbers with text"),
        ("shop_id", [3, 1, 2] * (N // 3), Categorical, "named like a code"),
    ],
)
def test_what_each_column_is(name, cells, kind, said):
    examples = examples_of(**{name: cells})
    assert {c.name: type(c) for c in examples.preprocessing.inputs}.get(name) is kind
    assert any(said in note and repr(name) in note for note in examples.notes)
    assert np.isfinite(examples.X).all()


@pytest.mark.parametrize("strays", [1, 5, 40, 90])
def test_numbers_never_turn_into_categories(strays):
    cells = ["pending"] * strays + list(PRICE[strays:])
    with pytest.raises(ValueError, match=r"row 2 has 'pending' in the column 'x'.*--numeric"):
        examples_of(x=cells)
    inputs = examples_of(x=cells, options={"numeric": ["x"]}).preprocessing.inputs
    assert [type(column) for column in inputs] == [Numeric, Numeric]


def test_mixed_units_are_not_one_amount():
    with pytest.raises(ValueError, match="holds numbers in kg"):
        examples_of(x=[f"{x} {'kg' if i % 3 else 'g'}" for i, x in enumerate(SIZE)])


@pytest.mark.parametrize("form", ["USD {}", "R$ {}", "{} CHF"])
def test_amounts_of_money_are_numbers(form):
    written = examples_of(price=[form.format(x) for x in PRICE])
    np.testing.assert_array_equal(written.X, examples_of(price=PRICE).X)


@pytest.mark.parametrize("form", ["{:.1f} ± 0.1", '="{:.2f}"', "about {:.1f}"])
def test_numbers_inside_text_do_not_become_text_in_silence(form):
    notes = examples_of(depth=[form.format(x / 3) for x in SIZE]).notes
    assert any("'depth' has numbers inside text" in note for note in notes)


RISING = 5000 + np.cumsum(rng.integers(1, 30, N))
BLOCKS = np.repeat(["a", "b", "c"], N // 3)
ONE_TWICE, PAIRS = np.r_[RISING[0], RISING[:-1]], np.repeat(RISING[::2], 2)


@pytest.mark.parametrize("tags", [RISING, RISING[::-1], np.roll(RISING, N // 3), ONE_TWICE, PAIRS])
@pytest.mark.parametrize("times", [1, 2])
def test_serial_numbers_do_not_give_the_class_away(tags, times):
    columns = {"noise": SIZE, "tag": tags, "kind": BLOCKS}
    name = write(**{name: np.repeat(cells, times) for name, cells in columns.items()})
    examples = prepare(read_table(name), "kind")
    assert [column.name for column in examples.preprocessing.inputs] == ["noise"]
    assert any("set aside 'tag' (serial" in note for note in examples.notes)
    assert len(prepare(read_table(name), "kind", numeric=["tag"]).preprocessing.inputs) == 2


@pytest.mark.parametrize(
    ("weight", "target"),
    [(RISING, RISING * 1.5), (RISING, KIND), (RISING // 40, BLOCKS), (RISING + 0.5, BLOCKS)],
    ids=["regression", "classes mixed", "ties", "fractions"],
)
def test_a_sorted_measurement_is_kept(weight, target):
    assert len(examples_of(reading=weight, kind=target).preprocessing.inputs) == 2


@pytest.mark.parametrize("column", [{"body_mass_g": RISING}, {"load": [f"{x} N" for x in RISING]}])
def test_a_name_or_a_unit_tells_a_measurement_that_decides_the_class(column):
    assert len(examples_of(**column, kind=BLOCKS).preprocessing.inputs) == 2


def test_identifiers_of_rows_entered_three_times_are_no_categories():
    name = write(ref=[f"A{i}" for i in range(N)] * 3, size=[*SIZE] * 3, kind=[*KIND] * 3)
    assert [c.name for c in prepare(read_table(name), "kind").preprocessing.inputs] == ["size"]


def test_categories_that_decide_all_the_rest_are_no_identifiers():
    towns = np.arange(N) % 20
    name = write(town=[f"T{i}" for i in towns], height=towns**2 * 7, y=towns % 2)
    assert len(prepare(read_table(name), "y").preprocessing.inputs) == 2
