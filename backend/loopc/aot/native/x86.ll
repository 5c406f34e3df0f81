; Asks an x86 what it can run. Each word is asked for once, since a hypervisor traps cpuid.

; Leaf 1's ecx, leaf 7's ebx and ecx, leaf 0x80000001's ecx, and XCR0.
@words = internal global [5 x i32] zeroinitializer
@asked = internal global i32 0

; LLVM has no intrinsic for cpuid, and llvmlite can assemble only for the machine that it runs on.
; So here are the bytes of:
;   push rbx; mov eax, edi; xor ecx, ecx; cpuid
;   mov [rsi], eax; mov [rsi + 4], ebx; mov [rsi + 8], ecx; pop rbx; ret
define internal void @cpuid(i32 %leaf, ptr %registers) naked noinline nounwind prologue [17 x i8] c"\53\89\F8\31\C9\0F\A2\89\06\89\5E\04\89\4E\08\5B\C3" {
  unreachable
}

; A leaf that the CPU lacks gives 0.
define internal i32 @register(i32 %leaf, i64 %which) nounwind {
entry:
  %registers = alloca [3 x i32]
  %first = and i32 %leaf, -2147483648
  call void @cpuid(i32 %first, ptr %registers)
  %last = load i32, ptr %registers
  %known = icmp ule i32 %leaf, %last
  br i1 %known, label %ask, label %none
ask:
  call void @cpuid(i32 %leaf, ptr %registers)
  %place = getelementptr i32, ptr %registers, i64 %which
  %value = load i32, ptr %place
  ret i32 %value
none:
  ret i32 0
}

; Which registers the system saves. Without OSXSAVE, bit 27, xgetbv would fault.
define internal i32 @saved_state(i32 %features) nounwind "target-features"="+xsave" {
entry:
  %bit = and i32 %features, 134217728
  %lacking = icmp eq i32 %bit, 0
  br i1 %lacking, label %none, label %ask
ask:
  %state = call i64 @llvm.x86.xgetbv(i32 0)
  %low = trunc i64 %state to i32
  ret i32 %low
none:
  ret i32 0
}

define internal void @keep(i64 %n, i32 %value) nounwind {
  %place = getelementptr i32, ptr @words, i64 %n
  store atomic i32 %value, ptr %place monotonic, align 4
  ret void
}

; Whether word %n has all of %bits. Threads that ask together store the same words.
define i1 @has(i64 %n, i32 %bits) nounwind {
entry:
  %asked = load atomic i32, ptr @asked acquire, align 4
  %fresh = icmp eq i32 %asked, 0
  br i1 %fresh, label %ask, label %test
ask:
  %w0 = call i32 @register(i32 1, i64 2)
  call void @keep(i64 0, i32 %w0)
  %w1 = call i32 @register(i32 7, i64 1)
  call void @keep(i64 1, i32 %w1)
  %w2 = call i32 @register(i32 7, i64 2)
  call void @keep(i64 2, i32 %w2)
  %w3 = call i32 @register(i32 -2147483647, i64 2)
  call void @keep(i64 3, i32 %w3)
  %w4 = call i32 @saved_state(i32 %w0)
  call void @keep(i64 4, i32 %w4)
  store atomic i32 1, ptr @asked release, align 4
  br label %test
test:
  %place = getelementptr i32, ptr @words, i64 %n
  %word = load atomic i32, ptr %place monotonic, align 4
  %present = and i32 %word, %bits
  %all = icmp eq i32 %present, %bits
  ret i1 %all
}
