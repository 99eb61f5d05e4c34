"""Reading images and competitions, writing submissions, and the built-in digits."""

from scratchnet.data.competition import Competition, find_competition, read_competition, write_submission, write_table
from scratchnet.data.download import download_kannada
from scratchnet.data.for_model import read_for_model
from scratchnet.data.generated import generated_digits
from scratchnet.data.image_set import ImageSet
from scratchnet.data.reading import read_images

__all__ = [
    "Competition",
    "ImageSet",
    "download_kannada",
    "find_competition",
    "generated_digits",
    "read_competition",
    "read_for_model",
    "read_images",
    "write_submission",
    "write_table",
]
