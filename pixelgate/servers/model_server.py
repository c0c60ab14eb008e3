"""`pixelgate serve`: TensorFlow Serving's REST API, and `/predict` for a bare image."""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
import functools
import json
import math
import socket
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import tensorflow as tf
from tornado import httputil, web

from pixelgate.core import progress
from pixelgate.core.errors import UsageError
from pixelgate.core.processor import CORES
from pixelgate.schemas.formats import encoded
from pixelgate.schemas.records.protos import NotAnExampleError, parse_example
from pixelgate.servers import http, tf_serving
from pixelgate.servers.batching import Batcher, Call
from pixelgate.servers.http import Refusal
from pixelgate.servers.live_model import LiveModel, Version
from pixelgate.servers.options import ServeOptions
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.pictures.image_files import prepared_image
from pixelgate.training.saved.pixel_values import PixelValues
from pixelgate.training.serving.strings import refusal_in
from pixelgate.training.tasks.base import Asked, Prediction

_MOST_IMAGES = 1024  # In one request.
_HELD_BODIES = 8  # All requests together may hold the bytes of so many of the largest.
_MODEL = r"(?i)/v1/models/(?P<name>[^/:]+)(?:/versions/(?P<version>\d{1,18}))?"
_QUERY = {"top": int, "min_score": float}  # What `/predict` takes of the flags of `predict`.
_BUSY = "The server has all the requests that it can hold; try again shortly."


@dataclasses.dataclass
class Service:
    live: LiveModel
    options: ServeOptions
    reading: ConvertOptions  # How `/predict` reads a file.
    batcher: Batcher
    requests: int = 0  # That wait for a worker, or have one.
    held_bytes: int = 0

    def version(self, name: str, number: str | None) -> Version:
        current = self.live.current
        if name != self.options.name or (number and int(number) != current.number):
            raise Refusal(
                404,
                f"Servable not found for request; the server has version {current.number} of "
                f"{self.options.name}.",
            )
        return current


def serve(
    model: str, options: ServeOptions, reading: ConvertOptions, sockets: Sequence[socket.socket]
) -> None:
    live = LiveModel(model)
    with live.following(), ThreadPoolExecutor(CORES) as workers:
        service = Service(live, options, reading, Batcher(workers))
        routes = {
            "/predict": _PredictFile,
            f"{_MODEL}:predict": _Predict,
            f"{_MODEL}/metadata": _Metadata,
            _MODEL: _Status,
            ".*": _Unknown,
        }
        application = web.Application([(*each, {"service": service}) for each in routes.items()])
        said = f"Serving version {live.current.number} at {http.url_of(sockets)}; Ctrl-C stops it"
        http.serve_until_stopped(
            application, sockets, lambda: progress.say(said), lambda: service.requests > 0
        )


@web.stream_request_body
class _ModelHandler(http.Handler):
    """Takes a body of bounded size. Tornado's own reading would parse an image as a form."""

    def initialize(self, service: Service) -> None:
        self.service, self._is_refused = service, False
        self._chunks: list[bytes] = []
        self._held = 0

    def prepare(self) -> None:
        self.request.connection.set_max_body_size(1 << 62)  # type: ignore[union-attr]
        length = self.request.headers.get("Content-Length", "")
        if length.isdecimal() and (refusal := self._past_limits(int(length), int(length))):
            if "Expect" in self.request.headers:  # The client has not begun to send.
                raise refusal
            self._refuse_now(refusal)

    def data_received(self, chunk: bytes) -> None:
        if self._is_refused:
            return
        if refusal := self._past_limits(self._held + len(chunk), len(chunk)):
            self._refuse_now(refusal)
            return
        self._chunks.append(chunk)
        self._held += len(chunk)
        self.service.held_bytes += len(chunk)

    def _past_limits(self, size: int, added: int) -> Refusal | None:
        most = self.service.options.max_request_mb
        if size > most << 20:
            return Refusal(413, f"The request is past the limit of {most} MB (--max-request-mb).")
        is_full = self.service.held_bytes + added > _HELD_BODIES * (most << 20)
        return Refusal(503, _BUSY) if is_full else None

    def _refuse_now(self, refusal: Refusal) -> None:
        """Answers with a refusal. The rest is read and dropped, or the client sees no answer."""
        self._is_refused, body = True, json.dumps({"error": refusal.message})
        self._release()
        self.set_status(refusal.status_code)
        self.set_header("Content-Length", len(body))
        self.write(body)
        self.flush()

    def _release(self) -> None:
        self.service.held_bytes -= self._held
        self._chunks, self._held = [], 0

    def on_finish(self) -> None:
        self._release()

    def on_connection_close(self) -> None:
        super().on_connection_close()
        self._release()


class _Unknown(_ModelHandler):
    def get(self) -> None:
        if not self._is_refused:
            model = f"/v1/models/{self.service.options.name}"
            raise Refusal(
                400 if self.request.path.lower().startswith("/v1/") else 404,
                f"The server answers POST /predict, POST {model}:predict, GET {model} and GET "
                f"{model}/metadata.",
            )

    post = get


class _Status(_ModelHandler):
    def get(self, name: str, version: str | None) -> None:
        self.service.version(name, None)
        states = tf_serving.status(self.service.live)
        if version:
            states = [each for each in states if each["version"] == str(int(version))]
        if not states:
            raise Refusal(404, f"Could not find version {version} of model {name}.")
        self.finish(json.dumps({"model_version_status": states}))


class _Metadata(_ModelHandler):
    def get(self, name: str, version: str | None) -> None:
        self.finish(json.dumps(tf_serving.metadata(name, self.service.version(name, version))))


class _Work(_ModelHandler):
    async def post(self, **path: Any) -> None:
        service = self.service
        if self._is_refused:
            return
        if service.requests >= service.options.max_queue:
            raise Refusal(503, _BUSY)
        body, self._chunks = b"".join(self._chunks), []
        service.requests += 1
        try:
            response = service.batcher.submit(lambda: self.read(body, **path))
            answer = await asyncio.wrap_future(response)
        finally:
            service.requests -= 1
        self.finish(answer)

    def read(self, body: bytes, **path: Any) -> Call:
        raise NotImplementedError

    def require_few_pixels(self, contents: Sequence[bytes]) -> None:
        """Refuses too many pixels by the files' headers, before any is decoded."""
        if len(contents) > _MOST_IMAGES:
            raise Refusal(413, f"A request may hold {_MOST_IMAGES:,} images; send fewer at once.")
        pixels = sum(pixels for content in contents for pixels in _pixel_counts(content))
        if pixels > (most := self.service.options.max_pixels):
            raise Refusal(
                413,
                f"The request has {pixels:,} pixels, past the limit of {most:,} (--max-pixels).",
            )


class _Predict(_Work):
    def read(self, body: bytes, **path: Any) -> Call:
        version = self.service.version(path["name"], path["version"])
        request = tf_serving.PredictRequest.parse(body, version)
        if is_files := isinstance(request.batch, list):
            self.require_few_pixels(request.batch)
        signature = version.model.endpoints.signatures[request.signature]

        def rows(images: Sequence[Any]) -> list[dict[str, Any]]:
            try:
                batch = tf.constant(images if is_files else np.stack(images))
                return tf_serving.as_rows(signature(**{request.input_name: batch}))
            except tf.errors.InvalidArgumentError as error:
                cause = refusal_in(error) if is_files else "Its images are too small for the model."
                raise Refusal(400, f"The model refuses the request. {cause}") from None

        key = id(signature) if is_files else self  # Arrays of pixels may differ in size.
        return Call(key, rows, list(request.batch), lambda rows: json.dumps(request.response(rows)))


class _PredictFile(_Work):
    def read(self, body: bytes, **path: Any) -> Call:
        model, reading = self.service.live.current.model, self.service.reading
        values, asked = model.card.pixel_values, self._asked(model.task.predict_flags)
        if not values.takes_files:
            raise Refusal(400, values.refusal())
        name, content = self._file(body)
        self.require_few_pixels([content])
        options = _reading_for(reading, values)
        try:
            image, _ = prepared_image(content, options, values.channels)
        except encoded.DamagedImageError as error:
            raise Refusal(400, f"The file {error}.") from None

        def respond(answers: Sequence[Prediction | str]) -> str:
            if isinstance(answer := answers[0], str):
                raise Refusal(400, answer)
            prediction = {"path": name, **model.task.as_asked(answer, asked)}
            return json.dumps(prediction, default=tf_serving.as_b64)  # A mask is bytes.

        return Call(model, model.predict, [image], respond)

    def _file(self, body: bytes) -> tuple[str | None, bytes]:
        """Its name, if it came in a form, and its content."""
        kind = self.request.headers.get("Content-Type", "")
        if not kind.startswith("multipart/form-data"):
            return None, body
        fields: dict[str, list[httputil.HTTPFile]] = {}
        with contextlib.suppress(httputil.HTTPInputError):
            httputil.parse_body_arguments(kind, body, {}, fields)
        found = [file for each in fields.values() for file in each]
        if len(found) != 1:
            raise Refusal(400, f"The form must hold one file, and it holds {len(found)}.")
        return found[0].filename, found[0].body

    def _asked(self, allowed: Sequence[str]) -> Asked:
        kinds = {name: kind for name, kind in _QUERY.items() if name in allowed}
        given: dict[str, Any] = {}
        try:
            for name in self.request.query_arguments:
                if name not in kinds:
                    takes = f"only {' and '.join(kinds)}" if kinds else "nothing"
                    raise UsageError(f"for this model it takes {takes}, and not {name}.")
                given[name] = kinds[name](self.get_query_argument(name))
            return Asked(**given)
        except ValueError as error:
            raise Refusal(400, f"The query is wrong: {error}") from None


@functools.lru_cache(4)
def _reading_for(reading: ConvertOptions, values: PixelValues) -> ConvertOptions:
    return reading.stating(**values.request_options(reading.value_range))


def _pixel_counts(content: bytes) -> Iterator[int]:
    """The sizes of a file, or of those in an Example. The model refuses what has no header."""
    candidates = [content]
    if not encoded.sniff_format(content):
        with contextlib.suppress(NotAnExampleError):
            lists = [x.values for x in parse_example(content).values() if x.kind == "bytes_list"]
            candidates = [value for each in lists for value in each]
    for each in candidates:
        with contextlib.suppress(encoded.DamagedImageError):
            yield math.prod(encoded.read_header(each).shape[:2])
