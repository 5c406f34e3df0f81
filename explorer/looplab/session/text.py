"""The user's own text of a schedule, kept as far as a change of that schedule allows.

out.split(y, yo, yi, 16)  # strips         out.split(y, yo, yi, 32)  # strips
out.vectorize(x,  8)                  ->   out.vectorize(x,  8)
"""

import contextlib
import os
import re
import textwrap
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from pathlib import Path

from loopc import HalideError, Schedule
from loopc._tooling.types import Directive, StageId

_HEADER = re.compile(
    r"^[ \t]*#[ \t]*(looplab[ \t]+schedule[ \t]+\d+|algorithm[ \t]+[0-9a-f]{12})[ \t]*$\n?",
    re.MULTILINE | re.IGNORECASE,
)
_TOKEN = re.compile(
    r"""(?P<comment>\#.*|(?:(?<=[;{])|^)[ \t]*//.*|/\*[\s\S]*?\*/)
    |\"\"\"[\s\S]*?\"\"\"|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'
    |(?P<open>[(\[])|(?P<close>[)\]])|\\\n|(?P<end>\n(?![ \t]*\.))|[\s\S]""",
    re.MULTILINE | re.VERBOSE,
)

#: Reads text in the algorithm's own names, keeping each directive's line.
Reader = Callable[[str], Schedule]


@dataclass
class _Statement:
    """A statement with its comments. If `code` is blank, it is only a comment or an empty line."""

    line: int
    source: str = ""
    code: str = ""
    comments: list[str] = field(default_factory=list)
    old: list[Directive] = field(default_factory=list)
    new: list[Directive] = field(default_factory=list)


def without_header(text: str) -> str:
    """As an editor shows a file: without the lines that give its format and its algorithm."""
    text = re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))
    return textwrap.dedent(_HEADER.sub("", text)).strip("\n")


def comments(text: str) -> list[str]:
    return [comment for statement in _statements(text) for comment in statement.comments]


def rewritten(text: str, schedule: Schedule, read: Reader) -> str:
    """Text for `schedule` that has every comment of `text`, and its unchanged statements too."""
    text = without_header(text)
    plain = without_header(str(schedule))
    fallback = "\n".join([*comments(text), plain]).strip("\n")
    try:
        old = read(text)
    except HalideError:
        return fallback
    if text == without_header(str(old)):
        return plain
    statements = list(_statements(text))
    _distribute(statements, old.directives, schedule.directives)
    # One statement can depend on another, as in a `for` loop, so each attempt is parsed to check.
    for verbatim in (True, False):
        attempt = "\n".join(line for s in statements for line in _lines(s, verbatim))
        with contextlib.suppress(HalideError):
            if read(attempt) == schedule:
                return attempt.strip("\n")
    return fallback


def _statements(text: str) -> Iterator[_Statement]:
    statement, depth = _Statement(1), 0
    for token in _TOKEN.finditer(text):
        depth += bool(token["open"]) - bool(token["close"])
        if token["end"] and depth <= 0:
            yield statement
            statement, depth = _Statement(statement.line + statement.source.count("\n") + 1), 0
            continue
        statement.source += token[0]
        if comment := (token["comment"] or "").strip():
            words = [comment[2:]] if comment[:2] == "//" else comment[2:-2].splitlines()
            in_python = [f"# {line.strip()}" for line in words]
            statement.comments += [comment] if comment[0] == "#" else in_python
        else:
            statement.code += token[0]
    yield statement


def _by_stage(directives: Iterable[Directive]) -> dict[StageId, list[Directive]]:
    found: dict[StageId, list[Directive]] = {}
    for directive in directives:
        found.setdefault(directive.stage, []).append(directive)
    return found


def _distribute(
    statements: list[_Statement], old: Iterable[Directive], new: Iterable[Directive]
) -> None:
    """Put each new directive in the statement of the old one that it replaces or follows."""
    starts = [statement.line for statement in statements]

    def home(directive: Directive) -> _Statement:
        return statements[max(bisect_right(starts, directive.line) - 1, 0)]

    olds = _by_stage(old)
    for directive in (directive for own in olds.values() for directive in own):
        home(directive).old.append(directive)
    for stage, after in _by_stage(new).items():
        if not (before := olds.get(stage)):
            statements.append(_Statement(0, new=after))
            continue
        a, b = ([(d.name, d.args[:1]) for d in side] for side in (before, after))
        for _, first, last, start, end in SequenceMatcher(None, a, b, False).get_opcodes():
            for step, directive in enumerate(after[start:end]):
                home(before[max(min(first + step, last - 1), 0)]).new.append(directive)


def _lines(statement: _Statement, verbatim: bool) -> list[str]:
    if statement.old == statement.new and (verbatim or not statement.code.strip()):
        kept = verbatim or not statement.comments
        return [statement.source] if kept else statement.comments
    lines = str(Schedule(statement.new)).splitlines()[1:]
    remarks = list(statement.comments)
    if lines and remarks:
        lines[-1] += f"  {remarks.pop()}"
    indent = re.match(r"[ \t]*" if verbatim else "", statement.source)
    return [f"{indent[0] if indent else ''}{line}" for line in (*remarks, *lines)]


def schedule_file_text(path: str | os.PathLike[str]) -> str:
    """With its comments, which a Schedule does not keep."""
    Schedule.load(path)  # for its errors, which name the file
    return Path(path).read_text(encoding="utf-8-sig")
