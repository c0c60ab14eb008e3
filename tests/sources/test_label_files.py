import contextlib

import pytest

from pixelgate import DataError
from pixelgate.sources import ConvertOptions, convert, label_files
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
        (b"PK\3\4 a workbook", "it must be CSV or JSON Lines"),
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
    images = [label_files.Image(key, image, "train") for key, image in enumerate(EXPECTED)]
    labelled = 0
    for content in mutations(SAVED_AS[form].encode(), 200):
        (tmp_path / name).write_bytes(content)
        finder = label_files.LabelFinder(images, None)
        with contextlib.suppress(DataError):
            finder.read(str(tmp_path), name)
        labelled += len(finder.labels) == 3
    assert 0 < labelled < 200
