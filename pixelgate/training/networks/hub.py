"""Fetches a pretrained model from the Hugging Face hub, into that hub's own cache."""

from __future__ import annotations

import os

from pixelgate.core import progress
from pixelgate.core.errors import DataError, cause_of
from pixelgate.training.options import PINNED

_FILES = ["*.json", "model*.safetensors", "model*.weights.h5"]  # The last are KerasHub's.


class UnavailableError(DataError):
    """A model that neither the hub nor its cache gives."""


def repository_of(name: str) -> str | None:
    """The hub's name with any revision, or None for a folder and for KerasHub's other places."""
    is_path = os.path.exists(name) or name.startswith(("/", ".", "~"))
    is_named = name.startswith("hf://") or ("/" in name and "://" not in name and not is_path)
    return name.removeprefix("hf://") if is_named else None


def without_revision(name: str) -> str:
    return name.partition("@")[0] if repository_of(name) else name


def without_pin(name: str | None) -> str | None:
    """The name without the revision, if that is the one to which a default network is pinned."""
    return {f"{each}@{commit}": each for each, commit in PINNED.items()}.get(name or "", name)


def fetch(name: str) -> str:
    """Gives the local folder of `owner/model` or `owner/model@revision`, named after its commit."""
    import huggingface_hub
    from huggingface_hub import errors

    repository, _, stated = name.partition("@")
    revision = stated or PINNED.get(repository)
    try:
        if not huggingface_hub.try_to_load_from_cache(repository, "config.json", revision=revision):
            progress.say(f"  Downloading {repository}")
        with progress.download_bars() as bar:
            return huggingface_hub.snapshot_download(
                repository, revision=revision, allow_patterns=_FILES, tqdm_class=bar
            )
    except errors.GatedRepoError:
        cause = "is gated; accept its terms on its page there, and set HF_TOKEN to your token"
    except errors.RevisionNotFoundError:
        cause = f"has no revision {revision!r}; give a commit, a tag or a branch that it has"
    except (errors.RepositoryNotFoundError, errors.HFValidationError):
        cause = "was not found; check its spelling, or if it is private, set HF_TOKEN"
    except Exception as error:  # The hub, its HTTP client and the disk each raise their own.
        said = cause_of(error.__cause__ or error, first_line=True)
        cause = f"is not cached, and could not be downloaded ({said}); check the connection"
    raise UnavailableError(f"The Hugging Face model {repository!r} {cause}.")
