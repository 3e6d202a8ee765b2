"""Who takes part in a race: the many ways to name methods and rates, brought to one form."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from ..engine import Tensor
from ..second_order.stopping.status import Status
from ..training.methods import METHODS, Method, is_first_order, make_optimizer, method_name
from .run import AGAINST, Course, Run

DEFAULT_METHODS = ("sgd", "momentum", "rmsprop", "adam", "newton-cg", "bfgs")


class Entry(NamedTuple):
    name: str
    method: Method
    lr: Any  # at first a list of the rates to try, which is empty if they are to be searched for
    settings: dict[str, Any]  # for the optimizer
    batching: dict[str, Any]  # for `fit`: a batch_size of its own, if it has one

    def finished(
        self, status: str, message: str, spent: Any, losses: Any, follow: Callable[[], Course]
    ) -> Run:
        """`spent` has a row for each of AGAINST, and `losses` ends with the final loss."""
        status = Status.OUT_OF_STEPS if Status(status).ran_out else Status(status)
        about = self.name, method_name(self.method), self.lr, status, message
        progress = dict(zip(AGAINST, np.array(spent, float)))
        late_loss = max(losses[-math.ceil(len(losses) / 10) :])
        return Run(*about, progress, follow, float(losses[-1]), late_loss)


def entries_for(methods: Any, lr: Any, has_residuals: bool) -> list[Entry]:
    if isinstance(methods, str | type):
        everything = [name for name in METHODS if name != "lm" or has_residuals]
        methods = everything if str(methods).lower() == "all" else [methods]
    if not isinstance(methods, Mapping):
        methods = {method_name(x): x for x in (DEFAULT_METHODS if methods is None else methods)}
    if not methods:
        raise ValueError("a race needs at least one method")
    by_name = lr if isinstance(lr, Mapping) else {}
    by_name = {name if name in methods else method_name(name): by_name[name] for name in by_name}

    entries = []
    for name, given in methods.items():
        settings = dict(given) if isinstance(given, Mapping) else {"method": given}
        method = settings.pop("method", name)
        method = method if isinstance(method, type) else method_name(method)
        batching = {"batch_size": settings.pop("batch_size")} if "batch_size" in settings else {}
        has_rate = is_first_order(method) and method_name(method) != "adadelta"
        shared = lr if has_rate and not isinstance(lr, Mapping) else None
        rate = settings.pop("lr", by_name.get(name, by_name.get(method_name(method), shared)))
        rates = np.unique(rate).tolist() if np.ndim(rate) else [rate]
        if not rates or rate is None:
            rates = [] if has_rate else [None]
        for each in rates or [None]:  # a bad setting is an error now, before any time is spent
            make_optimizer(method, [Tensor(0.0, requires_grad=True)], each, **settings)
        entries.append(Entry(str(name), method, rates, settings, batching))
    return entries
