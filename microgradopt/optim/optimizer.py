"""The step protocol: what every optimizer offers, and the part that first-order rules share."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Never, Self, TypeVar

import numpy as np

from ..engine.habits import refuse_keywords
from ..engine.nans import stays_finite
from ..engine.ops import Array, Op
from ..engine.packing import Pack
from ..engine.snapshots import load_tensors
from ..engine.tensor import Tensor, thread
from .checks import learning_rate, non_negative, positive
from .closures import Closure as Closure
from .closures import loss_and_gradients
from .rules import clip_by_norm
from .schedules import Schedule

Update = TypeVar("Update", bound=Callable[..., Any])


class Optimizer:
    """Holds parameters, and moves them downhill at each `step(closure)`."""

    def __init__(self, parameters: Iterable[Tensor]) -> None:
        given = [parameters] if isinstance(parameters, Tensor) else list(parameters)
        if not given:
            raise ValueError("there are no parameters to optimize")
        if not all(isinstance(p, Tensor) and p.op is None and p.requires_grad for p in given):
            raise TypeError(
                "parameters are Tensors made with requires_grad=True, as from model.parameters()"
            )
        self.parameters = list(dict.fromkeys(given))  # one listed twice is updated once

    def zero_grad(self) -> None:
        """Forget the parameters' gradients."""
        for parameter in self.parameters:
            parameter.grad = None

    def step(self, closure: Closure | None = None) -> Tensor | None:
        """Take one step. `closure` computes the loss, which is returned as it was beforehand."""
        raise NotImplementedError

    def state_dict(self) -> dict[str, np.ndarray]:
        """A snapshot, from which an optimizer with the same settings carries on exactly."""
        return {name: np.array(x.data) for name, x in self.named_tensors().items()}

    def load_state_dict(self, state: Mapping[str, Array]) -> None:
        """Carry on from a snapshot. If any part does not fit, nothing is changed."""
        load_tensors(self.named_tensors(), state)

    def named_tensors(self) -> dict[str, Tensor]:
        """Whatever it remembers from step to step."""
        return {}

    def __repr__(self) -> str:
        """Its rate, its other settings, and how far it has got."""
        own = vars(self) | {"lr": getattr(self, "lr", None)}
        hidden = ("parameters", "state", "steps", "evaluations", "size", "memory_limit")
        names = dict.fromkeys(["lr", *(k for k in own if k not in hidden and k[0] != "_")])
        shown = [f"{k}={own[k]!r}" for k in names if own[k] is not None]
        weights = sum(p.size for p in self.parameters)
        progress = f"{weights:,} weights, {getattr(self, 'steps', 0)} steps"
        return f"{type(self).__name__}({', '.join([*shown, progress])})"


_scheduled_rate = Op(  # an op, so that a compiled step asks the schedule again each time
    "schedule",
    lambda k, schedule: non_negative(f"the scheduled learning rate at step {k}", schedule(int(k))),
)


def elementwise(update: Update) -> Update:
    """Marks an `update` in which no element affects another: no norms, means or shapes."""
    vars(update)["is_elementwise"] = True
    return update


class FirstOrder(Optimizer):
    """An optimizer that needs only gradients. A new one names its state and writes `update`:

    >>> class SignMomentum(FirstOrder):
    ...     state_names = ("v",)
    ...
    ...     def update(self, x, g, v, *, lr, t):
    ...         v = 0.9 * v + g
    ...         return x - lr * np.sign(v), v

    `lr` is a number, or a schedule: any function from the steps taken so far to a rate.
    Before `update`, each gradient is clipped to ±`clip_value`, then all together to the length
    `clip_norm`, and then `weight_decay`·x is added. If `update` treats each element alone, mark it
    `@elementwise`, and it is given many small parameters at once.
    """

    state_names: tuple[str, ...] = ()
    update: Callable[..., tuple[Array, ...]]  # (x, g, *state, lr, t) → (new x, *new state)

    def __init__(
        self,
        parameters: Iterable[Tensor],
        lr: float | Schedule = 0.01,
        *,
        weight_decay: float = 0.0,
        clip_norm: float | None = None,
        clip_value: float | None = None,
        **unknown: Never,
    ) -> None:
        if unknown:
            refuse_keywords(unknown)
            raise TypeError(f"{type(self).__name__} has no setting {', '.join(unknown)}")
        super().__init__(parameters)
        self.weight_decay = non_negative("weight_decay", weight_decay)
        self.clip_norm = None if clip_norm is None else positive("clip_norm", clip_norm)
        self.clip_value = None if clip_value is None else positive("clip_value", clip_value)
        # Whatever changes between steps is a Tensor, so that a compiled step reads it afresh.
        self._rate = Tensor(0.0, name="lr")
        self._steps = Tensor(0, name="steps")
        self.state = tuple(map(self._new_state, self.parameters))
        self.lr = lr
        self._join_state()

    def _new_state(self, p: Tensor) -> tuple[Tensor, ...]:
        names = [f"{p.name or 'x'}.{name}" for name in self.state_names]
        return tuple(Tensor(np.zeros_like(p), name=name) for name in names)

    def _join_state(self) -> None:
        is_elementwise = getattr(getattr(self, "update", None), "is_elementwise", False)
        state_of = dict(zip(self.parameters, self.state))
        self._pack = Pack(state_of, self.state_names) if is_elementwise else None

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        vars(self).update(attributes)
        self._join_state()  # a deep copy or a pickle turns views into arrays of their own

    def __copy__(self) -> Self:
        """A shallow copy shares the state, so must not join it anew under the original."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    @property
    def lr(self) -> Any:
        """The learning rate or its schedule. It may be set at any time."""
        if self._schedule is not None:
            return self._schedule
        return thread.interpreter.get_number(self._rate)

    @lr.setter
    def lr(self, lr: Any) -> None:
        if not callable(lr):
            self._rate.assign(learning_rate(lr))
        self._schedule: Schedule | None = lr if callable(lr) else None

    @property
    def steps(self) -> Any:
        """How many steps have been taken."""
        return thread.interpreter.get_number(self._steps)

    def rate_at(self, step: Array) -> Array:
        """The learning rate for the step that follows this many."""
        return self.lr if self._schedule is None else _scheduled_rate(step, schedule=self._schedule)

    def step(self, closure: Closure | None = None, *, lr: Array = None) -> Tensor | Any:
        """Take one step, along the gradient of `closure()` or else along each parameter's `grad`.

        With a closure, `grad` is neither read nor set. `lr` is a rate for this step alone.
        """
        loss, gradients = self._gradients(closure)
        taken = self.steps
        lr, t = self.rate_at(taken) if lr is None else learning_rate(lr), taken + 1

        changes: list[tuple[Any, Array]] = [(self._steps, t)]
        for weights, g, state in self._groups(self._clip(gradients)):
            x, *old = [tensor.data for tensor in (weights, *state)]
            new = self.update(x, self._decay(x, g), *old, lr=lr, t=t)
            changes += zip((weights, *state), self._checked(new, [x, *old]))
        for tensor, value in changes:  # only now, so that an error above changes nothing
            tensor.assign(value)
        return loss

    def _gradients(self, closure: Closure | None) -> tuple[Tensor | None, dict[Tensor, Array]]:
        if closure is None:
            gradients = {p: p.grad for p in self.parameters if p.grad is not None}
            if not gradients:
                raise ValueError("no parameter has a gradient: call backward(), or pass a closure")
            return None, gradients
        try:
            return loss_and_gradients(closure, self.parameters)
        except FloatingPointError as error:
            raise FloatingPointError(f"at step {self._steps.value + 1}, {error}") from None

    def _groups(self, gradients: dict[Tensor, Array]) -> Iterator[tuple[Any, Array, Any]]:
        """Each parameter with its gradient and state. The small ones may come packed as one."""
        if self._pack and (g := self._pack.take_from(gradients)) is not None:
            yield self._pack, g, self._pack.state
        for p, state in zip(self.parameters, self.state):
            if p in gradients:
                yield p, gradients[p], state

    def _checked(self, new: Any, old: list[Array]) -> Any:
        """What `update` returned, if it is fit to be stored."""
        new = new if isinstance(new, (tuple, list)) else (new,)
        if len(new) != len(old):
            raise ValueError(f"update must return the new x and then {self.state_names}")
        if not stays_finite(new[0]):
            raise FloatingPointError(
                f"training diverged at step {self._steps.value + 1}: a weight would not be finite, "
                "so the step was not taken. Try a lower learning rate, clip_norm, or scaled inputs"
            )
        if set(map(id, old)).isdisjoint(map(id, new)):
            return new
        return [np.copy(value) for value in new]  # an old array is about to be overwritten

    def _clip(self, gradients: dict[Tensor, Array]) -> dict[Tensor, Array]:
        if limit := self.clip_value:
            gradients = {p: np.clip(g, -limit, limit) for p, g in gradients.items()}
        if self.clip_norm:
            return dict(zip(gradients, clip_by_norm(list(gradients.values()), self.clip_norm)))
        return gradients

    def _decay(self, x: Array, g: Array) -> Array:
        return g + self.weight_decay * x if self.weight_decay else g

    def named_tensors(self) -> dict[str, Tensor]:
        """The step count, the rate, and the rule's state for each parameter by its position."""
        tensors = {"steps": self._steps, "lr": self._rate}
        for position, state in enumerate(self.state):
            tensors |= {f"{position}.{name}": x for name, x in zip(self.state_names, state)}
        return tensors
