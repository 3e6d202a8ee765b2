"""The options of each command, and their help."""

import argparse
from collections.abc import Sequence
from typing import Any, NoReturn

from .. import __version__
from ..datasets import FUNCTIONS
from ..datasets.tables.preparation import TASKS
from ..nn.layers import ACTIVATIONS
from ..racing.run import AGAINST
from ..training.from_table import HIDDEN, SMALL_HIDDEN
from ..training.methods import METHODS

EXAMPLES = {
    "train": "train penguins.csv --target species -o model.npz",
    "predict": "predict model.npz new.csv -o predictions.csv",
    "race": "race rosenbrock --methods momentum,adam,bfgs --plot race.gif",
}
METHOD_NAMES = ", ".join(METHODS)
ACTIVATION_HELP = f"{', '.join(ACTIVATIONS)} (default: relu)"
TARGET_HELP = "the column to predict: its name, or its number from 1 (-1 is the last)"
KIND_HELP = {
    "numeric": "take these as numbers, and any words in them as blanks",
    "categorical": "take these as categories",
    "ignore": "set these aside",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """One line, where argparse would print all of the usage."""
        self.exit(2, f"microgradopt: error: {message} (see {self.prog} --help)\n")


def make_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        "microgradopt",
        description="From a table to a trained network and its predictions.",
        epilog="\n  microgradopt ".join(["for example:", *EXAMPLES.values()]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="{train,predict,race}")

    def command(name: str, text: str) -> argparse.ArgumentParser:
        example = f"for example: microgradopt {EXAMPLES[name]}"
        return commands.add_parser(name, help=text, description=text, epilog=example)

    train = command("train", "train a network on a table, and score it on held-out rows")
    option = train.add_argument
    option("table", help="a CSV file, one with another separator, or a spreadsheet (.xlsx)")
    option("-o", "--output", metavar="MODEL", help="where to save the model")
    option("--optimizer", default="adam", metavar="NAME", help=f"{METHOD_NAMES} (default: adam)")
    option("--holdout", type=float, default=0.2, metavar="SHARE", help="of the rows (default: 0.2)")
    option("--shuffle", action="store_true", help="hold out random rows of a table in date order")
    option("--plot", metavar="FILE", help="draw the learning curve")
    option("--graph", metavar="FILE", help="draw the loss's graph; an .html steps through it")
    _learning_options(train, HIDDEN, needs_target=True)

    predict = command("predict", "write a saved model's prediction for each row")
    predict.add_argument("model", help="a model saved by train")
    predict.add_argument("table", help="a table with the model's columns, in any order")
    predict.add_argument("-o", "--output", metavar="CSV", help="(default: standard output)")

    race = command("race", "compare optimizers on a table or on a test function")
    option = race.add_argument
    option("table", metavar="problem", help=f"a table, or one of {', '.join(FUNCTIONS)}")
    option("--methods", type=names, metavar="A,B", help=f"all, or some of {METHOD_NAMES}")
    option("--start", type=point, metavar="X,Y", help="on a function, as in --start=-1,2")
    option("--seeds", type=count, metavar="N", help="on a table, run each method this many times")
    option("--plot", metavar="FILE", help="draw the paths and the losses; .gif and .html move")
    option("--against", choices=AGAINST, default="steps", help="what to plot the losses against")
    _learning_options(race, SMALL_HIDDEN, needs_target=False)
    race.set_defaults(l2=0.0)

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
    option("--hidden", nargs="+", type=counts, metavar="N,N", help=f"0 for none (default: {sizes})")
    option("--activation", default="relu", metavar="NAME", help=ACTIVATION_HELP)
    option("--lr", "--rate", type=float, help="the learning rate of a first-order rule")
    option("--epochs", "--steps", type=count, metavar="N")
    option("--batch-size", "--batch", type=batch, default="auto", metavar="N", help="rows, or full")
    option("--l2", type=float, help="the penalty on the weights")
    option("--dropout", type=float, default=0.0, metavar="P", help="(default: 0)")
    option("--seed", type=count, default=0, help="of the split, weights and batches (default: 0)")


def _reading_options(parser: Any) -> None:
    option = parser.add_argument_group("reading the file, where it is ambiguous").add_argument
    option("--encoding", default="utf-8", help="such as cp1252, gbk or utf-16 (default: utf-8)")
    option("--separator", "--delimiter", metavar="CHAR", help="a character, tab or space")
    option("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark: . or ,")
    option("--header", action=argparse.BooleanOptionalAction, help="whether it has a row of names")
    option("--skip", type=count, default=0, metavar="N", help="rows to leave out at the top")
    option("--sheet", metavar="NAME", help="of a spreadsheet (default: the first)")
    option("--missing", action="append", default=[], metavar="TEXT", help="one more word for blank")


# argparse names the function in its message, as in "invalid count value: 'x'".
def count(text: str) -> int:
    if int(text) < 0:
        raise ValueError(text)
    return int(text)


def counts(text: str) -> list[int]:
    return list(map(count, text.split(",")))


def batch(text: str) -> int | str | None:
    return None if text == "full" else text if text == "auto" else count(text)


def names(text: str) -> list[str]:
    return text.lower().replace(",", " ").split()


def point(text: str) -> list[float]:
    x, y = map(float, text.split(","))
    return [x, y]
