import numpy as np
import pytest
from helpers import assert_same_weights, blobs, small_cnn

import scratchnet as sn
from scratchnet.schedules import CosineDecay, OneCycle


def test_one_cycle_rises_to_its_peak_and_falls_to_zero():
    np.testing.assert_allclose(
        [OneCycle(6, 8, warmup=0.25)(step) for step in range(10)], [2, 4, 6, 5, 4, 3, 2, 1, 0, 0]
    )


def test_cosine_decay_warms_up_and_ends_at_alpha():
    schedule = CosineDecay(1, 4, alpha=0.2, warmup_target=5, warmup_steps=2)
    np.testing.assert_allclose([schedule(step) for step in (0, 1, 2, 4, 6, 9)], [1, 3, 5, 3, 1, 1])


def scheduled(device="cpu"):
    return small_cnn(sn.optimizers.Adam(OneCycle(0.01, 12)), device, "float64")


@pytest.mark.parametrize("device", ["cpu", "gpu-graph"])
def test_replayed_steps_follow_the_schedule(gpu, device):
    model, by_hand = scheduled(device), small_cnn(dtype="float64")

    class EveryStep(sn.callbacks.Callback):
        def on_train_batch_begin(self, batch, logs):
            self.model.optimizer.learning_rate = OneCycle(0.01, 12)(self.model.steps_taken)

    model.fit(*blobs(), epochs=4, verbose=0)
    by_hand.fit(*blobs(), epochs=4, verbose=0, callbacks=[EveryStep()])
    assert_same_weights(model, by_hand, 1e-7)


def test_a_schedule_is_resumed_and_saved(tmp_path):
    unbroken = scheduled()
    unbroken.fit(*blobs(), epochs=4, verbose=0)
    for epochs in (2, 4):
        model, backup = scheduled(), sn.callbacks.BackupAndRestore(tmp_path, delete_checkpoint=False)
        model.fit(*blobs(), epochs=epochs, verbose=0, callbacks=[backup])
    assert_same_weights(model, unbroken)
    assert vars(sn.load_model(backup.path).optimizer.schedule) == vars(OneCycle(0.01, 12))


def test_a_callback_cannot_silently_lose_to_a_schedule():
    with pytest.raises(ValueError, match="follows a schedule"):
        scheduled().fit(*blobs(), verbose=0, callbacks=[sn.callbacks.LearningRateScheduler(lambda *_: 0.1)])
