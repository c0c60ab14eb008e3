"""What a conversion chose where nobody had said, and why. The plan is written from it."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from pixelgate.core.errors import DataError, Finding
from pixelgate.core.escaping import shell_flag
from pixelgate.core.options import flag
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.rules import TableRule

_Choice = TypeVar("_Choice")


class Guess(NamedTuple):
    value: Any
    reason: str  # One sentence, which becomes the comment on its key.


Guesses = Mapping[str, Guess]  # By the name of an option.


def guessed_values(guesses: Guesses) -> dict[str, Any]:
    return {name: guess.value for name, guess in guesses.items()}


def completed(options: ConvertOptions, guesses: Guesses) -> ConvertOptions:
    """The options with the guesses in them. Guessed globs to exclude add to the stated ones."""
    values = guessed_values(guesses)
    if "exclude" in values:
        values["exclude"] = (*values["exclude"], *options.exclude)  # A stated "!" comes last.
    return dataclasses.replace(options, **values)


class Draft:
    """A plan in the making. What the user has stated is never changed."""

    def __init__(self, stated: ConvertOptions) -> None:
        self.stated = self.options = stated
        self.guesses: dict[str, Guess] = {}
        self.warnings: list[Finding] = []

    def guess(self, name: str, value: Any, reason: str) -> None:
        if getattr(self.stated, name) in (None, (), {}):
            self._note(name, value, reason)

    def add(self, name: str, more: Sequence[str] | Mapping[str, str], reason: str) -> None:
        """Adds to a list or a mapping, whose stated entries stay."""
        own = getattr(self.options, name) or ()
        both = {**more, **dict(own)} if isinstance(more, Mapping) else (*own, *more)
        if len(both) > len(own):
            self._note(name, both, reason)

    def exclude(self, globs: Iterable[str], reason: str) -> None:
        earlier = self.guesses.get("exclude", Guess((), ""))
        if new := [each for each in globs if each not in self.options.exclude]:
            self._note("exclude", (*earlier.value, *new), f"{earlier.reason} {reason}".strip())

    def describe_table(self, *drafted: TableRule) -> None:
        """Adds each table's rule, or fills the gaps in the one that it has."""
        rules = {(rule.path, rule.sheet): rule for rule in self.options.tables}
        for rule in drafted:
            key = rule.path, rule.sheet
            rules[key] = rules[key].completed_by(rule) if key in rules else rule
        if drafted:
            self._note("tables", tuple(rules.values()), "")

    def _note(self, name: str, value: Any, reason: str) -> None:
        self.guesses[name] = Guess(value, reason)
        self.options = completed(self.stated, self.guesses)


def prefer(choices: list[_Choice], is_better: Callable[[_Choice], object]) -> list[_Choice]:
    """The better choices, or all of them if none is better."""
    if len(choices) < 2:
        return choices
    return list(filter(is_better, choices)) or choices


def undecided(problem: str, choices: Mapping[str, str | tuple[str, object]]) -> DataError:
    """Stops for a guess that is not sure.

    Each choice is a condition, such as "If they are classes", with an option and its value, or
    with a line for the plan where no flag can say it.
    """
    ways = (
        f"{condition}, put `{way}` in the plan."
        if isinstance(way, str)
        else f"{condition}, give {shell_flag(flag(way[0]), way[1])}."
        for condition, way in choices.items()
    )
    return DataError(" ".join([problem, *ways]))
