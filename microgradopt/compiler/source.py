"""Printing a program as a NumPy function: the backprop that one would write by hand."""

import ast
import builtins
import keyword
import re
import textwrap
from collections import Counter
from typing import Any

import numpy as np

from ..engine import bookkeeping, ops
from ..engine.numpy_api import primitives
from ..engine.ops import Op
from ..engine.tracing.program import Instruction, Program, Variable
from ..engine.tuning import quicker_way
from .simplify import is_uniform

LONGEST_INLINED = 54  # characters; a longer expression gets a name and a line of its own
LONGEST_LITERAL = 16  # elements; a larger constant is only described
COMPARISONS = {ops.less: "<", ops.less_equal: "<=", ops.greater: ">", ops.greater_equal: ">="}
COMPARISONS |= {ops.equal: "==", ops.not_equal: "!="}
INFIX = {ops.add: "+", ops.subtract: "-", ops.multiply: "*", ops.divide: "/", ops.matmul: "@"}
INFIX |= {ops.power: "**", primitives.bitwise_or: "|", primitives.bitwise_and: "&", **COMPARISONS}
INFIX |= {primitives.floor_divide: "//", primitives.remainder: "%"}
INFIX |= {primitives.bitwise_xor: "^", primitives.right_shift: ">>"}
FORMS = {ops.negative: "(-{})", ops.absolute: "abs({})"}
FORMS |= {ops.identity: "np.array({})", ops.detach: "np.array({})"}
STEMS = {ops.add: "z", ops.matmul: "z", ops.maximum: "h", ops.tanh: "h", ops.sin: "h"}  # of names
# What the printed code mentions of itself, and so must not be the name of a value.
RESERVED = {"np", "abs", "slice", *keyword.kwlist, *filter(lambda x: x[0].isupper(), dir(builtins))}
BUILT_IN = {x for x in (vars(ops) | vars(primitives) | vars(bookkeeping)).values() if type(x) is Op}
# These may return their input, or a view of it.
MAY_ALIAS = {ops.reshape, ops.transpose, ops.broadcast_to, ops.index, ops.astype, ops.identity}


class Source:
    """`code` defines the function `name`, and `namespace` holds the globals that it mentions.

    Every operator is written with brackets. `tidy` drops those that are not needed.
    """

    def __init__(self, program: Program, name: str) -> None:
        self.namespace: dict[str, Any] = {"np": np}
        self._taken, self._numbers = set(RESERVED), Counter[str]()
        self._notes: list[str] = []  # the lines above the function
        self._lines: list[str] = []
        self.name = self._fresh_name(name)
        inputs = program.arguments + program.state
        self._names = {x: self._fresh_name(x.name or "x") for x in inputs}
        self._text = dict(self._names)  # a name or an expression for each variable
        header = f"def {self.name}({', '.join(self._names.values())}):"
        self._header = textwrap.fill(header, 100, subsequent_indent=" " * 8, break_long_words=False)

        outputs = [*program.results, *program.updates.values()]
        uses = Counter([x for step in program.instructions for x in step.inputs] + outputs * 2)
        named = {x for x in uses if x.name or uses[x] > 1}
        for op, _, _, g in program.instructions:
            if g.gradient_of and (uses[g] > 1 or op is ops.matmul):  # it is called d_x, after x
                named |= {g, g.gradient_of}
        self._replaces = {new: x for x, new in program.updates.items()}
        for step in program.instructions:
            self._write(step, step.output in named)
        self._write_ending(program)

    def code(self, tidy: bool = False) -> str:
        body = "\n".join(self._lines)
        body = textwrap.indent(ast.unparse(ast.parse(body)) if tidy else body, "    ")
        return "\n".join(["import numpy as np", "", *self._notes, "", self._header, body, ""])

    def _fresh_name(self, hint: Any, numbered: bool = False) -> str:
        base = re.sub(r"\W+", "_", str(hint), flags=re.ASCII).strip("_") or "x"
        name = base = f"x{base}" if base[0].isdigit() else base
        while name in self._taken or (numbered and name == base):
            self._numbers[base] += 1
            name = f"{base}{self._numbers[base]}"
        self._taken.add(name)
        return name

    def _global(self, hint: str, value: Any, note: str) -> str:
        name = self._fresh_name(hint)
        self.namespace[name] = value
        self._notes.append(f"# {name}: {note}")
        return name

    def _read(self, x: Variable) -> str:
        if x not in self._text:  # a constant, met for the first time
            self._text[x] = self._constant(x, "constant")
        return self._text[x]

    def _constant(self, x: Variable, hint: str) -> str:
        if x.weak:
            return f"({_literal(x.value)})"
        if x.shape == ():
            return f"np.{x.dtype.name}({_literal(x.value.item())})"
        if is_uniform(x.value):
            code = f"np.full({x.shape}, {_literal(x.value.flat[0].item())}, {_dtype(x.dtype)})"
        elif x.dtype == np.int64 and np.array_equal(x.value, np.arange(x.size)):
            code = f"np.arange({x.size})"
        elif 0 < x.size <= LONGEST_LITERAL:
            code = f"np.array({_literal(x.value.tolist())}, {_dtype(x.dtype)})"
        else:
            return self._global(hint, x.value, f"{x.dtype}, shape {x.shape}")
        name = self._fresh_name(hint)
        self._notes.append(f"{name} = {code}")
        return name

    def _write(self, step: Instruction, needs_name: bool) -> None:
        op, out, inputs = step.op, step.output, [self._read(x) for x in step.inputs]
        if op is bookkeeping.forbid:
            error, message = step.settings["error"], step.settings["message"]
            kind = error.__name__
            if getattr(builtins, kind, None) is not error:
                kind = self._global(kind, error, "an exception")
            self._lines += [f"if np.count_nonzero({inputs[0]}):", f"    raise {kind}({message!r})"]
            return
        text = self._text[out] = self._expression(step, inputs)
        if not needs_name and len(text) <= LONGEST_INLINED:
            return
        if out.name:
            name = self._fresh_name(out.name)
        elif out in self._replaces:
            name = self._fresh_name(f"new_{self._names[self._replaces[out]]}")
        elif out.gradient_of in self._names:
            name = self._fresh_name(f"d_{self._names[out.gradient_of]}")
        else:
            name = self._fresh_name("mask" if op in COMPARISONS else STEMS.get(op, "t"), True)
        self._text[out] = self._names[out] = name
        self._lines.append(f"{name} = {text}")

    def _write_ending(self, program: Program) -> None:
        """Results and new state must be arrays of their own, since the old state is overwritten."""
        fresh = {out for op, _, _, out in program.instructions if _makes_a_new_array(op)}

        def own(x: Variable) -> str:
            if x.weak or x in fresh:
                return self._read(x)
            copy = self._fresh_name("t", numbered=True)
            self._lines.append(f"{copy} = np.array({self._read(x)})")
            return copy

        new_state = {self._names[x]: own(new) for x, new in program.updates.items()}
        results = []
        for y in program.results:
            results.append(own(y))
            fresh.discard(y)  # returned twice, it is two arrays
        self._lines += [f"{name}[...] = {new}" for name, new in new_state.items()]
        self._lines.append(f"return [{', '.join(results)}]")

    def _expression(self, step: Instruction, inputs: list[str]) -> str:
        op, settings, x = step.op, step.settings, inputs[0]
        if op in INFIX:
            return f"({x} {INFIX[op]} {inputs[1]})"
        if op in FORMS:
            return FORMS[op].format(x)
        if op is ops.astype:
            return f"np.asarray({x}, {_dtype(settings['dtype'])})"
        if op is ops.concatenate:
            return f"np.concatenate([{', '.join(inputs)}], axis={settings['axis']})"
        if not step.inputs[0].weak:  # a Python number has no such methods
            if op in (ops.total, ops.amax, ops.amin):
                return self._reduction(step, x, **settings)
            if op is ops.reshape:
                return f"{x}.reshape({settings['shape']})"
            if op is ops.transpose and settings["axes"] == (1, 0):
                return f"{x}.T"
            if op is ops.transpose:
                return f"{x}.transpose({settings['axes']})"
            if op is bookkeeping.number:
                return f"{x}.item()"
            if op is ops.index:
                parts = ops.fill_key(settings["key"], tuple(inputs[1:]))
                return f"{x}[{', '.join(map(key_text, parts)) or '()'}]"

        if op in (ops.where, ops.broadcast_to) or op.forward is getattr(np, op.name, None):
            function = f"np.{op.name}"
        elif op.forward is getattr(np.linalg, op.name, None):
            function = f"np.linalg.{op.name}"
        else:
            function = self._global(op.name, op.forward, "an op")
        for key, value in settings.items():
            is_literal = op in BUILT_IN or type(value) in (int, bool, str)
            code = repr(value) if is_literal else self._global(key, value, "a setting")
            inputs.append(f"{key}={code}")
        return f"{function}({', '.join(inputs)})"

    def _reduction(self, step: Instruction, x: str, axis: tuple[int, ...], keepdims: bool) -> str:
        shape, dtype = step.inputs[0].shape, step.inputs[0].dtype
        way = quicker_way(step.op is ops.total, step.inputs[0], axis)
        if way == "times ones":
            vector = np.ones(shape[axis[0]], dtype)
            vector = np.expand_dims(vector, axis) if keepdims else vector
            ones = self._constant(Variable.constant(vector), "ones")
            return f"{x}.dot({ones})" if axis[0] else f"{ones}.dot({x})"
        options = [] if len(axis) == len(shape) else [f"axis={axis[0] if len(axis) == 1 else axis}"]
        options += ["keepdims=True"] if keepdims else []
        return f"{f'np.asfortranarray({x})' if way else x}.{step.op.name}({', '.join(options)})"


def _makes_a_new_array(op: Op) -> bool:
    return op not in MAY_ALIAS if op in BUILT_IN else isinstance(op.forward, np.ufunc)


def _literal(value: Any) -> str:
    return repr(value).replace("inf", "np.inf").replace("nan", "np.nan")


def _dtype(dtype: Any) -> str:
    dtype = np.dtype(dtype)
    return f"np.{dtype.name}" if dtype.isnative else repr(dtype.str)


def key_text(part: Any) -> str:
    """A part of an index, as it is written between the brackets."""
    if not isinstance(part, slice):
        return "..." if part is ... else str(part)
    bounds = ["" if k is None else str(k) for k in (part.start, part.stop, part.step)]
    return ":".join(bounds if part.step is not None else bounds[:2])
