"""pixelgate's two transforms in Beam pipelines of your own: write a dataset, then check it.

python examples/own_beam.py OUT [BEAM OPTIONS]
"""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

import apache_beam as beam
from apache_beam.metrics import MetricsFilter
from apache_beam.options.pipeline_options import PipelineOptions

from pixelgate.schemas import CheckRecords, ImageSchema
from pixelgate.sources import ConvertOptions, WriteDataset

# Beam's default runner may try to download Prism. A --runner of your own overrides this one.
LOCAL_RUNNER = "--runner=apache_beam.runners.portability.fn_api_runner.FnApiRunner"


def draw(number: int) -> dict[str, Any]:
    """Stands for your own step, which might query a table or cut frames from a video."""
    import numpy as np  # A remote worker does not run this file's imports.

    image = np.random.default_rng(number).integers(64, size=(32, 32, 3), dtype=np.uint8)
    image[..., number % 3] += 128
    return {"image": image, "target": ("red", "green", "blue")[number % 3], "filename": str(number)}


def run(pipeline: beam.Pipeline) -> None:
    result = pipeline.run()
    result.wait_until_finish()
    counters = result.metrics().query(MetricsFilter().with_namespace("pixelgate"))["counters"]
    for name, value in sorted((each.key.metric.name, each.result) for each in counters):
        print(f"{name}: {value}")


def main(out: str, beam_args: Sequence[str] = ()) -> None:
    options = PipelineOptions([LOCAL_RUNNER, *beam_args])

    writing = beam.Pipeline(options=options)
    examples = writing | beam.Create(range(60)) | beam.Map(draw)
    written = examples | WriteDataset(out, ConvertOptions(storage="raw"))
    _ = written["rejected"] | beam.Map(print)
    run(writing)

    # A second pipeline, because the schema is known only once the dataset is written.
    checking = beam.Pipeline(options=options)
    _ = checking | beam.Create([out]) | CheckRecords(ImageSchema.load(out)) | beam.Map(print)
    run(checking)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
