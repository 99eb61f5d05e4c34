import json
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
from competitions import run
from helpers import Scale, blobs, normal, small_cnn
from hypothesis import given, settings
from hypothesis import strategies as st
from strategies import LAYERS

import scratchnet as sn
from scratchnet import layers


def assert_exports(model, x, path):
    model.set_weights([w + 0.3 * w.std() * abs(normal(*w.shape)) + 0.01 for w in model.get_weights()])
    model.export(path, format="onnx")
    onnx.checker.check_model(path, full_check=True)
    session = onnxruntime.InferenceSession(path)
    for part in (x, x[:1]):
        np.testing.assert_allclose(session.run(None, {"images": part})[0], model.predict(part, verbose=0), 1e-4, 1e-4)


@pytest.mark.parametrize("kind", LAYERS)
@settings(max_examples=10)
@given(st.data())
def test_every_layer(tmp_path, kind, data):
    layer, shape = data.draw(LAYERS[kind])
    assert_exports(sn.Sequential([sn.Input(shape[1:]), layer]), normal(*shape), tmp_path / "model.onnx")


@settings(max_examples=60)
@given(st.lists(st.one_of(*LAYERS.values()), min_size=3, max_size=8))
def test_drawn_networks(tmp_path, drawn):
    model = sn.Sequential([sn.Input((17, 14, 3)), layers.Conv2D(4, 3)])
    for layer, _ in drawn:
        if np.prod(model.output_shape) > 5000:
            break  # several enlarging layers in a row would take minutes
        try:
            model.add(layer)
        except ValueError:
            continue  # it does not fit what came before
    assert_exports(model, normal(3, 17, 14, 3), tmp_path / "model.onnx")


@pytest.mark.parametrize("name", sn.recipes.RECIPES)
def test_every_recipe_takes_raw_pixels(tmp_path, name):
    images = sn.data.generated_digits(4).images.astype(np.float32)
    model = sn.recipes.get(name).model()
    model.export(tmp_path / "model.onnx")
    (outputs,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"images": images})
    np.testing.assert_allclose(outputs, model.predict(images, verbose=0), 1e-4)


def test_the_command_exports_a_trained_model_with_its_class_names(tmp_path):
    model, (x, y) = small_cnn(), blobs()
    model.fit(x, y, epochs=3, verbose=0)
    model.class_names = ["top", "middle", "bottom"]
    model.save(tmp_path / "model.npz")
    run("export", tmp_path / "model.npz", "--out", tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    np.testing.assert_allclose(session.run(None, {"images": x})[0], model.predict(x, verbose=0), atol=1e-4)
    assert json.loads(session.get_modelmeta().custom_metadata_map["class_names"]) == model.class_names


class Doubled(layers.ReLU):
    def forward(self, x, step):
        return 2 * x, None


@pytest.mark.parametrize("kind", [Scale, Doubled])
def test_a_layer_that_cannot_be_exported_is_named(tmp_path, kind):
    with pytest.raises(ValueError, match=f"layer mine: {kind.__name__}"):
        sn.Sequential([sn.Input((2,)), layers.Residual(kind(name="mine"))]).export(tmp_path / "model.onnx")
    assert list(tmp_path.iterdir()) == []


def test_without_the_extra_the_error_has_the_install_command(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    monkeypatch.delitem(sys.modules, "scratchnet.onnx_export", raising=False)
    with pytest.raises(ImportError, match=r'pip install "\.\[onnx\]"'):
        small_cnn().export(tmp_path / "model.onnx")
