"""Beam's options for the peers that run on it."""

from __future__ import annotations

from apache_beam.options.pipeline_options import PipelineOptions

_RUNNER = "apache_beam.runners.portability.fn_api_runner.FnApiRunner"


def options() -> PipelineOptions:
    """On two cores, one worker is quicker for both peers than two threads or two processes."""
    return PipelineOptions([], runner=_RUNNER, direct_running_mode="in_memory")
