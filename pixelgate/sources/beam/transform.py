"""`WriteDataset`: the graph that joins its steps.

Pixels never pass through a shuffle: they wait in a scratch folder, as they do for `convert`. An
error in the data travels down the graph as a value. The last step raises it, once the scratch
folder is removed, and so gives the same message however often a runner retries.
"""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Iterator, Sequence
from typing import Any

import apache_beam as beam
from apache_beam.metrics import Metrics
from apache_beam.pvalue import AsList, AsSingleton, TaggedOutput

import pixelgate
from pixelgate.core import files
from pixelgate.core.beam import COUNTER_NAMESPACE, require_version
from pixelgate.core.errors import DataError, UsageError, require
from pixelgate.schemas.datasets.manifest import Manifest
from pixelgate.sources.beam import elements, steps
from pixelgate.sources.beam.elements import ElementReader
from pixelgate.sources.beam.steps import WriteContext
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.plan import memory
from pixelgate.sources.writing import resolving, shards
from pixelgate.sources.writing.catalog import Catalog
from pixelgate.sources.writing.outline import Resolved, WrittenShard

_BATCH_BYTES = 1 << 25
_BYTES_PER_ELEMENT = 1 << 12  # Added to each image's own, so that tiny ones fill a batch too.


class WriteDataset(beam.PTransform):
    """Writes a bounded PCollection of examples as the dataset `out`, as `convert` would.

    Each element is a dict of:
        image: The path or the bytes of an image file, a PIL image, or an HWC or HW array.
        target: If it has one: a class's name, a list of names, a number, a mask as an array or a
            file's bytes, or a dict of "boxes" and "labels".
        filename: Its name, if it has one. "name" does as well.
        split: "train", "eval" or "test" in any usual spelling, if it is known.
        meta: A dict of text and numbers to keep.

    `classes` lists the classes in the order of their ids. With it, a whole number in a target is
    an id; without it, it is a name.

    The result is a dict of two PCollections, which are filled once the dataset is in place.
    "manifest" has the one value that `convert` would return. "rejected" has a dict of `path` and
    `reason` for each element that was left out.

    Its counters, in the namespace "pixelgate", are `elements_read`, `images_written`,
    `images_rejected`, `images_skipped`, `shards_written` and `dataset_warnings`.
    """

    def __init__(
        self,
        out: files.PathLike,
        options: ConvertOptions | None = None,
        *,
        classes: Sequence[str] = (),
    ) -> None:
        super().__init__()
        options = options or ConvertOptions()
        planned = memory.with_named_plan(options)
        self._out, self._classes = files.absolute(out), classes
        names = ElementReader.of(planned, classes).classes.names
        self._options = planned.stating(classes=names or planned.classes, replan=options.replan)

    def expand(self, examples: Any) -> dict[str, Any]:
        require(examples.is_bounded, "WriteDataset cannot write a stream that has no end.")
        out, version = self._out, pixelgate.__version__
        once = examples.pipeline | "Once" >> beam.Create([None])
        context = AsSingleton(
            once | "Start" >> beam.Map(_begin, out, self._options, self._classes, version)
        )
        batches = (
            examples
            | "OneWindow" >> beam.WindowInto(beam.window.GlobalWindows())
            | "Batch" >> beam.BatchElements(_BATCH_BYTES, _BATCH_BYTES, element_size_fn=_weight)
            | "Verify" >> beam.Map(_verify, context, version)
        )
        plan = beam.FlatMap(_resolve, AsList(batches), context, version)
        planned = once | "Plan" >> plan.with_outputs("plan", main="tasks")
        written = (
            planned.tasks
            | "SpreadShards" >> beam.Reshuffle()
            | "WriteShards" >> beam.Map(_write, version)
        )
        manifest = (
            planned.plan
            | "Publish" >> beam.Map(_publish, AsList(written), out, context, version)
            # From here on a retry does not publish again, so the scratch folder can go.
            | "Commit" >> beam.Reshuffle()
            | "Conclude" >> beam.Map(_conclude, out, version)
        )
        rejected = manifest | "Rejected" >> beam.FlatMap(_rejected)
        return {"manifest": manifest, "rejected": rejected}


def _weight(element: Any) -> int:
    return elements.image_bytes(element) + _BYTES_PER_ELEMENT


def _begin(
    _: None, out: str, options: ConvertOptions, classes: Sequence[str], version: str
) -> WriteContext:
    require_version(version)
    return steps.begin(out, options, classes)


def _verify(batch: Sequence[Any], context: WriteContext, version: str) -> str | DataError:
    require_version(version)
    _count(elements_read=len(batch))
    try:
        return steps.verify_batch(batch, context.reader, context.job)
    except DataError as error:
        return error


def _resolve(
    once: None, batches: Sequence[Any], context: WriteContext, version: str
) -> Iterator[Any]:
    """Yields a task for each shard, and on the second output the plan or an error."""
    require_version(version)
    if errors := [each for each in batches if isinstance(each, DataError)]:
        yield TaggedOutput("plan", min(errors, key=str))
        return
    _, job, reader = context
    with contextlib.closing(Catalog()) as catalog:
        try:
            outline = steps.gather(batches, catalog, reader, job)
            outline, encoder = resolving.resolve(catalog, outline, job)
        except DataError as error:
            yield TaggedOutput("plan", error)
            return
        yield from shards.tasks(catalog, job, encoder, outline.value_range)
    yield TaggedOutput("plan", (outline, encoder))


def _write(task: shards.ShardTask, version: str) -> WrittenShard:
    require_version(version)
    written = task.write()._replace(verified=())
    _count(shards_written=1, images_written=written.content.records)
    return written


def _publish(
    plan: Resolved | DataError,
    written: Sequence[WrittenShard],
    out: str,
    context: WriteContext,
    version: str,
) -> Manifest | DataError | UsageError:
    require_version(version)
    if isinstance(plan, DataError):
        return plan
    try:
        return steps.publish(out, plan, written, context)
    except (DataError, UsageError) as error:
        return error


def _conclude(result: Manifest | DataError | UsageError, out: str, version: str) -> Manifest:
    require_version(version)
    steps.clean_up(out)
    if isinstance(result, Exception):
        raise result
    for warning in result.warnings:
        logging.warning("%s", warning)
    _count(
        images_rejected=len(result.rejected),
        images_skipped=result.skipped,
        dataset_warnings=len(result.warnings),
    )
    return result


def _rejected(manifest: Manifest) -> Sequence[dict[str, str]]:
    return manifest.rejected


def _count(**amounts: int) -> None:
    for name, amount in amounts.items():
        Metrics.counter(COUNTER_NAMESPACE, name).inc(amount)
