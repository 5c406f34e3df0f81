"""The code for a vector load whose coordinate is clamped, as at the edge of an image.

The lanes are loaded as if there were no clamp, and those beyond an end then take the value there.
That would leave the storage only in its first and last rows, which are loaded lane by lane.
It is a function of its own, since a stencil has many such loads and they seldom run.
"""

from collections.abc import Sequence

from loopc.codegen.llvm.function import Function, Value, vector_type
from loopc.codegen.llvm.memory import stored_type
from loopc.ir.program import Storage

_FUNCTION = """\
define internal {vector} @{name}(ptr %row, i64 %start, i64 %lo, i64 %hi, ptr %first, ptr %last) \
nounwind {{
entry:
  %lanes = alloca {vector}
  %steps = alloca <{lanes} x i32>
  %from = getelementptr {pixel}, ptr %row, i64 %start
  %to = getelementptr {element}, ptr %from, i64 {reach}
  %after = icmp sge ptr %from, %first
  %before = icmp sle ptr %to, %last
  %inside = and i1 %after, %before
  br i1 %inside, label %whole, label %apart
whole:
  %window = load {window}, ptr %from, align {align}
  %picked = shufflevector {window} %window, {window} poison, <{lanes} x i32> <{picks}>
{low}{high}  ret {vector} %high
apart:
  store <{lanes} x i32> <{steps}>, ptr %steps
  br label %lane
lane:
  %n = phi i64 [0, %apart], [%next, %lane]
  %step.p = getelementptr i32, ptr %steps, i64 %n
  %step.32 = load i32, ptr %step.p
  %step = zext i32 %step.32 to i64
  %at = add i64 %start, %step
  %capped = call i64 @llvm.smin.i64(i64 %at, i64 %hi)
  %clamped = call i64 @llvm.smax.i64(i64 %capped, i64 %lo)
  %one.p = getelementptr {pixel}, ptr %row, i64 %clamped
  %one.value = load {element}, ptr %one.p, align {align}
  %one.to = getelementptr {element}, ptr %lanes, i64 %n
  store {element} %one.value, ptr %one.to
  %next = add i64 %n, 1
  %more = icmp ult i64 %next, {lanes}
  br i1 %more, label %lane, label %done
done:
  %loaded = load {vector}, ptr %lanes
  ret {vector} %loaded
}}"""
_END = """\
  %{to}.p = getelementptr {pixel}, ptr %row, i64 %{end}
  %{to}.value = load {element}, ptr %{to}.p, align {align}
  %{to}.one = insertelement {vector} poison, {element} %{to}.value, i32 0
  %{to}.all = shufflevector {vector} %{to}.one, {vector} poison, <{lanes} x i32> zeroinitializer
  %{to}.gap = sub i64 %{end}, %start
  %{to}.near = call i64 @llvm.smin.i64(i64 %{to}.gap, i64 32767)
  %{to}.fits = call i64 @llvm.smax.i64(i64 %{to}.near, i64 -1)
  %{to}.step = trunc i64 %{to}.fits to {count}
  %{to}.lane = insertelement {counts} poison, {count} %{to}.step, i32 0
  %{to}.steps = shufflevector {counts} %{to}.lane, {counts} poison, <{lanes} x i32> zeroinitializer
  %{to}.beyond = icmp {test} {counts} <{counted}>, %{to}.steps
  %{to} = select <{lanes} x i1> %{to}.beyond, {vector} %{to}.all, {vector} %{source}
"""


def clamped_load(
    f: Function, storage: Storage, scale: int, steps: tuple[int, ...], args: Sequence[Value]
) -> Value:
    """`args` are the row, the start, the least and greatest lane, and the storage's ends."""
    element, lanes = stored_type(storage), len(steps)
    name = f"clamped.{element}.{scale}.{'.'.join(map(str, steps))}"
    if name not in f.module.declarations:
        f.module.declarations[name] = _function(name, storage, scale, steps)
    return f.reading(vector_type(element, lanes), name, args, storage)


def _function(name: str, storage: Storage, scale: int, steps: tuple[int, ...]) -> str:
    element, lanes, width = stored_type(storage), len(steps), 1 << (scale * max(steps)).bit_length()
    count = "i32" if storage.type.bytes >= 4 else "i16"
    parts = {
        "element": element,
        "pixel": f"[{scale} x {element}]",
        "lanes": lanes,
        "vector": vector_type(element, lanes),
        "align": storage.type.bytes,
        "count": count,
        "counts": vector_type(count, lanes),
        "counted": ", ".join(f"{count} {step}" for step in steps),
    }
    end = _END.format
    return _FUNCTION.format(
        name=name,
        window=vector_type(element, width),
        reach=width - 1,
        picks=", ".join(f"i32 {scale * step}" for step in steps),
        steps=", ".join(f"i32 {step}" for step in steps),
        low=end(to="low", end="lo", test="slt", source="picked", **parts),
        high=end(to="high", end="hi", test="sgt", source="low", **parts),
        **parts,
    )
