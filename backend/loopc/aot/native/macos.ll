; What library.ll and memory.ll need of macOS.

@monotonic_clock = private constant i32 6

declare i64 @sysconf(i32)

define internal i32 @cores_here() nounwind {
  %online = call i64 @sysconf(i32 58)  ; _SC_NPROCESSORS_ONLN
  %cores = trunc i64 %online to i32
  ret i32 %cores
}

; macOS takes no such advice.
define internal void @prefer_huge_pages(ptr %block, i64 %bytes) nounwind {
  ret void
}
