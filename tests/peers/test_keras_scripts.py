"""Programs as Keras's users write them, run on Keras and on scratchnet, with scikit-learn's handwritten digits."""

import re
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import pytest
from keras.src import ops as keras_ops
from PIL import Image
from sklearn.datasets import load_digits

import scratchnet as sn

pytestmark = pytest.mark.filterwarnings(  # from inside Keras
    "ignore::DeprecationWarning", "ignore::UserWarning:keras", "ignore::FutureWarning:keras"
)

TRAINING_ROWS, TEST_ROWS = 256, 32


@pytest.fixture(autouse=True)
def data(tmp_path, monkeypatch):
    """Stands in for the downloads, and lays out a competition and a folder of pictures in the working directory."""
    monkeypatch.chdir(tmp_path)
    pixels, labels = (each[: TRAINING_ROWS + TEST_ROWS] for each in load_digits(return_X_y=True))
    pictures = [Image.fromarray((14 * row).astype(np.uint8).reshape(8, 8)).resize((20, 20)) for row in pixels]
    grey, labels = np.pad(pictures, ((0, 0), (4, 4), (4, 4))), labels.astype(np.uint8)
    grey += np.random.default_rng(0).integers(8, size=grey.shape, dtype=np.uint8)  # on a blank, rounding breaks ties
    colour = np.pad(grey, ((0, 0), (2, 2), (2, 2)))[..., None].repeat(3, axis=-1)
    for name, x, y in [("mnist", grey, labels), ("fashion_mnist", grey, labels), ("cifar10", colour, labels[:, None])]:
        splits = (x[:TRAINING_ROWS], y[:TRAINING_ROWS]), (x[TRAINING_ROWS:], y[TRAINING_ROWS:])
        for library in (keras, sn):
            monkeypatch.setattr(getattr(library.datasets, name), "load_data", lambda splits=splits: splits)
    table = pd.DataFrame(grey.reshape(len(grey), -1)).add_prefix("pixel")
    table[:TRAINING_ROWS].set_axis(labels[:TRAINING_ROWS]).to_csv("train.csv", index_label="label")
    table[TRAINING_ROWS:].to_csv("test.csv", index_label="id")
    for label, name in enumerate(("zero", "one")):
        Path("pictures", name).mkdir(parents=True)
        for row in np.flatnonzero(labels == label):
            pictures[row].save(f"pictures/{name}/{row}.png")


def run(name, library):
    """The script's variables. Only its import lines change."""
    script = (Path(__file__).parent / f"keras_scripts/{name}.py").read_text()
    if library is sn:
        script = re.sub(r"(?m)^(from tensorflow )?import keras$", "import scratchnet as keras", script)
        script = re.sub(r"(?m)^from (tensorflow\.)?keras\b", "from scratchnet", script)
    else:  # the same code as tensorflow.keras gives, but without TensorFlow
        script = script.replace("from tensorflow.keras.preprocessing", "from keras.src.legacy.preprocessing")
        script = script.replace("from tensorflow import", "import").replace("from tensorflow.", "from ")
    library.utils.set_random_seed(0)
    exec(compile(script, name, "exec"), variables := {})
    assert type(variables["model"]).__module__.startswith(library.__name__)
    return variables


def assert_weights_move_both_ways(ours, theirs):
    x = ours["x_test"][:4]
    pairs = [(each["model"].get_weights(), each["model"].predict(x, verbose=0)) for each in (ours, theirs)]
    for (weights, expected), other in zip(pairs, (theirs, ours), strict=True):
        other["model"].set_weights(weights)
        np.testing.assert_allclose(other["model"].predict(x, verbose=0), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("name", "tolerance"), [("residual", 0.1), ("inception", 0.02), ("squeeze_excitation", 0.02), ("autoencoder", 0.02)]
)
def test_from_the_same_weights_and_batches_a_script_learns_the_same(name, tolerance, monkeypatch):
    """Rounding errors grow. Nudging the residual network's weights by 1e-5 moves Keras's own last loss by 6%."""
    start = []

    def from_the_same_start(fit):
        def patched(model, *arguments, **options):
            start[:] = start or model.get_weights()
            model.set_weights(start)
            return fit(model, *arguments, **options | {"shuffle": False})

        return patched

    for library in (keras, sn):
        monkeypatch.setattr(library.Model, "fit", from_the_same_start(library.Model.fit))
    theirs, ours = run(name, keras), run(name, sn)
    expected, found = (each["history"].history for each in (theirs, ours))
    assert found.keys() == expected.keys()
    assert found["loss"][-1] < 0.7 * found["loss"][0]
    assert found["loss"][0] == pytest.approx(expected["loss"][0], rel=2e-3)
    for key in found:
        close_calls = 0 if "loss" in key or "rate" in key else tolerance + 1 / TEST_ROWS
        assert found[key] == pytest.approx(expected[key], rel=tolerance, abs=close_calls), key
    assert_weights_move_both_ways(ours, theirs)


def assert_learns_as_fast(ours, theirs, guessing):
    """`guessing` is the loss of a model that knows nothing."""
    expected, found = (each["history"].history for each in (theirs, ours))
    assert found.keys() == expected.keys()
    assert found["loss"][-1] < 0.8 * guessing
    assert np.mean(found["loss"]) == pytest.approx(np.mean(expected["loss"]), abs=0.2 * guessing)
    assert_weights_move_both_ways(ours, theirs)


@pytest.mark.parametrize(("name", "parameters"), [("wide5", 1_127_562), ("deep9", 2_120_034), ("compact4", 363_498)])
def test_with_its_own_random_numbers_a_notebook_learns_as_fast(name, parameters, monkeypatch):
    if name == "compact4":  # its sigmoid trains as a softmax on TensorFlow, as it does here, but not on PyTorch
        loss = keras_ops.sparse_categorical_crossentropy
        as_on_tensorflow = lambda target, output, **_: loss(target, output.logit(), from_logits=True)  # noqa: E731
        monkeypatch.setattr(keras_ops, "sparse_categorical_crossentropy", as_on_tensorflow)
    theirs = run(name, keras)
    Path("submission.csv").unlink()
    ours = run(name, sn)
    assert ours["model"].count_params() == theirs["model"].count_params() == parameters
    assert len(pd.read_csv("submission.csv")) == TEST_ROWS
    assert_learns_as_fast(ours, theirs, guessing=np.log(10))


class ForKeras(keras.utils.PyDataset):
    def __init__(self, dataset):
        super().__init__()
        self.dataset, self.batches = dataset, list(dataset)

    def __len__(self):
        return len(self.batches)

    def __getitem__(self, index):
        return self.batches[index]

    def on_epoch_end(self):
        self.batches = list(self.dataset)


def test_a_binary_classifier_learns_as_fast_from_a_folder(monkeypatch):
    """Keras reads folders only with TensorFlow, so it gets our batches. test_keras_data.py compares the reading."""

    def fit(model, x, validation_data, fit=keras.Model.fit, **options):
        return fit(model, ForKeras(x), validation_data=ForKeras(validation_data), **options)

    monkeypatch.setattr(keras.Model, "fit", fit)
    monkeypatch.setattr(keras.utils, "image_dataset_from_directory", sn.utils.image_dataset_from_directory)
    theirs, ours = run("binary_folder", keras), run("binary_folder", sn)
    assert_learns_as_fast(ours, theirs, guessing=np.log(2))
    assert ours["history"].history["val_accuracy"][-1] >= 0.9
