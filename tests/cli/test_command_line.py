import csv
import re
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, Ridge

import microgradopt as mg
from microgradopt.cli import main
from microgradopt.datasets.tables import prepare, read_table
from microgradopt.datasets.tables.columns import Categorical, Numeric
from microgradopt.training import from_table
from microgradopt.training.methods import METHODS

rng = np.random.default_rng(0)
N = 120
SIZE = rng.integers(100, 1000, N) / 100
COLOUR = rng.choice(["red", "blue"], N)
PRICE = np.round(1000 + 300 * SIZE + 500 * (COLOUR == "red"), 1)
KIND = np.where(SIZE > 5, "Yes", "No")
QUICK = ["--hidden", "8", "--epochs", "40", "--l2", "0"]


def write(name="t.csv", header=True, **columns):
    with open(name, "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([list(columns)] * header + list(zip(*columns.values())))
    return name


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


def examples_of(target="kind", options=(), **columns):
    table = read_table(write(**{"size": SIZE, "kind": KIND} | columns), known_names=[target])
    return prepare(table, target, **dict(options))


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


def test_held_out_rows_teach_nothing():
    first = examples_of(colour=COLOUR)
    size, colour = SIZE.copy(), COLOUR.copy()
    size[first.held_out], colour[first.held_out] = 1e6, "pink"
    second = examples_of(size=size, colour=colour)
    assert first.preprocessing == second.preprocessing
    models = [from_table.network_for(examples, [4]) for examples in (first, second)]
    for examples, model in zip((first, second), models):
        from_table.train(examples, model, epochs=3, curve=True)
    np.testing.assert_equal(models[0].state_dict(), models[1].state_dict())
    (numeric,) = (c for c in first.preprocessing.inputs if c.name == "size")
    seen = SIZE[first.training]
    assert (numeric.mean, numeric.scale, numeric.fill) == (seen.mean(), seen.std(), np.median(seen))


@pytest.mark.parametrize(
    ("name", "cells", "kind", "said"),
    [
        ("count", np.arange(N), None, "identifier"),
        ("UserId", rng.integers(10**6, size=N), None, "identifier"),
        ("ref", [f"A{i}" for i in range(N)], None, "identifier"),
        ("remark", [f"seen on trip {i}" for i in range(N)], None, "free text"),
        ("when", [f"2020-01-{i % 28 + 1}" for i in range(N)], None, "dates"),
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


@pytest.mark.parametrize("target", ["kind", "noisy"])
def test_the_linear_baseline_is_scikit_learns(target):
    examples = examples_of(target, noisy=PRICE + np.random.default_rng(1).normal(0, 500, N))
    model = from_table.network_for(examples, [2])
    scores = from_table.train(examples, model, epochs=1, l2=0).scores
    X, y = examples.preprocessing.expand(examples.X), examples.y
    peer = LogisticRegression() if examples.classes else Ridge()
    peer.fit(X[examples.training], y[examples.training], sample_weight=2.0)  # half the penalty
    expected = peer.score(X[examples.held_out], y[examples.held_out])
    assert scores["linear"] == pytest.approx(expected, abs=1e-5)


def test_wide_categories_are_expanded_a_batch_at_a_time(monkeypatch):
    letters = np.random.default_rng(1).integers(40, size=(8, 30_000))
    columns = {f"c{i}": np.char.add("k", row.astype(str)) for i, row in enumerate(letters)}
    examples = prepare(read_table(write(**columns, y=letters[0] % 2)), "y")
    monkeypatch.setattr(from_table, "MAX_EXPANDED", 10**5)
    tracemalloc.start()
    runs, model = from_table.Runs(examples, seed=0), from_table.network_for(examples, [4])
    held = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert held < examples.X.nbytes
    adam = mg.optim.Adam(model.parameters(), 0.01)
    assert runs.fit(model, adam, examples.training, l2=0, epochs=2).score == 1


@pytest.mark.parametrize("method", METHODS)
def test_any_optimizer(run, method):
    name = write(size=SIZE, price=PRICE, colour=COLOUR)
    out = run("train", name, "-t", "price", "--optimizer", method.upper(), *QUICK)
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
        ("train t.csv -t kind --optimizer lm -o m.npz", "regression only"),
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


@pytest.mark.parametrize("form", ["USD {}", "R$ {}", "{} CHF"])
def test_amounts_of_money_are_numbers(form):
    written = examples_of(price=[form.format(x) for x in PRICE])
    np.testing.assert_array_equal(written.X, examples_of(price=PRICE).X)


@pytest.mark.parametrize("form", ["{:.1f} ± 0.1", '="{:.2f}"', "about {:.1f}"])
def test_numbers_inside_text_do_not_become_text_in_silence(form):
    notes = examples_of(depth=[form.format(x / 3) for x in SIZE]).notes
    assert any("'depth' has numbers inside text" in note for note in notes)


def test_labels_that_are_dropped_or_merged_are_named():
    notes = "\n".join(examples_of(kind=["1.1", "1.1", "1.10", "other", "NA"] * 24).notes)
    assert "24 rows with no target, taking 'NA' as blank" in notes and "counted '1.10'" in notes
    with pytest.raises(ValueError, match=r"one class only, 'EU'.*'NA' as blank"):
        examples_of(kind=["EU", "NA"] * 60)


def test_as_a_program():
    program = [sys.executable, "-m", "microgradopt"]
    shown = subprocess.run([*program, "--help"], capture_output=True, text=True, check=True)
    assert "microgradopt predict model.npz" in shown.stdout
    failed = subprocess.run([*program, "train", "t.csv"], capture_output=True, text=True)
    (line,) = failed.stderr.splitlines()
    assert (failed.returncode, "--target" in line) == (2, True)


@pytest.mark.parametrize(
    ("name", "target", "task", "goal"),
    [
        ("penguins.csv", "species", None, 0.97),
        ("iris.data", 5, None, 0.93),
        ("airfoil_self_noise.dat", 6, None, 0.88),
        ("winequality-red.csv", "quality", "regression", 0.33),
    ],
)
def test_default_settings_on_public_tables(shared_data, name, target, task, goal):
    table, scores = read_table(shared_data / "tables" / name), []
    # The median of twenty reaches the goal as soon as eleven do.
    for seed in range(20):
        examples = prepare(table, target, task=task, seed=seed)
        trained = from_table.train(examples, from_table.network_for(examples, seed=seed), seed=seed)
        scores.append(trained.scores["network"])
        if sum(score >= goal for score in scores) == 11:
            break
    assert np.median(scores + [-np.inf] * (20 - len(scores))) >= goal
