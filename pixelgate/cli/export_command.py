"""`export`. It checks its arguments before importing TensorFlow."""

from __future__ import annotations

import argparse

from pixelgate.cli.terminal import Outcome, Terminal, announce
from pixelgate.core import files
from pixelgate.core.extras import require_module
from pixelgate.training.options import TrainOptions
from pixelgate.training.portable.destination import Destination
from pixelgate.training.saved.model_card import find_model


def export(arguments: argparse.Namespace, _: Terminal) -> Outcome:
    model = files.absolute(find_model(arguments.model))
    destination = Destination(arguments.out, arguments.format, model)
    named = TrainOptions(model_fn=arguments.model_fn, pretrained=arguments.pretrained)
    if arguments.format == "onnx":
        for module in ("tf2onnx", "onnxruntime"):
            require_module(module, "--format onnx", "Install the extra pixelgate[onnx].")
    from pixelgate.training.portable.exporting import export_as

    warnings = announce(export_as(model, arguments.format, destination, named, arguments.mode))
    return Outcome(
        {"path": destination.path, "description": destination.description, "warnings": warnings},
        f"Model: {destination.path}\nClasses and preprocessing: {destination.description}",
    )
