"""Train a CNN on Kaggle's Digit Recognizer competition and write a submission.

Without --data it looks in ./data/digit-recognizer, ../input/digit-recognizer and /kaggle/input/digit-recognizer.
"""

from dataclasses import replace
from pathlib import Path

import scratchnet as sn

USUAL_PLACES = ("data/digit-recognizer", "../input/digit-recognizer", "/kaggle/input/digit-recognizer")


def main() -> None:
    settings = sn.cli.parse_settings(__doc__, recipe="compact4")
    found = next((place for place in map(Path, USUAL_PLACES) if place.exists()), None)
    settings = replace(settings, data=settings.data or found)
    if settings.data is None or settings.download:
        raise ValueError("Get the files from https://www.kaggle.com/c/digit-recognizer/data and pass --data DIR.")
    sn.commands.train(settings)  # the steps of train_kannada.py


if __name__ == "__main__":
    with sn.cli.plain_errors():
        main()
