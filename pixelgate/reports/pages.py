"""Renders the templates, with pictures inlined and all text escaped."""

from __future__ import annotations

import base64
import html
import io
from collections.abc import Sequence
from typing import Any

import jinja2
import numpy as np
from PIL import Image

from pixelgate import __version__

_RUN_SLOT = "<!-- run -->"  # In a template. Users' text is escaped, so none can pass for it.
_THUMBNAIL_SIDE = 224
_HEAT_COLOURS = np.array([[20, 12, 70], [150, 40, 120], [245, 120, 40], [255, 245, 160]]) / 255


def render(template: str, **context: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        thumbnail=thumbnail, percent=lambda share: f"{share:.1%}", number=lambda count: f"{count:,}"
    )
    page = environment.get_template(template)
    return page.render(version=__version__, page_kind=template, **context)


def with_run(page: str, facts: Sequence[tuple[str, str]]) -> str:
    """Adds what is known only once the pipeline has ended."""
    rows = ("<tr><th>{}</th><td>{}</td></tr>".format(*map(html.escape, fact)) for fact in facts)
    return page.replace(_RUN_SLOT, "".join(rows), 1)


def thumbnail(pixels: np.ndarray, side: int = _THUMBNAIL_SIDE) -> str:
    """A data URI of an HWC image in [0, 1]. Values outside that are stretched to fit."""
    step = max(1, min(pixels.shape[:2]) // (4 * side))
    image = Image.fromarray(np.rint(_as_colour(pixels[::step, ::step]) * 255).astype(np.uint8))
    image.thumbnail((side, side))
    return data_uri(image, "png" if max(image.size) <= 96 else "jpeg", quality=85)


def data_uri(image: Image.Image, image_format: str, **options: Any) -> str:
    buffer = io.BytesIO()
    image.save(buffer, image_format, **options)
    return f"data:image/{image_format};base64,{base64.b64encode(buffer.getvalue()).decode()}"


def overlay(pixels: np.ndarray, heat: np.ndarray) -> np.ndarray:
    """Lays a coarse map of scores over an image in grey."""
    height, width, _ = pixels.shape
    smooth = np.asarray(
        Image.fromarray(heat.astype(np.float32)).resize((width, height), Image.Resampling.BICUBIC)
    )
    level = (smooth - smooth.min()) / (np.ptp(smooth) or 1)
    stops = np.linspace(0, 1, len(_HEAT_COLOURS))
    colours = np.stack([np.interp(level, stops, channel) for channel in _HEAT_COLOURS.T], axis=-1)
    return 0.6 * colours + 0.4 * _as_colour(pixels).mean(axis=-1, keepdims=True)


def _as_colour(pixels: np.ndarray) -> np.ndarray:
    pixels = np.nan_to_num(
        pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., [0, 0, 0]], posinf=0, neginf=0
    )
    low, high = min(0, pixels.min()), max(1, pixels.max())
    return (pixels - low) / (high - low)
