"""Asks what some tables say, without the cost of real images."""

import dataclasses

from pixelgate.sources import ConvertOptions
from pixelgate.sources.tables.facts import Image, read_facts
from tests.support import make_folder

_SPLITS = {"train": "train", "val": "eval", "test": "test"}


def facts_of(root, images, tables, classes=(), wants_labels=True, **options):
    """The facts go by the images' names. A table without content is there already."""
    make_folder(root, {name: content for name, content in tables.items() if content is not None})
    names = list(images)
    listed = [Image(key, name, _SPLITS.get(name.split("/")[0])) for key, name in enumerate(names)]
    facts = read_facts(str(root), tables, listed, ConvertOptions(**options), classes, wants_labels)
    by_name = {
        field: {names[key]: value for key, value in getattr(facts, field).items()}
        for field in ("labels", "splits", "groups", "kept")
    }
    return dataclasses.replace(facts, **by_name)


def lines(*rows):
    return "".join(f"{row}\n" for row in rows)


def table(header, *columns, separator=","):
    """A row for each of `pictures()`. Each column's cells repeat to fill it."""
    rows = [
        separator.join([name, *(str(cells[row % len(cells)]) for cells in columns)])
        for row, name in enumerate(pictures())
    ]
    return lines(*filter(None, [header]), *rows)


def pictures(folder=""):
    return [f"{folder}p{number}.jpg" for number in range(12)]


def each(*values):
    """What `pictures()` have, where `values` repeat."""
    return {name: values[row % len(values)] for row, name in enumerate(pictures())}


def said(facts):
    """The text of the warnings, by code."""
    return {
        finding.code: f"{finding.message} {finding.fix}"
        for finding in facts.warnings + facts.label_warnings
    }
