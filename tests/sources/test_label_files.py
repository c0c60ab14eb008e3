import contextlib
import hashlib
import itertools
import json
import sys

import pytest

from pixelgate import DataError
from pixelgate.sources import ConvertOptions, convert
from tests.sources.tables_support import facts_of, lines
from tests.support import by_name, labels_of, make_folder, mutations

EXPECTED = {"001.jpg": "café", "002.jpg": "dog, big", "003.png": "café"}
CLEAN = 'file_name,label\n001.jpg,café\n002.jpg,"dog, big"\n003.png,café\n'
SAVED_AS = {
    "hugging face": CLEAN,
    "kaggle": 'id,label\n001,café\n002,"dog, big"\n003,café\n',
    "zeros lost": 'id,label\n1,café\n2,"dog, big"\n3.0,café\n',
    "excel": (
        "sep=;\r\nFile Name;Label\r\n001.jpg;café\r\n002.jpg;dog, big\r\n003.png;café\r\n;\r\n"
    ).encode("cp1252"),
    "bom": CLEAN.encode("utf-8-sig"),
    "unicode text": "Image\tCLASS\n001.JPG\tcafé\n002.jpg\tdog, big\n003.png\tcafé".encode(
        "utf-16"
    ),
    "old mac": CLEAN.replace("\n", "\r"),
    "title and gaps": (
        'My photos,2024\n\nname , breed\n\n 001.jpg , café\n002.jpg, "dog, big"\n,\n003.png,café\n'
    ),
    "no header": CLEAN.partition("\n")[2],
    "pandas": (
        ',Label,notes,path\n1,café,x,.\\001.jpg\n2,"dog, '
        'big",,C:\\data\\002.jpg\n3,café,,./003.png\n'
    ),
    "empty cells at the end": CLEAN.replace("café\n", "café,,\n"),
    "decimal commas": "Bild;Gewicht;Label\n1;1,2;café\n2;0,3;dog, big\n3;2,1;café\n",
    "another language": "Fotos 2024\nDatei|Art\n001.jpg|café\n002.jpg|dog, big\n003.png|café\n",
    "spaces": 'img/001.jpg café\nimg/002.jpg "dog, big"\nimg/003.png café\n',
    "json by name": json.dumps(EXPECTED),
    "repeated header": CLEAN + CLEAN,
    "json lines": (
        '{"file_name": "001.jpg", "label": "café"}\n\n{"label": "dog, big", "file_name": '
        '"002.jpg"}\n{"file_name": "003.png", "label": "caf\\u00e9"}'
    ),
}


def source_with(tmp_path, table, name="metadata.csv"):
    return make_folder(tmp_path / "in", {**dict.fromkeys(EXPECTED), name: table})


@pytest.mark.parametrize("form", SAVED_AS)
def test_tables_as_people_save_them(tmp_path, form):
    manifest = convert(source_with(tmp_path, SAVED_AS[form]), tmp_path / "out")
    assert labels_of(tmp_path / "out") == EXPECTED
    assert "missing-files" not in {each.code for each in manifest.warnings}


def test_the_kaggle_layout(tmp_path):
    tables = {
        "trainLabels.csv": "id,label\n1,0\n2,1\n3,1\n",
        "sample_submission.csv": "id,label\n1,7\n",
    }
    images = ["train/1.png", "train/2.png", "train/3.png", "test/1.png"]
    manifest = convert(
        make_folder(tmp_path / "in", {**dict.fromkeys(images), **tables}), tmp_path / "out"
    )
    assert labels_of(tmp_path / "out") == {
        "train/1.png": "0",
        "train/2.png": "1",
        "train/3.png": "1",
    }
    assert manifest.warnings[0].code == "unlabelled-images"


def test_a_table_in_each_split_folder(tmp_path):
    tables = {
        "train/metadata.csv": "file_name,label\nimg/0.png,a\n",
        "test/metadata.jsonl": '{"file_name": "img/0.png", "label": 5}',
    }
    convert(
        make_folder(tmp_path / "in", {"train/img/0.png": None, "test/img/0.png": None, **tables}),
        tmp_path / "out",
    )
    assert labels_of(tmp_path / "out") == {"train/img/0.png": "a", "test/img/0.png": "5"}
    assert by_name(tmp_path / "out")["test/img/0.png"]["split"] == "eval"


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("file,colour,size\n001.jpg,red,big\n", "'colour', 'size'.*--label-column"),
        (CLEAN + "001.jpg,tea\n", "line 5 labels '001.jpg' 'tea', but it is already 'café'"),
        (b"PK\3\4 a workbook", "cannot be read as a workbook"),
        ("file,label\nother.jpg,a\n", "gives none of the images a label"),
        (
            CLEAN.replace("003.png,café", "003.png,"),
            "003.png: The file has no label in metadata.csv",
        ),
    ],
)
def test_what_is_ambiguous_is_named(tmp_path, table, cause):
    with pytest.raises(DataError, match=cause):
        convert(source_with(tmp_path, table), tmp_path / "out")


def test_a_chosen_column_and_rows_without_files(tmp_path):
    source = source_with(
        tmp_path, "file,label,Size\ngone.jpg,x,S\n001.jpg,x,S\n002.jpg,x,M\n003.png,x,L\n"
    )
    manifest = convert(source, tmp_path / "out", ConvertOptions(label_column="size"))
    assert labels_of(tmp_path / "out") == {"001.jpg": "S", "002.jpg": "M", "003.png": "L"}
    assert "'gone.jpg'" in manifest.warnings[0].message


@pytest.mark.parametrize(("name", "form"), [("t.csv", "pandas"), ("t.jsonl", "json lines")])
def test_mutated_tables_are_read_or_refused(tmp_path, name, form):
    labelled = 0
    for content in mutations(SAVED_AS[form].encode(), 200):
        with contextlib.suppress(DataError):
            labelled += len(facts_of(tmp_path, EXPECTED, {name: content}).labels) == 3
    assert 0 < labelled < 200


def found(tmp_path, images, tables, label_column=None, **options):
    """The label of each image, and the warnings that are about tables."""
    facts = facts_of(tmp_path, images, tables, label_column=label_column, **options)
    warnings = [each for each in facts.warnings if each.code != "unlabelled-images"]
    return facts.labels, [(each.code, each.file) for each in warnings]


NUMBERS = [5 * row % 12 for row in range(12)]  # The images' numbers, in the order of the rows.
IMAGES = [f"{number}.png" for number in NUMBERS]
ANIMALS = {name: ("cat", "dog", "fox")[row % 3] for row, name in enumerate(IMAGES)}
ANIMAL_TABLE = lines("file,label", *map(",".join, ANIMALS.items()))


@pytest.mark.parametrize(
    ("headings", "extension"),
    [
        (("id", "filename", "label"), ".png"),
        (("image_id", "Datei", "Art"), ".png"),
        (("id", "image_id", "label"), ""),
        (("", "id", "label"), ""),
        (("Unnamed: 0", "name", "kind"), ""),
        (("index", "nummer", "class"), ""),
        (("width", "id", "label"), ""),
        (None, ".png"),
    ],
)
@pytest.mark.parametrize("missing", [[], ["5.png"]])
def test_row_numbers_are_not_file_names(tmp_path, headings, extension, missing):
    rows = [(row, f"{n}{extension}", ANIMALS[f"{n}.png"]) for row, n in enumerate(NUMBERS)]
    expected = {name: label for name, label in ANIMALS.items() if name not in missing}
    for order in itertools.permutations(range(3)):
        if headings and not headings[order[-1]]:
            continue  # Without its last heading, the header is narrower than the rows.
        table = lines(*(",".join(str(row[n]) for n in order) for row in [headings, *rows] if row))
        stated = {"image_column": "nummer"} if "nummer" in (headings or ()) else {}
        labels, warnings = found(tmp_path, list(expected), {"t.csv": table}, **stated)
        assert labels == expected
        assert warnings == [("missing-files", "t.csv")] * len(missing)


@pytest.mark.parametrize("header", ["id,name,label", "id,bild,label", "file,image,label"])
def test_two_columns_that_may_name_the_images(tmp_path, header):
    table = lines(header, *(f"{row},{number},a" for row, number in enumerate(NUMBERS)))
    with pytest.raises(DataError, match="which column names the images"):
        found(tmp_path, IMAGES, {"t.csv": table})


def test_numbers_that_repeat_or_are_labels_name_no_image(tmp_path):
    table = lines("age,id,label", *(f"{n % 8},{n},{row}" for row, n in enumerate(NUMBERS)))
    labels, _ = found(tmp_path, IMAGES, {"t.csv": table}, task="classify")
    assert labels == {name: str(row) for row, name in enumerate(IMAGES)}


def test_row_numbers_do_not_stand_in_for_missing_files(tmp_path):
    table = lines("id,filename,label", *(f"{n},other{n}.png,a" for n in NUMBERS))
    with pytest.raises(DataError, match="only its numbers match"):
        convert(
            make_folder(tmp_path / "in", {**dict.fromkeys(IMAGES), "t.csv": table}),
            tmp_path / "out",
        )


@pytest.mark.parametrize(
    ("table", "images", "rows"),
    [
        ("t.csv", "train/1.png test/2.png", "train/1.png train/2.png"),
        ("t.csv", "train/1.png test/2.png", "C:\\d\\train\\1.png C:\\d\\train\\2.png"),
        ("t.csv", "test/1.png test/2.png", "1.png /old/train/2.png"),
        ("t.csv", "a/1.png a/2.png", "a/1.png b/2.png"),
        ("t.csv", "a/1.png a/2.png", "/home/me/a/1.png /home/me/b/2.png"),
        ("t.csv", "a/img/1.png a/img/2.png", "a/img/1.png b/img/2.png"),
        ("t.csv", "top/a/img/1.png top/b/img/2.png", "data/a/img/1.png data/a/img/2.png"),
        ("t.csv", "1.png", "1.png old/1.png"),
        ("t.csv", "1.png", "1.png 1.jpg"),
        ("t.csv", "train/1.png test/1.png test/2.png", "1 2"),
        ("train.csv", "train/1.png test/2.png", "1.png 2.png"),
        ("test.csv", "test/1.png train/2.png", "1.png 2.png"),
        ("a/t.csv", "a/1.png b/2.png", "1.png 2.png"),
    ],
)
def test_a_row_for_a_missing_file_labels_no_namesake(tmp_path, table, images, rows):
    there, missing = rows.split()
    content = lines("file,label", f"{there},right", f"{missing},wrong")
    labels, warnings = found(tmp_path, images.split(), {table: content}, label_pattern="")
    assert labels == {images.split()[0]: "right"}
    assert warnings == [("missing-files", table)]


@pytest.mark.parametrize(
    "prefix",
    [
        "", "./", "../train/", "photos/", "C:\\data\\", "/home/test/data/", "https://example.org/",
        "TRAIN\\Images\\", "/kaggle/input/set/train/images/", "images/",
    ],
)  # fmt: skip
def test_paths_from_elsewhere_still_match(tmp_path, prefix):
    images = ["train/images/1.png", "train/images/2.png", "test/images/1.png"]
    table = lines("file,label", f"{prefix}1.png,a", f"{prefix}2.png,b")
    assert found(tmp_path, images, {"t.csv": table}) == ({images[0]: "a", images[1]: "b"}, [])


def test_rows_for_class_folders_label_no_test_image(tmp_path):
    images = ["train/a/1.png", "train/b/2.png", "test/1.png", "test/2.png"]
    table = lines(
        "path,label", "train/a/1.png,a", "train/b/2.png,b", "test/1.png,b", "test/2.png,a"
    )
    source = make_folder(tmp_path / "in", {**dict.fromkeys(images), "t.csv": table})
    assert convert(source, tmp_path / "out").warnings == []
    assert labels_of(tmp_path / "out") == dict(zip(images, "abba", strict=True))


def test_rows_for_a_skipped_folder_label_no_other_image(tmp_path):
    images = ["train/a/1.png", "train/b/2.png", "val/1.png", "icons/1.png", "test/9.png"]
    tables = {"icons.csv": "path,label\nicons/1.png,a\n", "val.csv": "path,label\n1.png,b\n"}
    convert(make_folder(tmp_path / "in", {**dict.fromkeys(images), **tables}), tmp_path / "out")
    assert labels_of(tmp_path / "out") == dict(zip(images, "abb", strict=False))


@pytest.mark.parametrize("path", ["clip{}/0.png", "/mnt/set/clip{}/0.png"])
def test_work_is_linear_where_names_repeat(tmp_path, path):
    def calls(count):
        images = [f"top/clip{n}/0.png" for n in range(count)]
        table = lines("file,label", *(f"{path.format(n)},c{n % 3}" for n in range(count)))
        counter = itertools.count()
        sys.setprofile(lambda *_: next(counter))
        try:
            labels, _ = found(tmp_path, images, {"t.csv": table})
        finally:
            sys.setprofile(None)
        assert labels == {name: f"c{n % 3}" for n, name in enumerate(images)}
        return next(counter)

    calls(400)  # Fills the caches, which would otherwise favour the second call.
    assert calls(400) < 4.2 * calls(100)


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("file,label\n0.png,ray\n1.png,shark, white\n", "line 3 has 3 cells.*header has 2"),
        ("file,label,\n0.png,ray,\n1.png,shark, white\n", "line 3 has 3 cells"),
        ("label,file\nshark, tiger,0.png\nshark, white,1.png\n", "line 2 has 3 cells"),
        ("Datei Art\n0.png ray\n1.png white shark\n", "line 3 has 3 cells"),
        ("0.png,ray\n1.png,shark, white\n", "which column holds the labels"),
        ('file,label\n0.png,"ray\n1.png,shark\n', "line 2 opens a quote"),
        ('{"file": "0.png", "label": "a\\ud83d"}', "line 1 .* lone surrogate"),
        ("[" * 100_000, "nested too deeply"),
        ('{"file": "0.png"}\n' + '{"a":' * 100_000, "nested too deeply"),
    ],
    ids=lambda value: value[:30],
)
def test_a_broken_table_is_refused(tmp_path, table, cause):
    with pytest.raises(DataError, match=cause):
        found(tmp_path, ["0.png", "1.png"], {"t.csv": table})


def test_lone_surrogates_outside_the_labels_do_no_harm(tmp_path):
    records = [
        {"file": name, "label": "a", "\ud83d": "\ud83d"} for name in ("\udcff.png", "\ud800")
    ]
    labels, warnings = found(tmp_path, ["\udcff.png"], {"t.json": json.dumps(records)})
    assert (labels, warnings) == ({"\udcff.png": "a"}, [("missing-files", "t.json")])


@pytest.mark.parametrize(
    ("written", "known", "classes", "is_warned_of"),
    [
        ("1 1.0 2.0", "", "1 1 2", False),
        ("1,0 2,0", "", "1 2", False),
        ("1.000000e+00 1.000000e+01", "", "1 10", False),
        ("01 02 10", "", "01 02 10", False),
        ("01 1 2", "", "1 1 2", True),
        ("2 \uff12 2E+00", "", "2 2 2", True),
        ("0.5 1.0 1.5", "", "0.5 1.0 1.5", False),
        ("1.1 1.10", "", "1.1 1.10", False),
        ("1 2 1,0 1,2", "", "1 2 1,0 1,2", False),
        ("1 2,0 1,25 0,05", "", "1.0 2.0 1.25 0.05", False),
        ("1e3 1000 nan", "", "1e3 1000", False),
        ("0 1.0", "00000 00001", "00000 00001", False),
        ("1.0 2.0", "1.0 2.0", "1.0 2.0", False),
        ("01 1", "01 1", "01 1", False),
    ],
)
def test_one_number_is_one_class(tmp_path, written, known, classes, is_warned_of):
    task = "classify" if written == "1.1 1.10" else None
    table = lines("file;label", *map(";".join, zip(IMAGES, written.split(), strict=False)))
    labels, warnings = found(tmp_path, IMAGES, {"t.csv": table}, classes=known.split(), task=task)
    assert [labels[name] for name in IMAGES if name in labels] == classes.split()
    may_be_lists = written == "1 2 1,0 1,2"
    assert [code for code, _ in warnings] == (
        ["merged-labels"] * is_warned_of + ["doubtful-classes"] * may_be_lists
    )


def test_numbers_in_folders_and_tables_agree(tmp_path):
    images = ["train/01/a.png", "train/02/b.png", "val/1/c.png", "val/2/d.png", "test/e.png"]
    table = lines(*(json.dumps({"file": "e.png", "label": label}) for label in (2.0, 2)))
    source = make_folder(tmp_path / "in", {**dict.fromkeys(images), "test.jsonl": table})
    convert(source, tmp_path / "out")
    assert labels_of(tmp_path / "out") == dict(
        zip(images, ["01", "02", "01", "02", "02"], strict=True)
    )


def digest(name, kind):
    return hashlib.new(kind, name.encode()).hexdigest()


SIDE_FILES = {
    "md5sums.txt": lines(*(f"{digest(name, 'md5')}  ./{name}" for name in IMAGES)),
    "list.txt": lines(*(f"{digest(name, 'sha256')}  {name}" for name in IMAGES[:3])),
    "digests.json": json.dumps({name: digest(name, "sha1") for name in IMAGES}),
    "sizes.txt": lines(*(f"4.0K\t{name}" for name in IMAGES)),
    "files.csv": lines("file,bytes", *(f"{name},900" for name in IMAGES)),
    "shapes.csv": lines("file,width,height", *(f"{name},16,12" for name in IMAGES)),
    "blank.csv": lines("file,label", *(f"{name}," for name in IMAGES)),
    "captions.csv": lines("file,text", *(f"{name},about {name}?" for name in IMAGES)),
}
LIKE_LABELS = {
    "authors.csv": lines("file,author", *(f"{name},me" for name in IMAGES)),
    "classes.csv": lines("id,label", "0,cow", "1,hen"),
    "exif.csv": lines("file,camera,lens", *(f"{name},x,y" for name in IMAGES)),
}


@pytest.mark.parametrize("name", [*SIDE_FILES, *LIKE_LABELS])
def test_a_side_file_beside_the_labels(tmp_path, name):
    tables = {name: (SIDE_FILES | LIKE_LABELS)[name], "train.csv": ANIMAL_TABLE}
    labels, warnings = found(tmp_path, IMAGES, tables)
    assert labels == ANIMALS
    assert warnings == [("unused-table", name)] * name.endswith(".csv")


@pytest.mark.parametrize("name", SIDE_FILES)
def test_a_side_file_alone_gives_no_labels(tmp_path, name):
    assert found(tmp_path, IMAGES, {name: SIDE_FILES[name]}) == ({}, [("unused-table", name)])


def test_a_list_of_sizes_under_any_name(tmp_path):
    source = make_folder(tmp_path / "in", IMAGES[:3])
    listing = lines(*(f"{path.stat().st_size} {path.name}" for path in source.iterdir()))
    manifest = convert(make_folder(source, {"list.txt": listing}), tmp_path / "out")
    assert (manifest.classes, manifest.warnings[0].code) == ((), "unused-table")


@pytest.mark.parametrize(("cell", "chosen"), [("S", None), ("900", "size")])
def test_a_size_can_be_a_label(tmp_path, cell, chosen):
    tables = {"sizes.csv": f"file,size\n0.png,{cell}\n"}
    assert found(tmp_path, ["0.png"], tables, chosen) == ({"0.png": cell}, [])


def test_two_tables_of_labels_must_agree(tmp_path):
    tables = {"labels.csv": ANIMAL_TABLE, "more.csv": "file,label\n0.png,hen\n"}
    with pytest.raises(DataError, match=r"more.csv line 2 .* already 'cat' in labels.csv"):
        found(tmp_path, IMAGES, tables)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("label", ["猫", "é", "кот", "해", "Ã©", "🐈"])
def test_unicode_is_taken_for_what_it_is(tmp_path, encoding, label):
    table = f"file,label\n0.png,{label}\n".encode(encoding)
    assert found(tmp_path, ["0.png"], {"t.csv": table}) == ({"0.png": label}, [])


@pytest.mark.parametrize(("encoding", "label"), [("shift_jis", "ねこ"), ("cp1251", "кот")])
def test_another_encoding_is_warned_of_until_it_is_given(tmp_path, cli, encoding, label):
    texts = {"t.csv": f"file,label\n0.png,{label}\n".encode(encoding), "notes.txt": b"\x98\xff\x81"}
    source = make_folder(tmp_path / "in", {"0.png": None, **texts})

    def doubted(*flags):
        warnings = cli("convert", source, tmp_path / "out", "--json", *flags).json["warnings"]
        return [each["file"] for each in warnings if "--encoding" in each["fix"]]

    assert doubted() == ["t.csv"]
    assert doubted("--encoding", encoding) == []
    assert labels_of(tmp_path / "out") == {"0.png": label}


@pytest.mark.parametrize(("headings", "cells"), [("", ""), (",xmin,ymin,xmax,ymax", ",2,3,8,9")])
def test_a_rules_encoding_holds_whatever_the_table_is_first_taken_for(tmp_path, headings, cells):
    labels = {"0.png": "γάτα", "1.png": "σκύλος"}
    rows = "".join(f"\n{name},{label}{cells}" for name, label in labels.items())
    table = f"file,label{headings}{rows}".encode("iso8859_7")
    source = make_folder(tmp_path / "in", {**dict.fromkeys(labels), "t.csv": table})
    options = ConvertOptions(tables=[{"path": "t.csv", "encoding": "iso8859_7"}])
    warnings = convert(source, tmp_path / "out", options).warnings
    assert labels_of(tmp_path / "out") == labels
    assert "guessed-encoding" not in [each.code for each in warnings]


def test_an_encoding_that_does_not_fit(tmp_path):
    table = "file,label\n0.png,é\n"
    with pytest.raises(DataError, match=r"t.csv is not utf-8 text .*--encoding"):
        found(tmp_path, ["0.png"], {"t.csv": table.encode("cp1252")}, encoding="utf-8")


def test_utf16_without_a_byte_order_mark_is_refused_until_it_is_stated(tmp_path):
    table = {"t.csv": "file,label\n0.png,кот\n".encode("utf-16-le")}
    with pytest.raises(DataError, match=r"t\.csv"):
        found(tmp_path, ["0.png"], table)
    assert found(tmp_path, ["0.png"], table, encoding="utf-16-le") == ({"0.png": "кот"}, [])


@pytest.mark.parametrize("heading", ["index", ""])
def test_row_numbers_never_yield_to_another_number_in_silence(tmp_path, heading):
    rows = "".join(f"{n},{'ab'[n % 2]},{(n + 1) % 12}\n" for n in range(12))
    images = dict.fromkeys(f"{n}.png" for n in range(12))
    source = make_folder(tmp_path / "in", {**images, "labels.csv": f"{heading},label,age\n{rows}"})
    with pytest.raises(DataError, match="--image-column age or --image-column"):
        convert(source, tmp_path / "out")
    convert(source, tmp_path / "out", ConvertOptions(image_column="1"))
    assert labels_of(tmp_path / "out") == {f"{n}.png": "ab"[n % 2] for n in range(12)}
