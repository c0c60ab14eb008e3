"""The command line's grammar. It imports nothing slow, so that help is instant."""

from __future__ import annotations

import argparse
import dataclasses
from collections.abc import Sequence
from typing import Any, NoReturn, TypeVar

from pixelgate import __version__
from pixelgate.core.errors import UsageError, require
from pixelgate.drift import ON_DRIFT
from pixelgate.schemas.pixels.ranges import parse_range
from pixelgate.schemas.pixels.shapes import LAYOUTS
from pixelgate.schemas.storage import STORAGES
from pixelgate.schemas.storage.form import DTYPES
from pixelgate.sources import options as converting
from pixelgate.training import options as training

Options = TypeVar("Options")

_SOURCE = "an image folder, arrays, Parquet, CIFAR or TFRecords, or a zip or tar of one"
_RECORDS = "TFRecord files, folders or globs"
_DATASET = "the output of convert, or of run for its newest data"
_MODEL = "a model that train or run exported"
_RUN = "the --out folder of run"
_BEAM_COMMANDS = ("run", "convert", "check", "compile")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}; see `{self.prog} --help`.")


def parse(argv: Sequence[str]) -> argparse.Namespace:
    """All that follows `--` becomes `beam_args`."""
    cut = argv.index("--") if "--" in argv else len(argv)
    arguments = _parser().parse_args(argv[:cut])
    arguments.beam_args = list(argv[cut + 1 :])
    require(
        not arguments.beam_args or arguments.command in _BEAM_COMMANDS,
        f"{arguments.command} takes no Beam options after --.",
    )
    return arguments


def options_from(arguments: argparse.Namespace, kind: type[Options]) -> Options:
    """Fills an options dataclass from the flags of the same names that were given."""
    names = [field.name for field in dataclasses.fields(kind)]  # type: ignore[arg-type]
    values = {name: getattr(arguments, name, None) for name in names}
    return kind(**{name: value for name, value in values.items() if value is not None})


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="pixelgate", description="Typed, checked image TFRecords for TensorFlow and TFX."
    )
    parser.add_argument("--version", action="version", version=f"pixelgate {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, does: str) -> Any:
        epilog = "Beam options follow --." if name in _BEAM_COMMANDS else None
        each = commands.add_parser(
            name,
            help=does,
            description=f"{does[0].upper()}{does[1:]}.",
            epilog=epilog,
            allow_abbrev=False,
        )
        each.add_argument("--json", action="store_true", help="print the result as one JSON object")
        each.add_argument("--verbose", action="store_true", help="show the libraries' logs")
        return each

    run = command("run", "run the whole TFX pipeline")
    run.add_argument("source", help=_SOURCE)
    run.add_argument("--out", required=True, metavar="DIR", help="where everything goes")
    _add_dry_run(run)
    _add_pipeline_flags(run)

    convert = command("convert", "turn a source into typed TFRecords")
    convert.add_argument("source", help=_SOURCE)
    convert.add_argument("out", nargs="?", help="a new folder, or a dataset to replace")
    _add_dry_run(convert)
    _add_convert_flags(convert)

    inspect = command("inspect", "say what records hold")
    inspect.add_argument("records", nargs="+", help=f"{_RECORDS}; or an image folder")
    inspect.add_argument("--html", metavar="FILE", help="write a page with pictures")
    inspect.add_argument("--write-schema", metavar="FILE", help="save the best reading as a schema")

    _add_check_flags(command("check", "enforce a schema, or test what your reader assumes"))

    _add_audit_flags(command("audit", "find near-duplicates, wrong labels, outliers and junk"))

    train = command("train", "fit a model and export it")
    train.add_argument("dataset", help="the output of convert")
    train.add_argument("out", help="gets model/ and logs/")
    _add_train_flags(train)

    evaluate = command("evaluate", "score a model on a split")
    evaluate.add_argument("model", help=_MODEL)
    evaluate.add_argument("dataset", help=_DATASET)
    evaluate.add_argument("--split", default="eval", help="the one to score (default: %(default)s)")
    evaluate.add_argument(
        "--batch-size",
        type=int,
        default=training.EVAL_BATCH_SIZE,
        metavar="N",
        help="the most images at once",
    )
    evaluate.add_argument(
        "--html",
        metavar="FILE",
        help="the report (default: MODEL-SPLIT.html, beside the model or its folder of versions)",
    )
    _add_slice_by(evaluate.add_argument)

    _add_predict_flags(command("predict", "label image files or folders"))

    export = command("export", "convert a model to a Keras, TFLite or ONNX file")
    export.add_argument("model", help=_MODEL)
    export.add_argument("out", help="a folder, or a file name that ends as the format does")
    export.add_argument(
        "--format",
        required=True,
        type=str.lower,
        choices=training.EXPORT_FORMATS,
        help="the kind of file; onnx needs the extra of that name",
    )
    export.add_argument(
        "--model-fn", metavar="MODULE:FUNCTION", help="the function that the model was trained with"
    )
    export.add_argument("--pretrained", metavar="NAME", help="for a model of release 0.1, its own")
    export.add_argument(
        "--mode",
        choices=("center_crop", "dense"),
        help="how the file looks at an image (default: as the model is served)",
    )

    diff = command("diff", "say what changed between two datasets, and what drifted")
    diff.add_argument("old", help=_DATASET)
    diff.add_argument("new", help="the later dataset, given in the same way")
    diff.add_argument("--html", metavar="FILE", help="write a page with histograms and examples")

    history = command("history", "list the runs of a run folder")
    history.add_argument("run", help=_RUN)

    rollback = command("rollback", "serve an earlier model again")
    rollback.add_argument("run", help=_RUN)
    rollback.add_argument(
        "served_version",
        nargs="?",
        metavar="version",
        help="as history lists it (default: the push before the live model's)",
    )

    _add_compile_flags(command("compile", "write a Kubeflow pipeline spec"))
    return parser


def _add_convert_flags(parser: Any) -> None:
    defaults = converting.ConvertOptions()
    add = parser.add_argument_group("conversion").add_argument
    add("--schema", metavar="FILE", help="a curated schema to enforce, whose class order is used")
    add(
        "--storage",
        choices=converting.STORAGES,
        help="auto keeps JPEG and PNG files, and CIFAR raw",
    )
    add("--dtype", choices=converting.RAW_DTYPES, help="of raw pixels; floats are scaled to [0, 1]")
    add("--max-size", type=int, metavar="N", help="shrink images to a longer side of N")
    add("--labels", choices=converting.CIFAR_LABELS, help="CIFAR-100's labels (default: fine)")
    add("--encoding", metavar="NAME", help="of label files that are not Unicode, such as shift_jis")
    _add_pixel_flags(add)
    add(
        "--eval-fraction",
        type=float,
        metavar="F",
        help=f"held out where there is no eval split (default: {defaults.eval_fraction})",
    )
    add("--max-rejected", type=int, metavar="N", help="broken images allowed (default: 1%% of all)")
    add(
        "--max-pixels", type=int, metavar="N", help=f"in one image (default: {defaults.max_pixels})"
    )
    add(
        "--max-file-mb",
        type=int,
        metavar="N",
        help=f"of one image (default: {defaults.max_file_mb})",
    )
    for name, what in [
        ("max_expansion", "times an archive's size"),
        ("max_table_mb", "of one table"),
        ("max_annotation_mb", "of one file of masks or boxes"),
    ]:
        text = f"{what} (default: {getattr(defaults, name)})"
        add(converting.flag(name), type=int, metavar="N", help=text)
    _add_target_flags(parser)


def _add_target_flags(parser: Any) -> None:
    add = parser.add_argument_group(
        "labels and splits", "Where tables differ, name a column as PART_OF_FILE_NAME:COLUMN."
    ).add_argument
    add("--task", choices=converting.TASKS, help="what the targets are (default: as they look)")
    add("--label-column", metavar="NAME", help="the column of labels, by heading or number from 1")
    add("--label-pattern", metavar="REGEX", help="its group finds the label in a file's path")
    add("--split-column", metavar="NAME", help="the column that says train, val or test")
    add("--group-column", metavar="NAME", help="keeps each patient or product in one split")
    add("--keep-column", action="append", metavar="NAME", help="store it too; may be repeated")
    add("--corrections", metavar="FILE", help="images to relabel or drop, as audit lists them")
    add("--masks", metavar="DIR", help="the folder of masks")
    add("--ignore-label", type=int, metavar="N", help="the value of unlabelled pixels in masks")
    add(
        "--annotated-on",
        choices=converting.VIEWS,
        help="whether masks and boxes were drawn before or after a photo's EXIF rotation",
    )


def _add_dry_run(parser: Any) -> None:
    parser.add_argument(
        "--dry-run", action="store_true", help="say how the source would be read, and write nothing"
    )


def _add_pixel_flags(add: Any) -> None:
    add(
        "--value-range",
        type=parse_range,
        metavar="LOW,HIGH",
        help="the values that mean black and white in images that are signed or deeper than 8 bits",
    )
    add("--page", type=int, metavar="N", help="of TIFF stacks and animations, counted from 1")
    add(
        "--alpha",
        action="store_true",
        help="a second or fourth band of arrays and TIFFs is transparency, and no data",
    )


def _add_train_flags(parser: Any) -> None:
    add = parser.add_argument_group(
        "training", "What is not given follows from the data."
    ).add_argument
    add("--epochs", type=int, metavar="N", help="passes over the train split")
    add("--batch-size", type=int, metavar="N", help="crops in each step, over all devices")
    add("--learning-rate", type=float, metavar="R", help="the peak rate")
    add("--crop-size", type=int, metavar="N", help="the side of the square training crops")
    add(
        "--short-side",
        type=int,
        metavar="N",
        help="rescale to this first; 0 keeps each image's size",
    )
    add("--scale-jitter", type=float, metavar="F", help="vary that scale by up to this share")
    add("--flip", action=argparse.BooleanOptionalAction, help="mirror in training and evaluation")
    add(
        "--normalization",
        choices=training.NORMALIZATIONS,
        help="the dataset's statistics, [0, 1] or [-0.5, 0.5]",
    )
    add("--seed", type=int, metavar="N", help="fixes the first weights and the crops (default: 0)")
    add("--network", choices=training.NETWORKS, help="the size of the built-in network")
    add(
        "--pretrained", metavar="NAME", help="a hub name such as timm/resnet18.a1_in1k, or a folder"
    )
    add("--model-fn", metavar="MODULE:FUNCTION", help="your function that returns a Keras model")
    add(
        "--init-weights",
        metavar="PATH",
        help="a Keras weights file, a pixelgate model, or in a pipeline `latest` for the live one",
    )
    add(
        "--train-only",
        action="append",
        metavar="PREFIX",
        help="fit only layers whose names start so; repeatable",
    )
    add("--precision", choices=training.PRECISIONS, help="of training; the export is float32")
    add("--balance", action="store_true", help="make every class count the same")
    add(
        "--serve",
        choices=training.MODES,
        help="how the export looks at an image (default: dense, which sees all of it)",
    )


def _add_slice_by(add: Any) -> None:
    add(
        "--slice-by",
        action="append",
        default=[],
        metavar="COLUMN",
        help="also score each value of a kept column; repeatable",
    )


def _add_pipeline_flags(parser: Any) -> None:
    _add_convert_flags(parser)
    _add_train_flags(parser)
    add = parser.add_argument_group("which models are pushed").add_argument
    add(
        "--require",
        action="append",
        default=[],
        metavar="'METRIC>=F'",
        help="push only a model whose served mode meets this, or METRIC<=F; repeatable",
    )
    add("--min-top1", type=float, default=0.0, metavar="F", help="the same as --require 'top1>=F'")
    add(
        "--baseline",
        metavar="MODEL",
        help="push only a model that beats this one; `latest` asks for no lower a score than the "
        "live model's, and `none` pushes whatever the live model and the constant guess score",
    )
    _add_slice_by(add)
    add = parser.add_argument_group("retraining").add_argument
    add(
        "--on-drift",
        choices=ON_DRIFT,
        default=ON_DRIFT[0],
        help="when new images are unlike the live model's (default: %(default)s)",
    )
    add("--keep", type=int, metavar="N", help="delete all but the last N runs and the live model's")


def _add_predict_flags(parser: Any) -> None:
    add = parser.add_argument
    add("model", help=_MODEL)
    add("images", nargs="+", metavar="image", help="files, folders or globs")
    add("--csv", metavar="FILE", help="write the predictions there, and do not print them")
    add("--top", type=int, metavar="K", help="also give the K likeliest classes")
    add("--min-score", type=float, metavar="F", help="name no class whose probability is below F")
    add("--masks", metavar="DIR", help="where a segmentation model's masks go")
    _add_pixel_flags(add)


def _add_check_flags(parser: Any) -> None:
    parser.add_argument("records", nargs="+", help=_RECORDS)
    parser.add_argument("--schema", metavar="FILE", help="the schema to enforce")
    add = parser.add_argument_group("what your reader assumes, in place of --schema").add_argument
    add("--key", help="the image's feature")
    add(
        "--dtype",
        type=lambda name: name.lower().rpartition(".")[2],
        choices=DTYPES,
        help="the type of each value",
    )
    add("--shape", metavar="H,W,C", help="with ? for a size that varies")
    add(
        "--storage",
        type=str.lower,
        choices=list(STORAGES),
        help="how the pixels are stored (default: raw, as for decode_raw)",
    )
    add("--layout", type=str.upper, choices=LAYOUTS, help="the order of the axes (default: HWC)")
    add("--range", metavar="LOW,HIGH", help="the values that mean black and white")
    add("--compression", type=str.lower, choices=("none", "gzip", "zlib"), help="of the files")
    add = parser.add_argument_group("what your reader assumes of the label").add_argument
    add("--label-key", metavar="KEY", help="the label's feature")
    add(
        "--label-type",
        type=str.lower,
        choices=("int64", "float", "bytes"),
        help="the kind of its feature (default: int64)",
    )
    add("--label-count", type=int, metavar="N", help="its values in each record (default: 1)")


def _add_audit_flags(parser: Any) -> None:
    add = parser.add_argument
    add("dataset", help=_DATASET)
    add(
        "--pretrained",
        metavar="NAME",
        help="a backbone such as facebook/dinov2-small (default: learn from the dataset)",
    )
    add("--html", metavar="FILE", help="write a page on which to accept or reject each finding")
    add("--corrections", metavar="FILE", help="write all that is flagged as a CSV file for convert")
    add("--top", type=int, metavar="N", help="list N of each kind, flagged or not")
    add("--cache", metavar="DIR", help="where features are kept (default: the user's cache folder)")


def _add_compile_flags(parser: Any) -> None:
    parser.add_argument("source", help="the default source, as the cluster sees it")
    parser.add_argument("--out", required=True, metavar="FILE", help="the YAML file to write")
    parser.add_argument("--image", required=True, help="a container image with pixelgate[tfx]")
    parser.add_argument("--pipeline-root", required=True, metavar="URI", help="where artifacts go")
    add = parser.add_argument_group("cluster").add_argument
    add(
        "--push-destination",
        metavar="DIR",
        help="where accepted models go (default: serving/ on the volume, or under the root)",
    )
    add("--volume", metavar="CLAIM:PATH", help="a PersistentVolumeClaim and where to mount it")
    add("--cpus", type=float, metavar="N", help="the Trainer's CPU limit")
    add("--memory-gb", type=float, metavar="N", help="the Trainer's memory limit")
    add("--gpus", type=int, metavar="N", help="the Trainer's GPUs")
    add(
        "--gpu-type",
        metavar="NAME",
        help="the kind of GPU (default: nvidia.com/gpu; on Vertex AI, such as NVIDIA_TESLA_T4)",
    )
    _add_pipeline_flags(parser)
