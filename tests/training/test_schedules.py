from pathlib import Path

import numpy as np
import pytest
from helpers import assert_same_weights, blobs, small_cnn

import scratchnet as sn
from scratchnet.optimizers.schedules import CosineDecay, OneCycle

FORMAT_1 = Path(__file__).parents[1] / "fixtures/format_1"  # its scheduled files are 6 steps into 12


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


def cosine(steps):
    return small_cnn(sn.optimizers.Adam(CosineDecay(0.01, steps)))


def test_a_loaded_model_goes_on_with_its_schedule_and_with_new_averages(tmp_path):
    model = cosine(20)
    model.fit(*blobs(), epochs=6, verbose=0)
    model.save(tmp_path / "model.npz")
    loaded = sn.load_model(tmp_path / "model.npz")
    assert loaded.optimizer.learning_rate == CosineDecay(0.01, 20)(18)
    model.compile(sn.optimizers.Adam(), model.loss)
    for step in (18, 19):
        model.optimizer.learning_rate = CosineDecay(0.01, 20)(step)
        for each in (model, loaded):
            each.train_on_batch(*blobs())
    assert_same_weights(loaded, model)


def test_a_loaded_models_run_resumes_exactly(tmp_path):
    def train(folder, epochs):
        model = sn.load_model(FORMAT_1 / "scheduled_model.npz")
        backup = sn.callbacks.BackupAndRestore(tmp_path / folder, delete_checkpoint=False)
        model.fit(*blobs(), epochs=epochs, verbose=0, callbacks=[backup])
        return model

    train("broken", 1)
    assert_same_weights(train("broken", 2), train("unbroken", 2))


@pytest.mark.parametrize("name", ["model", "checkpoint"])
def test_a_schedule_of_format_1_goes_on(name):
    assert sn.load_model(FORMAT_1 / f"scheduled_{name}.npz").optimizer.learning_rate == CosineDecay(0.01, 12)(6)


def test_a_loaded_schedule_can_be_rewound():
    rewound, compiled = (sn.load_model(FORMAT_1 / "scheduled_model.npz") for _ in range(2))
    rewound.optimizer.iterations = 0
    compiled.compile(cosine(12).optimizer, compiled.loss)
    for model in (rewound, compiled):
        model.fit(*blobs(), verbose=0)
    assert_same_weights(rewound, compiled)


@pytest.mark.parametrize("schedule", [CosineDecay(0, 2, warmup_target=0.01, warmup_steps=1), OneCycle(0.01, 3)])
def test_training_after_a_schedules_end_is_refused(schedule, tmp_path):
    model = small_cnn(sn.optimizers.Adam(schedule))
    model.fit(*blobs(), verbose=0)
    model.save(tmp_path / "model.npz")
    loaded = sn.load_model(tmp_path / "model.npz")
    for train in (model.fit, model.train_on_batch, loaded.fit):
        with pytest.raises(ValueError, match=r"schedule has ended.*Compile"):
            train(*blobs())
    assert_same_weights(model, loaded)


def test_a_fit_that_outlasts_its_schedule_says_so_and_returns():
    with pytest.warns(UserWarning, match="schedule has ended"):
        assert cosine(3).fit(*blobs(), epochs=2, verbose=0).epoch == [0, 1]
