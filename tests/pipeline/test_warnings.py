import dataclasses

import pytest

from tests.training.small_datasets import LINEAR, SCHEMA, apart_from_scores, make_dataset

pytest.importorskip("tfx")


def test_the_warnings_of_the_gate_and_the_model_outlast_caching(tmp_path, cli):
    source = make_dataset(tmp_path / "in", dataclasses.replace(SCHEMA, source_range=(-1, 1)))
    curated = (source / "schema.pbtxt").rename(tmp_path / "curated.pbtxt")
    drift = 'name: "label" drift_comparator { infinity_norm { threshold: 0.1 } }'
    curated.write_text(curated.read_text().replace('name: "label"', drift))
    for is_cached in (False, True):
        ran = cli("run", source, "--out", tmp_path / "out", "--schema", curated, *LINEAR)
        codes = [each["code"] for each in apart_from_scores(ran)]
        assert codes[-2:] == ["unenforced-constraint", "serving-range"]
        assert ran.err.count("unenforced-constraint") == 1
        assert ("SchemaGate" in ran.json["cached"]) == is_cached
