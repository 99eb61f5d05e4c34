import gzip
import shutil
from pathlib import Path

import numpy as np
import pytest

from scratchnet.data import competition
from scratchnet.data.competition import find_competition, read_competition, write_submission
from scratchnet.data.reading import read_images

TRAIN = "label,p0,p1,p2,p3\n1,0,9,9,0\n2,0,8,8,0\n"
TEST = "id,p0,p1,p2,p3\n7,0,1,1,0\n3,0,2,2,0\n9,0,3,3,0\n"
TEST_WITHOUT_IDS = "p0,p1,p2,p3\n0,1,1,0\n0,2,2,0\n"


def make(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / name).write_bytes(gzip.compress(text.encode()) if name.endswith(".gz") else text.encode())
    return folder


@pytest.mark.parametrize("packing", ["folder", "zip", "zip of the folder"])
def test_a_competition_is_read_whole(tmp_path, packing):
    files = {"Train.CSV": TRAIN, "test.csv.gz": TEST, "Dig-MNIST.csv": TRAIN, "test_labels.csv": "id,label\n7,1\n"}
    path = make(tmp_path / "kannada", files)
    if packing != "folder":
        path = shutil.make_archive(path, "zip", *([path] if packing == "zip" else [tmp_path, "kannada"]))
    found = read_competition(path)
    assert found.train.labels.tolist() == found.dig.labels.tolist() == read_images(path).labels.tolist() == [1, 2]
    assert (found.test.ids.tolist(), found.submission_columns) == ([7, 3, 9], ("id", "label"))


@pytest.mark.parametrize(
    ("sample", "ids", "columns"),
    [
        (None, [1, 2], ("ImageId", "Label")),
        ("Key,Digit\n10,0\n20,0\n", [10, 20], ("Key", "Digit")),
        ("Key,Digit\n10,0\n", [1, 2], ("Key", "Digit")),
    ],
)
def test_missing_ids_come_from_the_sample_submission_or_count_from_1(tmp_path, sample, ids, columns):
    files = {"train.csv": TRAIN, "test.csv": TEST_WITHOUT_IDS} | ({"sample_submission.csv": sample} if sample else {})
    found = read_competition(make(tmp_path, files))
    assert (found.test.ids.tolist(), found.submission_columns) == (ids, columns)


@pytest.mark.parametrize(("test", "labels"), [("0,1,1,0\n", None), ("0,1,1,0,0\n", [0])])
def test_label_column_applies_to_the_test_set_only_if_it_has_labels(tmp_path, test, labels):
    found = read_competition(make(tmp_path, {"train.csv": "0,1,1,0,0\n", "test.csv": test}), label_column="last")
    assert found.test.images.ravel().tolist() == [0, 1, 1, 0]
    assert found.test.labels == labels


def test_a_single_file_is_a_competition_without_a_test_set(tmp_path):
    found = read_competition(make(tmp_path, {"train.csv": TRAIN, "test.csv": TEST}) / "train.csv")
    assert (len(found.train.images), found.test, found.dig) == (2, None, None)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"train.csv": TEST}, "train.csv: these images have no labels"),
        ({"train.csv": TRAIN, "test.csv": "0,0,0,0,1,0,0,0,0\n"}, "test.csv: a row has 9 pixel columns"),
        ({"train.csv": TRAIN, "test.csv": TEST, "sample_submission.csv": "a,b,c\n1,2,3\n"}, "two columns"),
        ({"a_train.csv": TRAIN, "b_train.csv": TRAIN}, "could be the train set"),
        ({"notes.txt": ""}, "expected train.csv"),
    ],
)
def test_a_bad_competition_is_refused(tmp_path, files, message):
    with pytest.raises(ValueError, match=message):
        read_competition(make(tmp_path, files))


@pytest.fixture
def empty_project(tmp_path, monkeypatch):
    monkeypatch.chdir(make(tmp_path / "working", {}))
    monkeypatch.delenv("KAGGLE_KERNEL_RUN_TYPE", raising=False)
    monkeypatch.setattr(competition, "USUAL_PLACES", [p for p in competition.USUAL_PLACES if not p.startswith("/")])


def test_the_nearest_competition_is_found(empty_project):
    assert find_competition() is None
    on_kaggle = make(Path("../input/Kannada-MNIST"), {"train.csv": TRAIN, "test.csv": TEST})
    assert find_competition() == on_kaggle
    shutil.make_archive("data/Kannada-MNIST", "zip", on_kaggle)
    assert find_competition() == Path("data/Kannada-MNIST.zip")
    for place in ("data/Kannada-MNIST", "data"):
        assert make(Path(place), {"train.csv": TRAIN}) == find_competition()


def test_on_kaggle_missing_data_is_explained(empty_project, monkeypatch):
    monkeypatch.setenv("KAGGLE_KERNEL_RUN_TYPE", "Interactive")
    with pytest.raises(FileNotFoundError, match="Add Input"):
        find_competition()


def test_a_submission_keeps_ids_and_labels_in_order(tmp_path):
    write_submission(tmp_path / "s.csv", np.array(["007", "a,b", "-3"]), np.array([-1, 0, 1]), ("ImageId", "Label"))
    assert (tmp_path / "s.csv").read_bytes() == b'ImageId,Label\n007,-1\n"a,b",0\n-3,1\n'


def test_a_submission_holds_no_formulas(tmp_path):
    write_submission(tmp_path / "s.csv", ["=1+1", "@a"], ["-1+2", "+b"], ("=id", "label"))
    assert (tmp_path / "s.csv").read_text() == "'=id,label\n'=1+1,'-1+2\n'@a,'+b\n"


def test_a_submission_needs_a_label_for_each_id(tmp_path):
    with pytest.raises(ValueError, match="one label for each id"):
        write_submission(tmp_path / "s.csv", [1, 2], [1])
    assert not list(tmp_path.iterdir())
