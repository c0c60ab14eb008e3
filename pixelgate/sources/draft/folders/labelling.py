"""Chooses which images take their labels from class folders, and which from tables."""

from __future__ import annotations

import collections
import posixpath
import re
from collections.abc import Mapping, Sequence

from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding, counted, listed
from pixelgate.core.escaping import shell_flag
from pixelgate.schemas.fields.label import sorted_classes
from pixelgate.schemas.task_names import TaskName
from pixelgate.sources import splits
from pixelgate.sources.class_names import ClassNames
from pixelgate.sources.draft import file_names, words
from pixelgate.sources.draft.class_lists import fit_class_list
from pixelgate.sources.draft.folders import patterns
from pixelgate.sources.draft.folders.class_folders import ClassFolders
from pixelgate.sources.draft.folders.tree import Tree
from pixelgate.sources.draft.labels import draft_labels
from pixelgate.sources.draft.tables import TableDraft
from pixelgate.sources.guesses import Draft, undecided
from pixelgate.sources.job import Job
from pixelgate.sources.read.labels import read_labels
from pixelgate.sources.read.paths import found_in
from pixelgate.sources.read.tables import LabelCells
from pixelgate.sources.survey import SurveyImages, shown
from pixelgate.sources.tables.header import heading_key
from pixelgate.sources.tables.spelling import class_key
from pixelgate.sources.targets.labels import Label, names_in


class _TableAgreement:
    """The labels of tables beside the class folders of the same images."""

    def __init__(self, tree: Tree, folders: ClassFolders, labels: Mapping[str, Label]) -> None:
        self._classes = folders.names
        self.outside: set[Label] = set()  # The labels of the images that lie in no class folder.
        self._pairs: collections.Counter[tuple[str, Label]] = collections.Counter()
        counts = collections.Counter((posixpath.dirname(x), own) for x, own in labels.items())
        self.branches = {tree.branch_of.get(folder) for folder, _ in counts}
        for (folder, label), count in counts.items():
            name = folders.by_folder.get(folder)
            if name and tree.branch_of[folder] in folders.branches:
                self._pairs[name, label] += count
            elif folder in tree.branch_of:
                self.outside.add(label)
        self.folders = {name for name, _ in self._pairs}  # Those in which a table labels an image.
        self.differing = sum(count for pair, count in self._pairs.items() if not _is_same(*pair))
        self.mostly_differs = self.differing > self._pairs.total() / 2

    @property
    def renamed(self) -> dict[Label, str] | None:
        """Each folder by its label, if it has one of its own that is not another folder's name."""
        by_label = {label: name for name, label in self._pairs}
        is_one_to_one = len(self._pairs) == len(by_label) == len(self.folders)
        are_free = all(_is_same(name, x) or x not in self._classes for name, x in self._pairs)
        return by_label if is_one_to_one and are_free else None


def _is_same(name: str, label: Label) -> bool:
    only = label if isinstance(label, str) else label[0] if len(label) == 1 else ""
    return class_key(name) == class_key(only)


class Labelling:
    def __init__(self, images: SurveyImages, tree: Tree, draft: Draft, job: Job) -> None:
        self._images, self._tree, self._draft, self._job = images, tree, draft, job
        self.agreeing_lists: list[str] = []  # The class lists that say nothing new.

    def choose(self, tables: TableDraft, cells: LabelCells, lists: Sequence[ClassNames]) -> str:
        """States the choice in the plan, and gives the layout's name. Raises DataError."""
        self._tables, self._cells, self._lists = tables, cells, lists
        stated = self._draft.options.label_pattern
        labels = {x: own for x, own in cells.by_image.items() if own and x not in cells.predicted}
        if stated is not None:
            self._take_tables(in_own_right=not stated)
            if not stated and tables.refusal:
                raise tables.refusal
            return "images with labels in their paths" if stated else self._name(False)
        self._folders = folders = self._class_folders(labels)
        compared = _TableAgreement(self._tree, folders, labels)
        if labels and self._table_wins(compared):
            by_folder = self._left_out_by_table(compared, set(labels.values()))
            self._take_tables(in_own_right=True)
        else:
            by_folder = self._from_folders(compared)
        if by_folder:
            pattern = patterns.label_pattern(self._tree, by_folder, self._images.folders())
            reason = (
                f"The folders at this level name {counted(len(set(by_folder.values())), 'class')}."
            )
            self._draft.guess("label_pattern", pattern, reason)
        self._require_earlier_labels()
        return self._name(bool(by_folder))

    def _name(self, has_folders: bool) -> str:
        options = self._draft.options
        has_table = options.label_column or any(rule.label_column for rule in options.tables)
        if has_folders:
            return "class folders and a table of labels" if has_table else "class folders"
        return "images with a table of labels" if has_table else "images without labels"

    def _class_folders(self, labels: Mapping[str, Label]) -> ClassFolders:
        """The class folders, less one whose images a table sorts into the others' classes."""
        folders = ClassFolders(self._tree)
        covered = self._images.folders_mostly_in(labels) if folders.names and labels else set()
        pools = {folders.by_folder[each] for each in covered if each in folders.by_folder}
        given = {class_key(name) for label in set(labels.values()) for name in names_in(label)}
        others = set(map(class_key, folders.names - pools))
        if not pools or given.isdisjoint(others) or not given.isdisjoint(map(class_key, pools)):
            return folders
        for branch in self._tree.branches:
            branch.classes |= {x: None for x, name in branch.classes.items() if name in pools}
        return ClassFolders(self._tree)

    def _table_wins(self, compared: _TableAgreement) -> bool:
        folders = self._folders
        if not folders.names:
            return True
        if self._draft.options.label_column:
            return bool(compared.folders) or not self._are_folders_classes(compared)
        if not compared.mostly_differs:
            return False
        # Only the folders that the table labels count, as images/ does beside overlays/.
        are_parts = all(words.is_container(x) or splits.named_by(x) for x in compared.folders)
        if are_parts or (folders.are_serial and compared.renamed is None):
            message = (
                f"The folders {listed(sorted(compared.folders))} are named like parts of a "
                f"dataset, so the labels were taken from {listed(self._cells.files, 3)}."
            )
            fix = f"if the folders are the classes, give {words.INNERMOST_FOLDER}."
            finding = Finding(Code.FOLDERS_NOT_CLASSES, message, fix, len(compared.folders))
            self._draft.warnings.append(finding)
            return True
        return False

    def _left_out_by_table(self, compared: _TableAgreement, labels: set[Label]) -> dict[str, str]:
        """A split that the table leaves out keeps its folders, if they are the table's classes."""
        keys = {class_key(each) for each in labels if isinstance(each, str)}
        return {
            folder: name
            for branch in self._tree.branches
            if branch not in compared.branches and keys & set(map(class_key, branch.class_names))
            for folder, name in branch.classes.items()
            if name is not None
        }

    def _take_tables(self, in_own_right: bool) -> None:
        """Labels from tables. Those that only add to class folders take those folders' names."""
        self._tables.state(takes_labels=True)
        cells, draft, known = self._cells, self._draft, self._job.known_classes
        if cells.by_image:
            distinct = set(cells.by_image.values())
            curated = self._job.curated_classes
            self.agreeing_lists += draft_labels(
                draft,
                lambda options: read_labels(lambda: distinct, options, cells.classes, known),
                self._tables.heading,
                self._lists if in_own_right else (),
                curated,
            )

    def _note_agreeing(self, classes: set[str]) -> None:
        in_order = list(sorted_classes(classes))
        self.agreeing_lists += [x.file for x in self._lists if list(x.by_id.values()) == in_order]

    def _from_folders(self, compared: _TableAgreement) -> dict[str, str]:
        """The images that lie in no class folder may still be labelled by a table."""
        folders, refusal = self._folders, self._tables.refusal
        if refusal and self._needs_table():
            raise refusal
        if not folders.names or folders.are_containers:
            self._offer_file_names()
        fills_in = bool(compared.outside) and self._are_folders_classes(compared)
        if compared.renamed is None or (compared.outside and not fills_in):
            self._pass_over_table(compared)
        if refusal:
            message = f"No labels were taken from a table: {refusal.message}"
            fix = "if it holds the labels, name their column with --label-column."
            self._draft.warnings.append(Finding(Code.UNUSED_TABLE, message, fix))
        if fills_in or (self._cells.predicted and not (compared.folders or compared.outside)):
            self._take_tables(in_own_right=False)
        else:
            self._tables.state(takes_labels=False)
        if not folders.by_folder:
            return {}
        table_agrees = bool(fills_in or compared.folders) and not compared.mostly_differs
        self._draft.warnings += folders.warnings(table_agrees or bool(self._draft.options.task))
        self._note_agreeing(set(folders.by_folder.values()))
        # A flat split that a table labels has no classes in the folders that wrap its images.
        flat = compared.branches - folders.branches if fills_in else ()
        return {
            x: own for x, own in folders.by_folder.items() if self._tree.branch_of[x] not in flat
        }

    def _needs_table(self) -> bool:
        folders = self._folders
        if folders.names and not (folders.are_containers or folders.are_recordings):
            are_apart = folders.are_serial and len(folders.branches) > 1
            return are_apart and not folders.recur_in_splits and self._tables.may_label
        return self._tables.may_label or not folders.by_folder

    def _are_folders_classes(self, compared: _TableAgreement) -> bool:
        """Whether the labels outside the folders are theirs, as they stand, renamed or as ids."""
        keys, renamed = set(map(class_key, self._folders.names)), compared.renamed
        if compared.mostly_differs and renamed is None:
            return False
        found = {name for label in compared.outside for name in names_in(label)}
        other_names = {str(x): name for x, name in (renamed or {}).items() if not _is_same(name, x)}
        if other_names.keys() & found:
            self._draft.add("class_names", other_names, "The table calls the class folders so.")
            return True
        if not keys.isdisjoint(map(class_key, found)):
            return True
        lists = [x for x in self._lists if keys & set(map(class_key, x.by_id.values()))]
        ids = read_labels(lambda: compared.outside, self._draft.options).ids
        self.agreeing_lists += (fitting := fit_class_list(self._draft, lists, ids))
        return bool(fitting)

    def _pass_over_table(self, compared: _TableAgreement) -> None:
        heading, tables = self._tables.heading, listed(self._cells.files, 3)
        is_headed = heading_key(heading) in ("label", "labels", "class", "target")
        contradicts = compared.differing and compared.renamed is None
        if is_headed and contradicts and not self._draft.options.task:
            raise undecided(
                f"{tables} and the folders disagree on {counted(compared.differing, 'image')}.",
                {
                    "To follow the table": ("label_column", heading),
                    "To follow the folders": ("task", TaskName.CLASSIFY),
                },
            )
        how = f"labels {counted(compared.differing, 'image')} otherwise than the folders do"
        self._draft.warnings.append(
            Finding(
                Code.UNUSED_TABLE,
                f"The classes are the folders, though {tables} "
                f"{how if compared.differing else 'has other classes'}.",
                f"to follow the table, give {shell_flag('--label-column', heading)}.",
                file=self._cells.files[0],
            )
        )

    def _offer_file_names(self) -> None:
        """Refuses, unless the source is one flat folder, which may well be meant as unlabelled."""
        found = None if self._cells.by_image else file_names.suggest_pattern(self._images.names)
        if found is None:
            return
        offer = found.offer("files' names")
        is_flat = list(self._tree.branch_of) == [""]
        if not (is_flat or found.is_doubtful or self._draft.options.keep_column):
            without = shell_flag("--label-pattern", "")
            raise DataError(
                f"The images have no class folders and no table of labels. To go without labels, "
                f"give {without}.",
                [offer],
            )
        self._draft.warnings.append(offer)

    def _require_earlier_labels(self) -> None:
        """Refuses new folders that change what the old ones mean, unless the user says so."""
        earlier = self._job.precedent.guesses.get("label_pattern")
        now = self._draft.options.label_pattern
        if not earlier or earlier == now or not now:
            return
        classes = set(self._job.precedent.classes)
        old, new = re.compile(earlier), re.compile(now)
        for folder in self._images.folders():
            was = found_in(old, f"{folder}/")
            if was in classes and found_in(new, f"{folder}/") != was:
                raise undecided(
                    f"The images in {shown([folder])} had the class {was!r}, but with the folders "
                    "that were added since they would lose it.",
                    {
                        "To read the folders as before": ("label_pattern", earlier),
                        "To read them in the new way": ("label_pattern", now),
                    },
                )
