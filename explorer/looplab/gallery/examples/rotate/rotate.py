"""Turn a picture by an angle, with bilinear sampling."""

import loopc as hl
from looplab.gallery import photo


def build() -> hl.Func:
    x, y, c = hl.vars("x y c")
    place, out = hl.funcs("place out")
    src = hl.Buffer(photo(zoom=2), name="src")
    angle = hl.Param(hl.Float(32), "angle", 1.2)
    turn = hl.Func("turn")
    turn[()] = hl.cos(angle), hl.sin(angle)
    cos, sin, dx, dy = turn[()][0], turn[()][1], x - 600, y - 400
    u = hl.clamp(cos * dx + sin * dy + 600, 0, 1198)
    v = hl.clamp(cos * dy - sin * dx + 400, 0, 798)
    place[x, y] = hl.i32(u), hl.i32(v), u - hl.floor(u), v - hl.floor(v)
    i, j = hl.clamp(place[x, y][0], 0, 1198), hl.clamp(place[x, y][1], 0, 798)
    top, bottom = (
        hl.lerp(hl.f32(src[i, row, c]), hl.f32(src[i + 1, row, c]), place[x, y][2])
        for row in (j, j + 1)
    )
    out[x, y, c] = hl.u8(hl.lerp(top, bottom, place[x, y][3]) + 0.5)
    out.set_estimates([(0, 1200), (0, 800), (0, 3)])
    return out
