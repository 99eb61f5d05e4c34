"""A damaged file gives what it now says, or an error that names it. It never gives anything else."""

import gzip
import struct

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from idx_files import idx_bytes
from numpy.testing import assert_array_equal

from scratchnet.data.reading import read_images

IMAGES = np.random.default_rng(0).integers(0, 256, (4, 3, 3), np.uint8)
HEADER = b"label," + b",".join(b"pixel%d" % i for i in range(9)) + b"\n"
ROWS = b"".join(b"%d," % label + b",".join(b"%d" % v for v in image.flat) + b"\n" for label, image in enumerate(IMAGES))
CSV_PIECES = st.sampled_from([bytes([byte]) for byte in b'0179,,;.-e \t\n\r"x#\0\xff'] + [b"", b"nan", b"True"])


@st.composite
def mutations(draw, content, pieces):
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.sampled_from(range(len(content) + 1)))
        removed = draw(st.sampled_from([0, 0, 1, 1, 1, 4, len(content)]))
        content = content[:start] + draw(pieces) + content[start + removed :]
    return content


@pytest.fixture(scope="module")
def read_or_refuse(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mutated")

    def read(name, content):
        (folder / name).write_bytes(content)
        try:
            return read_images(folder / name)
        except ValueError as error:
            assert str(error).startswith(f"{folder / name}: ") and "\n" not in str(error)
            return None

    return read


@settings(max_examples=300)
@given(mutations(ROWS, CSV_PIECES))
def test_mutated_csv_rows(read_or_refuse, rows):
    if found := read_or_refuse("a.csv", HEADER + rows):
        lines = [line.rstrip(", ") for line in rows.decode().splitlines() if line.strip(',; \t"')]
        cells = [[cell.strip(' \t"') for cell in line.split(",")] for line in lines]
        assert_array_equal(found.images.reshape(-1, 9), np.float32([list(map(float, row[1:])) for row in cells]))
        as_label = str if found.labels.dtype.kind == "U" else float
        assert found.labels.tolist() == [as_label(row[0]) for row in cells]


@pytest.mark.filterwarnings("ignore:left out")
@settings(max_examples=300)
@given(mutations(HEADER[:-1], CSV_PIECES.filter(lambda piece: piece != b"9")))  # pixel9 is a valid new order
def test_mutated_csv_header(read_or_refuse, header):
    if found := read_or_refuse("a.csv", header + b"\n" + ROWS):
        assert_array_equal(found.images[..., 0], IMAGES)
        assert found.labels is None or found.labels.tolist() == [0, 1, 2, 3]  # without a name it is an index


@settings(max_examples=200)
@given(mutations(idx_bytes(IMAGES), st.binary(max_size=1)))
def test_mutated_idx(read_or_refuse, content):
    if found := read_or_refuse("a.idx", content):
        dtype = {0x08: np.uint8, 0x09: np.int8}[content[2]]
        assert len(found.images) == struct.unpack_from(">I", content, 4)[0]
        assert_array_equal(found.images.ravel(), np.frombuffer(content, dtype, offset=4 + 4 * content[3]))


@pytest.mark.parametrize(("name", "content"), [("a.csv.gz", HEADER + ROWS), ("a.idx.gz", idx_bytes(IMAGES))])
@settings(max_examples=100)
@given(data=st.data())
def test_mutated_gzip(read_or_refuse, name, content, data):
    if found := read_or_refuse(name, data.draw(mutations(gzip.compress(content, mtime=0), st.binary(max_size=1)))):
        assert_array_equal(found.images[..., 0], IMAGES)
