"""Fashion-MNIST: ten kinds of clothing, by Xiao, Rasul and Vollgraf of Zalando."""

import numpy as np

from scratchnet.data.download import Splits, cache_folder, fetch
from scratchnet.data.idx import read_idx
from scratchnet.data.sources import open_bytes

BASE_URL = "https://storage.googleapis.com/tensorflow/tf-keras-datasets/"
CHECKSUMS = {
    "train-images-idx3-ubyte.gz": "3aede38d61863908ad78613f6a32ed271626dd12800ba2636569512369268a84",
    "train-labels-idx1-ubyte.gz": "a04f17134ac03560a47e3764e11b92fc97de4d1bfaf8ba1a3aa29af54cc90845",
    "t10k-images-idx3-ubyte.gz": "346e55b948d973a97e58d2351dde16a484bd415d4595297633bb08f03db6a073",
    "t10k-labels-idx1-ubyte.gz": "67da17c76eaffca5446c3361aaab5c3cd6d1c2608764d35dfb1850b086bf8dd5",
}


def load_data() -> Splits:
    """60,000 and 10,000 images (N, 28, 28) with labels (N,), all uint8."""
    x_train, y_train, x_test, y_test = map(_read, CHECKSUMS)
    return (x_train, y_train), (x_test, y_test)


def _read(name: str) -> np.ndarray:
    with open_bytes(fetch(BASE_URL + name, cache_folder("Fashion-MNIST") / name, CHECKSUMS[name])) as stream:
        return read_idx(stream).copy()  # one that can be written to
