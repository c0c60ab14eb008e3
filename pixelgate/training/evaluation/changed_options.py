"""The options in which a model differs from the live one, which often explain a worse score."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from pixelgate.core.options import flag
from pixelgate.training.options import NETWORKS
from pixelgate.training.saved.model_card import ModelCard

ChangedOptions = dict[str, dict[str, Any]]  # By flag, its `live` value and its `new` one.


def changed_options(new: ModelCard, live: ModelCard) -> ChangedOptions:
    """The options that differ, among those that both cards record."""
    own, other = (each.origin.options if each.origin else None for each in (new, live))
    if not (own and other):
        own, other = _network_options(new), _network_options(live)
    return {
        flag(name): {"live": other[name], "new": value}
        for name, value in own.items()
        if name in other and other[name] != value
    }


def in_words(changed: ChangedOptions) -> str | None:
    changes = "; ".join(
        f"{name} was {_text(each['live'])} and is {_text(each['new'])}"
        for name, each in changed.items()
    )
    return f"Options that differ from the live model's: {changes}." if changed else None


def _network_options(card: ModelCard) -> Mapping[str, str | None]:
    """The cards of releases 1 and 2 name their network, and no other option."""
    unset = dict.fromkeys(["network", "model_fn", "pretrained"])
    return unset if card.network == NETWORKS[0] else {**unset, card.network_option: card.network}


def _text(value: object) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    words = value if isinstance(value, list) else [] if value is None else [value]
    return ", ".join(map(str, words)) or "not given"
