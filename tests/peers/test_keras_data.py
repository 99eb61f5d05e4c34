import keras
import numpy as np
import pytest
from keras.src.legacy.preprocessing.image import ImageDataGenerator as KerasGenerator
from keras.src.utils.dataset_utils import get_training_or_validation_split, index_directory
from PIL import Image

import scratchnet as sn
from scratchnet.preprocessing.image import ImageDataGenerator

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning:keras")

X = np.random.default_rng(0).integers(256, size=(12, 9, 7, 3), dtype=np.uint8)


@pytest.fixture
def folder(tmp_path):
    for row, image in enumerate(X):
        (place := tmp_path / ["b", "a", "a/inner", "c"][row % 4]).mkdir(exist_ok=True)
        Image.fromarray(image).save(place / f"{row}.png")
    return tmp_path


@pytest.mark.parametrize(
    "options",
    [
        {"rescale": 1 / 255, "featurewise_center": True},
        {"featurewise_std_normalization": True},
        {"samplewise_center": True, "preprocessing_function": np.sqrt, "rescale": 2},
        {"samplewise_std_normalization": True},
        {"zoom_range": (0.7, 0.7)},
        {"zoom_range": (1.6, 1.6)},
    ],
    ids=str,
)
def test_a_flow_gives_the_same_batches(options):
    batches = []
    for kind in (ImageDataGenerator, KerasGenerator):
        (generator := kind(validation_split=0.25, **options)).fit(X)
        batches.append(generator.flow(X[:, :7], batch_size=5, shuffle=False, subset="training")[1])
    np.testing.assert_allclose(*batches, atol=1e-3, strict=True)


@pytest.mark.parametrize("mode", ["categorical", "sparse"])
def test_a_flow_from_a_folder_gives_the_same_batches(folder, mode):
    ours, theirs = (
        kind(validation_split=0.4).flow_from_directory(
            folder, (5, 6), class_mode=mode, shuffle=False, subset="training"
        )
        for kind in (ImageDataGenerator, KerasGenerator)
    )
    assert (ours.filenames, ours.class_indices) == (theirs.filenames, theirs.class_indices)
    for found, expected in zip(next(ours), next(theirs), strict=True):
        np.testing.assert_array_equal(found, expected)


def test_a_seed_holds_out_the_same_files(folder):
    files, labels, names = index_directory(str(folder), "inferred", (".png",), seed=7)
    dataset = sn.utils.image_dataset_from_directory(folder, seed=7, validation_split=0.4, subset="validation")
    assert dataset.file_paths == get_training_or_validation_split(files, labels, 0.4, "validation")[0]
    assert dataset.class_names == names


@pytest.mark.parametrize(
    "options", [{}, {"color_mode": "grayscale", "target_size": (4, 5), "interpolation": "bicubic"}]
)
def test_a_picture_gives_the_same_array(folder, options):
    arrays = (each.img_to_array(each.load_img(folder / "b/0.png", **options)) for each in (sn.utils, keras.utils))
    np.testing.assert_array_equal(*arrays, strict=True)
