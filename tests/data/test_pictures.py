import os
import shutil
import sys
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import ExifTags, Image, ImageDraw

from scratchnet.data import limits
from scratchnet.data.reading import read_images


def read_digits(path, **options):
    return read_images(path, pictures="digits", **options)


def draw_seven():
    """How much ink covers each pixel, 0 to 1, of a 7 that is off centre."""
    picture = Image.new("L", (300, 200))
    ImageDraw.Draw(picture).line([(50, 40), (120, 40), (75, 150)], fill=255, width=12)
    return np.asarray(picture) / 255


def grey(values):
    return Image.fromarray(np.clip(values, 0, 255).astype(np.uint8))


INK = draw_seven()
LIGHT = np.linspace(120, 220, 300) + np.random.default_rng(0).normal(0, 3, INK.shape)
VIGNETTE = 220 - 100 * np.add.outer(np.linspace(-0.4, 0.6, 200) ** 2, np.linspace(-0.3, 0.7, 300) ** 2)
SPECK = np.pad(np.ones((2, 2)), ((190, 8), (280, 18)))
LOOKS = {
    "black on white.png": grey(255 - 255 * INK),
    "uneven paper.jpg": grey(LIGHT * (1 - 0.7 * INK)),
    "pencil, dark corners.jpg": grey(VIGNETTE * (1 - 0.35 * INK)),
    "shadow.JPEG": grey(np.where(np.arange(300) < 170, 230, 140) * (1 - 0.7 * INK)),
    "chalk.jpg": grey(LIGHT / 2 + 130 * INK),
    "speck.png": grey(255 - 255 * (INK + SPECK)),
    "black on nothing.png": Image.merge("LA", [grey(0 * INK), grey(255 * INK)]),
    "white on nothing.png": Image.merge("LA", [grey(255 + 0 * INK), grey(255 * INK)]),
    "16 bits.png": Image.fromarray((60000 - 50000 * INK).astype(np.uint16)),
    "palette.png": grey(255 - 255 * INK).convert("P"),
    "large.jpg": grey(255 - 255 * INK).resize((2400, 1600)).convert("RGB"),
    "cropped.png": grey(255 - 255 * INK).crop(grey(255 * INK).getbbox()),
}


@pytest.fixture
def seven(tmp_path):
    grey(255 * INK).save(tmp_path / "seven.png")
    return read_digits(tmp_path / "seven.png")


def test_a_picture_is_cropped_scaled_and_centred_by_mass(seven):
    assert (seven.images.shape, seven.images.dtype, seven.images.max()) == ((1, 28, 28, 1), np.uint8, 255)
    assert (seven.labels, seven.ids.tolist()) == (None, ["seven.png"])
    image = seven.images[0, ..., 0]
    assert image.any(axis=1).sum() == 20
    assert_allclose([np.average(axis, weights=image) for axis in np.indices(image.shape)], 14, atol=0.5)


@pytest.mark.parametrize("name", LOOKS)
def test_every_look_gives_the_same_digit(tmp_path, seven, name):
    LOOKS[name].save(tmp_path / name)
    image = read_digits(tmp_path / name).images[0, ..., 0]
    nudged = [np.roll(image, (y, x), (0, 1)) for y in (-1, 0, 1) for x in (-1, 0, 1)]  # the centre is rounded
    assert max(np.corrcoef(each.ravel(), seven.images.ravel())[0, 1] for each in nudged) > 0.95


def test_a_photo_is_turned_upright(tmp_path, seven):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    grey(255 * INK).transpose(Image.Transpose.ROTATE_90).save(tmp_path / "a.jpg", exif=exif, quality=100)
    assert_allclose(read_digits(tmp_path / "a.jpg").images, seven.images, atol=3)


def test_a_flat_folder_is_read_as_single_pictures(tmp_path, seven):
    shutil.copy(tmp_path / "seven.png", tmp_path / "copy.png")
    found = read_digits(tmp_path, shape=(14, 20, 3))
    assert (found.images.shape, found.ids.tolist()) == ((2, 14, 20, 3), ["copy.png", "seven.png"])


def test_bad_pictures_are_refused(tmp_path, seven, monkeypatch):
    grey(LIGHT).save(tmp_path / "blank.png")
    (tmp_path / "cut.png").write_bytes((tmp_path / "seven.png").read_bytes()[:200])
    (tmp_path / "text.png").write_text("hello")
    for name, message in {"blank": "is blank", "cut": "cannot be decoded", "text": "not a picture"}.items():
        with pytest.raises(ValueError, match=f"{name}.png: .*{message}"):
            read_digits(tmp_path / f"{name}.png")
    monkeypatch.setattr(limits, "MAX_PICTURE_PIXELS", 100)
    with pytest.raises(ValueError, match="limit of 100 pixels"):
        read_images(tmp_path / "seven.png")


def save_classes(folder, names, images):
    for name, image in zip(names, images, strict=True):
        (folder / name).mkdir(parents=True)
        (folder / name / ".DS_Store").touch()
        Image.fromarray(image).save(folder / name / "a.png")


@pytest.mark.parametrize(("labels", "shape"), [([1, 2], (2, 4, 5)), (["car", "train"], (2, 4, 5, 3))])
def test_class_folders_are_read_as_stored_even_from_a_zip(tmp_path, labels, shape):
    images = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    save_classes(tmp_path / "set", map(str, labels), images)
    for path in (tmp_path / "set", shutil.make_archive(tmp_path / "set", "zip", tmp_path, "set")):
        found = read_images(path)
        assert_array_equal(found.images, images.reshape(2, 4, 5, -1), strict=True)
        assert found.labels.tolist() == labels


def test_pictures_of_mixed_sizes_and_modes_get_one_shape(tmp_path):
    save_classes(tmp_path, "ab", [np.zeros((100, 100), np.uint8), np.zeros((100, 300, 3), np.uint8)])
    assert read_images(tmp_path).images.shape == (2, 32, 64, 3)
    assert read_images(tmp_path, shape=(5, 4, 1)).images.shape == (2, 5, 4, 1)


def test_whatever_pillow_opens_is_read_and_the_rest_is_named(tmp_path):
    formats = {"a.jfif": "JPEG", "b.jpe": "JPEG", "c.bmp": "BMP", "d.tif": "TIFF", "e.webp": "WEBP", "f": "PNG"}
    formats |= {"g.gif": "GIF", "h.dat": "PPM"} | (
        {"i.avif": "AVIF"} if ".avif" in Image.registered_extensions() else {}
    )
    for name, kind in formats.items():
        Image.new("RGB", (8, 8), (200, 30, 90)).save(tmp_path / name, kind)
    (tmp_path / "notes.txt").write_text("taken in May")
    with pytest.warns(UserWarning, match=r"left out.*notes\.txt"):
        found = read_images(tmp_path)
    assert found.ids.tolist() == list(formats)
    assert np.abs(found.images - np.array([200, 30, 90])).max() < 5
    (tmp_path / "notes.txt").rename(tmp_path / "j.heic")
    with pytest.raises(ValueError, match=r"j\.heic: it is not a picture that Pillow can open"):
        read_images(tmp_path)


@pytest.mark.parametrize("pictures", ["photos", "digits"])
def test_depth_transparency_and_folder_make_no_difference(tmp_path, pictures):
    ink = np.uint8(255 * INK)
    looks = {
        "a.png": Image.fromarray(255 - ink),
        "b.png": Image.fromarray((255 - ink) * np.uint16(257)),
        "c.tif": Image.fromarray((255 - ink) / np.float32(255)),
        "d.png": Image.merge("RGBA", [grey(0 * ink)] * 3 + [grey(ink)]),
    }
    (tmp_path / "seven").mkdir()
    for name, picture in looks.items():
        picture.save(tmp_path / "seven" / name)
    options = {"shape": (200, 300, 1), "pictures": pictures}
    alone = read_images(tmp_path / "seven/a.png", **options).images
    assert np.ptp(alone) == 255
    assert_array_equal(read_images(tmp_path, **options).images, alone.repeat(4, axis=0))


def test_white_ink_on_transparency_stays_visible(tmp_path):
    LOOKS["white on nothing.png"].save(tmp_path / "a.png")
    assert_array_equal(read_images(tmp_path / "a.png").images[0, ..., 0], 255 * INK)


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere names must be Unicode")
def test_a_name_that_is_not_utf_8_is_spelled_out(tmp_path):
    save_classes(tmp_path, [os.fsdecode(b"caf\xe9"), "tea"], np.zeros((2, 4, 4), np.uint8))
    found = read_images(tmp_path)
    assert (found.labels.tolist(), found.ids[0]) == ([r"caf\xe9", "tea"], r"caf\xe9/a.png")


def test_the_work_on_a_zip_grows_in_step_with_its_folders(tmp_path):
    Image.new("L", (2, 2)).save(tmp_path / "a.png")

    def calls(folders):
        with zipfile.ZipFile(tmp_path / f"{folders}.zip", "w") as archive:
            for name in range(folders):
                archive.write(tmp_path / "a.png", f"{name}/a.png")
        events = []
        sys.setprofile(lambda *_: events.append(None))
        try:
            assert len(read_images(tmp_path / f"{folders}.zip").images) == folders
        finally:
            sys.setprofile(None)
        return len(events)

    assert calls(100) < 2.2 * calls(50)
