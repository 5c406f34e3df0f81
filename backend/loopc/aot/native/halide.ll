; The functions of HalideRuntime.h that a library offers. A program may define its own instead.
; Those that lead to an error's handler can be unwound, so that a C++ handler may throw.

@error_handler = internal global ptr @halide_default_error
@printer = internal global ptr @halide_default_print
@wanted_threads = internal global i32 0
@error_pattern = private constant [11 x i8] c"Error: %s\0A\00"
@print_pattern = private constant [3 x i8] c"%s\00"

declare i32 @dprintf(i32, ptr, ...)
declare i32 @loopc_threads_for(i32)

define void @halide_error(ptr %context, ptr %message) uwtable {
  %handler = load atomic ptr, ptr @error_handler acquire, align 8
  call void %handler(ptr %context, ptr %message)
  ret void
}

define void @halide_default_error(ptr %context, ptr %message) nounwind {
  call i32 (i32, ptr, ...) @dprintf(i32 2, ptr @error_pattern, ptr %message)
  ret void
}

define ptr @halide_set_error_handler(ptr %handler) nounwind {
  %none = icmp eq ptr %handler, null
  %new = select i1 %none, ptr @halide_default_error, ptr %handler
  %old = atomicrmw xchg ptr @error_handler, ptr %new acq_rel
  ret ptr %old
}

define void @halide_print(ptr %context, ptr %text) nounwind {
  %printer = load atomic ptr, ptr @printer acquire, align 8
  call void %printer(ptr %context, ptr %text)
  ret void
}

define void @halide_default_print(ptr %context, ptr %text) nounwind {
  call i32 (i32, ptr, ...) @dprintf(i32 1, ptr @print_pattern, ptr %text)
  ret void
}

define ptr @halide_set_custom_print(ptr %printer) nounwind {
  %none = icmp eq ptr %printer, null
  %new = select i1 %none, ptr @halide_default_print, ptr %printer
  %old = atomicrmw xchg ptr @printer, ptr %new acq_rel
  ret ptr %old
}

define i32 @halide_get_num_threads() nounwind {
  %wanted = load atomic i32, ptr @wanted_threads monotonic, align 4
  %threads = call i32 @loopc_threads_for(i32 %wanted)
  ret i32 %threads
}

; 0 brings back the default. Returns the number from before.
define i32 @halide_set_num_threads(i32 %wanted) nounwind {
  %old = atomicrmw xchg ptr @wanted_threads, i32 %wanted monotonic
  %threads = call i32 @loopc_threads_for(i32 %old)
  ret i32 %threads
}
