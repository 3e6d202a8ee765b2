"""Writing a function in LLVM's language, with Python's operators standing for its instructions.

Only portable instructions are written: LLVM picks what each means on the processor at hand.
"""

from __future__ import annotations

import itertools
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple, Protocol

import numpy as np

DType = np.dtype[Any]
BOOL, I8, I32, I64 = np.dtype(bool), np.dtype(np.int8), np.dtype(np.int32), np.dtype(np.int64)
F32, F64 = np.dtype(np.float32), np.dtype(np.float64)


@cache
def type_name(dtype: DType, lanes: int = 1) -> str:
    bits = 1 if dtype == BOOL else 8 * dtype.itemsize
    element = {32: "float", 64: "double"}[bits] if dtype.kind == "f" else f"i{bits}"
    return element if lanes == 1 else f"<{lanes} x {element}>"


def _binary(floating: str, signed: str, unsigned: str = "") -> Callable[[Value, Any], Value]:
    def method(a: Value, b: Value | float) -> Value:
        name = {"f": floating, "i": signed}.get(a.dtype.kind, unsigned or signed)
        return a.emit(f"{name} {a}, {a.like(b).name}", BOOL if "cmp" in name else a.dtype)

    return method


class Value:
    """A number or a vector in a register. Addresses are 64-bit integers."""

    def __init__(self, function: Function, name: str, dtype: DType = I64, lanes: int = 1) -> None:
        self.function, self.name, self.dtype, self.lanes = function, name, dtype, lanes
        self.type = type_name(dtype, lanes)

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def emit(self, code: str, dtype: DType) -> Value:
        return self.function.emit(code, dtype, self.lanes)

    def like(self, other: Value | float) -> Value:
        if isinstance(other, Value):
            return other
        return self.function.constant(other, self.dtype, self.lanes)

    __add__ = __radd__ = _binary("fadd", "add")
    __mul__ = __rmul__ = _binary("fmul", "mul")
    __sub__, __truediv__ = _binary("fsub", "sub"), _binary("fdiv", "")
    __and__, __or__, __xor__ = _binary("", "and"), _binary("", "or"), _binary("", "xor")
    __lshift__, __rshift__ = _binary("", "shl"), _binary("", "ashr", "lshr")
    __mod__ = _binary("", "urem")
    __lt__ = _binary("fcmp olt", "icmp slt", "icmp ult")
    __le__ = _binary("fcmp ole", "icmp sle", "icmp ule")
    __gt__ = _binary("fcmp ogt", "icmp sgt", "icmp ugt")
    __ge__ = _binary("fcmp oge", "icmp sge", "icmp uge")
    __eq__ = _binary("fcmp oeq", "icmp eq")  # type: ignore[assignment]
    __ne__ = _binary("fcmp une", "icmp ne")  # type: ignore[assignment]

    def __neg__(self) -> Value:
        is_float = self.dtype.kind == "f"
        return self.emit(f"fneg {self}", self.dtype) if is_float else self.like(0) - self

    def __invert__(self) -> Value:
        return self ^ (1 if self.dtype == BOOL else -1)

    def __abs__(self) -> Value:
        return self.intrinsic("fabs") if self.dtype.kind == "f" else (self < 0).select(-self, self)

    def select(self, if_true: Value, if_false: Value | float) -> Value:
        return if_true.emit(f"select {self}, {if_true}, {if_true.like(if_false)}", if_true.dtype)

    def at_most(self, limit: Value | float) -> Value:
        """The smaller of the two. A NaN stays one."""
        return (self > limit).select(self.like(limit), self)

    def at_least(self, limit: Value | float) -> Value:
        return (self < limit).select(self.like(limit), self)

    def intrinsic(self, name: str, *others: Value | float) -> Value:
        suffix = f"v{self.lanes}" * (self.lanes > 1) + f"{self.dtype.kind}{8 * self.dtype.itemsize}"
        operands = [self, *map(self.like, others)]
        return self.function.call_named(f"llvm.{name}.{suffix}", operands, self.dtype, self.lanes)

    def times_plus(self, factor: Value | float, term: Value | float) -> Value:
        """self·factor + term, in one instruction where the processor has one."""
        return self.intrinsic("fmuladd", factor, term)

    def to(self, dtype: DType) -> Value:
        """The same number as another dtype. Floats are never turned into integers."""
        old, target = self.dtype, type_name(dtype, self.lanes)
        if target == self.type:
            return Value(self.function, self.name, dtype, self.lanes)
        if dtype == BOOL:
            return self != 0
        if old.kind == "f":
            how = "fpext" if dtype == F64 else "fptrunc"
        elif dtype.kind == "f":
            how = "sitofp" if old.kind == "i" else "uitofp"
        else:
            widen = "sext" if old.kind == "i" else "zext"
            how = "trunc" if dtype.itemsize < old.itemsize else widen
        return self.emit(f"{how} {self} to {target}", dtype)

    def bits_as(self, dtype: DType) -> Value:
        return self.emit(f"bitcast {self} to {type_name(dtype, self.lanes)}", dtype)

    def pick(self, positions: Sequence[int], other: Value | None = None) -> Value:
        """The vector of these lanes, counting through this vector and then the other."""
        if len(positions) == 1:
            return self.function.emit(f"extractelement {self}, i32 {positions[0]}", self.dtype)
        code = f"shufflevector {self}, {other or self}, {self.function.integers(positions)}"
        return self.function.emit(code, self.dtype, len(positions))

    def splat(self, lanes: int) -> Value:
        """This number in every lane."""
        if lanes == 1:
            return self
        code = f"insertelement {type_name(self.dtype, lanes)} poison, {self}, i32 0"
        return self.function.emit(code, self.dtype, lanes).pick([0] * lanes)

    def any(self) -> Value:
        packed = self.function.emit(f"bitcast {self} to i{self.lanes}")
        return self.function.emit(f"icmp ne i{self.lanes} {packed.name}, 0", BOOL)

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
        return self.emit(f"inttoptr {self} to ptr", I64).name

    def load(self, dtype: DType = I64, lanes: int = 1) -> Value:
        stored = I8 if dtype == BOOL else dtype  # a boolean takes a byte in memory
        code = f"load {type_name(stored, lanes)}, ptr {self.pointer()}, align {dtype.itemsize}"
        return self.function.emit(code, stored, lanes).to(dtype)

    def store(self, value: Value) -> None:
        stored = value.to(I8) if value.dtype == BOOL else value
        self.function.do(f"store {stored}, ptr {self.pointer()}, align {value.dtype.itemsize}")

    def prefetch(self) -> None:
        """Begin to bring this line of memory into the cache. Any address is harmless."""
        self.function.declarations.add("declare void @llvm.prefetch.p0(ptr, i32, i32, i32)")
        self.function.do(f"call void @llvm.prefetch.p0(ptr {self.pointer()}, i32 0, i32 3, i32 1)")

    def load_shared(self) -> Value:
        """Load a word that another thread may be writing."""
        return self.emit(f"load atomic i64, ptr {self.pointer()} acquire, align 8", I64)

    def update_shared(self, how: str, value: Value | int) -> Value:
        """Change the word here in one indivisible step, and return what it was."""
        return self.emit(f"atomicrmw {how} ptr {self.pointer()}, {self.like(value)} acq_rel", I64)


class Operand(NamedTuple):
    start: Value
    strides: list[Value]  # in bytes, for each of the kernel's loops

    def at(self, *indices: Value | int) -> Value:
        return sum((i * stride for i, stride in zip(indices, self.strides)), self.start)


class Function:
    """A kernel. It returns 0, or an error's number.

    It is given the addresses of its arguments, the frame and the threads' board, and its thread.
    """

    def __init__(self) -> None:
        self.parameters = [Value(self, f"%parameter{k}") for k in range(4)]
        self.arguments, self.frame, self.board, self.thread = self.parameters
        self.declarations: set[str] = set()
        self.lines = ["entry:"]
        self._block = "entry"
        self._names = (f"v{k}" for k in itertools.count())

    def do(self, code: str) -> None:
        self.lines.append(code)

    def emit(self, code: str, dtype: DType = I64, lanes: int = 1) -> Value:
        result = Value(self, "%" + next(self._names), dtype, lanes)
        self.do(f"{result.name} = {code}")
        return result

    def constant(self, number: float, dtype: DType = I64, lanes: int = 1) -> Value:
        if dtype.kind == "f":  # written as the bits of a float64, so that nothing is rounded
            literal = "0x" + struct.pack(">d", float(dtype.type(number))).hex()
        else:
            literal = str(int(number))
        name = literal if lanes == 1 else f"splat ({type_name(dtype)} {literal})"
        return Value(self, name, dtype, lanes)

    def integers(self, numbers: Sequence[int]) -> Value:
        listed = ", ".join(f"i32 {k}" for k in numbers)
        return Value(self, f"<{listed}>" if len(numbers) > 1 else str(*numbers), I32, len(numbers))

    def words(self, count: int) -> list[Value]:
        """The next arguments."""
        first, self.arguments = self.arguments, self.arguments.word(count)
        return [first.word(k).load() for k in range(count)]

    def operand(self, loops: int) -> Operand:
        """The next arguments: a slot of the frame, an offset from there, and the strides."""
        slot, offset, *strides = self.words(2 + loops)
        return Operand(self.frame.word(slot).load() + offset, strides)

    def stack_memory(self, size: Value) -> Value:
        memory = self.emit(f"alloca i8, {size}, align 64")
        return self.emit(f"ptrtoint ptr {memory.name} to i64")

    def _start_block(self, label: str) -> None:
        self.do(f"{label}:")
        self._block = label

    def range(self, stop: Value, step: Value | int = 1, carried: Any = ()) -> Iterator[Value]:
        """A loop that runs at least once. Python goes through its body once, to write it.

        The body may replace the values in the list `carried`, for its next turn.
        """
        before, top, after = self._block, next(self._names), next(self._names)
        self.do(f"br label %{top}")
        self._start_block(top)
        first_line, initial = len(self.lines), [stop.like(0), *carried]
        i, *current = (x.emit(f"phi {x.type} [{x.name}, %{before}]", x.dtype) for x in initial)
        for k, value in enumerate(current):
            carried[k] = value
        yield i
        following = i + step
        for line, later in enumerate([following, *carried], first_line):
            self.lines[line] += f", [{later.name}, %{self._block}]"
        self.do(f"br {following < stop}, label %{top}, label %{after}")
        self._start_block(after)

    def nest(
        self, lengths: Sequence[Value], operands: list[Operand]
    ) -> Iterator[tuple[list[Value], list[Operand]]]:
        """Loops within loops. Gives their counters, and the operands moved along by as much."""
        if not lengths:
            yield [], operands
            return
        for i in self.range(lengths[0]):
            moved = [Operand(x.at(i), x.strides[1:]) for x in operands]
            for counters, innermost in self.nest(lengths[1:], moved):
                yield [i, *counters], innermost

    @contextmanager
    def only_if(self, condition: Value) -> Iterator[None]:
        inside, after = next(self._names), next(self._names)
        self.do(f"br {condition}, label %{inside}, label %{after}")
        self._start_block(inside)
        yield
        self.do(f"br label %{after}")
        self._start_block(after)

    def return_if(self, condition: Value, code: Value) -> None:
        with self.only_if(condition):
            self.do(f"ret {code}")

    def replace_if(self, condition: Value, value: Value, compute: Callable[[], Value]) -> Value:
        """`compute() if condition else value`, where computing is too slow to do regardless."""
        usual = f"[{value.name}, %{self._block}]"
        with self.only_if(condition):
            rare = f"[{compute().name}, %{self._block}]"
        return value.emit(f"phi {value.type} {usual}, {rare}", value.dtype)

    def call(self, at: Value, frame: Value) -> Value:
        """Make the call laid out here: a kernel's address, and then its arguments."""
        parameters = f"{at.word(1)}, {frame}, {self.board}, {self.thread}"
        return self.emit(f"call i64 {at.load().pointer()}({parameters})")

    def call_named(self, name: str, operands: list[Value], dtype: DType, lanes: int = 1) -> Value:
        """Call one of LLVM's intrinsics, or a function of the C library."""
        callee = f"{type_name(dtype, lanes)} @{name}"
        self.declarations.add(f"declare {callee}({', '.join(x.type for x in operands)})")
        return self.emit(f"call {callee}({', '.join(map(str, operands))})", dtype, lanes)


class Kernel(Protocol):
    """Writes its own code. One with settings is a tuple of them, so that equal ones are shared."""

    def __call__(self, function: Function) -> None: ...
