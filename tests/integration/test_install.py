"""Installing as users do: into a clean environment, outside the checkout."""

import configparser
import json
import os
import shutil
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import nbformat
import numpy as np
import pandas as pd
import pytest
from competitions import EXAMPLES, pixel_table
from nbclient import NotebookClient

import scratchnet as sn

ROOT = EXAMPLES.parent


def call(*command, cwd=None):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    result = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
    return result.stdout


def environment_with(folder, *requirements):
    venv.create(folder)
    call(sys.executable, "-m", "pip", "--python", folder / "bin/python", "install", "--no-compile", *requirements)
    return folder / "bin"


def lowest_requirements():
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    return setup["options"]["install_requires"].split()


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a new repository, so that changes not yet committed are tested too."""
    folder = tmp_path_factory.mktemp("repository")
    shutil.copytree(ROOT / "scratchnet", folder / "scratchnet", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("setup.cfg", "pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, folder)
    for arguments in (["init"], ["add", "."], ["-c", "user.name=test", "-c", "user.email=", "commit", "-m", "Test"]):
        call("git", *arguments, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    call(sys.executable, "-m", "pip", "wheel", "--no-deps", repository, cwd=folder)
    return next(folder.glob("*.whl"))


def assert_trains(programs, folder):
    call(programs / "scratchnet", "train", "--recipe", "quick", "--epochs", "2", "--out", "out", cwd=folder)
    assert json.loads((folder / "out/metrics.json").read_text())["val_accuracy"] > 0.9


def test_the_wheel_carries_its_types_and_kernels(wheel):
    expected = [ROOT / "scratchnet/py.typed", *ROOT.glob("scratchnet/**/*.cu")]
    assert len(expected) > 1
    with zipfile.ZipFile(wheel) as archive:
        assert {path.relative_to(ROOT).as_posix() for path in expected} <= set(archive.namelist())


def test_the_wheel_trains_and_passes_the_tests_with_the_oldest_numpy_and_pandas(wheel, tmp_path):
    oldest = [line.replace(">=", "==") for line in lowest_requirements() if line.startswith(("numpy", "pandas"))]
    programs = environment_with(tmp_path / "venv", f"{wheel}[test]", *oldest)
    assert_trains(programs, tmp_path)
    for name in ("tests", "examples"):
        shutil.copytree(ROOT / name, tmp_path / name)
    shutil.copy(ROOT / "setup.cfg", tmp_path)
    # These spend their time outside NumPy and pandas, or on whole runs like the one above.
    slow = ["-k", "not (double or mutated_gradients)", "--ignore=tests/commands"]
    call(programs / "pytest", "-q", "-n", "auto", *slow, cwd=tmp_path)


def test_a_git_url_trains(repository, tmp_path):
    assert_trains(environment_with(tmp_path / "venv", f"git+{repository.as_uri()}"), tmp_path)


def test_the_kaggle_notebook_goes_from_the_wheel_to_a_submission(wheel, tmp_path, monkeypatch):
    programs = environment_with(tmp_path / "venv", "pip", "ipykernel", *lowest_requirements())
    monkeypatch.delenv("PYTHONPATH", raising=False)
    competition, working = tmp_path / "input/Kannada-MNIST", tmp_path / "working"
    for folder in (competition, working, tmp_path / "input/wheel"):
        folder.mkdir(parents=True)
    shutil.copy(wheel, tmp_path / "input/wheel")
    digits = sn.data.generated_digits(2100)
    pixel_table(digits.images[100:], label=digits.labels[100:]).to_csv(competition / "train.csv", index=False)
    pixel_table(digits.images[:50], label=digits.labels[:50]).to_csv(competition / "Dig-MNIST.csv", index=False)
    pixel_table(digits.images[:100], id=np.arange(100)).to_csv(competition / "test.csv", index=False)

    notebook = nbformat.read(EXAMPLES / "kaggle_kernel.ipynb", as_version=4)
    client = NotebookClient(notebook, timeout=300, resources={"metadata": {"path": working}})
    client.create_kernel_manager().kernel_spec.argv[0] = str(programs / "python")
    client.execute(cleanup_kc=True)

    assert (pd.read_csv(working / "submission.csv")["label"] == digits.labels[:100]).mean() > 0.9
    assert list(Path(programs.parent).glob("lib/*/site-packages/scratchnet"))
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    printed = "".join(output.get("text", "") for output in outputs)
    assert all(text in printed for text in ("Total parameters", "%|", "images/s"))
    assert sum("image/png" in output.get("data", ()) for output in outputs) == 3
