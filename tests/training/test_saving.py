import io
import json
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

import microgradopt as mg
from microgradopt import nn, optim, second_order
from microgradopt.datasets.tables import read_table
from microgradopt.training import saving
from microgradopt.training.methods import FIRST_ORDER, METHODS
from microgradopt.training.predictions import predict_table

X, y = mg.datasets.moons(50)
FORMAT_1 = Path(__file__).parent / "fixtures" / "format_1.npz"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.npz"


def assert_same_state(a, b):
    np.testing.assert_equal(a.state_dict(), b.state_dict())


class Own(nn.Module):
    def __init__(self, seed):
        self.inner = nn.Linear(2, 2, seed=seed)

    def forward(self, x):
        return self.inner(x) ** 3


@pytest.mark.parametrize("activation", nn.layers.ACTIVATIONS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_loaded_model_is_the_same_model(path, activation, dtype):
    model = nn.MLP([2, 5, 3], activation, dropout=0.3, seed=0, dtype=dtype)
    mg.save(model, path)
    loaded = mg.load(path)
    assert repr(loaded) == repr(model)
    assert all(p.dtype == dtype for p in loaded.parameters())
    np.testing.assert_array_equal(loaded(X).data, model(X).data)  # with the same dropout mask
    mg.save(model.eval(), path)
    np.testing.assert_array_equal(mg.load(path)(X).data, model(X).data)


def test_shared_frozen_and_nested_parts(path):
    twice, tied = nn.Linear(2, 2, seed=0), nn.Linear(2, 2, bias=False)
    tied.weight, twice.bias.requires_grad = twice.weight, False
    model = nn.Sequential(twice, np.tanh, nn.Sequential(twice, nn.LeakyReLU(0.3)), tied)
    mg.save(model, path)
    loaded = mg.load(path)
    assert list(loaded.named_parameters()) == ["layers.0.weight"]
    assert loaded[0].weight is loaded[2][0].weight is loaded[3].weight
    np.testing.assert_array_equal(loaded(X).data, model(X).data)


def test_ten_epochs_and_ten_more_in_a_new_process_are_twenty(path):
    def run(epochs):
        model = nn.MLP([2, 8, 2], dropout=0.2, seed=0)
        rate = optim.WarmUp(optim.CosineDecay(0.05, 60), 5)
        adam = optim.AdamW(model.parameters(), rate, (0.8, 0.9), weight_decay=0.1, clip_norm=0.5)
        mg.fit(model, X, y, optimizer=adam, epochs=epochs, batch_size=16)
        return model, adam

    model, adam = run(10)
    mg.save(model, path, adam)
    script = """
import sys, microgradopt as mg
model, adam = mg.load(sys.argv[1], optimizer=True)
mg.fit(model, *mg.datasets.moons(50), optimizer=adam, epochs=10, batch_size=16)
mg.save(model, sys.argv[1])
"""
    subprocess.run([sys.executable, "-c", script, path], check=True)
    assert_same_state(mg.load(path), run(20)[0])


@pytest.mark.parametrize("method", METHODS)
def test_every_method_resumes_exactly(path, method):
    model = nn.MLP([2, 4, 1], "tanh", dropout=0.2 * (method in FIRST_ORDER), seed=0)
    options = {"loss": "mse", "epochs": 3, "jit": False}
    optimizer = mg.fit(model, X, y, optimizer=method, **options).optimizer
    mg.save(model, path, optimizer)
    loaded, resumed = mg.load(path, optimizer=True)
    mg.fit(model, X, y, optimizer=optimizer, **options)
    mg.fit(loaded, X, y, optimizer=resumed, **options)
    assert type(resumed) is type(optimizer)
    assert_same_state(loaded, model)


def test_a_solver_keeps_its_settings_and_its_parameters(path):
    model, search = nn.MLP([2, 3, 2], seed=0), second_order.StrongWolfe(c2=0.3)
    mg.save(model, path, second_order.BFGS(model[2].parameters(), line_search=search))
    loaded, solver = mg.load(path, optimizer=True)
    assert solver.line_search == search
    assert list(map(id, solver.parameters)) == list(map(id, loaded[2].parameters()))


def test_code_of_the_users_own_loads_through_its_state(path):
    model, fresh = Own(0), Own(1)
    optimizer = optim.Adam(model.parameters(), lambda step: 0.1)
    mg.fit(model, X, y, optimizer=optimizer, epochs=2)
    mg.save(model, path, optimizer)
    with pytest.raises(ValueError, match=r"Own.*load\(path, model\)"):
        mg.load(path)
    with pytest.raises(ValueError, match="optimizer=optimizer"):
        mg.load(path, fresh, optimizer=True)
    with pytest.raises(ValueError, match="type Adam, not SGD"):
        mg.load(path, fresh, optimizer=optim.SGD(fresh.parameters()))
    assert_same_state(fresh, Own(1))
    _, resumed = mg.load(path, fresh, optimizer=optim.Adam(fresh.parameters(), lambda step: 0.1))
    assert_same_state(fresh, model)
    assert_same_state(resumed, optimizer)


def test_a_subclass_is_not_taken_for_its_parent(path):
    class Doubled(nn.Linear):
        def forward(self, x):
            return 2 * super().forward(x)

    for model in (nn.Sequential(Doubled(2, 2)), nn.Sequential(nn.Linear(2, 2), lambda x: x)):
        mg.save(model, path)
        with pytest.raises(ValueError, match="code of your own"):
            mg.load(path)


def test_format_1_stays_readable(tmp_path):
    model, optimizer = mg.load(FORMAT_1, optimizer=True)
    assert (type(optimizer), optimizer.steps) == (optim.Adam, 100)
    (tmp_path / "new.csv").write_text("colour,size\nred,1\nblue,9\ngreen,\n")
    predictions = predict_table(model, read_table(tmp_path / "new.csv"))
    assert predictions.values[:2].tolist() == ["small", "large"]

    # The same by the manual's description of the format, with NumPy alone.
    with np.load(FORMAT_1) as arrays:
        header = json.loads(arrays["microgradopt"].tobytes())
        features = []
        for column in header["preprocessing"]["inputs"]:
            if column["kind"] == "numeric":
                features.append((1 - column["mean"]) / column["scale"])
            else:
                features += list(
                    (np.array(column["categories"]) == "red") - np.array(column["shares"])
                )
        hidden = np.tanh(features @ arrays["model/layers.0.weight"] + arrays["model/layers.0.bias"])
        odds = np.exp(hidden @ arrays["model/layers.3.weight"] + arrays["model/layers.3.bias"])
    np.testing.assert_allclose(predictions.probabilities[0], odds / odds.sum())


def rewritten(path, change):
    with np.load(FORMAT_1) as archive:
        arrays = dict(archive)
    header = json.loads(arrays["microgradopt"].tobytes())
    change(header, arrays)
    np.savez(path, **arrays | {"microgradopt": np.frombuffer(json.dumps(header).encode(), "u1")})
    return path


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda header, _: header.update(format=2), "format 2, from a newer"),
        (lambda header, _: header.pop("model"), "damaged"),
        (lambda header, _: header["model"].update(type="Popen"), "damaged"),
        (lambda _, arrays: arrays.pop("model/layers.0.bias"), "damaged"),
        (lambda _, arrays: arrays.update({"model/layers.0.bias": np.zeros(1)}), "damaged"),
        (lambda _, arrays: arrays.update({"model/layers.0.bias": np.array([{}])}), "pickle"),
    ],
)
def test_altered_files(path, change, message):
    with pytest.raises(ValueError, match=message):
        mg.load(rewritten(path, change))


def test_truncated_and_corrupted_files(path):
    contents = FORMAT_1.read_bytes()
    for length in range(0, len(contents), 97):
        path.write_bytes(contents[:length])
        with pytest.raises(ValueError, match="truncated"):
            mg.load(path)
    weights = mg.load(FORMAT_1)[0].weight.data.tobytes()
    path.write_bytes(contents.replace(weights, weights[::-1]))
    with pytest.raises(ValueError, match="damaged"):
        mg.load(path)


def test_foreign_files(path):
    arrays, array = io.BytesIO(), io.BytesIO()
    np.savez(arrays, x=X)
    np.save(array, X)
    for contents in (arrays.getvalue(), array.getvalue(), b"a,b\n1,2\n"):
        path.write_bytes(contents)
        with pytest.raises(ValueError, match="not a model saved by microgradopt"):
            mg.load(path)


def test_the_limit_is_on_the_unpacked_size(path, monkeypatch):
    path.write_bytes(FORMAT_1.read_bytes())
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("model/zeros.npy", bytes(10**6))
    monkeypatch.setattr(saving, "MAX_BYTES", 10**5)
    with pytest.raises(ValueError, match="too large"):
        mg.load(path)


def test_a_failed_write_leaves_the_older_file(tmp_path, monkeypatch):
    path = tmp_path / "no ending"
    mg.save(nn.Linear(1, 1), path)
    before = path.read_bytes()

    def fail(*_):
        raise OSError("the disk is full")

    monkeypatch.setattr(Path, "replace", fail)
    with pytest.raises(OSError, match="full"):
        mg.save(nn.Linear(2, 2), path)
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], before)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_weights_that_are_not_finite_are_refused(path, bad):
    model, fresh = Own(0), Own(1)
    model.mask = fresh.mask = np.array([0, -np.inf])  # no weight, so no fault
    mg.save(model, path)
    assert_same_state(mg.load(path, Own(2)), model)
    model.inner.weight.data[0, 0] = bad
    for saved, target in [(model, fresh), (model.inner, None)]:
        mg.save(saved, path)
        with pytest.raises(ValueError, match=r"NaN or an infinity in .*weight"):
            mg.load(path, target)
    assert_same_state(fresh.inner, Own(1).inner)


def test_the_first_release_saved_nothing_from_inside_a_helper():
    class Scaler:
        def __init__(self):
            self.scale = mg.Tensor([2.0, 3.0])

    class Net(nn.Module):
        def __init__(self, seed):
            self.scaler, self.offset, self.out = Scaler(), np.ones(2), nn.Linear(2, 1, seed=seed)

    loaded = mg.load(FORMAT_1.with_name("format_1_helper.npz"), Net(seed=1))
    assert loaded.out.weight.tolist() == Net(seed=0).out.weight.tolist()
    assert (loaded.scaler.scale.tolist(), loaded.offset.tolist()) == ([2, 3], [1, 1])
