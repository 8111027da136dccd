"""One evolved file: which lines may change, and how it was saved.

Operators see plain lines. Their changes come back through `with_blocks`, which copies everything else from the
parent as it was saved, so no operator can alter fixed text, line ends, the BOM or the final newline.
"""

import posixpath
import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property

BOM = "\ufeff"
MAX_FILE_BYTES = 500_000
_PROSE_SUFFIXES = (".txt", ".md", ".markdown", ".rst", ".prompt", ".jinja", ".j2")
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
# Straight after any language's comment sign and not in quotes, so that a mention in prose or a string is no marker.
_MARKER = re.compile(r"""(?:^|[#/*;%!'"=-]|\brem)[ \t]*EVOLVE[-_]BLOCK[-_](START|END)(?![\w"'`])""", re.IGNORECASE)


class Refusal(Exception):
    """Why a change gave no child. `cause` is one of a few fixed names."""

    def __init__(self, cause: str, detail: str) -> None:
        super().__init__(f"{cause}: {detail}")
        self.cause = cause
        self.detail = detail


def split_lines(text: str) -> list[str]:
    """Unlike `str.splitlines`, breaks only where compilers do, and not at form feeds or U+2028."""
    return [line.rstrip("\r\n") for line in _LINE.findall(text)]


def join_lines(lines: Sequence[str]) -> str:
    return "\n".join([*lines, ""])


def marker(line: str) -> str | None:
    """`START`, `END` or None."""
    found = _MARKER.search(line) if line.upper().count("EVOLVE") == 1 else None
    return found[1].upper() if found else None


def _mention_a_marker(lines: Sequence[str]) -> bool:
    """Far quicker than asking each line."""
    return "EVOLVE" in "\n".join(lines).upper()


def marked_blocks(lines: Sequence[str]) -> list[range]:
    """The indices of the lines between each pair of markers."""
    blocks, opened = [], None
    for index, line in enumerate(lines if _mention_a_marker(lines) else ()):
        found = marker(line)
        if found == "START" and opened is None:
            opened = index + 1
        elif found == "END" and opened is not None:
            blocks.append(range(opened, index))
            opened = None
        elif found:
            problem = "is inside another block" if found == "START" else "has no EVOLVE-BLOCK-START before it"
            raise Refusal("outside the block", f"the EVOLVE-BLOCK-{found} on line {index + 1} {problem}")
    if opened is not None:
        raise Refusal("outside the block", f"the EVOLVE-BLOCK-START on line {opened} has no EVOLVE-BLOCK-END")
    return blocks


def fixed_parts(lines: Sequence[str], blocks: Sequence[range]) -> list[list[str]]:
    """The lines before, between and after the blocks, less markers, blank lines and trailing space."""
    edges = [0, *(edge for block in blocks for edge in (block.start, block.stop)), len(lines)]
    return [
        [line.rstrip() for line in lines[start:stop] if line.strip() and not marker(line)]
        for start, stop in zip(edges[::2], edges[1::2], strict=True)
    ]


class Source:
    def __init__(self, path: str, saved: str) -> None:
        self.path = path
        self.saved = saved
        self._saved_lines: list[str] = _LINE.findall(saved.removeprefix(BOM))
        self.lines = [line.rstrip("\r\n") for line in self._saved_lines]
        self.text = join_lines(self.lines)
        marked = marked_blocks(self.lines)
        self.marked = bool(marked)
        self.blocks = marked or [range(len(self.lines))]

    @property
    def suffix(self) -> str:
        return posixpath.splitext(self.path)[1].lower()

    @property
    def is_python(self) -> bool:
        return self.path.lower().endswith(".py")

    @property
    def is_prose(self) -> bool:
        return self.suffix in _PROSE_SUFFIXES

    @property
    def encoded(self) -> bytes:
        return self.text.encode(errors="replace")

    @property
    def evolvable_lines(self) -> list[str]:
        return [line for block in self.blocks for line in self.lines[block.start : block.stop]]

    @cached_property
    def evolvable_text(self) -> str:
        return join_lines(self.evolvable_lines)

    def may_change(self, first_line: int, last_line: int) -> bool:
        """Whether these lines, counted from 1, lie within one block."""
        return any(block.start < first_line and last_line <= block.stop for block in self.blocks)

    def with_lines(self, lines: Sequence[str]) -> "Source":
        """The child for a new version of the whole file."""
        if not self.marked:
            return self.with_blocks(
                [[line for line in lines if not marker(line)] if _mention_a_marker(lines) else lines]
            )
        blocks = marked_blocks(lines)
        if fixed_parts(lines, blocks) != fixed_parts(self.lines, self.blocks):
            raise Refusal("outside the block", f"only the lines between the markers of {self.path} may change")
        return self.with_blocks([lines[block.start : block.stop] for block in blocks])

    def with_blocks(self, contents: Sequence[Sequence[str]]) -> "Source":
        """The child with these lines in its blocks."""
        if any(_mention_a_marker(content) and any(map(marker, content)) for content in contents):
            raise Refusal("outside the block", "the EVOLVE-BLOCK markers may not be added to or moved")
        pairs = list(zip(self.lines, self._saved_lines, strict=True))
        ends = Counter(saved[len(line) :] for line, saved in pairs if saved != line)
        usual_end = ends.most_common(1)[0][0] if ends else "\n"
        # A file with mixed line ends keeps each untouched line's own. Old Mac ends stay out of the mixture,
        # where one could join the next line's into a Windows end.
        as_saved = {line: saved for line, saved in pairs if saved != line and "\r" not in ends}
        if "\r" in ends and len(ends) > 1:
            usual_end = "\r\n"
        saved_lines = self._saved_lines.copy()
        for block, content in reversed(list(zip(self.blocks, contents, strict=True))):
            if list(content) != self.lines[block.start : block.stop]:
                saved_lines[block.start : block.stop] = [as_saved.get(line, line + usual_end) for line in content]
        saved = "".join(saved_lines)
        if pairs and pairs[-1][0] == pairs[-1][1]:
            saved = saved.rstrip("\r\n")
        saved = BOM + saved if self.saved.startswith(BOM) else saved
        if len(saved.encode(errors="replace")) > MAX_FILE_BYTES:
            raise Refusal("too large", f"{self.path} would pass {MAX_FILE_BYTES:,} bytes")
        return Source(self.path, saved)
