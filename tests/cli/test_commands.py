import csv
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import microgradopt as mg
from microgradopt.cli import main
from microgradopt.training.methods import METHODS

from ..datasets.tables.samples import COLOUR, KIND, PRICE, SIZE, N, write

QUICK = ["--hidden", "8", "--epochs", "40", "--l2", "0"]


def rows_of(name):
    with open(name, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run(capsys):
    def run(*arguments):
        status = main(list(map(str, arguments)))
        out, err = capsys.readouterr()
        assert (status, err) == (0, "")
        return out

    return run


@pytest.fixture
def refused(capsys):
    def refused(*arguments):
        before = {path: path.read_bytes() for path in Path().iterdir()}
        assert main(list(arguments)) == 1
        (line,) = capsys.readouterr().err.splitlines()
        assert {path: path.read_bytes() for path in Path().iterdir()} == before
        assert "unexpected" not in line
        return line

    return refused


@pytest.fixture
def predictions(run):
    def predictions(contents, *options):
        Path("new.csv").write_text(contents, encoding="utf-8")
        run("predict", "m.npz", "new.csv", "-o", "p.csv", *options)
        return [row["prediction"] for row in rows_of("p.csv")]

    return predictions


def test_from_a_table_to_labels(run, predictions):
    out = run("train", write(size=SIZE, colour=COLOUR, kind=KIND), "-t", "KIND", "-o", "m.npz")
    network, linear, trivial = map(float, re.findall(r": (\d\.\d{4})", out))
    assert min(network, linear) > 0.9 > 0.7 > trivial
    new = "note, Colour ,SIZE\na,RED,1.5\n\n,,\nb,green,9\nc,,8\nd,blue,NA\n"
    assert predictions(new)[:3] == ["No", "Yes", "Yes"]
    rows = rows_of("p.csv")
    assert len(rows) == 4
    for row in rows:
        assert float(row["probability_No"]) + float(row["probability_Yes"]) == pytest.approx(1)


def test_from_a_table_to_numbers_in_their_own_units(run, predictions, refused):
    run("train", write(price=PRICE, size=SIZE, colour=COLOUR), "-t", "1", "-o", "m.npz")
    expected = predictions("size,colour\n5.5,red\n3,blue\n")
    assert list(map(float, expected)) == pytest.approx([3150, 1900], rel=0.02)
    for same in ["colour;size\nred;5,5\nblue;3\n", "5.5,red\n3,blue\n", ",5.5,red\n0,3,blue\n"]:
        assert predictions(same) == expected
    for contents, message in {
        "size\n5\n": "lacks 'colour'",
        "size,colour\n5,red\n6,red\nbig,red\n": "row 4 has 'big' in the column 'size'",
        "size,colour\nbig,red\n5,blue\n": "row 2 has 'big'",
        "size,colour\n5 cm,red\n": "learned it as bare numbers",
        "size,colour\n1e308,red\n": "row 2 has a number too large",
        "1,2,3,red\n": "cannot match the columns by position",
    }.items():
        Path("new.csv").write_text(contents)
        assert message in refused("predict", "m.npz", "new.csv", "-o", "p.csv")


def test_names_order_and_header_do_not_change_the_model(run):
    files = [
        (write("a.csv", size=SIZE, colour=COLOUR, price=PRICE), "price"),
        (write("b.csv", 价格=PRICE, 颜色=COLOUR, 大小=SIZE), "价格"),
        (write("c.csv", header=False, a=SIZE, b=COLOUR, c=PRICE), "3"),
    ]
    for name, target in files:
        run("train", name, "-t", target, "-o", "m.npz", *QUICK)
        run("predict", "m.npz", name, "-o", f"{name}.out")
    assert rows_of("a.csv.out") == rows_of("b.csv.out") == rows_of("c.csv.out")


@pytest.mark.parametrize(
    ("labels", "written"),
    [
        (["=1+1", "@x"], ["'=1+1", "'@x"]),
        (["-1", "+1"], ["-1", "+1"]),
        (["-a", 'b, "c"'], ["'-a", 'b, "c"']),
        (["None", "Some"], ["None", "Some"]),
        (["007", "010"], ["007", "010"]),
    ],
)
def test_labels_stay_what_they_are(run, predictions, labels, written):
    run("train", write(x=SIZE, y=np.where(SIZE < 5, *labels)), "-t", "y", "-o", "m.npz", *QUICK)
    assert predictions("x\n1\n9\n") == written


@pytest.mark.parametrize("method", METHODS)
def test_any_optimizer(run, method):
    name = write(size=SIZE, price=PRICE, colour=COLOUR)
    out = run("train", name, "-t", "price", "--optimizer", method.upper(), *QUICK, "--epochs", 100)
    assert float(re.search(r"held-out R²: (\S+)", out)[1]) > 0.8


def test_options_and_pictures(run):
    name = write(size=SIZE, kind=KIND)
    options = "--hidden 5 4 --activation tanh --dropout 0.1 --batch full --lr 0.02 --epochs 3"
    options += " --seed 3 --l2 0.01 --plot curve.png --graph graph.dot -o m.npz"
    assert "3 epochs of Adam, with L2 0.01" in run("train", name, "-t", "2", *options.split())
    assert repr(mg.load("m.npz")).startswith("MLP(Linear(1, 5), Tanh(), Dropout(0.1), Linear(5, 4)")
    assert Path("curve.png").read_bytes().startswith(b"\x89PNG")
    assert "digraph" in Path("graph.dot").read_text()


@pytest.mark.parametrize("problem", [["rosenbrock"], ["t.csv", "--target", "kind"]])
def test_race(run, problem):
    write(size=SIZE, kind=KIND)
    options = "--methods adam,BFGS --lr 0.1 --steps 5 --plot race.svg"
    out = run("race", *problem, *options.split())
    assert re.search(r"^adam .*\nbfgs ", out, re.MULTILINE)
    assert "<svg" in Path("race.svg").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train absent.csv -t kind -o m.npz", "absent.csv: No such file"),
        ("train t.csv -t kin -o m.npz", "no column 'kin'"),
        ("train t.csv -t same -o m.npz", "one class only"),
        ("train t.csv -t void -o m.npz", "0 usable rows"),
        ("train t.csv -t kind --task regression -o m.npz", "row 2 has"),
        ("train t.csv -t size --task classification -o m.npz", "classes must repeat"),
        ("train t.csv -t kind --ignore size -o m.npz", "no column is left"),
        ("train t.csv -t kind --hidden 99999,99999 -o m.npz", "limit is 10,000,000"),
        ("train t.csv -t kind --optimizer adom -o m.npz", "unknown method"),
        ("train t.csv -t kind --batch 0 -o m.npz", "batch size"),
        ("train t.csv -t size --optimizer sgd --lr 1e9 --l2 0 -o m.npz", "diverged"),
        ("train t.csv -t kind -o m.npz --plot curve.txt", "cannot tell a format"),
        ("train t.csv -t kind -o ./t.csv", "would be lost"),
        ("train t.csv -t kind -o absent/m.npz", "no folder"),
        ("train t.csv -t kind -o .", "not a file"),
        ("predict t.csv m.npz -o p.csv", "not a model"),
        ("predict m.npz t.csv -o p.csv", "knows no columns"),
        ("predict m.npz t.csv -o m.npz", "would be lost"),
        ("race t.csv", "--target"),
        ("race bowl --l2 1", "for a table"),
    ],
)
def test_bad_input_is_one_line_and_loses_nothing(refused, arguments, message):
    write(size=SIZE, kind=KIND, same=["a"] * N, void=[""] * N)
    mg.save(mg.nn.Linear(1, 1), "m.npz")
    assert message in refused(*arguments.split())


def test_one_column_with_decimal_commas(run, predictions):
    run("train", write(size=SIZE, price=PRICE), "-t", "price", "-o", "m.npz", *QUICK)
    assert predictions("size\n1,5\n2\nNA\n-0,25\n") == predictions("size\n1.5\n2\nNA\n-0.25\n")
    assert predictions("1,5\n", "--separator", ";") == predictions("1.5\n")
    assert predictions("1,5\n") == predictions("1\n")  # a size and its price, and it says so
    assert "--separator" in run(
        "predict", "m.npz", write(header=False, a=[1], b=[5]), "-o", "p.csv"
    )


def test_columns_that_could_be_mistaken_are_refused(run, refused, predictions):
    run("train", write(a=SIZE, b=PRICE, kind=KIND), "-t", "kind", "-o", "m.npz", *QUICK)
    expected = predictions("a,b\n9.5,4000\n")
    for same in ["9.5,4000,Yes", "9.5,4000,?", "9.5,4000,0", "9.5,4000,", "a,b,a\n9.5,4000,9.5"]:
        assert predictions(same) == expected
    for contents, message in [
        ("1,9.5,4000\n2,1.5,1500\n", "'4000' where a class would be"),  # the rows are numbered
        ("a,b,a\n9.5,4000,1.5\n", "two columns are named 'a'"),
    ]:
        Path("new.csv").write_text(contents)
        assert message in refused("predict", "m.npz", "new.csv")


@pytest.mark.parametrize("header", [True, False])
def test_a_first_row_of_known_categories_is_data(run, predictions, header):
    name = write(header=header, colour=COLOUR, kind=KIND, both=np.strings.add(COLOUR, KIND))
    run("train", name, "-t", "3", "-o", "m.npz", *QUICK)
    assert predictions("red,Yes\n") == ["redYes"]
    assert predictions("red,Yes\n" + "blue,No\n" * 20) == ["redYes"] + ["blueNo"] * 20
    assert predictions("?,?\nblue,No\n")[1:] == ["blueNo"]
    assert predictions("colour,kind\n" + "blue,No\n" * 20) == ["blueNo"] * 20


def test_files_from_savetxt(run, refused):
    rows = np.column_stack([SIZE, PRICE])
    np.savetxt("t.txt", rows, delimiter=",", header="size,price")
    assert "regression of '# size'" in run("train", "t.txt", "-t", "size", *QUICK)
    np.savetxt("t.txt", rows)
    assert "--separator space" in refused("train", "t.txt", "-t", "2")
    assert "read 120 rows" in run("train", "t.txt", "-t", "2", "--separator", "space", *QUICK)


def test_predict_reports_other_units_and_skipped_rows(run):
    share, mass = [f"{10 * x:.1f}%" for x in SIZE], 3 * PRICE
    run("train", write(share=share, mass=mass, kind=KIND), "-t", "kind", "-o", "m.npz", *QUICK)

    def said(contents):
        Path("new.csv").write_text("share,mass\n" + contents)
        return run("predict", "m.npz", "new.csv", "-o", "p.csv")

    assert (
        said(f"50%,{1.1 * mass.max()}\n8%,{0.8 * mass.min()}\n") == "wrote 2 predictions to p.csv\n"
    )
    assert "'share', but the model learned it in %" in said("0.5,9000\n")
    for far in (9, 9_000_000, -9000):
        assert f"row 3 has '{far}' in the column 'mass', far" in said(f"50%,9000\n50%,{far}\n")
    assert "skipped 2 empty rows, first row 3" in said("50%,9000\n\n,\n50%,9000\n")
    assert "repeated header" in said("50%,9000\nshare,mass\n50%,9000\n")


def test_numbered_rows_are_not_taken_for_an_input(run, refused):
    run("train", write(a=SIZE, b=SIZE[::-1], y=PRICE), "-t", "y", "-o", "m.npz", *QUICK)
    name = write("new.csv", header=False, row=range(1, 6), a=SIZE[:5], b=SIZE[:5])
    assert "row numbers" in refused("predict", "m.npz", name)


def test_a_table_behind_a_cover_sheet(run, refused):
    with pd.ExcelWriter("t.xlsx") as book:
        pd.DataFrame({"About": ["A survey"]}).to_excel(book, index=False)
        pd.DataFrame({"size": SIZE, "kind": KIND}).to_excel(book, sheet_name="Data", index=False)
    assert "--sheet" in refused("train", "t.xlsx", "-t", "kind")
    assert "120 rows" in run("train", "t.xlsx", "-t", "kind", "--sheet", "Data", *QUICK)


def test_a_missing_package_is_named(refused, monkeypatch):
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    assert "pip install python-calamine" in refused("train", write("t.xlsx", a=[1]), "-t", "a")


def test_pages_and_films(run):
    name = write(size=SIZE, kind=KIND)
    run("train", name, "-t", "kind", *QUICK, "--graph", "graph.html")
    assert "<script" in Path("graph.html").read_text(encoding="utf-8")
    options = "--methods adam,bfgs --lr 0.1 --steps 3 --seeds 2 --plot race.gif"
    run("race", name, "-t", "kind", *options.split())
    assert Path("race.gif").read_bytes().startswith(b"GIF8")


def test_as_a_program():
    program = [sys.executable, "-m", "microgradopt"]
    shown = subprocess.run([*program, "--help"], capture_output=True, text=True, check=True)
    assert "microgradopt predict model.npz" in shown.stdout
    failed = subprocess.run([*program, "train", "t.csv"], capture_output=True, text=True)
    (line,) = failed.stderr.splitlines()
    assert (failed.returncode, "--target" in line) == (2, True)
