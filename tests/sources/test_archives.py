import contextlib
import io
import os
import shutil
import tarfile
import zipfile

import pytest

from pixelgate import DataError
from pixelgate.sources import ConvertOptions, archives, convert
from tests.support import encode, labels_of, make_folder, mutations, picture

NAMES = {"photos/cat/0.jpg": "cat", "photos/größe/0.png": "größe"}


def pack(tmp_path, kind):
    make_folder(tmp_path / "in", [*NAMES, "__MACOSX/photos/cat/._0.jpg"])
    return shutil.move(
        shutil.make_archive(tmp_path / "packed", kind, tmp_path / "in"), tmp_path / "download"
    )


def tar_of(path, members):
    with tarfile.open(path, "w") as archive:
        for name, content in members.items():
            entry = tarfile.TarInfo(name)
            if isinstance(content, str):
                entry.type, entry.linkname = tarfile.SYMTYPE, content
            else:
                entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content) if entry.size else None)
    return path


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar", "bztar", "xztar"])
def test_archives_are_known_by_content(tmp_path, kind):
    assert convert(pack(tmp_path, kind), tmp_path / "out").skipped == 1
    assert labels_of(tmp_path / "out") == NAMES


def test_members_cannot_reach_outside(tmp_path):
    image = encode(picture(0))
    with pytest.raises(DataError, match="leads outside"):
        convert(
            tar_of(tmp_path / "a.tar", {"a/../../../../../../escaped.png": image}), tmp_path / "out"
        )
    (tmp_path / "secret.png").write_bytes(image)
    members = {
        "/a/0.png": image,
        "b/0.png": image,
        "b/inside.png": "0.png",
        "b/outside.png": str(tmp_path / "secret.png"),
    }
    manifest = convert(
        tar_of(tmp_path / "a.tar", members), tmp_path / "out", ConvertOptions(max_rejected=1)
    )
    assert labels_of(tmp_path / "out").keys() == {"a/0.png", "b/0.png", "b/inside.png"}
    assert [each["path"] for each in manifest.rejected] == ["b/outside.png"]
    assert sorted(os.listdir(tmp_path)) == ["a.tar", "out", "secret.png"]


def test_expansion_is_limited(tmp_path):
    with (
        zipfile.ZipFile(
            tmp_path / "bomb.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1
        ) as archive,
        archive.open("a/0.png", "w") as member,
    ):
        for _ in range(300):
            member.write(bytes(2**20))
    with pytest.raises(DataError, match="--max-expansion"):
        convert(tmp_path / "bomb.zip", tmp_path / "out")


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar"])
def test_a_cut_archive_is_never_taken_for_a_smaller_one(tmp_path, kind):
    path = pack(tmp_path, kind)
    content = path.read_bytes().rstrip(b"\0")
    for share in (0.3, 0.5, 0.7, 0.9):
        path.write_bytes(content[: int(len(content) * share) // 512 * 512 or 600])
        with pytest.raises(DataError, match="cut short"):
            convert(path, tmp_path / "out")


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar", "bztar", "xztar"])
def test_mutated_archives_unpack_or_are_refused(tmp_path, kind):
    path, unpacked = pack(tmp_path, kind), 0
    for number, content in enumerate(mutations(path.read_bytes(), 150)):
        path.write_bytes(content)
        with contextlib.suppress(DataError):
            archives.unpack(str(path), str(tmp_path / "out" / str(number)), ConvertOptions())
            unpacked += 1
    assert unpacked < 150
