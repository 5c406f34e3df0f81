import pickle
from html.parser import HTMLParser
from textwrap import dedent

import loopc as hl
from support.small_pipelines import box_blur, product

SLIDING = """
out.split(y, yo, yi, 64).parallel(yo).vectorize(x, 32)
rows.store_at(out, yo).compute_at(out, yi).vectorize(x, 32)
"""


def assert_nest(out, sizes, schedule, expected):
    assert str(hl.lower(out, sizes, schedule).loop_nest) == dedent(expected).strip()


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.rows, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        if "data-func" in dict(attributes):
            self.rows.append(dict(attributes))

    def handle_data(self, data):
        self.text += data


def test_sliding_window():
    assert_nest(
        box_blur(),
        [1536, 2560],
        SLIDING,
        """
        store out  1536×2560, 7.5 MiB, output
        parallel out.yo ×40
        │ store rows  1536×4, folded along y, 12 KiB
        │ for out.yi ×64  and 2 more to warm up
        │ │ compute rows  slides along y, 1.03× the least work
        │ │ │ for x ×48 · vector 32
        │ │ compute out
        │ │ │ for x ×48 · vector 32
        """,
    )


def test_inlined_func_shows_its_repeated_work():
    assert_nest(
        box_blur(),
        [8, 10],
        "",
        """
        store out  8×10, 160 bytes, output
        compute out  inlines rows (2.5×)
        │ for y ×10
        │ │ for x ×8
        """,
    )


def test_a_loop_that_its_tail_cuts_short_has_an_upper_bound():
    assert_nest(
        box_blur(),
        [8, 10],
        "out.split(y, yo, yi, 4, TailStrategy.GuardWithIf)\nrows.compute_root()",
        """
        store rows  8×12, 192 bytes
        compute rows
        │ for y ×12
        │ │ for x ×8
        store out  8×10, 160 bytes, output
        compute out
        │ for yo ×3
        │ │ for yi ×≤4
        │ │ │ for x ×8
        """,
    )


def test_update_stages_and_unrolling():
    assert_nest(
        product(100),
        [32, 8],
        """
        out.tile(j, i, jo, io, ji, ii, 8, 2).vectorize(ji)
        dot.compute_at(out, jo).update(0).reorder(j, i, k.x).unroll(i)
        """,
        """
        store out  32×8, 1 KiB, output
        for out.io ×4
        │ for out.jo ×4
        │ │ store dot  8×2, 64 bytes
        │ │ compute dot
        │ │ │ for i ×2
        │ │ │ │ for j ×8
        │ │ compute dot.update(0)
        │ │ │ for k.x ×100
        │ │ │ │ unrolled i ×2
        │ │ │ │ │ for j ×8
        │ │ compute out
        │ │ │ for ii ×2 · vector ji ×8
        """,
    )


def test_print_loop_nest_prints_the_same_rows(capsys):
    out = box_blur()
    out.set_estimates([(0, 8), (0, 10)]).print_loop_nest()
    assert capsys.readouterr().out.strip() == str(hl.lower(out, [8, 10]).loop_nest)


def test_the_picture_highlights_only_what_changed():
    before = hl.lower(box_blur(), [1536, 2560], SLIDING).loop_nest
    after = hl.lower(box_blur(), [1536, 2560], SLIDING.replace("x, 32)\nrows", "x, 16)\nrows"))
    rows = Page(after.loop_nest.html(previous=pickle.loads(pickle.dumps(before)))).rows
    assert [row["data-func"] for row in rows] == [row.func for row in before.rows]
    assert [n for n, row in enumerate(rows) if "ln-changed" in row["class"]] == [7]


def test_names_and_colours_stay_text():
    name = '<img src=x onerror="alert(1)">&'
    x, out = hl.Var("<b>"), hl.Func(name)
    out[x] = x
    nest = hl.lower(out, [4]).loop_nest
    page = Page(nest.html(colors={name: 'red"><script>'}))
    assert page.tags == {"style", "div", "span"}
    assert {row["data-func"] for row in page.rows} == {name}
    assert name in page.text and "<b>" in page.text
    assert nest._repr_html_() == nest.html()
