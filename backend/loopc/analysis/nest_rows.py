"""A loop nest's rows, as text and as script-free HTML in the colours of JupyterLab's theme."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher
from functools import cache
from html import escape
from importlib.resources import files
from itertools import groupby
from typing import Literal, NamedTuple

from loopc.ir.text import size_text

#: Bars and swatches only: text keeps the theme's colour, so it can be read on light and dark.
_PALETTE = ("#4e79a7", "#f28e2b", "#59a14f", "#e15759", "#b07aa1", "#76b7b2", "#edc948", "#9c755f")
_COLOR = re.compile(r"[\w#(),.% -]+")
_LONGEST_UNFOLDED, _SHORTEST_FOLD = 40, 4  # rows


@dataclass(frozen=True)
class Remark:
    text: str
    tone: Literal["plain", "good", "warning"] = "plain"


class Footprint(NamedTuple):
    """The cache lines that all the iterations of a loop touch."""

    bytes: int
    level: str  # the nearest that holds them, such as "L2" or "memory"
    crowded: str = ""  # a nearer level that would, if their rows did not fall in the same sets

    def __str__(self) -> str:
        return f"{size_text(self.bytes)} · {self.level}" + f", conflicts in {self.crowded}" * bool(
            self.crowded
        )


@dataclass(frozen=True)
class NestRow:
    """One line. `kind` is "store", "compute", "prefetch", or the word that starts a loop."""

    depth: int
    kind: str
    name: str
    func: str
    stage: str
    extent: str = ""  # "×48", or "×≤48" if it varies
    vector: str = ""  # the vector loop directly inside this one
    remarks: tuple[Remark, ...] = ()
    loop: str = ""  # what a schedule calls it, if the row is a loop
    footprint: Footprint | None = field(default=None, compare=False)

    def __str__(self) -> str:
        head = " ".join(filter(None, (self.kind, self.name, self.extent)))
        head += f" · {self.vector}" if self.vector else ""
        remarks = ", ".join(remark.text for remark in self.remarks)
        return f"{'│ ' * self.depth}{head}  {remarks}".rstrip()


@dataclass(frozen=True, repr=False)
class LoopNest:
    """Rows in the order in which they run. `str` gives text, and a notebook shows a picture."""

    rows: tuple[NestRow, ...]
    funcs: tuple[str, ...]  # of the whole algorithm, so that colours outlast a change of schedule

    def __str__(self) -> str:
        return "\n".join(map(str, self.rows))

    __repr__ = __str__

    def with_footprints(self) -> str:
        """The text, after a column that gives what each loop touches."""
        notes = [str(row.footprint or "") for row in self.rows]
        width = max(map(len, notes), default=0)
        return "\n".join(
            f"{note:>{width}}  {row}" for note, row in zip(notes, self.rows, strict=True)
        )

    def html(
        self,
        *,
        previous: "LoopNest | None" = None,
        colors: Mapping[str, str] | None = None,
        selected: str | None = None,
        fold: Collection[str] | None = None,
    ) -> str:
        """Rows that differ from `previous` are highlighted. `colors` and `selected` name Funcs.

        Given `fold`, a long nest folds away all but those Funcs, and those that have changed.
        """
        palette = {name: _PALETTE[n % len(_PALETTE)] for n, name in enumerate(self.funcs)}
        palette |= {name: c for name, c in (colors or {}).items() if _COLOR.fullmatch(c)}
        changed, bars, lines = _changed(self, previous), list[str](), []
        for i, row in enumerate(self.rows):
            del bars[row.depth :]
            color = f'style="--ln-func:{palette[row.func]}"'
            style = "ln-row" + " ln-changed" * (i in changed)
            style += " ln-selected" * (row.func == selected)
            lines.append(
                f'<div class="{style}" role="listitem" aria-level="{row.depth + 1}" {color} '
                f'data-func="{escape(row.func)}" data-stage="{escape(row.stage)}">'
                f'{"".join(bars)}<span class="ln-text">{_line(row)}</span>{_footprint(row)}</div>'
            )
            bars.append(f'<span class="ln-bar" {color}></span>')
        if fold is not None and len(lines) > _LONGEST_UNFOLDED:
            lines = [*_folded(self.rows, lines, {*fold, *(self.rows[i].func for i in changed)})]
        opening = '<div class="loopc-nest" role="list" aria-label="Loop nest">'
        return f"<style>{_style()}</style>{opening}{''.join(lines)}</div>"

    def _repr_html_(self) -> str:
        return self.html()


@cache
def _style() -> str:
    return files(__package__).joinpath("loop_nest.css").read_text(encoding="utf-8")


def _changed(nest: LoopNest, previous: LoopNest | None) -> set[int]:
    """The indices of the rows that are new. A row that was only indented is not."""
    if previous is None:
        return set()
    old, new = ([replace(row, depth=0) for row in side.rows] for side in (previous, nest))
    blocks = SequenceMatcher(None, old, new).get_matching_blocks()
    return set(range(len(new))) - {b + n for _, b, size in blocks for n in range(size)}


def _folded(rows: Sequence[NestRow], lines: list[str], shown: set[str]) -> Iterator[str]:
    """The loops around a row that is kept are kept too."""
    kept, depth = set(), 0
    for i, row in reversed(list(enumerate(rows))):
        if row.func in shown or row.depth < depth:
            kept.add(i)
            depth = row.depth
    for is_kept, group in groupby(range(len(rows)), kept.__contains__):
        run = list(group)
        html = "".join(lines[i] for i in run)
        if is_kept or len(run) < _SHORTEST_FOLD:
            yield html
        else:
            first, *others = dict.fromkeys(rows[i].func for i in run)
            funcs = f"{first} to {others[-1]}" if others else first
            summary = f'<summary style="--ln-depth:{rows[run[0]].depth}">{len(run):,} rows: '
            summary += f"{escape(funcs)}</summary>"
            yield f'<details data-key="{escape(funcs)}">{summary}{html}</details>'


def _footprint(row: NestRow) -> str:
    if (touched := row.footprint) is None:
        return ""
    about = f"One run of this loop touches {size_text(touched.bytes)}, which fits {touched.level}."
    if touched.crowded:
        about += f" It is small enough for {touched.crowded}, but its rows fall in the same sets."
    style = "ln-bytes" + " ln-crowded" * bool(touched.crowded)
    return f'<span class="{style}" data-level="{touched.level}" title="{about}">{touched}</span>'


def _span(style: str, text: str) -> str:
    return f'<span class="{style}">{escape(text)}</span> ' if text else ""


def _line(row: NestRow) -> str:
    parts = [_span(f"ln-word ln-{row.kind}", row.kind), _span("ln-name", row.name)]
    parts += [_span("ln-extent", row.extent), _span("ln-word ln-vector", row.vector)]
    parts += [_span(f"ln-remark ln-{remark.tone}", remark.text) for remark in row.remarks]
    return "".join(parts)
