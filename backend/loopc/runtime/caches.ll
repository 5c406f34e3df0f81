; Set-associative caches with LRU replacement. A level sees only the misses of the one before it,
; and a store fetches its line like a load. caches.py lays out the same structures.

; A set is its age and then its lines, the latest first. Line 0 is an empty way, and line -1 is one
; that skipped iterations would have fetched. Those are put in lazily: a set catches up with the
; level's `age`, which counts them per set in units of 2^-16, when it is next used.
;              sets  count ways mask age  fills
%Level = type { ptr, i64, i64, i64, i64, double }
;                  weight levels stopped skipped
%Simulator = type { double, i64, i64, i64, [3 x %Level] }
;             address size bytes  misses
%Site = type { i64, i64, double, [3 x double] }
;              start stop weight  fills
%Phase = type { i64, i64, double, [3 x double] }

declare void @llvm.memmove.p0.p0.i64(ptr, ptr, i64, i1)
declare void @llvm.memset.p0.i64(ptr, i8, i64, i1)
declare i64 @llvm.umin.i64(i64, i64)
declare double @llvm.minnum.f64(double, double)

define internal void @add(ptr %total, double %more) nounwind {
  %old = load double, ptr %total
  %new = fadd double %old, %more
  store double %new, ptr %total
  ret void
}

define internal void @catch_up(ptr %set, i64 %ways, i64 %due) nounwind {
  %age = load i64, ptr %set
  store i64 %due, ptr %set
  %behind = sub i64 %due, %age
  %pushed = call i64 @llvm.umin.i64(i64 %behind, i64 %ways)
  %kept = sub i64 %ways, %pushed
  %first = getelementptr i64, ptr %set, i64 1
  %moved = getelementptr i64, ptr %first, i64 %pushed
  %kept.bytes = shl i64 %kept, 3
  %pushed.bytes = shl i64 %pushed, 3
  call void @llvm.memmove.p0.p0.i64(ptr %moved, ptr %first, i64 %kept.bytes, i1 false)
  call void @llvm.memset.p0.i64(ptr %first, i8 -1, i64 %pushed.bytes, i1 false)
  ret void
}

; Access `count` elements of a site from `offset`. The least i64 is no offset: its lane is masked.
define i1 @loopc_touch(ptr %simulator, ptr %site, i64 %offset, i64 %count) nounwind {
entry:
  %stopped.p = getelementptr %Simulator, ptr %simulator, i32 0, i32 2
  %stopped = load volatile i64, ptr %stopped.p
  %is.stopped = icmp ne i64 %stopped, 0
  %masked = icmp eq i64 %offset, -9223372036854775808
  %idle = or i1 %masked, %is.stopped
  br i1 %idle, label %done, label %start
start:
  %weight = load double, ptr %simulator
  %levels.p = getelementptr %Simulator, ptr %simulator, i32 0, i32 1
  %levels = load i64, ptr %levels.p
  %base = load i64, ptr %site
  %size.p = getelementptr %Site, ptr %site, i32 0, i32 1
  %size = load i64, ptr %size.p
  %from = mul i64 %offset, %size
  %bytes = mul i64 %count, %size
  %address = add i64 %base, %from
  %end = add i64 %address, %bytes
  %last.byte = sub i64 %end, 1
  %first = lshr i64 %address, 6
  %last = lshr i64 %last.byte, 6
  %bytes.f = sitofp i64 %bytes to double
  %bytes.w = fmul double %bytes.f, %weight
  %bytes.p = getelementptr %Site, ptr %site, i32 0, i32 2
  %bytes.old = load double, ptr %bytes.p
  %bytes.new = fadd double %bytes.old, %bytes.w
  store double %bytes.new, ptr %bytes.p
  br label %each.line
each.line:
  %line = phi i64 [%first, %start], [%line.next, %line.done]
  br label %each.level
each.level:
  %n = phi i64 [0, %each.line], [%n.next, %miss]
  %level = getelementptr %Simulator, ptr %simulator, i32 0, i32 4, i64 %n
  %mask.p = getelementptr %Level, ptr %level, i32 0, i32 3
  %mask = load i64, ptr %mask.p
  %low = and i64 %line, %mask
  %no.mask = icmp slt i64 %mask, 0
  br i1 %no.mask, label %divide, label %find.set
divide:
  %count.p = getelementptr %Level, ptr %level, i32 0, i32 1
  %sets.count = load volatile i64, ptr %count.p
  %rest = urem i64 %line, %sets.count
  br label %find.set
find.set:
  %number = phi i64 [%low, %each.level], [%rest, %divide]
  %sets = load ptr, ptr %level
  %ways.p = getelementptr %Level, ptr %level, i32 0, i32 2
  %ways = load i64, ptr %ways.p
  %width = add i64 %ways, 1
  %at = mul i64 %number, %width
  %set = getelementptr i64, ptr %sets, i64 %at
  %age.p = getelementptr %Level, ptr %level, i32 0, i32 4
  %age = load i64, ptr %age.p
  ; Multiples of the golden ratio, so that a fraction of a line for each set is spread evenly.
  %spread = mul i64 %number, 40503
  %head.start = and i64 %spread, 65535
  %due.scaled = add i64 %age, %head.start
  %due = lshr i64 %due.scaled, 16
  %set.age = load i64, ptr %set
  %current = icmp eq i64 %set.age, %due
  br i1 %current, label %search, label %behind
behind:
  call void @catch_up(ptr %set, i64 %ways, i64 %due)
  br label %search
search:
  br label %each.way
each.way:  ; Each line moves back one way, until the one that is wanted has been overwritten.
  %way = phi i64 [1, %search], [%way.next, %other]
  %moving = phi i64 [%line, %search], [%held, %other]
  %way.p = getelementptr i64, ptr %set, i64 %way
  %held = load i64, ptr %way.p
  store i64 %moving, ptr %way.p
  %hit = icmp eq i64 %held, %line
  br i1 %hit, label %line.done, label %other
other:
  %way.next = add i64 %way, 1
  %is.last = icmp eq i64 %way, %ways
  %is.empty = icmp eq i64 %held, 0
  %absent = or i1 %is.last, %is.empty
  br i1 %absent, label %miss, label %each.way
miss:
  %misses.p = getelementptr %Site, ptr %site, i32 0, i32 3, i64 %n
  %misses = load double, ptr %misses.p
  %misses.new = fadd double %misses, %weight
  store double %misses.new, ptr %misses.p
  %fills.p = getelementptr %Level, ptr %level, i32 0, i32 5
  %fills = load double, ptr %fills.p
  %fills.new = fadd double %fills, 1.0
  store double %fills.new, ptr %fills.p
  %n.next = add i64 %n, 1
  %deeper = icmp ult i64 %n.next, %levels
  br i1 %deeper, label %each.level, label %line.done
line.done:
  %line.next = add i64 %line, 1
  %more = icmp ult i64 %line, %last
  br i1 %more, label %each.line, label %done
done:
  ret i1 false
}

define void @loopc_touch_each(ptr %simulator, ptr %site, ptr %offsets, i64 %lanes, i64 %count) nounwind {
entry:
  br label %each.lane
each.lane:
  %lane = phi i64 [0, %entry], [%lane.next, %each.lane]
  %offset.p = getelementptr i64, ptr %offsets, i64 %lane
  %offset = load i64, ptr %offset.p
  %unused = call i1 @loopc_touch(ptr %simulator, ptr %site, i64 %offset, i64 %count)
  %lane.next = add i64 %lane, 1
  %more = icmp ult i64 %lane.next, %lanes
  br i1 %more, label %each.lane, label %done
done:
  ret void
}

; Age each level by `ratio` times the lines that it has fetched since the phase's `fills`.
define internal void @age(ptr %simulator, ptr %phase, double %ratio) nounwind {
entry:
  %levels.p = getelementptr %Simulator, ptr %simulator, i32 0, i32 1
  %levels = load i64, ptr %levels.p
  br label %each.level
each.level:
  %n = phi i64 [0, %entry], [%n.next, %each.level]
  %level = getelementptr %Simulator, ptr %simulator, i32 0, i32 4, i64 %n
  %fills.p = getelementptr %Level, ptr %level, i32 0, i32 5
  %before.p = getelementptr %Phase, ptr %phase, i32 0, i32 3, i64 %n
  %fills = load double, ptr %fills.p
  %before = load double, ptr %before.p
  store double %fills, ptr %before.p
  %seen = fsub double %fills, %before
  %unseen = fmul double %seen, %ratio
  call void @add(ptr %fills.p, double %unseen)
  %count.p = getelementptr %Level, ptr %level, i32 0, i32 1
  %ways.p = getelementptr %Level, ptr %level, i32 0, i32 2
  %count = load i64, ptr %count.p
  %ways = load i64, ptr %ways.p
  %count.f = sitofp i64 %count to double
  %ways.f = sitofp i64 %ways to double
  %each = fdiv double %unseen, %count.f
  %capped = call double @llvm.minnum.f64(double %each, double %ways.f)
  %scaled = fmul double %capped, 65536.0
  %more = fptosi double %scaled to i64
  %age.p = getelementptr %Level, ptr %level, i32 0, i32 4
  %age = load i64, ptr %age.p
  %age.new = add i64 %age, %more
  store i64 %age.new, ptr %age.p
  %n.next = add i64 %n, 1
  %deeper = icmp ult i64 %n.next, %levels
  br i1 %deeper, label %each.level, label %done
done:
  ret void
}

; Begin phase `number` of a sampled loop over [min, end): set its iterations and their weight.
;
;   phase        0    1    2      3    4    5    6
;   iterations   c    c    gap    c    c    1    none
;   weight       1    w    -      0    w    1    1        w = (extent - c - 1) / 2c
;
; Taking half of the sample from each end makes it exact where work grows linearly, as in a
; triangle. The last iteration stands for itself alone, since it is often a tail.
@lengths = internal constant [7 x i64] [i64 1, i64 1, i64 0, i64 1, i64 1, i64 0, i64 0]
@once = internal constant [7 x double] [double 1.0, double 0.0, double 0.0, double 0.0, double 0.0, double 1.0, double 1.0]
@scaled = internal constant [7 x double] [double 0.0, double 1.0, double 0.0, double 0.0, double 1.0, double 0.0, double 0.0]

define void @loopc_phase(ptr %simulator, ptr %phase, i64 %number, i64 %min, i64 %end, i64 %c) nounwind {
entry:
  %stop.p = getelementptr %Phase, ptr %phase, i32 0, i32 1
  %outer.p = getelementptr %Phase, ptr %phase, i32 0, i32 2
  %is.first = icmp eq i64 %number, 0
  br i1 %is.first, label %first, label %any
first:
  %around = load double, ptr %simulator
  store double %around, ptr %outer.p
  store i64 %min, ptr %stop.p
  %fills.p = getelementptr %Phase, ptr %phase, i32 0, i32 3
  store [3 x double] zeroinitializer, ptr %fills.p
  br label %any
any:
  %start = load i64, ptr %stop.p
  store i64 %start, ptr %phase
  %extent = sub i64 %end, %min
  %four = shl i64 %c, 2
  %run = add i64 %four, 1
  %gap = sub i64 %extent, %run
  %is.long = icmp sgt i64 %gap, 0
  br i1 %is.long, label %long, label %short
short:
  store i64 %end, ptr %stop.p
  ret void
long:
  %windows.p = getelementptr i64, ptr @lengths, i64 %number
  %windows = load i64, ptr %windows.p
  %in.windows = mul i64 %windows, %c
  %is.gap = icmp eq i64 %number, 2
  %is.tail = icmp eq i64 %number, 5
  %tail = zext i1 %is.tail to i64
  %other = select i1 %is.gap, i64 %gap, i64 %tail
  %length = add i64 %in.windows, %other
  %stop = add i64 %start, %length
  store i64 %stop, ptr %stop.p
  %c.f = sitofp i64 %c to double
  %gap.f = sitofp i64 %gap to double
  %ratio = fdiv double %gap.f, %c.f
  %half = fmul double %ratio, 0.5
  %w = fadd double %half, 1.5
  %once.p = getelementptr double, ptr @once, i64 %number
  %scaled.p = getelementptr double, ptr @scaled, i64 %number
  %once = load double, ptr %once.p
  %scaled = load double, ptr %scaled.p
  %part = fmul double %scaled, %w
  %own = fadd double %once, %part
  %outer = load double, ptr %outer.p
  %weight = fmul double %outer, %own
  store double %weight, ptr %simulator
  %skipped.p = getelementptr %Simulator, ptr %simulator, i32 0, i32 3
  store i64 1, ptr %skipped.p
  ; Before the gap this only notes the fills so far.
  %aging = select i1 %is.gap, double %ratio, double 0.0
  call void @age(ptr %simulator, ptr %phase, double %aging)
  ret void
}
