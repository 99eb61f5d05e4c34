"""Keras's ways of turning pictures and arrays into batches."""

from scratchnet.preprocessing import image
from scratchnet.preprocessing.folders import image_dataset_from_directory

__all__ = ["image", "image_dataset_from_directory"]
