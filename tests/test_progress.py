"""The progress line's speed, on a made-up clock that moves only while the host waits for the card."""

import re
from types import SimpleNamespace

import pytest
from helpers import blobs, small_cnn

from scratchnet.training import loop, progress


@pytest.mark.parametrize("line_seconds", [0, 1000], ids=["a line for each batch", "only the closing line"])
def test_speed_counts_the_wait_for_the_card_but_not_validation(monkeypatch, capsys, line_seconds):
    card, add, logs = SimpleNamespace(now=0, queued=0), loop.Tally.add, loop.Tally.logs

    def queue(tally, sums, batch):
        card.queued += batch.size / 10
        return add(tally, sums, batch)

    def wait(tally):
        card.now, card.queued = card.now + card.queued, 0
        return logs(tally)

    monkeypatch.setattr(loop.Tally, "add", queue)
    monkeypatch.setattr(loop.Tally, "logs", wait)
    monkeypatch.setattr(progress, "time", SimpleNamespace(perf_counter=lambda: card.now))
    monkeypatch.setattr(progress, "LINE_SECONDS", line_seconds)
    model, data = small_cnn(), blobs(30)
    model.fit(*data, 10, validation_data=data)
    model.evaluate(*data, 10)
    assert set(re.findall(r"(\S+) images/s", capsys.readouterr().out)) == {"10"}
