"""One state of a dataset as the viewer's page sees it: its filters, tiles and decisions."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from pixelgate.audit import findings
from pixelgate.core.errors import counted, require
from pixelgate.core.escaping import one_line
from pixelgate.core.threads import map_in_threads
from pixelgate.history.folder import RunFolder
from pixelgate.history.runs import dataset_of
from pixelgate.reports import audit_text, pages
from pixelgate.reports.palette import OUTCOME_COLOURS, css_colour
from pixelgate.schemas.task_names import TaskName
from pixelgate.servers.options import ViewOptions
from pixelgate.servers.viewer.decisions import Decisions
from pixelgate.servers.viewer.images import FULL_SIDE, UNLABELLED_SPLIT, ViewedImages
from pixelgate.servers.viewer.scoring import Scoring
from pixelgate.sources.corrections.editing import Decision
from pixelgate.sources.tables.corrections import DROP, RELABEL
from pixelgate.sources.targets.labels import names_in
from pixelgate.sources.text import tidy
from pixelgate.training.saved.model_card import find_model, newest_model
from pixelgate.training.tasks.galleries import SHOWN_SIDE, Specimen

_SIDE = 224  # Of a tile that is not drawn on.
_MOST_VALUES = 500  # Of a column, that its filter suggests.
_UNDECIDED, _MISTAKES, _ACCEPT = "undecided", "mistakes", "accept"
_SORTS = {"error": "worst mistakes first", "confidence": "least confident first"}

_Json = dict[str, Any]


class Session:
    def __init__(self, folder: str, options: ViewOptions) -> None:
        self._folder, self._options = folder, options
        model = self._model()
        self.images = ViewedImages(dataset_of(folder), options.source)
        self.decisions = Decisions(self.images, folder, options.corrections)
        self.scoring = Scoring(self.images, model) if model else None
        self._findings: dict[str, list[int]] = {}

    def _model(self) -> str | None:
        if self._options.model:
            return find_model(self._options.model)
        run = RunFolder.find(self._folder)
        return newest_model(run.serving) if run else None

    def is_outdated(self) -> bool:
        """Whether the dataset was converted again, or another model was pushed."""
        has_same_model = self._model() == (self.scoring and self.scoring.model)
        same = findings.identity(dataset_of(self._folder)) == self.images.stored_identity
        return not (same and has_same_model)

    def page(self) -> str:
        images, scoring, decisions = self.images, self.scoring, self.decisions
        self._findings = findings.load(images.dataset, self._options.cache)
        decisions.file.refresh()
        classes = scoring.classes if scoring else images.schema.classes
        colours = {css_colour(n): name for n, name in enumerate(classes) if images.is_drawn_on}
        has_outcomes = scoring and images.schema.task == TaskName.DETECT
        outcomes = {colour: name for name, colour in OUTCOME_COLOURS.items() if has_outcomes}
        for_script = {
            "identity": images.identity,
            "file": decisions.path,
            "count": len(images.entries),
            "kind": decisions.kind,
            "classes": self._classes(),
            "isOpen": images.takes_new_classes,
            "accepts": bool(scoring and decisions.kind),
            "isDrawnOn": images.is_drawn_on,
            "lines": 3 + bool(scoring) + bool(images.schema.meta_fields),
            "frames": 2 if scoring and images.is_drawn_on else 1,
        }
        return pages.render(
            "viewer.html",
            ["review.js", "viewer.js"],
            title=one_line(os.path.basename(self._folder)),
            notes=list(map(one_line, self._notes())),
            colours=colours,
            outcomes=outcomes,
            filters=self._filters(),
            page=for_script,
        )

    def _classes(self) -> list[str]:
        of_model = self.scoring.classes if self.scoring and self.images.takes_new_classes else ()
        return list(dict.fromkeys([*of_model, *self.decisions.classes()]))

    def _notes(self) -> Iterator[str]:
        applies = "The next convert or run into this folder applies it."
        if not self.decisions.has_plan:
            applies = "Give it to the next convert or run with --corrections."
        yield f"Each decision is saved at once in {self.decisions.path}. {applies}"
        if not self._findings:
            yield "To filter by near-duplicates, doubtful labels and junk, run `pixelgate audit`."
        if (count := len(self.images.unlabelled.names)) and not self.images.source:
            yield (
                f"The source has {counted(count, 'unlabelled image')}. To see them, name it "
                "with --source."
            )

    def _filters(self) -> dict[str, tuple[str, Mapping[str, str]]]:
        """Each filter's words for no choice and for each choice, by its name in the query."""
        images, card = self.images, self.scoring and self.scoring.card
        has_wrong = bool(card and images.schema.has_target and self.decisions.kind != "number")
        shows = {_UNDECIDED: "undecided", RELABEL: "relabelled", DROP: "dropped"}
        found = {
            kind: f"{audit_text.TITLES[kind]} ({len(rows):,})"
            for kind, rows in self._findings.items()
        }
        sorts = dict(_SORTS) if card else {}
        if card and card.task in (TaskName.REGRESS, TaskName.SEGMENT):
            del sorts["confidence"]
        predicted = card.classes if card and not images.is_drawn_on else ()
        return {
            "split": ("every split", {each.split: each.split for each in images.entries}),
            "class": ("every class", _as_choices(images.schema.classes)),
            "predicted": ("any prediction", _as_choices(predicted)),
            "finding": ("any finding", found),
            "show": (
                "all images",
                ({_MISTAKES: "the model's mistakes"} if has_wrong else {}) | shows,
            ),
            "sort": ("in order", sorts),
            "column": ("any column", _as_choices(list(images.schema.meta_fields))),
        }

    def matching(self, query: Mapping[str, str]) -> _Json:
        entries, answers = self.images.entries, self.scoring.answers if self.scoring else {}
        asked = {name: value for name, value in query.items() if value}
        column, name = asked.get("column", ""), tidy(asked.get("name", "")).casefold()
        tests: dict[str, Callable[[int, str], object]] = {
            "split": lambda n, split: entries[n].split == split,
            "class": lambda n, name: name in entries[n].classes,
            "predicted": lambda n, name: n in answers and name in _names(answers[n]),
            "show": self._is_shown,
            "value": lambda n, value: not column or entries[n].columns.get(column) == value,
            "name": lambda n, _: name in tidy(entries[n].name).casefold(),
        }
        everything = range(len(entries))
        numbers = list(
            self._findings.get(asked["finding"], ()) if "finding" in asked else everything
        )
        for key in asked.keys() & tests.keys():
            numbers = [number for number in numbers if tests[key](number, asked[key])]
        if (sort := asked.get("sort")) in _SORTS:
            numbers.sort(key=lambda number: _rank(answers.get(number), sort))
        values = sorted({each.columns.get(column, "") for each in entries} - {""}) if column else []
        return {"ids": numbers, "values": values[:_MOST_VALUES], "status": self.status()}

    def _is_shown(self, number: int, show: str) -> bool:
        entry = self.images.entries[number]
        if show != _MISTAKES:
            decision = self.decisions.on(entry)
            return show == (decision.action if decision else _UNDECIDED)
        answer = self.scoring and self.scoring.answers.get(number)
        if not answer or answer.error is None:
            return False
        return answer.error > 0 if self.images.is_drawn_on else _names(answer) != {*entry.classes}

    def status(self) -> _Json:
        status: _Json = {"decided": len(self.decisions.file.decisions())}
        if scoring := self.scoring:
            is_scoring, scored = scoring.is_running, len(scoring.answers)
            failure = scoring.failure and f"the model stopped: {scoring.failure}"
            so_far = f"{scored:,} scored so far" if scored else "loading the model"
            said = so_far if is_scoring else failure
            status |= {"isScoring": is_scoring, "scored": scored, "scoring": said}
        return status

    def tiles(self, numbers: Sequence[int], is_full: bool) -> _Json:
        side = FULL_SIDE if is_full else SHOWN_SIDE if self.images.is_drawn_on else _SIDE
        self._require_known(numbers)
        made = map_in_threads(lambda number: self.images.tile(number, side), numbers)
        as_html, found = pages.macro("tile"), []
        for number, tile in zip(numbers, made, strict=True):
            entry, is_scored = self.images.entries[number], False
            decision = self.decisions.as_json(self.decisions.on(entry))
            if self.scoring:
                is_scored = number in self.scoring.answers
                self.scoring.add_answer(tile, number, side)
            if entry.split == UNLABELLED_SPLIT:
                tile.label = "no label yet"
            classes = (decision or {}).get("label", entry.classes)
            tile.data = {"id": number, "classes": classes, "isScored": is_scored}
            found.append({"html": as_html(tile).strip(), "decision": decision})
        return {"tiles": found}

    def decide(self, changes: Sequence[tuple[int, _Json | None]]) -> _Json:
        """Gives the changes that would undo these."""
        self._require_known([number for number, _ in changes])
        decisions, entries = self.decisions, self.images.entries
        decisions.file.refresh()
        previous = [[n, decisions.as_json(decisions.on(entries[n]))] for n, _ in changes]
        decisions.save([(entries[n], self._decision(n, said)) for n, said in changes])
        return {"previous": previous, "classes": self._classes(), "status": self.status()}

    def _decision(self, number: int, said: _Json | None) -> Decision | None:
        if not said:
            return None
        if said["action"] != _ACCEPT:
            return self.decisions.parsed(said["action"], list(map(str, said.get("label", ()))))
        answer = self.scoring and self.scoring.answers.get(number)
        label = answer and answer.as_label
        name = self.images.entries[number].name
        require(label is not None, f"The model has not given {name!r} a label yet.")
        return self.decisions.parsed(RELABEL, names_in(label or ()))

    def _require_known(self, numbers: Sequence[int]) -> None:
        count = len(self.images.entries)
        require(all(0 <= each < count for each in numbers), "There is no such image.")


def _as_choices(names: Sequence[str]) -> dict[str, str]:
    return {name: one_line(name) for name in names}


def _names(answer: Specimen) -> set[str]:
    return set(names_in(answer.as_label or ()))


def _rank(answer: Specimen | None, sort: str) -> float:
    """The images that have no such figure come last."""
    value = None if answer is None else getattr(answer, sort)
    return math.inf if value is None else value if sort == "confidence" else -value
