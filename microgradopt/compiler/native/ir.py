"""Writing a function in LLVM's language, with Python's operators standing for its instructions.

Only portable instructions are written: LLVM picks what each means on the processor at hand.
"""

from __future__ import annotations

import struct
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

DType = np.dtype[Any]
BOOL, I8, I32, I64 = np.dtype(bool), np.dtype(np.int8), np.dtype(np.int32), np.dtype(np.int64)
F32, F64 = np.dtype(np.float32), np.dtype(np.float64)


class Type(NamedTuple):
    dtype: DType
    lanes: int = 1

    def __str__(self) -> str:
        bits = 1 if self.dtype == BOOL else 8 * self.dtype.itemsize
        element = {32: "float", 64: "double"}[bits] if self.dtype.kind == "f" else f"i{bits}"
        return element if self.lanes == 1 else f"<{self.lanes} x {element}>"

    @property
    def suffix(self) -> str:
        """How an intrinsic's name spells this float type."""
        return f"v{self.lanes}" * (self.lanes > 1) + f"f{8 * self.dtype.itemsize}"


def _binary(
    floating: str, signed: str, unsigned: str = "", swap: bool = False
) -> Callable[[Value, Any], Value]:
    def method(a: Value, b: Value | float) -> Value:
        name = {"f": floating, "i": signed}.get(a.dtype.kind, unsigned or signed)
        left, right = (a.like(b), a) if swap else (a, a.like(b))
        result = Type(BOOL, a.lanes) if "cmp" in name else a.type
        return a.function.emit(result, f"{name} {left}, {right.name}")

    return method


class Value:
    """A number or a vector in a register. Addresses are 64-bit integers."""

    def __init__(self, function: Function, type: Type, name: str) -> None:
        self.function, self.type, self.name = function, type, name
        self.dtype, self.lanes = type

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    __add__ = __radd__ = _binary("fadd", "add")
    __mul__ = __rmul__ = _binary("fmul", "mul")
    __sub__, __rsub__ = _binary("fsub", "sub"), _binary("fsub", "sub", swap=True)
    __truediv__, __rtruediv__ = _binary("fdiv", ""), _binary("fdiv", "", swap=True)
    __and__, __or__, __xor__ = _binary("", "and"), _binary("", "or"), _binary("", "xor")
    __lshift__, __rshift__ = _binary("", "shl"), _binary("", "ashr", "lshr")
    __lt__ = _binary("fcmp olt", "icmp slt", "icmp ult")
    __le__ = _binary("fcmp ole", "icmp sle", "icmp ule")
    __gt__ = _binary("fcmp ogt", "icmp sgt", "icmp ugt")
    __ge__ = _binary("fcmp oge", "icmp sge", "icmp uge")
    __eq__ = _binary("fcmp oeq", "icmp eq")  # type: ignore[assignment]
    __ne__ = _binary("fcmp une", "icmp ne")  # type: ignore[assignment]

    def __neg__(self) -> Value:
        return self.function.emit(self.type, f"fneg {self}") if self.dtype.kind == "f" else 0 - self

    def __invert__(self) -> Value:
        return self ^ (1 if self.dtype == BOOL else -1)

    def __abs__(self) -> Value:
        return self.intrinsic("fabs") if self.dtype.kind == "f" else (self < 0).select(-self, self)

    def like(self, other: Value | float) -> Value:
        return other if isinstance(other, Value) else self.function.constant(other, self.type)

    def select(self, if_true: Value | float, if_false: Value | float) -> Value:
        model = if_true if isinstance(if_true, Value) else if_false
        assert isinstance(model, Value)
        choices = f"{model.like(if_true)}, {model.like(if_false)}"
        return self.function.emit(model.type, f"select {self}, {choices}")

    def at_most(self, limit: Value | float) -> Value:
        """The smaller of the two. A NaN stays one."""
        return (self > limit).select(limit, self)

    def at_least(self, limit: Value | float) -> Value:
        return (self < limit).select(limit, self)

    def intrinsic(self, name: str, *others: Value | float) -> Value:
        operands = [self, *map(self.like, others)]
        return self.function.call_named(self.type, f"llvm.{name}.{self.type.suffix}", operands)

    def times_plus(self, factor: Value | float, term: Value | float) -> Value:
        """self·factor + term, in one instruction where the processor has one."""
        return self.intrinsic("fmuladd", factor, term)

    def to(self, dtype: DType) -> Value:
        """The same number as another dtype. Floats are never turned into integers."""
        old, target = self.dtype, Type(dtype, self.lanes)
        if dtype == BOOL and old != BOOL:
            return self != 0
        if str(target) == str(self.type):
            return Value(self.function, target, self.name)
        if old.kind == "f":
            how = "fpext" if dtype == F64 else "fptrunc"
        elif dtype.kind == "f":
            how = "sitofp" if old.kind == "i" else "uitofp"
        else:
            widen = "sext" if old.kind == "i" else "zext"
            how = "trunc" if dtype.itemsize < old.itemsize else widen
        return self.function.emit(target, f"{how} {self} to {target}")

    def bits_as(self, dtype: DType) -> Value:
        target = Type(dtype, self.lanes)
        return self.function.emit(target, f"bitcast {self} to {target}")

    def pick(self, positions: Sequence[int]) -> Value:
        """The vector of these lanes."""
        target = Type(self.dtype, len(positions))
        if len(positions) == 1:
            return self.function.emit(target, f"extractelement {self}, i32 {positions[0]}")
        return self.shuffle(Value(self.function, self.type, "poison"), positions)

    def shuffle(self, other: Value, positions: Sequence[int]) -> Value:
        """The vector of these lanes, counting through this vector and then the other."""
        mask = f"<{len(positions)} x i32> <{', '.join(f'i32 {k}' for k in positions)}>"
        target = Type(self.dtype, len(positions))
        return self.function.emit(target, f"shufflevector {self}, {other}, {mask}")

    def splat(self, lanes: int) -> Value:
        """This number in every lane."""
        if lanes == 1:
            return self
        target = Type(self.dtype, lanes)
        first = self.function.emit(target, f"insertelement {target} poison, {self}, i32 0")
        return first.pick([0] * lanes)

    def any(self) -> Value:
        if self.lanes == 1:
            return self
        packed = self.function.emit(Type(I64), f"bitcast {self} to i{self.lanes}")
        return self.function.emit(Type(BOOL), f"icmp ne i{self.lanes} {packed.name}, 0")

    def lowest_bit(self) -> Value:
        """The position of the lowest 1."""
        never_zero = self.function.constant(1, Type(BOOL))
        return self.function.call_named(self.type, "llvm.cttz.i64", [self, never_zero])

    def fold(self, combine: Callable[[Value, Value], Value]) -> Value:
        """All the lanes combined into one, half with half."""
        if self.lanes == 1:
            return self
        half = self.lanes // 2
        return combine(self.pick(range(half)), self.pick(range(half, 2 * half))).fold(combine)

    # ---- As an address ----

    def word(self, k: Value | int) -> Value:
        """The address of the kth word from here."""
        return self + 8 * k

    def pointer(self) -> str:
        return "ptr " + self.function.emit(self.type, f"inttoptr {self} to ptr").name

    def load(self, dtype: DType = I64, lanes: int = 1) -> Value:
        stored = Type(I8 if dtype == BOOL else dtype, lanes)  # a boolean takes a byte in memory
        code = f"load {stored}, {self.pointer()}, align {dtype.itemsize}"
        return self.function.emit(stored, code).to(dtype)

    def store(self, value: Value) -> None:
        stored = value.to(I8) if value.dtype == BOOL else value
        self.function.do(f"store {stored}, {self.pointer()}, align {value.dtype.itemsize}")

    def load_shared(self) -> Value:
        """Load a word that another thread may be writing."""
        return self.function.emit(self.type, f"load atomic i64, {self.pointer()} acquire, align 8")

    def store_shared(self, value: Value) -> None:
        """Whoever loads this word also sees all that this thread wrote before."""
        self.function.do(f"store atomic {value}, {self.pointer()} release, align 8")

    def update_shared(self, how: str, value: Value | int) -> None:
        self.function.emit(
            self.type, f"atomicrmw {how} {self.pointer()}, {self.like(value)} acq_rel"
        )

    def swap_if(self, expected: Value | int, new: Value | int) -> Value:
        """If the word here is as expected, replace it, in one indivisible step. True if it was."""
        operands = f"{self.pointer()}, {self.like(expected)}, {self.like(new)}"
        outcome = self.function.emit(self.type, f"cmpxchg {operands} acq_rel acquire")
        return self.function.emit(Type(BOOL), f"extractvalue {{i64, i1}} {outcome.name}, 1")


class Function:
    """A kernel. It returns 0, or an error's number.

    It is given the addresses of its arguments and of the frame, and the number of its thread.
    """

    def __init__(self) -> None:
        self.declarations: set[str] = set()
        self.arguments, self.frame, self.thread = (
            Value(self, Type(I64), name) for name in ("%arguments", "%frame", "%thread")
        )
        self._lines = ["entry:"]
        self._block = "entry"
        self._count = 0
        self._words_read = 0

    def text(self, name: str, attributes: str) -> str:
        body = "\n".join(self._lines)
        parameters = f"{self.arguments}, {self.frame}, {self.thread}"
        return f"define i64 @{name}({parameters}) {attributes} {{\n{body}\nret i64 0\n}}\n"

    def _fresh(self) -> str:
        self._count += 1
        return f"v{self._count}"

    def emit(self, type: Type, code: str) -> Value:
        name = "%" + self._fresh()
        self._lines.append(f"{name} = {code}")
        return Value(self, type, name)

    def do(self, code: str) -> None:
        self._lines.append(code)

    def word(self) -> Value:
        """The next argument."""
        self._words_read += 1
        return self.arguments.word(self._words_read - 1).load()

    def words(self, count: int) -> list[Value]:
        return [self.word() for _ in range(count)]

    def address(self) -> Value:
        """The next argument, which takes two words: a slot of the frame, and an offset."""
        self._words_read += 2
        return self.address_at(self.arguments.word(self._words_read - 2))

    def address_at(self, words: Value) -> Value:
        return self.frame.word(words.load()).load() + words.word(1).load()

    def stack_memory(self, size: Value) -> Value:
        memory = self.emit(Type(I64), f"alloca i8, {size}, align 64")
        return self.emit(Type(I64), f"ptrtoint ptr {memory.name} to i64")

    def constant(self, number: float, type: Type) -> Value:
        if type.dtype.kind == "f":  # written as the bits of a float64, so that nothing is rounded
            literal = "0x" + struct.pack(">d", float(type.dtype.type(number))).hex()
        else:
            literal = str(int(number))
        if type.lanes > 1:
            literal = f"splat ({Type(type.dtype)} {literal})"
        return Value(self, type, literal)

    def lane_numbers(self, dtype: DType, lanes: int) -> Value:
        listed = ", ".join(f"{Type(dtype)} {k}" for k in range(lanes))
        return Value(self, Type(dtype, lanes), f"<{listed}>")

    def _start_block(self, label: str) -> None:
        self._lines.append(f"{label}:")
        self._block = label

    def loop(
        self,
        stop: Value,
        step: int,
        body: Callable[..., Sequence[Value] | None],
        start: Sequence[Value] = (),
    ) -> Sequence[Value]:
        """`for i in range(0, stop, step): values = body(i, *values)`. It runs at least once."""
        before, top, after = self._block, self._fresh(), self._fresh()
        self.do(f"br label %{top}")
        self._start_block(top)
        first_line, initial = len(self._lines), [stop.like(0), *start]
        i, *carried = (self.emit(value.type, f"phi {value.type} ") for value in initial)
        final = body(i, *carried) or ()
        following = i + step
        for line, (first, later) in enumerate(zip(initial, [following, *final]), first_line):
            self._lines[line] += f"[{first.name}, %{before}], [{later.name}, %{self._block}]"
        self.do(f"br {following < stop}, label %{top}, label %{after}")
        self._start_block(after)
        return final

    def return_if(self, condition: Value, code: Value) -> None:
        leave, stay = self._fresh(), self._fresh()
        self.do(f"br {condition}, label %{leave}, label %{stay}\n{leave}:\nret {code}")
        self._start_block(stay)

    def pass_on(self, error: Value) -> None:
        self.return_if(error != 0, error)

    @contextmanager
    def only_if(self, condition: Value) -> Iterator[None]:
        inside, after = self._fresh(), self._fresh()
        self.do(f"br {condition}, label %{inside}, label %{after}")
        self._start_block(inside)
        yield
        self.do(f"br label %{after}")
        self._start_block(after)

    def replace_if(self, condition: Value, value: Value, compute: Callable[[], Value]) -> Value:
        """`compute() if condition else value`, where computing is too slow to do regardless."""
        usual = f"[{value.name}, %{self._block}]"
        with self.only_if(condition):
            rare = f"[{compute().name}, %{self._block}]"
        return self.emit(value.type, f"phi {value.type} {usual}, {rare}")

    def call(self, at: Value, frame: Value) -> Value:
        """Make the call laid out here: a kernel's address, and then its arguments."""
        kernel = at.load().pointer().removeprefix("ptr ")
        return self.emit(Type(I64), f"call i64 {kernel}({at.word(1)}, {frame}, {self.thread})")

    def call_named(self, result: Type, name: str, operands: Sequence[Value]) -> Value:
        """Call one of LLVM's intrinsics, or a function of the C library."""
        types = ", ".join(str(x.type) for x in operands)
        self.declarations.add(f"declare {result} @{name}({types})")
        return self.emit(result, f"call {result} @{name}({', '.join(map(str, operands))})")

    def yield_core(self) -> None:
        self.call_named(
            Type(I32), "SwitchToThread" if sys.platform == "win32" else "sched_yield", []
        )

    def copy_bytes(self, target: Value, source: Value, count: Value) -> None:
        self.declarations.add("declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)")
        operands = f"{target.pointer()}, {source.pointer()}, {count}, i1 0"
        self.do(f"call void @llvm.memcpy.p0.p0.i64({operands})")
