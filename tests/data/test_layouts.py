"""Folders of pictures, as people lay them out."""

import shutil
from pathlib import Path

import pytest
from PIL import Image

from scratchnet.data import read_competition, read_images

SHADES = {"a": 10, "b": 20, "c": 30, "d": 40, "1": 10, "2": 20, "001": 10, "002": 20}


@pytest.fixture
def make(tmp_path):
    def make(pictures, tables=()):
        for name in pictures.split():
            (tmp_path / "data" / name).parent.mkdir(parents=True, exist_ok=True)
            Image.new("L", (4, 4), SHADES[Path(name).stem]).save(tmp_path / "data" / name)
        for name, text in dict(tables).items():
            (tmp_path / "data" / name).write_text(text.replace(" ", "\n"))
        return tmp_path / "data"

    return make


def labels_by_shade(found):
    labels = [None] * len(found.images) if found.labels is None else found.labels.tolist()
    return dict(zip(found.images[:, 0, 0, 0].tolist(), labels, strict=True))


SPLIT = "train/a.png train/b.png test/c.png"
LAYOUTS = {
    "labels.csv": (SPLIT, {"labels.csv": "filename,label b.png,dog a.png,cat"}),
    "train.csv": (SPLIT, {"train.csv": "filename,label a.png,cat b.png,dog"}),
    "no suffixes": (SPLIT, {"trainLabels.csv": "id,breed a,cat b,dog"}),
    "numbers from a spreadsheet": ("train/001.png train/002.png test/c.png", {"train.csv": "id,y 1,cat 2.0,dog"}),
    "no header": (SPLIT, {"labels.csv": "a.png,cat b.png,dog"}),
    "label first, and an index": (SPLIT, {"labels.csv": ",label,image 0,cat,a.png 1,dog,b.png"}),
    "another machine's paths": (SPLIT, {"labels.csv": r"path;class C:\pets\train\a.png;cat C:\pets\train\B.PNG;dog"}),
    "one-hot": (SPLIT, {"train.csv": "image_id,dog,cat a,0,1 b,1,0"}),
    "empty test labels": (SPLIT, {"labels.csv": "file,label a.png,cat b.png,dog c.png,"}),
    "beside predictions": (SPLIT, {"train.csv": "id,label a,cat b,dog", "out.csv": "id,label c.png,cat"}),
    "in the set's folder": (SPLIT, {"train/_classes.csv": "filename,label a.png,cat b.png,dog"}),
    "one folder, two tables": (
        "images/a.png images/b.png images/c.png",
        {"train.csv": "id,label a,cat b,dog", "test.csv": "id c"},
    ),
    "one folder, and a sample": (
        "images/a.png images/b.png images/c.png",
        {"train.csv": "id,label a,cat b,dog", "sample_submission.csv": "id,label c,cat"},
    ),
    "a column of sets": ("a.png b.png c.png", {"pets.csv": "name,split,kind a,train,cat b,train,dog c,test,"}),
    "class folders": ("train/cat/a.png train/dog/b.png test/c.png", {}),
    "class folders and notes": ("train/cat/a.png train/dog/b.png test/c.png", {"sizes.csv": "file,kb a.png,1 b.png,2"}),
    "wrapped": ("pets/seg_train/seg_train/cat/a.png pets/seg_train/seg_train/dog/b.png pets/seg_test/new/c.png", {}),
}


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_sets(make, layout, zipped):
    path = make(*LAYOUTS[layout])
    found = read_competition(shutil.make_archive(path, "zip", path) if zipped else path)
    assert (labels_by_shade(found.train), labels_by_shade(found.test)) == ({10: "cat", 20: "dog"}, {30: None})


def test_the_table_itself_may_be_named(make):
    assert labels_by_shade(read_images(make(*LAYOUTS["train.csv"]) / "train.csv")) == {10: "cat", 20: "dog"}


def test_numbered_pictures_are_found_in_their_own_set_and_take_the_samples_ids(make):
    tables = {"train.csv": "label,id 2,1 1,2", "sample_submission.csv": "Id,Kind 2,0 1,0"}
    found = read_competition(make("train/1.png train/2.png test/1.png test/2.png", tables))
    assert labels_by_shade(found.train) == {10: 2, 20: 1}
    assert (found.test.ids.tolist(), list(labels_by_shade(found.test).items())) == ([2, 1], [(20, None), (10, None)])
    assert found.submission_columns == ("Id", "Kind")


@pytest.mark.parametrize("name", ["val", "valid", "Validation"])
def test_a_validation_folder_is_read(make, name):
    found = read_competition(make(f"train/cat/a.png train/dog/b.png {name}/dog/d.png"))
    assert (labels_by_shade(found.val), found.test) == ({40: "dog"}, None)


def test_a_picture_in_no_row_is_named(make):
    with pytest.warns(UserWarning, match=r"left out.*d\.png"):
        read_images(make("a.png b.png d.png", {"labels.csv": "id,label a,cat b,dog"}))


@pytest.mark.parametrize(
    ("pictures", "table", "message"),
    [
        (SPLIT, None, "no labels.*labels.csv"),
        (SPLIT, "id,label a,cat b,dog e,dog", "line 4: 'e' is not among the pictures"),
        (SPLIT, "id,label a,cat b,dog a,dog", "two labels"),
        (SPLIT, "id,label a,cat b,", "label of train/b.png: the cell is empty"),
        (SPLIT, "id,kind,owner a,cat,Ann b,dog,Bo", "'kind' or column 'owner' could be the label"),
        ("a.png a.jpg b.png", "id,label a,cat b,dog", "could be a.jpg or a.png"),
    ],
)
def test_unclear_labels_are_refused(make, pictures, table, message):
    with pytest.raises(ValueError, match=message):
        read_competition(make(pictures, {"labels.csv": table} if table else {}))


def test_label_and_group_columns_can_be_named(make):
    path = make(SPLIT, {"train.csv": "id,kind,owner a,cat,Ann b,dog,Bo", "test.csv": "id,owner c,Cy"})
    found = read_competition(path, label_column="kind", group_column="owner")
    assert (found.train.labels.tolist(), found.train.groups.tolist()) == (["cat", "dog"], ["Ann", "Bo"])
    assert found.test.labels is None
