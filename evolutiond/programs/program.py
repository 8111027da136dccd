"""A genome's files, with what is worked out from them kept for the next use."""

import ast
import hashlib
import json
from collections.abc import Iterable, Mapping
from functools import cached_property

from evolutiond.evolution.vectors import Vector
from evolutiond.programs.claims import has_pure_function
from evolutiond.programs.embedding import structural_vector
from evolutiond.programs.outlines import outline_of
from evolutiond.programs.outlines.outline import Outline
from evolutiond.programs.shape import Shape, shape_of
from evolutiond.programs.sites import Site, find_sites
from evolutiond.programs.source import Source
from evolutiond.programs.syntax import bound_by, canonical, parse, parse_or_none


class Program:
    def __init__(self, sources: Iterable[Source], entries: frozenset[str] = frozenset()) -> None:
        """`entries` are the names by which other code may reach it. Without any, all its public names count."""
        self.entries = entries
        self.sources = {source.path: source for source in sources}
        self._shared_trees: dict[str, ast.Module | None] = {}
        """Of the files that it has from its parent unchanged."""

    @classmethod
    def from_files(cls, files: Mapping[str, str], entries: frozenset[str] = frozenset()) -> "Program":
        return cls((Source(path, saved) for path, saved in files.items()), entries)

    @property
    def files(self) -> dict[str, str]:
        return {path: source.saved for path, source in self.sources.items()}

    @cached_property
    def length(self) -> int:
        return sum(len(source.evolvable_text) for source in self.sources.values())

    @cached_property
    def trees(self) -> dict[str, ast.Module | None]:
        """None for another language, and for a starting program that does not parse."""
        own = {path: source for path, source in self.sources.items() if path not in self._shared_trees}
        return self._shared_trees | {path: parse_or_none(s.text) if s.is_python else None for path, s in own.items()}

    def shed_trees(self) -> None:
        """Takes from its trees what every candidate is asked for, and lets them go until they are needed again.

        A tree is thousands of objects. Kept, they leave the processor's cache and make each collection long.
        """
        _ = self.fingerprint, self.shape, self.bound_names, self.provable_paths
        vars(self).pop("trees", None)

    @cached_property
    def bound_names(self) -> dict[str, set[str]]:
        """What each Python file imports, defines or assigns at its top level."""
        return {path: set().union(*map(bound_by, tree.body)) for path, tree in self.trees.items() if tree}

    @cached_property
    def provable_paths(self) -> set[str]:
        return {path for path, tree in self.trees.items() if tree and has_pure_function(tree)}

    @cached_property
    def fingerprint(self) -> str:
        forms = {
            path: canonical(tree) if tree else "\n".join(map(str.rstrip, self.sources[path].lines)).strip("\n")
            for path, tree in self.trees.items()
        }
        return hashlib.sha256(json.dumps(forms, sort_keys=True).encode()).hexdigest()[:32]

    def outline(self) -> Outline:
        return outline_of([(self.sources[path], tree) for path, tree in sorted(self.trees.items())])

    @cached_property
    def shape(self) -> Shape:
        return shape_of(self.outline(), self.entries)

    @cached_property
    def vector(self) -> Vector:
        return structural_vector(self.shape)

    @cached_property
    def complexity(self) -> float:
        """From 0 to 1: how many different patterns the live code has."""
        return self.shape.complexity

    @cached_property
    def sites(self) -> list[Site]:
        return [
            site for path, tree in sorted(self.trees.items()) if tree for site in find_sites(self.sources[path], tree)
        ]

    def with_sources(self, changed: Iterable[Source]) -> "Program":
        """The child with these files. Raises `Refusal` when one of them is Python that does not parse."""
        sources = {source.path: source for source in changed}
        child = Program({**self.sources, **sources}.values(), self.entries)
        child._shared_trees = {path: self.trees[path] for path in self.sources if path not in sources}
        own = {path: parse(source.text, path) if source.is_python else None for path, source in sources.items()}
        child.trees = child._shared_trees | own
        return child
