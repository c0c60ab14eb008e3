"""Beam's options for the peers that run on it."""

from __future__ import annotations

import os

from apache_beam.options.pipeline_options import PipelineOptions

_RUNNER = "apache_beam.runners.portability.fn_api_runner.FnApiRunner"


def options() -> PipelineOptions:
    mode = os.environ.get("MODE", "in_memory")
    workers = 1 if mode == "in_memory" else len(os.sched_getaffinity(0))
    return PipelineOptions([], runner=_RUNNER, direct_running_mode=mode, direct_num_workers=workers)
