"""The pages, as headless Chromium renders them."""

import collections
import dataclasses
import html
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pytest

from pixelgate.reports.model_report import model_report
from pixelgate.schemas import ImageSchema
from pixelgate.training import evaluate
from pixelgate.training.tasks.classify import Score
from tests.support import picture, write_records

HOSTILE = '<img src=x onerror="alert(1)">&amp;'
# Runs in a frame around the page, whose own policy forbids scripts.
PROBE = """<iframe src="page.html" style="width: 1200px; height: 900px" onload="
  const page = this.contentDocument, all = selector => [...page.querySelectorAll(selector)];
  document.body.textContent = JSON.stringify({
    text: page.body.textContent,
    overflows: page.documentElement.scrollWidth > 1200,
    broken: all('img').filter(each => !each.naturalWidth || !each.src.startsWith('data:')).length,
    fetches: all('script, link, iframe').length,
    counts: SELECTORS.map(selector => all(selector).length),
    labelHeight: Math.min(...all('#confusion text').map(each => each.getBoundingClientRect())
      .map(box => Math.max(box.height, box.width))),
  })"></iframe>"""


def rendered(folder, *selectors):
    chromium = shutil.which(os.environ.get("CHROMIUM", "chromium"))
    if not chromium:
        pytest.skip("needs chromium on PATH, or named in CHROMIUM")
    (folder / "probe.html").write_text(PROBE.replace("SELECTORS", repr(list(selectors))))
    flags = [
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--allow-file-access-from-files",
        "--host-resolver-rules=MAP * ~NOTFOUND",
        f"--user-data-dir={folder / 'profile'}",
        *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
    ]
    command = [chromium, *flags, "--dump-dom", (folder / "probe.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    page = json.loads(html.unescape(re.search("<body>(.*)</body>", dom, re.DOTALL)[1]))
    assert (page["broken"], page["fetches"], page["overflows"]) == (0, 0, False)
    return page


def test_the_inspection_page(tmp_path, cli):
    records = [
        {
            HOSTILE: picture(n).tobytes(),
            "label": n % 2 - (n == 0),
            "label_name": HOSTILE * (n % 2) + "x",
        }
        for n in range(9)
    ]
    cli("inspect", write_records(tmp_path / "records", records), "--html", tmp_path / "page.html")
    page = rendered(tmp_path, ".sample img", ".readings img", ".bar", ".note")
    thumbnails, readings, bars, findings = page["counts"]
    assert (thumbnails, bars, findings) == (9, 3, 1)
    assert readings > 1
    assert f"Image: {HOSTILE}" in page["text"]


def test_the_model_page(shapes_model, shapes_dataset, tmp_path, cli):
    result = cli(
        "evaluate", shapes_model, shapes_dataset, "--html", tmp_path / "page.html", "--json"
    ).json
    page = rendered(
        tmp_path, "#modes tr", "#crops img", "polyline", "#heat img", "#mistakes img", "#classes tr"
    )
    wrong = round((1 - result["metrics"]["dense"]["top1"]) * result["eval_examples"])
    assert page["counts"] == [4, 16, 3, 8, wrong, 5]
    assert f"{result['metrics']['dense']['top1']:.1%} top-1" in page["text"]


def test_a_hundred_classes_with_hostile_names(shapes_model, shapes_dataset, tmp_path):
    evaluation = evaluate(shapes_model, shapes_dataset)
    classes = [f"{number} {HOSTILE}" for number in range(100)]
    pairs = np.random.default_rng(0).integers(100, size=(300, 2)).tolist()
    score = Score(
        classes, collections.Counter([*map(tuple, pairs), *[(n, n) for n in range(100)] * 9])
    )
    mistake = dataclasses.replace(evaluation.heat_maps[0], name=f"file {HOSTILE}")
    card = dataclasses.replace(evaluation.card, classes=classes)
    evaluation = dataclasses.replace(
        evaluation, card=card, scores={"dense": score}, mistakes=[mistake]
    )
    (tmp_path / "page.html").write_text(
        model_report(evaluation, str(shapes_dataset), ImageSchema.load(shapes_dataset))
    )
    page = rendered(tmp_path, "#classes tr", "#confusion title")
    assert page["counts"] == [101, len(score.confusion)]
    assert page["labelHeight"] >= 8
    assert f"99 {HOSTILE}" in page["text"]
    assert f"file {HOSTILE}" in page["text"]
