import gzip
import io
import tracemalloc
import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from scratchnet.data import limits, pixel_csv
from scratchnet.data.reading import read_images

LABELS = np.array([5, 0, 4, 1, 9, 2, 1, 3, 1, 4, 3, 5])
IMAGES = np.pad(np.random.default_rng(0).integers(0, 256, (12, 4, 4, 1), np.uint8), ((0, 0), (1, 1), (1, 1), (0, 0)))
PIXELS = pd.DataFrame(IMAGES.reshape(12, 36)).add_prefix("pixel")
TABLE = pd.concat([pd.Series(LABELS, name="label"), PIXELS], axis=1)
LABEL_LAST = PIXELS.assign(label=LABELS)
CLEAN = TABLE.to_csv(index=False, lineterminator="\n")


def csv(frame, **options):
    return frame.to_csv(**{"index": False, "lineterminator": "\n", **options})


def named(names):
    return csv(TABLE.set_axis(["label", *names], axis=1))


def shuffled(frame):
    return frame.sample(frac=1, axis=1, random_state=0)


def with_cell(line, column, cell):
    rows = [row.split(",") for row in CLEAN.splitlines()]
    rows[line - 1][column] = cell
    return "\n".join(map(",".join, rows))


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.setattr(pixel_csv, "CELLS_PER_CHUNK", 100)  # several chunks to a file

    def read(content, **options):
        (tmp_path / "digits.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_images(tmp_path / "digits.csv", **options)

    return read


PACKED = pd.DataFrame({"label": LABELS, "pixels": [" ".join(map(str, image.flat)) for image in IMAGES]})
GRID = [f"{row}x{column}" for row in range(1, 7) for column in range(1, 7)]
FORMS = {
    "clean": CLEAN,
    "no header": csv(TABLE, header=False),
    "no header, label last": csv(LABEL_LAST, header=False),
    "label last": csv(LABEL_LAST),
    "capitals": CLEAN.upper(),
    "unusual label name": CLEAN.replace("label", "numeral"),
    "pixels from 1": named(f"pixel{i}" for i in range(1, 37)),
    "grid names": named(GRID),
    "numbered pixels": named(range(36)),
    "numbered columns": csv(TABLE.set_axis(range(37), axis=1)),
    "numbered twice from 0": csv(TABLE.set_axis([0, *range(36)], axis=1)),
    "shuffled": csv(shuffled(TABLE)),
    "shuffled grid": csv(shuffled(TABLE.set_axis(["label", *GRID], axis=1))),
    "sorted as text": csv(TABLE.sort_index(axis=1)),
    "index": csv(TABLE, index=True),
    "index twice": csv(TABLE.reset_index(names="Unnamed: 0"), index=True),
    "semicolons": csv(TABLE, sep=";"),
    "tabs": csv(TABLE, sep="\t"),
    "savetxt": "# " + csv(TABLE.astype(float), sep=" ", float_format="%.18e"),
    "floats": csv(TABLE.astype(float)),
    "decimal commas": csv(TABLE.astype(float), sep=";", decimal=","),
    "quoted decimal commas": csv(TABLE.astype(float), decimal=","),
    "all quoted": csv(TABLE, quoting=1),
    "spaces after commas": CLEAN.replace(",", ", "),
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n,,,\n"),
    "title": "Digits, scanned 2019\nsep=,\n\n" + CLEAN,
    "padded title": "Digits" + "," * 36 + "\n" + CLEAN,
    "trailing commas": CLEAN.replace("\n", ",\n"),
    "blank first column": "," + CLEAN.replace("\n", "\n,"),
    "pixels in one cell": csv(PACKED),
    "pixels in one cell, quoted": csv(PACKED[["pixels", "label"]], quoting=1, sep=";"),
    "pixels in one cell, no header": csv(PACKED, header=False),
    "no last newline": CLEAN.rstrip(),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_like_the_clean_file(read, form):
    found = read(FORMS[form])
    assert_array_equal(found.images, IMAGES, strict=True)
    assert_array_equal(found.labels, LABELS, strict=True)
    assert found.ids is None


def test_packed_files_read_like_the_clean_file(tmp_path):
    (tmp_path / "a.CSV.GZ").write_bytes(gzip.compress(CLEAN.encode()))
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.csv", CLEAN)
        archive.writestr("__MACOSX/._a.csv", "clutter")
    assert_array_equal(read_images(tmp_path / "a.CSV.GZ").images, IMAGES)
    assert_array_equal(read_images(tmp_path / "a.zip").images, IMAGES)


@pytest.mark.parametrize("header", [True, False])
def test_784_pixels_load_alone_or_with_a_label_or_id_and_783_do_not(read, header):
    pixels = pd.DataFrame(np.zeros((12, 784), int)).add_prefix("pixel")
    alone = read(csv(pixels, header=header))
    labelled = read(csv(pd.concat([TABLE.label, pixels], axis=1), header=header))
    identified = read(csv(pixels.reset_index(names="id"), header=header))
    assert alone.images.shape == labelled.images.shape == identified.images.shape == (12, 28, 28, 1)
    assert alone.labels is alone.ids is labelled.ids is identified.labels is None
    assert_array_equal(labelled.labels, LABELS)
    assert_array_equal(identified.ids, range(12))
    with pytest.raises(ValueError, match=r"783 pixel columns.*shape= \(--shape\)"):
        read(csv(pixels.iloc[:, 1:], header=header))


@pytest.mark.parametrize("ids", [[7, 3, 9], ["007", "1", "2"], ["a,b", "NA", "1.0"], ["9" * 30, "1", "2"]])
def test_ids_are_kept_as_typed(read, ids):
    assert read(csv(PIXELS[:3].assign(ID=ids))).ids.tolist() == ids


def test_an_index_that_does_not_just_count_is_the_id(read):
    assert read(csv(TABLE.loc[[7, 3, 9]], index=True)).ids.tolist() == [7, 3, 9]


def test_id_and_label_without_a_header(read):
    found = read(csv(LABEL_LAST, index=True, header=False))
    assert_array_equal(found.labels, LABELS)
    assert_array_equal(found.ids, range(12))


@pytest.mark.parametrize("labels", [["cat", "None", "ಒಂದು"], ["1", "A", "B"], ["01", "1", "2"], [-1, 300, 2]])
@pytest.mark.parametrize("header", [True, False])
def test_labels_keep_their_values(read, labels, header):
    assert read(csv(PIXELS[:3].assign(label=labels), header=header)).labels.tolist() == labels


@pytest.mark.parametrize("value", [256, -1, 0.5, 1e30])
def test_one_value_outside_a_byte_makes_all_float32(read, value):
    expected = IMAGES.astype(np.float32)
    expected[-1, 0, 0] = value
    assert_array_equal(read(with_cell(13, 1, str(value))).images, expected, strict=True)


def test_other_shapes_come_from_the_option_or_the_names(read):
    assert read(CLEAN, shape=(4, 9)).images.shape == (12, 4, 9, 1)
    assert read(FORMS["no header"], shape=(3, 4, 3)).images.shape == (12, 3, 4, 3)
    assert read(named(f"{row}x{column}" for row in range(4) for column in range(9))).images.shape == (12, 4, 9, 1)
    with pytest.raises(ValueError, match="36 pixel columns, which is not the 784"):
        read(CLEAN, shape=(28, 28))
    with pytest.raises(ValueError, match="must be"):
        read(CLEAN, shape=(6, -6))


@pytest.mark.parametrize("name", ["{colour}{pixel}", "pixel{pixel}_{colour}"])
@pytest.mark.parametrize("shape", [None, (2, 2, 3)])
def test_columns_named_for_colours_are_put_in_their_channels(read, name, shape):
    names = [name.format(colour=colour, pixel=pixel) for colour in "rgb" for pixel in range(4)]
    found = read(csv(pd.DataFrame([[7, 251, 252, 253, 254] + [0] * 8], columns=["label", *names])), shape=shape)
    assert found.images.tolist() == [[[[251, 0, 0], [252, 0, 0]], [[253, 0, 0], [254, 0, 0]]]]


@pytest.mark.parametrize("shape", [(3, 2, 6), (1, 6, 6)])
def test_a_shape_with_its_channels_first_is_refused(read, shape):
    with pytest.raises(ValueError, match="channels last"):
        read(CLEAN, shape=shape)


@pytest.mark.parametrize("index", [False, True])
@pytest.mark.parametrize("table", [TABLE, PIXELS])
def test_a_first_row_that_pandas_made_into_names_is_a_header(read, table, index):
    found = read(csv(pd.read_csv(io.StringIO(csv(table, header=False))), index=index))
    assert_array_equal(found.images, IMAGES[1:], strict=True)
    assert found.labels is None if table is PIXELS else found.labels.tolist() == LABELS[1:].tolist()


def test_a_column_that_names_the_set_is_not_the_label(read):
    with pytest.warns(UserWarning, match="column 'Usage'"):
        found = read(csv(PACKED.rename(columns={"label": "emotion"}).assign(Usage="Training")))
    assert_array_equal(found.images, IMAGES)
    assert_array_equal(found.labels, LABELS)


def test_one_long_label_does_not_widen_every_row(tmp_path):
    def peak(label):
        (tmp_path / "a.csv").write_text(f"label,p0,p1,p2,p3\n{label},0,0,0,1\n" + "a,0,1,0,0\n" * 5000)
        tracemalloc.start()
        assert read_images(tmp_path / "a.csv").labels[0] == label
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return used

    assert peak("b" * 255) < 1.5 * peak("b")


def test_a_missing_pixel_column_is_not_made_up_by_the_label(read):
    with pytest.raises(ValueError, match="35 pixel columns"):
        read(csv(TABLE.drop(columns="pixel7")))


def test_label_column_settles_which_end(read):
    content = csv(PIXELS.assign(label=0), header=False)
    with pytest.raises(ValueError, match=r"label_column= \(--label-column\)"):
        read(content)
    assert_array_equal(read(content, label_column="last").images, IMAGES)


def test_label_column_settles_which_name(read):
    content = csv(PIXELS.assign(numeral=LABELS, writer=LABELS % 2))
    with pytest.raises(ValueError, match=r"'numeral'.*'writer'.*--label-column"):
        read(content)
    assert_array_equal(read(content, label_column="Writer").labels, LABELS % 2)
    assert read(content, label_column="none").labels is None
    with pytest.raises(ValueError, match="no single column is called 'colour'"):
        read(content, label_column="colour")


def test_a_column_of_remarks_is_left_out_with_a_warning(read):
    with pytest.warns(UserWarning, match="column 'Remarks'"):
        found = read(csv(TABLE.assign(Remarks=["smudged, faint"] + [""] * 11)))
    assert_array_equal(found.images, IMAGES)
    assert_array_equal(found.labels, LABELS)


FAULTS = {
    "line 5, column 'pixel2': the cell is empty": with_cell(5, 3, ""),
    "line 5, column 'pixel35': the cell is empty": with_cell(5, 36, ""),
    "line 5, column 'label': the cell is empty": with_cell(5, 0, ""),
    "line 7, column 'pixel2': .* found 'ink'": "Title\n\n" + with_cell(5, 3, "ink"),
    "line 2, column 'pixel2': .* found 'NaN'": with_cell(2, 3, "NaN"),
    "line 2, column 'pixel2': .* found '1e99'": with_cell(2, 3, "1e99"),
    "line 4, column 'label': .* found '2.5'": with_cell(4, 0, "2.5"),
    "line 4, column 'label': .* found 'l'": with_cell(4, 0, "l"),
    "line 4, column 'label': .* over the limit": with_cell(4, 0, "x" * 256),
    "line 5: the row goes on after column 'pixel35'": with_cell(5, 3, "0,0"),
    "line 13, column 'pixel33': .* cut off": CLEAN[:-7],
    "line 2: the row goes on": "5,0,0\n" + FORMS["no header"],
    "line 14, column 'pixel0': .* found 'pixel0'": CLEAN + CLEAN,
    "line 5: a quotation mark": with_cell(5, 3, '"1'),
    "line 1 is not UTF-8": CLEAN.encode("utf-16"),
    "the 36 pixel columns cannot be put in order": CLEAN.replace("pixel7,", "pixel70,"),
    "the file is empty": "\n",
    "there are no rows": CLEAN.splitlines()[0],
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_fault_is_reported_with_its_place(read, message):
    with pytest.raises(ValueError, match=f"digits.csv: {message}"):
        read(FAULTS[message])


def test_missing_and_cut_off_files_are_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"a\.csv"):
        read_images(tmp_path / "a.csv")
    for name in ("a.csv.gz", "a.zip", "a.npz"):
        (tmp_path / name).write_bytes(gzip.compress(CLEAN.encode())[:-20])
        with pytest.raises(ValueError, match=f"{name}: .*cut off"):
            read_images(tmp_path / name)


@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_LINES", "MAX_LINE_LENGTH", "MAX_COLUMNS"])
def test_a_file_past_a_limit_is_refused(read, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 10)
    with pytest.raises(ValueError, match="over the limit of 10 "):
        read(CLEAN)


def test_a_gzip_that_grows_implausibly_is_refused_early(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "SMALL_BYTES", 1000)
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(b"0,0,0,0\n" * 100_000))
    with pytest.raises(ValueError, match="over the limit"):
        read_images(tmp_path / "a.csv.gz")


def test_the_size_limit_counts_unpacked_bytes(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", 1000)
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(b"0" * 1001))
    np.savez_compressed(tmp_path / "a.npz", images=np.zeros((10, 10, 10)))
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.csv", "0" * 1001)
    for name in ("a.csv.gz", "a.npz", "a.zip"):
        with pytest.raises(ValueError, match=f"{name}: it is over the limit of 1,000 unpacked bytes"):
            read_images(tmp_path / name)


def test_a_row_of_totals_is_not_taken_for_an_image(tmp_path):
    rows = ["label,p0,p1,p2,p3", "a,200,0,1,2", "b,100,0,3,4", "a,50,0,5,6", "Total,350,0,9,12"]
    (tmp_path / "totals.csv").write_text("\n".join(rows))
    with pytest.raises(ValueError, match="line 5 holds the totals"):
        read_images(tmp_path / "totals.csv")
