"""What the trial step refuses, what it lets through, and that it changes nothing."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_equal

import microgradopt as mg
from microgradopt import datasets, nn, optim

X, LABELS = datasets.circles(40)
TARGET = X[:, 0] - X[:, 1]
pytestmark = pytest.mark.filterwarnings("ignore:the model ends worse")


def net(outputs=1):
    return nn.MLP([2, 5, outputs], "tanh", seed=0)


def gaussian_with_a_slip(out, y):
    return np.mean((out[:, 0] - y) ** 2 * np.exp(-out[:, 1:]) + out[:, 1:])


@pytest.mark.parametrize("options", [{}, {"batch_size": 1}, {"optimizer": "bfgs"}, {"jit": True}])
@pytest.mark.parametrize(
    ("outputs", "y", "loss"),
    [
        (1, TARGET, lambda p, t: abs(t - p).mean()),
        (1, TARGET[:, None], lambda p, t: abs(t - p[:, 0]).mean()),
        (1, LABELS, lambda p, t: np.mean(mg.softplus(p) - p * t)),
        (1, LABELS, lambda p, t: np.mean(mg.softplus(np.where(t > 0, -p, p)))),
        (1, TARGET, lambda p, t: nn.mse(p, t) + 0.01 * np.mean(np.maximum(p, t))),
        (2, TARGET, gaussian_with_a_slip),
    ],
)
def test_a_loss_that_spreads_is_refused(outputs, y, loss, options):
    model = net(outputs)
    with pytest.raises(ValueError, match=r"shape \(n, 1\).*ravel"):
        mg.fit(model, X, y, loss, **options)
    assert_equal(model.state_dict(), net(outputs).state_dict())
    with pytest.raises(ValueError, match="ravel"):
        mg.evaluate(model, X, y, loss)


def test_spreading_is_found_in_few_rows_in_held_out_rows_and_in_the_model():
    def squares(p, t):
        return np.mean((p - t) ** 2)

    class Skipping(nn.Linear):
        def forward(self, x):
            return super().forward(x) + x[:, 0]

    with pytest.raises(ValueError, match="ravel"):
        mg.fit(nn.MLP([2, 4, 1]), *datasets.xor(), squares)
    with pytest.raises(ValueError, match="ravel"):
        mg.fit(net(), X, TARGET[:, None], squares, validation=(X, TARGET))
    with pytest.raises(ValueError, match="ravel"):
        mg.fit(Skipping(2, 1), X, TARGET, squares)


@pytest.mark.parametrize(
    "pick", [lambda p, t: p[:, t], lambda p, t: np.take(p, t, axis=1), lambda p, t: p.T[t]]
)
def test_indexing_that_picks_every_label_in_every_row_is_refused(pick):
    with pytest.raises(ValueError, match=r"np\.arange"):
        mg.fit(net(2), X, LABELS, lambda p, t: -pick(nn.log_softmax(p), t).mean())

    def by_its_diagonal(p, t):
        return -np.diag(np.log(pick(nn.softmax(p), t))).mean()

    own, ours = (mg.fit(net(2), X, LABELS, loss, epochs=2).loss for loss in (by_its_diagonal, None))
    assert own == pytest.approx(ours)


def test_two_branches_of_a_model_that_spread_are_refused():
    class Gated(nn.Module):
        def __init__(self):
            self.value, self.gate = net(), net()

        def forward(self, x):
            return self.value(x) * self.gate(x).ravel()

    with pytest.raises(ValueError, match="ravel"):
        mg.fit(Gated(), X, LABELS)  # its n outputs would pass for as many classes


def test_weights_that_spread_are_refused():
    def loss(p, t, sample_weight):
        return np.mean(sample_weight * (p - t) ** 2)

    with pytest.raises(ValueError, match="ravel"):
        mg.fit(net(), X, TARGET[:, None], loss, sample_weight=1 + LABELS)


def margin_ranking(p, t):
    s = p.ravel()
    return np.mean(mg.relu((s[:, None] + 1) - s) * (t[:, None] < t))


def cox(p, t):
    at_risk = t[:, None] <= t
    return np.mean(np.log(np.sum(at_risk * np.exp(p.ravel()), 1)) - p.ravel())


def energy_distance(p, t):
    return 2 * abs(p - t[None, :]).mean() - abs(p - p.T).mean()


def spread_of_errors(p, t):
    errors = p.ravel() - t
    return np.mean((errors[:, None] - errors) ** 2)


def ordinal(p, t):
    steps = np.linspace(-1, 1, 5)  # as many as the trial has rows
    return nn.binary_cross_entropy(p - steps, t[:, None] > steps)


@pytest.mark.parametrize("loss", [margin_ranking, cox, energy_distance, spread_of_errors, ordinal])
def test_a_pairwise_loss_trains(loss):
    history = mg.fit(net(), X, TARGET, loss, epochs=30, batch_size=None)
    assert history.loss[-1] < history.loss[0]


def test_a_model_may_compare_its_rows_in_pairs():
    model = nn.Sequential(net(), np.ravel, lambda s: (s[:, None] + 0.1) - s)
    history = mg.fit(model, X, TARGET, lambda p, t: nn.mse(p, t[:, None] - t), epochs=20)
    assert history.loss[-1] < history.loss[0] / 2


def test_a_loss_may_need_the_whole_data_set():
    by_row = np.linspace(1, 2, len(X))
    history = mg.fit(net(), X, TARGET, lambda p, t: by_row @ (p.ravel() - t) ** 2, "bfgs")
    assert history.score > 0.99
    with pytest.raises(ValueError, match="ravel"):
        mg.fit(net(), X, TARGET, lambda p, t: np.mean(by_row * (p - t) ** 2), "bfgs")


class Holding(nn.Module):
    def __init__(self, held, read=lambda held: held):
        self.held, self.read, self.out = held, read, nn.Linear(2, 1, seed=0)

    def forward(self, x):
        self.kept = x @ self.read(self.held)
        return self.out(self.kept)


def weight():
    return mg.Tensor(np.eye(2), requires_grad=True)


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (Holding(weight() / 2), "held is the result of `divide`"),
        (Holding({"w": weight() @ weight()}, lambda held: held["w"]), "held.w is the result"),
        (Holding(SimpleNamespace(w=[weight()]), lambda held: held.w[0]), "held.w.0 is used as a"),
        (Holding(np.array([nn.Linear(2, 2)]), lambda held: held[0].weight), "held.0.weight is"),
        (Holding(None, lambda held: nn.Linear(2, 2).weight), "a layer made in forward"),
        (Holding({weight()}, lambda held: next(iter(held))), "held.0 is used as a weight"),
    ],
)
def test_a_weight_that_would_never_train_is_named(model, name):
    with pytest.raises(ValueError, match=name):
        mg.fit(model, X, TARGET)


def test_a_layer_whose_weight_was_scaled_or_tied_by_arithmetic():
    scaled, tied = net(), net(2)
    scaled[0].weight = scaled[0].weight * 0.1
    tied[2].weight = tied[0].weight.T
    with pytest.raises(ValueError, match=r"layers\.0\.weight"):
        mg.fit(scaled, X, TARGET)
    with pytest.raises(ValueError, match=r"layers\.0\.weight"):
        optim.SGD(scaled.parameters())
    with pytest.raises(ValueError, match=r"layers\.2\.weight"):
        mg.fit(tied, X, X)


def test_a_weight_in_a_plain_object_trains():
    model = Holding(SimpleNamespace(w=weight()), lambda held: held.w)
    mg.fit(model, X, TARGET, epochs=1)
    assert not np.array_equal(model.held.w.data, np.eye(2))


def test_a_model_may_list_its_own_parameters():
    class Ensemble(nn.Module):
        def __init__(self):
            self.members = [net(), net()]

        def forward(self, x):
            return sum(member(x) for member in self.members)

        def parameters(self):
            return self.members[1].parameters()

    left, trained = mg.fit(Ensemble(), X, TARGET, epochs=1).model.members
    assert_equal(left.state_dict(), net().state_dict())
    assert not np.array_equal(trained[0].weight.data, left[0].weight.data)


def test_a_kept_activation_is_no_mistake():
    model = Holding(weight())
    model(X)
    assert len(model.parameters()) == 3
    assert mg.fit(model, X, TARGET, optimizer="bfgs").score > 0.99


def test_the_trial_changes_nothing():
    class Restless(nn.Module):
        def __init__(self):
            self.noise, self.total, self.steps = np.random.default_rng(0), np.zeros(2), 0
            self.rest = nn.Sequential(nn.Dropout(0.5, seed=0), nn.Linear(2, 1, seed=0))

        def forward(self, x):
            if self.training:
                self.total += self.noise.normal(size=2)
                self.steps += 1
            return self.rest(x + self.total)

    model = Restless()
    mg.fit(model, X, TARGET, epochs=0)
    assert_equal(model.state_dict(), Restless().state_dict())
    assert (model.steps, model.noise.random()) == (0, Restless().noise.random())
