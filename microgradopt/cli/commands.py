"""`train`, `predict` and `race`: each calls the library and prints."""

import io
import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .. import nn, viz
from ..datasets import FUNCTIONS
from ..datasets.tables import Examples, Table, prepare, read_table
from ..datasets.tables.cells import SPREADSHEETS
from ..datasets.tables.table import counted
from ..files import format_of, writable, write_file
from ..racing.race import race
from ..training.from_table import SMALL_HIDDEN, network_for, sample_of, train, usual_hidden
from ..training.predictions import predict_table
from ..training.saving import load, preprocessing_of, save
from ..viz.canvas import plot_format
from ..viz.rendering import FORMATS

RACE_EPOCHS, RACE_ROWS = 50, 2000  # small, since a race is dozens of runs


def run_train(args: Namespace) -> None:
    _check_outputs([args.table], [args.output, args.plot, args.graph], args.plot)
    if args.graph:
        format_of(args.graph, (*FORMATS, "html"))
    usual = usual_hidden(args.optimizer)
    examples, model = _problem(args, usual, holdout=args.holdout, shuffle=args.shuffle)
    settings = _some(args, "optimizer", "lr", "epochs", "batch_size", "l2", "seed")
    trained = train(examples, model, curve=bool(args.plot), **settings)
    if args.output:  # first, so that a picture that fails does not cost the model
        save(model, args.output)
    print(trained)
    print(f"saved {args.output}" if args.output else "not saved: -o model.npz would save it")
    if args.plot:
        viz.learning_curve(trained.history, args.plot)
    if args.graph:
        X, y = sample_of(examples, 4)
        viz.draw(getattr(nn, examples.loss)(model(X), y), args.graph)


def run_predict(args: Namespace) -> None:
    _check_outputs([args.model, args.table], [args.output])
    model = load(args.model)
    known = preprocessing_of(model)
    if known is None:
        raise ValueError(f"{args.model} knows no columns: it was not made by `microgradopt train`")
    with _table(args, **known.expected) as table:
        predictions = predict_table(model, table)
    for note in predictions.notes:
        print(note, file=sys.stdout if args.output else sys.stderr)
    if args.output:
        write_file(args.output, predictions.to_csv().encode())
        print(f"wrote {counted(len(table), 'prediction')} to {args.output}")
    else:
        set_stdout(encoding="utf-8")
        sys.stdout.write(predictions.to_csv())


def run_race(args: Namespace) -> None:
    is_film = str(args.plot).lower().endswith((".gif", ".html"))
    _check_outputs([args.table], [args.plot], None if is_film else args.plot)
    methods = "all" if args.methods == ["all"] else args.methods
    if args.target is None:
        if args.table.lower() not in FUNCTIONS:
            raise ValueError(
                f"{args.table!r} is none of the functions {', '.join(FUNCTIONS)}: "
                "if it is a table, name the column to predict with --target"
            )
        if args.hidden or args.l2 or args.dropout or args.seeds or args.batch_size != "auto":
            raise ValueError("--hidden, --l2, --dropout, --seeds and --batch-size are for a table")
        result = race(args.table, args.start, methods=methods, lr=args.lr, steps=args.epochs)
    else:
        if args.start is not None:
            raise ValueError("--start is for a function: on a table, --seed sets the start")
        examples, model = _problem(args, SMALL_HIDDEN, holdout=0.0)
        X, y = sample_of(examples, RACE_ROWS)
        print(f"racing on {counted(len(X), 'row')}: {model}")
        epochs = RACE_EPOCHS if args.epochs is None else args.epochs
        settings = _some(args, "lr", "batch_size", "seed", "seeds", "l2")
        result = race(model, X, y, methods, steps=epochs, loss=examples.loss, **settings)
    if args.plot:
        (result.animate if is_film else result.plot)(args.plot, against=args.against)


COMMANDS = {"train": run_train, "predict": run_predict, "race": run_race}


def set_stdout(**settings: Any) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(**settings)


def _problem(args: Namespace, hidden: Sequence[int], **split: Any) -> tuple[Examples, nn.MLP]:
    """The table, made ready and reported on, and an untrained network for it."""
    with _table(args, known_names=[args.target]) as table:
        settings = _some(args, "target", "task", "seed", "numeric", "categorical", "ignore")
        examples = prepare(table, **settings, **split)
    header = "a header" if table.has_header else "no header"
    print(f"read {counted(len(table), 'row')} of {len(table.names):,} columns, with {header}")
    print("\n".join(examples.notes), flush=True)
    if args.hidden:  # 8,8 and 8 8 are the same
        hidden = [] if args.hidden == [[0]] else [size for some in args.hidden for size in some]
    return examples, network_for(examples, hidden, args.activation, args.dropout, args.seed)


def _some(args: Namespace, *names: str) -> dict[str, Any]:
    """Options that go straight to the library's arguments of the same names."""
    return {name: getattr(args, name) for name in names}


@contextmanager
def _table(args: Namespace, missing: Sequence[str] = (), **known: Any) -> Iterator[Table]:
    """The table. An error in reading or using it names the file."""
    settings = _some(args, "encoding", "separator", "decimal", "header", "skip", "sheet")
    try:
        yield read_table(args.table, missing=[*missing, *args.missing], **settings, **known)
    except ValueError as error:
        is_sheet = args.table.lower().endswith(SPREADSHEETS) and not args.sheet
        where = " (its first sheet: --sheet names another)" if is_sheet else ""
        raise ValueError(f"{args.table}{where}: {error}") from None


def _check_outputs(inputs: list[str], outputs: list[str | None], plot: str | None = None) -> None:
    """Before any work is done: each output can be written, and overwrites nothing in use."""
    in_use = [Path(name).resolve() for name in inputs]
    for name in (name for name in outputs if name is not None):
        path = writable(name)
        if path in in_use or any(p.exists() and path.exists() and p.samefile(path) for p in in_use):
            raise ValueError(f"{name} is named twice, so it would be lost: choose another output")
        in_use.append(path)
    if plot:
        plot_format(plot)  # it checks the file's ending, and that matplotlib is installed
