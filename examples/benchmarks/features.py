"""Each feature against its natural peer, on inputs that nothing was tuned to."""

import contextlib
import io
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from harness import Row, interleaved, report

import microgradopt as mg
from microgradopt import nn

rng = np.random.default_rng(0)
SIZES, ROWS, BATCH, EPOCHS = [7, 45, 23, 3], 1000, 50, 200
X = rng.normal(size=(ROWS, SIZES[0]))
LABELS, TARGETS = rng.integers(3, size=ROWS), rng.uniform(size=(ROWS, 3))


def versus(label, ours, peer, theirs, per=1):
    our_time, their_time = interleaved(ours, theirs, rounds=3)
    return Row(label, our_time / per, peer, their_time / per)


def training_row(label, optimizer="adam", activation="relu", loss="cross_entropy", **options):
    """Shuffled mini-batches, with all of JAX's epochs inside one compiled call."""
    import jax
    import jax.numpy as jnp
    import optax

    jax.config.update("jax_enable_x64", True)
    dropout, validate = options.get("dropout", 0.0), options.get("validation", False)
    y = LABELS if loss == "cross_entropy" else TARGETS
    rules = {
        "momentum": partial(optax.sgd, momentum=0.9),
        "nesterov": partial(optax.sgd, momentum=0.9, nesterov=True),
    }
    rule = (rules.get(optimizer) or getattr(optax, optimizer))(0.003)
    function = getattr(jax.nn, activation, jnp.sin)
    row_losses = {
        "cross_entropy": optax.softmax_cross_entropy_with_integer_labels,
        "binary_cross_entropy": optax.sigmoid_binary_cross_entropy,
        "mse": optax.squared_error,
        "mae": lambda prediction, target: abs(prediction - target),
        "huber": optax.huber_loss,
    }[loss]

    def objective(weights, h, y, key=None):
        for k, (w, b) in enumerate(zip(weights[:-2:2], weights[1:-2:2])):
            h = function(h @ w + b)
            if dropout:
                h *= jax.random.bernoulli(jax.random.fold_in(key, k), 1 - dropout, h.shape) / (
                    1 - dropout
                )
        return row_losses(h @ weights[-2] + weights[-1], y).mean()

    @jax.jit
    def train(weights, X, y):
        def step(state, batch):
            rows, key = batch
            value, gradients = jax.value_and_grad(objective)(state[0], X[rows], y[rows], key)
            updates, moments = rule.update(gradients, state[1], state[0])
            return (optax.apply_updates(state[0], updates), moments), value

        def epoch(state, key):
            rows = jax.random.permutation(key, ROWS).reshape(-1, BATCH)
            state, values = jax.lax.scan(step, state, (rows, jax.random.split(key, len(rows))))
            return state, (values.mean(), objective(state[0], X[:200], y[:200]) if validate else 0)

        keys = jax.random.split(jax.random.key(0), EPOCHS)
        return jax.lax.scan(epoch, (weights, rule.init(weights)), keys)

    def ours():
        model = nn.MLP(SIZES, activation, dropout, seed=0)
        held_out = (X[:200], y[:200]) if validate else None
        mg.fit(model, X, y, loss, optimizer, 0.003, EPOCHS, BATCH, held_out, warn=False)

    start = [p.data for p in nn.MLP(SIZES, activation, seed=0).parameters()]
    steps = EPOCHS * ROWS // BATCH
    return versus(label, ours, "JAX scan", lambda: jax.block_until_ready(train(start, X, y)), steps)


def training_rows():
    for name in ["sgd", "momentum", "nesterov", "adagrad", "rmsprop", "adadelta", "adam", "adamw"]:
        yield training_row(name, optimizer=name)
    for name in ["leaky_relu", "tanh", "sigmoid", "gelu", "sin"]:
        yield training_row(name, activation=name)
    for name in ["mse", "mae", "huber", "binary_cross_entropy"]:
        yield training_row(name, loss=name)
    yield training_row("dropout", dropout=0.2)
    yield training_row("validation each epoch", validation=True)


def scalar_row():
    from micrograd.engine import Value

    def expression(make):
        a, b = make(0.7), make(-1.3)
        total = a
        for _ in range(40):
            total = (total * b + a).relu() + (a * total) ** 2 * 0.01
        total.backward()

    ours = partial(expression, partial(mg.Tensor, requires_grad=True))
    return versus(
        "a scalar op, forward and backward",
        ours,
        "micrograd",
        partial(expression, Value),
        280,
    )


def transform_rows():
    import jax
    import torch

    def functions(lib, n):
        """(transform's name, function, input's shape), in one library's spelling."""
        rows = lib.arange(3 * n) * 7 % n
        return {
            "jacobian": ("jacobian", lambda x: lib.tanh(x * x.sum()) * x, (n,)),
            "hessian": ("hessian", lambda x: (lib.sin(x[1:] * x[:-1]) ** 2).sum(), (n,)),
            "vmap of grad": ("per-row", lambda x: lib.tanh(x * x[0]).sum(), (n, n)),
            "indexing": ("grad", lambda x: (x[rows, 1::2] ** 2).sum(), (n, n)),
            "einsum": ("grad", lambda x: lib.einsum("ij,jk,lk->il", x, x, x).sum(), (n, n)),
        }

    def transformed(library, jacobian, kind, f):
        if kind == "per-row":
            return library.vmap(library.grad(f))
        return jacobian(f) if kind == "jacobian" else getattr(library, kind)(f)

    for n in (11, 300):
        for name, (kind, f, shape) in functions(np, n).items():
            x = rng.normal(size=shape) / n
            ours = transformed(mg, mg.jacobian, kind, f)
            eager = transformed(torch.func, torch.func.jacrev, kind, functions(torch, n)[name][1])
            yield versus(
                f"{name}, n = {n}", partial(ours, x), "torch.func", partial(eager, torch.tensor(x))
            )
            compiled = jax.jit(
                transformed(jax, jax.jacobian, kind, functions(jax.numpy, n)[name][1])
            )
            on_device = jax.device_put(x)
            yield versus(
                f"{name}, n = {n}, under jit",
                partial(mg.jit(ours), x),
                "jax.jit",
                lambda compiled=compiled, x=on_device: compiled(x).block_until_ready(),
            )


def minimize_rows():
    import autograd
    import scipy.optimize

    def rosenbrock(x):
        return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()

    peer = partial(scipy.optimize.minimize, autograd.value_and_grad(rosenbrock), jac=True)
    for n, method, theirs in [(2, "bfgs", "BFGS"), (60, "bfgs", "BFGS"), (60, "lbfgs", "L-BFGS-B")]:
        x0 = np.resize([-1.2, 1.0], n)
        ours = partial(mg.minimize, rosenbrock, x0, method)
        yield versus(
            f"minimize, {method}, n = {n}",
            ours,
            "SciPy, autograd",
            partial(peer, x0, method=theirs),
        )


def table_rows():
    from sklearn.neural_network import MLPClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    from microgradopt.cli import main

    def command(*words):
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            assert not main([str(word) for word in words])

    warnings.simplefilter("ignore")
    for rows in (500, 20_000):
        with tempfile.TemporaryDirectory() as folder:
            table, model, out = (Path(folder, name) for name in ("table.csv", "m.npz", "out.csv"))
            inputs = rng.normal(size=(rows, 6))
            cells = np.column_stack([inputs, inputs[:, 0] * inputs[:, 1] > 0])
            np.savetxt(table, cells, "%.6g", ",", header="a,b,c,d,e,f,label", comments="")
            peer = make_pipeline(
                StandardScaler(), MLPClassifier(early_stopping=True, random_state=0)
            )
            read = partial(np.loadtxt, table, delimiter=",", skiprows=1)

            def train(peer=peer, read=read):
                cells = read()
                peer.fit(cells[:, :-1], cells[:, -1])

            def predict(peer=peer, read=read, out=out):
                np.savetxt(out, peer.predict_proba(read()[:, :-1]), "%.6g", ",")

            ours = partial(command, "train", table, "--target", "label", "-o", model)
            yield versus(f"`train`, {rows} rows", ours, "scikit-learn", train)
            ours = partial(command, "predict", model, table, "-o", out)
            yield versus(f"`predict`, {rows} rows", ours, "scikit-learn", predict)


def other_rows():
    yield scalar_row()
    yield from transform_rows()
    yield from minimize_rows()
    yield from table_rows()


def main():
    report("`mg.fit` on 7-45-23-3 in batches of 50, a step, by feature", training_rows())
    report("Other features", other_rows())
