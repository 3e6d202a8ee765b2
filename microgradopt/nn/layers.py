"""Layers, and the multilayer perceptron that is made of them."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..engine import activations, random
from ..engine.habits import advice
from ..engine.ops import Array
from ..engine.tensor import Tensor
from ..engine.tracing.recording import lift
from .losses import require_codes
from .module import Module, brief

Seed: TypeAlias = "int | np.random.Generator | None"


def new_parameter(name: str, shape: tuple[int, ...], dtype: DTypeLike) -> Tensor:
    if not all(isinstance(n, (int, np.integer)) and n >= 1 for n in shape):
        raise ValueError(f"layer sizes are whole numbers from 1 up, not {str(shape).strip('(,)')}")
    if np.dtype(dtype) not in (np.float32, np.float64):
        raise ValueError(f"weights are float64 or float32, not {np.dtype(dtype)}")
    return Tensor(np.zeros(shape, dtype), requires_grad=True, name=name)


def restart(parameter: Tensor | None, values: ArrayLike) -> None:
    """A frozen parameter keeps its values."""
    if parameter is not None and parameter.requires_grad:
        parameter.assign(values)


def rows_for(layer: Module, x: Array, width: int) -> Array:
    x = lift(x)
    if x.shape[-1:] != (width,):
        raise ValueError(f"{layer!r} takes rows of {width} numbers, but got shape {x.shape}")
    return x


class Linear(Module):
    """x @ weight + bias, with weight of shape (inputs, outputs).

    Weights start as normal draws with standard deviation gain/√inputs. With the gain of the
    activation that follows, signals neither grow nor fade from layer to layer.
    """

    gain = 1.0
    input_centre = 0.0  # an offset shared by all the inputs, which the bias starts by cancelling

    def __init__(
        self,
        inputs: int,
        outputs: int,
        bias: bool = True,
        *,
        gain: float = 1.0,
        seed: Seed = None,
        dtype: DTypeLike = np.float64,
    ) -> None:
        self.gain = float(gain)
        self.weight = new_parameter("weight", (inputs, outputs), dtype)
        self.bias = new_parameter("bias", (outputs,), dtype) if bias else None
        self.redraw(np.random.default_rng(seed))

    def redraw(self, rng: "np.random.Generator") -> None:
        """Start again from new weights."""
        spread = self.gain / math.sqrt(len(self.weight))
        restart(self.weight, rng.normal(0, spread, self.weight.shape))
        restart(self.bias, 0.0 - self.input_centre * self.weight.value.sum(0))

    def forward(self, x: Array) -> Array:
        product = rows_for(self, x, len(self.weight.value)) @ self.weight
        return product if self.bias is None else product + self.bias

    def __repr__(self) -> str:
        inputs, outputs = self.weight.shape
        bias = ", bias=False" if self.bias is None else ""
        return f"{type(self).__name__}({inputs}, {outputs}{bias})"


class Embedding(Module):
    """A table of `count` trainable vectors. Each whole number in the input picks its row."""

    def __init__(
        self, count: int, size: int, *, seed: Seed = None, dtype: DTypeLike = np.float64
    ) -> None:
        self.weight = new_parameter("weight", (count, size), dtype)
        self.redraw(np.random.default_rng(seed))

    def redraw(self, rng: "np.random.Generator") -> None:
        restart(self.weight, rng.normal(size=self.weight.shape))

    def forward(self, x: Array) -> Array:
        x, count = lift(x), len(self.weight)
        require_codes(x, count, f"{self!r} takes whole numbers from 0 to {count - 1}")
        return self.weight[x if x.dtype == np.int64 else x.astype(np.int64)]

    def __repr__(self) -> str:
        return f"Embedding{self.weight.shape}"


class Flatten(Module):
    """Joins all the axes of each row into one: shape (rows, 3, 8) becomes (rows, 24)."""

    def forward(self, x: Array) -> Array:
        x = lift(x)
        return x.reshape(len(x), math.prod(x.shape[1:]))


class Dropout(Module):
    """In training, zeroes each element with probability p and scales the rest by 1/(1 − p)."""

    def __init__(self, p: float = 0.5, *, seed: Seed = None) -> None:
        if not 0 <= p < 1:
            raise ValueError(f"the dropout probability must be at least 0 and below 1, not {p}")
        self.p = float(p)
        self.stream = random.new_stream(seed)

    def redraw(self, rng: "np.random.Generator") -> None:
        self.stream.assign(random.new_stream(rng).value)

    def forward(self, x: Array) -> Array:
        if not self.training or self.p == 0:
            return x
        x = lift(x)
        kept = random.bernoulli(self.stream, 1 - self.p, x.shape)
        return x * (kept.astype(np.result_type(x, 1.0)) * (1 / (1 - self.p)))

    def __repr__(self) -> str:
        return f"Dropout({self.p})"


class Activation(Module):
    """A function of each element. `gain` is how much larger the weights before it should start."""

    function: Callable[..., Array]
    gain = 1.0
    centre = 0.0  # its value at 0

    def forward(self, x: Array) -> Array:
        return type(self).function(x)


class ReLU(Activation):
    """max(x, 0). It removes half of the variance, which the gain makes up (He et al. 2015)."""

    function, gain = activations.relu, math.sqrt(2)


class LeakyReLU(Activation):
    """x where it is positive, slope·x elsewhere."""

    gain = ReLU.gain

    def __init__(self, slope: float = 0.01) -> None:
        self.slope = float(slope)

    def forward(self, x: Array) -> Array:
        return activations.leaky_relu(x, self.slope)


class GELU(Activation):
    """A smooth relu: x times the normal distribution function at x, in its tanh form."""

    function, gain = activations.gelu, ReLU.gain


class Tanh(Activation):
    """tanh x."""

    function = np.tanh


class Sigmoid(Activation):
    """1 / (1 + e⁻ˣ). Its slope at 0 is ¼, which the gain makes up."""

    function, gain, centre = activations.sigmoid, 4.0, 0.5


class Sin(Activation):
    """sin x. Its mean square is ½, which the gain makes up (Sitzmann et al. 2020)."""

    function, gain = np.sin, math.sqrt(2)


ACTIVATIONS: dict[str, type[Activation]] = {"leaky_relu": LeakyReLU} | {
    kind.__name__.lower(): kind for kind in (ReLU, Tanh, Sigmoid, GELU, Sin)
}


class Sequential(Module):
    """Layers (Modules or plain functions) applied one after another."""

    def __init__(self, *layers: Any) -> None:
        if len(layers) == 1 and isinstance(layers[0], (list, tuple)):
            layers = tuple(layers[0])
        for layer in layers:
            if not callable(layer) or isinstance(layer, type):
                raise TypeError(f"a layer is a Module, such as Tanh(), or a function: not {layer}")
        self.layers: list[Callable[[Array], Array]] = list(layers)
        self.columns_ = getattr(layers[0], "columns_", ()) if layers else ()  # of a fitted model
        for path, parameter in self.named_parameters().items():
            if parameter.name in (None, "weight", "bias"):  # not named by a user or another model
                parameter.name = path

    def forward(self, x: Array) -> Array:
        for layer in self.layers:
            x = layer(x)
        return x

    def __getitem__(self, position: int | slice) -> Any:
        """A layer or, for a slice, a Sequential that shares these layers."""
        if not isinstance(position, slice):
            return self.layers[position]
        part = Sequential(self.layers[position])
        part.training = self.training
        part.columns_ = self.columns_ if part.layers[:1] == self.layers[:1] else part.columns_
        part.threshold_ = self.threshold_ if part.layers[-1:] == self.layers[-1:] else None
        return part

    def __iter__(self) -> Iterator[Any]:
        return iter(self.layers)

    def __len__(self) -> int:
        return len(self.layers)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(brief, self.layers))})"


class MLP(Sequential):
    """Linear layers of these sizes, with the activation (and dropout) after all but the last.

    >>> MLP([2, 16, 3], activation="tanh", seed=0)
    MLP(Linear(2, 16), Tanh(), Linear(16, 3))
    """

    def __init__(
        self,
        sizes: Sequence[int],
        activation: str = "relu",
        dropout: float = 0.0,
        seed: Seed = None,
        dtype: DTypeLike = np.float64,
    ) -> None:
        if isinstance(sizes, (int, np.integer)):
            raise TypeError(f"an MLP's sizes are not one number{advice('MLP(inputs,sizes)')}")
        if len(sizes) < 2:
            raise ValueError(f"an MLP needs at least its input and output sizes, not {sizes}")
        kind = ACTIVATIONS.get(str(activation).lower().replace("-", "_").replace(" ", "_"))
        if kind is None:
            raise ValueError(f"unknown activation {activation!r}: choose from {list(ACTIVATIONS)}")
        # Two generators, so that adding dropout does not change the starting weights.
        for_weights, for_masks = np.random.default_rng(seed).spawn(2)
        linear = partial(Linear, seed=for_weights, dtype=dtype)
        layers: list[Module] = []
        for inputs, outputs in pairwise(sizes[:-1]):
            layers += [linear(inputs, outputs, gain=kind.gain), kind()]
            layers += [Dropout(dropout, seed=for_masks)] if dropout else []
        layers.append(linear(sizes[-2], sizes[-1]))
        # An offset shared by all its inputs would saturate a layer, so its bias starts opposed.
        for layer in layers[1:]:
            if isinstance(layer, Linear) and kind.centre:
                layer.input_centre = kind.centre
                restart(layer.bias, -kind.centre * layer.weight.value.sum(0))
        super().__init__(*layers)
