"""The two calls behind StatisticsGen and ExampleValidator."""

from __future__ import annotations

import tensorflow_data_validation as tfdv

from benchmarks.contenders import local_beam


def check(dataset: str, out: str) -> int:
    schema = tfdv.load_schema_text(f"{dataset}/schema.pbtxt")
    # As images, the pixels and the file names are spared a search for their commonest values.
    for key in ("image/encoded", "image/filename"):
        tfdv.get_feature(schema, key).image_domain.SetInParent()
    statistics = tfdv.generate_statistics_from_tfrecord(
        f"{dataset}/Split-*/*",
        f"{out}/statistics",
        tfdv.StatsOptions(schema=schema),
        local_beam.options(),
    )
    assert not tfdv.validate_statistics(statistics, schema).anomaly_info
    return statistics.datasets[0].num_examples
