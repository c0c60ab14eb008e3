import pytest

from pixelgate import UsageError
from pixelgate.cli.outputs import write_page
from pixelgate.sources import convert
from tests.support import make_folder


@pytest.mark.parametrize("name", ["x" * 300, "loop/page.html"], ids=["too long", "in a loop"])
def test_a_page_with_an_impossible_name(tmp_path, name):
    (tmp_path / "loop").symlink_to("loop")
    with pytest.raises(UsageError, match="cannot be written"):
        write_page(str(tmp_path / name), "text")


@pytest.mark.parametrize("name", ["loop", "loop/out"])
def test_an_output_in_a_loop_of_links(tmp_path, name):
    (tmp_path / "loop").symlink_to("loop")
    source = make_folder(tmp_path / "in", dict.fromkeys(["a/1.png", "b/2.png"]))
    with pytest.raises(UsageError, match="loop"):
        convert(source, tmp_path / name)
