"""`pixelgate view`, by what a user does and sees in a browser."""

import base64
import json
import re
import shlex
import shutil
from pathlib import Path

import pytest

from pixelgate.schemas import open_dataset
from pixelgate.sources import ConvertOptions, convert
from tests.browsers import browsing
from tests.deployment.servers import wait_until
from tests.servers.running import running
from tests.support import FIXTURES, by_name, encode, labels_of, make_folder, picture
from tests.training.drawn_shapes import write_shapes

pytestmark = pytest.mark.pages
HOSTILE = "=<img src=x onerror='alert(1)'>"
NAMES = [f"{label}/{n:02}.png" for label in (HOSTILE, "cat", "dog") for n in range(30)]
POOL = ["new 1.png", "new 2.png", "new 3.png"]


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture
def source(tmp_path):
    contents = {name: encode(picture(n, 40, 60)) for n, name in enumerate([*NAMES, *POOL])}
    rows = "".join(f"{name},{'ab'[n % 2]}\n" for n, name in enumerate(NAMES))
    source = make_folder(tmp_path / "in", {**contents, "sites.csv": f"file,site\n{rows}"})
    convert(source, tmp_path / "data", ConvertOptions(keep_column="site"))
    return source


def shown(tab, count=None, part=".filename"):
    """Of each tile, in the order of the page, once all have come."""
    if count is not None:
        tab.until(f"document.getElementById('progress').textContent.startsWith('{count} of')")
    tab.until("!!document.querySelector('#grid[aria-busy=false] .tile')")
    at = "x.closest('.tile').getBoundingClientRect()"
    placed = tab.each(f"#grid {part}", f"[{at}.y, {at}.x, x.textContent]")
    return [text for *_, text in sorted(placed)]


def saved(tab, count):
    tab.until(f"document.getElementById('progress').textContent.endsWith(' {count} saved')")


def tile(name):
    return f".tile:has([aria-label={json.dumps(f'Enlarge {name}')}])"


def test_filters_and_the_full_size(source, tmp_path, cli):
    records = by_name(tmp_path / "data")
    (source / "cat/blank.png").write_bytes(encode(0 * picture(0, 40, 60)))
    with running("view", tmp_path / "data") as server, browsing(tmp_path) as tab:
        tab.open(server.url)
        assert 20 < len(shown(tab, 93)) < 93
        tab.choose("[name=split]", "eval")
        tab.choose("[name=class]", HOSTILE)
        held_out = [x for x in NAMES[:30] if records[x]["split"] == "eval"]
        assert sorted(shown(tab, len(held_out))) == held_out
        assert set(shown(tab, part=".label")) == {HOSTILE}
        tab.back()
        shown(tab, sum(each["split"] == "eval" for each in records.values()))

        tab.open(f"{server.url}/?column=site&value=b")
        tab.click("[name=name]")
        tab.press(*"DOG/0", "Enter")
        assert sorted(shown(tab, 5)) == NAMES[61:70:2]
        tab.click(f"{tile('dog/03.png')} img")
        tab.until("!!document.querySelector('dialog[open] img')?.naturalWidth")
        (address, width), = tab.each("dialog[open] img", "[x.src, x.width]")  # fmt: skip
        assert base64.b64decode(address.partition(",")[2]) == (source / "dog/03.png").read_bytes()
        assert width > 600

        convert(source, tmp_path / "data")  # The page must not decide by the old numbers.
        cli("audit", tmp_path / "data")
        tab.open(f"{server.url}/?finding=low_quality")
        assert shown(tab, 1) == ["cat/blank.png"]


@pytest.mark.parametrize("browser", ["chromium", "firefox"])
def test_decisions_are_saved_at_once_and_the_next_convert_applies_them(source, tmp_path, browser):
    before = labels_of(tmp_path / "data")
    with browsing(tmp_path, browser) as tab:
        with running("view", tmp_path / "data") as server:
            tab.open(f"{server.url}/?class=cat")
            first, second, third, fourth, *_ = shown(tab, 30)
            tab.press("d", "3", "c", *"=<", "Enter")
            saved(tab, 3)
            tab.press("d")
            saved(tab, 4)
            tab.reload()
            expected = ["Dropped", "→ dog", f"→ {HOSTILE}", "Dropped"]
            assert shown(tab, 30, ".decision")[:5] == [*expected, ""]
            tab.press("z")
            saved(tab, 3)

            tab.choose("[name=class]", "")
            tab.choose("[name=split]", "unlabelled")
            assert shown(tab, 3) == POOL
            for name in POOL[:2]:
                tab.click(f"{tile(name)} .pick")
            tab.click("[data-action=relabel]")
            tab.click("#classes-found button:nth-child(2)")
            saved(tab, 5)
            tab.open("about:blank")
            tab.back()
            assert shown(tab, 3, ".decision") == ["→ cat", "→ cat", ""]

            server.process.kill()
            server.process.wait()
            tab.press("d")
            assert "Not saved" in tab.until("document.getElementById('problem').textContent")
        with running("view", tmp_path / "data") as server:
            tab.open(f"{server.url}/?class=cat")
            assert shown(tab, 30, ".decision")[:4] == [*expected[:3], ""]

    manifest = convert(source, tmp_path / "data")
    del before[first]
    new = {second: "dog", third: HOSTILE, fourth: "cat", **dict.fromkeys(POOL[:2], "cat")}
    assert labels_of(tmp_path / "data") == before | new
    assert [by_name(tmp_path / "data")[name]["split"] for name in POOL[:2]] == ["train"] * 2
    assert "unused-corrections" not in [each.code for each in manifest.warnings]


def test_the_keys_decide_and_step_at_full_size(source, tmp_path):
    def enlarged(name, decision=""):
        parts = "[...document.querySelectorAll('dialog[open] :is(.filename, .decision)')]"
        tab.until(f"{parts}.map(x => x.textContent).join('|') == '{name}|{decision}'")

    with running("view", tmp_path / "data") as server, browsing(tmp_path) as tab:
        tab.open(f"{server.url}/?class=dog")
        first, second, *_ = shown(tab, 30)
        tab.press("Enter")
        enlarged(first)
        tab.press("d")
        enlarged(second)
        tab.press("ArrowLeft")
        enlarged(first, "Dropped")
        tab.press("Escape")
        tab.until("!document.querySelector('dialog[open]')")
    rows = (tmp_path / "data-corrections.csv").read_text().split()
    assert rows == ["file,action,label", f"{first},drop,"]


def test_a_key_decides_an_image_in_view_and_a_selection_is_undone_whole(source, tmp_path):
    with running("view", tmp_path / "data") as server, browsing(tmp_path) as tab:
        tab.open(server.url)
        names = shown(tab, 93)
        tab.click(f"{tile(names[1])} .pick")
        tab.click(f"{tile(names[8])} img", shift=True)
        tab.press("d")
        saved(tab, 8)
        tab.wheel(1800)
        assert names[0] not in wait_until(lambda: names[0] not in shown(tab) and shown(tab))
        tab.press("d")
        saved(tab, 9)
        tab.until("!!document.querySelector('.dropped')")
        at = "x.getBoundingClientRect()"
        ((top, bottom),) = tab.each(".dropped", f"[{at}.top, {at}.bottom]")
        toolbar_end, height = tab.each("#toolbar", f"[{at}.bottom, innerHeight]")[0]
        assert toolbar_end < (top + bottom) / 2 < height
        tab.press("z", "z")
        tab.until("!document.getElementById('progress').textContent.includes('saved')")
    assert (tmp_path / "data-corrections.csv").read_text().split() == ["file,action,label"]
    assert not convert(source, tmp_path / "data").corrections
    with running("view", tmp_path / "data") as server:
        assert Page(server).decide("cat/01", "drop")[0] == 200


def test_a_run_folder_brings_its_model(shapes, shapes_model, tmp_path, cli):
    source, run = shutil.copytree(shapes, tmp_path / "in"), tmp_path / "run"
    (source / "ring/000.png").rename(source / "star/misfiled.png")
    (source / "cross/000.png").rename(source / "new.png")
    convert(source, run)
    shutil.copytree(shapes_model, run / "serving" / "7")
    (run / "pixelgate.log").touch()
    answers = cli("predict", run, source, "--json").json["predictions"]
    by_file = {each["path"].removeprefix(f"{source}/"): each for each in answers}
    wrong = {x for x, y in by_file.items() if "/" in x and y["class_name"] != x.split("/")[0]}
    flags = ["--corrections", tmp_path / "mine.csv"]
    with running("view", run, *flags) as server, browsing(tmp_path) as tab:
        tab.open(f"{server.url}/?sort=confidence")
        tab.until("document.getElementById('progress').textContent == '160 of 160 images'")
        tab.reload()
        assert shown(tab, 160)[:5] == sorted(by_file, key=lambda x: by_file[x]["score"])[:5]
        tab.open(f"{server.url}/?show=mistakes&sort=error")
        worst = shown(tab, len(wrong))
        assert set(worst) == wrong and "star/misfiled.png" in worst[:3]
        for name in ("misfiled", "new.png"):
            tab.open(f"{server.url}/?name={name}")
            (file,), (said,) = shown(tab, 1), shown(tab, part=".predicted")
            assert said == f"predicted {by_file[file]['class_name']} {by_file[file]['score']:.1%}"
            tab.press("a")
            tab.until("!!document.querySelector('.decision:not(:empty)')")
    assert (tmp_path / "mine.csv").read_text().split()[1:] == [
        "star/misfiled.png,relabel,ring", f"new.png,relabel,{by_file['new.png']['class_name']}",
    ]  # fmt: skip
    assert 'corrections: "../mine.csv"' in (run / "plan.yaml").read_text()


@pytest.mark.parametrize(("task", "drawn"), [("detect", ".box"), ("segment", ".mask")])
def test_boxes_and_masks_are_drawn_and_their_images_can_only_be_dropped(tmp_path, task, drawn):
    convert(write_shapes(tmp_path / "in", task, [(64, 96)], count=8), tmp_path / "data")
    with running("view", tmp_path / "data") as server, browsing(tmp_path) as tab:
        tab.open(server.url)
        first, *_ = shown(tab, 8)
        assert tab.each(drawn) and not tab.each("[data-action=relabel]")
        tab.press("c", "d")
        saved(tab, 1)
    splits = convert(tmp_path / "in", tmp_path / "data").splits
    left = [x["filename"] for split in splits for x in open_dataset(tmp_path / "data", split)]
    assert len(left) == 7 and first not in left


class Page:
    """Asks what the page's script would."""

    def __init__(self, server):
        self._server = server
        self.identity = re.search(rb'"identity": "(.*?)"', server.ask("/")[1])[1].decode()

    def ask(self, path, body=None, **headers):
        return self._server.ask(path, body, X_Dataset=self.identity, **headers)

    def decide(self, name, action, *label):
        (number,) = self.ask(f"/images?name={name}")[1]["ids"]
        return self.ask("/decisions", {"changes": [[number, {"action": action, "label": label}]]})


def test_it_answers_only_its_own_page(source, tmp_path):
    drop = {"changes": [[0, {"action": "drop"}]]}
    with running("view", tmp_path / "data") as server:
        page = Page(server)
        assert server.ask("/", Host=f"localhost:{server.port}")[0] == 200
        assert server.ask("/", Host=f"example.org:{server.port}")[0] == 403
        for origin in ("http://example.org", "null", "http://127.0.0.1:1"):
            assert page.ask("/decisions", drop, Origin=origin)[0] == 403
        assert server.ask("/decisions", drop)[0] == server.ask("/tiles?ids=0")[0] == 409
        for path in ("/plan.yaml", "/../in/sites.csv", "/tiles/0"):
            assert page.ask(path)[0] == 404
        for path in ("/tiles?ids=93", "/tiles?ids=-1", "/tiles?ids=../x", "/tiles"):
            assert page.ask(path)[0] == 400
        for body in (b"{", {"changes": 1}, {"changes": [[0, {"action": "accept"}]]}):
            assert page.ask("/decisions", body)[0] == 400
        assert "is not a class" in page.decide("cat/01", "relabel", "bird")[1]["error"]
        assert not (tmp_path / "data-corrections.csv").exists()
        assert page.ask("/decisions", drop, Origin=server.url)[0] == 200


def test_a_file_keeps_its_notes_and_a_new_one_takes_over_its_rows(source, tmp_path):
    own, rows = tmp_path / "own.csv", ["cat/00.png;drop;;blurred", "dog/01.png;;;unclear"]
    own.write_text("\n".join(["File;Action;Label;Note", *rows]))
    convert(source, tmp_path / "data", ConvertOptions(corrections=own))
    with running("view", tmp_path / "data") as server:
        (page := Page(server)).decide("dog/01", "relabel", "cat")
        own.write_text(own.read_text() + "dog/02.png,drop,,by hand\n")
        page.decide("dog/03", "drop")
    assert own.read_text().splitlines() == [
        "File,Action,Label,Note",
        "cat/00.png,drop,,blurred",
        "dog/01.png,relabel,cat,unclear",
        "dog/02.png,drop,,by hand",
        "dog/03.png,drop,,",
    ]
    with running("view", tmp_path / "data", "--corrections", tmp_path / "new.csv") as server:
        Page(server).decide("dog/04", "drop")
    assert len(convert(source, tmp_path / "data").corrections) == 5


def test_a_source_without_labels_gets_its_classes_from_the_viewer(tmp_path):
    source = make_folder(tmp_path / "in", [f"{n:02}.png" for n in range(12)])
    for turn in [{"00": "cat", "01": "007", "02": "cat"}, {"03": "bird"}]:
        convert(source, tmp_path / "data")
        with running("view", tmp_path / "data") as server:
            page = Page(server)
            assert all(page.decide(x, "relabel", y)[0] == 200 for x, y in turn.items())
    manifest = convert(source, tmp_path / "data")
    expected = {"00.png": "cat", "01.png": "007", "02.png": "cat", "03.png": "bird"}
    assert (labels_of(tmp_path / "data"), manifest.skipped) == (expected, 8)


@pytest.mark.parametrize(
    ("name", "label", "cell"), [("v2-multilabel", [], ""), ("v2-regress", ["1.50"], "1.5")]
)
def test_datasets_of_release_2_open_and_take_lists_and_numbers(tmp_path, name, label, cell):
    dataset = shutil.copytree(FIXTURES / f"dataset-{name}", tmp_path / "data")
    with running("view", dataset) as server:
        page = Page(server)
        assert "with --corrections" in server.ask("/")[1].decode()
        assert "data:image/" in page.ask("/tiles?ids=0&full=1")[1]["tiles"][0]["html"]
        changes = [[0, {"action": "relabel", "label": label}]]
        assert page.ask("/decisions", {"changes": changes})[1]["previous"] == [[0, None]]
    _, row = (tmp_path / "data-corrections.csv").read_text().splitlines()
    assert row.replace("'", "").endswith(f",relabel,{cell}")


def test_what_keeps_it_from_starting(source, tmp_path, cli):
    for flags, code, cause in [
        ([source], 1, "is not a converted dataset"),
        ([tmp_path / "data", "--corrections", tmp_path / "a.xlsx"], 2, "ends in .csv"),
        ([tmp_path / "data", "--corrections", tmp_path / "data/a.csv"], 2, "outside it"),
        ([tmp_path / "data", "--corrections", source / "sites.csv"], 1, "no header"),
        ([FIXTURES / "dataset-v2-regress", "--model", FIXTURES / "model-v1"], 1, "task"),
    ]:
        ran = cli("view", *flags, "--port=0")
        assert (ran.code, cause in ran.err) == (code, True), ran.err


def test_images_that_a_table_or_a_pattern_leaves_without_a_label(tmp_path, cli):
    names = [f"images/{n:02}.png" for n in range(30)]
    rows = "".join(f"{x},{'NA' if n == 1 else 'ab'[n % 2]}\n" for n, x in enumerate(names) if n)
    table = make_folder(
        tmp_path / "table", {**dict.fromkeys(names), "l.csv": f"file,label\n{rows}"}
    )
    pool = ["unlabelled/00.png", "unlabelled/01.png"]
    folders = make_folder(
        tmp_path / "folders", [*pool, *(f"{'ab'[n % 2]}/{n}.png" for n in range(9))]
    )
    offered = re.search(r"view`, give (.*?); to", cli("convert", folders, tmp_path / "x").err)[1]
    for source, flags in [(table, ["--max-rejected=1"]), (folders, shlex.split(offered))]:
        data = f"{source}-data"
        assert cli("convert", source, data, *flags).code == 0
        with running("view", data) as server:
            page = Page(server)
            assert len(page.ask("/images?split=unlabelled")[1]["ids"]) == 2
            page.decide("/00", "relabel", "b")
            page.decide("/01", "relabel", "a")
        manifest = convert(source, data)
        assert [(x["was"], x["label"]) for x in manifest.corrections] == [(None, "b"), (None, "a")]
        assert not manifest.rejected and not Path(data, "unlabelled.jsonl").exists()
