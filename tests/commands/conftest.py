import pytest
from competitions import write_competition


@pytest.fixture(autouse=True)
def in_a_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def data(tmp_path):
    return write_competition(tmp_path / "competition")


@pytest.fixture
def no_report(monkeypatch):
    """Drawing the report takes longer than these tiny runs do."""
    monkeypatch.setattr("scratchnet.experiments.outcome.report_html", lambda results: "")
