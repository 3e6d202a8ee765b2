"""Files as people save them give the same cells as clean ones, or a message with the cure."""

from datetime import date

import numpy as np
import openpyxl
import pytest

from microgradopt.datasets.tables import read_table

rng = np.random.default_rng(0)
NAMES = ["length_mm", "mass_g", "depth", "kind"]
NUMBERS = np.column_stack(
    [rng.integers(10, 99, 40) / 10, rng.integers(900, 5000, 40), rng.integers(-300, 300, 40) / 100]
)
LABELS = ["Yes", "No"] * 20
ROWS = [[*(f"{x:g}" for x in row), label] for row, label in zip(NUMBERS, LABELS)]


def text(rows=ROWS, names=NAMES, separator=",", cell=str):
    lines = [separator.join(names)] if names else []
    return "\n".join(lines + [separator.join(map(cell, row)) for row in rows]) + "\n"


def with_commas(cell):
    return cell.replace(".", ",")


def grouped(cell, mark):
    return f"{int(cell):,}".replace(",", mark) if cell.isdecimal() else cell


def forms(names):
    clean = text(names=names)
    return {
        "clean": clean,
        "tabs": text(names=names, separator="\t"),
        "pipes": text(names=names, separator="|"),
        "decimal commas": text(names=names, separator=";", cell=with_commas),
        "tabs and decimal commas": text(names=names, separator="\t", cell=with_commas),
        "quoted decimal commas": text(names=names, cell=lambda c: f'"{with_commas(c)}"'),
        "thousands commas": text(names=names, cell=lambda c: f'"{grouped(c, ",")}"'),
        "thousands points": text(
            names=names, separator=";", cell=lambda c: grouped(with_commas(c), ".")
        ),
        "thousands spaces": text(names=names, cell=lambda c: grouped(c, "\xa0")),
        "minus signs": clean.replace("-", "−"),
        "byte-order mark": "\ufeff" + clean,
        "crlf": clean.replace("\n", "\r\n"),
        "cr": clean.replace("\n", "\r"),
        "mixed line ends": clean.replace("\n", "\r\n", 7),
        "no last line end": clean.rstrip(),
        "spaces": text(names=names, separator=" , "),
        "empty rows": "\n\n" + clean.replace("\n", "\n\n,,,\n  \n", 3) + ",,,\n\n",
        "empty columns": "".join(f",{line.replace(',', ',,', 1)},\n" for line in clean.split()),
        "title": "Survey of 2020\n\n" + clean,
        "padded title": "Survey of 2020,,,\n,,,\n" + clean,
        "title with commas": "Survey, spring\n" + text(ROWS, names, ";", with_commas),
        "details": "Source,the field\nRows,40\n\n" + clean,
        "separator line": "sep=;\n" + text(names=names, separator=";"),
        "code fence": f"```csv\n{clean}```\n",
    }


@pytest.mark.parametrize("names", [NAMES, None], ids=["header", "no header"])
@pytest.mark.parametrize("form", forms(NAMES))
def test_each_form_gives_the_clean_table(read, form, names):
    table = read(forms(names)[form])
    assert table.names == (names or [f"column {i}" for i in (1, 2, 3, 4)])
    assert table.columns[3].tolist() == LABELS
    for column in range(3):
        numbers = table.numbers(column)
        assert numbers.in_doubt is None
        assert numbers.values.tolist() == NUMBERS[:, column].tolist()


@pytest.mark.parametrize("known", [[], ["kind"]])
@pytest.mark.parametrize(
    "top",
    [
        "size,size,sea,\nlength_mm,mass_g,depth,kind",
        "length_mm,mass_g,depth,kind\nmm,g,m,",
        "length_mm,mass_g,depth,kind\n-,-,-,-",
        "length_mm,mass_g,depth,kind\n-,$,-,",
    ],
)
def test_group_names_and_units_are_not_the_header(read, top, known):
    table = read(top + "\n" + text(names=None), known_names=known)
    assert (table.names, len(table)) == (NAMES, 40)


def test_a_header_is_found_without_numbers_below_it(read):
    rows = [["red", "round", "a"], ["blue", "flat", "b"]] * 15
    assert read(text(rows, ["颜色", "形状", "类别"])).names == ["颜色", "形状", "类别"]
    assert len(read(text(rows, None))) == 30


def test_names_that_are_numbers(read):
    assert read(text(names=["0", "1", "2", "kind"])).has_header
    assert read("1,0\n3.5,1\n", known_names=["0", "1", "kind"]).names == ["1", "0"]
    doubtful = text(names=["2019", "2020", "2021", "kind"])
    with pytest.raises(ValueError, match="--header or --no-header"):
        read(doubtful)
    assert len(read(doubtful, header=True)) == len(read(doubtful, known_names=["kind"])) == 40
    assert len(read(doubtful, header=False)) == 41


def test_a_lone_name_is_no_title(read):
    with pytest.raises(ValueError, match="--separator"):
        read("x\n3,a\n4,b\n", known_names=["x", "y"])
    for separator in (None, ";"):
        table = read("x\n3,5\n4,5\n", known_names=["x", "y"], separator=separator)
        assert table.numbers(0).values.tolist() == [3.5, 4.5]


def test_a_title_over_pairs_of_whole_numbers(read):
    table = read("Counts\n3,15\n4,25\n7,10\n")
    assert [cells.tolist() for cells in table.columns] == [["3", "4", "7"], ["15", "25", "10"]]


def test_rows_that_are_mostly_blank_are_kept(read):
    rows = [["", "", "", "No"], ["NA", "?", "n/a", ""], *ROWS, ["", "5", "", ""]]
    for names in (NAMES, None):
        assert len(read(text(rows, names))) == 43


def test_quoted_cells_and_separators_inside_text(read):
    table = read("a,b,tags\n" + '1,"x, ""y""\nz",p;q;r;s;t\n' * 30)
    assert [cells[0] for cells in table.columns] == ["1", 'x, "y"\nz', "p;q;r;s;t"]
    assert read("Smith, J;2\nLee, K;3\n" * 9).columns[0][0] == "Smith, J"
    assert read("text,y\n" + '"Well, no\nthanks",1\n' * 9).columns[1].tolist() == ["1"] * 9
    assert read("Staff\n" + "2, Lee, a\n" * 30 + "3, Kim, a|b|c|d|e\n").columns[1][0] == "Lee"
    late = read(text(ROWS * 10) + '1,2,3,"a, b"\n')
    assert late.columns[3][-1] == "a, b"


@pytest.mark.parametrize("separator", [";", "\t", "|"])
@pytest.mark.parametrize("top", ["Staff\n", "Staff, 2020\n\n", "Staff\nname{0}age\n"])
def test_a_title_over_names_with_commas(read, top, separator):
    table = read((top + "Smith, J{0}2\nLee, K{0}3\n" * 9).format(separator))
    assert [cells.tolist() for cells in table.columns] == [
        ["Smith, J", "Lee, K"] * 9,
        ["2", "3"] * 9,
    ]


@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_a_mark_that_nothing_settles_is_in_doubt(read, separator):
    contents = text([['"1,234"', "a"], ["950", "b"]] * 5, ["x", "y"], separator)
    assert read(contents).numbers(0).in_doubt == 0
    assert read(contents, decimal=".").numbers(0).values[0] == 1234
    assert read(contents, decimal=",").numbers(0).values[0] == 1.234


@pytest.mark.parametrize("encoding", ["gbk", "utf-16", "utf-16-le", "utf-16-be"])
def test_other_encodings_must_be_named(read, encoding):
    contents = text(names=["x", "质量", "深度", "类别"]).encode(encoding)
    with pytest.raises(ValueError, match=r"not UTF-8.*--encoding"):
        read(contents)
    assert read(contents, encoding=encoding).names[3] == "类别"


def test_options_that_settle_the_rest(read):
    assert read(text(separator="   "), separator="space").names == NAMES
    assert read('"Odd" title\n' + text(), skip=1).rows[0] == 3
    assert np.isnan(read("x,y\n-999,a\n2,b\n", missing=["-999"]).numbers(0).values[0])


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ("", "empty"),
        ("\n ,\n", "empty"),
        (text() + "\n1,2,3,a,b\n", "row 43 has more cells"),
        (text(ROWS * 10) + "1,2,3,a,b,c,d,e\n", "row 402 has more cells"),
        (text() + '1,2,3,"a\n' + text(names=None), "stray quote .* in row 42"),
        (text() + '1,2,3,"a', "stray quote .* in row 42"),
        (text() + '1,2,3,"a\n4,5,6,b"\n' + text(names=None), "lines 42 to 43"),
        (text() + '"1,2,3,a\n' + text(names=None) + '1,2,3,"b"\n', "lines 42 to 83"),
        (text() + text(names=NAMES[::-1]), "row 42 is the header in another order"),
    ],
    ids=range(9),
)
def test_broken_files_lose_no_rows_silently(read, contents, message):
    with pytest.raises(ValueError, match=message):
        read(contents)


@pytest.mark.parametrize("name", ["t*.csv", "t[1].csv", "it's; --.csv", "kind=x.csv"])
def test_a_file_name_is_only_a_name(read, name):
    read("other,table\n1,2\n", "t1.csv")
    table = read(text(names=['a"; --', "b'", "$path", "kind"]), name)
    assert (table.names[:3], len(table)) == (['a"; --', "b'", "$path"], 40)


def test_a_pattern_is_not_expanded(read, tmp_path):
    read(text())
    with pytest.raises(FileNotFoundError):
        read_table(tmp_path / "*.csv")


@pytest.mark.parametrize(
    "limit", ["cells.MAX_BYTES", "cells.MAX_ROWS", "cells.MAX_COLUMNS", "cells.MAX_CELLS"]
)
def test_limits(read, monkeypatch, limit):
    monkeypatch.setattr(f"microgradopt.datasets.tables.{limit}", 3)
    with pytest.raises(ValueError, match="too large: the limit is"):
        read(text())


@pytest.mark.parametrize("code", ["-200", "-200.0", "-200,0", "-2e2"])
@pytest.mark.parametrize("other", ["1.5", "1,5", "1,5 kg"])
def test_a_missing_code_in_any_spelling(read, code, other):
    spellings = ["-200", "-200.0", "-200,00", "−200", "-2.0E+02", "n.d.", "N.D"]
    rows = [[cell, "a"] for cell in [other] * 9 + spellings]
    numbers = read(text(rows, ["x", "y"], ";"), missing=[code, "N.D."]).numbers(0)
    np.testing.assert_equal(numbers.values, [1.5] * 9 + [np.nan] * 7)
    assert not numbers.is_word.any()


@pytest.mark.parametrize("known", [[], ["kind"]])
@pytest.mark.parametrize("between", ["", "\n", "\ufeff", "Survey\n"])
def test_files_joined_with_their_headers(read, between, known):
    pages = [
        text(ROWS[i : i + 8], [n.upper() if i == 8 else n for n in NAMES]) for i in range(0, 40, 8)
    ]
    table = read("".join(between + page for page in pages), known_names=known)
    assert (table.names, table.columns[3].tolist()) == (NAMES, LABELS)
    assert any("repeated header" in note for note in table.notes)


def test_a_spreadsheet_is_read_like_its_text(tmp_path):
    book = openpyxl.Workbook()
    rows = [[*numbers, label] for numbers, label in zip(NUMBERS.tolist(), LABELS)]
    for row in [["Survey"], [], NAMES, *rows]:
        book.active.append([None, *row])
    other = book.create_sheet("Other")
    for row in [["day", "code", "ok"], [date(2020, 1, 31), "1.0", True], [None, 7, False]]:
        other.append(row)
    book.save(tmp_path / "t.XLSX")
    table = read_table(tmp_path / "t.XLSX")
    assert (table.names, table.rows[0], table.columns[3].tolist()) == (NAMES, 4, LABELS)
    np.testing.assert_equal([table.numbers(c).values for c in range(3)], NUMBERS.T)
    assert "Other" in table.notes[0]
    columns = read_table(tmp_path / "t.XLSX", sheet="Other").columns
    assert [c.tolist() for c in columns] == [["2020-01-31", ""], ["1.0", "7"], ["True", "False"]]
    with pytest.raises(ValueError, match="no sheet 'Third'"):
        read_table(tmp_path / "t.XLSX", sheet="Third")


def test_a_damaged_spreadsheet(read):
    with pytest.raises(ValueError, match="cannot read the spreadsheet"):
        read(text(), "t.xlsx")


def test_finding_columns(read):
    table = read(text(names=["Body mass (g)", "x", "X", "x"]))
    assert table.names[3] == "x (2)"
    assert [table.find(c) for c in ["body_mass_g", "x", "X", "4", 1, "-1"]] == [0, 1, 2, 3, 0, 3]
    for column in ["0", "5", "y"]:
        with pytest.raises(ValueError, match="no column"):
            table.find(column)
