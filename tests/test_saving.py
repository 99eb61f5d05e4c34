import json
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from helpers import Residual, Scale, assert_same_weights, blobs, normal, small_cnn
from hypothesis import given, settings
from hypothesis import strategies as st

import scratchnet as sn
from scratchnet import layers
from scratchnet.archive import FORMAT_VERSION, MANIFEST


@pytest.fixture
def saved(tmp_path):
    model = small_cnn()
    model.fit(*blobs(), verbose=0)
    model.class_names, model.metadata = ["ಒಂದು", "two", "=3"], {"note": [1, None]}
    model.save(tmp_path / "model.npz")
    return model, tmp_path / "model.npz"


def rewrite(path, change):
    with np.load(path) as file:
        arrays = dict(file)
    tree = json.loads(arrays[MANIFEST].tobytes())
    change(tree, arrays)
    np.savez(path, **arrays | {MANIFEST: np.frombuffer(json.dumps(tree).encode(), np.uint8)})


def test_a_new_process_predicts_identically(saved, tmp_path):
    (model, path), x = saved, blobs()[0]
    np.save(tmp_path / "x.npy", x)
    script = "import numpy as np, scratchnet as sn; np.save('y', sn.load_model('model.npz').predict(np.load('x.npy')))"
    subprocess.run([sys.executable, "-c", script], cwd=path.parent, check=True)
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), model.predict(x, verbose=0))


def test_names_metadata_and_compile_settings_come_back(saved):
    model, loaded = saved[0], sn.load_model(saved[1])
    assert (loaded.class_names, loaded.metadata) == (model.class_names, model.metadata)
    assert [layer.name for layer in loaded.layers] == [layer.name for layer in model.layers]
    assert loaded.layers[4].batches_seen == 3
    assert loaded.evaluate(*blobs(), verbose=0) == model.evaluate(*blobs(), verbose=0)


def test_users_and_nested_and_frozen_layers_come_back(tmp_path):
    model = sn.Sequential([sn.Input((3,)), Residual(sn.Sequential([Scale(2.0), layers.Dense(3, trainable=False)]))])
    model.save(tmp_path / "model.npz")
    with pytest.raises(ValueError, match=r"custom_objects=\{'Residual': Residual\}"):
        sn.load_model(tmp_path / "model.npz")
    loaded = sn.load_model(tmp_path / "model.npz", custom_objects={"Scale": Scale, "Residual": Residual})
    np.testing.assert_array_equal(loaded.predict_on_batch(normal(2, 3)), model.predict_on_batch(normal(2, 3)))
    assert [weight.name for weight in loaded.trainable_weights] == ["gain"]


def test_a_layer_that_forgets_its_arguments_is_refused_when_saving(tmp_path):
    class Forgetful(layers.Identity):
        def __init__(self, size):
            super().__init__()

    with pytest.raises(ValueError, match=r"self\.size"):
        sn.Sequential([sn.Input((1,)), Forgetful(1)]).save(tmp_path / "model.npz")


def test_a_failed_save_leaves_the_old_file(saved, monkeypatch):
    def disk_full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", disk_full)
    with pytest.raises(OSError, match="No space"):
        small_cnn(seed=5).save(saved[1])
    assert_same_weights(sn.load_model(saved[1]), saved[0])
    assert list(saved[1].parent.iterdir()) == [saved[1]]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda tree, arrays: tree.update(format_version=99), "version 99, newer"),
        (lambda tree, arrays: tree["architecture"].update(class_name="eval"), "uses eval, which is not built in"),
        (lambda tree, arrays: tree["weights"].pop(), "damaged"),
        (lambda tree, arrays: arrays.pop("array_0"), "damaged"),
        (lambda tree, arrays: arrays.update(array_0=np.array([print], object)), "damaged"),
        (lambda tree, arrays: tree["architecture"]["config"].update(input_shape=[10**5, 10**5, 1]), "limit"),
        (lambda tree, arrays: tree["architecture"]["config"]["layers"][7]["config"].update(units=10**8), "limit"),
    ],
)
def test_an_unusable_file_is_refused_with_the_reason(saved, change, message):
    rewrite(saved[1], change)
    with pytest.raises(ValueError, match=rf"model\.npz .*{message}"):
        sn.load_model(saved[1])


def test_a_file_past_the_size_limit_is_refused_before_unpacking(saved, monkeypatch):
    monkeypatch.setattr("scratchnet.archive.MAX_BYTES", 1000)
    monkeypatch.delattr(zipfile.ZipFile, "open")
    with pytest.raises(ValueError, match="more than the limit"):
        sn.load_model(saved[1])


@settings(max_examples=300)
@given(st.data())
def test_a_mutated_file_loads_whole_or_is_refused(saved, data):
    (model, path), mutant = saved, saved[1].with_name("mutant.npz")
    content = bytearray(path.read_bytes())
    place = data.draw(st.integers(0, len(content) - 1)) * data.draw(st.sampled_from([1, -1]))
    content[place : place + data.draw(st.sampled_from([0, 1, 1, 4, len(content)]))] = data.draw(st.binary(max_size=4))
    mutant.write_bytes(content)
    try:
        loaded = sn.load_model(mutant)
    except ValueError as error:
        assert "mutant.npz" in str(error)
    else:
        assert_same_weights(loaded, model)


@pytest.mark.parametrize("name", ["model", "checkpoint"])
@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_files_of_every_format_open(version, name):
    folder = Path(__file__).parent / f"fixtures/format_{version}"
    model = sn.load_model(folder / f"{name}.npz")
    np.testing.assert_allclose(model.predict(blobs(6)[0], verbose=0), np.loadtxt(folder / "predictions.txt"), atol=1e-5)
    assert model.class_names == ["top", "middle", "bottom"]


def test_a_runs_ensemble_of_format_1_reads_a_drawing_as_it_did_and_cannot_be_undone():
    folder = Path(__file__).parent / "fixtures/format_1"
    model = sn.load_model(folder / "ensemble.npz")
    images = sn.data.read_for_model([folder / "drawing.png"], model.input_shape, model.pixel_style).images
    expected = np.loadtxt(folder / "drawing_predictions.txt")
    np.testing.assert_allclose(model.predict(images, verbose=0)[0], expected, atol=1e-5)
    assert {layers.Dense, layers.Average} <= set(map(type, model.layers))
    model.load_weights(folder / "ensemble.npz")  # so they are still in the file's order
    np.testing.assert_allclose(model.predict(images, verbose=0)[0], expected, atol=1e-5)
    with pytest.raises(ValueError, match="Compile with a new optimizer"):
        model.fit(images, [0], verbose=0)


def test_a_users_class_is_never_replaced_by_a_built_in_one_of_the_same_name(tmp_path):
    class Tanh(layers.Identity):
        pass

    sn.Sequential([sn.Input((1,)), Tanh(), layers.Tanh()]).save(tmp_path / "model.npz")
    with pytest.raises(ValueError, match="custom_objects"):
        sn.load_model(tmp_path / "model.npz")
    assert [type(each) for each in sn.load_model(tmp_path / "model.npz", {"Tanh": Tanh}).layers] == [Tanh, layers.Tanh]


@pytest.mark.parametrize(
    "wrong",
    [
        {"class_names": 3},
        {"class_names": "abc"},
        {"class_names": [[1], 2]},
        {"metadata": []},
        {"pixel_style": {"range": 1}},
    ],
)
def test_an_attribute_of_the_wrong_type_is_neither_loaded_nor_saved(saved, wrong):
    (model, path), (name,) = saved, wrong
    rewrite(path, lambda tree, arrays: tree["layer_state"][0].update(wrong))
    with pytest.raises(ValueError, match=rf"model\.npz .*{name} must be"):
        sn.load_model(path)
    vars(model).update(wrong)
    with pytest.raises(ValueError, match=f"{name} must be"):
        model.save(path)


class Wrapper(layers.Layer):
    def __init__(self, weighted, **kwargs):
        super().__init__(**kwargs)
        self.weighted, self.inner = weighted, {"only": layers.Dense(2) if weighted else layers.Tanh()}

    def build(self, input_shape):
        self.inner["only"].connect(input_shape)

    def forward(self, x, step):
        return self.inner["only"].forward(x, step)


def test_format_1_with_layers_in_a_dict_opens_unless_it_lacks_their_weights():
    folder = Path(__file__).parent / "fixtures/format_1"
    model = sn.load_model(folder / "dict_of_tanh.npz", {"Wrapper": Wrapper})
    assert model.predict_on_batch([[1.0, 2.0]]) == pytest.approx(np.tanh(1) + np.tanh(2))
    with pytest.raises(ValueError, match="lacks dense/kernel"):
        sn.load_model(folder / "dict_of_dense.npz", {"Wrapper": Wrapper})
