"""Settles the type and shape of unencoded pixels, from what records state and what pixels show."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import numpy as np

from pixelgate.schemas.identification.readings import Identification, flat_values, without_strays
from pixelgate.schemas.identification.stated_shape import from_statement, states_channels
from pixelgate.schemas.pixels import frames, other_dtypes
from pixelgate.schemas.pixels.guess_dtype import plausible_dtypes
from pixelgate.schemas.pixels.guess_shape import guess_geometry
from pixelgate.schemas.pixels.roughness import NOISE_ROUGHNESS, is_smoother, roughness
from pixelgate.schemas.pixels.shapes import as_hwc
from pixelgate.schemas.records.protos import Features
from pixelgate.schemas.schema import ImageSchema
from pixelgate.schemas.storage import tensor
from pixelgate.schemas.storage.form import DTYPES

_ENLARGEMENT_RECORDS = 4


def guess_array(schema: ImageSchema, samples: Sequence[Features]) -> Identification:
    """Completes a schema that has only its key and storage."""
    dtypes = [schema.dtype]
    if schema.image.stored.is_bare:
        dtypes = plausible_dtypes(_typical_contents(schema, samples))
    typed = [dataclasses.replace(schema, dtype=dtype, value_range=None) for dtype in dtypes]
    guesses = {each.dtype: _from_pixels(each, samples) for each in typed}
    statements = [found for each in typed if (found := from_statement(each, samples))]
    if not statements:
        return _best_guess(list(guesses.values()), samples)

    # A channel count that the records state decides between two types.
    statements = [each for each in statements if each.best.shape_keys[2]] or statements
    stated = statements[0]
    guess = guesses[stated.best.dtype]
    readings = [*(each.best for each in statements), *stated.readings]
    if guess.certain and _contradicts(guess.best, stated.best, samples):
        if schema.image.stored.is_self_describing:  # Its reader can only use its own shape.
            return Identification([*readings, guess.best], certain=False, stated=True)
        return Identification([guess.best, *readings], certain=len(dtypes) == 1)
    if doubt := _unstated_frames_doubt(stated.best, samples):
        return Identification(readings, certain=False, doubt=doubt)
    # Two channels that nobody stated are more often one channel of a wider type.
    has_unstated_pair = stated.best.channels == 2 and not states_channels(stated.best)
    certain = stated.certain and len(statements) == 1 and not has_unstated_pair
    return Identification(readings, certain, stated=True)


def with_dtype_doubt(found: Identification, samples: Sequence[Features]) -> Identification:
    """Withdraws all confidence from raw bytes that seem to be of a type that no schema has."""
    best = found.best
    if not best.image.stored.is_bare:
        return found
    contents = _typical_contents(best, samples)
    if tensor.is_of_other_dtype(contents[0]):
        doubt = tensor.other_dtype_doubt(contents[0])
        return Identification(found.readings, certain=False, doubt=doubt)
    width_is_known = found.stated and states_channels(best)
    if doubt := other_dtypes.raw_doubt(contents, best.dtype, width_is_known=width_is_known):
        return Identification(found.readings, certain=False, doubt=doubt)
    if not (found.certain and (open_sign := other_dtypes.open_sign(contents, best.dtype))):
        return found
    other, gives_equal_values = open_sign
    if gives_equal_values:
        return dataclasses.replace(found, equal_dtype=other)
    others = [dataclasses.replace(best, dtype=other)] if other in DTYPES else []
    return dataclasses.replace(found, readings=[best, *others, *found.readings], certain=False)


def _typical_contents(schema: ImageSchema, samples: Sequence[Features]) -> Sequence[bytes]:
    return without_strays([schema.image.content(features) for features in samples])


def _from_pixels(schema: ImageSchema, samples: Sequence[Features]) -> Identification:
    """The readings of one type by the pixels alone, whatever the records state."""
    flats = without_strays([flat_values(schema, features) for features in samples])
    if len({flat.size for flat in flats}) > 1:
        return Identification([schema], certain=False)
    geometries, certain = guess_geometry(flats)
    readings = [
        dataclasses.replace(schema, shape=shape, layout=layout) for shape, layout in geometries
    ]
    images = [as_hwc(flat, *geometries[0]) for flat in flats]
    shows_a_picture = certain or roughness(images[0]) < NOISE_ROUGHNESS
    if not shows_a_picture:
        return Identification(readings, certain=False)
    doubt = frames.tiled_frames_doubt(images) or frames.channel_frames_doubt(images)
    return Identification(readings, certain and not doubt, doubt=doubt)


def _best_guess(guesses: Sequence[Identification], samples: Sequence[Features]) -> Identification:
    """Merges the guesses for each plausible type, with the best reading of each first."""
    ranked = sorted(guesses, key=lambda each: not each.certain)
    readings = [each.best for each in ranked] + [one for each in ranked for one in each.readings]
    first = ranked[0]
    certain = len(ranked) == 1 and first.certain and not _may_be_enlarged_uint8(first.best, samples)
    return Identification(readings, certain, doubt=first.doubt)


def _may_be_enlarged_uint8(reading: ImageSchema, samples: Sequence[Features]) -> bool:
    """Whether it may be uint8 enlarged twofold, whose bytes pair up as uint16 made from it."""
    if not reading.image.stored.is_bare or reading.dtype != "uint16":
        return False
    images = reading.image.readable(samples[:_ENLARGEMENT_RECORDS])
    return all(np.array_equal(image[:-1:2], image[1::2]) for image in images)


def _contradicts(guess: ImageSchema, stated: ImageSchema, samples: Sequence[Features]) -> bool:
    """Whether a guess refutes a stated shape, as it can only a fixed one of grey or colour."""
    if not all(stated.shape) or stated.channels not in (1, 3, 4):
        return False
    is_other = guess.image.stored_row != stated.image.stored_row
    return is_other and is_smoother(guess.image.readable(samples), stated.image.readable(samples))


def _unstated_frames_doubt(stated: ImageSchema, samples: Sequence[Features]) -> str | None:
    if states_channels(stated):
        return None
    return frames.channel_frames_doubt(list(stated.image.readable(samples[: frames.SAMPLE_IMAGES])))
