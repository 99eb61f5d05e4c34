"""Finding the data that the settings ask for."""

import hashlib
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from scratchnet.data import (
    Competition,
    ImageSet,
    download_kannada,
    find_competition,
    generated_digits,
    read_competition,
)
from scratchnet.data.layouts import found_sets
from scratchnet.data.pictures import Pictures
from scratchnet.experiments.run_folder import saved_settings
from scratchnet.experiments.saved_start import load_start
from scratchnet.pixels import image_shape, preparation
from scratchnet.settings import Settings

GENERATED_ROWS, GENERATED_TEST_ROWS = 10_000, 1_000
GENERATED_NOTICE = (
    "These digits are GENERATED from stroke outlines, not handwritten, so the scores and the submission say nothing "
    "about the competition. For the real ones pass --download, or get the files from "
    "https://www.kaggle.com/c/Kannada-MNIST/data and pass --data DIR."
)


def given_data(settings: Settings) -> Competition | None:
    """The data that --data or --download names, if either does."""
    path = download_kannada() if settings.download else settings.data
    if path is None:
        return None
    if settings.from_model:
        settings = _as_the_model_takes(settings, path)
    read = partial(
        read_competition,
        path,
        shape=settings.shape,
        label_column=settings.label_column,
        group_column=settings.group_column,
    )
    data = read(pictures=settings.pictures)
    begun = saved_settings(settings.out) if settings.resume else {}
    if begun and settings.pictures is None and begun.get("data") != data_digest(data.train):
        whole = read(pictures="photos")  # a run goes on with its pictures as it began with them
        return whole if begun.get("data") == data_digest(whole.train) else data
    return data


def _as_the_model_takes(settings: Settings, path: Path) -> Settings:
    """Pictures get the size and the preparation that the saved model knows, unless options say otherwise."""
    with found_sets(path, settings.label_column, settings.group_column) as (_, sets):
        if not isinstance(sets["train"], Pictures):
            return settings
    model = load_start(settings)
    prepared, shape = preparation(model.pixel_style), image_shape(model.input_shape or ())
    return replace(
        settings, shape=settings.shape or shape, pictures=settings.pictures or (prepared.pictures if prepared else None)
    )


def data_digest(images: ImageSet) -> str:
    class_names, classes = np.unique(np.asarray(images.labels), return_inverse=True)
    digest = hashlib.sha256(np.ascontiguousarray(images.images).data)
    digest.update(repr((images.images.shape, class_names.tolist())).encode() + classes.tobytes())
    return digest.hexdigest()[:16]


def kannada_data(settings: Settings) -> Competition:
    """The data named, or else the competition's files in a usual place, or else generated digits."""
    if settings.data is None and not settings.download:
        settings = replace(settings, data=find_competition())
        if settings.data:
            print(f"Found data in {settings.data}.")
    if data := given_data(settings):
        return data
    test = replace(generated_digits(GENERATED_TEST_ROWS, seed=1), labels=None, ids=np.arange(GENERATED_TEST_ROWS))
    return Competition(generated_digits(GENERATED_ROWS, seed=0), test, generated=True)
