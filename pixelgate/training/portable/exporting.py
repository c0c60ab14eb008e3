"""Converts a model, and keeps the file only if its own runtime gives the SavedModel's answers."""

from __future__ import annotations

import abc
import dataclasses
import tempfile
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from pixelgate import __version__
from pixelgate.core import files
from pixelgate.core.codes import Code
from pixelgate.core.errors import Finding, PixelgateError, cause_of, listed
from pixelgate.training.models.stored import load_network
from pixelgate.training.networks.layers import all_layers
from pixelgate.training.options import TrainOptions
from pixelgate.training.portable.destination import Destination
from pixelgate.training.portable.keras_model import by_name, with_scores
from pixelgate.training.portable.stock_layers import with_stock_layers
from pixelgate.training.portable.view import INPUT_NAME, ExportedView
from pixelgate.training.saved.pixel_values import serving_warnings
from pixelgate.training.serving.saved_model import SavedModel

_ONNX_OPSET = 17


def export_as(
    model: str, name: str, destination: Destination, named: TrainOptions, mode: str | None
) -> list[Finding]:
    """Writes the model in the format `name`, and gives the warnings."""
    view = ExportedView.of(SavedModel(model), mode)
    file_format = _FORMATS[name](view, named)
    with tempfile.TemporaryDirectory() as scratch:
        path = files.join(scratch, f"model.{name}")
        try:
            file_format.write(path)
            outputs = file_format.run(path, view.sample())
        except (PixelgateError, MemoryError):
            raise
        except Exception as error:  # Each converter and runtime raises its own.
            raise _unconverted(model, name, cause_of(error)) from None
        if not view.agrees_with(outputs):
            raise _unconverted(model, name, "the file's answers differ from the model's")
        destination.fill(path, {"pixelgate": __version__, "format": name, **view.description()})
    return [*serving_warnings(view.saved.card.pixel_values), *_import_warnings(file_format)]


def _unconverted(model: str, name: str, cause: str) -> PixelgateError:
    return PixelgateError(
        f"The model {model} does not convert to {name} ({cause}), so nothing was written. Try "
        "another --format or --mode, or train a network of more usual layers."
    )


def _import_warnings(file_format: _ExportFormat) -> list[Finding]:
    if not (layers := file_format.extra_layers):
        return []
    packages = sorted({each.__module__.partition(".")[0] for each in layers.values()})
    message = f"The file has layers from {listed(packages)}: {listed(sorted(layers))}."
    fix = "install that code where the file is loaded, and give your own layers as custom_objects."
    return [Finding(Code.EXTRA_LAYERS, message, fix)]


@dataclasses.dataclass
class _ExportFormat(abc.ABC):
    view: ExportedView
    named: TrainOptions  # The function or pretrained model that the user named, if any.
    # The classes of layers that a reader must import, beside its runtime.
    extra_layers: dict[str, type] = dataclasses.field(default_factory=dict)

    @abc.abstractmethod
    def write(self, path: str) -> None: ...

    @abc.abstractmethod
    def run(self, path: str, images: np.ndarray) -> dict[str, np.ndarray]: ...

    def _function(self) -> tf.types.experimental.PolymorphicFunction:
        """The SavedModel's own graph, which needs neither the user's code nor pretrained files."""
        return tf.function(self.view.outputs, [self.view.input_spec], autograph=False)


class _Keras(_ExportFormat):
    def write(self, path: str) -> None:
        saved = self.view.saved
        logits = load_network(saved.folder, saved.card, saved.task, self.named)
        network = with_stock_layers(logits.model, self.view)
        model = with_scores(dataclasses.replace(logits, model=network), self.view)
        kinds = {type(layer) for layer in all_layers(model)}
        self.extra_layers = {k.__name__: k for k in kinds if not k.__module__.startswith("keras.")}
        model.save(path)

    def run(self, path: str, images: np.ndarray) -> dict[str, np.ndarray]:
        # The file is the one just written, and may hold the user's own Lambda layers.
        model = keras.saving.load_model(path, self.extra_layers, safe_mode=False)
        return by_name(model(images), self.view)


class _TFLite(_ExportFormat):
    def write(self, path: str) -> None:
        converter = tf.lite.TFLiteConverter.from_concrete_functions(
            [self._function().get_concrete_function()], self.view.saved.endpoints
        )
        converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS]
        files.write(path, converter.convert())

    def run(self, path: str, images: np.ndarray) -> dict[str, np.ndarray]:
        return tf.lite.Interpreter(path).get_signature_runner()(images=images)


class _Onnx(_ExportFormat):
    def write(self, path: str) -> None:
        import tf2onnx

        spec = [self.view.input_spec]
        handlers: dict[str, Any] = {"Erfc": (_as_one_minus_erf, [])}
        tf2onnx.convert.from_function(
            self._function(), spec, _ONNX_OPSET, custom_op_handlers=handlers, output_path=path
        )

    def run(self, path: str, images: np.ndarray) -> dict[str, np.ndarray]:
        import onnxruntime

        session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
        names = [each.name for each in session.get_outputs()]
        return dict(zip(names, session.run(names, {INPUT_NAME: images}), strict=True))


def _as_one_minus_erf(graph: Any, erfc: Any, name: str, _arguments: list[str]) -> None:
    """Replaces Erfc, with which newer TensorFlow writes GELU, and which ONNX lacks."""
    one = graph.make_const(f"{name}/one", np.ones((), np.float32))
    like_input = graph.make_node("CastLike", [one.output[0], erfc.input[0]])
    erf = graph.make_node("Erf", [erfc.input[0]])
    erfc.type = "Sub"
    graph.replace_inputs(erfc, [like_input.output[0], erf.output[0]])


_FORMATS: dict[str, type[_ExportFormat]] = {"keras": _Keras, "tflite": _TFLite, "onnx": _Onnx}
