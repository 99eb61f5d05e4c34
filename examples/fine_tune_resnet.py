"""Fine-tune ResNet-18, pretrained on ImageNet, on a folder of photos for each class.

The early stages stay frozen, so each photo goes through them only once. The last stage and a new classifier learn
from what comes out. `scratchnet evaluate` and `scratchnet predict` take the model.npz that this writes.
It needs the hub extra: pip install ".[hub]"
"""

import argparse
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

import scratchnet as sn
from scratchnet import layers
from scratchnet.data.image_set import joined
from scratchnet.extras import needs_extra
from scratchnet.training.splits import stratified_split

REPOSITORY = "timm/resnet18.a1_in1k"
MEAN, STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])  # of ImageNet's red, green and blue
BATCH_SIZE = 32
USUAL_WORK = 3000  # photos times epochs

Weights = Mapping[str, np.ndarray]  # by PyTorch's names, in its shapes


def read_weights(source: str) -> Weights:
    """From a .safetensors file, a folder with model.safetensors, or a repository on the Hugging Face Hub."""
    with needs_extra("hub"):
        from huggingface_hub import hf_hub_download
        from safetensors import SafetensorError
        from safetensors.numpy import load_file

    path = Path(source).expanduser()
    if not path.exists() and (path.suffix == ".safetensors" or source.count("/") != 1 or source[0] in "./~"):
        raise FileNotFoundError(f"{source}: there is no such file or folder")
    file = path / "model.safetensors" if path.is_dir() else path
    try:
        weights = load_file(file if path.exists() else hf_hub_download(source, "model.safetensors"))
    except SafetensorError as error:
        raise ValueError(f"{source} is not a safetensors file ({error}).") from error
    if "layer4.1.conv2.weight" not in weights or {"layer1.0.conv3.weight", "layer1.2.conv1.weight"} & weights.keys():
        raise ValueError(f"{source} does not hold a ResNet-18 with the names of timm or torchvision.")
    return weights


def loaded(layer: layers.Layer, x: Any, *values: np.ndarray) -> Any:
    y = layer(x)
    layer.set_weights(values)
    return y


def conv_and_norm(x: Any, weights: Weights, conv: str, norm: str, stride: int = 1) -> Any:
    kernel = weights[f"{conv}.weight"].transpose(2, 3, 1, 0)  # (out, in, H, W) -> (H, W, in, out)
    size, filters = len(kernel), kernel.shape[-1]
    if stride > 1 and size > 1:  # PyTorch pads both sides alike, where "same" would pad more at the end
        x = layers.ZeroPadding2D(size // 2)(x)
    padding = "same" if stride == 1 else "valid"
    x = loaded(layers.Conv2D(filters, size, stride, padding, use_bias=False, name=conv.replace(".", "_")), x, kernel)
    statistics = (weights[f"{norm}.{name}"] for name in ("weight", "bias", "running_mean", "running_var"))
    # Frozen, because a few small batches would only spoil ImageNet's statistics.
    return loaded(layers.BatchNormalization(epsilon=1e-5, trainable=False, name=norm.replace(".", "_")), x, *statistics)


def stage(x: Any, weights: Weights, number: int) -> Any:
    """Two residual blocks. From the second stage on, the first of them halves the image."""
    for block, stride in ((f"layer{number}.0", min(number, 2)), (f"layer{number}.1", 1)):
        y = layers.ReLU()(conv_and_norm(x, weights, f"{block}.conv1", f"{block}.bn1", stride))
        y = conv_and_norm(y, weights, f"{block}.conv2", f"{block}.bn2")
        if stride > 1:
            x = conv_and_norm(x, weights, f"{block}.downsample.0", f"{block}.downsample.1", stride)
        x = layers.ReLU()(x + y)
    return x


def resnet18(weights: Weights, side: int, classes: int | None = None) -> tuple[sn.Model, sn.Model]:
    """Its two parts, from pixels of 0 to 255 to probabilities. Without `classes` it keeps ImageNet's classifier."""
    pixels = sn.Input((side, side, 3))
    standardize = layers.BatchNormalization(epsilon=0, center=False, scale=False, trainable=False, name="standardize")
    x = loaded(standardize, pixels, 255 * MEAN, (255 * STD) ** 2)
    x = layers.ReLU()(conv_and_norm(x, weights, "conv1", "bn1", stride=2))
    x = layers.MaxPooling2D(3, 2)(layers.ZeroPadding2D(1)(x))  # after ReLU, a zero never beats a pixel
    for number in (1, 2, 3):
        x = stage(x, weights, number)
    trunk = sn.Model(pixels, x, name="trunk")

    features = sn.Input(x.shape[1:])
    x = layers.GlobalAveragePooling2D()(stage(features, weights, 4))
    if classes:
        x = layers.Dense(classes, "softmax", name="classifier")(x)
    else:
        x = loaded(layers.Dense(1000, "softmax", name="classifier"), x, weights["fc.weight"].T, weights["fc.bias"])
    return trunk, sn.Model(features, x, name="top")


def train_top(top: sn.Model, features: np.ndarray, labels: np.ndarray, epochs: int, validation: Any) -> None:
    """First the classifier alone: its early, random gradients would undo what the last stage knows."""
    pooled = sn.Model(top.input, top.layers[-2].output).predict(features, verbose=0)
    classifier, steps = top.get_layer("classifier"), math.ceil(len(labels) / BATCH_SIZE)
    alone = sn.Sequential([sn.Input(pooled.shape[1:]), layers.Dense(top.output.shape[-1], "softmax")])
    alone.compile(sn.optimizers.Adam(3e-3), "sparse_categorical_crossentropy")
    alone.fit(pooled, labels, BATCH_SIZE, epochs=max(10, 300 // steps), verbose=0)
    classifier.set_weights(alone.get_weights())

    rate = sn.optimizers.schedules.CosineDecay(1e-4, steps * epochs)
    top.compile(sn.optimizers.Adam(rate), "sparse_categorical_crossentropy", ["accuracy"])
    _, accuracy = top.evaluate(validation[0], validation[1], verbose=0)
    print(f"With only the new classifier: {accuracy:.2%} of the validation photos.")
    top.fit(features, labels, BATCH_SIZE, epochs, verbose=2, validation_data=validation)


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("--data", type=Path, required=True, help="a folder for each class, or train/ and val/ with those")
    add("--out", type=Path, required=True, help="the folder for model.npz")
    add("--weights", default=REPOSITORY, help="a .safetensors file or a Hub repository (default: %(default)s)")
    add("--size", type=positive, default=224, help="the side that photos are resized to (default: %(default)s)")
    add("--epochs", type=positive, help="default: 5, or fewer if there are many photos")
    add("--most-photos", type=positive, default=1500, help="to train on, of a larger set (default: %(default)s)")
    add("--seed", type=int, default=0)
    return parser.parse_args()


def at_most(count: int, rows: np.ndarray, labels: np.ndarray, seed: int) -> np.ndarray:
    """About that many of the rows, with every class among them."""
    return rows if len(rows) <= count else rows[stratified_split(labels[rows], 1 - count / len(rows), seed)[0]]


def main() -> None:
    options = parse_options()
    sn.utils.set_random_seed(options.seed)
    data = sn.data.read_competition(options.data, shape=(options.size, options.size, 3), pictures="photos")
    photos = joined([data.train, data.val]) if data.val else data.train
    images, (class_names, labels) = photos.images, np.unique(np.asarray(photos.labels), return_inverse=True)
    if len(class_names) < 2:
        raise ValueError(f"{options.data} must hold a folder for each of at least two classes.")
    given = np.split(np.arange(len(labels)), [len(data.train.images)])
    training, validation = given if data.val else stratified_split(labels, 0.2, options.seed)
    training = at_most(options.most_photos, training, labels, options.seed)
    validation = at_most(max(options.most_photos // 4, 1), validation, labels, options.seed)
    print(f"Of {len(labels):,} photos in {len(class_names)} classes, {len(training):,} train", end=" ")
    print(f"(see --most-photos) and {len(validation):,} validate.")

    trunk, top = resnet18(read_weights(options.weights), options.size, len(class_names))
    options.out.mkdir(parents=True, exist_ok=True)
    features, held_out = (trunk.predict(images[rows]) for rows in (training, validation))
    epochs = options.epochs or min(5, max(1, USUAL_WORK // len(training)))
    train_top(top, features, labels[training], epochs, (held_out, labels[validation]))

    model = sn.Sequential([sn.Input(images.shape[1:]), trunk, top], name="resnet18")
    model.class_names, model.pixel_style = class_names.tolist(), data.pixel_style
    model.save(options.out / "model.npz")
    print(f"Wrote {options.out / 'model.npz'}.")


if __name__ == "__main__":
    with sn.cli.plain_errors():
        main()
