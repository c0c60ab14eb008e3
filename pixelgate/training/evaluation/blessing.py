"""Decides whether a model may be pushed. Importing this loads no TensorFlow."""

from __future__ import annotations

import dataclasses
import enum
import math
import re
from collections.abc import Sequence

from pixelgate.core.errors import UsageError, listed, require
from pixelgate.training.evaluation.results import Evaluation, Pairing
from pixelgate.training.metrics.base import Tally
from pixelgate.training.options import PushOptions
from pixelgate.training.saved.seen_images import are_too_few
from pixelgate.training.tasks import TASKS, require_modes

Verdict = tuple[bool, str]  # Whether a model passes, and why.

_REQUIREMENT = re.compile(r"\s*(\w+)\s*(>=|<=)(.+)")
_COLLAPSES_NAMED = 3
_ALL_METRICS = {name: each for task in TASKS.values() for name, each in task.tally.metrics.items()}


class Bar(enum.Enum):
    """How a model's main metric must compare with a baseline's. No class may collapse under any."""

    WITHIN_CHANCE = enum.auto()  # Of the live model. This is the default.
    NO_WORSE = enum.auto()  # Than the live model, for `--baseline latest`.
    BETTER = enum.auto()  # Than `--baseline MODEL`.

    @property
    def baseline(self) -> str:
        return "the baseline" if self is Bar.BETTER else "the live model"


@dataclasses.dataclass(frozen=True)
class Requirement:
    metric: str
    bound: float
    is_upper: bool = False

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

    def judge(self, tally: Tally, mode: str) -> Verdict:
        value, claim = _claim(tally, mode, self.metric)
        if value is None:
            return False, f"{claim} on these records"
        if self.is_upper:
            is_met = value <= self.bound
            relation = "is within the limit" if is_met else "is above the limit"
        else:
            is_met = value >= self.bound
            relation = "meets the threshold" if is_met else "is below the threshold"
        return is_met, f"{claim} {relation} of {self.bound:g}"


def means_no_baseline(baseline: object) -> bool:
    return isinstance(baseline, str) and baseline.lower() == "none"


def with_min_top1(texts: Sequence[str], min_top1: float) -> list[str]:
    """The requirements, with `--min-top1` as one of them. It goes no further than this."""
    require(min_top1 >= 0, "--min-top1 must be 0 or more.")
    return [f"top1>={float(min_top1)}", *texts] if min_top1 else list(texts)


def parse_requirements(texts: Sequence[str]) -> list[Requirement]:
    return list(map(Requirement.parse, texts))


def require_fitting_metrics(task: str, requirements: Sequence[Requirement]) -> None:
    metrics = TASKS[task].tally.metrics
    for each in requirements:
        flags = "--require or --min-top1" if each.metric == "top1" else "--require"
        require(
            each.metric in metrics,
            f"{flags} gates on {each.metric}, which the task {task!r} does not have; give "
            f"--require with one of {listed(metrics, 10)}.",
        )


def require_fitting_push(task: str, push: PushOptions) -> None:
    require_fitting_metrics(task, parse_requirements(push.require))
    require_modes(task, push.modes)


def judge(
    evaluation: Evaluation,
    requirements: Sequence[Requirement],
    comparisons: Sequence[Verdict] | None,
) -> Verdict:
    """Whether a model is blessed, and why: by all that it passed, or by all that it failed.

    `comparisons` are those with its baselines. None is `--baseline none`, under which only the
    requirements count.
    """
    tally, mode, where = evaluation.served, evaluation.served_mode, ""
    checks = list(comparisons or ())
    if comparisons is not None:
        unseen = evaluation.unseen or tally
        if are_too_few(unseen.count, seen := tally.count - unseen.count):
            cause = f"its first weights were trained on {seen:,} of the {tally.count:,} eval images"
            checks.insert(0, (False, f"{cause}, which leaves too few to judge it by"))
        else:
            tally = unseen
            where = f" on the {tally.count:,} images that its first weights never saw" * (seen > 0)
            passed, reason = _against_constant(tally, mode)
            checks.insert(0, (passed, reason + where))
    stated = [each.judge(tally, mode) for each in requirements]
    verdicts = [*((passed, reason + where) for passed, reason in stated), *checks]
    if not verdicts:
        return True, f"{_claim(tally, mode, tally.main_name())[1]}, with no requirement"
    failures = [reason for passed, reason in verdicts if not passed]
    reasons = "; ".join(failures or [reason for _, reason in verdicts])
    if not all(passed for passed, _ in checks):
        reasons += ". To push without these comparisons, give --baseline none"
    return not failures, reasons


def against_baseline(pairing: Pairing, mode: str, bar: Bar) -> Verdict:
    if pairing.is_better:
        passed, verb = True, "beats"
    elif bar is Bar.BETTER:
        passed, verb = False, "does not beat"
    elif not pairing.is_worse:  # A tie goes to the new model, which has seen the newer data.
        passed, verb = True, "equals"
    elif bar is Bar.WITHIN_CHANCE and pairing.may_be_chance:
        passed, verb = True, "is within chance of"
    else:
        passed, verb = False, "is worse than"
    metric, where = pairing.metric, " on their shared classes" if pairing.unshared_classes else ""
    own, baseline = map(metric.text, (pairing.new, pairing.baseline))
    claim = f"{mode} {metric.title} {own} {verb} {bar.baseline}'s {baseline}{where}"
    losses = [
        f"the {each.measure} of {each.name!r} collapses from {bar.baseline}'s "
        f"{each.baseline:.2f} to {each.new:.2f}"
        for each in pairing.collapsed[:_COLLAPSES_NAMED]
    ]
    if pairing.dropped_classes and bar is not Bar.BETTER:  # A baseline has no clients.
        dropped = listed(pairing.dropped_classes)
        losses.append(f"it had no training image of {dropped}, which the live model knows")
    return passed and not losses, "; ".join(losses if passed and losses else [claim, *losses])


def _against_constant(tally: Tally, mode: str) -> Verdict:
    metric, (own, constant) = tally.main_metric(), tally.beside_constant()
    if own is None or constant is None:
        return False, f"{mode} {metric.title} is undefined, and so cannot beat the constant guess"
    passed = metric.is_better(own, constant)
    verb = "beats" if passed else "does not beat"
    claim = _claim(tally, mode, tally.main_name())[1]
    cause = ", since all eval images have one target" if constant == metric.best else ""
    return passed, f"{claim} {verb} the constant guess's {metric.text(constant)}{cause}"


def _claim(tally: Tally, mode: str, name: str) -> tuple[float | None, str]:
    """A metric, and how a verdict states it."""
    metric, value = tally.metrics[name], tally.figures()[name]
    return value, f"{mode} {metric.title} {'is undefined' if value is None else metric.text(value)}"
