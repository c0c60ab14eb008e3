"""The stock Pusher, made to leave a blessed model as the newest version, whatever came before."""

from __future__ import annotations

import json
import time
import uuid
from typing import Any

from tfx import components
from tfx.components.pusher import executor as stock
from tfx.dsl.components.base import executor_spec
from tfx.types import standard_artifacts

from pixelgate.components.common import Artifacts, Parameters, single
from pixelgate.components.drivers import CacheKeyDriver, driver_output
from pixelgate.core import files
from pixelgate.training.saved.model_files import copy_model, digests, version_names

_VERSION = "serving_version"


class Driver(CacheKeyDriver):
    """Puts the version into the cache key, so that a push is cached only while it is served."""

    def run(self, execution_info: Any) -> Any:
        pusher, inputs = stock.Executor(), execution_info.input_dict
        if not pusher.CheckBlessing(inputs):
            return driver_output({})
        with self._mlmd_connection as handle:
            pushes = handle.store.get_artifacts_by_type(standard_artifacts.PushedModel.TYPE_NAME)
        names = (each.custom_properties["pushed_version"].string_value for each in pushes)
        last_pushed = max((int(name) for name in names if name.isdecimal()), default=0)
        folder = _serving_folder(execution_info.exec_properties)
        version = _version_for(pusher.GetModelPath(inputs), folder, last_pushed)
        return driver_output({_VERSION: version})

    def added(self, parameters: Parameters) -> dict[str, str]:
        """The older kind of runner does not show the model here, so it never gets a cached push."""
        return {"attempt": uuid.uuid4().hex}


class Executor(stock.Executor):
    def Do(
        self, input_dict: Artifacts, output_dict: Artifacts, exec_properties: Parameters
    ) -> None:
        push = single(output_dict, "pushed_model")
        if not self.CheckBlessing(input_dict):
            self._MarkNotPushed(push)
            return
        model, folder = self.GetModelPath(input_dict), _serving_folder(exec_properties)
        version = exec_properties.get(_VERSION) or _version_for(model, folder)
        destination = files.join(folder, version)
        if not files.is_folder(destination):
            copy_model(model, destination)
        copy_model(model, push.uri)
        self._MarkPushed(push, pushed_destination=destination, pushed_version=version)


class Pusher(components.Pusher):
    """Takes the stock Pusher's arguments."""

    EXECUTOR_SPEC = executor_spec.ExecutorClassSpec(Executor)
    DRIVER_CLASS = Driver


def _serving_folder(parameters: Parameters) -> str:
    return json.loads(parameters["push_destination"])["filesystem"]["base_directory"]


def _version_for(model: str, folder: str, last_pushed: int = 0) -> str:
    """The newest version if that is this model, or else the time, raised above all earlier ones.

    The number of a deleted version is not used again: the cache and servers may remember it.
    """
    versions = version_names(folder)
    if versions and digests(model).items() <= digests(files.join(folder, versions[-1])).items():
        return versions[-1]
    return str(max(int(time.time()), max([last_pushed, *map(int, versions)]) + 1))
