import pytest

from pixelgate import DataError
from pixelgate.sources import ConvertOptions, convert
from tests.support import labels_of, make_folder

LABELS = {f"{number}.png": ("cat", "dog")[number % 2] for number in range(6)}


def converted(tmp_path, images, tables, **options):
    source = make_folder(tmp_path / "in", {**dict.fromkeys(images), **tables})
    manifest = convert(source, tmp_path / "out", ConvertOptions(**options))
    return labels_of(tmp_path / "out"), {each.code for each in manifest.warnings}


@pytest.mark.parametrize(
    ("table", "other"), [("train_val.csv", "val"), ("train_and_test/labels.csv", "test")]
)
def test_a_table_named_after_two_splits_covers_both(tmp_path, table, other):
    expected = {f"{'train' if n < '4' else other}/{n}": label for n, label in LABELS.items()}
    rows = "".join(f"{name},{label}\n" for name, label in LABELS.items())
    labels, codes = converted(tmp_path, expected, {table: "file,label\n" + rows})
    assert labels == expected
    assert "missing-files" not in codes


@pytest.mark.parametrize("heading", ["url", "image"])
@pytest.mark.parametrize("ends", ["abcdef", "abc1ef", "111111"])
def test_downloads_that_were_saved_under_their_ids(tmp_path, heading, ends):
    rows = "".join(
        f"{number},https://example.com/p{number}/{ends[number]}.jpg,{label}\n"
        for number, label in enumerate(LABELS.values())
    )
    assert converted(tmp_path, LABELS, {"labels.csv": f"id,{heading},label\n{rows}"})[0] == LABELS


def test_downloads_that_kept_the_names_in_their_urls(tmp_path):
    rows = "".join(
        f"{number},https://example.com/{name},{LABELS[name]}\n"
        for number, name in enumerate(reversed(LABELS))
    )
    assert converted(tmp_path, LABELS, {"labels.csv": f"id,url,label\n{rows}"})[0] == LABELS


def test_a_split_label_is_refused_where_it_pushes_out_an_empty_cell(tmp_path):
    table = "file,label,note\n0.png,ray,\n1.png,shark, white,\n"
    with pytest.raises(DataError, match=r"line 3 has 4 cells.*header has 3"):
        converted(tmp_path, ["0.png", "1.png"], {"labels.csv": table})


def test_a_row_without_a_label_does_not_make_the_others_wide(tmp_path):
    tables = {"labels.csv": "file,label\n0.png,ray,\n1.png,\n"}
    assert converted(tmp_path, ["0.png", "1.png"], tables, max_rejected=1)[0] == {"0.png": "ray"}


def test_joined_files_have_a_byte_order_mark_at_each_joint(tmp_path):
    table = b"".join(f"{name},{label}\n".encode("utf-8-sig") for name, label in LABELS.items())
    assert converted(tmp_path, LABELS, {"labels.csv": table})[0] == LABELS


def test_a_whole_number_may_end_in_a_point(tmp_path):
    tables = {"labels.csv": "file,label\n0.png,1\n1.png,1.\n2.png,2.\n"}
    labels, codes = converted(tmp_path, ["0.png", "1.png", "2.png"], tables)
    assert labels == {"0.png": "1", "1.png": "1", "2.png": "2"}
    assert "merged-labels" not in codes


def test_a_cut_file_of_labels_is_mentioned(tmp_path):
    source = make_folder(
        tmp_path / "in", {**dict.fromkeys(LABELS), "labels.json": '[{"file": "0.png", "lab'}
    )
    assert "unused-table" in {each.code for each in convert(source, tmp_path / "out").warnings}
