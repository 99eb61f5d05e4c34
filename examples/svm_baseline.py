"""A baseline without a network: scikit-learn's RBF SVM, its errors, and what augmentation adds.

Needs the sklearn extra: pip install ".[sklearn]"
"""

import argparse
import time
from pathlib import Path

import numpy as np

import scratchnet as sn
from scratchnet.extras import needs_extra
from scratchnet.training.splits import stratified_split

with sn.cli.plain_errors(), needs_extra("sklearn"):
    from sklearn.svm import SVC


def fit_and_score(name: str, train: sn.data.ImageSet, validation: sn.data.ImageSet, out: Path) -> float:
    start = time.perf_counter()
    svm = SVC(cache_size=1000).fit(train.images.reshape(len(train.images), -1), train.labels)
    predicted = svm.predict(validation.images.reshape(len(validation.images), -1))
    labels = np.asarray(validation.labels)
    scores = sn.analysis.classification_report(labels, predicted)
    print(f"\n{name}: {len(train.images):,} training images, {time.perf_counter() - start:.0f} s")
    print(scores.to_string(float_format="{:.4f}".format), flush=True)
    sn.analysis.plot_confusion_matrix(labels, predicted).savefig(out / f"{name}_confusion.png")
    sn.analysis.plot_mistakes(validation.images, labels, predicted).savefig(out / f"{name}_mistakes.png")
    return float(scores["recall"].iloc[-2])  # micro-averaged recall is the accuracy


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a competition's folder, or any labelled images")
    parser.add_argument("--rows", type=sn.cli.at_least(8), default=4000, help="the most to use (default: %(default)s)")
    parser.add_argument("--copies", type=sn.cli.at_least(1), default=5, help="of each image (default: %(default)s)")
    parser.add_argument("--strength", type=float, default=1, help="of the distortions; 1 is as published (default: 1)")
    parser.add_argument("--seed", type=sn.cli.at_least(0), default=0)
    parser.add_argument("--out", type=Path, help="for the figures (default: a new folder under runs/)")
    options = parser.parse_args()
    strength = options.strength
    distort = sn.layers.RandomAffine(40 * strength, shift=0.2 * strength, shear=30 * strength, seed=options.seed)
    data = sn.data.read_competition(options.data).train
    out = options.out or Path("runs", time.strftime("%Y%m%d-%H%M%S-svm"))
    if any(out.glob("*_confusion.png")):
        raise ValueError(f"{out} already holds a run. Choose another --out.")
    out.mkdir(parents=True, exist_ok=True)

    chosen = np.random.default_rng(options.seed).permutation(len(data.images))[: options.rows]
    images, labels = data.images[chosen], np.asarray(data.labels)[chosen]
    kept, held_out = stratified_split(labels, 0.25, options.seed)
    validation = sn.data.ImageSet(images[held_out], labels[held_out])
    plain = fit_and_score("plain", sn.data.ImageSet(images[kept], labels[kept]), validation, out)

    copies = sn.analysis.augment(distort, images[kept], options.copies)  # (copies, N, H, W, C)
    sn.analysis.plot_augmentation(distort, images[kept[:4]]).savefig(out / "augmentation.png")
    enlarged = sn.data.ImageSet(np.concatenate([images[kept], *copies]), np.tile(labels[kept], 1 + options.copies))
    augmented = fit_and_score("augmented", enlarged, validation, out)
    print(f"\nAccuracy: {plain:.4f} plain, {augmented:.4f} augmented, a gain of {augmented - plain:+.4f}.")
    print(f"Figures are in {out}.")


if __name__ == "__main__":
    with sn.cli.plain_errors():
        main()
