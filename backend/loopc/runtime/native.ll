; The native half of the runtime: a thread pool, allocation, events and the driver of a program.
; It is written for any 64-bit system with pthreads, so that users need no C compiler.

; A parallel loop in flight. It lives on the stack of its owner, the thread that reached the loop.
%Job = type {
  ptr,  ; 0 task
  ptr,  ; 1 closure
  i64,  ; 2 end of the indices
  ptr,  ; 3 the next job in @jobs
  ptr,  ; 4 the frame of the run that it belongs to
  i64,  ; 5 how many parallel loops enclose it, itself included
  i32,  ; 6 the owner's mark, which helpers take over
  i32,  ; 7 a failed task's status
  i64,  ; 8 helpers now inside; the owner may not return before this is 0
  i64   ; 9 the next index to claim, on a cache line of its own
}

; What a thread knows of itself, found through @key.
%Thread = type {
  ptr,  ; 0 the frame of the run that it works for
  i64,  ; 1 the depth of the job that it is in
  ptr   ; 2 its mark cell
}

; The head of a frame. executable.py fills it, and the values of the run follow it.
%Frame = type {
  ptr,  ; 0 script
  i64,  ; 1 cores
  i64,  ; 2 repeats
  ptr,  ; 3 room for one step's cells
  i64,  ; 4 the calling thread's mark cell
  [0 x i64]
}

; Where threads sleep. 128 bytes hold a mutex or a condition variable on every supported system.
%Gate = type {
  [128 x i8],  ; 0 the condition variable
  i64,         ; 1 sleepers
  i64          ; 2 how often it has been opened
}

; The cache line in front of an arena, or of a buffer inside a step.
%Block = type {
  i64,  ; 0 the bytes that follow
  ptr,  ; 1 the next of a thread's spares
  [48 x i8]
}

@mutex = internal global [128 x i8] zeroinitializer, align 64
@work_posted = internal global %Gate zeroinitializer, align 64
@owner_needed = internal global %Gate zeroinitializer, align 64
@more_cores = internal global %Gate zeroinitializer, align 64
@key = internal global i64 0, align 64

; Finds a thread's list of the Blocks that its steps have finished with.
@spares_key = internal global i64 0

; Guarded by @mutex.
@jobs = internal global ptr null, align 64
@loopc_workers = global i64 0, align 8
@loopc_threads = global [1024 x i64] zeroinitializer, align 8  ; worker n's pthread_t is at n
@latest_cores = internal global i64 0, align 8
@awake = internal global i64 1, align 8     ; threads that are not asleep, with one caller
@ready = internal global i64 0, align 8     ; their nanoseconds, summed up to the moment @counted
@counted = internal global i64 0, align 8
@usable_cores = internal global i64 1, align 8

; Set once by loopc_start.
@clock = internal global i32 0, align 4

; Counts posted jobs, so that a spinning thread need not take the mutex to look for one.
@loopc_posts = global i64 0, align 64

; Worker n has its mark at byte 64 n.
@loopc_marks = global [1024 x [16 x i32]] zeroinitializer, align 64
@loopc_poisoning = global i32 0, align 64

declare i32 @pthread_mutex_init(ptr, ptr)
declare i32 @pthread_mutex_lock(ptr)
declare i32 @pthread_mutex_trylock(ptr)
declare i32 @pthread_mutex_unlock(ptr)
declare i32 @pthread_cond_init(ptr, ptr)
declare i32 @pthread_cond_wait(ptr, ptr)
declare i32 @pthread_cond_broadcast(ptr)
declare i32 @pthread_key_create(ptr, ptr)
declare ptr @pthread_getspecific(i64)
declare i32 @pthread_setspecific(i64, ptr)
declare i32 @pthread_attr_init(ptr)
declare i32 @pthread_attr_setstacksize(ptr, i64)
declare i32 @pthread_attr_destroy(ptr)
declare i32 @pthread_create(ptr, ptr, ptr, ptr)
declare i32 @sched_yield()
declare i32 @clock_gettime(i32, ptr)
declare ptr @malloc(i64)
declare void @free(ptr)
declare ptr @memset(ptr, i32, i64)

; %clock is this system's number for CLOCK_MONOTONIC.
define void @loopc_start(i32 %clock) nounwind {
  store i32 %clock, ptr @clock
  call i32 @pthread_key_create(ptr @key, ptr null)
  call i32 @pthread_key_create(ptr @spares_key, ptr @free_spares)
  call void @loopc_forget_threads()
  ret void
}

; A forked child has none of its parent's threads, and one of them may have held the mutex.
define void @loopc_forget_threads() nounwind {
  call i32 @pthread_mutex_init(ptr @mutex, ptr null)
  call void @new_gate(ptr @work_posted)
  call void @new_gate(ptr @owner_needed)
  call void @new_gate(ptr @more_cores)
  store ptr null, ptr @jobs
  store i64 0, ptr @loopc_workers
  store i64 1, ptr @awake
  ret void
}

define internal void @new_gate(ptr %gate) nounwind {
  call i32 @pthread_cond_init(ptr %gate, ptr null)
  %sleepers.p = getelementptr %Gate, ptr %gate, i32 0, i32 1
  store i64 0, ptr %sleepers.p
  ret void
}

; The mutex is held for a few instructions, and sleeping on it costs far more than trying again.
define internal void @lock() nounwind {
entry:
  br label %try
try:
  %n = phi i32 [0, %entry], [%n1, %again]
  %busy = call i32 @pthread_mutex_trylock(ptr @mutex)
  %got = icmp eq i32 %busy, 0
  br i1 %got, label %done, label %again
again:
  %n1 = add i32 %n, 1
  %more = icmp ult i32 %n1, 100
  br i1 %more, label %try, label %sleep
sleep:
  call i32 @pthread_mutex_lock(ptr @mutex)
  br label %done
done:
  ret void
}

; With the mutex held: bring @ready up to now, and then count %change more threads as awake.
define internal void @count_awake(i64 %change) nounwind {
  %time = alloca [2 x i64]
  %clock = load i32, ptr @clock
  call i32 @clock_gettime(i32 %clock, ptr %time)
  %seconds = load i64, ptr %time
  %fraction.p = getelementptr i64, ptr %time, i64 1
  %fraction = load i64, ptr %fraction.p
  %whole = mul i64 %seconds, 1000000000
  %now = add i64 %whole, %fraction
  %then = load i64, ptr @counted
  store i64 %now, ptr @counted
  %passed = sub i64 %now, %then
  %awake = load i64, ptr @awake
  %cores = load i64, ptr @usable_cores
  %running = call i64 @llvm.smin.i64(i64 %awake, i64 %cores)
  %more = mul i64 %running, %passed
  %ready = load i64, ptr @ready
  %ready1 = add i64 %ready, %more
  store i64 %ready1, ptr @ready
  %awake1 = add i64 %awake, %change
  store i64 %awake1, ptr @awake
  ret void
}

; The nanoseconds that threads have been awake. From now on at most %cores of them count at once.
define i64 @loopc_ready(i64 %cores) nounwind {
  call void @lock()
  call void @count_awake(i64 0)
  store i64 %cores, ptr @usable_cores
  %ready = load i64, ptr @ready
  call i32 @pthread_mutex_unlock(ptr @mutex)
  ret i64 %ready
}

; With the mutex held: sleep until the gate is next opened.
define internal void @sleep(ptr %gate) nounwind {
entry:
  %sleepers.p = getelementptr %Gate, ptr %gate, i32 0, i32 1
  %sleepers = load i64, ptr %sleepers.p
  %sleepers1 = add i64 %sleepers, 1
  store i64 %sleepers1, ptr %sleepers.p
  %openings.p = getelementptr %Gate, ptr %gate, i32 0, i32 2
  %before = load i64, ptr %openings.p
  call void @count_awake(i64 -1)
  br label %wait
wait:
  call i32 @pthread_cond_wait(ptr %gate, ptr @mutex)
  %openings = load i64, ptr %openings.p
  %shut = icmp eq i64 %openings, %before
  br i1 %shut, label %wait, label %done
done:
  ret void
}

; With the mutex held: count the gate's sleepers as awake. If there are any, the caller then
; signals them with @rouse, which is quicker once it has let go of the mutex.
define internal i1 @open(ptr %gate) nounwind {
entry:
  %sleepers.p = getelementptr %Gate, ptr %gate, i32 0, i32 1
  %sleepers = load i64, ptr %sleepers.p
  %some = icmp ne i64 %sleepers, 0
  br i1 %some, label %count, label %done
count:
  store i64 0, ptr %sleepers.p
  %openings.p = getelementptr %Gate, ptr %gate, i32 0, i32 2
  %openings = load i64, ptr %openings.p
  %openings1 = add i64 %openings, 1
  store i64 %openings1, ptr %openings.p
  call void @count_awake(i64 %sleepers)
  br label %done
done:
  ret i1 %some
}

define internal void @rouse(ptr %gate, i1 %opened) nounwind {
entry:
  br i1 %opened, label %signal, label %done
signal:
  call i32 @pthread_cond_broadcast(ptr %gate)
  br label %done
done:
  ret void
}

; Wait briefly for a job to be posted, or for the count at %watched to reach 0. Yielding keeps
; this harmless when threads outnumber cores.
define internal void @spin(i64 %seen, ptr %watched) nounwind {
entry:
  br label %look
look:
  %n = phi i32 [1, %entry], [%n1, %next]
  %posts = load atomic i64, ptr @loopc_posts monotonic, align 8
  %count = load atomic i64, ptr %watched monotonic, align 8
  %news = icmp ne i64 %posts, %seen
  %zero = icmp eq i64 %count, 0
  %late = icmp ugt i32 %n, 131072
  %any = or i1 %news, %zero
  %stop = or i1 %any, %late
  br i1 %stop, label %done, label %wait
wait:
  %phase = and i32 %n, 511
  %turn = icmp eq i32 %phase, 0
  br i1 %turn, label %yield, label %next
yield:
  call i32 @sched_yield()
  br label %next
next:
  %n1 = add i32 %n, 1
  br label %look
done:
  ret void
}

; Claim and run tasks until none is left.
define internal void @drain(ptr %job) nounwind {
entry:
  %task = load ptr, ptr %job
  %closure.p = getelementptr %Job, ptr %job, i32 0, i32 1
  %closure = load ptr, ptr %closure.p
  %end.p = getelementptr %Job, ptr %job, i32 0, i32 2
  %end = load i64, ptr %end.p
  %next.p = getelementptr %Job, ptr %job, i32 0, i32 9
  br label %claim
claim:
  %index = atomicrmw add ptr %next.p, i64 1 monotonic
  %valid = icmp slt i64 %index, %end
  br i1 %valid, label %work, label %done
work:
  %status = call i32 %task(ptr %closure, i64 %index)
  %fine = icmp eq i32 %status, 0
  br i1 %fine, label %claim, label %failed
failed:
  %status.p = getelementptr %Job, ptr %job, i32 0, i32 7
  store atomic i32 %status, ptr %status.p monotonic, align 4
  store atomic i64 %end, ptr %next.p monotonic, align 8
  br label %done
done:
  ret void
}

; With the mutex held: the newest job with tasks left that this thread may help, or null.
; Worker n helps runs with more than n cores. An owner (n = 0) helps only deeper jobs of its own
; run, which bounds its stack and keeps a run within its cores.
define internal ptr @find(i64 %n, ptr %own.frame, i64 %own.depth) nounwind {
entry:
  br label %step
step:
  %link = phi ptr [@jobs, %entry], [%link.p, %judge]
  %job = load ptr, ptr %link
  %none = icmp eq ptr %job, null
  br i1 %none, label %done, label %judge
judge:
  %link.p = getelementptr %Job, ptr %job, i32 0, i32 3
  %next.p = getelementptr %Job, ptr %job, i32 0, i32 9
  %next = load atomic i64, ptr %next.p monotonic, align 8
  %end.p = getelementptr %Job, ptr %job, i32 0, i32 2
  %end = load i64, ptr %end.p
  %frame.p = getelementptr %Job, ptr %job, i32 0, i32 4
  %frame = load ptr, ptr %frame.p
  %cores.p = getelementptr %Frame, ptr %frame, i32 0, i32 1
  %cores = load i64, ptr %cores.p
  %depth.p = getelementptr %Job, ptr %job, i32 0, i32 5
  %depth = load i64, ptr %depth.p
  %open = icmp slt i64 %next, %end
  %same = icmp eq ptr %frame, %own.frame
  %deeper = icmp sgt i64 %depth, %own.depth
  %for.owner = and i1 %same, %deeper
  %for.worker = icmp slt i64 %n, %cores
  %owner = icmp eq i64 %n, 0
  %allowed = select i1 %owner, i1 %for.owner, i1 %for.worker
  %found = and i1 %open, %allowed
  br i1 %found, label %done, label %step
done:
  ret ptr %job
}

; Work on another thread's job. The mutex is held on entry and on return.
define internal void @help(ptr %self, ptr %job) nounwind {
entry:
  %helpers.p = getelementptr %Job, ptr %job, i32 0, i32 8
  atomicrmw add ptr %helpers.p, i64 1 monotonic
  call i32 @pthread_mutex_unlock(ptr @mutex)
  %frame.p = getelementptr %Job, ptr %job, i32 0, i32 4
  %frame = load ptr, ptr %frame.p
  store ptr %frame, ptr %self
  %depth.p = getelementptr %Job, ptr %job, i32 0, i32 5
  %depth = load i64, ptr %depth.p
  %my.depth.p = getelementptr %Thread, ptr %self, i32 0, i32 1
  store i64 %depth, ptr %my.depth.p
  %mark.p = getelementptr %Job, ptr %job, i32 0, i32 6
  %mark = load i32, ptr %mark.p
  %cell.p = getelementptr %Thread, ptr %self, i32 0, i32 2
  %cell = load ptr, ptr %cell.p
  store volatile i32 %mark, ptr %cell
  call void @drain(ptr %job)
  store volatile i32 0, ptr %cell
  call void @lock()
  ; The job may be gone as soon as this is done.
  %before = atomicrmw sub ptr %helpers.p, i64 1 release
  %last = icmp eq i64 %before, 1
  br i1 %last, label %wake, label %done
wake:
  %owners = call i1 @open(ptr @owner_needed)
  call void @rouse(ptr @owner_needed, i1 %owners)
  br label %done
done:
  ret void
}

; With the mutex held: help with jobs until the count at %watched is 0. A thread spins once
; after each job, and then sleeps at %gate.
define internal void @serve(ptr %self, i64 %n, ptr %watched, ptr %gate) nounwind {
entry:
  %frame = load ptr, ptr %self
  %depth.p = getelementptr %Thread, ptr %self, i32 0, i32 1
  %depth = load i64, ptr %depth.p
  br label %check
check:
  %eager = phi i1 [true, %entry], [true, %work], [%news, %spin], [true, %sleep], [true, %park]
  %count = load atomic i64, ptr %watched acquire, align 8
  %over = icmp eq i64 %count, 0
  br i1 %over, label %done, label %search
search:
  %seen = load atomic i64, ptr @loopc_posts monotonic, align 8
  %job = call ptr @find(i64 %n, ptr %frame, i64 %depth)
  %none = icmp eq ptr %job, null
  br i1 %none, label %rest, label %work
work:
  call void @help(ptr %self, ptr %job)
  br label %check
rest:
  %width = load i64, ptr @latest_cores
  %wanted = icmp slt i64 %n, %width
  br i1 %wanted, label %wait, label %park
park:
  ; Runs on fewer cores must not pay for waking the workers that they may not use.
  call void @sleep(ptr @more_cores)
  br label %check
wait:
  br i1 %eager, label %spin, label %sleep
spin:
  call i32 @pthread_mutex_unlock(ptr @mutex)
  call void @spin(i64 %seen, ptr %watched)
  call void @lock()
  ; Short loops may end before we get to them. While they keep coming, stay awake for them.
  %posts = load atomic i64, ptr @loopc_posts monotonic, align 8
  %news = icmp ne i64 %posts, %seen
  br label %check
sleep:
  call void @sleep(ptr %gate)
  br label %check
done:
  ret void
}

define internal ptr @worker(ptr %number) nounwind {
  %n = ptrtoint ptr %number to i64
  %self = alloca %Thread
  %forever = alloca i64
  store i64 1, ptr %forever
  %cell = getelementptr [16 x i32], ptr @loopc_marks, i64 %n
  %fresh = insertvalue %Thread zeroinitializer, ptr %cell, 2
  store %Thread %fresh, ptr %self
  %key = load i64, ptr @key
  call i32 @pthread_setspecific(i64 %key, ptr %self)
  call void @lock()
  call void @serve(ptr %self, i64 %n, ptr %forever, ptr @work_posted)
  unreachable
}

; With the mutex held: start workers until they and a caller make %cores threads. If the system
; refuses one, the others do its share.
define internal void @hire(i64 %cores) nounwind {
entry:
  %attributes = alloca [128 x i8], align 16
  br label %check
check:
  %have = load i64, ptr @loopc_workers
  %n = add i64 %have, 1
  %short = icmp slt i64 %n, %cores
  br i1 %short, label %start, label %done
start:
  call i32 @pthread_attr_init(ptr %attributes)
  call i32 @pthread_attr_setstacksize(ptr %attributes, i64 16777216)
  %number = inttoptr i64 %n to ptr
  %thread = getelementptr i64, ptr @loopc_threads, i64 %n
  %error = call i32 @pthread_create(ptr %thread, ptr %attributes, ptr @worker, ptr %number)
  call i32 @pthread_attr_destroy(ptr %attributes)
  %started = icmp eq i32 %error, 0
  br i1 %started, label %count, label %done
count:
  store i64 %n, ptr @loopc_workers
  call void @count_awake(i64 1)
  br label %check
done:
  ret void
}

define i32 @loopc_parallel_for(ptr %task, ptr %closure, i64 %min, i64 %extent) nounwind {
entry:
  %job = alloca %Job, align 64
  %end = add i64 %min, %extent
  %key = load i64, ptr @key
  %self = call ptr @pthread_getspecific(i64 %key)
  %frame = load ptr, ptr %self
  %cores.p = getelementptr %Frame, ptr %frame, i32 0, i32 1
  %cores = load i64, ptr %cores.p
  %one.core = icmp slt i64 %cores, 2
  %one.task = icmp slt i64 %extent, 2
  %alone = or i1 %one.core, %one.task
  br i1 %alone, label %serial, label %post

serial:
  %i = phi i64 [%min, %entry], [%i1, %serial.work]
  %result = phi i32 [0, %entry], [%returned, %serial.work]
  %left = icmp slt i64 %i, %end
  %fine = icmp eq i32 %result, 0
  %go = and i1 %left, %fine
  br i1 %go, label %serial.work, label %serial.done
serial.work:
  %returned = call i32 %task(ptr %closure, i64 %i)
  %i1 = add i64 %i, 1
  br label %serial
serial.done:
  ret i32 %result

post:
  %depth.p = getelementptr %Thread, ptr %self, i32 0, i32 1
  %outer = load i64, ptr %depth.p
  %depth = add i64 %outer, 1
  store i64 %depth, ptr %depth.p
  %cell.p = getelementptr %Thread, ptr %self, i32 0, i32 2
  %cell = load ptr, ptr %cell.p
  %mark = load i32, ptr %cell
  %j0 = insertvalue %Job zeroinitializer, ptr %task, 0
  %j1 = insertvalue %Job %j0, ptr %closure, 1
  %j2 = insertvalue %Job %j1, i64 %end, 2
  %j4 = insertvalue %Job %j2, ptr %frame, 4
  %j5 = insertvalue %Job %j4, i64 %depth, 5
  %j6 = insertvalue %Job %j5, i32 %mark, 6
  %j9 = insertvalue %Job %j6, i64 %min, 9
  store %Job %j9, ptr %job
  %link.p = getelementptr %Job, ptr %job, i32 0, i32 3
  call void @lock()
  call void @hire(i64 %cores)
  %head = load ptr, ptr @jobs
  store ptr %head, ptr %link.p
  store ptr %job, ptr @jobs
  %width = load i64, ptr @latest_cores
  store i64 %cores, ptr @latest_cores
  %wider = icmp sgt i64 %cores, %width
  br i1 %wider, label %unpark, label %work
unpark:
  %unparked = call i1 @open(ptr @more_cores)
  br label %work
work:
  %parked = phi i1 [false, %post], [%unparked, %unpark]
  %workers = call i1 @open(ptr @work_posted)
  %owners = call i1 @open(ptr @owner_needed)
  call i32 @pthread_mutex_unlock(ptr @mutex)
  atomicrmw add ptr @loopc_posts, i64 1 monotonic
  call void @rouse(ptr @more_cores, i1 %parked)
  call void @rouse(ptr @work_posted, i1 %workers)
  call void @rouse(ptr @owner_needed, i1 %owners)
  call void @drain(ptr %job)
  store volatile i32 0, ptr %cell
  call void @lock()
  br label %seek
seek:
  %place = phi ptr [@jobs, %work], [%further, %seek]
  %there = load ptr, ptr %place
  %further = getelementptr %Job, ptr %there, i32 0, i32 3
  %found = icmp eq ptr %there, %job
  br i1 %found, label %finish, label %seek
finish:
  %rest = load ptr, ptr %link.p
  store ptr %rest, ptr %place
  %helpers.p = getelementptr %Job, ptr %job, i32 0, i32 8
  call void @serve(ptr %self, i64 0, ptr %helpers.p, ptr @owner_needed)
  call i32 @pthread_mutex_unlock(ptr @mutex)
  store i64 %outer, ptr %depth.p
  store volatile i32 %mark, ptr %cell
  %status.p = getelementptr %Job, ptr %job, i32 0, i32 7
  %status = load atomic i32, ptr %status.p monotonic, align 4
  ret i32 %status
}

define ptr @loopc_mark_cell() nounwind {
  %key = load i64, ptr @key
  %self = call ptr @pthread_getspecific(i64 %key)
  %cell.p = getelementptr %Thread, ptr %self, i32 0, i32 2
  %cell = load ptr, ptr %cell.p
  ret ptr %cell
}

; Plain malloc has per-thread caches that its aligned relatives lack. Its own pointer is kept
; just below the aligned one.
define internal ptr @aligned_malloc(i64 %bytes) nounwind {
entry:
  %padded = call i64 @llvm.uadd.sat.i64(i64 %bytes, i64 72)
  %raw = call ptr @malloc(i64 %padded)
  %failed = icmp eq ptr %raw, null
  br i1 %failed, label %none, label %align
none:
  ret ptr null
align:
  %beyond = getelementptr i8, ptr %raw, i64 71
  %block = call ptr @llvm.ptrmask.p0.i64(ptr %beyond, i64 -64)
  %below = getelementptr ptr, ptr %block, i64 -1
  store ptr %raw, ptr %below
  ret ptr %block
}

define internal void @aligned_free(ptr %block) nounwind {
entry:
  %none = icmp eq ptr %block, null
  br i1 %none, label %done, label %release
release:
  %below = getelementptr ptr, ptr %block, i64 -1
  %raw = load ptr, ptr %below
  call void @free(ptr %raw)
  br label %done
done:
  ret void
}

; The memory behind a new Block, or null.
define internal ptr @new_block(i64 %bytes) nounwind {
entry:
  %padded = call i64 @llvm.uadd.sat.i64(i64 %bytes, i64 64)
  %block = call ptr @aligned_malloc(i64 %padded)
  %failed = icmp eq ptr %block, null
  br i1 %failed, label %none, label %done
none:
  ret ptr null
done:
  store i64 %bytes, ptr %block
  %memory = getelementptr %Block, ptr %block, i64 1
  ret ptr %memory
}

; The thread's smallest spare that fits. If none does, one makes way for a new Block, so a thread
; never has more than it has needed at once.
define internal ptr @spare_or_new(i64 %bytes) nounwind {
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
  call void @aligned_free(ptr %block)
  br label %allocate
allocate:
  %fresh = call ptr @new_block(i64 %bytes)
  ret ptr %fresh
}

; A buffer inside a step. malloc would hand large ones back to the system, and each task would then
; pay a fault for each page.
define ptr @loopc_alloc(i64 %bytes) nounwind {
entry:
  %memory = call ptr @spare_or_new(i64 %bytes)
  %poisoning = load i32, ptr @loopc_poisoning
  %clean = icmp eq i32 %poisoning, 0
  %failed = icmp eq ptr %memory, null
  %ready = or i1 %clean, %failed
  br i1 %ready, label %done, label %poison
poison:
  call ptr @memset(ptr %memory, i32 255, i64 %bytes)
  br label %done
done:
  ret ptr %memory
}

; One of over 32 MiB is not kept.
define void @loopc_free(ptr %memory) nounwind {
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
  call void @aligned_free(ptr %block)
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
  call void @aligned_free(ptr %block)
  %last = icmp eq ptr %next, null
  br i1 %last, label %done, label %release
done:
  ret void
}

; A step that poisons one ROOT buffer. Its cells are the address and the length.
define i32 @loopc_poison(ptr %cells) nounwind {
  %address = load ptr, ptr %cells
  %bytes.p = getelementptr i64, ptr %cells, i64 1
  %bytes = load i64, ptr %bytes.p
  call ptr @memset(ptr %address, i32 255, i64 %bytes)
  ret i32 0
}

; A step's context is the callback that takes its events.
define void @loopc_event(ptr %context, i32 %number, ptr %cells) nounwind {
  call void %context(i32 %number, ptr %cells)
  ret void
}

; Run every step, `repeats` times over. A script has, for each step, its function, the number of
; its cells, and for each cell an index into the frame's values; a null function ends it.
; Returns null, or the script's entry for the step that failed.
define ptr @loopc_run(ptr %frame) nounwind {
entry:
  %self = alloca %Thread
  %script = load ptr, ptr %frame
  %repeats.p = getelementptr %Frame, ptr %frame, i32 0, i32 2
  %repeats = load i64, ptr %repeats.p
  %cells.p = getelementptr %Frame, ptr %frame, i32 0, i32 3
  %cells = load ptr, ptr %cells.p
  %mark = getelementptr %Frame, ptr %frame, i32 0, i32 4
  %values = getelementptr %Frame, ptr %frame, i32 0, i32 5
  %t0 = insertvalue %Thread zeroinitializer, ptr %frame, 0
  %t2 = insertvalue %Thread %t0, ptr %mark, 2
  store %Thread %t2, ptr %self
  %key = load i64, ptr @key
  ; An event's handler may itself run a kernel on this thread.
  %before = call ptr @pthread_getspecific(i64 %key)
  call i32 @pthread_setspecific(i64 %key, ptr %self)
  br label %round
round:
  %done = phi i64 [0, %entry], [%done1, %step]
  %done1 = add i64 %done, 1
  %more = icmp slt i64 %done, %repeats
  br i1 %more, label %step, label %leave
step:
  %at = phi ptr [%script, %round], [%place.p, %call]
  %function = load ptr, ptr %at
  %ended = icmp eq ptr %function, null
  br i1 %ended, label %round, label %open
open:
  %count.p = getelementptr i64, ptr %at, i64 1
  %count = load i64, ptr %count.p
  %places = getelementptr i64, ptr %at, i64 2
  br label %gather
gather:
  %i = phi i64 [0, %open], [%i1, %copy]
  %place.p = getelementptr i64, ptr %places, i64 %i
  %left = icmp slt i64 %i, %count
  br i1 %left, label %copy, label %call
copy:
  %place = load i64, ptr %place.p
  %value.p = getelementptr i64, ptr %values, i64 %place
  %value = load i64, ptr %value.p
  %cell.p = getelementptr i64, ptr %cells, i64 %i
  store i64 %value, ptr %cell.p
  %i1 = add i64 %i, 1
  br label %gather
call:
  %status = call i32 %function(ptr %cells)
  %fine = icmp eq i32 %status, 0
  br i1 %fine, label %step, label %leave
leave:
  %failed = phi ptr [null, %round], [%at, %call]
  store volatile i32 0, ptr %mark
  call i32 @pthread_setspecific(i64 %key, ptr %before)
  ret ptr %failed
}
