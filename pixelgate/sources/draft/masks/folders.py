"""Offers the masks that lie in a folder as image files, and chooses among sets of them."""

from __future__ import annotations

import collections
import dataclasses
import functools
import json
import posixpath
import re
from collections.abc import Collection, Iterator, Sequence

from pixelgate.core.codes import Code
from pixelgate.core.errors import Finding, counted, listed
from pixelgate.core.escaping import shell_flag
from pixelgate.schemas.task_names import TaskName
from pixelgate.sources import splits
from pixelgate.sources.draft.masks import words as mask_words
from pixelgate.sources.draft.masks.legends import draft_legend
from pixelgate.sources.draft.masks.pairs import ALL, MaskPairing, SetName, globs_for, pair_masks
from pixelgate.sources.draft.masks.search import MaskSearch
from pixelgate.sources.draft.masks.words import FolderRole
from pixelgate.sources.draft.offer import MASKS_ARE_NO_EXAMPLES, Offer
from pixelgate.sources.guesses import Draft, undecided
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.read import masks as reader
from pixelgate.sources.read.annotation_formats import MASKS
from pixelgate.sources.read.masks import folder_of
from pixelgate.sources.rules import as_glob, matcher
from pixelgate.sources.survey import Survey
from pixelgate.sources.text import tidy

_SPLIT_LIST = re.compile(r"(.*/)?ImageSets/Segmentation/[^/]*", re.IGNORECASE)
_COUNTER = re.compile(r"[_ -]?\d+(?=\.\w+$)")  # As in "7_mask_1.png".
_MOST_CHOICES = 10


def find_masks(survey: Survey, options: ConvertOptions) -> Iterator[Offer]:
    found = MaskSearch(survey, options).run()
    is_stated = bool(options.masks) or _are_stated_files_images(survey, options)
    if not (found or is_stated):
        return
    found = found or MaskPairing()
    sets = _Sets(survey, *(_as_stated(survey, options, found) if is_stated else (found, found)))
    folders = set(map(folder_of, sets.masks))
    yield Offer(
        format=MASKS,
        task=TaskName.SEGMENT,
        layout="images and masks",
        origin=options.masks or sets.described() or f"{tidy(min(folders))}/",
        state=sets.state,
        images=sets.globs_of_others(()),
        is_in_flag=bool(options.masks),
        outranks_folders=is_stated or sets.lie_beside_images(),
        mask_folders=folders - set(map(folder_of, sets.images)),
    )


def _are_stated_files_images(survey: Survey, options: ConvertOptions) -> bool:
    if not options.annotation_files or options.annotations not in (None, MASKS):
        return False
    is_stated = matcher(options.annotation_files)
    return bool(options.annotations) or any(is_stated(entry.name) for entry in survey.images())


def _as_stated(
    survey: Survey, options: ConvertOptions, found: MaskPairing
) -> tuple[MaskPairing, MaskPairing]:
    """The pairs of the stated masks, and what still holds of those that the search `found`."""
    named = reader.stated_masks(survey, options)
    names = {mask.name for mask in named}
    if names.isdisjoint(x.name for x in found.masks) and not names.isdisjoint(dict(found.pairs())):
        found = MaskPairing()  # It took the images for the masks.
    images = {image for image, mask in found.pairs() if mask.name in names}  # In the same folder.
    masks = [mask for mask in named if options.annotation_files or mask.name not in images]
    pairing = pair_masks(masks, reader.images_besides(survey, [*masks, *found.masks]))
    if exact := {name: each for name, each in pairing.sets.items() if str(name) == options.masks}:
        pairing = dataclasses.replace(pairing, sets=exact)
    return pairing, found


class _Sets:
    def __init__(self, survey: Survey, pairing: MaskPairing, found: MaskPairing) -> None:
        """`pairing` has the sets to choose from, and `found` may have other masks."""
        self._survey, self._pairing, self._sets = survey, pairing, pairing.sets
        self._all_sets = [*found.sets.items(), *pairing.sets.items()]
        self.masks = {mask.name for each in (pairing, found) for mask in each.masks}
        self.images = [name for name in survey.image_names() if name not in self.masks]

    def described(self) -> str:
        return ", ".join(self._flags(list(self._sets)[:3]))

    def lie_beside_images(self) -> bool:
        """Whether most lie as Urban/masks/ does beside Urban/images/, and not as masks/cat/."""
        role_at = functools.cache(lambda folder: mask_words.folder_role(posixpath.basename(folder)))
        beside = {
            image
            for image, mask in self._pairing.pairs()
            if self._pairing.is_by_folder
            or (
                folder_of(mask.name) != folder_of(image)
                and role_at(folder_of(image)) == FolderRole.IMAGES
            )
        }
        return 2 * len(beside) >= len(self.images)

    def state(self, draft: Draft) -> None:
        if draft.options.annotation_files:
            chosen, taken = list(self._sets), {mask.name for mask in self._pairing.masks}
        else:
            chosen, taken = self._state_files(draft)
        draft.exclude(self.globs_of_others(taken), MASKS_ARE_NO_EXAMPLES)
        pairs = [pair for name in chosen for pair in self._sets[name]]
        # Stated globs may pair masks in which the search sees no pattern.
        masks = dict(pairs) or {mask.name: mask for mask in self._pairing.masks}
        draft_legend(self._survey, masks, draft, str(chosen[0]) if chosen else "")

    def _state_files(self, draft: Draft) -> tuple[list[SetName], set[str]]:
        """Gives the chosen sets, and their files with those like them that have no image."""
        if not self._sets:
            raise reader.no_pairs(self._pairing.masks[0], fits_several=False)
        chosen = self._choose()
        if not draft.options.masks:
            self._require_one_meaning(chosen)
        lists = [
            each.name
            for each in self._survey.others(".txt")
            if each.size >= 0 and _SPLIT_LIST.fullmatch(each.name)
            if splits.mentioned_in(each.base_name)
        ]
        merges = any(_is_numbered_after(each, chosen[0]) for each in chosen[1:])
        globs = self._globs(chosen, merges)
        reason = "These are the masks. A name's first star is what it shares with its image's."
        draft.guess("annotation_files", (*globs, *globs_for(lists, "*.txt")), reason)
        draft.warnings += self._unused(chosen)
        paired = {mask.name for _, pairs in self._all_sets for _, mask in pairs}
        orphans = filter(matcher(globs), self.masks - paired)
        return chosen, {*orphans, *(x.name for name in chosen for _, x in self._sets[name])}

    def _globs(self, names: Collection[SetName], merges: bool = False) -> list[str]:
        """The globs of `annotation_files`. Those of images come first, so they hide no mask."""
        by_pattern: dict[str, list[str]] = collections.defaultdict(list)
        for name in names:
            pattern = name.pattern
            if merges and self._pairing.is_by_folder and name.folder:
                pattern = ALL
            elif merges and "*" in pattern:
                pattern = re.sub(r"(?<=[_ -])\d+(?=\.\w+$)", "*", pattern)
            by_pattern[pattern] += [mask.name for _, mask in self._sets[name]]
        globs = [
            f"!{glob}"
            for pattern, images in self._pairing.affixed.items()
            for glob in globs_for(images, pattern)
        ]
        for pattern, masks in by_pattern.items():
            globs += globs_for(masks, pattern, self.images)
        return globs

    def globs_of_others(self, taken: Collection[str]) -> list[str]:
        """Those of all masks but the `taken`, for `exclude`."""
        left = self.masks.difference(taken)
        by_pattern: dict[str, set[str]] = collections.defaultdict(set)
        for name, pairs in self._all_sets:
            by_pattern[name.pattern] |= left.intersection(mask.name for _, mask in pairs)
        globs = [x for key, some in by_pattern.items() for x in globs_for(some, key, self.images)]
        is_covered = matcher(globs)
        if rest := [name for name in left if not is_covered(name)]:
            kept = [*self.images, *taken]
            whole = globs_for(rest, "*", kept)
            globs += whole if len(whole) <= len(rest) else sorted(map(as_glob, rest))
        is_lost = matcher(globs)
        for name, pairs in self._sets.items():  # As "*.png" fits "7_b.png" too.
            if lost := [x.name for _, x in pairs if x.name in taken and is_lost(x.name)]:
                globs += (f"!{glob}" for glob in globs_for(lost, name.pattern))
        return globs

    def _choose(self) -> list[SetName]:
        """The sets that together are the images' masks. Raises DataError if that is in doubt."""
        images_of = {name: {image for image, _ in pairs} for name, pairs in self._sets.items()}
        plain = [name for name in self._sets if not mask_words.is_auxiliary(str(name))]
        main, *others = sorted(plain or self._sets, key=lambda name: -len(images_of[name]))
        chosen, candidates = [main], []
        images = set(images_of[main])
        folders = set(map(folder_of, images))
        for name in others:
            own = images_of[name]
            is_new = images.isdisjoint(own)
            is_few = name.folder == main.folder and 2 * len(own) < len(images_of[main])
            if (
                folders.isdisjoint(map(folder_of, own))
                or (is_new and name.variant == main.variant)
                or (is_few and _is_numbered_after(name, main))
            ):
                chosen.append(name)
                images.update(own)
                folders.update(map(folder_of, own))
            elif not (is_few and is_new):  # Left unread, its objects might be background.
                candidates.append(name)
        if candidates:
            raise self._undecided([main, *candidates], chosen)
        return chosen

    def _undecided(self, candidates: Sequence[SetName], chosen: Sequence[SetName]) -> Exception:
        shown = candidates[:_MOST_CHOICES]
        merged = self._globs(dict.fromkeys([*chosen, *candidates]), merges=True)
        return undecided(
            f"The images have {len(candidates):,} sets of masks.",
            {f"To read {flag}": ("masks", flag) for flag in self._flags(shown)}
            | {"To merge them, if a value means the same in all": _plan_line(merged)},
        )

    def _require_one_meaning(self, chosen: Sequence[SetName]) -> None:
        """Refuses masks/cat/ and masks/dog/ for one folder of images, as each may be a class."""
        mask_folders = collections.defaultdict(set)
        for name in chosen:
            for image, _ in self._sets[name]:
                mask_folders[folder_of(image)].add(tidy(name.folder))
        if len(merged := max(map(sorted, mask_folders.values()), key=len)) > 1:
            above = posixpath.commonpath(merged)
            way = ("masks", above) if above else _plan_line(self._globs(chosen))
            raise undecided(
                f"The masks lie in {listed(merged)}, and each folder may be a class.",
                {
                    "If a value means the same in all of them": way,
                    "To read one alone": ("masks", merged[0]),
                },
            )

    def _flags(self, names: Collection[SetName]) -> list[str]:
        """What --masks takes for each: its folder, where that is enough."""
        uses = collections.Counter(name.folder for name in self._sets)
        return [tidy(x.folder if uses[x.folder] == 1 and x.folder else str(x)) for x in names]

    def _unused(self, chosen: Collection[SetName]) -> Iterator[Finding]:
        if unused := [name for name in self._sets if name not in chosen]:
            flags, count = self._flags(unused), sum(len(self._sets[name]) for name in unused)
            yield Finding(
                Code.UNUSED_MASKS,
                f"The masks in {listed(self._flags(chosen), 3)} were used, and "
                f"{counted(count, 'other was', 'others were')} not: {listed(flags)}.",
                f"to use others instead, name them, as in {shell_flag('--masks', flags[0])}.",
                count,
            )


def _is_numbered_after(name: SetName, main: SetName) -> bool:
    """Whether a name numbers further masks, as "*_mask_1.png" does after "*_mask.png"."""
    is_marked = mask_words.is_marked_as_mask(main.pattern)
    are_alike = _COUNTER.sub("", name.pattern) == _COUNTER.sub("", main.pattern)
    return is_marked and are_alike and name.pattern != main.pattern


def _plan_line(globs: Sequence[str]) -> str:
    return f"annotation_files: {json.dumps(list(map(tidy, globs)), ensure_ascii=False)}"
