"""Whatever changes between two calls, a jitted function gives the eager result or an error."""

import collections
import copy
import functools
import gc
import os
import pickle
import signal
import subprocess
import sys
import threading
import types
import weakref
from dataclasses import dataclass

import numpy as np
import pytest

import microgradopt as mg
from microgradopt import nn, optim
from microgradopt.compiler.staged import staged

X, LABELS = mg.datasets.moons(24)
SCALE = 2.0


@pytest.fixture(params=["numpy", "native"])
def jit(request):
    return lambda f: mg.jit(f, backend=request.param)


class Trainer:
    def __init__(self, wrap=lambda f: f, dropout=0.0, lr=0.01):
        self.model = nn.MLP([2, 5, 2], "tanh", dropout, seed=0)
        self.opt = optim.Adam(self.model.parameters(), lr=lr)
        self.step = wrap(lambda X, y: self.opt.step(lambda: nn.cross_entropy(self.model(X), y)))


def assert_same_weights(a, b):
    for name, value in a.state_dict().items():
        np.testing.assert_allclose(value, b.state_dict()[name], rtol=1e-9, atol=1e-12)


CHANGES = {
    "lr": lambda t: setattr(t.opt, "lr", 0.3),
    "a schedule": lambda t: setattr(t.opt, "lr", lambda step: 0.1 if step < 4 else 0.001),
    "betas": lambda t: setattr(t.opt, "betas", (0.5, 0.9)),
    "loaded weights": lambda t: t.model.load_state_dict(
        nn.MLP([2, 5, 2], dropout=0.5, seed=9).state_dict()
    ),
    "rebound data": lambda t: setattr(t.model[0].weight, "data", np.ones((5, 2)).T),
    "data in place": lambda t: t.model[0].weight.data.fill(0.3),
    "another dtype": lambda t: setattr(t.model[0].bias, "data", np.ones(5, np.float32)),
    "frozen": lambda t: setattr(t.model[0].weight, "requires_grad", False),
    "eval": lambda t: t.model.eval(),
    "an attribute": lambda t: setattr(t.model[2], "p", 0.1),
    "a layer swapped": lambda t: t.model.layers.__setitem__(1, nn.ReLU()),
    "a layer added": lambda t: t.model.layers.append(nn.Tanh()),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_between_calls(jit, change):
    eager, compiled = Trainer(dropout=0.5), Trainer(jit, dropout=0.5)
    for call in range(6):
        if call == 3:
            CHANGES[change](eager), CHANGES[change](compiled)
        loss = compiled.step(X, LABELS)
        assert isinstance(loss, mg.Tensor) and not loss.requires_grad
        assert loss.item() == pytest.approx(eager.step(X, LABELS).item(), rel=1e-6)
    if change != "another dtype":
        assert_same_weights(eager.model, compiled.model)


def test_a_shorter_batch_and_another_dtype(jit):
    eager, compiled = Trainer(), Trainer(jit)
    for inputs in [X, X[:5], X.astype(np.float32), mg.Tensor(X), X[:1], X] * 2:
        labels = LABELS[: len(inputs)]
        assert compiled.step(inputs, labels).item() == pytest.approx(
            eager.step(inputs, labels).item()
        )


def test_new_numbers_do_not_record_again(jit, capsys):
    def f(x, a, n):
        print("recording")
        return x * a + n

    compiled, x = jit(f), np.ones(3, np.float32)
    for k in range(6):
        np.testing.assert_array_equal(compiled(x, k / 2, n=k), x * (k / 2) + k, strict=True)
        assert bool(capsys.readouterr().out) == (k < 2)


def test_a_new_rate_does_not_record_again(jit):
    trainer = Trainer(jit)
    trainer.step(X, LABELS)
    program = trainer.step.program
    for rate in (0.1, 0.2):
        trainer.opt.lr = rate
        trainer.step(X, LABELS)
    assert trainer.step.program is program


def scaled(x):
    return x * SCALE


def test_rebound_cells_globals_and_settings(jit, monkeypatch):
    @dataclass(slots=True)
    class Slotted:
        term: float

    offset, options, slotted = 1.0, {"power": 2}, Slotted(0.0)
    config = types.SimpleNamespace(sign=1)

    def f(x):
        return config.sign * (scaled(x) + offset) ** options["power"] + slotted.term

    compiled, x = jit(f), np.arange(3.0)

    def check():
        for _ in range(3):
            np.testing.assert_allclose(compiled(x), f(x))

    check()
    offset = 5.0
    check()
    monkeypatch.setitem(globals(), "SCALE", -3.0)
    check()
    options["power"] = 3
    check()
    config.sign = -1
    check()
    slotted.term = 7.0
    check()


class Experiment:
    power = 2

    def __init__(self):
        self.scale, self.log, self.calls = 3.0, [], 0

    @property
    def factor(self):
        return self.scale * SCALE

    def f(self, x):
        return (self.factor * x.sum()) ** self.power


def test_only_what_the_code_names_is_watched(jit, monkeypatch):
    experiment, x = Experiment(), np.ones(2)
    compiled = jit(experiment.f)
    compiled(x)
    program = compiled.program
    for k in range(4):
        monkeypatch.setitem(globals(), "sum", k)  # a global with the name of a method
        experiment.calls += 1
        experiment.log.append(compiled(x))
    assert compiled.program is program

    for owner, name, value in [
        (experiment, "scale", 5),
        (Experiment, "power", 3),
        (experiment, "power", 1),
    ]:
        monkeypatch.setattr(owner, name, value)
        assert compiled(x) == compiled(x) == experiment.f(x)


class Logging(nn.Module):
    created = 0

    def __init__(self):
        self.layer, self.gain = nn.Linear(2, 2, seed=0), 1.0
        self.opt = optim.SGD(self.parameters())
        self.step, self.log = 0, []

    def forward(self, x):
        return self.gain * self.layer(x)

    def descend(self, X, y):
        return self.opt.step(lambda: nn.cross_entropy(self(X), y))

    def note(self, loss):
        self.step += 1
        self.log.append(loss)
        Logging.created += 1
        self.layer.last_loss = self.opt.last_loss = loss


def test_a_log_or_counter_in_a_model_does_not_record_again(jit):
    model, twin = Logging(), Logging()
    compiled, programs = jit(model.descend), []
    for call in range(9):
        if call == 6:
            model.gain = twin.gain = 3.0
        model.note(compiled(X, LABELS))
        assert model.log[-1].item() == pytest.approx(twin.descend(X, LABELS).item())
        programs.append(compiled.program)
    assert len(set(map(id, programs[1:]))) == 2


class Options(dict):
    extra = 0.0

    def total(self):
        return self["term"] + self.extra


def test_less_usual_places_are_watched(jit, monkeypatch):
    settings = types.ModuleType("settings_of_a_test")
    settings.term = 0.0
    monkeypatch.setitem(sys.modules, settings.__name__, settings)
    chosen, options, renamed = {"a"}, Options(term=1.0), collections.OrderedDict(a=1.0)
    wrapped, holder, term = collections.UserDict(term=1.0), Experiment(), 0.0

    @functools.wraps(mg.relu)
    def disguised(x):
        return x * SCALE

    def f(x):
        import settings_of_a_test

        terms = ["b" in chosen, options.total(), renamed.get("b", 0), wrapped["term"], f.term]
        return disguised(x) + sum(terms) + settings_of_a_test.term + getattr(holder, "new", term)

    f.term = 0.0
    compiled, x = jit(f), np.ones(2)
    for change in [
        lambda: None,
        lambda: (chosen.clear(), chosen.add("b")),
        lambda: setattr(options, "extra", 2.0),
        lambda: renamed.update(b=renamed.pop("a")),
        lambda: wrapped.update(term=5.0),
        lambda: setattr(f, "term", 7.0),
        lambda: setattr(settings, "term", 11.0),
        lambda: setattr(holder, "new", 13.0),
        lambda: monkeypatch.setitem(globals(), "SCALE", 17.0),
    ]:
        change()
        for _ in range(3):
            np.testing.assert_array_equal(compiled(x), f(x))


def test_equal_arguments_of_other_kinds_do_not_record_again(jit):
    compiled, experiment = jit(lambda f, x, part: f(x[part])), Experiment()
    programs = []
    for _ in range(3):
        assert compiled(experiment.f, np.ones(4), slice(1, 3)) == 144
        programs.append(compiled.program)
    assert programs[0] is programs[2]
    assert compiled(experiment.f, np.ones(4), slice(1, 2)) == 36


def test_a_view_of_a_closed_over_view_is_read_at_each_call(jit):
    data = np.arange(6.0).reshape(2, 3)
    compiled = jit(lambda x: x @ data.T)
    for _ in range(4):
        data += 1
        np.testing.assert_array_equal(compiled(np.ones(3)), data.sum(1))


def test_numbers_taken_from_a_small_closed_over_array(jit):
    scales = np.ones(2)
    compiled = jit(lambda x: x * scales[0] + scales.sum())
    for k in (1, 1, 1, 2, 3):
        scales[0] = k
        assert compiled(1.0) == 2 * k + 1


def test_a_counter_in_an_array_is_an_error(jit):
    count = np.zeros(1)

    def f(x):
        count[0] += 1
        return x * count

    with pytest.raises(mg.RecordingError, match="changes the array `count`"):
        jit(f)(np.ones(1))


def test_memory_changed_under_another_name(jit):
    w = mg.Tensor([1.0, 2.0])
    first = w.data[:1]

    def f():
        w.assign(w + 1)
        return w * first

    compiled = jit(f)
    for k in (2, 3, 4):
        np.testing.assert_array_equal(compiled().data, [k * k, k * (k + 1)])


def test_what_cannot_be_passed_or_returned(jit):
    with pytest.raises(mg.RecordingError, match="return a new SimpleNamespace"):
        jit(lambda x: types.SimpleNamespace(y=2 * x))(X)
    with pytest.raises(TypeError, match="masked array"):
        jit(np.sum)(np.ma.array([1.0, 2.0], mask=[False, True]))
    model = nn.Tanh()
    assert jit(lambda x: (model, mg.Tensor, x))(1.0) == (model, mg.Tensor, 1.0)


@pytest.mark.parametrize(
    ("f", "usual", "unusual"),
    [
        (lambda n: n * n, 3, 2**40),
        (lambda n: n + n, 3, 2**62),
        (lambda n: 2**n, 3, -1),
        (lambda n: np.ones(1, np.uint8) + n, 3, 300),
    ],
)
def test_python_integers_never_wrap_round(jit, f, usual, unusual):
    compiled = jit(f)
    for _ in range(3):
        assert compiled(usual) == f(usual)
    try:
        got = compiled(unusual)
    except (OverflowError, TypeError):
        return
    assert got == f(unusual)


@pytest.mark.parametrize("name", ["slice", "Ellipsis", "ValueError", "np", "if", "é", "a" * 200, 5])
def test_any_name_can_be_printed(name):
    w = mg.Tensor(np.arange(6.0).reshape(2, 3), requires_grad=True, name=name)

    def f(labels):
        return mg.gradients(nn.cross_entropy(w[..., 1:], labels), [w])[0].data

    compiled = mg.jit(f, backend="numpy")
    for _ in range(3):
        np.testing.assert_allclose(compiled(np.array([0, 1])), f(np.array([0, 1])))
    with pytest.raises(ValueError, match="labels"):
        compiled(np.array([0, 2]))


@mg.jit
def decorated(x):
    return 2 * x


def test_pickling():
    for f in (decorated, mg.jit(scaled), mg.jit(nn.Tanh())):
        expected = f(X)
        np.testing.assert_array_equal(pickle.loads(pickle.dumps(f))(X), expected)


def test_a_closed_over_array_is_read_at_each_call(jit):
    data, labels, model = X.copy(), LABELS.copy(), nn.MLP([2, 3, 2], seed=0)

    def f():
        loss = nn.cross_entropy(model(data[:10]), labels[:10])
        return mg.gradients(loss, model.parameters())[0]

    compiled = jit(f)
    for _ in range(4):
        data += 1
        labels[:] = 1 - labels
        np.testing.assert_allclose(compiled().data, f().data)


def test_dropout_draws_the_eager_masks(jit):
    layer, twin, ones = nn.Dropout(0.5, seed=0), nn.Dropout(0.5, seed=0), np.ones((7, 9))
    compiled = jit(layer)
    masks = [np.asarray(compiled(ones)) for _ in range(4)]
    assert len({mask.tobytes() for mask in masks}) == 4
    np.testing.assert_array_equal(masks, [twin(ones) for _ in range(4)])


@pytest.mark.parametrize(
    "f",
    [
        lambda x: x if x.sum() > 0 else -x,
        lambda x: x[0].item(),
        lambda x: float(x[0]),
        lambda x: x[x > 0],
        lambda x: np.sort(x),
        lambda x: np.arange(3.0)[np.argmax(x)],
    ],
)
def test_python_may_not_look_at_values(jit, f):
    with pytest.raises(
        (mg.RecordingError, IndexError), match=r"records the function|only integers"
    ):
        jit(f)(np.ones(3))


def test_hidden_change_is_an_error_by_the_second_call(jit):
    count, total = 0, mg.Tensor(0.0)

    def counting(x):
        nonlocal count
        count += 1
        return x + count

    def rebinding(x):
        nonlocal total
        total = total + x.sum()
        return total

    rng = np.random.default_rng(0)
    drawing = [
        lambda x: x + np.random.normal(size=3),
        lambda x: -x if np.random.rand() < 1e-9 else x,
        lambda x: -x if rng.random() < 1e-9 else x,
    ]
    for f in (counting, rebinding, *drawing):
        compiled = jit(f)
        with pytest.raises(mg.RecordingError, match="the function changes"):
            compiled(np.ones(3)), compiled(np.ones(3))


def test_results_and_arguments_are_never_overwritten(jit):
    w = mg.Tensor(np.ones(3), requires_grad=True)

    def f(x):
        before = w.data * 1
        w.data = w.data + x
        return x, x[::-1], before, w.data, np.zeros(3)

    compiled, x = jit(f), np.arange(3.0)
    kept = compiled(x)
    copies = [y.copy() for y in kept]
    for y in compiled(x + 1):
        y[:] = 99
    assert not compiled(x)[-1].any()
    np.testing.assert_array_equal(kept, copies)
    np.testing.assert_array_equal(x, [0, 1, 2])
    np.testing.assert_array_equal(w.data, [2, 5, 8])


def test_data_is_rebound_or_updated_in_place_as_in_eager_code(jit):
    rebound, updated, aliased = (mg.Tensor(np.zeros(3), requires_grad=True) for _ in range(3))

    def step():
        rebound.data = rebound.data + 1
        updated.data += 1
        array = aliased.data
        array += 1

    compiled, kept = jit(step), []
    for _ in range(4):
        kept.append([x.data for x in (rebound, updated, aliased)])
        compiled()
    np.testing.assert_array_equal(np.array(kept)[:, :, 0], [[k, 4, 4] for k in range(4)])


@pytest.mark.parametrize("transform", [mg.jacobian, mg.hessian, mg.vmap])
def test_batched_transforms_return_arrays(jit, transform):
    f = transform(lambda x: np.sum(x**3))
    np.testing.assert_array_equal(jit(f)(np.ones(2)), f(np.ones(2)))
    assert type(jit(f)(np.ones(2))) is np.ndarray


def test_any_memory_layout(jit):
    def f(a, b):
        return a @ b + a.T

    compiled, base = jit(f), np.arange(64.0).reshape(8, 8)
    square, frozen = base[:4, :4].copy(), np.broadcast_to(np.arange(4.0), (4, 4))
    for a in [square, base[::2, ::-2], np.asfortranarray(square), frozen]:
        np.testing.assert_array_equal(compiled(a, a), f(a, a))
        np.testing.assert_array_equal(compiled(a, square), f(a, square))


@pytest.mark.parametrize("pick", [lambda x, i: x[i], lambda x, i: x[:, i], lambda x, i: x[i, i]])
def test_an_index_out_of_range(jit, pick):
    compiled, x = jit(pick), np.arange(9.0).reshape(3, 3)
    for _ in range(3):
        np.testing.assert_array_equal(compiled(x, np.array([-3, 2])), pick(x, [-3, 2]))
    for wrong in (3, -4, 2**62, -(2**63)):
        with pytest.raises(IndexError):
            compiled(x, np.array([0, wrong]))


def test_a_failed_check_changes_nothing(jit):
    trainer = Trainer(jit, dropout=0.0)
    for _ in range(3):
        trainer.step(X, LABELS)
    before = copy.deepcopy(trainer.model)
    with pytest.raises(ValueError, match="labels"):
        trainer.step(X, LABELS + 1)
    with pytest.raises(FloatingPointError, match="NaN"):
        trainer.step(X * np.nan, LABELS)
    assert_same_weights(before, trainer.model)
    assert trainer.opt.steps == 3


@pytest.mark.filterwarnings("ignore:overflow")
def test_a_step_that_would_overflow_is_not_taken(jit):
    w = mg.Tensor([1.0, 2.0], requires_grad=True)
    sgd = optim.SGD([w], lr=1e10)
    step = jit(lambda scale: sgd.step(lambda: (w * scale).sum()))
    for _ in range(3):
        step(0.0)
    with pytest.raises(FloatingPointError, match="diverged at step 4"):
        step(1e300)
    np.testing.assert_array_equal(w.data, [1, 2])


def test_eager_steps_both_back_ends_and_copies_share_one_state():
    eager, mixed = Trainer(), Trainer()
    for _ in range(2):
        steps = [mixed.step, mg.jit(mixed.step, "numpy"), mg.jit(mixed.step, "native")]
        for step in steps * 3:
            eager.step(X, LABELS), step(X, LABELS)
        assert_same_weights(eager.opt, mixed.opt)
        mixed.model, mixed.opt = copy.deepcopy((mixed.model, mixed.opt))
    assert_same_weights(eager.model, mixed.model)


def test_a_rule_that_is_not_elementwise_sees_each_parameter_alone(jit):
    class Normalised(optim.SGD):
        def update(self, x, g, *, lr, t):
            return (x - lr * g / np.linalg.norm(g),)

    a, b = mg.Tensor([3.0, 4.0], requires_grad=True), mg.Tensor([5.0], requires_grad=True)
    opt = Normalised([a, b], lr=1)
    opt.step(lambda: (a * a).sum() + (b * b).sum())
    jit(lambda: opt.step(lambda: (a * a).sum() + (b * b).sum()))()
    np.testing.assert_allclose([*a.data, *b.data], [1.8, 2.4, 3])


@pytest.mark.filterwarnings("ignore:invalid value")
def test_a_nan_is_traced_to_its_op(jit):
    slope = jit(mg.grad(lambda x: np.where(x > 0, np.sqrt(x), 2 * x).sum()))
    for _ in range(3):
        slope(np.array([1.0, 4.0]))
    with pytest.raises(FloatingPointError, match="sqrt"):
        slope(np.array([-1.0, 4.0]))


def test_backward_and_grad_inside(jit):
    def make():
        model = nn.MLP([2, 4, 2], seed=0)

        def accumulate(X, y):
            nn.cross_entropy(model(X), y).backward()

        def descend(rate):
            for p in model.parameters():
                p.data -= rate * p.grad
            model.zero_grad()

        return model, accumulate, descend

    (eager, *plain), (compiled, *jitted) = make(), make()
    for accumulate, descend in (plain, map(jit, jitted)):
        for rate in (0.1, 0.2, 0.3):
            for _ in range(3):
                accumulate(X, LABELS)
            descend(rate)
    assert compiled[0].weight.grad is None
    assert_same_weights(eager, compiled)


def test_results_are_of_the_eager_kinds(jit):
    w = mg.Tensor([1.0, 2.0], requires_grad=True)

    def f(x, a, flag):
        return {"array": x * a, "scalar": x.sum(), "tensor": w * x, "number": a * 2, "as is": flag}

    got, expected = jit(f)(np.ones(2), 1.5, "yes"), f(np.ones(2), 1.5, "yes")
    assert {k: type(y) for k, y in got.items()} == {k: type(y) for k, y in expected.items()}
    assert got["number"] == 3 and not got["tensor"].requires_grad


def test_it_nests_with_the_transforms(jit):
    def f(x):
        return np.sum(np.sin(x) * x[0])

    x, xs = np.array([0.3, 1.0, -2.0]), np.arange(6.0).reshape(2, 3)
    np.testing.assert_allclose(mg.grad(jit(f))(x), mg.grad(f)(x))
    np.testing.assert_allclose(jit(mg.hessian(jit(f)))(x), mg.hessian(f)(x))
    np.testing.assert_allclose(jit(mg.vmap(mg.grad(f)))(xs), [mg.grad(f)(row) for row in xs])


def test_an_op_of_the_users_own(jit):
    cube = mg.Op(
        "cube", lambda x, by: by * np.float_power(x, 3), lambda g, out, x, by: g * 3 * by * x**2
    )
    compiled = jit(mg.value_and_grad(lambda x: cube(x + 1, by=2.0).sum()))
    for a in (0.0, 1.0, 2.0):
        value, slope = compiled(np.array([a]))
        assert (value, slope[0]) == (2 * (a + 1) ** 3, 6 * (a + 1) ** 2)


def test_the_source_runs_and_has_no_dead_or_repeated_work():
    def f(x, w):
        np.exp(x)
        return mg.grad(lambda w: np.sum(np.tanh(x @ w) * np.tanh(x @ w) * x[:, :1]))(w)

    compiled, w = mg.jit(f, backend="numpy"), np.ones((2, 1))
    compiled(X, w)
    assert compiled.source.count("np.tanh") == 1 and "np.exp" not in compiled.source
    namespace = {}
    exec(compiled.source, namespace)
    np.testing.assert_allclose(namespace["f"](X, w)[0], f(X, w))


def test_staged_does_the_first_stage_once():
    calls = []
    counted = mg.Op("counted", lambda x: calls.append(1) or x * 1, lambda g, out, x: g)

    def f(x):
        return np.sum(np.tanh(counted(x).reshape(2, 2) @ x[:2]) ** 2)

    a, b, v = np.random.default_rng(0).normal(size=(3, 4))
    expected = mg.hessian(f)(a) @ v, mg.hessian(f)(b) @ v
    for backend in ("numpy", "native"):
        hessian_at = staged(lambda x, v: mg.hvp(f, x, v), backend)
        at_a, at_b = hessian_at(a), hessian_at(b)
        calls.clear()
        np.testing.assert_allclose([at_a(v), at_b(v), at_a(v)], [*expected, expected[0]])
        assert not calls


def test_threads_may_share_a_function(jit):
    compiled, wrong = jit(lambda x: (x @ x).sum()), []

    def work(k):
        wrong.extend(k for _ in range(200) if compiled(np.full((30, 30), k)) != k * k * 27000)

    threads = [threading.Thread(target=work, args=(float(k),)) for k in range(3)]
    [thread.start() for thread in threads], [thread.join() for thread in threads]
    assert not wrong


def test_a_compiled_fit_leaves_no_cycles():
    gc.collect(), gc.disable()
    try:
        model = nn.MLP([2, 4, 2], seed=0)
        mg.fit(model, X, LABELS, epochs=3, validation=0.2)
        weights = weakref.ref(model[0].weight.data)
        del model
        assert weights() is None
    finally:
        gc.enable()


LONG_FIT = """
import numpy as np, microgradopt as mg
X, y = mg.datasets.moons(400_000)
model = mg.nn.MLP([2, 200, 200, 2], seed=0)
mg.fit(model, X[:9], y[:9], epochs=1, batch_size=1)
print(flush=True)
try:
    mg.fit(model, X, y, epochs=1000, batch_size=1)
except KeyboardInterrupt:
    print(all(np.isfinite(p.data).all() for p in model.parameters()))
"""


@pytest.mark.skipif(os.name != "posix", reason="sends SIGINT")
def test_ctrl_c_stops_a_long_native_loop():
    with subprocess.Popen(
        [sys.executable, "-c", LONG_FIT],
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:
        try:
            process.stdout.readline()
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(1)
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=10)[0] == "True\n"  # one epoch takes far longer
        finally:
            process.kill()


def test_without_llvmlite():
    program = """
import sys; sys.modules["llvmlite"] = None
import microgradopt as mg
assert mg.fit(mg.nn.MLP([2, 16, 2], seed=0), *mg.datasets.moons()).score > 0.95
mg.jit(abs, backend="native")
"""
    errors = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr
    assert errors.splitlines()[-1].startswith("ImportError: the native back end needs llvmlite")
