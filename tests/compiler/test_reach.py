"""Every place that a function can read is found, and few others."""

import collections
import contextvars
import dataclasses
import functools
import itertools
import operator
import sys
import threading
import types
from dataclasses import dataclass

import numpy as np
import pytest

import microgradopt as mg
from microgradopt import nn, optim

from .helpers import LABELS, Trainer, X, assert_follows

SCALE = 2.0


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


def test_a_log_in_a_class_that_calls_super_does_not_record_again(jit):
    class Doubled(Experiment):
        def f(self, x):
            return 2 * super().f(x)

    experiment, programs = Doubled(), set()
    compiled = jit(experiment.f)
    for _ in range(4):
        experiment.log.append(compiled(np.ones(2)))
        programs.add(compiled.program)
    assert len(programs) == 1
    assert_follows(jit, experiment.f, lambda: setattr(experiment, "scale", 1.0), np.ones(2))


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


@dataclass
class Box:
    value: float = 1.0

    def read(self):
        return self.value

    @classmethod
    def scale(cls):
        return SCALE


def stored_ways_to_read(box):
    name, getter = "val" + "ue", operator.attrgetter("value")
    method, get, view = box.read, vars(box).get, vars(box).values()
    proxy, vectorized = types.MappingProxyType(vars(box)), np.vectorize(lambda: box.value)
    slope = mg.Op("slope", lambda x: x, lambda g, out, x: g * box.value)
    return [
        lambda: method(),
        lambda: get("value"),
        lambda: sum(view),
        lambda: proxy["value"],
        lambda: getattr(box, name),
        lambda: getter(box),
        lambda: dataclasses.astuple(box)[0],
        lambda: dataclasses.replace(box).value,
        lambda: vectorized(),
        lambda: box == Box(),
        lambda box=box: box.value,
        functools.partial(Box.read, box),
        lambda: mg.grad(slope)(1.0),
    ]


@pytest.mark.parametrize("way", range(len(stored_ways_to_read(Box()))))
def test_indirect_ways_to_read_a_value(jit, way):
    box = Box()
    read = stored_ways_to_read(box)[way]
    assert_follows(jit, lambda x: x * read(), lambda: setattr(box, "value", 4.0), 1.0)


class Made:
    def __init__(self):
        self.scale = SCALE


@pytest.mark.parametrize("read", [Box.scale, lambda: Made().scale, lambda: globals()["SCALE"]])
def test_indirect_ways_to_read_a_global(jit, monkeypatch, read):
    namespace = {"SCALE": 2.0}  # `globals()` reaches everything, so it gets a small module
    if "globals" in read.__code__.co_names:
        read = types.FunctionType(read.__code__, namespace)

    def change():
        monkeypatch.setitem(read.__globals__, "SCALE", 9.0)

    assert_follows(jit, lambda x: x * read(), change, 1.0)


def test_a_loop_counter_named_like_a_method_does_not_record_again(jit, monkeypatch):
    trainer, programs = Trainer(jit), set()
    for count in range(5):
        monkeypatch.setitem(globals(), "step", count)
        monkeypatch.setitem(vars(sys.modules[Trainer.__module__]), "step", count)
        trainer.step(X, LABELS)
        programs.add(id(trainer.step.program))
    assert len(programs) == 1


@pytest.mark.parametrize("name", ["colorsys", "numpy.mine", "__main__"])
def test_code_with_no_source_in_a_module_of_any_name(jit, name):
    module = types.ModuleType(name)
    exec("C = 1.0\ndef f(x): return x * C", vars(module))
    assert_follows(jit, lambda x: module.f(x), lambda: setattr(module, "C", 2.0), 1.0)


@pytest.mark.parametrize(
    "hidden", [itertools.count(), iter([1, 2]), contextvars.ContextVar("c"), threading.local()]
)
def test_what_cannot_be_watched_is_refused(hidden):
    with pytest.raises(mg.RecordingError, match="cannot tell when `hidden`"):
        mg.jit(lambda x: x * (hidden is not None))(1.0)


def test_a_new_attribute_of_a_function(jit):
    def f(x):
        return x * getattr(f, "scale", 1.0)

    assert_follows(jit, f, lambda: setattr(f, "scale", 2.0), 1.0)


@pytest.mark.parametrize(("key", "new"), [("__class__", nn.Tanh), ("__dict__", {"slope": 0.5})])
def test_a_layer_whose_class_or_attributes_are_replaced_whole(jit, key, new):
    layer = nn.LeakyReLU()
    assert_follows(jit, lambda x: layer(x), lambda: setattr(layer, key, new), -1.0)


@pytest.mark.parametrize("empty", [None, list, dict])
def test_a_parameter_that_is_added_later_is_found_by_parameters(jit, empty):
    class Growing(nn.Module):
        def __init__(self):
            self.weight, self.extra = mg.Tensor(2.0, requires_grad=True), empty and empty()

    model = Growing()
    penalty = jit(lambda x: x * sum(p * p for p in model.parameters()))
    assert [penalty(1.0).item() for _ in range(30)] == [4.0] * 30
    new = mg.Tensor(3.0, requires_grad=True)
    if empty is list:
        model.extra.append(new)
    elif empty is dict:
        model.extra["new"] = new
    else:
        model.extra = new
    assert penalty(1.0).item() == 13


def test_a_function_may_name_the_tensor_class_or_a_subclass(jit):
    class Parameter(mg.Tensor):
        pass

    Tensor, w = mg.Tensor, Parameter([1.0, 2.0], requires_grad=True)
    compiled = jit(lambda x: Tensor(x) * w if isinstance(w, Parameter) else x)
    assert compiled(np.array([3.0, 4.0])).tolist() == [3, 8]


@pytest.mark.parametrize("room", [mg, nn, optim, mg.second_order, mg.datasets, mg.viz])
def test_a_function_may_name_anything_of_this_library(room):
    for name in room.__all__:
        thing = getattr(room, name)
        compiled = mg.jit(lambda x, thing=thing: x if thing is None else 2 * x, backend="numpy")
        assert compiled(1.5) == 3, name
