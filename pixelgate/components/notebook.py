"""Makes `InteractiveContext.show` display pixelgate's artifacts, and all others as before.

Most have a standard type, which they share with those of stock components. So the function for
each type knows ours by what it holds, and gives None for any other.
"""

from __future__ import annotations

import dataclasses
import html
from collections.abc import Callable
from typing import Any, NamedTuple

from tfx.orchestration.experimental.interactive import visualizations
from tfx.types import standard_artifacts

from pixelgate.components import artifacts, gate
from pixelgate.components.auditor import AUDIT_PAGE_FILE
from pixelgate.components.common import read_schema
from pixelgate.components.drift_gate import read_drift
from pixelgate.components.evaluator import VERDICT_FILES
from pixelgate.components.transform import SAMPLE_SHARD, read_moments
from pixelgate.core import files
from pixelgate.core.errors import DataError, PixelgateError
from pixelgate.drift.profile import PROFILE_FILE, Profile
from pixelgate.history.runs import METRICS_FILE, REFUSAL, REPORT_FILE
from pixelgate.reports import summaries
from pixelgate.reports.drift_page import DRIFT_PAGE_FILE
from pixelgate.reports.summaries import Summary
from pixelgate.schemas.datasets.manifest import Manifest
from pixelgate.training.saved.model_card import ModelCard, find_model

_NOTE, _SUMMARY, _REPORT = 150, 500, 720  # Heights, in pixels.


@dataclasses.dataclass(frozen=True)
class _Visualization:
    fallback: Any  # What TFX has for the artifact's type, if anything.

    def display(self, artifact: Any) -> None:
        from IPython.display import display_html

        try:
            page = _PAGES[artifact.type_name](artifact)
        except (PixelgateError, OSError) as error:
            page = _note(Summary("This artifact cannot be read", {"Because": str(error)}))
        if page:
            display_html(_framed(page), raw=True)
        elif self.fallback:
            self.fallback.display(artifact)


def _framed(page: _ArtifactPage) -> str:
    """A frame keeps our styles from the notebook, and the notebook's MathJax from users' text."""
    # Without a base, a link within the page would load the notebook into the frame.
    source = page.html.replace("<head>", '<head><base href="about:srcdoc">', 1)
    source = source.encode(errors="backslashreplace").decode()  # A kernel sends only UTF-8.
    return (
        f'<div style="height: {page.height}px; resize: vertical; overflow: hidden">'
        '<iframe sandbox="allow-scripts allow-downloads allow-forms" '  # For the audit's page.
        f'style="width: 100%; height: 100%; border: 0" srcdoc="{html.escape(source)}">'
        "</iframe></div>"
    )


def register_visualizations() -> None:
    """Wraps TFX's look-up, since each new InteractiveContext overwrites what was registered."""
    registry = visualizations.get_registry()
    look_up = registry.get_visualization

    def get_visualization(artifact_type_name: str) -> Any:
        registered = look_up(artifact_type_name)
        is_users_own = registered and not type(registered).__module__.startswith("tfx.")
        if is_users_own or artifact_type_name not in _PAGES:
            return registered
        return _Visualization(registered)

    registry.get_visualization = get_visualization


class _ArtifactPage(NamedTuple):
    html: str
    height: int


def _note(summary: Summary) -> _ArtifactPage:
    return _ArtifactPage(summary.page(), _NOTE)


def _examples(artifact: Any) -> _ArtifactPage | None:
    if not (manifest := Manifest.find(artifact.uri)):
        return None
    return _ArtifactPage(summaries.of_dataset(artifact.uri, manifest).page(), _REPORT)


def _schema(artifact: Any) -> _ArtifactPage | None:
    try:
        schema = read_schema(artifact)
    except (DataError, StopIteration):
        return None
    is_gated = artifact.has_custom_property(gate.WARNINGS)
    warnings = gate.warnings_of(artifact.mlmd_artifact) if is_gated else None
    return _ArtifactPage(summaries.of_schema(schema, warnings).page(), _SUMMARY)


def _profile(artifact: Any) -> _ArtifactPage:
    profile = Profile.load(files.join(artifact.uri, PROFILE_FILE))
    return _ArtifactPage(summaries.of_profile(profile).page(), _SUMMARY)


def _drift(artifact: Any) -> _ArtifactPage:
    if page := _stored(artifact, DRIFT_PAGE_FILE):
        return page
    findings = read_drift(artifact.uri)[1]
    return _note(Summary("There was no baseline to compare the images with", findings=findings))


def _audit(artifact: Any) -> _ArtifactPage | None:
    return _stored(artifact, AUDIT_PAGE_FILE)


def _transform_graph(artifact: Any) -> _ArtifactPage | None:
    if not (shard := artifact.get_string_custom_property(SAMPLE_SHARD)):
        return None
    mean, deviation = (
        ", ".join(f"{value:.4f}" for value in by_channel)
        for by_channel in read_moments(artifact.uri, shard)
    )
    return _note(Summary("The training pixels, by channel", {"Mean": mean, "Deviation": deviation}))


def _model(artifact: Any) -> _ArtifactPage | None:
    model = _model_in(artifact)
    return (
        _ArtifactPage(summaries.of_model(ModelCard.load(model)).page(), _SUMMARY) if model else None
    )


def _evaluation(artifact: Any) -> _ArtifactPage | None:
    is_ours = files.is_file(files.join(artifact.uri, METRICS_FILE))
    return _stored(artifact, REPORT_FILE) if is_ours else None


def _blessing(artifact: Any) -> _ArtifactPage | None:
    """The verdict's page. None for the stock Evaluator's files, which are empty."""
    for is_blessed, name in VERDICT_FILES.items():
        if reason := _text(artifact, name):
            return _note(Summary("Blessed" if is_blessed else "Not blessed", {"Because": reason}))
    return None


def _pushed_model(artifact: Any) -> _ArtifactPage | None:
    text_of = artifact.get_string_custom_property
    if reason := text_of(REFUSAL):
        return _note(Summary("Not pushed", {"Because": reason}))
    if not _model_in(artifact):
        return None
    facts = {"Version": text_of("pushed_version"), "Folder": text_of("pushed_destination")}
    return _note(Summary("Pushed", facts))


def _model_in(artifact: Any) -> str | None:
    try:
        return find_model(artifact.uri)
    except DataError:
        return None


def _text(artifact: Any, name: str) -> str:
    path = files.join(artifact.uri, name)
    return files.read(path).decode(errors="replace") if files.is_file(path) else ""


def _stored(artifact: Any, name: str) -> _ArtifactPage | None:
    return _ArtifactPage(page, _REPORT) if (page := _text(artifact, name)) else None


_PAGES: dict[str, Callable[[Any], _ArtifactPage | None]] = {
    standard_artifacts.Examples.TYPE_NAME: _examples,
    standard_artifacts.Schema.TYPE_NAME: _schema,
    artifacts.ImageProfile.TYPE_NAME: _profile,
    artifacts.ImageDrift.TYPE_NAME: _drift,
    artifacts.ImageAudit.TYPE_NAME: _audit,
    standard_artifacts.TransformGraph.TYPE_NAME: _transform_graph,
    standard_artifacts.Model.TYPE_NAME: _model,
    standard_artifacts.ModelEvaluation.TYPE_NAME: _evaluation,
    standard_artifacts.ModelBlessing.TYPE_NAME: _blessing,
    standard_artifacts.PushedModel.TYPE_NAME: _pushed_model,
}
