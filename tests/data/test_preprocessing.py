import io
import subprocess
import sys
from itertools import islice

import numpy as np
import pytest
from PIL import Image

import scratchnet as sn
from scratchnet.preprocessing.image import ImageDataGenerator
from scratchnet.utils import array_to_img, image_dataset_from_directory, img_to_array, load_img

X, Y = np.random.default_rng(0).integers(256, size=(10, 6, 8, 3), dtype=np.uint8), np.arange(10)


def labels_of(batches):
    return np.concatenate([y for _, y in batches]).ravel().tolist()


def shades_of(batches):
    return [int(image[0, 0, 0]) for x, _ in batches for image in x]


def sources(**ranges):
    """For 400 draws, the input's (row, column) that the centre shows, and how that changes down and across."""
    grid = np.stack(np.mgrid[-10:11, -20:21], axis=-1)
    x = next(ImageDataGenerator(**ranges).flow(np.tile(grid, (400, 1, 1, 1)), batch_size=400))
    return x[:, 10, 20], x[:, 11, 20] - x[:, 10, 20], x[:, 10, 21] - x[:, 10, 20]


def spans(values, low, high):
    margin = (high - low) / 20
    return low - 1e-4 <= values.min() <= low + margin + 1e-4 and high - margin - 1e-4 <= values.max() <= high + 1e-4


def test_each_range_has_the_unit_and_the_axis_that_its_name_says():
    centre = sources(height_shift_range=0.2, width_shift_range=3.0)[0]
    assert spans(centre[:, 0], -4.2, 4.2)
    assert spans(centre[:, 1], -3, 3)
    assert set(sources(width_shift_range=3)[0][:, 1].round(3)) == {-2, -1, 0, 1, 2}
    assert spans(np.degrees(np.arctan2(*sources(rotation_range=30)[2].T)), -30, 30)
    assert spans(np.degrees(np.arctan2(*sources(shear_range=20)[1].T[::-1])), -20, 20)
    assert spans(sources(zoom_range=0.25)[1][:, 0], 0.75, 1.25)
    _, down, across = sources(zoom_range=[0.5, 0.9], horizontal_flip=True)
    assert spans(down[:, 0], 0.5, 0.9)
    assert 0.4 < np.mean(across[:, 1] < 0) < 0.6
    assert abs(np.corrcoef(down[:, 0], abs(across[:, 1]))[0, 1]) < 0.2
    assert set(sources(vertical_flip=True)[1][:, 0].round(3)) == {-1, 1}


def test_fill_brightness_and_channel_shift():
    def batch(**options):
        return next(ImageDataGenerator(**options).flow(np.tile([[[50], [100], [200]]], (300, 3, 1, 1)), None, 300))

    assert batch(zoom_range=(3, 3), fill_mode="constant", cval=7)[0, 1, :, 0].tolist() == [7, 100, 7]
    assert spans((bright := batch(brightness_range=(0.5, 1.5)))[:, 0, 1], 50, 150)
    assert bright.max() == 255
    assert spans((shifted := batch(channel_shift_range=20))[:, 0, 1], 80, 120)
    assert (shifted.min(), shifted.max()) == (50, 200)


def test_a_flow_has_no_end_and_each_pass_holds_every_row_in_a_new_order():
    before, flow = X.copy(), ImageDataGenerator(rescale=1 / 255).flow(X, Y, batch_size=4)
    batches = list(islice(flow, 6))
    assert (len(flow), flow.n, [len(y) for _, y in batches]) == (3, 10, [4, 4, 2] * 2)
    assert sorted(labels_of(batches[:3])) == sorted(labels_of(batches[3:])) == Y.tolist()
    assert labels_of(batches[:3]) != labels_of(batches[3:])
    for x, y in [*batches, flow[1], next(flow)]:
        np.testing.assert_allclose(x, (before[y] / 255).astype(np.float32), rtol=1e-6, strict=True)


def test_a_model_takes_one_pass_of_a_flow():
    model = sn.Sequential([sn.layers.Flatten(), sn.layers.Dense(10, "softmax")])
    model.compile("adam", "sparse_categorical_crossentropy")
    flow = ImageDataGenerator(rescale=1 / 255).flow(X, Y, batch_size=4, shuffle=False)
    model.fit(flow, validation_data=flow, epochs=2, verbose=0)
    assert model.steps_taken == 6
    next(flow)  # which must not shift what the model gets
    np.testing.assert_allclose(model.predict(flow, verbose=0), model.predict(X / 255, verbose=0), atol=1e-6)


def test_a_seed_fixes_the_distortions_which_differ_from_batch_to_batch():
    generator = ImageDataGenerator(rotation_range=40)
    first, again, other = (list(islice(generator.flow(X, shuffle=False, seed=seed), 3)) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert len({x.tobytes() for x in first + other}) == 6


def test_the_validation_subset_is_the_first_rows():
    generator = ImageDataGenerator(validation_split=0.3)
    for subset, rows in (("validation", slice(3)), ("training", slice(3, None))):
        np.testing.assert_array_equal(next(generator.flow(X, Y % 2, shuffle=False, subset=subset))[0], X[rows])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ImageDataGenerator(zca_whitening=True), "zca_whitening"),
        (lambda: ImageDataGenerator(data_format="channels_first"), "data_format"),
        (lambda: ImageDataGenerator(width_shift_range=[-1, 1]), "width_shift_range"),
        (lambda: ImageDataGenerator().flow(X[..., 0]), r"x\[..., None\]"),
        (lambda: ImageDataGenerator().flow(X, Y[1:]), "same number of rows"),
        (lambda: ImageDataGenerator().flow(X, save_to_dir="out"), "save_to_dir"),
        (lambda: ImageDataGenerator().flow(X, Y, sample_weight=Y), "sample_weight"),
        (lambda: ImageDataGenerator().flow(X, subset="training"), "validation_split"),
        (lambda: ImageDataGenerator(validation_split=0.01).flow(X, subset="validation"), "no images"),
        (lambda: ImageDataGenerator(validation_split=0.5).flow(X, Y // 5, subset="training"), "shuffle them"),
        (lambda: next(ImageDataGenerator(featurewise_center=True).flow(X)), r"fit\(x\)"),
    ],
)
def test_a_generator_refuses(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@pytest.fixture
def folder(tmp_path):
    """Six cats and four dogs, each of one shade that gives its number."""
    for number in range(10):
        (place := tmp_path / ("cat" if number < 6 else "dog" if number < 9 else "dog/young")).mkdir(exist_ok=True)
        Image.new("RGB", (9 + number, 7), (number,) * 3).save(place / f"{number}.png")
    (tmp_path / "cat/notes.txt").write_text("not a picture")
    return tmp_path


def test_a_folder_gives_batches_with_their_labels(folder):
    dataset = image_dataset_from_directory(folder, image_size=(4, 5), batch_size=4)
    x, y = next(iter(dataset))
    assert (dataset.class_names, len(dataset), x.shape, x.dtype) == (["cat", "dog"], 3, (4, 4, 5, 3), np.float32)
    assert y.tolist() == (x[:, 0, 0, 0] >= 6).tolist()
    assert sorted(shades_of(dataset)) == list(range(10))
    assert shades_of(dataset) != shades_of(dataset)


@pytest.mark.parametrize(
    ("options", "last"),
    [
        ({"label_mode": "binary"}, [1]),
        ({"label_mode": "categorical", "class_names": ["dog", "cat"]}, [0, 1]),
        ({"labels": list(range(10))}, 9),
    ],
)
def test_the_kinds_of_label(folder, options, last):
    ((x, y),) = image_dataset_from_directory(folder, shuffle=False, color_mode="grayscale", **options)
    assert (x.shape, y[-1].tolist()) == ((10, 256, 256, 1), last)


def test_the_subsets_of_a_folder_do_not_overlap(folder):
    options = {"validation_split": 0.3, "seed": 5, "image_size": (2, 2)}
    training, validation = image_dataset_from_directory(folder, subset="both", **options)
    assert sorted(shades_of(training) + shades_of(validation)) == list(range(10))
    assert image_dataset_from_directory(folder, subset="validation", **options).file_paths == validation.file_paths
    assert len(validation.file_paths) == 3
    with pytest.raises(ValueError, match="seed"):
        image_dataset_from_directory(folder, validation_split=0.3, subset="training")
    with pytest.raises(ValueError, match="a folder of pictures for each class"):
        image_dataset_from_directory(folder / "cat")


def test_the_idioms_of_tf_data(folder):
    dataset = image_dataset_from_directory(folder, image_size=(2, 2), batch_size=2)
    assert sorted(shades_of(dataset.take(2)) + shades_of(dataset.skip(2))) == list(range(10))
    ordered = image_dataset_from_directory(folder, image_size=(2, 2), batch_size=1, shuffle=False)
    doubled = shades_of(ordered.map(lambda x, y: (2 * x, y), num_parallel_calls=4).cache().shuffle(9).prefetch(-1))
    assert doubled != sorted(doubled) == list(range(0, 20, 2))
    with pytest.raises(AttributeError, match="for images, labels in dataset"):
        dataset.unbatch()


def test_a_flow_from_a_folder_holds_out_the_first_of_each_class(folder):
    generator = ImageDataGenerator(validation_split=0.5)
    flow = generator.flow_from_directory(folder, (3, 4), class_mode="binary", shuffle=False, subset="validation")
    assert (shades_of([flow[0]]), labels_of([flow[0]])) == ([0, 1, 2, 6, 7], flow.classes.tolist())
    assert (flow.class_indices, flow.samples, flow.filenames[-1][-5:]) == ({"cat": 0, "dog": 1}, 5, "7.png")


def test_one_picture(tmp_path):
    array_to_img(X[0], scale=False).save(path := tmp_path / "a.png")
    for source in (str(path), io.BytesIO(path.read_bytes())):
        np.testing.assert_array_equal(img_to_array(load_img(source)), X[0].astype(np.float32), strict=True)
    assert img_to_array(load_img(path, "grayscale", target_size=(3, 5))).shape == (3, 5, 1)
    np.testing.assert_array_equal(load_img(path, target_size=(6, 6), keep_aspect_ratio=True), X[0, :, 1:7])
    assert np.asarray(array_to_img([[[-1], [0], [1]]])).tolist() == [[0, 127, 255]]
    path.write_bytes(path.read_bytes()[:60])
    with pytest.raises(ValueError, match=r"a\.png: the picture cannot be decoded"):
        load_img(path)


def test_a_missing_utility_says_what_to_write():
    with pytest.raises(ImportError, match=r"model\.summary\(\)"):
        from scratchnet.utils import plot_model  # noqa: F401
    assert not hasattr(sn.utils, "anything_else")


def test_importing_the_package_leaves_the_slow_libraries_alone():
    code = "import sys, scratchnet; assert not {'pandas', 'matplotlib', 'pooch'} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", code], check=True)
