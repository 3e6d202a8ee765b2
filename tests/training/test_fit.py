"""`fit` with the first-order rules."""

import gc
import io
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from sklearn import linear_model, metrics

import microgradopt as mg
from microgradopt import datasets, nn, optim
from microgradopt.training import task
from microgradopt.training.batches import Batches

NAMES = ["sgd", "momentum", "nesterov", "adagrad", "rmsprop", "adadelta", "adam", "adamw"]
WAYS = [{"jit": False}, {"backend": "numpy"}, {"backend": "native"}]
X, Y = datasets.moons(50)
pytestmark = pytest.mark.filterwarnings("ignore:the model ends worse")


def net(outputs=2, **options):
    return nn.MLP([2, 8, outputs], seed=0, **options)


def weights(model):
    return np.concatenate([p.data.ravel() for p in model.parameters()])


@pytest.mark.parametrize("name", NAMES)
def test_every_rule_trains_a_toy_net_with_its_defaults(name):
    history = mg.fit(nn.MLP([2, 16, 16, 2], seed=0), *datasets.moons(), optimizer=name.upper())
    assert history.score > 0.97 and len(history.loss) == 100


@pytest.mark.parametrize(
    "options",
    [
        *[{"optimizer": name} for name in NAMES],
        {"batch_size": 1},
        {"batch_size": None, "l2": 0.1},
        {"batch_size": 7, "replacement": True},
        {"lr": optim.CosineDecay(0.1, 5), "validation": 0.2},
        {"loss": partial(nn.cross_entropy, class_weights=np.array([1.0, 3.0]))},
    ],
)
def test_eager_and_compiled_runs_agree(options):
    eager, *compiled = [mg.fit(net(dropout=0.2), X, Y, epochs=3, **options, **way) for way in WAYS]
    for history in compiled:
        assert_allclose(history.loss + history.val_loss, eager.loss + eager.val_loss, 1e-9)
        assert_allclose(weights(history.model), weights(eager.model), 1e-8, 1e-11)


@pytest.mark.parametrize("loss", ["mse", "mae", "huber", "binary_cross_entropy"])
def test_eager_and_compiled_runs_agree_in_float32(loss):
    eager, *compiled = [
        mg.fit(net(1, activation="tanh", dtype=np.float32), X, Y, loss, "sgd", epochs=3, **way)
        for way in WAYS
    ]
    for history in compiled:
        assert_allclose(weights(history.model), weights(eager.model), atol=1e-5, strict=True)


def test_the_full_batch_is_plain_gradient_descent():
    model, by_hand = net(), net()
    history = mg.fit(model, X, Y, optimizer="sgd", lr=0.5, epochs=5, batch_size=None)
    optimizer = optim.SGD(by_hand.parameters(), 0.5)
    losses = [optimizer.step(lambda: nn.cross_entropy(by_hand(X), Y)).item() for _ in range(5)]
    assert_allclose(history.loss, losses)
    assert_allclose(weights(model), weights(by_hand), atol=1e-12)


def test_an_epochs_loss_weighs_a_short_batch_by_its_rows():
    history = mg.fit(net(), X, Y, lr=0, epochs=1, batch_size=49)
    assert_allclose(history.loss, [nn.cross_entropy(net()(X), Y).item()])


def test_a_seed_fixes_the_run():
    first, again, other = (mg.fit(net(), X, Y, epochs=3, seed=seed).loss for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("replacement", [False, True])
def test_resuming_from_snapshots_equals_one_run(way, replacement):
    def start():
        model = net(dropout=0.2)
        return model, optim.Adam(model.parameters(), optim.ExponentialDecay(0.1, 0.9))

    def train(model, optimizer, epochs):
        mg.fit(model, X, Y, optimizer=optimizer, epochs=epochs, replacement=replacement, **way)

    whole, first, second = start(), start(), start()
    train(*whole, 6)
    train(*first, 3)
    for new, old in zip(second, first):
        new.load_state_dict(old.state_dict())
    train(*second, 3)
    assert_array_equal(weights(second[0]), weights(whole[0]))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("way", WAYS)
def test_divergence_names_the_step_and_keeps_the_last_finite_weights(way):
    run = partial(mg.fit, X=X, y=X[:, 0], optimizer="sgd", lr=50, batch_size=None, warn=False)
    run = partial(run, **way)
    model, reference = nn.Linear(2, 1, seed=0), nn.Linear(2, 1, seed=0)
    with pytest.raises(FloatingPointError, match=r"diverged at step \d+") as error:
        run(model, epochs=1000)
    step = int(str(error.value).split()[4].rstrip(":"))
    with np.errstate(all="ignore"):
        run(reference, epochs=step - 1)
    assert step > 10 and np.isfinite(weights(model)).all()
    assert_array_equal(weights(model), weights(reference))


@pytest.mark.parametrize("way", WAYS)
def test_divergence_within_an_epoch_keeps_the_last_finite_step(way):
    def start():
        model = nn.Sequential(nn.Dropout(0.1, seed=0), nn.Linear(2, 1, seed=0))
        return model, optim.Momentum(model.parameters(), 50)

    (model, optimizer), (by_hand, stepper) = start(), start()
    with pytest.raises(FloatingPointError, match="loss is infinite") as error:
        mg.fit(model, X, X[:, 0], optimizer=optimizer, batch_size=1, **way)
    assert f"step {optimizer.steps + 1}:" in str(error.value) and optimizer.steps % len(X)
    for row in Batches(len(X), 1, False, 0).draw(0, 100)[: optimizer.steps]:
        stepper.step(lambda row=row: nn.mse(by_hand(X[[row]]), X[[row], 0]))
    assert_allclose(weights(model), weights(by_hand))
    assert model[0].stream.item() == by_hand[0].stream.item()


def test_divergence_is_named_even_if_it_makes_ones_own_code_fail():
    def loss(p, t):
        assert np.isfinite(p.data).all()
        return nn.mse(p, t)

    with pytest.raises(FloatingPointError, match="diverged at step"):
        mg.fit(nn.Linear(2, 1, seed=0), X, X[:, 0], loss, "sgd", lr=1e6, batch_size=1)


def test_an_interrupted_run_ends_at_a_whole_epoch():
    def loss(logits, labels):
        if optimizer.steps == 5:  # two steps an epoch, so the third epoch is cut in half
            raise KeyboardInterrupt
        return nn.cross_entropy(logits, labels)

    model = net()
    optimizer = optim.Adam(model.parameters(), 0.01)
    with pytest.raises(KeyboardInterrupt) as interrupt:
        mg.fit(model, X, Y, loss, optimizer, callbacks=lambda history: None)
    history = interrupt.value.history
    assert (optimizer.steps, history.epochs, history.stopped) == (4, 2, "interrupted")
    assert_array_equal(weights(model), weights(mg.fit(net(), X, Y, epochs=2, jit=False).model))


def test_a_nan_in_a_loss_of_ones_own_is_traced():
    with pytest.raises(FloatingPointError, match=r"step 1: .*`log`"):
        mg.fit(net(1), X, Y, loss=lambda p, t: np.log(-abs(p)).mean())


@pytest.mark.parametrize("way", WAYS)
def test_early_stopping_restores_the_best_weights(way):
    train, held_out = datasets.moons(20, 0.4), datasets.moons(100, 0.4, seed=1)
    model = net()
    history = mg.fit(model, *train, lr=0.1, epochs=500, validation=held_out, patience=5, **way)
    assert history.stopped == "patience"
    assert history.best_epoch == np.argmin(history.val_loss) == history.epochs - 6
    best = history.val_loss[history.best_epoch], history.val_score[history.best_epoch]
    assert_allclose(mg.evaluate(model, *held_out), best)


def test_validation_rows_are_never_trained_on():
    seen = {True: set(), False: set()}

    class Spy(nn.Linear):
        def forward(self, x):
            if armed:
                seen[self.training] |= set(np.asarray(x)[:, 0])
            return super().forward(x)

    def watch(history):
        nonlocal armed
        armed = history.epochs == 1  # the second epoch alone

    armed = False
    mg.fit(Spy(2, 2), X, Y, epochs=2, validation=0.2, callbacks=watch)
    assert (len(seen[True]), len(seen[False])) == (40, 10)
    assert seen[True].isdisjoint(seen[False])


def test_scores_match_scikit_learn(monkeypatch):
    monkeypatch.setattr(task, "ROWS_AT_ONCE", 16)
    for outputs, decide in [(2, lambda z: z.argmax(1)), (1, lambda z: z[:, 0] > 0)]:
        history = mg.fit(net(outputs, dropout=0.5), X, Y, epochs=3)
        expected = metrics.accuracy_score(Y, decide(history.model(X).data))
        assert (history.metric, history.score) == ("accuracy", expected)
    history = mg.fit(net(), X, X**2, epochs=3)
    expected = metrics.r2_score(X**2, history.model(X).data, multioutput="variance_weighted")
    assert (history.metric, history.score) == ("r2", pytest.approx(expected))


def test_l2_reaches_ridge_regression_and_spares_the_bias():
    model, y = nn.Linear(2, 1, seed=0), 5 + X @ [1, -2]
    mg.fit(model, X, y, "mse", "momentum", 0.1, epochs=600, batch_size=None, l2=0.5)
    ridge = linear_model.Ridge(alpha=0.5 / 2 * len(X)).fit(X, y)
    assert_allclose(weights(model), [*ridge.coef_, ridge.intercept_], 1e-8)


@pytest.mark.parametrize("way", WAYS)
def test_callbacks_can_set_the_rate_and_stop_the_run(way):
    seen = []

    def freeze(history):
        history.optimizer.lr = 0
        seen.append(weights(history.model))

    history = mg.fit(net(), X, Y, callbacks=[freeze, lambda h: h.epochs == 3], **way)
    assert (history.epochs, history.stopped) == (3, "callback")
    assert_array_equal(seen[0], seen[2])


@pytest.mark.parametrize(
    ("terminal", "progress", "shown"),
    [(True, None, True), (False, None, False), (True, False, False), (False, True, True)],
)
def test_the_bar_shows_on_a_terminal(terminal, progress, shown, monkeypatch):
    screen = io.StringIO()
    screen.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", screen)
    mg.fit(net(), X, Y, epochs=3, progress=progress, jit=False)
    text = screen.getvalue()
    assert ("3/3" in text and "loss=" in text) if shown else text == ""


def test_a_module_of_ones_own_runs_eagerly():
    class Lookup(nn.Module):
        def __init__(self):
            self.table = mg.Tensor(np.zeros((3, 2)), requires_grad=True)
            self.calls = 0

        def forward(self, ids):
            self.calls += self.training
            return self.table[ids] if ids.max() > 0 else 2 * self.table[ids]

    model, ids = Lookup(), np.arange(30) % 3
    assert mg.fit(model, ids, ids % 2, epochs=10, batch_size=10).score == 1
    assert model.calls == 30


def test_a_loss_of_ones_own_with_two_outputs_for_a_number():
    def gaussian(out, y):
        return np.mean((out[:, 0] - y) ** 2 * np.exp(-out[:, 1]) + out[:, 1])

    eager, compiled = (mg.fit(net(), X, X[:, 0], gaussian, epochs=5, jit=j) for j in (None, True))
    assert eager.metric != "accuracy" and eager.loss[-1] < eager.loss[0]
    assert_allclose(compiled.loss, eager.loss)


def test_an_optimizer_of_ones_own():
    class Plain(optim.FirstOrder):
        def update(self, x, g, *, lr, t):
            return x - lr * g

    expected = mg.fit(net(), X, Y, optimizer="sgd", lr=0.1, epochs=3).loss
    for jit in (None, True):
        model = net()
        optimizer = Plain(model.parameters(), 0.1)
        assert_allclose(mg.fit(model, X, Y, optimizer=optimizer, epochs=3, jit=jit).loss, expected)


def test_parameters_left_out_of_the_optimizer_stay():
    model = net()
    mg.fit(model, X, Y, optimizer=optim.SGD(model[-1].parameters()), epochs=2)
    assert_array_equal(weights(model[0]), weights(net()[0]))
    assert not np.array_equal(weights(model[-1]), weights(net()[-1]))


def spoil(array, value):
    array = array.astype(type(value))
    array[-1] = value
    return array


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"X": spoil(X, np.nan)}, "X has a NaN.* row 49"),
        ({"X": spoil(X, np.inf)}, "X has a NaN or an infinity"),
        ({"X": np.ma.masked_greater(X, 1)}, "masked"),
        ({"y": spoil(Y, np.nan)}, "y has a NaN"),
        ({"y": spoil(Y, -1)}, "labels"),
        ({"y": spoil(Y, 2)}, "labels"),
        ({"y": Y.astype(str)}, "np.unique"),
        ({"y": Y[1:]}, "50 rows but y has 49"),
        ({"X": X[:0], "y": Y[:0]}, "no rows"),
        ({"validation": (X, spoil(Y, 2))}, "labels"),
        ({"y": spoil(Y, 2), "validation": 0.98}, "labels"),
        ({"y": np.c_[Y, Y, Y]}, r"\(50, 2\) but the target \(50, 3\)"),
        ({"validation": 1.5}, "validation"),
        ({"validation": np.arange(5), "patience": 3}, "validation"),
        ({"loss": "hinge"}, "unknown loss"),
        ({"optimizer": "eve"}, "unknown method"),
        ({"batch_size": 0}, "batch_size"),
        ({"lr": np.nan}, "lr"),
    ],
)
def test_bad_input_is_refused_before_any_step(change, cause):
    model = net()
    with pytest.raises(ValueError, match=cause):
        mg.fit(model, **{"X": X, "y": Y} | change)
    assert_equal(model.state_dict(), net().state_dict())


def test_the_callers_data_is_left_alone():
    rows, labels = np.asfortranarray(X), Y.copy()
    rows.flags.writeable = labels.flags.writeable = False
    assert mg.fit(net(), rows, labels, epochs=2).loss == mg.fit(net(), X, Y, epochs=2).loss


def test_ten_thousand_steps_leave_memory_flat_without_the_cycle_collector():
    model = nn.Linear(2, 1, seed=0)
    optimizer = optim.SGD(model.parameters())

    def blocks_after(steps):
        for _ in range(steps):
            optimizer.zero_grad()
            nn.mse(model(X), Y).backward()
            optimizer.step()
        return sys.getallocatedblocks()

    gc.disable()
    try:
        warm = blocks_after(3000)  # Python's free lists fill up first
        assert blocks_after(10_000) - warm < 1000
    finally:
        gc.enable()


@pytest.mark.parametrize("way", WAYS)
def test_fit_keeps_nothing_for_each_step(way):
    sizes = []
    gc.disable()
    tracemalloc.start()
    try:
        watch = [lambda history: sizes.append(tracemalloc.get_traced_memory()[0])]
        mg.fit(
            nn.Linear(2, 200), np.tile(X, (4, 1)), np.tile(Y, 4), epochs=20, callbacks=watch, **way
        )
    finally:
        tracemalloc.stop()
        gc.enable()
    assert sizes[-1] - sizes[4] < 250_000  # one step's logits alone are 51,200 bytes


def test_fit_needs_no_extra():
    script = """
import sys
sys.modules.update(dict.fromkeys(["llvmlite", "tqdm", "matplotlib", "pygraphviz", "duckdb"]))
import microgradopt as mg
assert mg.fit(mg.nn.MLP([2, 8, 2], "tanh", seed=0), *mg.datasets.xor(), epochs=300).score == 1
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("options", [*WAYS, {"optimizer": "lbfgs"}])
def test_ctrl_c_keeps_the_best_weights_and_the_history(options):
    def interrupt(history):
        if history.epochs > history.best_epoch + 4:
            raise KeyboardInterrupt

    model, held_out = net(), (X[:20], 1 - Y[:20])
    with pytest.raises(KeyboardInterrupt) as caught:
        mg.fit(model, X, Y, validation=held_out, patience=50, callbacks=interrupt, **options)
    history = caught.value.history
    assert history.stopped == "interrupted" and not model.training
    assert mg.evaluate(model, *held_out).loss == pytest.approx(min(history.val_loss))


def test_ctrl_c_inside_a_solver_keeps_the_epochs_before_it():
    def loss(logits, labels):
        if solver.steps == 3:
            raise KeyboardInterrupt
        return nn.cross_entropy(logits, labels)

    model = net()
    solver = mg.second_order.BFGS(model.parameters())
    with pytest.raises(KeyboardInterrupt) as caught:
        mg.fit(model, X, Y, loss, solver)
    assert caught.value.history.epochs == 3


def test_a_callback_that_evaluates_does_not_turn_dropout_off():
    watched = mg.fit(net(dropout=0.5), X, Y, epochs=3, callbacks=lambda h: h.model.eval())
    assert watched.loss == mg.fit(net(dropout=0.5), X, Y, epochs=3).loss


@pytest.mark.parametrize("way", WAYS)
def test_fits_in_several_threads_equal_fits_in_one(way):
    def run(seed):
        model = nn.MLP([2, 8, 2], dropout=0.2, seed=seed)
        return mg.fit(model, X, Y, epochs=20, validation=0.2, seed=seed, **way).val_loss

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(run, range(8))) == list(map(run, range(8)))
