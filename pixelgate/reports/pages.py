"""Renders the templates, with pictures inlined and all text escaped."""

from __future__ import annotations

import base64
import functools
import hashlib
import html
import importlib.resources
import io
from collections.abc import Callable, Sequence
from typing import Any

import jinja2
import numpy as np
from PIL import Image

from pixelgate import __version__
from pixelgate.core.errors import counted
from pixelgate.schemas.reading.previews import as_rgb_bytes

# In a template. Users' text is escaped, so none can pass for one.
_RUN_SLOT, _OUTCOME_SLOT = "<!-- run -->", "<!-- outcome -->"
_HEAT_COLOURS = np.array([[20, 12, 70], [150, 40, 120], [245, 120, 40], [255, 245, 160]]) / 255


def render(template: str, scripts: Sequence[str] = (), **context: Any) -> str:
    """A page's HTML. It runs the gallery's script and these, and its policy allows no other."""
    folder = importlib.resources.files(__package__) / "templates"
    script = "".join((folder / name).read_text("utf-8") for name in ("gallery.js", *scripts))
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    page = _environment().get_template(template)
    return page.render(page_kind=template, script=script, script_hash=digest, **context)


def macro(name: str) -> Callable[..., str]:
    """One of the gallery's."""
    return getattr(_environment().get_template("gallery.html").module, name)


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals["version"] = __version__
    environment.filters.update(percent="{:.1%}".format, number="{:,}".format, counted=counted)
    return environment


def with_run(page: str, is_pushed: bool, outcome: str, facts: Sequence[tuple[str, str]]) -> str:
    """Adds what is known only once the pipeline has ended."""
    rows = ("<tr><th>{}</th><td>{}</td></tr>".format(*map(html.escape, fact)) for fact in facts)
    note = f'<div id="outcome" class="note{" good" * is_pushed}">{html.escape(outcome)}</div>'
    return page.replace(_OUTCOME_SLOT, note, 1).replace(_RUN_SLOT, "".join(rows), 1)


def thumbnail(pixels: np.ndarray, side: int) -> str:
    """A data URI of an HWC image, in [0, 1] or of bytes."""
    step = max(1, min(pixels.shape[:2]) // (4 * side))
    image = Image.fromarray(as_rgb_bytes(pixels[::step, ::step]))
    image.thumbnail((side, side))
    return data_uri(image, "png" if max(image.size) <= 96 else "jpeg", quality=85)


def data_uri(image: Image.Image, image_format: str, **options: Any) -> str:
    buffer = io.BytesIO()
    image.save(buffer, image_format, **options)
    return file_uri(buffer.getvalue(), image_format)


def file_uri(content: bytes, image_format: str) -> str:
    return f"data:image/{image_format};base64,{base64.b64encode(content).decode()}"


def overlay(pixels: np.ndarray, heat: np.ndarray) -> np.ndarray:
    """Lays a coarse map of scores over an image in grey."""
    height, width, _ = pixels.shape
    smooth = np.asarray(
        Image.fromarray(heat.astype(np.float32)).resize((width, height), Image.Resampling.BICUBIC)
    )
    level = (smooth - smooth.min()) / (np.ptp(smooth) or 1)
    stops = np.linspace(0, 1, len(_HEAT_COLOURS))
    colours = np.stack([np.interp(level, stops, channel) for channel in _HEAT_COLOURS.T], axis=-1)
    return 0.6 * colours + 0.4 * as_rgb_bytes(pixels).mean(axis=-1, keepdims=True) / 255
