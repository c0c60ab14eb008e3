"""Cloud Storage's code path, on a store in memory."""

from pixelgate.sources import convert
from tests.support import make_folder, snapshot


def test_a_conversion_equals_the_local_one(tmp_path, store):
    source = make_folder(tmp_path / "in", [f"{label}/{n}.jpg" for label in "ab" for n in range(4)])
    convert(source, tmp_path / "out")
    for _ in range(2):
        convert(store.upload(source, "in"), store.url("out"))
    assert store.snapshot("out") == {**snapshot(tmp_path / "out"), "rejected.jsonl": b"\n"}
