"""The command line: `train`, `predict` and `race`. It parses, calls the library and prints."""

import argparse
import io
import os
import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

from . import __version__, nn, viz
from .datasets import FUNCTIONS
from .datasets.examples import TASKS, Examples, prepare
from .datasets.table import Table, counted, read_table
from .nn.layers import ACTIVATIONS
from .training import tables
from .training.methods import METHODS
from .training.predictions import predict_table
from .training.saving import load, preprocessing_of, save
from .viz.canvas import Canvas
from .viz.files import format_of, write_file
from .viz.rendering import FORMATS

EXAMPLES = {
    "train": """\
  microgradopt train penguins.csv --target species -o model.npz
  microgradopt train airfoil.dat --target 6 --hidden 32,32 --optimizer lbfgs --plot curve.png
""",
    "predict": """\
  microgradopt predict model.npz new.csv -o predictions.csv
""",
    "race": """\
  microgradopt race penguins.csv --target species --plot race.png
  microgradopt race rosenbrock --methods momentum,adam,bfgs --plot race.png
""",
}
METHOD_NAMES = ", ".join(METHODS)
ACTIVATION_HELP = f"{', '.join(ACTIVATIONS)} (default: relu)"
TARGET_HELP = "the column to predict: its name, or its number from 1 (-1 is the last)"
KIND_HELP = {
    "numeric": "take these as numbers, and any words in them as blanks",
    "categorical": "take these as categories",
    "ignore": "set these aside",
}
RACE_EPOCHS, RACE_ROWS = 50, 2000  # small, since a race is dozens of runs


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. Bad input is one line on standard error."""
    _set_stdout(errors="backslashreplace")  # a name may be in any script
    args = _parser().parse_args(argv)
    try:
        args.run(args)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return _fail("interrupted", 130)
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except (ValueError, ArithmeticError, ImportError, MemoryError, RuntimeError) as error:
        return _fail(str(error) or type(error).__name__)
    except Exception as error:
        return _fail(f"unexpected {type(error).__name__}: {error}")
    return 0


def _set_stdout(**settings: Any) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(**settings)


def _fail(message: str, status: int = 1) -> int:
    print("microgradopt: error:", " ".join(message.splitlines()), file=sys.stderr)
    return status


def _train(args: argparse.Namespace) -> None:
    _check_outputs([args.table], [args.output, args.plot, args.graph], args.plot)
    if args.graph:
        format_of(args.graph, FORMATS)
    hidden = _given(args.hidden, tables.usual_hidden(args.optimizer))
    examples = _examples(args, args.holdout)
    model = tables.network_for(examples, hidden, args.activation, args.dropout, args.seed)
    trained = tables.train(
        examples, model, optimizer=args.optimizer, lr=args.lr, epochs=args.epochs,
        batch_size=args.batch_size, l2=args.l2, seed=args.seed, curve=bool(args.plot),
    )  # fmt: skip
    if args.output:  # first, so that a picture that fails does not cost the model
        save(model, args.output)
    print(trained)
    print(f"saved {args.output}" if args.output else "not saved: -o model.npz would save it")
    if args.plot:
        viz.learning_curve(trained.history, args.plot)
    if args.graph:
        X, y = tables.sample_of(examples, 4)
        viz.draw(getattr(nn, tables.loss_for(examples))(model(X), y), args.graph)


def _predict(args: argparse.Namespace) -> None:
    _check_outputs([args.model, args.table], [args.output])
    model = load(args.model)
    known = preprocessing_of(model)
    if known is None:
        raise ValueError(f"{args.model} knows no columns: it was not made by `microgradopt train`")
    with _about(args.table):
        table = _read(args, known.names if known.has_header else (), known.missing)
        predictions = predict_table(model, table)
    for note in predictions.notes:
        print(note, file=sys.stdout if args.output else sys.stderr)
    if args.output:
        write_file(args.output, predictions.to_csv().encode())
        print(f"wrote {counted(len(table), 'prediction')} to {args.output}")
    else:
        _set_stdout(encoding="utf-8")
        sys.stdout.write(predictions.to_csv())


def _race(args: argparse.Namespace) -> None:
    from .training.race import race

    _check_outputs([args.table], [args.plot], args.plot)
    methods = "all" if args.methods == ["all"] else args.methods
    if args.target is None:
        if args.table.lower() not in FUNCTIONS:
            raise ValueError(
                f"{args.table!r} is none of the functions {', '.join(FUNCTIONS)}: "
                "if it is a table, name the column to predict with --target"
            )
        result = race(args.table, args.start, methods=methods, lr=args.lr, steps=args.epochs)
    else:
        if args.start is not None:
            raise ValueError("--start is for a function: on a table, --seed sets the start")
        examples = _examples(args, holdout=0.0)
        model = tables.network_for(
            examples,
            _given(args.hidden, tables.SMALL_HIDDEN),
            args.activation,
            args.dropout,
            args.seed,
        )
        X, y = tables.sample_of(examples, RACE_ROWS)
        print(f"racing on {counted(len(X), 'row')}: {model}")
        result = race(
            model, X, y, methods, lr=args.lr, steps=_given(args.epochs, RACE_EPOCHS),
            loss=tables.loss_for(examples), batch_size=args.batch_size, l2=args.l2 or 0.0,
            seed=args.seed,
        )  # fmt: skip
    if args.plot:
        result.plot(args.plot, against=args.against)


def _examples(args: argparse.Namespace, holdout: float) -> Examples:
    with _about(args.table):
        table = _read(args, [args.target])
        examples = prepare(
            table, args.target, task=args.task, holdout=holdout, seed=args.seed,
            numeric=args.numeric, categorical=args.categorical, ignore=args.ignore,
        )  # fmt: skip
    header = "a header" if table.has_header else "no header"
    print(f"read {counted(len(table), 'row')} of {len(table.names):,} columns, with {header}")
    print("\n".join(examples.notes), flush=True)
    return examples


def _read(args: argparse.Namespace, names: Collection[str], missing: Sequence[str] = ()) -> Table:
    header = True if args.header else False if args.no_header else None
    return read_table(
        args.table, encoding=args.encoding, separator=args.separator, decimal=args.decimal,
        header=header, skip=args.skip, missing=[*missing, *args.missing], known_names=names,
    )  # fmt: skip


def _given(value: Any, default: Any) -> Any:
    return default if value is None else value


@contextmanager
def _about(path: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _check_outputs(inputs: list[str], outputs: list[str | None], plot: str | None = None) -> None:
    """Before any work is done: each output can be written, and overwrites nothing in use."""
    in_use = [Path(name).resolve() for name in inputs]
    for name in (name for name in outputs if name is not None):
        path = Path(name).resolve()
        if path.exists() and not path.is_file():
            raise ValueError(f"cannot write {name!r}: it is a folder or a device, not a file")
        if not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
            raise ValueError(f"cannot write {name}: {path.parent} is no folder open to writing")
        if path in in_use or any(p.exists() and path.exists() and p.samefile(path) for p in in_use):
            raise ValueError(f"{name} is named twice, so it would be lost: choose another output")
        in_use.append(path)
    if plot:
        Canvas(plot, None)  # it checks the file's ending, and that matplotlib is installed


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise SystemExit(_fail(f"{message} (see {self.prog} --help)", 2))


def _parser() -> argparse.ArgumentParser:
    def explained(text: str, *examples: str) -> dict[str, Any]:
        epilog, style = "examples:\n" + "".join(examples), argparse.RawDescriptionHelpFormatter
        return {"description": text, "epilog": epilog, "formatter_class": style}

    summary = "From a table to a trained network and its predictions."
    parser = _Parser("microgradopt", **explained(summary, *EXAMPLES.values()))
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(required=True, metavar="{train,predict,race}")

    def command(name: str, run: Any, text: str) -> argparse.ArgumentParser:
        own = commands.add_parser(name, help=text, **explained(text, EXAMPLES[name]))
        own.set_defaults(run=run)
        return own

    train = command("train", _train, "train a network on a table, and score it on held-out rows")
    option = train.add_argument
    option("table", help="a CSV file, or one with another separator")
    option("-o", "--output", metavar="MODEL", help="where to save the model")
    option("--optimizer", default="adam", metavar="NAME", help=f"{METHOD_NAMES} (default: adam)")
    option("--holdout", type=float, default=0.2, metavar="SHARE", help="of the rows (default: 0.2)")
    option("--plot", metavar="FILE", help="draw the learning curve")
    option("--graph", metavar="FILE", help="draw the graph of the loss")
    _learning_options(train, tables.HIDDEN, needs_target=True)

    predict = command("predict", _predict, "write a saved model's prediction for each row")
    predict.add_argument("model", help="a model saved by train")
    predict.add_argument("table", help="a table with the model's columns, in any order")
    predict.add_argument("-o", "--output", metavar="CSV", help="(default: standard output)")

    race = command("race", _race, "compare optimizers on a table or on a test function")
    option = race.add_argument
    option("table", metavar="problem", help=f"a table, or one of {', '.join(FUNCTIONS)}")
    option("--methods", type=names, metavar="A,B", help=f"all, or some of {METHOD_NAMES}")
    option("--start", type=point, metavar="X,Y", help="on a function, as in --start=-1,2")
    option("--plot", metavar="FILE", help="draw the paths and the losses")
    option("--against", choices=["steps", "evaluations", "time"], default="steps")
    _learning_options(race, tables.SMALL_HIDDEN, needs_target=False)

    for each in (train, predict, race):
        _reading_options(each)
    return parser


def _learning_options(parser: Any, hidden: Sequence[int], needs_target: bool) -> None:
    option, sizes = parser.add_argument_group("the table").add_argument, ",".join(map(str, hidden))
    option("-t", "--target", required=needs_target, metavar="COLUMN", help=TARGET_HELP)
    option("--task", type=str.lower, choices=TASKS, help="(default: chosen from the target)")
    for name, text in KIND_HELP.items():
        option(f"--{name}", nargs="+", action="extend", default=[], metavar="COLUMN", help=text)

    option = parser.add_argument_group("the network and its training").add_argument
    option("--hidden", type=whole_numbers, nargs="+", action=_Joined, metavar="N,N",
           help=f"layer sizes, or 0 for none (default: {sizes})")  # fmt: skip
    option("--activation", default="relu", metavar="NAME", help=ACTIVATION_HELP)
    option("--lr", "--rate", type=float, help="the learning rate of a first-order rule")
    option("--epochs", "--steps", type=count, metavar="N")
    option("--batch-size", "--batch", type=batch, default="auto", metavar="N", help="rows, or full")
    option("--l2", type=float, help="the penalty on the weights")
    option("--dropout", type=float, default=0.0, metavar="P", help="(default: 0)")
    option("--seed", type=count, default=0, help="of the split, weights and batches (default: 0)")


def _reading_options(parser: Any) -> None:
    group = parser.add_argument_group("reading the file, where it is ambiguous")
    option = group.add_argument
    option("--encoding", default="utf-8", help="such as cp1252, gbk or utf-16 (default: utf-8)")
    option("--separator", "--delimiter", metavar="CHAR", help="a character, tab or space")
    option("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark: . or ,")
    either = group.add_mutually_exclusive_group().add_argument
    either("--header", action="store_true", help="the table has a row of names")
    either("--no-header", action="store_true", help="it has none")
    option("--skip", type=count, default=0, metavar="N", help="rows to leave out at the top")
    option("--missing", action="append", default=[], metavar="TEXT", help="one more word for blank")


class _Joined(argparse.Action):
    """So that `--hidden 8,8` and `--hidden 8 8` are the same."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: Any = None) -> None:
        sizes = [size for some in values for size in some]
        setattr(namespace, self.dest, [] if sizes == [0] else sizes)


# argparse names the function in its message, as in "invalid count value: 'x'".
def count(text: str) -> int:
    if int(text) < 0:
        raise ValueError(text)
    return int(text)


def whole_numbers(text: str) -> list[int]:
    return list(map(count, text.split(",")))


def batch(text: str) -> int | str | None:
    return {"auto": "auto", "full": None}[text] if text in ("auto", "full") else count(text)


def names(text: str) -> list[str]:
    return text.lower().replace(",", " ").split()


def point(text: str) -> list[float]:
    x, y = map(float, text.split(","))
    return [x, y]
