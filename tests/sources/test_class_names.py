import pytest

from pixelgate.sources.class_names import is_class_list, read_class_names

FROM_0 = {0: "cat", 1: "sea lion"}
FROM_1 = {1: "cat", 2: "sea lion"}
LABEL_MAP = """# Animals
item { id: 7 name: "/m/01yrx" display_name: "cat" keypoints { id: 0 label: "nose" } }
item {
  name: 'sea lion'
  id: 2
}
"""


def read(folder, name, text):
    (folder / name).write_bytes(text.encode())
    assert is_class_list(name)
    return read_class_names(str(folder), name, None)


@pytest.mark.parametrize(
    ("name", "text", "by_id", "is_numbered"),
    [
        ("labels.txt", "\ufeffcat\r\nsea lion\r\n\r\n", FROM_0, False),
        ("classes.txt", "# my classes\ncat\n#old\nsea lion\n", FROM_0, False),
        ("classes.txt", "Classes:\ncat\nsea lion\n", FROM_0, False),
        ("labels.txt", "__ignore__\ncat\nsea lion\n", FROM_0, False),
        ("classes.txt", "// id name\n1 cat\n2 sea lion\n", FROM_1, True),
        ("classes.txt", "#cat\n#dog\n", {0: "#cat", 1: "#dog"}, False),
        ("classes.txt", "name\n#\n", {0: "name", 1: "#"}, False),
        ("labels.txt", "0:cat\n1:sea lion\n", FROM_0, True),
        ("classes.txt", "1 cat\n2 sea lion\n", FROM_1, True),
        ("class_names.txt", "cat,0\nsea lion,1\n", FROM_0, True),
        ("class_names.csv", 'id,name\n1,cat\n2,"sea lion"\n', FROM_1, True),
        ("classes.txt", "Grade 1\nGrade 2\n", {0: "Grade 1", 1: "Grade 2"}, False),
        ("obj.names", "50 cents\n2 euros\n", {0: "50 cents", 1: "2 euros"}, False),
        ("labelmap.txt", "???\ncat\nsea lion\n???\n", FROM_1, False),
        ("label.labels.txt", "0\n1\n", {0: "0", 1: "1"}, False),
        ("imagenet_labels.txt", "{0: 'cat',\n 1: 'sea lion'}", FROM_0, True),
        ("pet_label_map.pbtxt", LABEL_MAP, {2: "sea lion", 7: "cat"}, True),
        ("classes.json", '["cat", "sea lion"]', FROM_0, False),
        ("id2label.json", '{"2": "sea lion", "1": "cat"}', FROM_1, True),
        ("label_map.json", '{"cat": 0, "sea lion": 1}', FROM_0, True),
        ("class_index.json", '{"0": ["n1", "cat"], "1": ["n2", "sea lion"]}', FROM_0, True),
        ("categories.json", '[{"id": 1, "name": "cat"}]', {1: "cat"}, True),
        ("data.yaml", "nc: 2\nnames: [no, yes]\n", {0: "no", 1: "yes"}, False),
        ("data.yaml", "names:\n  0: cat\n  1: sea lion\n", FROM_0, True),
    ],
)
def test_a_class_list_is_read(tmp_path, name, text, by_id, is_numbered):
    found = read(tmp_path, name, text)
    assert (list(found.by_id.items()), found.is_numbered) == (list(by_id.items()), is_numbered)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("labels.txt", ""),
        ("labels.txt", "a.jpg cat\nb.jpg dog\n"),
        ("labels.txt", "a 0\nb 1\nc 0\n"),
        ("labels.txt", "0,cat\n1,dog\n2,cat\n"),
        ("labels.txt", "cat\ndog\ncat\n"),
        ("labels.json", '{"a.png": 0, "b.png": 1}'),
        ("labels.json", "[0, 1, 1]"),
        ("labels.json", "{"),
        ("label_map.pbtxt", "item {"),
        ("data.yaml", "train: images/train\n"),
    ],
)
def test_other_content_is_no_class_list(tmp_path, name, text):
    assert read(tmp_path, name, text) is None


def test_two_classes_of_one_name_stay_apart(tmp_path):
    names = ["crane", *(f"bird{index}" for index in range(40)), "crane"]
    found = read(tmp_path, "labels.txt", "\n".join(names)).by_id
    assert (found[0], found[1], found[41]) == ("crane (0)", "bird0", "crane (41)")
