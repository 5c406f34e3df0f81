"""A box blur of any radius at a fixed cost, from running sums down and then across."""

import loopc as hl
from looplab.gallery import photo


def build() -> hl.Func:
    x, y = hl.vars("x y")
    down, tall, across, out = hl.funcs("down tall across out")
    src = hl.BoundaryConditions.repeat_edge(hl.Buffer(photo(gray=True, zoom=2), name="src"))
    radius = 15
    row = hl.RDom([(-radius, 800 + 2 * radius)], "row")
    column = hl.RDom([(-radius, 1200 + 2 * radius)], "column")
    down[x, y] = hl.u16(0)  # it wraps around, which leaves its differences right
    down[x, row.x] = down[x, row.x - 1] + src[x, row.x]
    tall[x, y] = down[x, y + radius] - down[x, y - radius - 1]
    across[x, y] = hl.u32(0)
    across[column.x, y] = across[column.x - 1, y] + tall[column.x, y]
    total = across[x + radius, y] - across[x - radius - 1, y]
    out[x, y] = hl.u8(total // (2 * radius + 1) ** 2)
    out.set_estimates([(0, 1200), (0, 800)])
    return out
