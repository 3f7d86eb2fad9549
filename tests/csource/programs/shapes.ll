; Each function is one thing that should read as its source did.
@rodata = internal constant [12 x i8] c"\01\02\00%s: %d\0A\00\07"
@table = global [4 x [8 x i16]] zeroinitializer
declare i32 @printf(ptr, ...)
declare void @act(i32)

define void @scale(i32 %n, ptr %a, float %by) {
entry:
  %any = icmp sgt i32 %n, 0
  br i1 %any, label %before, label %end
before:
  %count = zext nneg i32 %n to i64
  br label %loop
loop:
  %indvars.iv = phi i64 [ 0, %before ], [ %next, %loop ]
  %arrayidx = getelementptr inbounds nuw float, ptr %a, i64 %indvars.iv
  %0 = load float, ptr %arrayidx
  %mul = fmul float %0, %by
  store float %mul, ptr %arrayidx
  %next = add nuw nsw i64 %indvars.iv, 1
  %done = icmp eq i64 %next, %count
  br i1 %done, label %end, label %loop
end:
  ret void
}

define i32 @find(ptr %keys, i32 %key) {
entry:
  br label %loop
loop:
  %at = phi i32 [ 0, %entry ], [ %inc, %latch ]
  %idxprom = sext i32 %at to i64
  %arrayidx = getelementptr inbounds i32, ptr %keys, i64 %idxprom
  %0 = load i32, ptr %arrayidx
  %cmp = icmp eq i32 %0, %key
  br i1 %cmp, label %second, label %latch
second:
  %cmp1 = icmp sgt i32 %at, 2
  br i1 %cmp1, label %end, label %latch
latch:
  %inc = add nsw i32 %at, 1
  %more = icmp slt i32 %inc, 100
  br i1 %more, label %loop, label %end
end:
  %found = phi i32 [ %at, %second ], [ -1, %latch ]
  call void @act(i32 %found)
  ret i32 %found
}

define void @lowered_switch(i32 %x) {
entry:
  %pivot = icmp slt i32 %x, 7
  br i1 %pivot, label %low, label %high
low:
  %offset = add i32 %x, -1
  %in = icmp ule i32 %offset, 1
  br i1 %in, label %small, label %other
high:
  %is = icmp eq i32 %x, 7
  br i1 %is, label %seven, label %other
small:
  call void @act(i32 1)
  br label %end
seven:
  call void @act(i32 2)
  br label %end
other:
  call void @act(i32 3)
  br label %end
end:
  ret void
}

; The first sum may overflow harmlessly, as it is not always used. The second may not.
define i32 @speculated(i32 %a, i32 %b, i1 %wanted) {
entry:
  %early = add nsw i32 %a, %b
  br i1 %wanted, label %use, label %end
use:
  call void @act(i32 %early)
  call void @act(i32 %early)
  br label %end
end:
  %sub = sub nsw i32 %a, %b
  %div = sdiv i32 %sub, %b
  ret i32 %div
}

define i16 @rows(i64 %row, i64 %column) {
  %1 = getelementptr inbounds [4 x [8 x i16]], ptr @table, i64 0, i64 %row, i64 %column
  %2 = load i16, ptr %1
  ret i16 %2
}

define void @from_machine_code(ptr %0) {
  br label %2
2:
  %3 = phi i64 [ 0, %1 ], [ %7, %2 ]
  %4 = getelementptr i8, ptr %0, i64 %3
  %5 = load i32, ptr %4
  %6 = call i32 (ptr, ...) @printf(ptr getelementptr (i8, ptr @rodata, i64 3), ptr getelementptr (i8, ptr @rodata, i64 2), i32 %5)
  %7 = add i64 %3, 4
  %8 = icmp ne i64 %7, 400
  br i1 %8, label %2, label %9
9:
  ret void
}

define void @swaps(ptr %a, ptr %b) {
entry:
  br label %loop
loop:
  %from = phi ptr [ %a, %entry ], [ %to, %body ]
  %to = phi ptr [ %b, %entry ], [ %from, %body ]
  %0 = load i8, ptr %from
  %cmp = icmp eq i8 %0, 46
  br i1 %cmp, label %end, label %body
body:
  store i8 46, ptr %to
  br label %loop
end:
  ret void
}

@segment = internal global <{ ptr, [300 x i8] }> <{ ptr @segment, [300 x i8] zeroinitializer }>
@optind = external global i8
declare void @complain(ptr)

define void @in_a_segment() {
  %1 = load i32, ptr @optind
  store i32 %1, ptr getelementptr (i8, ptr @segment, i64 32)
  call void @complain(ptr getelementptr (i8, ptr @rodata, i64 3))
  ret void
}
