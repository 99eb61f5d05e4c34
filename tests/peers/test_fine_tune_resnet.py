import runpy
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from huggingface_hub import hf_hub_download
from PIL import Image
from safetensors.numpy import save_file
from sklearn.datasets import load_sample_image
from torch.nn import functional

import scratchnet as sn

EXAMPLE = runpy.run_path(str(Path(__file__).parents[2] / "examples/fine_tune_resnet.py"))


@pytest.fixture(scope="module")
def weights_file():
    try:
        return hf_hub_download(EXAMPLE["REPOSITORY"], "model.safetensors")
    except OSError as error:
        pytest.skip(f"needs the Hugging Face Hub, for the pretrained weights: {error}")


def pytorch_logits(weights, pixels):
    state = {name: torch.tensor(value) for name, value in weights.items()}

    def conv(x, name, norm, stride=1):
        kernel = state[f"{name}.weight"]
        x = functional.conv2d(x, kernel, stride=stride, padding=kernel.shape[-1] // 2)
        parts = ("running_mean", "running_var", "weight", "bias")
        return functional.batch_norm(x, *(state[f"{norm}.{part}"] for part in parts))

    x = (torch.tensor(pixels) / 255 - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor([0.229, 0.224, 0.225])
    x = functional.max_pool2d(conv(x.permute(0, 3, 1, 2), "conv1", "bn1", 2).relu(), 3, 2, 1)
    for block in (f"layer{stage}.{place}" for stage in range(1, 5) for place in range(2)):
        halves = f"{block}.downsample.0.weight" in state
        y = conv(conv(x, f"{block}.conv1", f"{block}.bn1", 1 + halves).relu(), f"{block}.conv2", f"{block}.bn2")
        x = (y + (conv(x, f"{block}.downsample.0", f"{block}.downsample.1", 2) if halves else x)).relu()
    return functional.linear(x.mean((2, 3)), state["fc.weight"], state["fc.bias"])


def test_the_pretrained_network_agrees_with_pytorch(weights_file):
    weights = EXAMPLE["read_weights"](EXAMPLE["REPOSITORY"])
    photos = np.stack([load_sample_image(name)[:424, 100:524] for name in ("china.jpg", "flower.jpg")])
    photos = np.stack([Image.fromarray(photo).resize((224, 224)) for photo in photos])
    model = sn.Sequential([sn.Input((224, 224, 3)), *EXAMPLE["resnet18"](weights, 224)])
    expected = pytorch_logits(weights, photos).log_softmax(1).numpy()
    np.testing.assert_allclose(np.log(model.predict(photos, verbose=0)), expected, atol=1e-4, rtol=0)


def test_the_commands_take_the_fine_tuned_model(weights_file, tmp_path, monkeypatch, capsys):
    random = np.random.default_rng(0)
    for name in ("china", "flower"):
        photo = Image.fromarray(load_sample_image(f"{name}.jpg"))
        for number, (left, top) in enumerate(random.integers(200, size=(14, 2)).tolist()):
            (folder := tmp_path / ("seen" if number < 10 else "unseen") / name).mkdir(parents=True, exist_ok=True)
            photo.crop((left + 100, top, left + 340, top + 220)).save(folder / f"{number}.jpg")
    monkeypatch.chdir(tmp_path)
    arguments = ["--data", "seen", "--out", "run", "--weights", weights_file, "--size", "64", "--epochs", "1"]
    monkeypatch.setattr(sys, "argv", ["fine_tune_resnet.py", *arguments])
    EXAMPLE["main"]()
    sn.cli.main(["evaluate", "run/model.npz", "unseen"])
    assert "Accuracy: 100.00% of 8 images" in capsys.readouterr().out
    sn.cli.main(["predict", "run/model.npz", "unseen/flower", "--out", "labels.csv"])
    assert pd.read_csv("labels.csv")["label"].tolist() == ["flower"] * 4

    before, (trunk, top) = EXAMPLE["read_weights"](weights_file), sn.load_model("run/model.npz").layers
    for part, name, is_frozen in ((trunk, "layer3.1.conv2", True), (top, "layer4.1.conv2", False)):
        (kernel,) = part.get_layer(name.replace(".", "_")).get_weights()
        assert np.array_equal(kernel.transpose(3, 2, 0, 1), before[f"{name}.weight"]) == is_frozen


def test_other_weights_are_refused(tmp_path):
    with pytest.raises(FileNotFoundError, match="no such file"):
        EXAMPLE["read_weights"](str(file := tmp_path / "model.safetensors"))
    file.write_text("not weights")
    with pytest.raises(ValueError, match="not a safetensors file"):
        EXAMPLE["read_weights"](str(file))
    save_file({"conv1.weight": np.zeros(1)}, file)
    with pytest.raises(ValueError, match="does not hold a ResNet-18"):
        EXAMPLE["read_weights"](str(tmp_path))
