"""`train`, `predict` and `race`: each calls the library and prints."""

import argparse
import io
import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .. import nn, viz
from ..datasets import FUNCTIONS
from ..datasets.tables import Examples, Table, prepare, read_table
from ..datasets.tables.table import counted
from ..files import format_of, writable, write_file
from ..training import from_table
from ..training.predictions import predict_table
from ..training.saving import load, preprocessing_of, save
from ..viz.canvas import Canvas
from ..viz.rendering import FORMATS

RACE_EPOCHS, RACE_ROWS = 50, 2000  # small, since a race is dozens of runs


def run_train(args: argparse.Namespace) -> None:
    _check_outputs([args.table], [args.output, args.plot, args.graph], args.plot)
    if args.graph:
        format_of(args.graph, FORMATS)
    hidden = _given(args.hidden, from_table.usual_hidden(args.optimizer))
    examples = _examples(args, holdout=args.holdout, shuffle=args.shuffle)
    model = from_table.network_for(examples, hidden, args.activation, args.dropout, args.seed)
    trained = from_table.train(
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
        X, y = from_table.sample_of(examples, 4)
        viz.draw(getattr(nn, from_table.loss_for(examples))(model(X), y), args.graph)


def run_predict(args: argparse.Namespace) -> None:
    _check_outputs([args.model, args.table], [args.output])
    model = load(args.model)
    known = preprocessing_of(model)
    if known is None:
        raise ValueError(f"{args.model} knows no columns: it was not made by `microgradopt train`")
    with _about(args.table):
        table = _read(args, **known.expected)
        predictions = predict_table(model, table)
    for note in predictions.notes:
        print(note, file=sys.stdout if args.output else sys.stderr)
    if args.output:
        write_file(args.output, predictions.to_csv().encode())
        print(f"wrote {counted(len(table), 'prediction')} to {args.output}")
    else:
        set_stdout(encoding="utf-8")
        sys.stdout.write(predictions.to_csv())


def run_race(args: argparse.Namespace) -> None:
    from ..racing.race import race

    _check_outputs([args.table], [args.plot], args.plot)
    methods = "all" if args.methods == ["all"] else args.methods
    if args.target is None:
        if args.table.lower() not in FUNCTIONS:
            raise ValueError(
                f"{args.table!r} is none of the functions {', '.join(FUNCTIONS)}: "
                "if it is a table, name the column to predict with --target"
            )
        if args.hidden is not None or args.l2 or args.dropout or args.batch_size != "auto":
            raise ValueError("--hidden, --l2, --dropout and --batch-size are for a table's race")
        result = race(args.table, args.start, methods=methods, lr=args.lr, steps=args.epochs)
    else:
        if args.start is not None:
            raise ValueError("--start is for a function: on a table, --seed sets the start")
        examples = _examples(args, holdout=0.0)
        model = from_table.network_for(
            examples,
            _given(args.hidden, from_table.SMALL_HIDDEN),
            args.activation,
            args.dropout,
            args.seed,
        )
        X, y = from_table.sample_of(examples, RACE_ROWS)
        print(f"racing on {counted(len(X), 'row')}: {model}")
        result = race(
            model, X, y, methods, lr=args.lr, steps=_given(args.epochs, RACE_EPOCHS),
            loss=from_table.loss_for(examples), batch_size=args.batch_size, l2=args.l2 or 0.0,
            seed=args.seed,
        )  # fmt: skip
    if args.plot:
        result.plot(args.plot, against=args.against)


COMMANDS = {"train": run_train, "predict": run_predict, "race": run_race}


def set_stdout(**settings: Any) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(**settings)


def _examples(args: argparse.Namespace, **split: Any) -> Examples:
    with _about(args.table):
        table = _read(args, known_names=[args.target])
        examples = prepare(
            table, args.target, task=args.task, seed=args.seed, **split,
            numeric=args.numeric, categorical=args.categorical, ignore=args.ignore,
        )  # fmt: skip
    header = "a header" if table.has_header else "no header"
    print(f"read {counted(len(table), 'row')} of {len(table.names):,} columns, with {header}")
    print("\n".join(examples.notes), flush=True)
    return examples


def _read(args: argparse.Namespace, missing: Sequence[str] = (), **known: Collection[str]) -> Table:
    header = True if args.header else False if args.no_header else None
    return read_table(
        args.table, encoding=args.encoding, separator=args.separator, decimal=args.decimal,
        header=header, skip=args.skip, sheet=args.sheet, missing=[*missing, *args.missing], **known,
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
        path = writable(name)
        if path in in_use or any(p.exists() and path.exists() and p.samefile(path) for p in in_use):
            raise ValueError(f"{name} is named twice, so it would be lost: choose another output")
        in_use.append(path)
    if plot:
        Canvas(plot, None)  # it checks the file's ending, and that matplotlib is installed
