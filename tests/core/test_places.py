"""Sources and outputs in awkward places: mount points, locked folders and odd names."""

import itertools
import json
import os
import shutil
import stat
import subprocess
import sys

import pytest

from pixelgate import PixelgateError, UsageError
from pixelgate.core import atomic, files
from pixelgate.sources import convert
from tests.support import make_folder, snapshot, without_checksums

IMAGES = ["a/0.jpg", "a/1.jpg", "b/0.jpg", "b/1.jpg"]
KIND = atomic.FolderKind("thing", "marker.json", ("parts/*",))
MARKER = b'{"pixelgate_format_version": 1}'

RUN_COMMANDS = """
import json, sys
from pixelgate.cli import main
for command in json.loads(sys.argv[1]):
    print(main([*command, "--json"]), flush=True)
"""


def run_under(wrapper, folder, *commands):
    """Each command's exit code and error, from one process that `wrapper` starts."""
    if wrapper and (
        not shutil.which(wrapper[0]) or subprocess.run([*wrapper, "true"], cwd=folder).returncode
    ):
        pytest.skip(f"needs {wrapper[0]}, and the privileges to use it")
    ran = subprocess.run(
        [*wrapper, sys.executable, "-c", RUN_COMMANDS, json.dumps(commands)],
        cwd=folder,
        capture_output=True,
        check=True,
    )
    lines = list(map(json.loads, ran.stdout.splitlines()))
    return [(code, each.get("error")) for each, code in zip(lines[::2], lines[1::2], strict=True)]


def test_folders_that_may_not_be_read_or_written(tmp_path):
    for name in ("volume", "trashed", "locked", "unsearchable"):
        make_folder(tmp_path / name, [*IMAGES, "c/deeper/0.jpg"])
    modes = {
        "volume/lost+found": 0, "trashed/.Trash-0": 0, "out/lost+found": 0, "locked/c": 0,
        "unsearchable/c": 0o400, "fixed/out": 0o755, "fixed": 0o555, "private/.mine": 0,
    }  # fmt: skip
    for name, mode in modes.items():
        (tmp_path / name).mkdir(parents=True, exist_ok=True)
        (tmp_path / name).chmod(mode)
    without_root = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]
    *good, locked, unsearchable, private, fixed, inside_fixed = run_under(
        without_root if os.geteuid() == 0 else [],
        tmp_path,
        *[["convert", "volume", out] for out in ("out", "out", "fixed/out", "fixed/out")],
        ["check", "out", "--schema=out"],
        ["check", "out/[Sl]*", "--schema=out"],
        ["convert", "trashed", "another"],
        ["convert", "locked", "unused"],
        ["convert", "unsearchable", "unused"],
        *[["convert", "volume", out] for out in ("private", "fixed", "fixed/new")],
    )
    for name in modes:
        (tmp_path / name).chmod(0o755)
    assert good == [(0, None)] * 7
    convert(tmp_path / "volume", tmp_path / "plain")
    for out in ("out", "fixed/out"):
        assert snapshot(tmp_path / out) == snapshot(tmp_path / "plain")
    assert (tmp_path / "out" / "lost+found").is_dir()
    assert [each[0] for each in (locked, unsearchable, private, fixed, inside_fixed)] == [
        1,
        1,
        2,
        2,
        2,
    ]
    assert "locked/c cannot be read" in locked[1]
    assert "unsearchable/c/deeper cannot be read" in unsearchable[1]
    assert "'.mine'" in private[1]


def test_an_output_can_be_a_mount_point(tmp_path):
    make_folder(tmp_path / "old", ["train/a/0.jpg", "val/a/1.jpg", "test/a/2.jpg"])
    convert(make_folder(tmp_path / "new", IMAGES), tmp_path / "plain")
    for name in ("volume", "bound", "memory"):
        (tmp_path / name).mkdir()
    # The mounts exist only for this process and its children, and end with them.
    mount = 'mount --bind volume bound && mount -t tmpfs none memory && exec "$@"'
    results = run_under(
        ["unshare", "--mount", "sh", "-c", mount, "sh"],
        tmp_path,
        *[["convert", source, out] for out in ("bound", "memory") for source in ("old", "new")],
        ["check", "memory", "--schema=memory"],
    )
    assert results == [(0, None)] * 5
    assert snapshot(tmp_path / "volume") == snapshot(tmp_path / "plain")
    assert sorted(os.listdir(tmp_path / "volume")) == sorted(os.listdir(tmp_path / "plain"))


def replace(out, content):
    with atomic.replacing(str(out), KIND) as staging:
        for name in content:
            files.write(f"{staging}/{name}", content[name])


def test_in_place_the_marker_vouches_for_a_whole_folder(tmp_path, monkeypatch):
    old = {"marker.json": MARKER, "parts/a": b"1", "parts/b": b"1"}
    new = {"marker.json": MARKER + b" ", "parts/b": b"2", "parts/c": b"2"}
    (tmp_path / "lost+found").mkdir()
    states = set()

    def failing(function, changes, moment):
        def call(*arguments, **options):
            if next(changes) >= moment:
                raise OSError(5, "Input/output error")
            return function(*arguments, **options)

        return call

    for moment in itertools.count():
        replace(tmp_path, old)
        with monkeypatch.context() as patch:
            changes = itertools.count()
            for name in ("rename", "replace", "remove"):
                patch.setattr(os, name, failing(getattr(os, name), changes, moment))
            try:
                replace(tmp_path, new)
                break
            except (OSError, PixelgateError):
                pass
        visible = {name: each for name, each in snapshot(tmp_path).items() if name[0] != "."}
        assert visible in (old, new) or "marker.json" not in visible
        states.add("old" if visible == old else "new" if visible == new else "between")
        with pytest.raises(ZeroDivisionError), atomic.replacing(str(tmp_path), KIND):
            raise ZeroDivisionError
        assert without_checksums(snapshot(tmp_path)) in (old, new)
    assert (without_checksums(snapshot(tmp_path)), states) == (new, {"old", "between", "new"})


def test_in_place_two_writers_are_kept_apart(tmp_path):
    (tmp_path / "lost+found").mkdir()
    with atomic.replacing(str(tmp_path), KIND), pytest.raises(UsageError, match="Another"):
        replace(tmp_path, {"marker.json": MARKER})


@pytest.mark.parametrize("in_place", [False, True])
def test_files_behind_a_link_are_not_deleted(tmp_path, in_place):
    out = make_folder(tmp_path / "out", {"marker.json": MARKER})
    (out / "parts").symlink_to(make_folder(tmp_path / "elsewhere", {"a": b"1"}))
    if in_place:
        (out / "lost+found").mkdir()
    replace(out, {"marker.json": MARKER, "parts/a": b"2"})
    assert snapshot(tmp_path / "elsewhere") == {"a": b"1"}
    assert (out / "parts" / "a").read_bytes() == b"2"


@pytest.mark.parametrize("mode", [0o700, 0o2775])
def test_an_output_keeps_its_permissions(tmp_path, mode):
    out = tmp_path / "out"
    out.mkdir()
    group = 4242 if os.geteuid() == 0 else max(os.getgroups(), default=os.getegid())
    os.chown(out, -1, group)
    out.chmod(mode)
    for _ in range(2):
        replace(out, {"marker.json": MARKER})
        assert (stat.S_IMODE(out.stat().st_mode), out.stat().st_gid) == (mode, group)
    assert (out / "marker.json").stat().st_gid == (group if mode & stat.S_ISGID else os.getegid())


@pytest.mark.parametrize(
    ("content", "added"),
    [
        ({"marker.json": MARKER, "parts/a": b"1", "parts/mine": b"2"}, "parts/mine"),
        ({"marker.json": MARKER, "parts/backup/a": b"1"}, "parts/backup/a"),
        ({"marker.json": b'{"todo": "try pixelgate"}'}, "marker.json"),
    ],
)
def test_a_file_that_only_looks_like_ours_is_kept(tmp_path, content, added):
    def added_files(folder, names):
        assert folder == str(tmp_path)
        return [name for name in names if "mine" in name]

    kind = atomic.FolderKind("thing", "marker.json", ("parts/*",), not_as_written=added_files)
    with (
        pytest.raises(UsageError, match=rf"\('{added}'\)"),
        atomic.replacing(str(make_folder(tmp_path, content)), kind),
    ):
        pass
    assert snapshot(tmp_path) == content


def test_brackets_in_a_folder_above_a_glob_are_part_of_its_name(tmp_path):
    make_folder(tmp_path, {"set[1]/a/x": b"1", "set1/a/x": b"2"})
    assert list(files.expand(f"{tmp_path}/set[1]/*/x")) == [(f"{tmp_path}/set[1]/a/x", True)]


@pytest.mark.skipif(sys.platform == "darwin", reason="its file system takes only UTF-8")
def test_paths_need_not_be_utf_8(tmp_path, cli):
    folder = tmp_path / os.fsdecode(b"caf\xe9")
    source = make_folder(folder / "in", [*IMAGES, "b/2.png"])
    convert(shutil.copytree(source, tmp_path / "in"), tmp_path / "plain")
    out, page, schema = (folder / os.fsdecode(name) for name in (b"\xff", b"\xe9.html", b"\xe9"))
    for command in (
        ["convert", source, out],
        ["inspect", source, "--html", page],
        ["inspect", out, "--html", page, "--write-schema", schema],
        ["check", out, "--schema", schema],
        ["convert", out, folder / "again"],
    ):
        for flags in ([], ["--json"]):
            ran = cli(*command, *flags)
            assert ran.code == 0, ran.err
    assert snapshot(out) == snapshot(tmp_path / "plain")
