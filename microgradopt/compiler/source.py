"""Printing a program as a NumPy function: the backprop that one would write by hand."""

import builtins
import keyword
import re
import textwrap
from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from ..engine import bookkeeping, ops
from ..engine.numpy_api import primitives
from ..engine.ops import Op
from ..engine.tracing.program import Instruction, Program, Variable
from ..engine.tuning import quicker_way
from .simplify import is_uniform

LONGEST_INLINED = 48  # characters; a longer expression gets a name and a line of its own
LONGEST_LITERAL = 16  # elements; a larger constant is only described
ATOM = 10  # the precedence of what never needs brackets
INFIX = {  # each with its precedence
    **{ops.less: ("<", 1), ops.less_equal: ("<=", 1), ops.equal: ("==", 1)},
    **{ops.greater: (">", 1), ops.greater_equal: (">=", 1), ops.not_equal: ("!=", 1)},
    **{primitives.bitwise_or: ("|", 2), primitives.bitwise_xor: ("^", 3)},
    **{primitives.bitwise_and: ("&", 4), primitives.right_shift: (">>", 5)},
    **{ops.add: ("+", 6), ops.subtract: ("-", 6), ops.multiply: ("*", 7), ops.divide: ("/", 7)},
    **{ops.matmul: ("@", 7), primitives.floor_divide: ("//", 7), primitives.remainder: ("%", 7)},
    ops.power: ("**", 9),
}
NEGATION = 8
STEMS = {  # of the names of values that have none; otherwise "t"
    **dict.fromkeys([ops.add, ops.matmul], "z"),
    **dict.fromkeys([ops.maximum, ops.tanh, ops.sin], "h"),
    **{op: "mask" for op, (_, level) in INFIX.items() if level == 1},
}
# What the printed code mentions of itself, and so must not be the name of a value.
RESERVED = {"np", "abs", "slice", *keyword.kwlist, *filter(lambda x: x[0].isupper(), dir(builtins))}
REDUCTIONS = (ops.total, ops.amax, ops.amin)
BUILT_IN = {x for x in (vars(ops) | vars(primitives) | vars(bookkeeping)).values() if type(x) is Op}
# These may return their input, or a view of it.
MAY_ALIAS = {ops.reshape, ops.transpose, ops.broadcast_to, ops.index, ops.astype, ops.identity}


class Text(NamedTuple):
    code: str
    precedence: int = ATOM

    def within(self, precedence: int) -> str:
        return self.code if self.precedence >= precedence else f"({self.code})"


class Source:
    """`code` defines the function `name`, and `namespace` holds the globals that it mentions."""

    def __init__(self, program: Program, name: str) -> None:
        self.namespace: dict[str, Any] = {"np": np}
        self._taken = set(RESERVED)
        self._numbers: Counter[str] = Counter()
        self._text: dict[Variable, Text] = {}
        self._names: dict[Variable, str] = {}
        self._notes: list[str] = []
        self._ones: dict[str, str] = {}
        self._lines: list[str] = []
        self.name = self._fresh_name(name)

        parameters = [self._name(x, "x") for x in program.arguments + program.state]
        self._text = {x: Text(name) for x, name in self._names.items()}
        outputs = [*program.results, *program.updates.values()]
        uses = Counter([x for step in program.instructions for x in step.inputs] + outputs * 2)
        self._new_values = {new: x for x, new in program.updates.items()}
        # A gradient that is used twice, or is a product, gets a name: d_x, so x needs one too.
        self._landmarks = {
            x
            for op, _, _, g in program.instructions
            if g.gradient_of and (uses[g] > 1 or op is ops.matmul)
            for x in (g, g.gradient_of)
        }
        for step in program.instructions:
            self._write(step, uses[step.output])
        self._write_ending(program)

        header = f"def {self.name}({', '.join(parameters)}):"
        header = "\n".join(
            textwrap.wrap(header, 100, subsequent_indent=" " * 8, break_long_words=False)
        )
        body = "".join(f"    {line}\n" for line in self._lines)
        self.code = "\n".join(["import numpy as np", "", *self._notes, "", header, body])

    def _fresh_name(self, hint: str, numbered: bool = False) -> str:
        base = re.sub(r"\W+", "_", hint, flags=re.ASCII).strip("_") or "x"
        name = base = f"x{base}" if base[0].isdigit() else base
        while name in self._taken or (numbered and name == base):
            self._numbers[base] += 1
            name = f"{base}{self._numbers[base]}"
        self._taken.add(name)
        return name

    def _name(self, x: Variable, default: str, numbered: bool = False) -> str:
        self._names[x] = self._fresh_name(str(x.name or default), numbered and not x.name)
        return self._names[x]

    def _global(self, hint: str, value: Any, note: str) -> str:
        name = self._fresh_name(hint)
        self.namespace[name] = value
        self._notes.append(f"# {name}: {note}")
        return name

    def _read(self, x: Variable) -> Text:
        if x not in self._text:  # a constant, met for the first time
            self._text[x] = self._constant(x)
        return self._text[x]

    def _constant(self, x: Variable) -> Text:
        if x.weak:
            code = _literal(x.value)
            return Text(code, NEGATION if code.startswith("-") else ATOM)
        if x.shape == ():
            return Text(f"np.{x.dtype.name}({_literal(x.value.item())})")
        if is_uniform(x.value):
            code = f"np.full({x.shape}, {_literal(x.value.flat[0].item())}, {_dtype(x.dtype)})"
        elif x.dtype == np.int64 and np.array_equal(x.value, np.arange(x.size)):
            code = f"np.arange({x.size})"
        elif 0 < x.size <= LONGEST_LITERAL:
            code = f"np.array({_literal(x.value.tolist())}, {_dtype(x.dtype)})"
        else:
            return Text(self._global("constant", x.value, f"{x.dtype}, shape {x.shape}"))
        name = self._fresh_name("constant")
        self._notes.append(f"{name} = {code}")
        return Text(name)

    def _write(self, step: Instruction, uses: int) -> None:
        out, inputs = step.output, [self._read(x) for x in step.inputs]
        if step.op is bookkeeping.forbid:
            error, message = step.settings["error"], step.settings["message"]
            kind = error.__name__
            if getattr(builtins, kind, None) is not error:
                kind = self._global(kind, error, "an exception")
            self._lines.append(f"if np.count_nonzero({inputs[0].code}):")
            self._lines.append(f"    raise {kind}({message!r})")
            return
        text = self._expression(step, inputs)
        gradient_of = self._names.get(out.gradient_of) if out.gradient_of else None
        is_landmark = out.name or out in self._landmarks
        if uses == 1 and len(text.code) <= LONGEST_INLINED and not is_landmark:
            self._text[out] = text
            return
        if out in self._new_values:
            name = self._name(out, f"new_{self._names[self._new_values[out]]}")
        elif gradient_of:
            name = self._name(out, f"d_{gradient_of}")
        else:
            name = self._name(out, STEMS.get(step.op, "t"), numbered=True)
        self._text[out] = Text(name)
        self._lines.append(f"{name} = {text.code}")

    def _write_ending(self, program: Program) -> None:
        """Results and new state must be arrays of their own, since the old state is overwritten."""
        fresh = {out for op, _, _, out in program.instructions if _makes_a_new_array(op)}

        def own(x: Variable) -> str:
            if x.weak or x in fresh:
                return self._read(x).code
            copy = self._fresh_name("t", numbered=True)
            self._lines.append(f"{copy} = np.array({self._read(x).code})")
            return copy

        new_state = {self._names[x]: own(new) for x, new in program.updates.items()}
        results = []
        for y in program.results:
            results.append(own(y))
            fresh.discard(y)  # returned twice, it is two arrays
        self._lines += [f"{name}[...] = {new}" for name, new in new_state.items()]
        self._lines.append(f"return [{', '.join(results)}]")

    def _sum_as_product(self, step: Instruction, matrix: Text) -> Text:
        x, (axis,) = step.inputs[0], step.settings["axis"]
        length = x.shape[axis]
        shape = ((length, 1) if axis else (1, length)) if step.settings["keepdims"] else (length,)
        definition = f"np.ones({shape}, {_dtype(x.dtype)})"
        if definition not in self._ones:
            self._ones[definition] = self._fresh_name("ones")
            self._notes.append(f"{self._ones[definition]} = {definition}  # a quick way to sum")
        ones = self._ones[definition]
        return Text(f"{matrix.within(ATOM)}.dot({ones})" if axis else f"{ones}.dot({matrix.code})")

    def _expression(self, step: Instruction, inputs: list[Text]) -> Text:
        op, settings, first = step.op, step.settings, inputs[0]
        listed = [x.code for x in inputs]
        if op in INFIX:
            symbol, level = INFIX[op]
            left = first.within(level + (symbol == "**" or level == 1))
            return Text(f"{left} {symbol} {inputs[1].within(level + 1)}", level)
        if op is ops.negative:
            return Text(f"-{first.within(NEGATION + 1)}", NEGATION)
        if op is ops.absolute:
            return Text(f"abs({first.code})")
        if op is ops.astype:
            return Text(f"np.asarray({first.code}, {_dtype(settings['dtype'])})")
        if op in (ops.identity, ops.detach):
            return Text(f"np.array({first.code})")
        if op is ops.concatenate:
            return Text(f"np.concatenate([{', '.join(listed)}], axis={settings['axis']})")
        if op in REDUCTIONS:
            way = quicker_way(op is ops.total, step.inputs[0], settings["axis"])
            if way == "times ones":
                return self._sum_as_product(step, first)
            first = Text(f"np.asfortranarray({first.code})") if way else first
        if not step.inputs[0].weak and (method := _method(step, listed[1:])):
            return Text(first.within(ATOM) + method)

        if op in (ops.where, ops.broadcast_to) or op.forward is getattr(np, op.name, None):
            function = f"np.{op.name}"
        elif op.forward is getattr(np.linalg, op.name, None):
            function = f"np.linalg.{op.name}"
        else:
            function = self._global(op.name, op.forward, "an op")
        for key, value in settings.items():
            is_literal = op in BUILT_IN or type(value) in (int, bool, str)
            code = repr(value) if is_literal else self._global(key, value, "a setting")
            listed.append(f"{key}={code}")
        return Text(f"{function}({', '.join(listed)})")


def _method(step: Instruction, others: list[str]) -> str | None:
    """The ops that read best after their first input: x.T, x.sum(axis=0), x[1:]."""
    op, settings = step.op, step.settings
    if op is bookkeeping.number:
        return ".item()"
    if op is ops.reshape:
        return f".reshape({settings['shape']})"
    if op is ops.transpose:
        return ".T" if settings["axes"] == (1, 0) else f".transpose({settings['axes']})"
    if op in REDUCTIONS:
        axis = settings["axis"]
        everything = len(axis) == len(step.inputs[0].shape)
        options = [] if everything else [f"axis={axis[0] if len(axis) == 1 else axis}"]
        if settings["keepdims"]:
            options.append("keepdims=True")
        return f".{op.name}({', '.join(options)})"
    if op is ops.index:
        arrays = iter(others)
        parts = [next(arrays) if part == ops.HOLE else _key(part) for part in settings["key"]]
        return f"[{', '.join(parts) or '()'}]"
    return None


def _makes_a_new_array(op: Op) -> bool:
    return op not in MAY_ALIAS if op in BUILT_IN else isinstance(op.forward, np.ufunc)


def _literal(value: Any) -> str:
    return repr(value).replace("inf", "np.inf").replace("nan", "np.nan")


def _dtype(dtype: Any) -> str:
    dtype = np.dtype(dtype)
    return f"np.{dtype.name}" if dtype.isnative else repr(dtype.str)


def _key(part: Any) -> str:
    if not isinstance(part, slice):
        return "..." if part is ... else str(part)
    bounds = ["" if k is None else str(k) for k in (part.start, part.stop, part.step)]
    return ":".join(bounds if part.step is not None else bounds[:2])
