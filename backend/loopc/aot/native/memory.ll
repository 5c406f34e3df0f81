; Memory that is kept from call to call. malloc would hand large blocks back to the system, and
; each call would then pay a fault for each page, which the JIT's timings do not include.

; The cache line in front of an arena, or of a buffer inside a step.
%Block = type {
  i64,  ; 0 the bytes that follow
  ptr,  ; 1 the next of a thread's spares
  [48 x i8]
}

; Arenas that no call is using.
@idle = internal global [64 x ptr] zeroinitializer

; Finds a thread's list of the Blocks that its steps have finished with.
@spares_key = internal global i64 0

; The memory behind a new Block, or null.
define internal ptr @new_block(i64 %bytes) nounwind {
entry:
  %padded = call i64 @llvm.uadd.sat.i64(i64 %bytes, i64 64)
  %block = call ptr @loopc_alloc(i64 %padded)
  %failed = icmp eq ptr %block, null
  br i1 %failed, label %none, label %done
none:
  ret ptr null
done:
  store i64 %bytes, ptr %block
  %memory = getelementptr %Block, ptr %block, i64 1
  ret ptr %memory
}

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
  call void @loopc_free(ptr %kept)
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
  call void @loopc_free(ptr %block)
  br label %done
done:
  ret void
}

; For steps, in place of @loopc_alloc: the thread's smallest spare that fits. If none does, one
; makes way for a new Block, so a thread never has more than it has needed at once.
define ptr @loopc_alloc_local(i64 %bytes) nounwind {
entry:
  %head.p = alloca ptr
  %key = load i64, ptr @spares_key
  %head = call ptr @pthread_getspecific(i64 %key)
  store ptr %head, ptr %head.p
  %empty = icmp eq ptr %head, null
  br i1 %empty, label %allocate, label %look
look:
  %link = phi ptr [%head.p, %entry], [%next.p, %look]
  %chosen = phi ptr [%head.p, %entry], [%chosen1, %look]
  %least = phi i64 [-1, %entry], [%least1, %look]
  %spare = load ptr, ptr %link
  %size = load i64, ptr %spare
  %fits = icmp uge i64 %size, %bytes
  %smaller = icmp ult i64 %size, %least
  %better = and i1 %fits, %smaller
  %chosen1 = select i1 %better, ptr %link, ptr %chosen
  %least1 = select i1 %better, i64 %size, i64 %least
  %next.p = getelementptr %Block, ptr %spare, i32 0, i32 1
  %next = load ptr, ptr %next.p
  %last = icmp eq ptr %next, null
  br i1 %last, label %unlink, label %look
unlink:
  %block = load ptr, ptr %chosen1
  %rest.p = getelementptr %Block, ptr %block, i32 0, i32 1
  %rest = load ptr, ptr %rest.p
  store ptr %rest, ptr %chosen1
  %new.head = load ptr, ptr %head.p
  call i32 @pthread_setspecific(i64 %key, ptr %new.head)
  %outgrown = icmp eq i64 %least1, -1
  br i1 %outgrown, label %release, label %reuse
reuse:
  %memory = getelementptr %Block, ptr %block, i64 1
  ret ptr %memory
release:
  call void @loopc_free(ptr %block)
  br label %allocate
allocate:
  %fresh = call ptr @new_block(i64 %bytes)
  ret ptr %fresh
}

; One of over 32 MiB is not kept. Nor does glibc keep one for the JIT.
define void @loopc_free_local(ptr %memory) nounwind {
entry:
  %none = icmp eq ptr %memory, null
  br i1 %none, label %done, label %measure
measure:
  %block = getelementptr %Block, ptr %memory, i64 -1
  %size = load i64, ptr %block
  %huge = icmp ugt i64 %size, 33554432
  br i1 %huge, label %release, label %keep
keep:
  %key = load i64, ptr @spares_key
  %head = call ptr @pthread_getspecific(i64 %key)
  %next.p = getelementptr %Block, ptr %block, i32 0, i32 1
  store ptr %head, ptr %next.p
  %error = call i32 @pthread_setspecific(i64 %key, ptr %block)
  %kept = icmp eq i32 %error, 0
  br i1 %kept, label %done, label %release
release:
  call void @loopc_free(ptr %block)
  br label %done
done:
  ret void
}

; Called when a thread that has spares ends.
define internal void @free_spares(ptr %head) nounwind {
entry:
  br label %release
release:
  %block = phi ptr [%head, %entry], [%next, %release]
  %next.p = getelementptr %Block, ptr %block, i32 0, i32 1
  %next = load ptr, ptr %next.p
  call void @loopc_free(ptr %block)
  %last = icmp eq ptr %next, null
  br i1 %last, label %done, label %release
done:
  ret void
}
