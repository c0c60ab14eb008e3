"""pixelgate's ExampleGen and gate among stock components, in a pipeline of your own.

python examples/own_pipeline.py SOURCE ROOT
"""

from __future__ import annotations

import sys

from tfx import v1 as tfx

from pixelgate.components import ImageExampleGen, ImageSchemaGen, SchemaGate

# Beam's default runner may try to download Prism.
BEAM_ARGS = ["--runner=apache_beam.runners.portability.fn_api_runner.FnApiRunner"]


def build(source: str, root: str) -> tfx.dsl.Pipeline:
    example_gen = ImageExampleGen(source=source)
    examples = example_gen.outputs["examples"]
    image_schema_gen = ImageSchemaGen(examples=examples)
    gate = SchemaGate(examples=examples, input_schema=image_schema_gen.outputs["schema"])

    statistics_gen = tfx.components.StatisticsGen(examples=examples).with_beam_pipeline_args(
        BEAM_ARGS
    )
    statistics = statistics_gen.outputs["statistics"]
    schema_gen = tfx.components.SchemaGen(statistics=statistics)
    # The gate's output is a standard schema, and whatever consumes it waits for the gate.
    validator = tfx.components.ExampleValidator(
        statistics=statistics, schema=gate.outputs["schema"]
    )

    return tfx.dsl.Pipeline(
        pipeline_name="own",
        pipeline_root=root,
        components=[example_gen, image_schema_gen, gate, statistics_gen, schema_gen, validator],
        metadata_connection_config=tfx.orchestration.metadata.sqlite_metadata_connection_config(
            f"{root}/metadata.sqlite"
        ),
    )


if __name__ == "__main__":
    tfx.orchestration.LocalDagRunner().run(build(*sys.argv[1:]))
