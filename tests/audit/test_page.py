"""A review from the keyboard, in Chromium."""

import dataclasses

from pixelgate.audit.auditor import audit_records
from pixelgate.audit.options import AuditOptions
from pixelgate.audit.records import Records
from pixelgate.audit.remedies import Remedies
from pixelgate.audit.results import LabelIssue
from pixelgate.reports.audit_page import audit_page
from pixelgate.sources import ConvertOptions
from tests.audit.browser import opened
from tests.audit.support import convert_with_repeats, photo
from tests.support import encode, labels_of, make_folder

HOSTILE = "=<img src=x onerror='alert(1)'>\"é"


def test_choices_are_saved_as_corrections(tmp_path):
    labels = {f"train/cat/{n}.png": "cat" for n in range(4)}
    labels |= {f"val/{HOSTILE}/{n}.png": HOSTILE for n in range(3)}
    contents = {name: encode(photo(int(name[-5]))) for name in labels}
    convert_with_repeats(source := make_folder(tmp_path / "in", contents), tmp_path / "data")
    records = Records.of_dataset(str(tmp_path / "data"))
    found = audit_records(records, AuditOptions())
    names, pairs = found.images.names, found.near_duplicates
    suspects = [names.index("train/cat/3.png"), pairs[0].spare]
    found = dataclasses.replace(found, label_issues=[LabelIssue(n, HOSTILE, 0.9) for n in suspects])
    remedies = Remedies(found)
    (page := tmp_path / "page.html").write_text(audit_page(found, remedies, records, "data"))

    with opened(page) as tab:
        assert f"val/{HOSTILE}/0.png" in tab.value("document.body.textContent")
        assert tab.value("[...document.images].filter(each => each.naturalWidth).length") == 8
        assert tab.value("document.documentElement.scrollWidth <= innerWidth")
        # The second pair is accepted by mistake, and then rejected.
        tab.press("a", "a", "ArrowLeft", "r", "d", "A", "a")
        assert tab.value("document.getElementById('progress').textContent") == "5 of 5 decided"
        reviewed = tab.download("s")
        tab.press("k", "k", "u", "k", "u")
        tab.value("document.querySelector('.accept-rest').click()")
        assert tab.download("s").read_bytes() == remedies.of_all_flagged().encode()

    convert_with_repeats(source, tmp_path / "out", ConvertOptions(corrections=reviewed))
    del labels[names[pairs[0].spare]], labels[names[pairs[2].kept]]
    assert labels_of(tmp_path / "out") == {**labels, "train/cat/3.png": HOSTILE}
