; What Python does for the JIT's runtime: starting it, counting cores, and taking its events.
; This text follows that of runtime/native.ll, and memory.ll and linux.ll or macos.ll follow it.

; The first of a frame's values.
%Call = type {
  ptr,  ; 0 the user context
  ptr,  ; 1 room for a message
  i32   ; 2 the error that the message is about, or 0
}

; 0, then the id of the process that is starting the pool, then -1.
@starter = internal global i32 0
@counted_cores = internal global i32 0

@threads_variable = private constant [15 x i8] c"HL_NUM_THREADS\00"

declare i32 @getpid()
declare i32 @pthread_atfork(ptr, ptr, ptr)
declare ptr @getenv(ptr)
declare i32 @atoi(ptr)
declare ptr @strcpy(ptr, ptr)
declare i32 @halide_get_num_threads()
declare void @halide_print(ptr, ptr)

; A child that was forked in the middle of this finds another process's id, and starts over.
define internal void @start_once() nounwind {
entry:
  br label %look
look:
  %starter = load atomic i32, ptr @starter acquire, align 4
  %started = icmp eq i32 %starter, -1
  br i1 %started, label %done, label %unstarted
unstarted:
  %me = call i32 @getpid()
  %busy = icmp eq i32 %starter, %me
  br i1 %busy, label %wait, label %claim
claim:
  %swap = cmpxchg ptr @starter, i32 %starter, i32 %me acquire monotonic
  %won = extractvalue { i32, i1 } %swap, 1
  br i1 %won, label %start, label %wait
wait:
  call i32 @sched_yield()
  br label %look
start:
  %clock = load i32, ptr @monotonic_clock
  call void @loopc_start(i32 %clock)
  call i32 @pthread_atfork(ptr null, ptr null, ptr @loopc_forget_threads)
  store atomic i32 -1, ptr @starter release, align 4
  br label %done
done:
  ret void
}

; %wanted if it is positive; else HL_NUM_THREADS; else the cores that this process may use.
define i32 @loopc_threads_for(i32 %wanted) nounwind {
entry:
  %given = icmp sgt i32 %wanted, 0
  br i1 %given, label %done, label %recall
recall:
  %known = load atomic i32, ptr @counted_cores monotonic, align 4
  %unknown = icmp eq i32 %known, 0
  br i1 %unknown, label %environment, label %done
environment:
  %text = call ptr @getenv(ptr @threads_variable)
  %unset = icmp eq ptr %text, null
  br i1 %unset, label %machine, label %parse
parse:
  %number = call i32 @atoi(ptr %text)
  %valid = icmp sgt i32 %number, 0
  br i1 %valid, label %remember, label %machine
machine:
  %cores = call i32 @cores_here()
  %some = call i32 @llvm.smax.i32(i32 %cores, i32 1)
  br label %remember
remember:
  %found = phi i32 [%number, %parse], [%some, %machine]
  store atomic i32 %found, ptr @counted_cores monotonic, align 4
  br label %done
done:
  %count = phi i32 [%wanted, %entry], [%known, %recall], [%found, %remember]
  %capped = call i32 @llvm.smin.i32(i32 %count, i32 1024)
  ret i32 %capped
}

; Fill the head of a frame and run it. Returns what @loopc_run does.
define ptr @loopc_launch(ptr %frame, ptr %script, ptr %cells) nounwind {
  call void @start_once()
  ; Halide's own runtime may be the one that was linked, and it answers 0 until it has threads.
  %wanted = call i32 @halide_get_num_threads()
  %threads = call i32 @loopc_threads_for(i32 %wanted)
  %cores = zext i32 %threads to i64
  %f0 = insertvalue %Frame zeroinitializer, ptr %script, 0
  %f1 = insertvalue %Frame %f0, i64 %cores, 1
  %f2 = insertvalue %Frame %f1, i64 1, 2
  %f3 = insertvalue %Frame %f2, ptr %cells, 3
  store %Frame %f3, ptr %frame
  %failed = call ptr @loopc_run(ptr %frame)
  ret ptr %failed
}

; The %Call that this thread is working for.
define internal ptr @current_call() nounwind {
  %key = load i64, ptr @key
  %self = call ptr @pthread_getspecific(i64 %key)
  %frame = load ptr, ptr %self
  %call = getelementptr %Frame, ptr %frame, i32 0, i32 5
  ret ptr %call
}

define void @loopc_print(ptr %text) nounwind {
  %call = call ptr @current_call()
  %context = load ptr, ptr %call
  call void @halide_print(ptr %context, ptr %text)
  ret void
}

; Keep a call's first error, for the calling thread to report once the steps have run.
define void @loopc_fail(i32 %error, ptr %text) nounwind {
entry:
  %call = call ptr @current_call()
  %error.p = getelementptr %Call, ptr %call, i32 0, i32 2
  %swap = cmpxchg ptr %error.p, i32 0, i32 %error monotonic monotonic
  %first = extractvalue { i32, i1 } %swap, 1
  br i1 %first, label %keep, label %done
keep:
  %message.p = getelementptr %Call, ptr %call, i32 0, i32 1
  %message = load ptr, ptr %message.p
  call ptr @strcpy(ptr %message, ptr %text)
  br label %done
done:
  ret void
}
