from datetime import datetime, timedelta

import numpy as np
import pytest

from microgradopt.datasets.tables import prepare, read_table

from .samples import COLOUR, KIND, PRICE, SIZE, N, examples_of, write

rng = np.random.default_rng(1)


def prepared(options=(), **columns):
    return prepare(read_table(write(**columns)), "y", **dict(options))


@pytest.mark.parametrize("y", [KIND, PRICE])
def test_copies_stay_together_whatever_their_spelling_or_number(y):
    originals = rng.permutation(np.arange(3 * N) % N)
    size = [f"{x:.{2 + i % 2}f}" for i, x in enumerate(SIZE[originals])]
    examples = prepared(id=range(3 * N), size=size, colour=COLOUR[originals], y=y[originals])
    assert set(originals[examples.training]).isdisjoint(originals[examples.held_out])
    assert len(examples.held_out) == 72
    assert any("240 repeated rows" in note for note in examples.notes)


def test_a_few_cases_that_repeat_by_nature_are_all_trained_on():
    examples = prepared(colour=COLOUR, kind=KIND, y=PRICE)
    assert (len(np.unique(examples.X[examples.training], axis=0)), len(examples.held_out)) == (
        4,
        24,
    )


def dates(form, step):
    return [f"{datetime(2019, 12, 20) + i * step:{form}}" for i in range(N)]


DAY = timedelta(days=1)
DATED = {
    **{
        form: {"when": dates(form, DAY)}
        for form in [
            "%Y-%m-%d",
            "%d/%m/%Y",
            "%m/%d/%y",
            "%d.%m.%Y",
            "%Y%m%d",
            "%d-%b-%y",
            "%B %d, %Y",
            "%a, %d %b %Y",
            "%Y年%m月%d日",
        ]
    },
    **{form: {"when": dates(form, 31 * DAY)} for form in ["%Y-%m", "%b %Y", "%m/%Y"]},
    **{
        form: {"when": dates(form, DAY / 99)}
        for form in ["%Y-%m-%dT%H:%M:%SZ", "%m/%d/%Y %I:%M %p"]
    },
    "quarters": {"when": [f"{1990 + i // 4} Q{i % 4 + 1}" for i in range(N)]},
    "years": {"Year": 1900 + np.arange(N)},
    "in parts": {"year": dates("%Y", DAY), "month": dates("%m", DAY), "day": dates("%d", DAY)},
    "seconds": {"timestamp": 1_600_000_000 + 60 * np.arange(N)},
    "weeks": {"when": dates("%G-W%V", 7 * DAY)},
    "quarters first": {"when": [f"Q{i % 4 + 1} {1990 + i // 4}" for i in range(N)]},
    "fiscal years": {"fiscal_year": 1900 + np.arange(N)},
    "a spreadsheet's days": {"Date": 44_000 + 7 * np.arange(N)},
    "Unix time": {"time": 1.6e9 + 0.5 * np.arange(N)},
    "a clock": {"Date": dates("%d.%m.%Y", DAY / 99), "Time": dates("%H:%M", DAY / 99)},
    "decades": {"when": dates("%d/%m/%Y", 95 * DAY)},
    "a blank": {"when": ["", *dates("%Y-%m-%d", DAY)[1:]]},
}


@pytest.mark.parametrize("form", DATED)
def test_a_table_in_date_order_is_scored_on_its_latest_rows(form):
    assert list(prepared(**DATED[form], size=SIZE, y=KIND).held_out) == list(range(96, N))
    newest_first = {name: cells[::-1] for name, cells in DATED[form].items()}
    assert list(prepared(**newest_first, size=SIZE, y=PRICE).held_out) == list(range(24))


def test_one_date_stays_on_one_side():
    when = np.repeat(dates("%Y-%m-%d", DAY), 7)[:N]
    assert prepared(when=when, size=SIZE, y=PRICE).held_out[0] == 98


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%b %d, %Y", "%Y"])
@pytest.mark.parametrize("lengths", [[30] * 4, [5] * 24, [40, 15, 35, 30]])
def test_each_shop_of_a_panel_is_scored_on_the_same_latest_dates(form, lengths):
    ago = np.concatenate([np.arange(length)[::-1] for length in lengths])
    when = np.array(dates(form, 370 * DAY if form == "%Y" else 2 * DAY))[40 - ago]
    shops = np.repeat([f"shop {i}" for i in range(len(lengths))], lengths)
    held_out = prepared(shop=shops, year=when, size=SIZE, y=PRICE).held_out
    assert list(held_out) == list(np.flatnonzero(ago < 24 // len(lengths)))


def test_a_target_of_years_is_no_date():
    table = read_table(write(size=SIZE, year=1900 + np.arange(N)))
    assert prepare(table, "year").held_out[0] < 50


def test_other_tables_are_split_at_random():
    when, plain = dates("%Y-%m-%d", DAY), list(prepared(size=SIZE, y=PRICE).held_out)
    assert plain[0] < 50
    assert list(prepared({"shuffle": True}, when=when, size=SIZE, y=PRICE).held_out) == plain
    assert list(prepared(when=rng.permutation(when), size=SIZE, y=PRICE).held_out) == plain
    for time in (np.arange(N) / 10, 2000 + np.arange(N) * 3):  # a measurement
        assert list(prepared(time=time, size=SIZE, y=PRICE).held_out) == plain


def test_a_class_that_comes_only_at_the_end_is_named():
    examples = prepared(when=dates("%Y-%m-%d", DAY), size=SIZE, y=[*KIND[:-9], *["New"] * 9])
    assert any("'New' cannot be learned" in note for note in examples.notes)


def test_old_rows_entered_again_at_the_end_are_not_held_out():
    rows = [*range(N), 80, 81]
    when = np.array(dates("%Y-%m-%d", DAY))
    held_out = prepared(when=when[rows], size=SIZE[rows], y=PRICE[rows]).held_out
    assert list(held_out) == list(range(96, N))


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
