"""The few functions that a translation needs beside the file's own, as IR."""

from collections.abc import Collection

from cgra.frontend.x86.signatures import BOOL, INT, LONG, POINTER, Signature

COPY = Signature("llvm.memcpy.p0.p0.i64", None, (POINTER, POINTER, LONG, BOOL), (None,) * 4)
STOP = Signature("translation.stop", None, (POINTER,), (None,))
# What a function adds to its stack at run time lies on a second one, which is all one object:
# machine code compares such addresses, and steps from one array to the next.
ENTER_STACK = Signature("stack.enter", POINTER, (), ())
RESERVE_STACK = Signature("stack.reserve", None, (POINTER,), (None,))
LEAVE_STACK = Signature("stack.leave", None, (POINTER,), (None,))
_STACK_BYTES = 64 << 20
_SPARE_BYTES = 2048  # below the stack pointer, for pushed arguments and the red zone
_FULL = f"the local arrays of variable length need more than {_STACK_BYTES >> 20} MiB"

_STOP = f"""@translation.line = private constant [4 x i8] c"%s\\0A\\00"
define internal void @{STOP.name}(ptr %message) cold noinline noreturn {{
  call i32 @fflush(ptr null)
  call i32 (i32, ptr, ...) @dprintf(i32 2, ptr @translation.line, ptr %message)
  call void @abort()
  unreachable
}}"""
_STACK = f"""@stack.bottom = internal thread_local global ptr null
@stack.top = internal thread_local global ptr null
@stack.full = private constant [{len(_FULL) + 1} x i8] c"{_FULL}\\00"
define internal ptr @{ENTER_STACK.name}() {{
entry:
  %old = load ptr, ptr @stack.top
  %is.first = icmp eq ptr %old, null
  br i1 %is.first, label %allocate, label %done
allocate:
  %block = call ptr @malloc(i64 {_STACK_BYTES})
  store ptr %block, ptr @stack.bottom
  %end = getelementptr i8, ptr %block, i64 {_STACK_BYTES - _SPARE_BYTES}
  br label %done
done:
  %top = phi ptr [ %old, %entry ], [ %end, %allocate ]
  %start = getelementptr i8, ptr %top, i64 -8
  ret ptr %start
}}
define internal void @{RESERVE_STACK.name}(ptr %pointer) {{
  %bottom = load ptr, ptr @stack.bottom
  %low = ptrtoint ptr %bottom to i64
  %number = ptrtoint ptr %pointer to i64
  %odd = and i64 %number, 15
  %step = sub i64 -{_SPARE_BYTES}, %odd
  %high = add i64 %number, %step
  %room = sub i64 %high, %low
  %fits = icmp ult i64 %room, {_STACK_BYTES}
  br i1 %fits, label %done, label %stop
stop:
  call void @{STOP.name}(ptr @stack.full)
  unreachable
done:
  %top = getelementptr i8, ptr %pointer, i64 %step
  store ptr %top, ptr @stack.top
  ret void
}}
define internal void @{LEAVE_STACK.name}(ptr %start) {{
  %top = getelementptr i8, ptr %start, i64 8
  store ptr %top, ptr @stack.top
  ret void
}}"""
OWN = frozenset(x.name for x in (STOP, ENTER_STACK, RESERVE_STACK, LEAVE_STACK))


def support(called: Collection[str]) -> tuple[list[str], list[Signature]]:
    """The definitions that these calls need, and what those call of the C library."""
    if OWN.isdisjoint(called):
        return [], []
    library = [
        Signature("fflush", INT, (POINTER,), (None,)),
        Signature("dprintf", INT, (INT, POINTER), (None, None), is_variadic=True),
        Signature("abort", None, (), ()),
    ]
    if ENTER_STACK.name not in called:
        return [_STOP], library
    return [_STOP, _STACK], [*library, Signature("malloc", POINTER, (LONG,), (None,))]
