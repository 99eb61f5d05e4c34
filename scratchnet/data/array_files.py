"""Files of one array, IDX or .npy: the images in one, and their labels in another beside it."""

import re
from typing import cast

from scratchnet.archive import read_npy
from scratchnet.data.idx import read_idx
from scratchnet.data.image_set import ImageSet
from scratchnet.data.parts import words
from scratchnet.data.sources import Source, entries, open_bytes
from scratchnet.data.values import Shape, as_images, labels_of_array


def read_array_file(source: Source, shape: Shape | None) -> ImageSet:
    read = read_npy if ".npy" in source.name.lower() else read_idx
    with open_bytes(source) as stream:
        images = as_images(read(stream), shape)
    label_file = _label_file(source)
    if label_file is None:
        return ImageSet(images)
    with open_bytes(label_file) as stream:
        return ImageSet(images, labels_of_array(read(stream), len(images)))


def _label_file(source: Source) -> Source | None:
    """train-labels-idx1-ubyte for train-images-idx3-ubyte, and y_train.npy for X_train.npy, gzipped or not."""

    def role_and_rest(name: str) -> tuple[bool, list[str]]:
        found = words(re.sub(r"(?i)idx\d|\.gz$", "", name))
        rest = [word for word in found if not re.fullmatch(r"x|images?|imgs|data|y|labels?|targets?", word)]
        return any(re.fullmatch(r"y|labels?|targets?", word) for word in found), rest

    wanted = (True, role_and_rest(source.name)[1])
    beside = (entry for entry in entries(cast(Source, source.parent)) if entry.name != source.name)
    return next((entry for entry in beside if role_and_rest(entry.name) == wanted), None)
