"""Finding the sets of images in a file or folder, and their labels."""

import re
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple, cast

import pandas as pd

from scratchnet.data.csv_table import CsvTable
from scratchnet.data.idx import IDX_NAME
from scratchnet.data.label_table import MOST_COLUMNS, Row, part_of, paths_by_name, read_label_table
from scratchnet.data.npz import parts_in_npz
from scratchnet.data.parts import part_named, words
from scratchnet.data.pictures import Pictures, is_picture
from scratchnet.data.sources import Source, entries, note_input, open_bytes, readable_name, unzipped
from scratchnet.data.values import as_ids, as_labels
from scratchnet.files import StrPath
from scratchnet.names import name_array

SAMPLE_SUBMISSION = re.compile(r"sample.?submission\.csv", re.IGNORECASE)
TABLE_NAME = re.compile(r"\.(csv|tsv|npz|npy)(\.gz|\.zip)?$", re.IGNORECASE)
BEFORE_PSEUDO_LABELS, TEST_PROBABILITIES = "before-pseudo-labels", "test_probabilities.csv"
RUN_OUTPUTS = (  # that could be taken for data
    *("checkpoints", BEFORE_PSEUDO_LABELS, "model.npz", TEST_PROBABILITIES),
    *("history.csv", "epochs.csv", "validation.csv"),
)

_CSV_NAME = re.compile(r"\.[ct]sv(\.gz)?$", re.IGNORECASE)
_LABEL_WORDS = {"label", "labels", "y", "target", "targets"}
_OUTPUT_WORDS = {"submission", "prediction", "predictions"}


class Table(NamedTuple):
    """A set whose pixels are numbers in one file."""

    source: Source
    part: str | None = None  # which of an .npz's sets


Sets = dict[str, Table | Pictures]  # by "train", "val", "test" and "dig"; a set that stands alone is "train"


@contextmanager
def found_sets(
    path: StrPath, label_column: str | None = None, group_column: str | None = None
) -> Iterator[tuple[Source, Sets]]:
    """Yield the file or folder, opened if it is a zip, and its sets."""
    with ExitStack() as stack:
        source = stack.enter_context(unzipped(Path(path).expanduser()))
        yield source, _Finder(stack, label_column, group_column).sets(source)


def find_parts(folder: Source) -> dict[str, Source]:
    """train.csv, mnist_test.csv, t10k-images-idx3-ubyte, val/ and the like. Without a training set there are none."""
    found, by_stem = _contents(folder), defaultdict[str, dict[str, Source]](dict)
    only_parts = all(part_named(entry.name) for entry in found if entry.is_dir())
    for entry in found:
        part = part_named(entry.name)
        # Beside one called car, a folder called train with only pictures in it is a class.
        if part and (_is_table(entry) or (entry.is_dir() and (part != "train" or only_parts or _is_split(entry)))):
            by_stem[part].setdefault(entry.name.lower().split(".")[0], entry)  # train.csv stands for train.csv.gz too
    if "train" not in by_stem:
        return {}
    for part, stems in by_stem.items():
        if len(stems) > 1 and part not in stems:
            raise ValueError(f"{folder}: any of {[entry.name for entry in stems.values()]} could be the {part} set")
    return {part: stems.get(part) or next(iter(stems.values())) for part, stems in by_stem.items()}


class _Finder(NamedTuple):
    stack: ExitStack  # keeps zips open
    label_column: str | None
    group_column: str | None

    def sets(self, source: Source) -> Sets:
        source = self.stack.enter_context(unzipped(source))
        if source.is_dir():
            return self._in_folder(source)
        note_input(source)
        if source.suffix.lower() == ".npz":
            return {part: Table(source, stored) for part, stored in parts_in_npz(source).items()}
        if _may_be_picture(source):
            return {"train": Pictures(source, [source], name_array([readable_name(source)]))}
        if _CSV_NAME.search(source.name) and _may_name_pictures(source):
            folder = cast(Source, source.parent)
            if rows := self._rows([source], paths := _pictures_under(folder)):
                sets = _listed(source, rows, paths)
                return sets if len(sets) > 1 else {"train": next(iter(sets.values()))}
        return {"train": Table(source)}

    def _in_folder(self, folder: Source) -> Sets:
        found = _contents(folder)
        if sets := self._by_label_tables(folder, found):
            return sets
        if parts := find_parts(folder):
            return {part: self._one_set(entry, part) for part, entry in parts.items()}
        subfolders = [entry for entry in found if entry.is_dir()]
        pictures = [entry for entry in found if entry.is_file() and _may_be_picture(entry)]
        if pictures and subfolders:
            raise ValueError(f"{folder}: it holds both pictures and folders; put {pictures[0].name} in a class folder")
        if pictures:
            _warn_left_out([entry for entry in set(found) - set(pictures) if not _is_csv(entry)], "not being pictures")
            return {"train": Pictures(folder, pictures, name_array([readable_name(file) for file in pictures]))}
        if len(subfolders) == 1 and _is_split(subfolders[0]):  # as unpacking a zip often leaves
            return self.sets(subfolders[0])
        if subfolders:
            return {"train": _class_folders(folder, subfolders)}
        if len(tables := list(filter(_is_table, found))) != 1:
            names = [entry.name for entry in found[:10]]
            raise ValueError(f"{folder}: expected train.csv, pictures or a folder for each class, but found {names}")
        return self.sets(tables[0])

    def _one_set(self, source: Source, part: str) -> Table | Pictures:
        sets = self.sets(source)
        return sets.get(part) or next(iter(sets.values()))

    def _by_label_tables(self, folder: Source, found: list[Source]) -> Sets:
        """The sets that CSV files here list, and those in folders that they leave alone."""
        tables = [entry for entry in found if _is_csv(entry) and not _OUTPUT_WORDS & set(words(entry.name))]
        named = [table for table in tables if part_named(table.name) or "label" in table.name.lower()]
        for table in named:
            note_input(table)
        if self.label_column == "none":  # then only a list of a set's pictures matters
            tables = named = [table for table in named if part_named(table.name)]
        holds_pixels = any(part_named(table.name) == "train" and _width(table) > MOST_COLUMNS for table in named)
        if not tables or holds_pixels or not (paths := _pictures_under(folder)):
            return {}
        places = {path.rpartition("/")[0] for path in paths}
        has_class_folders = sum(not part_named(place.rpartition("/")[2]) for place in places) > 1
        if not (rows := self._rows(named or ([] if has_class_folders and not self.label_column else tables), paths)):
            return {}
        if has_class_folders and all(row.label is None for row in rows):
            rows = [row._replace(label=["", *row.path.split("/")][-2] or None) for row in rows]
        listed_parts = {row.part for row in rows}
        if "test" not in listed_parts and (samples := [e for e in found if SAMPLE_SUBMISSION.fullmatch(e.name)]):
            listed = {row.path for row in rows}
            unlisted = paths_by_name({path: file for path, file in paths.items() if path not in listed})
            rows += read_label_table(samples[0], unlisted, "test", "none", None)
        sets, listed = _listed(folder, rows, paths), {row.path for row in rows}
        left_out = [path for path in paths if path not in listed and (part_of(path) or "train") in sets]
        _warn_left_out([paths[path] for path in left_out], "being in no row of the labels")
        for entry in found:
            if entry.is_dir() and (part := part_named(entry.name)) and part not in sets:
                sets[part] = self._one_set(entry, part)
        return sets if "train" in sets else {"train": next(iter(sets.values()))}

    def _rows(self, tables: list[Source], paths: dict[str, Source]) -> list[Row]:
        index, rows = paths_by_name(paths), dict[str, Row]()
        for table in tables:
            for row in read_label_table(table, index, part_named(table.name), self.label_column, self.group_column):
                known = rows.setdefault(row.path, row)
                if None not in (known.label, row.label) and str(known.label) != str(row.label):
                    raise ValueError(f"{table}: {row.id!r} has two labels, {known.label!r} and {row.label!r}")
                part = known.part if row.part == "train" else row.part  # labels.csv may cover what test.csv lists
                rows[row.path] = (known if row.label is None else row)._replace(part=part)
        return list(rows.values())


def _listed(source: Source, rows: list[Row], paths: dict[str, Source]) -> Sets:
    sets: Sets = {}
    for part in dict.fromkeys(row.part for row in rows):
        files, _, ids, labels, groups = zip(*(row for row in rows if row.part == part), strict=True)

        def place(row: int, files: Sequence[str] = files) -> str:
            return f"{source}: the label of {files[row]}"

        cells = pd.Series(["" if label is None else label for label in labels], dtype=object)
        sets[part] = Pictures(
            source,
            [paths[path] for path in files],
            as_ids(pd.Series(ids), place),
            None if set(labels) == {None} else as_labels(cells, place),
            None if None in groups else as_ids(pd.Series(groups), place),
        )
    return sets


def _class_folders(source: Source, folders: list[Source]) -> Pictures:
    files, labels, others = list[Source](), list[str](), list[Source]()
    for folder in folders:
        found = {entry: entry.is_file() and _may_be_picture(entry) for entry in entries(folder)}
        if not any(found.values()) or any(entry.is_dir() for entry in found):
            raise ValueError(f"{folder}: expected the pictures of one class here, and no further folders")
        files += [entry for entry in found if found[entry]]
        others += [entry for entry in found if not found[entry]]
        labels += [readable_name(folder)] * (len(files) - len(labels))
    _warn_left_out(others, "not being pictures")
    ids = name_array([f"{label}/{readable_name(file)}" for label, file in zip(labels, files, strict=True)])
    return Pictures(source, files, ids, as_labels(pd.Series(labels), lambda row: str(files[row].parent)))


def _pictures_under(folder: Source, prefix: str = "", depth: int = 4) -> dict[str, Source]:
    """By their paths within the folder. The depth is limited, since a link may lead back up."""
    paths: dict[str, Source] = {}
    for entry in _contents(folder):
        if entry.is_dir() and depth:
            paths |= _pictures_under(entry, f"{prefix}{readable_name(entry)}/", depth - 1)
        elif entry.is_file() and _may_be_picture(entry):
            paths[prefix + readable_name(entry)] = entry
    return paths


def _contents(folder: Source) -> list[Source]:
    """Without what training runs have written there."""
    own = RUN_OUTPUTS if _is_run(folder) else ()
    return [
        entry for entry in entries(folder) if entry.name not in own and not (entry.is_dir() and _holds_only_runs(entry))
    ]


def _is_run(folder: Source) -> bool:
    return (folder / "settings.json").exists() and ((folder / "checkpoints").exists() or (folder / ".lock").exists())


def _holds_only_runs(folder: Source) -> bool:
    inside = [entry for entry in folder.iterdir() if entry.is_dir() and entry.name != BEFORE_PSEUDO_LABELS]
    return (_is_run(folder) and len(inside) < 2) or (bool(inside) and all(map(_is_run, inside)))


def _is_split(folder: Source) -> bool:
    return any(entry.is_dir() or _is_csv(entry) for entry in entries(folder))


def _is_csv(entry: Source) -> bool:
    return bool(_CSV_NAME.search(entry.name)) and entry.is_file()


def _is_table(entry: Source) -> bool:
    has_format = TABLE_NAME.search(entry.name) or IDX_NAME.search(entry.name)
    return bool(has_format) and entry.is_file() and not (_LABEL_WORDS | _OUTPUT_WORDS) & set(words(entry.name))


def _may_be_picture(file: Source) -> bool:
    return not TABLE_NAME.search(file.name) and is_picture(file)


def _width(file: Source) -> int:
    with open_bytes(file) as stream:
        return CsvTable(stream).width


def _may_name_pictures(file: Source) -> bool:
    """Too few columns for pixels, or a cell that ends like a picture's name."""
    with open_bytes(file) as stream:
        table = CsvTable(stream)
        return table.width < 4 or (table.width < 16 and bool(re.search(r"\.[a-zA-Z]{3}", next(table.rows([])).rest)))


def _warn_left_out(files: list[Source], reason: str) -> None:
    if files:
        more = f" and {len(files) - 3:,} more" * (len(files) > 3)
        warnings.warn(f"left out, {reason}: {', '.join(sorted(map(str, files))[:3])}{more}", stacklevel=2)
