"""A server takes the highest numbered folder whatever it holds, so none may stay half there."""

import itertools

import pytest

from pixelgate import PixelgateError
from pixelgate.training.saved import versions
from tests.support import make_folder

CARD = "assets.extra/pixelgate.json"
PLAIN = {"saved_model.pb": b"graph", "assets/a": b"a", "variables/data": b"weights"}
MODEL = {**PLAIN, CARD: b"{}"}


def served(content, *numbers):
    return {f"serving/{number}/{name}": content[name] for number in numbers for name in content}


def stopping(store, before, stop):
    """Yields once for each operation, with the store set to call `stop` from that one on."""
    for moment in itertools.count():
        store.objects, store.operations = dict(before), []
        store.fails = lambda *_, moment=moment: stop(len(store.operations) - moment - 1)
        yield moment


def ctrl_c(since):
    if since == 0:
        raise KeyboardInterrupt


@pytest.mark.parametrize("stop", [ctrl_c, lambda since: since == 0])
def test_an_error_or_ctrl_c_leaves_a_whole_version_or_none(tmp_path, store, stop):
    model, outcomes = str(make_folder(tmp_path, MODEL)), set()
    versions.publish(model, store.url("serving"), "1")
    for moment in stopping(store, store.objects, stop):
        try:
            versions.publish(model, store.url("serving"), "2")
            outcomes.add("pushed")
        except (PixelgateError, KeyboardInterrupt):
            outcomes.add("stopped")
        assert store.snapshot("serving/2") in ({}, MODEL)
        assert store.snapshot("serving/1") == MODEL
        if len(store.operations) <= moment:
            break
    assert (store.objects, outcomes) == (served(MODEL, 1, 2), {"pushed", "stopped"})


@pytest.mark.parametrize("content", [MODEL, PLAIN])
def test_the_next_push_removes_what_a_kill_left(tmp_path, store, content):
    model, folder, halves = str(make_folder(tmp_path, content)), store.url("serving"), 0
    versions.publish(model, folder, "1")
    for moment in stopping(store, store.objects, lambda since: since >= 0):
        message = ""
        try:
            versions.publish(model, folder, "2")
        except PixelgateError as error:
            message = str(error)
        if len(store.operations) <= moment:
            break
        left = store.snapshot("serving/2")
        if left not in ({}, content):
            halves += 1
            assert f"{folder}/2 may be incomplete" in message
            assert "saved_model.pb" not in left
        store.fails = lambda *_: False
        versions.publish(model, folder, "3")
        assert store.objects == served(content, 1, 3, *[2] * (left == content))
    assert halves


def test_only_pixelgates_own_halves_are_removed(store):
    others = {"serving/5/variables/data": b"another tool's", "serving/notes": b"mine"}
    store.objects = (
        served(MODEL, 1) | others | {f"serving/4/{CARD}": b"{}"}
    )  # As release 2 left it.
    versions.remove_leftovers(store.url("serving"))
    assert store.objects == served(MODEL, 1) | others
