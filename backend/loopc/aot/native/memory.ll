; Arenas are kept from call to call. malloc would hand large blocks back to the system, and
; each call would then pay a fault for each page, which the JIT's timings do not include.

; Arenas that no call is using.
@idle = internal global [64 x ptr] zeroinitializer

; An arena of at least %bytes, or null.
; The idle ones are taken and put back without a lock, so a fork cannot leave one held.
define ptr @loopc_borrow(i64 %bytes) nounwind {
entry:
  br label %look
look:
  %n = phi i64 [0, %entry], [%n1, %next]
  %place = getelementptr ptr, ptr @idle, i64 %n
  %kept = atomicrmw xchg ptr %place, ptr null acquire
  %vacant = icmp eq ptr %kept, null
  br i1 %vacant, label %next, label %measure
next:
  %n1 = add i64 %n, 1
  %more = icmp ult i64 %n1, 64
  br i1 %more, label %look, label %allocate
measure:
  %size = load i64, ptr %kept
  %fits = icmp uge i64 %size, %bytes
  br i1 %fits, label %done, label %outgrown
outgrown:
  call void @aligned_free(ptr %kept)
  br label %allocate
allocate:
  %fresh = call ptr @new_block(i64 %bytes)
  %failed = icmp eq ptr %fresh, null
  br i1 %failed, label %none, label %advise
none:
  ret ptr null
advise:
  call void @prefer_huge_pages(ptr %fresh, i64 %bytes)
  ret ptr %fresh
done:
  %arena = getelementptr %Block, ptr %kept, i64 1
  ret ptr %arena
}

; One of over 1 GiB is not kept: a single huge image should not hold its memory for ever.
define void @loopc_give_back(ptr %arena) nounwind {
entry:
  %block = getelementptr %Block, ptr %arena, i64 -1
  %size = load i64, ptr %block
  %huge = icmp ugt i64 %size, 1073741824
  br i1 %huge, label %release, label %look
look:
  %n = phi i64 [0, %entry], [%n1, %next]
  %place = getelementptr ptr, ptr @idle, i64 %n
  %swap = cmpxchg ptr %place, ptr null, ptr %block release monotonic
  %kept = extractvalue { ptr, i1 } %swap, 1
  br i1 %kept, label %done, label %next
next:
  %n1 = add i64 %n, 1
  %more = icmp ult i64 %n1, 64
  br i1 %more, label %look, label %release
release:
  call void @aligned_free(ptr %block)
  br label %done
done:
  ret void
}
