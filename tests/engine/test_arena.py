from itertools import combinations

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import scratchnet as sn
from scratchnet import layers
from scratchnet.engine.arena import ALIGNMENT, Home, pack

homes = st.builds(lambda size, first, span: Home(size, first, first + span), *map(st.integers, (0, 0, 0), (3000, 9, 4)))


@given(st.lists(homes, max_size=20))
def test_arrays_in_use_together_never_overlap(homes):
    size = pack(homes)
    assert all(home.offset % ALIGNMENT == 0 and home.offset + home.size <= size for home in homes)
    for a, b in combinations(homes, 2):
        if a.first <= b.last and b.first <= a.last:
            assert a.offset + a.size <= b.offset or b.offset + b.size <= a.offset


def test_small_arrays_share_the_room_of_a_spent_large_one():
    assert pack([Home(4096, 0, 0), *(Home(1024, 1, 2) for _ in range(4))]) == 4096


def test_batch_norm_on_large_images_needs_no_image_of_partial_sums(workers):
    workers(1)
    model = sn.Sequential([sn.Input((128, 256, 8)), layers.BatchNormalization(), layers.GlobalAveragePooling2D()])
    model.compile("sgd", "mse")
    x = np.ones((16, 128, 256, 8), np.float32)
    model.train_on_batch(x, x[:, 0, 0])
    with model.engine() as engine:
        assert sum(scratch.nbytes for scratch in engine._crew._devices[0]._own.values()) < x.nbytes / 4
