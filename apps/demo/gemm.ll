; ModuleID = 'gemm.c'
source_filename = "gemm.c"
target datalayout = "e-m:e-p270:32:32-p271:32:32-p272:64:64-i64:64-i128:128-f80:128-n8:16:32:64-S128"
target triple = "x86_64-pc-linux-gnu"

@.str = private unnamed_addr constant [2 x i8] c"c\00", align 1
@rand32.state = internal unnamed_addr global i32 -1831433054, align 4
@.str.1 = private unnamed_addr constant [12 x i8] c"%s %016llx\0A\00", align 1

; Function Attrs: nofree noinline norecurse nosync nounwind memory(argmem: readwrite) uwtable
define dso_local void @kernel(i32 noundef %0, i32 noundef %1, i32 noundef %2, ptr nocapture noundef readonly %3, ptr nocapture noundef readonly %4, ptr nocapture noundef writeonly %5) local_unnamed_addr #0 !dbg !9 {
  %7 = icmp sgt i32 %0, 0, !dbg !12
  br i1 %7, label %8, label %27, !dbg !13

8:                                                ; preds = %6
  %9 = icmp sgt i32 %1, 0
  %10 = icmp sgt i32 %2, 0
  %11 = zext i32 %1 to i64, !dbg !13
  %12 = zext nneg i32 %0 to i64, !dbg !12
  %13 = zext i32 %2 to i64
  %14 = and i64 %13, 3
  %15 = icmp ult i32 %2, 4
  %16 = and i64 %13, 2147483644
  %17 = icmp eq i64 %14, 0
  br label %18, !dbg !13

18:                                               ; preds = %8, %32
  %19 = phi i64 [ 0, %8 ], [ %33, %32 ]
  br i1 %9, label %20, label %32, !dbg !14

20:                                               ; preds = %18
  %21 = mul nuw nsw i64 %19, %11
  %22 = trunc i64 %19 to i32, !dbg !14
  %23 = mul i32 %22, %2, !dbg !14
  %24 = zext i32 %23 to i64, !dbg !14
  %25 = getelementptr inbounds float, ptr %3, i64 %24
  %26 = getelementptr inbounds float, ptr %5, i64 %21, !dbg !14
  br label %28, !dbg !14

27:                                               ; preds = %32, %6
  ret void, !dbg !15

28:                                               ; preds = %20, %52
  %29 = phi i64 [ 0, %20 ], [ %55, %52 ]
  br i1 %10, label %30, label %52, !dbg !16

30:                                               ; preds = %28
  %31 = getelementptr inbounds float, ptr %4, i64 %29, !dbg !16
  br i1 %15, label %35, label %57, !dbg !16

32:                                               ; preds = %52, %18
  %33 = add nuw nsw i64 %19, 1, !dbg !17
  %34 = icmp eq i64 %33, %12, !dbg !12
  br i1 %34, label %27, label %18, !dbg !13, !llvm.loop !18

35:                                               ; preds = %57, %30
  %36 = phi float [ poison, %30 ], [ %87, %57 ]
  %37 = phi i64 [ 0, %30 ], [ %88, %57 ]
  %38 = phi float [ 0.000000e+00, %30 ], [ %87, %57 ]
  br i1 %17, label %52, label %39, !dbg !16

39:                                               ; preds = %35, %39
  %40 = phi i64 [ %49, %39 ], [ %37, %35 ]
  %41 = phi float [ %48, %39 ], [ %38, %35 ]
  %42 = phi i64 [ %50, %39 ], [ 0, %35 ]
  %43 = getelementptr inbounds float, ptr %25, i64 %40, !dbg !21
  %44 = load float, ptr %43, align 4, !dbg !21, !tbaa !22
  %45 = mul nuw nsw i64 %40, %11, !dbg !26
  %46 = getelementptr inbounds float, ptr %31, i64 %45, !dbg !27
  %47 = load float, ptr %46, align 4, !dbg !27, !tbaa !22
  %48 = tail call float @llvm.fmuladd.f32(float %44, float %47, float %41), !dbg !28
  %49 = add nuw nsw i64 %40, 1, !dbg !29
  %50 = add i64 %42, 1, !dbg !16
  %51 = icmp eq i64 %50, %14, !dbg !16
  br i1 %51, label %52, label %39, !dbg !16, !llvm.loop !30

52:                                               ; preds = %35, %39, %28
  %53 = phi float [ 0.000000e+00, %28 ], [ %36, %35 ], [ %48, %39 ], !dbg !32
  %54 = getelementptr inbounds float, ptr %26, i64 %29, !dbg !33
  store float %53, ptr %54, align 4, !dbg !34, !tbaa !22
  %55 = add nuw nsw i64 %29, 1, !dbg !35
  %56 = icmp eq i64 %55, %11, !dbg !36
  br i1 %56, label %32, label %28, !dbg !14, !llvm.loop !37

57:                                               ; preds = %30, %57
  %58 = phi i64 [ %88, %57 ], [ 0, %30 ]
  %59 = phi float [ %87, %57 ], [ 0.000000e+00, %30 ]
  %60 = phi i64 [ %89, %57 ], [ 0, %30 ]
  %61 = getelementptr inbounds float, ptr %25, i64 %58, !dbg !21
  %62 = load float, ptr %61, align 4, !dbg !21, !tbaa !22
  %63 = mul nuw nsw i64 %58, %11, !dbg !26
  %64 = getelementptr inbounds float, ptr %31, i64 %63, !dbg !27
  %65 = load float, ptr %64, align 4, !dbg !27, !tbaa !22
  %66 = tail call float @llvm.fmuladd.f32(float %62, float %65, float %59), !dbg !28
  %67 = or disjoint i64 %58, 1, !dbg !29
  %68 = getelementptr inbounds float, ptr %25, i64 %67, !dbg !21
  %69 = load float, ptr %68, align 4, !dbg !21, !tbaa !22
  %70 = mul nuw nsw i64 %67, %11, !dbg !26
  %71 = getelementptr inbounds float, ptr %31, i64 %70, !dbg !27
  %72 = load float, ptr %71, align 4, !dbg !27, !tbaa !22
  %73 = tail call float @llvm.fmuladd.f32(float %69, float %72, float %66), !dbg !28
  %74 = or disjoint i64 %58, 2, !dbg !29
  %75 = getelementptr inbounds float, ptr %25, i64 %74, !dbg !21
  %76 = load float, ptr %75, align 4, !dbg !21, !tbaa !22
  %77 = mul nuw nsw i64 %74, %11, !dbg !26
  %78 = getelementptr inbounds float, ptr %31, i64 %77, !dbg !27
  %79 = load float, ptr %78, align 4, !dbg !27, !tbaa !22
  %80 = tail call float @llvm.fmuladd.f32(float %76, float %79, float %73), !dbg !28
  %81 = or disjoint i64 %58, 3, !dbg !29
  %82 = getelementptr inbounds float, ptr %25, i64 %81, !dbg !21
  %83 = load float, ptr %82, align 4, !dbg !21, !tbaa !22
  %84 = mul nuw nsw i64 %81, %11, !dbg !26
  %85 = getelementptr inbounds float, ptr %31, i64 %84, !dbg !27
  %86 = load float, ptr %85, align 4, !dbg !27, !tbaa !22
  %87 = tail call float @llvm.fmuladd.f32(float %83, float %86, float %80), !dbg !28
  %88 = add nuw nsw i64 %58, 4, !dbg !29
  %89 = add i64 %60, 4, !dbg !16
  %90 = icmp eq i64 %89, %16, !dbg !16
  br i1 %90, label %35, label %57, !dbg !16, !llvm.loop !38
}

; Function Attrs: mustprogress nocallback nofree nosync nounwind speculatable willreturn memory(none)
declare float @llvm.fmuladd.f32(float, float, float) #1

; Function Attrs: nofree nounwind uwtable
define dso_local noundef i32 @main() local_unnamed_addr #2 !dbg !40 {
  %1 = tail call noalias dereferenceable_or_null(61440) ptr @calloc(i64 noundef 15360, i64 noundef 4) #5, !dbg !41
  %2 = tail call noalias dereferenceable_or_null(69120) ptr @calloc(i64 noundef 17280, i64 noundef 4) #5, !dbg !42
  %3 = tail call noalias dereferenceable_or_null(73728) ptr @calloc(i64 noundef 18432, i64 noundef 4) #5, !dbg !43
  %4 = load i32, ptr @rand32.state, align 4, !tbaa !44
  br label %5, !dbg !46

5:                                                ; preds = %5, %0
  %6 = phi i64 [ 0, %0 ], [ %29, %5 ]
  %7 = phi i32 [ %4, %0 ], [ %24, %5 ]
  %8 = shl i32 %7, 13, !dbg !47
  %9 = xor i32 %8, %7, !dbg !53
  %10 = lshr i32 %9, 17, !dbg !54
  %11 = xor i32 %10, %9, !dbg !55
  %12 = shl i32 %11, 5, !dbg !56
  %13 = xor i32 %12, %11, !dbg !57
  %14 = lshr i32 %13, 8, !dbg !58
  %15 = uitofp nneg i32 %14 to float, !dbg !59
  %16 = fmul float %15, 0x3E70000000000000, !dbg !60
  %17 = getelementptr inbounds float, ptr %1, i64 %6, !dbg !46
  store float %16, ptr %17, align 4, !dbg !46, !tbaa !22
  %18 = or disjoint i64 %6, 1, !dbg !46
  %19 = shl i32 %13, 13, !dbg !47
  %20 = xor i32 %19, %13, !dbg !53
  %21 = lshr i32 %20, 17, !dbg !54
  %22 = xor i32 %21, %20, !dbg !55
  %23 = shl i32 %22, 5, !dbg !56
  %24 = xor i32 %23, %22, !dbg !57
  %25 = lshr i32 %24, 8, !dbg !58
  %26 = uitofp nneg i32 %25 to float, !dbg !59
  %27 = fmul float %26, 0x3E70000000000000, !dbg !60
  %28 = getelementptr inbounds float, ptr %1, i64 %18, !dbg !46
  store float %27, ptr %28, align 4, !dbg !46, !tbaa !22
  %29 = add nuw nsw i64 %6, 2, !dbg !46
  %30 = icmp eq i64 %29, 15360, !dbg !46
  br i1 %30, label %74, label %5, !dbg !46, !llvm.loop !61

31:                                               ; preds = %74
  store i32 %93, ptr @rand32.state, align 4, !dbg !62, !tbaa !44
  tail call void @kernel(i32 noundef 128, i32 noundef 144, i32 noundef 120, ptr noundef %1, ptr noundef nonnull %2, ptr noundef %3), !dbg !65
  %32 = getelementptr inbounds i8, ptr %3, i64 2, !dbg !66
  %33 = getelementptr inbounds i8, ptr %3, i64 3, !dbg !66
  %34 = getelementptr inbounds i8, ptr %3, i64 4, !dbg !66
  %35 = getelementptr inbounds i8, ptr %3, i64 5, !dbg !66
  br label %36, !dbg !66

36:                                               ; preds = %36, %31
  %37 = phi i64 [ 0, %31 ], [ %70, %36 ]
  %38 = phi i64 [ -3750763034362895579, %31 ], [ %69, %36 ]
  %39 = getelementptr inbounds i8, ptr %3, i64 %37, !dbg !69
  %40 = load i8, ptr %39, align 1, !dbg !69, !tbaa !70
  %41 = zext i8 %40 to i64, !dbg !69
  %42 = xor i64 %38, %41, !dbg !71
  %43 = mul i64 %42, 1099511628211, !dbg !72
  %44 = or disjoint i64 %37, 1, !dbg !73
  %45 = getelementptr inbounds i8, ptr %3, i64 %44, !dbg !69
  %46 = load i8, ptr %45, align 1, !dbg !69, !tbaa !70
  %47 = zext i8 %46 to i64, !dbg !69
  %48 = xor i64 %43, %47, !dbg !71
  %49 = mul i64 %48, 1099511628211, !dbg !72
  %50 = getelementptr inbounds i8, ptr %32, i64 %37, !dbg !69
  %51 = load i8, ptr %50, align 1, !dbg !69, !tbaa !70
  %52 = zext i8 %51 to i64, !dbg !69
  %53 = xor i64 %49, %52, !dbg !71
  %54 = mul i64 %53, 1099511628211, !dbg !72
  %55 = getelementptr inbounds i8, ptr %33, i64 %37, !dbg !69
  %56 = load i8, ptr %55, align 1, !dbg !69, !tbaa !70
  %57 = zext i8 %56 to i64, !dbg !69
  %58 = xor i64 %54, %57, !dbg !71
  %59 = mul i64 %58, 1099511628211, !dbg !72
  %60 = getelementptr inbounds i8, ptr %34, i64 %37, !dbg !69
  %61 = load i8, ptr %60, align 1, !dbg !69, !tbaa !70
  %62 = zext i8 %61 to i64, !dbg !69
  %63 = xor i64 %59, %62, !dbg !71
  %64 = mul i64 %63, 1099511628211, !dbg !72
  %65 = getelementptr inbounds i8, ptr %35, i64 %37, !dbg !69
  %66 = load i8, ptr %65, align 1, !dbg !69, !tbaa !70
  %67 = zext i8 %66 to i64, !dbg !69
  %68 = xor i64 %64, %67, !dbg !71
  %69 = mul i64 %68, 1099511628211, !dbg !72
  %70 = add nuw nsw i64 %37, 6, !dbg !73
  %71 = icmp eq i64 %70, 73728, !dbg !74
  br i1 %71, label %72, label %36, !dbg !66, !llvm.loop !75

72:                                               ; preds = %36
  %73 = tail call i32 (ptr, ...) @printf(ptr noundef nonnull dereferenceable(1) @.str.1, ptr noundef nonnull @.str, i64 noundef %69), !dbg !77
  ret i32 0, !dbg !78

74:                                               ; preds = %5, %74
  %75 = phi i64 [ %98, %74 ], [ 0, %5 ]
  %76 = phi i32 [ %93, %74 ], [ %24, %5 ]
  %77 = shl i32 %76, 13, !dbg !79
  %78 = xor i32 %77, %76, !dbg !80
  %79 = lshr i32 %78, 17, !dbg !81
  %80 = xor i32 %79, %78, !dbg !82
  %81 = shl i32 %80, 5, !dbg !83
  %82 = xor i32 %81, %80, !dbg !84
  %83 = lshr i32 %82, 8, !dbg !85
  %84 = uitofp nneg i32 %83 to float, !dbg !86
  %85 = fmul float %84, 0x3E70000000000000, !dbg !87
  %86 = getelementptr inbounds float, ptr %2, i64 %75, !dbg !88
  store float %85, ptr %86, align 4, !dbg !88, !tbaa !22
  %87 = or disjoint i64 %75, 1, !dbg !88
  %88 = shl i32 %82, 13, !dbg !79
  %89 = xor i32 %88, %82, !dbg !80
  %90 = lshr i32 %89, 17, !dbg !81
  %91 = xor i32 %90, %89, !dbg !82
  %92 = shl i32 %91, 5, !dbg !83
  %93 = xor i32 %92, %91, !dbg !84
  %94 = lshr i32 %93, 8, !dbg !85
  %95 = uitofp nneg i32 %94 to float, !dbg !86
  %96 = fmul float %95, 0x3E70000000000000, !dbg !87
  %97 = getelementptr inbounds float, ptr %2, i64 %87, !dbg !88
  store float %96, ptr %97, align 4, !dbg !88, !tbaa !22
  %98 = add nuw nsw i64 %75, 2, !dbg !88
  %99 = icmp eq i64 %98, 17280, !dbg !88
  br i1 %99, label %31, label %74, !dbg !88, !llvm.loop !89
}

; Function Attrs: mustprogress nofree nounwind willreturn allockind("alloc,zeroed") allocsize(0,1) memory(inaccessiblemem: readwrite)
declare !dbg !90 noalias noundef ptr @calloc(i64 noundef, i64 noundef) local_unnamed_addr #3

; Function Attrs: nofree nounwind
declare !dbg !92 noundef i32 @printf(ptr nocapture noundef readonly, ...) local_unnamed_addr #4

attributes #0 = { nofree noinline norecurse nosync nounwind memory(argmem: readwrite) uwtable "min-legal-vector-width"="0" "no-trapping-math"="true" "stack-protector-buffer-size"="8" "target-cpu"="x86-64" "target-features"="+cmov,+cx8,+fxsr,+mmx,+sse,+sse2,+x87" "tune-cpu"="generic" }
attributes #1 = { mustprogress nocallback nofree nosync nounwind speculatable willreturn memory(none) }
attributes #2 = { nofree nounwind uwtable "min-legal-vector-width"="0" "no-trapping-math"="true" "stack-protector-buffer-size"="8" "target-cpu"="x86-64" "target-features"="+cmov,+cx8,+fxsr,+mmx,+sse,+sse2,+x87" "tune-cpu"="generic" }
attributes #3 = { mustprogress nofree nounwind willreturn allockind("alloc,zeroed") allocsize(0,1) memory(inaccessiblemem: readwrite) "alloc-family"="malloc" "no-trapping-math"="true" "stack-protector-buffer-size"="8" "target-cpu"="x86-64" "target-features"="+cmov,+cx8,+fxsr,+mmx,+sse,+sse2,+x87" "tune-cpu"="generic" }
attributes #4 = { nofree nounwind "no-trapping-math"="true" "stack-protector-buffer-size"="8" "target-cpu"="x86-64" "target-features"="+cmov,+cx8,+fxsr,+mmx,+sse,+sse2,+x87" "tune-cpu"="generic" }
attributes #5 = { nounwind allocsize(0,1) }

!llvm.dbg.cu = !{!0}
!llvm.module.flags = !{!2, !3, !4, !5, !6, !7}
!llvm.ident = !{!8}

!0 = distinct !DICompileUnit(language: DW_LANG_C11, file: !1, producer: "Debian clang version 19.1.7 (3~deb12u1)", isOptimized: true, runtimeVersion: 0, emissionKind: LineTablesOnly, splitDebugInlining: false, nameTableKind: None)
!1 = !DIFile(filename: "gemm.c", directory: ".", checksumkind: CSK_MD5, checksum: "9c9d684d051c095baff246730d66709d")
!2 = !{i32 7, !"Dwarf Version", i32 5}
!3 = !{i32 2, !"Debug Info Version", i32 3}
!4 = !{i32 1, !"wchar_size", i32 4}
!5 = !{i32 8, !"PIC Level", i32 2}
!6 = !{i32 7, !"PIE Level", i32 2}
!7 = !{i32 7, !"uwtable", i32 2}
!8 = !{!"Debian clang version 19.1.7 (3~deb12u1)"}
!9 = distinct !DISubprogram(name: "kernel", scope: !1, file: !1, line: 4, type: !10, scopeLine: 4, flags: DIFlagPrototyped | DIFlagAllCallsDescribed, spFlags: DISPFlagDefinition | DISPFlagOptimized, unit: !0)
!10 = !DISubroutineType(types: !11)
!11 = !{}
!12 = !DILocation(line: 5, column: 21, scope: !9)
!13 = !DILocation(line: 5, column: 3, scope: !9)
!14 = !DILocation(line: 6, column: 5, scope: !9)
!15 = !DILocation(line: 11, column: 1, scope: !9)
!16 = !DILocation(line: 8, column: 7, scope: !9)
!17 = !DILocation(line: 5, column: 27, scope: !9)
!18 = distinct !{!18, !13, !19, !20}
!19 = !DILocation(line: 10, column: 5, scope: !9)
!20 = !{!"llvm.loop.mustprogress"}
!21 = !DILocation(line: 8, column: 42, scope: !9)
!22 = !{!23, !23, i64 0}
!23 = !{!"float", !24, i64 0}
!24 = !{!"omnipotent char", !25, i64 0}
!25 = !{!"Simple C/C++ TBAA"}
!26 = !DILocation(line: 8, column: 61, scope: !9)
!27 = !DILocation(line: 8, column: 57, scope: !9)
!28 = !DILocation(line: 8, column: 39, scope: !9)
!29 = !DILocation(line: 8, column: 31, scope: !9)
!30 = distinct !{!30, !31}
!31 = !{!"llvm.loop.unroll.disable"}
!32 = !DILocation(line: 0, scope: !9)
!33 = !DILocation(line: 9, column: 7, scope: !9)
!34 = !DILocation(line: 9, column: 20, scope: !9)
!35 = !DILocation(line: 6, column: 29, scope: !9)
!36 = !DILocation(line: 6, column: 23, scope: !9)
!37 = distinct !{!37, !14, !19, !20}
!38 = distinct !{!38, !16, !39, !20}
!39 = !DILocation(line: 8, column: 68, scope: !9)
!40 = distinct !DISubprogram(name: "main", scope: !1, file: !1, line: 13, type: !10, scopeLine: 13, flags: DIFlagPrototyped | DIFlagAllCallsDescribed, spFlags: DISPFlagDefinition | DISPFlagOptimized, unit: !0)
!41 = !DILocation(line: 15, column: 14, scope: !40)
!42 = !DILocation(line: 15, column: 38, scope: !40)
!43 = !DILocation(line: 15, column: 62, scope: !40)
!44 = !{!45, !45, i64 0}
!45 = !{!"int", !24, i64 0}
!46 = !DILocation(line: 16, column: 3, scope: !40)
!47 = !DILocation(line: 18, column: 18, scope: !48, inlinedAt: !50)
!48 = distinct !DISubprogram(name: "rand32", scope: !49, file: !49, line: 16, type: !10, scopeLine: 16, flags: DIFlagPrototyped | DIFlagAllCallsDescribed, spFlags: DISPFlagLocalToUnit | DISPFlagDefinition | DISPFlagOptimized, unit: !0)
!49 = !DIFile(filename: "./workload.h", directory: ".", checksumkind: CSK_MD5, checksum: "ecd2b3ec9ff820b2a2682d95a5822d3a")
!50 = distinct !DILocation(line: 26, column: 54, scope: !51, inlinedAt: !52)
!51 = distinct !DISubprogram(name: "rand_unit", scope: !49, file: !49, line: 26, type: !10, scopeLine: 26, flags: DIFlagPrototyped | DIFlagAllCallsDescribed, spFlags: DISPFlagLocalToUnit | DISPFlagDefinition | DISPFlagOptimized, unit: !0)
!52 = distinct !DILocation(line: 16, column: 3, scope: !40)
!53 = !DILocation(line: 18, column: 9, scope: !48, inlinedAt: !50)
!54 = !DILocation(line: 19, column: 18, scope: !48, inlinedAt: !50)
!55 = !DILocation(line: 19, column: 9, scope: !48, inlinedAt: !50)
!56 = !DILocation(line: 20, column: 18, scope: !48, inlinedAt: !50)
!57 = !DILocation(line: 20, column: 9, scope: !48, inlinedAt: !50)
!58 = !DILocation(line: 26, column: 63, scope: !51, inlinedAt: !52)
!59 = !DILocation(line: 26, column: 46, scope: !51, inlinedAt: !52)
!60 = !DILocation(line: 26, column: 69, scope: !51, inlinedAt: !52)
!61 = distinct !{!61, !46, !46, !20}
!62 = !DILocation(line: 0, scope: !48, inlinedAt: !63)
!63 = distinct !DILocation(line: 26, column: 54, scope: !51, inlinedAt: !64)
!64 = distinct !DILocation(line: 17, column: 3, scope: !40)
!65 = !DILocation(line: 18, column: 3, scope: !40)
!66 = !DILocation(line: 30, column: 3, scope: !67, inlinedAt: !68)
!67 = distinct !DISubprogram(name: "print_digest", scope: !49, file: !49, line: 28, type: !10, scopeLine: 28, flags: DIFlagPrototyped | DIFlagAllCallsDescribed, spFlags: DISPFlagLocalToUnit | DISPFlagDefinition | DISPFlagOptimized, unit: !0)
!68 = distinct !DILocation(line: 19, column: 3, scope: !40)
!69 = !DILocation(line: 30, column: 53, scope: !67, inlinedAt: !68)
!70 = !{!24, !24, i64 0}
!71 = !DILocation(line: 30, column: 51, scope: !67, inlinedAt: !68)
!72 = !DILocation(line: 30, column: 81, scope: !67, inlinedAt: !68)
!73 = !DILocation(line: 30, column: 34, scope: !67, inlinedAt: !68)
!74 = !DILocation(line: 30, column: 24, scope: !67, inlinedAt: !68)
!75 = distinct !{!75, !66, !76, !20}
!76 = !DILocation(line: 30, column: 83, scope: !67, inlinedAt: !68)
!77 = !DILocation(line: 31, column: 3, scope: !67, inlinedAt: !68)
!78 = !DILocation(line: 20, column: 1, scope: !40)
!79 = !DILocation(line: 18, column: 18, scope: !48, inlinedAt: !63)
!80 = !DILocation(line: 18, column: 9, scope: !48, inlinedAt: !63)
!81 = !DILocation(line: 19, column: 18, scope: !48, inlinedAt: !63)
!82 = !DILocation(line: 19, column: 9, scope: !48, inlinedAt: !63)
!83 = !DILocation(line: 20, column: 18, scope: !48, inlinedAt: !63)
!84 = !DILocation(line: 20, column: 9, scope: !48, inlinedAt: !63)
!85 = !DILocation(line: 26, column: 63, scope: !51, inlinedAt: !64)
!86 = !DILocation(line: 26, column: 46, scope: !51, inlinedAt: !64)
!87 = !DILocation(line: 26, column: 69, scope: !51, inlinedAt: !64)
!88 = !DILocation(line: 17, column: 3, scope: !40)
!89 = distinct !{!89, !88, !88, !20}
!90 = !DISubprogram(name: "calloc", scope: !91, file: !91, line: 556, type: !10, flags: DIFlagPrototyped, spFlags: DISPFlagOptimized)
!91 = !DIFile(filename: "libc/stdlib.h", directory: "", checksumkind: CSK_MD5, checksum: "4b47dc81a92f1fe77a152c0aac236718")
!92 = !DISubprogram(name: "printf", scope: !93, file: !93, line: 356, type: !10, flags: DIFlagPrototyped, spFlags: DISPFlagOptimized)
!93 = !DIFile(filename: "libc/stdio.h", directory: "", checksumkind: CSK_MD5, checksum: "b5a90985555f47bfb88eff5a8f0f5b72")
