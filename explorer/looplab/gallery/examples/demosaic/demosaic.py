"""Full colour from a camera's Bayer mosaic, by bilinear interpolation."""

import loopc as hl
from looplab.gallery import photo


def build() -> hl.Func:
    scene = photo(zoom=2)
    mosaic = scene[1].copy()
    mosaic[::2, ::2], mosaic[1::2, 1::2] = scene[0, ::2, ::2], scene[2, 1::2, 1::2]

    x, y, c = hl.vars("x y c")
    raw, across, down, out = hl.funcs("raw across down out")
    raw[x, y] = hl.u16(hl.BoundaryConditions.mirror_interior(hl.Buffer(mosaic, name="src"))[x, y])
    across[x, y] = raw[x - 1, y] + raw[x + 1, y]
    down[x, y] = raw[x, y - 1] + raw[x, y + 1]
    own, left_right, up_down = 4 * raw[x, y], 2 * across[x, y], 2 * down[x, y]
    corners = across[x, y - 1] + across[x, y + 1]

    def sampled_at(parity: int) -> hl.Expr:
        column, row = x % 2 == parity, y % 2 == parity
        in_row, off_row = hl.select(column, own, left_right), hl.select(column, up_down, corners)
        return hl.Expr(hl.select(row, in_row, off_row))

    green = hl.select((x + y) % 2 == 1, own, across[x, y] + down[x, y])
    out[x, y, c] = hl.u8((hl.mux(c, [sampled_at(0), green, sampled_at(1)]) + 2) >> 2)
    out.set_estimates([(0, 1200), (0, 800), (0, 3)])
    return out
