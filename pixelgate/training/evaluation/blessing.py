"""Decides whether a model may be pushed. Importing this loads no TensorFlow."""

from __future__ import annotations

import dataclasses
import math
import re
from collections.abc import Sequence

from pixelgate.core.errors import UsageError, listed, require
from pixelgate.training.evaluation.results import Evaluation, Pairing
from pixelgate.training.tasks import TASKS, require_trainable

Verdict = tuple[bool, str]  # Whether a model passes, and why.

_REQUIREMENT = re.compile(r"\s*(\w+)\s*(>=|<=)(.+)")
_ALL_METRICS = {name: each for task in TASKS.values() for name, each in task.tally.metrics.items()}


@dataclasses.dataclass(frozen=True)
class Requirement:
    metric: str
    bound: float
    is_upper: bool = False
    flag: str = "--require"

    @classmethod
    def parse(cls, text: str) -> Requirement:
        try:
            name, sign, number = _REQUIREMENT.fullmatch(text).groups()  # type: ignore[union-attr]
            requirement = cls(name.lower(), float(number), sign == "<=")
        except (AttributeError, ValueError):
            raise UsageError(
                f"--require {text!r} is not METRIC>=F or METRIC<=F. Put it in quotes, as in "
                "--require 'min_recall>=0.5', since a shell takes > for a redirection."
            ) from None
        require(
            requirement.metric in _ALL_METRICS,
            f"--require {text!r} names no metric; they are {listed(_ALL_METRICS, 20)}.",
        )
        require(math.isfinite(requirement.bound), f"--require {text!r} needs a finite number.")
        return requirement

    def judge(self, evaluation: Evaluation) -> Verdict:
        value, claim = _claim(evaluation, self.metric)
        if value is None:
            return False, f"{claim} on these records"
        if self.is_upper:
            is_met = value <= self.bound
            return (
                is_met,
                f"{claim} is {'within' if is_met else 'above'} the limit of {self.bound:g}",
            )
        is_met = value >= self.bound
        return (
            is_met,
            f"{claim} {'meets' if is_met else 'is below'} the threshold of {self.bound:g}",
        )


def parse_requirements(texts: Sequence[str], min_top1: float = 0) -> list[Requirement]:
    require(min_top1 >= 0, "--min-top1 must be 0 or more.")
    of_top1 = [Requirement("top1", min_top1, flag="--min-top1")] if min_top1 else []
    return [*of_top1, *map(Requirement.parse, texts)]


def require_fitting_metrics(task: str, requirements: Sequence[Requirement]) -> None:
    require_trainable(task)
    metrics = TASKS[task].tally.metrics
    for each in requirements:
        require(
            each.metric in metrics,
            f"{each.flag} gates on {each.metric}, which the task {task!r} does not have; give "
            f"--require with one of {listed(metrics, 10)}.",
        )


def judge(
    evaluation: Evaluation, requirements: Sequence[Requirement], others: Sequence[Verdict] = ()
) -> Verdict:
    """Whether a model is blessed, and why: by all that it passed, or by all that it failed."""
    verdicts = [*(each.judge(evaluation) for each in requirements), *others]
    if not verdicts:
        return True, f"{_claim(evaluation, evaluation.served.main_name())[1]}, with no requirement"
    failures = [reason for passed, reason in verdicts if not passed]
    return not failures, "; ".join(failures or [reason for _, reason in verdicts])


def against_baseline(pairing: Pairing, mode: str) -> Verdict:
    verb = "beats" if pairing.is_better else "does not beat"
    return pairing.is_better, _paired_claim(pairing, mode, f"{verb} the baseline's")


def against_live(pairing: Pairing, mode: str) -> Verdict:
    """A tie goes to the new model, which has seen the newer data."""
    verb = "beats" if pairing.is_better else "is worse than" if pairing.is_worse else "equals"
    return not pairing.is_worse, _paired_claim(pairing, mode, f"{verb} the live model's")


def _paired_claim(pairing: Pairing, mode: str, relation: str) -> str:
    metric, where = pairing.metric, " on their shared classes" if pairing.unshared_classes else ""
    own, rival = map(metric.text, (pairing.new, pairing.rival))
    return f"{mode} {metric.title} {own} {relation} {rival}{where}"


def _claim(evaluation: Evaluation, name: str) -> tuple[float | None, str]:
    """A metric of the served mode, and how a verdict states it."""
    metric, value = evaluation.served.metrics[name], evaluation.served.figures()[name]
    stated = "is undefined" if value is None else metric.text(value)
    return value, f"{evaluation.served_mode} {metric.title} {stated}"
