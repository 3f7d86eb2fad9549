; What users' IR can hold, and C source seldom gives.
@format = private constant [13 x i8] c"%ld %ld %.9g\00"
@"int" = internal global i24 -2
@"a b*/\0A" = global i33 -5
@"while" = internal constant [3 x <3 x float>] [<3 x float> <float 1.0, float 2.0, float 3.0>, <3 x float> zeroinitializer, <3 x float> splat (float 0x7FF0000000000000)]
@mixed = internal global { i8, <2 x double>, [2 x { i1, ptr }] } { i8 1, <2 x double> <double 1.5, double 2.5>, [2 x { i1, ptr }] [{ i1, ptr } zeroinitializer, { i1, ptr } { i1 true, ptr @inner }] }
@inner = alias double, getelementptr (i8, ptr @mixed, i64 24)
@distance = internal constant i32 trunc (i64 sub (i64 ptrtoint (ptr @"int" to i64), i64 ptrtoint (ptr @distance to i64)) to i32)
@n = global i32 3
@lanes = global <8 x i32> <i32 1, i32 -2, i32 3, i32 -4, i32 5, i32 6, i32 -7, i32 8>
declare i32 @printf(ptr, ...)
declare i32 @putchar(i32)
declare i64 @labs(i32)

define internal void @"show\22"(i64 %"if", i64 %printf, double %0) noinline {
  call i32 (ptr, ...) @printf(ptr @format, i64 %"if", i64 %printf, double %0)
  call i32 @putchar(i32 10)
  ret void
}

define internal { <3 x i8>, [2 x float], i1 } @memcpy({ i7, <2 x ptr> } %in) noinline {
  %x = extractvalue { i7, <2 x ptr> } %in, 0
  %byte = sext i7 %x to i8
  %v = insertelement <3 x i8> <i8 1, i8 2, i8 3>, i8 %byte, i32 1
  %out = insertvalue { <3 x i8>, [2 x float], i1 } { <3 x i8> poison, [2 x float] [float 1.0, float 4.0], i1 true }, <3 x i8> %v, 0
  ret { <3 x i8>, [2 x float], i1 } %out
}

define i32 @main() {
  %n = load volatile i32, ptr @n
  %slot = alloca [40 x i8], align 32
  %a = load i24, ptr @"int"
  %a.wide = sext i24 %a to i64
  %b = load i33, ptr @"a b*/\0A"
  %b.wide = zext i33 %b to i64
  %row = getelementptr <3 x float>, ptr @"while", i32 2
  %three = load <3 x float>, ptr %row
  %least = call float @llvm.vector.reduce.fminimum.v3f32(<3 x float> %three)
  %least.wide = fpext float %least to double
  call void @"show\22"(i64 %a.wide, i64 %b.wide, double %least.wide)

  %far = call ptr @llvm.load.relative.i32(ptr @distance, i32 0)
  store i24 77, ptr %far, align 1
  %c = load i24, ptr @"int"
  %c.wide = zext i24 %c to i64
  %whole = load { i8, <2 x double>, [2 x { i1, ptr }] }, ptr @mixed
  %pointer = extractvalue { i8, <2 x double>, [2 x { i1, ptr }] } %whole, 2, 1, 1
  %inner = load double, ptr %pointer
  %saturated = call i12 @llvm.fptosi.sat.i12.f32(float %least)
  %saturated.wide = sext i12 %saturated to i64
  call void @"show\22"(i64 %c.wide, i64 %saturated.wide, double %inner)

  %v = load <8 x i32>, ptr @lanes
  %negative = icmp slt <8 x i32> %v, zeroinitializer
  store <8 x i1> %negative, ptr %slot
  %mask = load i8, ptr %slot
  %mask.wide = zext i8 %mask to i64
  %odd = getelementptr i8, ptr %slot, i64 1
  store <8 x i32> splat (i32 100), ptr %odd, align 1
  call void @llvm.masked.store.v8i32.p0(<8 x i32> %v, ptr %odd, i32 1, <8 x i1> %negative)
  %places = getelementptr i32, ptr %odd, <4 x i64> <i64 6, i64 0, i64 1, i64 9999999999>
  %gathered = call <4 x i32> @llvm.masked.gather.v4i32.v4p0(<4 x ptr> %places, i32 1, <4 x i1> <i1 1, i1 1, i1 1, i1 0>, <4 x i32> splat (i32 9))
  %shorts = bitcast <4 x i32> %gathered to <8 x i16>
  %picked = extractelement <8 x i16> %shorts, i32 %n
  %changed = insertelement <8 x i16> %shorts, i16 %picked, i32 %n
  %doubles = bitcast <8 x i16> %changed to <2 x double>
  %bits = bitcast <2 x double> %doubles to i128
  %high = lshr i128 %bits, 60
  %folded = trunc i128 %high to i64
  %floats = sitofp <4 x i32> %gathered to <4 x float>
  %sum = call float @llvm.vector.reduce.fadd.v4f32(float 0x3FB99999A0000000, <4 x float> %floats)
  %sum.wide = fpext float %sum to double
  call void @"show\22"(i64 %mask.wide, i64 %folded, double %sum.wide)

  %small = trunc i32 %n to i7
  %minus = sub i7 0, %small
  %in = insertvalue { i7, <2 x ptr> } zeroinitializer, i7 %minus, 0
  %out = call { <3 x i8>, [2 x float], i1 } @memcpy({ i7, <2 x ptr> } %in)
  %bytes = extractvalue { <3 x i8>, [2 x float], i1 } %out, 0
  %packed = bitcast <3 x i8> %bytes to i24
  %packed.wide = zext i24 %packed to i64
  %four = extractvalue { <3 x i8>, [2 x float], i1 } %out, 1, 1
  %is = call i1 @llvm.is.fpclass.f32(float %four, i32 256)
  %order = call i8 @llvm.scmp.i8.i32(i32 -1, i32 %n)
  %chosen = select i1 %is, i8 %order, i8 9
  %chosen.wide = sext i8 %chosen to i64
  %other = call i64 @labs(i64 %chosen.wide)
  %parts = call { double, double } @llvm.modf.f64(double %sum.wide)
  %part = extractvalue { double, double } %parts, 0
  call void @"show\22"(i64 %packed.wide, i64 %other, double %part)
  ret i32 0
}
