"""A program as a flat tree of labels, divided into parts that are each live or dead as a whole."""

import re
from collections import defaultdict
from collections.abc import Collection, Hashable
from dataclasses import dataclass, field
from typing import Literal

from evolutiond.programs.source import Source

ROOT = 0
OWN_NAME = "name"
"""The label of every name that the author chose."""
PartKind = Literal["function", "type", "value", "unreachable"]
_WORD = re.compile(r"[^\W\d]+")
_WORDS_OF_PROSE = 8


@dataclass(eq=False, slots=True)
class Part:
    """It is live when its owner is, and live code uses one of its keys or it has an effect of its own."""

    index: int
    owner: "Part | None"
    kind: PartKind
    keys: list[Hashable] = field(default_factory=list)
    """A name that other files can see, or (scope, name) for a local one."""
    needed: bool = False
    unreachable: bool = False
    uses: set[Hashable] = field(default_factory=set)
    """Keys that it reads, where a namesake in a library may be meant."""
    calls: set[Hashable] = field(default_factory=set)
    """Keys that it reads, where none can be."""
    constructs: set[str] = field(default_factory=set)

    def has_effect(self) -> None:
        if self.kind == "value":
            self.needed = True


class Outline:
    def __init__(self, several_files: bool) -> None:
        self.several_files = several_files
        self.labels = ["program"]
        self.links = [(ROOT, 0, 0)]
        """For each node: its parent, its part's index, and 1 if it may change."""
        self.parts = [Part(0, None, "value", needed=True)]
        self.literals: list[tuple[int, float | str]] = []
        self.bindings: list[tuple[int, int]] = []
        """A variable's node, and the node that last bound it."""
        self.outside_names: list[int] = []
        """Nodes labelled with a name that is a library's, unless it turns out to be `declared`."""
        self.declared: set[str] = set()
        self._may_change = bytearray()
        self._bound_under: dict[int, int] = {}

    def begin_file(self, source: Source) -> None:
        self._may_change = bytearray(len(source.lines) + 2)
        for block in source.blocks:
            self._may_change[block.start + 1 : block.stop + 1] = b"\1" * len(block)

    def add(self, label: str, parent: int, part: Part, line: int) -> int:
        self.labels.append(label)
        self.links.append((parent, part.index, self._may_change[line]))
        return len(self.labels) - 1

    def add_variable(self, parent: int, part: Part, line: int) -> tuple[str, int]:
        """Returns its label and its node. The label says how it was bound: as the second parameter, say."""
        self._bound_under[parent] = place = self._bound_under.get(parent, 0) + 1
        label = f"{self.labels[parent]} {place}"
        return label, self.add(label, parent, part, line)

    def add_literal(self, value: float | str, parent: int, part: Part, line: int) -> None:
        """A long string is more likely a prompt than a constant, so its words are structure."""
        node = self.add("text" if isinstance(value, str) else "number", parent, part, line)
        self.literals.append((node, value))
        if isinstance(value, str) and len(words := _WORD.findall(value)) >= _WORDS_OF_PROSE:
            for word in words:
                node = self.add(word, node, part, line)

    def add_part(self, owner: Part, kind: PartKind, *keys: Hashable) -> Part:
        unreachable = owner.unreachable or kind == "unreachable"
        self.parts.append(Part(len(self.parts), owner, kind, list(keys), unreachable=unreachable))
        return self.parts[-1]

    @property
    def public_names(self) -> set[str]:
        return {key for part in self.parts for key in part.keys if isinstance(key, str)}

    def live_parts(self, entries: Collection[str]) -> list[Part]:
        """Those that can run when outside code uses these names, owners before what they own."""
        owned, waiting = defaultdict(list), defaultdict(list)
        for part in self.parts:
            owned[part.owner].append(part)
        used: set[Hashable] = set()
        live: dict[Part, None] = {}
        queue = [self.parts[0]]
        while queue:
            part = queue.pop()
            if part in live:
                continue
            live[part] = None
            for inner in owned[part]:
                nameless = not inner.keys and inner.kind in ("function", "type")
                if inner.needed or nameless or any(key in used or key in entries for key in inner.keys):
                    queue.append(inner)
                else:
                    for key in inner.keys:
                        waiting[key].append(inner)
            read = part.uses | part.calls
            used |= read
            for key in waiting.keys() & read:
                queue += waiting.pop(key)
        return list(live)
