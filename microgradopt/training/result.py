"""What `minimize` and `least_squares` return."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from ..engine.flat import unflatten
from ..engine.trees import leaves, rebuild
from ..second_order.stopping.status import Status


class Progress(NamedTuple):
    """What a callback is given after each iteration."""

    x: Any
    fun: float
    nit: int


Callback = Callable[[Progress], Any]


class Trace(NamedTuple):
    """One figure for each point of a path. Evaluations and seconds count from the start."""

    iteration: ndarray
    loss: ndarray
    gradient_norm: ndarray
    evaluations: ndarray
    seconds: ndarray


@dataclass(eq=False)
class Result(Mapping[str, Any]):
    """SciPy's fields, and the way there. It is a mapping: `result["x"]` is `result.x`."""

    x: Any  # the best point seen, in the form of x0
    fun: Any  # f(x); from `least_squares`, the residuals
    success: bool  # true only if the status is "converged"
    status: Status
    message: str
    method: str
    nit: int
    nfev: int  # evaluations of f
    njev: int  # of its gradient; for Levenberg-Marquardt, of the Jacobian
    nhev: int  # Hessian-vector products; a full Hessian counts as n
    jac: Any = field(repr=False)  # the gradient at x; from `least_squares`, the Jacobian
    path: ndarray = field(repr=False)  # the points from x0 on, thinned if long and wide
    trace: Trace = field(repr=False)  # figures for each of them
    cost: float = field(repr=False)  # the number that was minimised
    grad: Any = field(repr=False)  # and its gradient
    find_covariance: Callable[[], ndarray] | None = field(default=None, repr=False)

    @cached_property
    def covariance(self) -> ndarray | None:
        """Of the flat variables: s²(JᵀJ)⁻¹ for residuals, or H⁻¹ if f is −log(likelihood)."""
        return self.find_covariance() if self.find_covariance else None

    @property
    def stderr(self) -> Any:
        """The standard errors, in the form of x0."""
        if self.covariance is None:
            return None
        errors = unflatten(np.sqrt(np.diag(self.covariance)), leaves(self.x))
        return rebuild(self.x, [error[()] for error in errors])

    def __iter__(self) -> Iterator[str]:
        return iter([each.name for each in fields(self)[:-1]] + ["covariance", "stderr"])

    def __len__(self) -> int:
        return len(fields(self)) + 1

    def __getitem__(self, name: str) -> Any:
        if name not in list(self):
            raise KeyError(name)
        return getattr(self, name)
