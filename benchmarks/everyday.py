"""Everything else that a user waits for, at a usual size and at ten times that. It needs no data files."""

import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from cpu import hardware

import scratchnet as sn
from scratchnet import layers
from scratchnet.tables import text_table

Call = Callable[[], object]


def seconds(call: Call, repeats: int = 2) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def peak_mib(call: Call) -> float:
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 2**20


def noise(rows: int, side: int = 28) -> tuple[np.ndarray, np.ndarray]:
    return np.random.default_rng(0).integers(256, size=(rows, side, side, 1), dtype=np.uint8), np.arange(rows) % 10


def compiled(stack: list[layers.Layer]) -> sn.Sequential:
    model = sn.Sequential(stack)
    model.compile("adam", "sparse_categorical_crossentropy")
    return model


def sized_calls(scale: int) -> Iterator[tuple[str, Call]]:
    (x, y), new_model = noise(1280 * scale), sn.recipes.get("wide5").model
    yield "fit on 1,280 rows, new model", lambda: new_model().fit(x, y, 128, verbose=0)
    yield "predict 1,280 rows, new model", lambda: new_model().predict(x, verbose=0)
    yield "evaluate 1,280 rows, new model", lambda: new_model().evaluate(x, y, verbose=0)
    yield "shap_values of 1 image", lambda: sn.analysis.shap_values(new_model(), x[:scale], x[:100], samples=100)
    yield "grad_cam of 128 images", lambda: sn.analysis.grad_cam(new_model(), x[: 128 * scale])

    def fit_by_area() -> None:
        convs = [layers.Conv2D(32, 3, padding="same", activation="relu") for _ in range(3)]
        stack = [layers.Rescaling(1 / 255), *convs, layers.GlobalAveragePooling2D(), layers.Dense(10, "softmax")]
        compiled(stack).fit(*noise(320, round(32 * scale**0.5)), verbose=0)

    yield "fit three convolutions on 32×32 pixels", fit_by_area


def fixed_calls(folder: Path) -> Iterator[tuple[str, Call]]:
    def python(*arguments: str) -> Call:
        return lambda: subprocess.run([sys.executable, *arguments], check=True, capture_output=True)

    model = sn.recipes.get("wide5").model()
    yield "start Python and import scratchnet", python("-c", "import scratchnet")
    yield "scratchnet --help", python("-m", "scratchnet", "--help")
    yield "build and take the first step", lambda: sn.recipes.get("wide5").model().train_on_batch(*noise(128))
    yield "save", lambda: model.save(folder / "model.npz")
    yield "load_model", lambda: sn.load_model(folder / "model.npz")
    yield "gradcheck of the whole model", lambda: sn.gradcheck(model)


def augmentation_share() -> float:
    """Steps with and without it alternate, and the medians are compared."""
    full = sn.recipes.get("wide5").model()
    plain = compiled(
        [layer for layer in sn.recipes.get("wide5").model().layers if type(layer) is not layers.RandomAffine]
    )
    x, y = noise(128)
    times = [[seconds(lambda m=model: m.train_on_batch(x, y), 1) for model in (full, plain)] for _ in range(100)]  # type: ignore[misc]
    with_it, without = np.median(times, axis=0)
    return 1 - without / with_it


def main() -> None:
    print(hardware(), end="\n\n")
    rows: list[tuple[str, ...]] = [("Call, on wide5 unless stated", "Seconds", "At 10×", "MiB allocated", "At 10×")]
    for (name, usual), (_, large) in zip(sized_calls(1), sized_calls(10), strict=True):
        rows.append(
            (
                name,
                f"{seconds(usual):.2f}",
                f"{seconds(large, 1):.2f}",
                *(f"{peak_mib(c):,.0f}" for c in (usual, large)),
            )
        )
    with tempfile.TemporaryDirectory() as folder:
        rows += [(name, f"{seconds(call):.2f}", "", "", "") for name, call in fixed_calls(Path(folder))]
    print(text_table(rows, "<>>>>"))
    print(f"\nAugmentation takes {augmentation_share():.1%} of a training step.")


if __name__ == "__main__":
    main()
