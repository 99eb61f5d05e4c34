import gzip

import numpy as np
import pytest
from idx_files import idx_bytes
from numpy.testing import assert_array_equal

from scratchnet.data import read_competition, read_images

IMAGES = np.random.default_rng(0).integers(0, 256, (3, 4, 4), np.uint8)
LABELS = np.array([2, 0, 1], np.uint8)


@pytest.mark.parametrize(
    "names",
    [
        ("train-images-idx3-ubyte", "train-labels-idx1-ubyte.gz"),
        ("t10k-images.idx3-ubyte", "t10k-labels.idx1-ubyte"),
        ("X_dig_MNIST-idx3-ubyte.gz", "y_dig_MNIST-idx1-ubyte.gz"),
    ],
)
def test_idx_images_find_their_labels(tmp_path, names):
    for name, array in zip(names, (IMAGES, LABELS), strict=True):
        (tmp_path / name).write_bytes(gzip.compress(idx_bytes(array)) if name.endswith(".gz") else idx_bytes(array))
    found = read_images(tmp_path / names[0])
    assert_array_equal(found.images, IMAGES[..., None], strict=True)
    assert_array_equal(found.labels, LABELS.astype(np.int64), strict=True)
    assert found.images.flags.writeable


def test_idx_of_wide_integers_is_not_wrapped(tmp_path):
    (tmp_path / "a.idx").write_bytes(idx_bytes(np.full((1, 2, 2), 300, ">i2"), type_code=0x0B))
    assert_array_equal(read_images(tmp_path / "a.idx").images, np.full((1, 2, 2, 1), 300, np.float32), strict=True)


@pytest.mark.parametrize(
    ("images", "labels", "message"),
    [
        (idx_bytes(IMAGES)[:-1], LABELS, "images-idx3-ubyte: .* cut off after 47"),
        (b"\0\0\x08\x03" + b"\xff" * 12, LABELS, "over the limit"),
        (b"<html>", LABELS, "not an IDX file"),
        (idx_bytes(LABELS), LABELS, "expected images"),
        (idx_bytes(IMAGES), LABELS[:2], "labels-idx1-ubyte: expected one label for each of 3"),
    ],
)
def test_bad_idx_is_refused(tmp_path, images, labels, message):
    (tmp_path / "images-idx3-ubyte").write_bytes(images)
    (tmp_path / "labels-idx1-ubyte").write_bytes(idx_bytes(labels))
    with pytest.raises(ValueError, match=message):
        read_images(tmp_path / "images-idx3-ubyte")


@pytest.mark.parametrize(
    "arrays",
    [
        {"images": IMAGES[..., None], "labels": LABELS},
        {"X": IMAGES.reshape(3, 16).astype(float), "y": LABELS[:, None].astype(float)},
        {"x_test": IMAGES[:1], "y_test": LABELS[:1], "x_train": IMAGES, "y_train": LABELS},
        {"arr_0": IMAGES, "arr_1": LABELS},
        {"x_test": IMAGES, "y_test": LABELS},
        {"x_train": IMAGES, "labels": LABELS},
        {"x": IMAGES, "y": np.eye(3)[LABELS]},
    ],
)
def test_npz_under_the_usual_names(tmp_path, arrays):
    np.savez(tmp_path / "a.npz", **arrays)
    found = read_images(tmp_path / "a.npz")
    assert_array_equal(found.images, IMAGES[..., None], strict=True)
    assert_array_equal(found.labels, LABELS.astype(np.int64), strict=True)


@pytest.mark.parametrize("names", ["x_{} y_{}", "{}_images {}_labels", "{}X {}Y", "X{} Y{}"])
def test_an_npz_holds_several_sets(tmp_path, names):
    arrays = {}
    for count, part in enumerate(("test", "val", "train"), start=1):
        arrays |= dict(zip(names.format(part, part).split(), (IMAGES[:count], LABELS[:count]), strict=True))
    np.savez(tmp_path / "a.npz", **arrays)
    found = read_competition(tmp_path / "a.npz")
    assert [part.labels.tolist() for part in (found.test, found.val, found.train)] == [[2], [2, 0], [2, 0, 1]]
    assert_array_equal(found.test.images[..., 0], IMAGES[:1])


@pytest.mark.parametrize("names", [("X_train", "y_train"), ("images", "labels"), ("train", "train_labels")])
def test_npy_images_find_their_labels(tmp_path, names):
    for name, array in zip(names, (IMAGES, np.eye(3)[LABELS]), strict=True):
        np.save(tmp_path / name, array)
    for path in (tmp_path, tmp_path / f"{names[0]}.npy"):
        found = read_images(path)
        assert_array_equal(found.images, IMAGES[..., None], strict=True)
        assert found.labels.tolist() == LABELS.tolist()


def test_npz_labels_under_another_name_need_the_option(tmp_path):
    np.savez(tmp_path / "a.npz", images=IMAGES, animal=[b"cat", b"dog", b"cat"], ids=[7, 3, 9])
    with pytest.raises(ValueError, match=r"animal.*--label-column"):
        read_images(tmp_path / "a.npz")
    found = read_images(tmp_path / "a.npz", label_column="animal")
    assert (found.labels.tolist(), found.ids.tolist()) == (["cat", "dog", "cat"], [7, 3, 9])


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"weights": IMAGES}, "expected an array called"),
        ({"images": IMAGES.astype(object)}, "pickle"),
        ({"images": np.full((2, 4, 4), np.nan)}, "image 1 has a pixel"),
        ({"images": np.zeros((2, 1, 8, 8))}, "channels first"),
        ({"images": IMAGES, "labels": np.ones((3, 3))}, "expected one label"),
    ],
)
def test_bad_npz_is_refused(tmp_path, arrays, message):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(ValueError, match=f"a.npz: .*{message}"):
        read_images(tmp_path / "a.npz")
