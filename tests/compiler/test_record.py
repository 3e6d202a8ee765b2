"""Closed-over arrays, side effects, and functions for which no one program can stand."""

import collections
import functools
import random
import sys
import time
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse

import microgradopt as mg
from microgradopt import nn

from .helpers import LABELS, X, assert_follows, assert_same_weights


def test_a_view_of_a_closed_over_view_is_read_at_each_call(jit):
    data = np.arange(6.0).reshape(2, 3)
    compiled = jit(lambda x: x @ data.T)
    for _ in range(4):
        data += 1
        np.testing.assert_array_equal(compiled(np.ones(3)), data.sum(1))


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


def test_a_counter_in_an_array_is_an_error(jit):
    count = np.zeros(1)

    def f(x):
        count[0] += 1
        return x * count

    compiled = jit(f)
    assert compiled(np.ones(1)) == 1
    with pytest.raises(mg.RecordingError, match="changes `count`"):
        compiled(np.ones(1))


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

    for f in (counting, rebinding, lambda x: x + np.random.normal(size=3)):
        compiled = jit(f)
        compiled(np.ones(3))
        for _ in range(2):
            with pytest.raises(mg.RecordingError, match=r"second call.*It changes"):
                compiled(np.ones(3))


def test_what_cannot_be_passed_or_returned(jit):
    with pytest.raises(mg.RecordingError, match="return a new SimpleNamespace"):
        jit(lambda x: types.SimpleNamespace(y=2 * x))(X)
    with pytest.raises(TypeError, match="masked array"):
        jit(np.sum)(np.ma.array([1.0, 2.0], mask=[False, True]))
    model = nn.Tanh()
    assert jit(lambda x: (model, mg.Tensor, x))(1.0) == (model, mg.Tensor, 1.0)


ARRAY_USES = {
    "live": lambda x, A: x * A,
    "scaled first": lambda x, A: x * (A / 255),
    "both ways": lambda x, A: np.sum(x * A) / A.std(),
    "a branch": lambda x, A: np.sum(x * A) * (2 if A[7] > 10 else 1),
    "as a float": lambda x, A: np.sum(x * A) + float(A[7]),
    "as an index": lambda x, A: x * np.arange(99.0)[A.astype(int)],
    "a mask": lambda x, A: x * A[A > 3].sum(),
    "by SciPy": lambda x, A: np.sum(x * A) + scipy.linalg.norm(A),
    "a copy written to": lambda x, A: x * (B := A.copy(), B.__setitem__(0, 5), B)[-1],
}


@pytest.mark.parametrize("size", [10, 3000])
@pytest.mark.parametrize("use", ARRAY_USES)
def test_any_use_of_a_closed_over_array(jit, use, size):
    A, f = np.arange(size) % 9.0, ARRAY_USES[use]
    assert_follows(jit, lambda x: f(x, A), lambda: A.__setitem__(7, 50), 2.0)


def holders_of(A):
    pair, table, box = (A, 1), {"A": [A]}, types.SimpleNamespace(A=A)
    return [
        lambda x: (x * A).sum(),
        lambda x: (x * pair[0]).sum(),
        lambda x: (x * table["A"][0]).sum(),
        lambda x: (x * box.A).sum(),
        lambda x, A=A: (x * A).sum(),
        functools.partial(lambda A, x: (x * A).sum(), A),
        functools.partial(lambda x, A: (x * A).sum(), A=A),
    ]


@pytest.mark.parametrize("way", range(len(holders_of(None))))
def test_a_large_array_is_read_by_one_program(way):
    A = np.ones(200_000)
    f = holders_of(A)[way]
    compiled = mg.jit(f)
    compiled(1.0)
    program = compiled.program
    for k in (2, 3, 4):
        A[12345] = k
        assert compiled(1.0) == 199_999 + k
    assert compiled.program is program
    assert type(f(1.0)) is np.float64  # no stand-in is left behind


def test_a_large_array_that_would_have_to_be_compared_is_refused():
    data, flags = np.ones(200_000), np.ones(2)
    with pytest.raises(mg.RecordingError, match=r"`data`.*pass it as an argument"):
        mg.jit(lambda x: np.sum(x * data) + scipy.linalg.norm(data))(1.0)
    assert mg.jit(lambda x: np.sum(x * data) if flags[0] else x)(1.0) == 200_000
    assert mg.jit(lambda x: x * len(data))(1.0) == 200_000
    with pytest.raises(ValueError, match="broadcast"):  # the function's own error comes first
        mg.jit(lambda x: x * data)(np.ones(3))


class Running(nn.Module):
    def __init__(self, update):
        self.level, self.layer, self.update = np.zeros(2), nn.Linear(2, 2, seed=0), update

    def forward(self, x):
        if self.training:
            self.update(self, mg.Tensor(x).mean(0).data)
        return self.layer(x - self.level)


@pytest.mark.parametrize(
    "update",
    [
        lambda self, mean: setattr(self, "level", (self.level + mean) / 2),
        lambda self, mean: setattr(self, "level", self.level + 1),
        lambda self, mean: setattr(self, "last", mean),
    ],
)
@pytest.mark.parametrize(
    "options",
    [{"batch_size": 10, "seed": 0}, {"validation": 0.25, "lr": lambda step: 0.1 / (1 + step)}],
)
def test_a_module_that_sets_an_attribute_trains_as_in_eager_code(update, options):
    eager, model = Running(update), Running(update)
    expected = mg.fit(eager, X, LABELS, **options | {"epochs": 4, "seed": 0, "warn": False}).loss
    with pytest.warns(UserWarning, match="changes `(level|last)`"):
        found = mg.fit(model, X, LABELS, **options | {"epochs": 4, "seed": 0}, jit=True).loss
    np.testing.assert_allclose(found, expected)
    assert_same_weights(eager, model)


@pytest.mark.parametrize(
    "update",
    [
        lambda self, mean: self.level.__iadd__(mean),
        lambda self, mean: self.level.__setitem__(..., mean),
        lambda self, mean: self.level[:1].__iadd__(1),
    ],
)
def test_a_write_to_a_modules_array_is_an_error_that_names_it(update):
    with pytest.raises(mg.RecordingError, match="`level`"):
        mg.fit(Running(update), X, LABELS, epochs=2, jit=True)


def with_side_effects():
    """Functions that change something at each call, and a way to look at all of it."""
    log, recent, seen, counts = [], collections.deque(maxlen=3), set(), collections.Counter()
    box, rng, modern, buffer = Empty(), random.Random(0), np.random.default_rng(0), np.zeros(1)

    class Counter:
        calls = 0

    def by_class(x):
        Counter.calls += 1
        return x if Counter.calls < 5 else -x

    functions = [
        by_class,
        lambda x: setattr(box, "latest", 2 * x) or x,
        lambda x: log.append(2 * x) or (x if len(log) < 5 else -x),
        lambda x: recent.append(2 * x) or x,
        lambda x: seen.add(len(seen)) or x,
        lambda x: counts.update("ab") or x,
        lambda x: np.add.at(buffer, 0, 1) or x,
        lambda x: x if rng.random() > 0.5 else -x,
        lambda x: x if modern.random() > 0.1 else -x,
    ]
    return functions, lambda: repr([log, recent, seen, counts, vars(box), buffer, Counter.calls])


class Empty:
    pass


@pytest.mark.parametrize("which", range(9))
def test_a_side_effect_happens_once_at_each_call(jit, which):
    (eager, look), (functions, look_too) = with_side_effects(), with_side_effects()
    compiled = jit(functions[which])
    with pytest.warns(UserWarning, match="uncompiled, since it changes"):
        found = [compiled(float(k)) for k in range(9)]
    assert found == [eager[which](float(k)) for k in range(9)]
    assert look_too() == look()


@pytest.mark.filterwarnings("ignore:jit runs")
@pytest.mark.parametrize("method", ["bfgs", "newton-cg"])
def test_a_solver_with_a_function_that_counts_its_calls(method):
    calls = []
    result = mg.minimize(
        lambda x: calls.append(x) or np.sum(np.cosh(x - 1)), np.zeros(2), method=method, jit=True
    )
    np.testing.assert_allclose(result.x, [1, 1], atol=1e-5)
    assert len(calls) > 3


@pytest.mark.filterwarnings("error")
def test_a_cache_keeps_no_stand_in(jit):
    A = np.arange(2.0)
    table = functools.lru_cache(4)(lambda n: A * n)
    compiled = jit(lambda x: x * table(3))
    for k in range(5):
        np.testing.assert_array_equal(compiled(1.0 * k), [0, 3 * k])
    assert type(table(3)) is np.ndarray


@pytest.mark.filterwarnings("error")
def test_weights_that_are_drawn_at_the_first_call(jit):
    rng, made = np.random.default_rng(0), {}

    def f(x):
        if not made:
            made["w"] = rng.normal(size=2)
        return x * made["w"]

    compiled = jit(f)
    for _ in range(4):
        np.testing.assert_array_equal(compiled(1.0), np.random.default_rng(0).normal(size=2))


LOOPS = """
for step in range(12):
    rate, batch, data = 1 / (step + 1), np.full(3, step), mg.Tensor(1.0 * step)
    assert compiled(2.0) == f(2.0)
    programs.add(compiled.program)
"""


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("use", ["x * rate", "x * batch.sum()", "x + step", "(x * data).data"])
def test_a_number_or_an_array_that_is_rebound_becomes_an_input(jit, use):
    cell = {"np": np, "mg": mg, "jit": jit, "programs": set()}
    exec(f"f = lambda x: {use}\ncompiled = jit(f)" + LOOPS, cell)
    assert len(cell["programs"]) == 2
    exec("rate = batch = step = data = mg.Tensor(np.ones(2))", cell)
    assert np.shape(cell["compiled"](2.0)) == np.shape(cell["f"](2.0))


def test_a_function_that_no_recording_serves_twice_is_seldom_recorded(jit):
    x, count, programs = np.arange(200.0), 0, set()
    compiled = jit(lambda x: x[:count].sum())
    with pytest.warns(UserWarning, match="`count`, which changes between calls"):
        for count in range(200):
            assert compiled(x) == x[:count].sum()
            programs.add(compiled.program)
    assert len(programs) < 15
    for _ in range(60):  # once it has settled, it is compiled again
        compiled(x)
    assert compiled.program not in programs


def test_a_side_effect_that_changes_nothing_eagerly_is_still_explained(jit):
    box = types.SimpleNamespace(last=X)
    compiled = jit(lambda x: setattr(box, "last", x) or x.sum())
    with pytest.warns(UserWarning, match="changes `last`"):
        assert [compiled(X) for _ in range(20)] == [X.sum()] * 20
    assert box.last is X


@pytest.mark.filterwarnings("error")
def test_a_module_that_fills_a_cache_for_each_batch_size():
    class Cached(Running):
        def forward(self, x):
            if len(x) not in cache:
                cache[len(x)] = np.ones((len(x), 1))
            return self.layer(x) * cache[len(x)]

    cache, options = {}, {"epochs": 3, "batch_size": 10, "seed": 0, "warn": False}
    found = mg.fit(Cached(None), X, LABELS, jit=True, **options).loss
    np.testing.assert_allclose(found, mg.fit(Cached(None), X, LABELS, **options).loss)


def test_threads_lose_no_side_effect():
    log = []
    compiled = mg.jit(lambda x: log.append(time.sleep(0.001)) or x, backend="numpy")
    with pytest.warns(UserWarning, match="`log`"), ThreadPoolExecutor(4) as pool:
        assert list(pool.map(compiled, [1.0] * 20)) == [1] * 20
    assert len(log) == 20


def test_a_gap_in_the_data_of_one_of_the_first_calls(jit):
    slope = mg.grad(lambda w, y: np.sum(np.where(np.isnan(y), 0, (w - y) ** 2)))
    compiled, rows = jit(slope), np.array([[1, 2], [np.nan, 2], [3, 4], [5, np.nan]])
    expected = [slope(1.0, y) for y in rows]
    assert [compiled(1.0, y) for y in rows] == expected
    np.testing.assert_array_equal(mg.vmap(slope, (None, 0))(1.0, rows), expected)


def test_setting_an_equal_value_is_no_change(jit):
    notes = types.SimpleNamespace()

    def f(x):
        notes.shape, notes.share = x.shape, 1 / len(x)
        return x * notes.share

    compiled = jit(f)
    for rows in (4, 4, 4, 4, 2, 4):
        assert compiled(np.ones(rows)).sum() == 1 and notes.shape == (rows,)


def test_a_change_that_is_made_once_is_allowed(jit):
    model, cache = nn.Dropout(0.5, seed=0), {}

    def f(x):
        model.eval()
        is_first = not cache
        return model(x) * cache.setdefault("scale", 3.0) + is_first

    compiled = jit(f)
    assert [compiled(1.0) for _ in range(4)] == [4, 3, 3, 3]
    model.train()
    assert compiled(1.0) == 3 and not model.training


def test_fresh_random_numbers_that_do_not_show_at_first(jit):
    compiled = jit(lambda x: x * np.random.default_rng().normal())
    with pytest.raises(mg.RecordingError, match="second call"):
        compiled(0.0), compiled(0.0)


def test_an_error_that_the_function_catches_is_a_branch(jit):
    def solved(A):
        try:
            return np.linalg.solve(A, np.ones(2))
        except np.linalg.LinAlgError:
            return np.zeros(2)

    with pytest.raises(mg.RecordingError, match="catches"):
        jit(solved)(np.zeros((2, 2)))
    compiled = jit(solved)
    for A in (np.eye(2), np.eye(2), np.eye(2), np.zeros((2, 2))):
        np.testing.assert_array_equal(compiled(A), solved(A))


def test_threads_may_record_functions_that_share_an_array():
    A = np.arange(5.0)

    def work(k):
        compiled = mg.jit(lambda x: (x * A).sum() + k, backend="numpy")
        return [compiled(1.0) for _ in range(4)]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(12))) == [[10.0 + k] * 4 for k in range(12)]
    assert type(A) is np.ndarray


def test_a_large_array_in_an_ordered_dict():
    table = collections.OrderedDict(A=np.ones(200_000))
    assert_follows(mg.jit, lambda x: np.sum(x * table["A"]), lambda: table["A"].fill(2), 1.0)


def test_a_function_that_waits_for_another_threads_first_call(monkeypatch):
    monkeypatch.setattr(sys.modules["microgradopt.compiler.jit"], "LONGEST_WAIT", 0.01)
    inner = mg.jit(lambda x: 2 * x)
    with ThreadPoolExecutor(1) as pool:
        assert mg.jit(lambda x: x * pool.submit(inner, 3.0).result())(1.0) == 6
