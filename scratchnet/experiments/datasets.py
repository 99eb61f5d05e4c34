"""Finding the data that the settings ask for."""

from dataclasses import replace

import numpy as np

from scratchnet.data import Competition, download_kannada, find_competition, generated_digits, read_competition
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
    return read_competition(
        path, shape=settings.shape, label_column=settings.label_column, group_column=settings.group_column
    )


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
