"""The options of the Beam pipeline that this process built or works for.

They hold a store's endpoint and keys. Beam shows them only to a file system that it constructs.
"""

from __future__ import annotations

from typing import Any

from apache_beam.io.filesystems import FileSystems
from apache_beam.io.localfilesystem import LocalFileSystem
from apache_beam.options.pipeline_options import PipelineOptions

_NO_OPTIONS = PipelineOptions([])


class OptionsReceiver(LocalFileSystem):
    def __init__(self, pipeline_options: Any) -> None:
        self.options = pipeline_options

    @classmethod
    def scheme(cls) -> str:
        return "pixelgate-options"


def current() -> Any:
    return FileSystems.get_filesystem(f"{OptionsReceiver.scheme()}://").options or _NO_OPTIONS
