"""What a schedule comes to outside the explorer: Halide's time for it, and its library."""

import re
from html import escape

from loopc import Comparison
from looplab import units
from looplab.session.building import Built
from looplab.trials.checking import Difference
from looplab.views.comparison import evidence, verdict_words
from looplab.views.controls import button, row
from looplab.views.view import View, hint, scrolling, table, warning

#: The comment on a library's function, and its declaration.
_DECLARATION = re.compile(r"^(/\*\n(?: \*.*\n)*)(int [^;]*;)", re.MULTILINE)


def working(words: str) -> str:
    return f'<span class="ll-same"><i class="ll-spinner"></i>{escape(words)}</span>'


def both_compilers(own_code: str, measured: Comparison, found: Difference, values: int) -> str:
    """`measured` has loopc as `a`, and Halide as `b`."""
    ours, theirs = (units.duration(timing.median) for timing in (measured.a, measured.b))
    times = (
        f"Halide's code takes <b>{theirs}</b>, and {escape(own_code)} <b>{ours}</b>. "
        f'<span title="{escape(evidence(measured, "loopc", "Halide"))}">'
        f"Halide's is {verdict_words(measured)} loopc's.</span>"
    )
    outputs = "The outputs are identical."
    if found.count:
        share = units.rounded(100 * found.count / values)
        outputs = (
            f"{found.count:,} values differ ({share}%), by up to {found.error:.1e} of the largest. "
            f"In Halide's output, {found.example}."
        )
    return f'<div class="ll-both" role="status">{times} {escape(outputs)}</div>'


def built_view(built: Built, caveat: str) -> View:
    """`caveat` says how the library differs from what is on show, if it does."""
    caution = warning(caveat) * bool(caveat)
    if built.conflicts:
        listed = "".join(f"<li><code>{escape(str(path))}</code></li>" for path in built.conflicts)
        return View(
            f'<div role="alert"><p>Nothing was written, since that would replace:</p><ul>{listed}'
            f"</ul>{hint('Choose another folder or name, or press Replace.')}"
            f"{row(button('Replace', 'overwrite', title='Write over these files'))}{caution}</div>"
        )
    header = next(iter(built.files))
    rows = [
        (f"<code>{escape(path.name)}</code>", units.size(len(data)))
        for path, data in built.files.items()
    ]
    folder = f"<code>{escape(str(header.parent))}</code>"
    found = _DECLARATION.search(built.files[header].decode(errors="replace"))
    declaration = escape(f"{found[2]}\n\n{found[1]}") if found else ""
    return View(
        f'<p role="status">Wrote {len(rows)} files in {folder}.</p>'
        + caution
        + scrolling(
            table(("File", "Size"), rows, "ll-files") + f'<pre class="ll-code">{declaration}</pre>'
        )
    )
