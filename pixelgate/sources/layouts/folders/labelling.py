"""Chooses whether a folder's labels come from a table or from the class folders."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator

from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding, listed
from pixelgate.core.escaping import shell_flag
from pixelgate.schemas.task_names import TaskName
from pixelgate.sources import splits
from pixelgate.sources.layouts.folders import file_names, names
from pixelgate.sources.layouts.folders.class_folders import ClassFolders
from pixelgate.sources.layouts.folders.class_lists import ClassLists
from pixelgate.sources.layouts.folders.comparison import Comparison
from pixelgate.sources.layouts.folders.images import Images
from pixelgate.sources.layouts.folders.targets import Targets
from pixelgate.sources.layouts.folders.tree import Tree
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.survey import Entry
from pixelgate.sources.tables.facts import Facts
from pixelgate.sources.tables.header import plain
from pixelgate.sources.tables.spelling import class_key
from pixelgate.sources.targets.labels import Label
from pixelgate.sources.text import tidy


@dataclasses.dataclass(frozen=True)
class Labelling:
    """Weighs the folders against the tables, where there is no --label-pattern."""

    images: Images
    tree: Tree
    folders: ClassFolders
    facts: Facts
    class_lists: ClassLists
    options: ConvertOptions

    def targets(self) -> Targets:
        compared = Comparison(self.images, self.tree, self.folders, self.facts.labels)
        if self._table_wins(compared):
            return self._from_table(compared)
        if self.facts.refusal and self._needs_table():
            raise self.facts.refusal
        warnings = [*self._unused_file_names(), *unused_labels(self.facts.refusal)]
        if self.folders.by_folder:
            return self._from_folders(compared, warnings)
        return Targets(layout="images without labels", of=lambda _: None, warnings=warnings)

    def _table_wins(self, compared: Comparison) -> bool:
        folders = self.folders
        if not folders.names:
            return bool(self.facts.labels)
        if self.options.label_column:
            return bool(compared.folders) or not compared.in_folders_spelling(self.class_lists)
        if not compared.mostly_differs:
            return False
        # Only the folders that the table labels count, as images/ does beside overlays/.
        if all(names.is_container(name) or splits.named_by(name) for name in compared.folders):
            return True
        return folders.are_serial and not compared.renames

    def _needs_table(self) -> bool:
        folders = self.folders
        are_apart = folders.are_serial and len(folders.branches) > 1 and not folders.recur_in_splits
        if folders.names and not (folders.are_containers or are_apart):
            return False
        return bool(self.facts.choices) or not folders.by_folder

    def _from_table(self, compared: Comparison) -> Targets:
        facts = self.facts
        named = self.class_lists.name(facts, self.options)
        labels = named.labels if named else facts.labels
        spelling = {class_key(each): each for each in set(labels.values()) if isinstance(each, str)}
        # A split that the table leaves out keeps its folders, if they are the table's classes.
        own = {
            folder: spelling.get(class_key(name), name)
            for branch in self.tree.branches
            if branch not in compared.branches
            and any(class_key(name) in spelling for name in branch.class_names)
            for folder, name in branch.classes.items()
            if name is not None
        }
        warnings = [*facts.label_warnings, *(named.warnings if named else ())]
        if self.folders.names and not self.options.label_column:
            warnings.append(self._folders_lost(compared))
        return Targets(
            layout="images with a table of labels",
            of=lambda image: labels.get(image.key, own.get(image.folder)),
            lack=self._lack(),
            task=facts.task,
            classes=named.classes if named else facts.classes,
            used=named.files if named else (),
            warnings=warnings,
        )

    def _from_folders(self, compared: Comparison, warnings: list[Finding]) -> Targets:
        """A split without class folders may still be labelled by a table."""
        by_folder, labels = self.folders.by_folder, self.facts.labels
        fitted = compared.in_folders_spelling(self.class_lists)
        flat = {
            folder
            for branch in (compared.branches - self.folders.branches if fitted else ())
            for folder in branch.classes
        }
        if fitted:
            warnings += self.facts.label_warnings
        if not compared.renames or (compared.labels_outside and not fitted):
            warnings.append(self._table_lost(compared))
        table_agrees = bool(fitted or compared.folders) and not compared.mostly_differs

        def label_of(image: Entry) -> Label | None:
            if image.folder in flat:
                return fitted[labels[image.key]] if image.key in labels else None
            return by_folder.get(image.folder)

        return Targets(
            layout="class folders and a table of labels" if flat else "class folders",
            of=label_of,
            lack=self._lack(),
            task=TaskName.CLASSIFY,
            used=self.class_lists.agreeing_with(set(by_folder.values())),
            warnings=[*self.folders.warnings(table_agrees or bool(self.options.task)), *warnings],
        )

    def _lack(self) -> str:
        return f"has no label in {tidy(', '.join(self.facts.label_files))}"

    def _table(self) -> str:
        return listed(map(tidy, self.facts.label_files), 3)

    def _folders_lost(self, compared: Comparison) -> Finding:
        return Finding(
            Code.FOLDERS_NOT_CLASSES,
            f"The folders {listed(sorted(compared.folders))} are named like parts of a dataset, "
            f"so the labels were taken from {self._table()}.",
            f"if the folders are the classes, give {names.INNERMOST_FOLDER}.",
            len(compared.folders),
        )

    def _table_lost(self, compared: Comparison) -> Finding:
        column = shell_flag("--label-column", self.facts.label_column or "NUMBER")
        is_headed = plain(self.facts.label_column or "") in ("label", "labels", "class", "target")
        if is_headed and compared.mostly_differs and not (compared.renames or self.options.task):
            raise DataError(
                f"{self._table()} and the folders disagree on {compared.differing:,} images. To "
                f"follow the table, give {column}; to follow the folders, give --task classify."
            )
        how = f"labels {compared.differing:,} images otherwise than their folders"
        return Finding(
            Code.UNUSED_TABLE,
            f"The classes are the folders, though {self._table()} "
            f"{how if compared.differing else 'has other classes'}.",
            f"to follow the table, give {column}.",
            file=tidy(self.facts.label_files[0]),
        )

    def _unused_file_names(self) -> Iterator[Finding]:
        """Refuses, unless the source is one flat folder, which may well be meant as unlabelled."""
        if self.folders.names and not self.folders.are_containers:
            return
        found = file_names.suggest_pattern(self.images)
        if found is None:
            return
        message = f"The files' names hold what look like labels: {listed(found.labels)}."
        fix = f"to use them, give {shell_flag('--label-pattern', found.pattern)}"
        is_flat = list(self.tree.branch_of) == [""]
        if is_flat or found.is_doubtful or self.options.keep_column:
            yield Finding(Code.UNUSED_FILE_NAMES, message, f"{fix}.", len(found.labels))
            return
        fix += "; to go without labels, name one folder of images as the source."
        raise DataError(
            "The images have no class folders and no table of labels.",
            [Finding(Code.UNUSED_FILE_NAMES, message, fix, len(found.labels))],
        )


def unused_labels(refusal: DataError | None) -> Iterator[Finding]:
    """The warning for tables that give no labels, where none are needed from them."""
    if refusal:
        yield Finding(
            Code.UNUSED_TABLE,
            f"No labels were taken from a table: {refusal.message}",
            "if it holds the labels, name their column with --label-column.",
        )
