"""What people write out of habit from PyTorch, micrograd or SciPy, and what to write here."""

import functools
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])

# A method starts with a dot, and a keyword ends in "=". Names that share advice share a row.
ADVICE = {
    ".numpy": "t.data",
    ".view": "t.reshape(...)",
    ".unsqueeze": "np.expand_dims(t, axis), or t[:, None]",
    ".permute .t": "t.transpose(*axes), or t.T",
    ".clamp": "t.clip(low, high)",
    ".clone": "t.copy()",
    ".expand .expand_as": "np.broadcast_to(t, shape)",
    ".norm .sort .split .tril": "NumPy's function, as in np.linalg.norm(t) and np.sort(t)",
    ".masked_fill .masked_fill_": "np.where(mask, value, t)",
    ".gather": "np.take_along_axis(t, indices, axis)",
    ".grad_fn ._prev ._op": "t.op, and t.inputs",
    ".retain_grad retain_graph=": "nothing: the graph and every node's grad are kept",
    "create_graph= autograd": "mg.gradients(y, [x]), whose results have a graph",
    "start_dim=": "t.reshape(len(t), -1)",
    ".pow": "t ** power",
    ".mm .matmul": "a @ b",
    ".dim .numel": "t.ndim, or t.size",
    ".float .double .long": "t.astype(dtype)",
    ".to .cpu .cuda": "nothing, since all runs on the CPU; or t.astype(dtype)",
    ".requires_grad_": "Tensor(data, requires_grad=True)",
    ".zero_ .add_ .sub_ .mul_": "to t.data, as in t.data -= lr * t.grad",
    "dim=": "axis=",
    "keepdim=": "keepdims=",
    "unbiased=": "ddof=1 for the unbiased estimate",
    "tensor from_numpy Value Parameter": "mg.Tensor(data, requires_grad=True)",
    "zeros ones randn arange cat stack exp log tanh matmul": "NumPy's function: it takes Tensors",
    "manual_seed": "seed= where a layer is made, and in fit",
    "compile": "mg.jit(f)",
    "draw_dot": "mg.draw(y)",
    "curve_fit": "mg.least_squares(lambda p: f(x, *p) - y, p0)",
    "CrossEntropyLoss NLLLoss": "nn.cross_entropy(logits, labels)",
    "BCEWithLogitsLoss BCELoss": "nn.binary_cross_entropy(logits, targets), with no sigmoid",
    "MSELoss": "nn.mse(prediction, target)",
    "L1Loss": "nn.mae(prediction, target)",
    "HuberLoss SmoothL1Loss": "nn.huber(prediction, target)",
    "Softmax LogSoftmax Softplus functional": "a function: nn.softmax, nn.softplus, nn.relu, ...",
    "ModuleList ModuleDict ParameterList": "a plain list or dict",
    "BatchNorm1d": "nn.BatchNorm(size)",
    "Conv1d Conv2d": "a Module that multiplies the windows of sliding_window_view",
    "Neuron Layer": "nn.Linear(inputs, outputs)",
    "MLP(inputs,sizes)": "all the sizes in one list, as in nn.MLP([2, 16, 1])",
    "Adagrad": "optim.AdaGrad",
    "Adadelta": "optim.AdaDelta",
    "RMSProp": "optim.RMSprop",
    "LBFGS": "second_order.LBFGS",
    "lr_scheduler": "a schedule as lr, as in lr=optim.CosineDecay(0.1, steps=100)",
    "momentum= nesterov=": "optim.Momentum(parameters, lr, momentum), or optim.Nesterov",
    "learning_rate=": "lr=",
    "alpha=": "rho= for RMSprop",
    "options= maxiter= max_nfev=": "each option as a keyword: max_iter=, tol=",
    "gtol= ftol= xtol=": "tol=",
    "jac= hess= hessp=": "nothing: f is differentiated for you",
    "constraints=": "bounds=, or a penalty in f",
    "L-BFGS-B TNC SLSQP trust-constr": "'lbfgs'; every method takes bounds=",
    "Nelder-Mead Powell CG COBYLA": "'bfgs', since derivatives come free",
    "trust-ncg trust-krylov trust-exact dogleg": "'newton-cg' or 'newton'",
    "trf dogbox": "'lm', which takes bounds= too",
}
_BY_HABIT = {habit.lower(): cure for habits, cure in ADVICE.items() for habit in habits.split()}


def advice(habit: str) -> str:
    """The end of an error message, if this is a known habit."""
    cure = _BY_HABIT.get(habit.lower())
    return f": write {cure}" if cure else ""


def refuse_keywords(keywords: Iterable[str]) -> None:
    """Raise if one of these is a known habit."""
    for keyword in keywords:
        if cure := advice(f"{keyword}="):
            raise TypeError(f"there is no {keyword}= here{cure}")


def explains_keywords(function: F) -> F:
    """The function, with advice for a keyword that is a known habit."""

    @functools.wraps(function)
    def checked(*args: Any, **kwargs: Any) -> Any:
        if kwargs:
            refuse_keywords(kwargs)
        return function(*args, **kwargs)

    return cast(F, checked)


def no_attribute(module: str, name: str) -> NoReturn:
    raise AttributeError(f"module {module!r} has no attribute {name!r}{advice(name)}")


def _absent(method: str) -> property:
    def explain(_: Any) -> NoReturn:
        raise AttributeError(f"a Tensor has no {method}{advice(method)}")

    return property(explain)


# A base of Tensor. Properties, since a `__getattr__` would slow down every other attribute.
_METHODS = {habit[1:]: _absent(habit) for habit in _BY_HABIT if habit.startswith(".")}
if TYPE_CHECKING:  # an editor is not to offer them
    AbsentMethods = object
else:
    AbsentMethods = type("AbsentMethods", (), {"__slots__": (), **_METHODS})
