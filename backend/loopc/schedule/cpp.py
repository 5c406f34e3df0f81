"""Respell pasted C++, or loosely laid out chains of calls, as Python on the same lines."""

import keyword
import re
from collections.abc import Iterator
from typing import NamedTuple

from loopc.ir.errors import ScheduleError

#: The functions in what `export` writes that hold no directives.
EXPORTED_HELPERS = ("find_funcs", "allow_strides", "define", "run")

_TOKEN = (
    r"(?P<skip>\s+|\#[^\n]*{comments})"
    r"""|"(?:[^"\\\n]|\\.)*"?|'[^'\n]*'?"""
    r"|\d+\.\d*|[\w$]+|::|<<|>>|//|[=!<>]=|."
)
_CPP_TOKEN = re.compile(_TOKEN.format(comments=r"|//[^\n]*|/\*(?s:.*?)(?:\*/|\Z)"))
_LOOSE_TOKEN = re.compile(_TOKEN.format(comments=""))
_CPP_SIGN = re.compile(r"^[^#\n]*(?:;|::|/\*)|^[ \t]*//", re.MULTILINE)
_WORDS = {"::": ".", "{": "[", "}": "]", "true": "True", "false": "False"}
_QUALIFIERS = ("const", "constexpr", "static", "&", "Halide", "::")
_TYPES = (
    "Func",
    "Var",
    "RVar",
    "VarOrRVar",
    "Stage",
    "Pipeline",
    "LoopLevel",
    "Expr",
    "int",
    "auto",
)
_CONTROL = ("if", "else", "for", "while", "do", "switch")


class _Token(NamedTuple):
    text: str
    line: int


def looks_like_cpp(text: str) -> bool:
    return _CPP_SIGN.search(text) is not None


def respell(text: str, *, cpp: bool) -> str:
    """Each statement is put in brackets, so that it may run over several lines."""
    pieces: list[str] = []
    line = 1
    for statement in _statements(_tokens(text, cpp), cpp):
        for simple in _assignments(statement) if cpp else [statement]:
            named = len(simple) > 2 and simple[1].text == "="
            cut = 2 if named else 0
            if pieces and simple[0].line <= line:
                pieces.append("; ")
            opening, closing = _Token("(", simple[0].line), _Token(")", 0)
            head = [token._replace(line=opening.line) for token in simple[:cut]]
            for word, at in (*head, opening, *simple[cut:], closing):
                pieces.append("\n" * (at - line) + word + " ")
                line = max(line, at)
    return "".join(pieces)


def _tokens(text: str, cpp: bool) -> Iterator[_Token]:
    line = 1
    for match in (_CPP_TOKEN if cpp else _LOOSE_TOKEN).finditer(text):
        if match.lastgroup == "skip":
            line += match[0].count("\n")
        else:
            yield _Token(match[0], line)


def _statements(tokens: Iterator[_Token], cpp: bool) -> Iterator[list[_Token]]:
    statement: list[_Token] = []
    depth = 0
    for token in tokens:
        text = token.text
        if not statement and text in _CONTROL:
            raise ScheduleError(
                f"line {token.line}: a schedule is data and is never run, so it has no `{text}`. "
                "Write out the directives that you mean."
            )
        new_line = statement and token.line > statement[-1].line
        if new_line and not (cpp or depth or text == "." or statement[-1].text in ".\\"):
            yield _words(statement)
            statement = []
        if depth == 0 and text == "{" and not _opens_list(statement):
            if any(word.text in EXPORTED_HELPERS for word in statement):
                _skip_block(tokens)
            statement = []  # the heading of a function or a namespace
        elif depth == 0 and text in ";}":
            if (
                statement
                and statement[0].text not in ("using", "return")
                and not _is_void(statement)
            ):
                yield _words(statement)
            statement = []
        else:
            depth += (text in "([{") - (text in ")]}")
            statement.append(token)
    if statement:
        yield _words(statement)


def _skip_block(tokens: Iterator[_Token]) -> None:
    depth = 1
    for token in tokens:
        depth += (token.text == "{") - (token.text == "}")
        if depth == 0:
            return


def _opens_list(before: list[_Token]) -> bool:
    return bool(before) and before[-1].text != ")" and before[0].text not in ("namespace", "extern")


def _is_void(statement: list[_Token]) -> bool:
    return [token.text for token in statement[:2]] == ["(", "void"]


def _words(statement: list[_Token]) -> list[_Token]:
    words: list[_Token] = []
    for text, line in statement:
        if text == "\\" or (text == "::" and not (words and words[-1].text.isidentifier())):
            continue
        if text[0] not in "\"'":
            text = text.replace("$", "_")
            text += "_" if keyword.iskeyword(text) and text not in ("True", "False") else ""
        words.append(_Token(_WORDS.get(text, text), line))
    return words or [_Token("...", statement[0].line)]


def _assignments(statement: list[_Token]) -> Iterator[list[_Token]]:
    """`Var a("a"), b;` is `a = Var("a")` and `b = Var()`. Any other statement stays as it is."""
    start = 0
    while start < len(statement) - 1 and statement[start].text in (*_QUALIFIERS, "."):
        start += 1
    kind, *rest = statement[start:]
    rest = rest[1:] if rest and rest[0].text == "&" else rest
    if kind.text not in _TYPES or not rest or not rest[0].text.isidentifier():
        yield statement
        return
    declarators: list[list[_Token]] = [[]]
    depth = 0
    for token in rest:
        depth += (token.text in "([") - (token.text in ")]")
        if depth == 0 and token.text == ",":
            declarators.append([])
        else:
            declarators[-1].append(token)
    for name, *value in filter(None, declarators):
        if value and value[0].text == "=":
            yield [name, *value]
        else:
            opening = (_Token(text, name.line) for text in ("=", kind.text, "("))
            yield [name, *opening, *value[1:-1], _Token(")", name.line)]
