"""The first-order rules: published values, what each is for, schedules, clipping and decay."""

import copy
import pickle
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

import microgradopt as mg
from microgradopt import datasets, nn, optim
from microgradopt.optim import rules

ALL = [
    optim.SGD, optim.Momentum, optim.Nesterov, optim.AdaGrad, optim.RMSprop, optim.AdaDelta,
    optim.Adam, optim.AdamW,
]  # fmt: skip


def bowl(x):
    return 0.1 * x[0] ** 2 + 2 * x[1] ** 2


def path(make, f=bowl, start=(-5.0, -2.0), steps=20):
    x = mg.Tensor(start, requires_grad=True)
    optimizer, points = make([x]), [x.data.copy()]
    for _ in range(steps):
        optimizer.step(lambda: f(x))
        points.append(x.data.copy())
    return np.array(points)


# Zhang, Lipton, Li and Smola, Dive into Deep Learning 1.0.3.
@pytest.mark.parametrize(
    ("make", "published"),
    [
        (partial(optim.SGD, lr=0.4), [-0.943467, -0.000073]),
        (partial(optim.Momentum, lr=0.6, momentum=0.5), [0.007188, 0.002553]),
        (partial(optim.AdaGrad, lr=0.4, eps=1e-6), [-2.382563, -0.158591]),
        (partial(optim.RMSprop, lr=0.4, rho=0.9, eps=1e-6), [-0.010599, 0.000000]),
    ],
)
def test_published_values(make, published):
    assert_allclose(path(make)[-1], published, rtol=0, atol=5e-7)


@pytest.mark.parametrize(
    "make",
    [
        partial(optim.SGD, lr=0.05),
        partial(optim.Momentum, lr=0.02, momentum=0.5),
        partial(optim.AdaGrad, lr=0.1, eps=1e-6),
        partial(optim.RMSprop, lr=0.01, rho=0.9, eps=1e-6),
        partial(optim.AdaDelta, rho=0.9, eps=1e-5),
        partial(optim.Adam, lr=0.01, eps=1e-6),
    ],
)
def test_published_runs_on_the_airfoil_table(make, shared_data):
    table = np.loadtxt(shared_data / "tables" / "airfoil_self_noise.dat")
    table = ((table - table.mean(0)) / table.std(0))[:1500]
    X, y = table[:, :-1], table[:, -1]

    def half_mse(prediction, target):
        return nn.mse(prediction, target) / 2

    losses = []
    for seed in range(9):
        model = nn.Linear(5, 1, gain=0.01 * 5**0.5, seed=seed)  # the book starts at N(0, 0.01²)
        options = {"epochs": 2, "batch_size": 10, "seed": seed, "jit": True, "backend": "numpy"}
        mg.fit(model, X, y, half_mse, make(model.parameters()), **options)
        losses.append(mg.evaluate(model, X, y, half_mse).loss)
    assert 0.241688 <= np.median(losses) <= 0.248


def test_the_sampled_gradient_is_unbiased():
    """At a tiny rate, the steps of `fit` add up the gradients that it draws."""
    X, y = datasets.curve(20)

    def mean_gradient(**sampling):
        model = nn.Linear(1, 1, seed=0)
        start = model.weight.item()
        history = mg.fit(model, X, y, "mse", "sgd", 1e-10, **sampling)
        return (start - model.weight.item()) / 1e-10 / history.optimizer.steps

    each = 2 * (X[:, 0] * nn.Linear(1, 1, seed=0).weight.item() - y) * X[:, 0]
    assert_allclose(mean_gradient(batch_size=None), each.mean(), 1e-4)
    assert_allclose(mean_gradient(batch_size=1, epochs=5), each.mean(), 1e-4)
    drawn = mean_gradient(batch_size=1, epochs=500, replacement=True)
    assert 1e-5 < abs(drawn - each.mean()) < 4 * each.std() / np.sqrt(20 * 500)


@pytest.mark.parametrize("kind", [optim.Momentum, optim.Nesterov])
def test_momentum_0_is_sgd(kind):
    assert_array_equal(path(partial(kind, lr=0.1, momentum=0)), path(partial(optim.SGD, lr=0.1)))


def step_sizes(make, steps=200):
    """On a constant slope of 1."""
    return -np.diff(path(make, np.sum, [0.0], steps)[:, 0])


def test_momentum_remembers_ten_steps():
    assert_allclose(step_sizes(partial(optim.Momentum, lr=1, momentum=0.9))[-1], 10)


def test_nesterov_takes_the_gradient_ahead():
    x, v, ahead = np.array([-5.0, -2.0]), 0, []
    for _ in range(21):
        ahead.append(x - 0.8 * v)
        v = 0.8 * v + 0.1 * mg.grad(bowl)(ahead[-1])
        x = x - v
    assert_allclose(path(partial(optim.Nesterov, lr=0.1, momentum=0.8)), ahead, atol=1e-14)


def test_adagrad_slows_where_rmsprop_does_not():
    assert_allclose(step_sizes(partial(optim.AdaGrad, lr=1)), np.arange(1, 201) ** -0.5)
    assert_allclose(step_sizes(partial(optim.RMSprop, lr=1))[-1], 1)


@pytest.mark.parametrize("scale", [1e-3, 1, 1e6])
def test_the_first_step_of_adam_has_the_size_of_its_rate(scale):
    start, after = path(partial(optim.Adam, lr=0.25), lambda x: scale * bowl(x), steps=1)
    assert_allclose(after - start, 0.25, 1e-4)
    start, after = path(partial(optim.Adam, lr=0.25, eps=0), lambda x: scale * bowl(x), steps=1)
    assert_allclose(after - start, 0.25, 1e-14)


def test_adadelta_hardly_minds_the_scale_of_the_loss():
    assert_allclose(path(optim.AdaDelta, lambda x: 1e4 * bowl(x)), path(optim.AdaDelta), 1e-5)


@pytest.mark.parametrize("kind", ALL[:-1])
def test_weight_decay_is_an_l2_penalty(kind):
    penalised = path(kind, lambda x: bowl(x) + 0.3 / 2 * np.sum(x * x))
    assert_allclose(path(partial(kind, weight_decay=0.3)), penalised, 1e-10, 1e-12)


def test_adamw_decays_apart_from_the_gradient():
    points = path(partial(optim.AdamW, lr=0.1, weight_decay=0.5), lambda x: 0 * x.sum(), [1.0])
    assert_allclose(points[:, 0], 0.95 ** np.arange(21))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"clip_norm": 1}, [0.6, -0.8]),
        ({"clip_norm": 10}, [3, -4]),
        ({"clip_value": 3.5}, [3, -3.5]),
        ({"clip_value": 1, "clip_norm": 1}, [0.5**0.5, -(0.5**0.5)]),
    ],
)
def test_clipping_treats_all_parameters_as_one_vector(options, expected):
    a, b = (mg.Tensor(0.0, requires_grad=True) for _ in range(2))
    optim.SGD([a, b], lr=1, **options).step(lambda: 3 * a - 4 * b)
    assert_allclose([-a.item(), -b.item()], expected)


def test_clipping_a_float32_gradient_whose_square_overflows():
    points = path(partial(optim.SGD, lr=1, clip_norm=1), lambda x: 1e30 * x, np.float32(0), 1)
    assert_allclose(points, [0, -1], 1e-6)


@pytest.mark.parametrize(
    ("schedule", "rates"),
    [
        (optim.StepDecay(1, every=2, factor=0.5), [1, 1, 0.5, 0.5, 0.25]),
        (optim.ExponentialDecay(2, 0.5), [2, 1, 0.5, 0.25, 0.125]),
        (optim.CosineDecay(5, steps=3, final=1), [5, 4, 2, 1, 1]),
        (optim.WarmUp(4, steps=4), [1, 2, 3, 4, 4]),
        (optim.WarmUp(optim.ExponentialDecay(2, 0.5), steps=2), [1, 2, 2, 1, 0.5]),
        (lambda step: 1 / (1 + step), [1, 1 / 2, 1 / 3, 1 / 4, 1 / 5]),
    ],
)
def test_schedules(schedule, rates):
    assert_allclose(step_sizes(partial(optim.SGD, lr=schedule), 5), rates)


def test_the_rate_may_be_set_at_any_time():
    x = mg.Tensor(0.0, requires_grad=True)
    optimizer = optim.SGD([x], lr=1)
    for lr in (10, lambda step: 100 * step, 1000):
        optimizer.lr = lr
        optimizer.step(lambda: -x)
    assert (x.item(), optimizer.lr) == (1110, 1000)
    with pytest.raises(ValueError, match="lr"):
        optimizer.lr = -1
    optimizer.lr = lambda step: np.nan
    with pytest.raises(ValueError, match="step 3"):
        optimizer.step(lambda: -x)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        *[(kind, {"lr": lr}) for kind in ALL for lr in (np.nan, -0.1)],
        (optim.SGD, {"lr": None}),
        (optim.SGD, {"lr": np.inf}),
        (optim.SGD, {"weight_decay": -1}),
        (optim.SGD, {"clip_norm": 0}),
        (optim.Momentum, {"momentum": 1}),
        (optim.RMSprop, {"rho": -0.1}),
        (optim.AdaDelta, {"eps": 0}),
        (optim.Adam, {"eps": -1}),
        (optim.Adam, {"betas": (0.9, 1)}),
    ],
)
def test_bad_settings_are_refused_at_construction(kind, options):
    with pytest.raises((ValueError, TypeError), match=next(iter(options))):
        kind([mg.Tensor(1.0, requires_grad=True)], **options)


@pytest.mark.parametrize("kind", ALL)
def test_backward_then_step_equals_a_closure(kind):
    x = mg.Tensor([-5.0, -2.0], requires_grad=True)
    unused = mg.Tensor(1.0, requires_grad=True)
    optimizer = kind([x, x, unused])
    for _ in range(20):
        optimizer.zero_grad()
        bowl(x).backward()
        optimizer.step()
    assert_array_equal(x.data, path(kind)[-1])
    assert unused.item() == 1


def test_step_returns_the_loss_from_before_it():
    x = mg.Tensor(3.0, requires_grad=True)
    with mg.no_grad():
        assert float(optim.SGD([x]).step(lambda: x * x)) == 9
    assert x.item() == pytest.approx(2.4)


def test_a_step_with_nothing_to_follow_is_an_error():
    x, other = (mg.Tensor(1.0, requires_grad=True) for _ in range(2))
    with pytest.raises(ValueError, match="backward"):
        optim.SGD([x]).step()
    with pytest.raises(ValueError, match="does not depend"):
        optim.SGD([x]).step(lambda: other * 2)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("f", [lambda x: x**4, np.log])
def test_a_loop_that_diverges_names_the_step_and_keeps_finite_weights(f):
    x = mg.Tensor(2.0, requires_grad=True)
    optimizer = optim.SGD([x], lr=1)
    with pytest.raises(FloatingPointError) as error:
        for _ in range(100):
            last = x.item()
            optimizer.step(lambda: f(x))
    assert f"step {optimizer.steps + 1}" in str(error.value)
    assert x.item() == last and np.isfinite(last)


@pytest.mark.parametrize("kind", ALL)
def test_float32_stays_float32(kind):
    x = mg.Tensor(np.float32([1, 2]), requires_grad=True)
    optimizer = kind([x], lr=np.float64(0.1), weight_decay=np.float64(0.1))
    step = mg.jit(lambda: optimizer.step(lambda: bowl(x)), backend="numpy")
    step()
    arrays = [s.output for s in step.program.instructions if s.output.shape == (2,)]
    assert {array.dtype.name for array in [x, *arrays]} - {"bool"} == {"float32"}


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copied_model_and_optimizer_are_a_working_independent_pair(duplicate):
    def train(model, optimizer):
        mg.fit(model, *datasets.moons(40), optimizer=optimizer, epochs=2)
        return model.state_dict()

    model = nn.MLP([2, 4, 2], dropout=0.2, seed=0)
    optimizer = optim.Adam(model.parameters(), lr=optim.CosineDecay(0.1, 10))
    before = train(model, optimizer)
    of_the_copy = train(*duplicate((model, optimizer)))
    assert_equal(model.state_dict(), before)
    assert not np.array_equal(of_the_copy["layers.0.weight"], before["layers.0.weight"])
    assert_equal(train(model, optimizer), of_the_copy)


class HeavyBall(optim.FirstOrder):
    """Momentum by another route: its state is the previous weights themselves."""

    state_names = ("previous",)

    def update(self, x, g, previous, *, lr, t):
        return x - lr * g + 0.5 * (t > 1) * (x - previous), x


def test_a_rule_may_keep_the_old_weights():
    expected = path(partial(optim.Momentum, lr=0.1, momentum=0.5))
    assert_allclose(path(partial(HeavyBall, lr=0.1)), expected, atol=1e-13)


@pytest.mark.parametrize(
    "rule",
    [
        lambda x, g, v, s, t, lr: (rules.sgd(x, *rules.clip_by_norm([g], 1.0), lr), v, s),
        lambda x, g, v, s, t, lr: (*rules.nesterov(x, g, v, lr), s),
        lambda x, g, v, s, t, lr: (*rules.rmsprop(x, g, v, lr, eps_inside_sqrt=False), s),
        rules.adam,
        rules.adamw,
    ],
)
def test_training_can_be_differentiated_though_a_gradient_is_zero(rule):
    def final_loss(lr):
        x, v, s = np.array([-5.0, -2.0, 1.0]), 0, 0  # the bowl ignores the third
        for t in range(1, 5):
            x, v, s = rule(x, mg.grad(bowl)(x), v, s, t, lr)
        return bowl(x)

    assert mg.gradcheck(final_loss, 0.1)


def test_a_shallow_copy_of_an_optimizer_shares_its_state():
    a, b = mg.Tensor([1.0, 2.0], requires_grad=True), mg.Tensor([3.0], requires_grad=True)
    opt = optim.Momentum([a, b], lr=0.1)
    twin = copy.copy(opt)
    opt.step(lambda: a.sum() + 2 * b.sum())
    for each in (opt, twin):
        assert each.state_dict()["1.v"] == pytest.approx([0.2])


def test_a_repr_tells_the_settings_and_the_progress():
    w = mg.Tensor(np.ones(3), requires_grad=True)
    opt = optim.Momentum([w], lr=0.5)
    opt.step(w.sum)
    assert repr(opt) == "Momentum(lr=0.5, weight_decay=0.0, momentum=0.9, 3 weights, 1 steps)"
    assert "line_search=Wolfe(" in repr(mg.second_order.BFGS([w]))
