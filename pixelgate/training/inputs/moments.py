"""Each channel's mean and standard deviation, over pixels: a large image weighs more."""

from __future__ import annotations

import tensorflow as tf

from pixelgate.core.processor import CORES
from pixelgate.schemas.reading.decoder import Decoder, Parsed, without_autograph
from pixelgate.training.inputs.record_files import Normalization, RecordFiles

_BATCH_BYTES = 1 << 21
_LEAST_DEVIATION = 1e-6  # A constant channel, such as opaque alpha, is left unscaled.


def pixel_sums(decoder: Decoder, parsed: Parsed) -> tf.Tensor:
    """For each record of a batch: [count, sum, sum of squares] × channels, as float64."""

    def sums(images: tf.Tensor) -> tf.Tensor:
        pixels = decoder.to_unit_range(images)
        # Columns are short enough for float32; their totals are not.
        by_column = [tf.reduce_sum(power, -3) for power in (pixels, tf.square(pixels))]
        total, squares = (tf.reduce_sum(tf.cast(each, tf.float64), -2) for each in by_column)
        count = tf.cast(tf.reduce_prod(tf.shape(pixels, tf.int64)[-3:-1]), tf.float64)
        return tf.stack([tf.ones_like(total) * count, total, squares], -2)

    if decoder.decodes_batches:
        return sums(decoder.image(parsed))
    return decoder.each(parsed, lambda one: sums(decoder.image(one)), tf.float64)


def mean_and_deviation(totals: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The mean and deviation, from `pixel_sums` added up over all records."""
    mean = totals[1] / totals[0]
    deviation = tf.sqrt(tf.maximum(totals[2] / totals[0] - tf.square(mean), 0))
    deviation = tf.where(deviation < _LEAST_DEVIATION, tf.ones_like(deviation), deviation)
    return tf.cast(mean, tf.float32), tf.cast(deviation, tf.float32)


def measure_moments(source: RecordFiles) -> Normalization:
    decoder = source.decoder
    batches = source.in_order().batch(source.records_in(_BATCH_BYTES))
    sums_of = without_autograph(
        lambda batch: tf.reduce_sum(pixel_sums(decoder, decoder.parse(batch)), 0)
    )
    zeros = tf.zeros([3, source.schema.channels], tf.float64)
    mean, deviation = mean_and_deviation(batches.map(sums_of, CORES).reduce(zeros, tf.add))
    return mean.numpy().tolist(), deviation.numpy().tolist()
