"""What bounds each job: the least that any program must do."""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import simplejpeg
from PIL import Image

_CORES = len(os.sched_getaffinity(0))


def copy(source: str, out: str) -> None:
    """On one core, through a buffer."""
    os.mkdir(out)
    for number, path in enumerate(filter(Path.is_file, Path(source).rglob("*"))):
        with path.open("rb") as file, open(f"{out}/{number}", "wb") as duplicate:
            shutil.copyfileobj(file, duplicate)


def decode(source: str, _: str) -> int:
    """On all cores. For a JPEG, the cheapest decode that still reads every coefficient."""
    paths = [str(path) for path in Path(source).rglob("*") if path.suffix in (".jpg", ".png")]
    with ProcessPoolExecutor(_CORES) as pool:
        chunk = max(1, len(paths) // (16 * _CORES))
        return sum(pool.map(_decode, paths, chunksize=chunk))


def _decode(path: str) -> bool:
    """Says whether it was a photo, and not a mask."""
    if path.endswith(".png"):
        Image.open(path).load()
        return False
    with open(path, "rb") as file:
        simplejpeg.decode_jpeg(file.read(), "GRAY", min_height=1, min_width=1)
    return True


def download(source: str, _: str) -> int:
    client = s3_client(json.loads(os.environ["BEAM_ARGS"]))
    bucket, _, prefix = source.removeprefix("s3://").partition("/")
    pages = client.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=f"{prefix}/")
    keys = [each["Key"] for page in pages for each in page["Contents"]]
    with ThreadPoolExecutor(8) as pool:
        contents = pool.map(
            lambda key: client.get_object(Bucket=bucket, Key=key)["Body"].read(), keys
        )
        return sum(map(bool, contents))


def s3_client(beam_args: Sequence[str]) -> Any:
    import boto3

    flags = dict(each.removeprefix("--s3_").split("=", 1) for each in beam_args)
    return boto3.client(
        "s3",
        flags.get("region_name"),
        endpoint_url=flags["endpoint_url"],
        aws_access_key_id=flags["access_key_id"],
        aws_secret_access_key=flags["secret_access_key"],
    )
