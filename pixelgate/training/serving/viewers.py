"""How a model looks at images: for one answer an image, or for one a pixel."""

from __future__ import annotations

import abc
import dataclasses
import functools

from pixelgate.training.inputs.scale import Scale
from pixelgate.training.recipe import Recipe
from pixelgate.training.serving import tiles, views
from pixelgate.training.tasks.base import Task


@dataclasses.dataclass(frozen=True)
class Viewer(abc.ABC):
    recipe: Recipe
    takes_any_size: bool
    max_pixels: int

    @property
    @abc.abstractmethod
    def network_scale(self) -> Scale:
        """At which the network sees an image."""

    @property
    @abc.abstractmethod
    def endpoint_scale(self) -> Scale:
        """What an image is brought to before an endpoint gets it."""

    @property
    @abc.abstractmethod
    def modes(self) -> list[str]: ...

    @property
    def tiling(self) -> tiles.Tiling | None:
        """How an image is cut up, if it is."""
        return None

    @property
    def usual_mode(self) -> str:
        """It is served, unless the user chooses another."""
        return "dense" if "dense" in self.modes else "center_crop"

    @abc.abstractmethod
    def endpoint(self, mode: str, score: views.Scorer) -> views.Scorer:
        """From a batch of images in [0, 1] to their answers."""


class _WholeImages(Viewer):
    @property
    def network_scale(self) -> Scale:
        return Scale(self.recipe.short_side, self.recipe.crop_size, self.max_pixels)

    @property
    def endpoint_scale(self) -> Scale:
        return self.network_scale

    @property
    def modes(self) -> list[str]:
        return ["center_crop", "ten_crop", *(["dense"] if self.takes_any_size else [])]

    def endpoint(self, mode: str, score: views.Scorer) -> views.Scorer:
        return functools.partial(getattr(views, mode), score, self.recipe)


class _EachPixel(Viewer):
    """Its endpoint rescales an image itself, since it answers at the image's own size."""

    @property
    def network_scale(self) -> Scale:
        return Scale(self.recipe.short_side, self.recipe.crop_size)

    @property
    def endpoint_scale(self) -> Scale:
        return Scale()

    @property
    def modes(self) -> list[str]:
        return ["dense"]

    @property
    def tiling(self) -> tiles.Tiling:
        if self.takes_any_size:
            return tiles.Tiling.up_to(self.max_pixels)
        return tiles.Tiling.of_one_size(self.recipe.crop_size)

    def endpoint(self, mode: str, score: views.Scorer) -> views.Scorer:
        with_mirror = functools.partial(views.dense, score, self.recipe)
        return functools.partial(tiles.masks, with_mirror, self.network_scale, self.tiling)


def viewer_for(task: Task, recipe: Recipe, takes_any_size: bool, max_pixels: int) -> Viewer:
    kind = _EachPixel if task.habits.per_pixel else _WholeImages
    return kind(recipe, takes_any_size, max_pixels)
