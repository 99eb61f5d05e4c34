"""MNIST: handwritten digits, by LeCun, Cortes and Burges."""

import numpy as np

from scratchnet.data.download import Splits, cache_folder, fetch

BASE_URL = "https://storage.googleapis.com/tensorflow/tf-keras-datasets/"
CHECKSUMS = {"mnist.npz": "731c5ac602752760c8e48fbffcf8c3b850d9dc2a2aedcf2cc48468fc17b673d1"}


def load_data(path: str = "mnist.npz") -> Splits:
    """60,000 and 10,000 images (N, 28, 28) with labels (N,), all uint8. `path` names the file, within the cache."""
    file = fetch(BASE_URL + "mnist.npz", cache_folder("MNIST") / path, CHECKSUMS["mnist.npz"])
    with np.load(file, allow_pickle=False) as arrays:
        return (arrays["x_train"], arrays["y_train"]), (arrays["x_test"], arrays["y_test"])
