; What library.ll and memory.ll need of Linux.

@monotonic_clock = private constant i32 1
@quota_path = private constant [23 x i8] c"/sys/fs/cgroup/cpu.max\00"
@quota_mode = private constant [3 x i8] c"re\00"
@quota_pattern = private constant [8 x i8] c"%ld %ld\00"

declare i32 @sched_getaffinity(i32, i64, ptr)
declare i64 @sysconf(i32)
declare ptr @fopen(ptr, ptr)
declare i32 @fscanf(ptr, ptr, ...)
declare i32 @fclose(ptr)
declare i32 @madvise(ptr, i64, i32)

; The cores that this process may run on, within its container's quota.
define internal i32 @cores_here() nounwind {
entry:
  %mask = alloca i1024, align 8
  %error = call i32 @sched_getaffinity(i32 0, i64 128, ptr %mask)
  %known = icmp eq i32 %error, 0
  br i1 %known, label %count, label %online
count:
  %bits = load i1024, ptr %mask, align 8
  %set = call i1024 @llvm.ctpop.i1024(i1024 %bits)
  %allowed = trunc i1024 %set to i64
  br label %done
online:
  %all = call i64 @sysconf(i32 84)  ; _SC_NPROCESSORS_ONLN
  br label %done
done:
  %cores = phi i64 [%allowed, %count], [%all, %online]
  %quota = call i64 @cpu_quota()
  %least = call i64 @llvm.smin.i64(i64 %cores, i64 %quota)
  %result = trunc i64 %least to i32
  ret i32 %result
}

; The file holds a quota and a period, or starts with "max" if there is no limit.
define internal i64 @cpu_quota() nounwind {
entry:
  %quota.p = alloca i64
  %period.p = alloca i64
  %file = call ptr @fopen(ptr @quota_path, ptr @quota_mode)
  %missing = icmp eq ptr %file, null
  br i1 %missing, label %unlimited, label %read
read:
  %fields = call i32 (ptr, ptr, ...) @fscanf(ptr %file, ptr @quota_pattern, ptr %quota.p, ptr %period.p)
  call i32 @fclose(ptr %file)
  %limited = icmp eq i32 %fields, 2
  br i1 %limited, label %divide, label %unlimited
divide:
  %quota = load i64, ptr %quota.p
  %period = load i64, ptr %period.p
  %less = sub i64 %quota, 1
  %whole = udiv i64 %less, %period
  %cores = add i64 %whole, 1
  ret i64 %cores
unlimited:
  ret i64 1024
}

; NumPy gives this advice from 4 MiB up, so the arenas that the JIT is timed with have it.
define internal void @prefer_huge_pages(ptr %block, i64 %bytes) nounwind {
entry:
  %large = icmp uge i64 %bytes, 4194304
  br i1 %large, label %advise, label %done
advise:
  ; 64 KiB is a multiple of every size of page.
  %beyond = getelementptr i8, ptr %block, i64 65535
  %start = call ptr @llvm.ptrmask.p0.i64(ptr %beyond, i64 -65536)
  %length = sub i64 %bytes, 65536
  call i32 @madvise(ptr %start, i64 %length, i32 14)  ; MADV_HUGEPAGE
  br label %done
done:
  ret void
}
