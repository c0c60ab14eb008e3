"""A few broken files are left out, unless they are most of a class or of a split."""

import pytest

from pixelgate.core.errors import DataError
from pixelgate.sources import ConvertOptions, convert
from tests.support import make_folder

NAMES = [f"{n}.jpg" for n in range(200)]
RARE = ["x.jpg", "y.jpg", "z.jpg"]


def table(header, common, rare):
    rows = [*(f"{name},{common}" for name in NAMES), *(f"{name},{rare}" for name in RARE)]
    return [*NAMES, *RARE], {"labels.csv": "\n".join([header, *rows])}


SOURCES = {
    "folders": ([*(f"common/{x}" for x in NAMES), *(f"rare/{x}" for x in RARE)], {}),
    "numbers": table("file,label", "0.0", "7.0"),
    "lists": table("file,labels", "common", "common|rare"),
    "boxes": table("filename,class,xmin,ymin,xmax,ymax", "common,1,1,8,8", "rare,1,1,8,8"),
    "split": ([*(f"train/a/{x}" for x in NAMES), *(f"val/a/{x}" for x in RARE)], {}),
}


@pytest.mark.parametrize("kind", SOURCES)
def test_losing_most_of_a_class_or_split_needs_the_flag(tmp_path, kind):
    images, tables = SOURCES[kind]
    source = make_folder(tmp_path / "src", {**dict.fromkeys(images), **tables})
    task = "multilabel" if kind == "lists" else None

    def rejected(**options):
        return len(convert(source, tmp_path / "out", ConvertOptions(task=task, **options)).rejected)

    (source / images[-1]).write_bytes(b"")
    assert rejected() == 1
    (source / images[-2]).write_bytes(b"")
    with pytest.raises(
        DataError, match=r"2 of the 3 images of the (class '(rare|7)'|split 'eval')"
    ):
        rejected()
    assert rejected(max_rejected=2) == 2
