"""Named tuples of arrays that compiled code passes as one pointer.

numba would pass every field of every array as an argument of its own, some hundreds in a call,
which is slow to compile.
"""

import hashlib
from typing import Any, TypeVar

from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    lower_getattr_generic,
    models,
    register_model,
    typeof_impl,
    unbox,
)

Tuple = TypeVar("Tuple", bound=type)


class _Reference(types.Type):  # type: ignore[misc]
    def __init__(self, fields: dict[str, Any]) -> None:
        self.fields = fields
        self.contents = types.Tuple(tuple(fields.values()))
        super().__init__(f"reference({', '.join(f'{n}: {kind}' for n, kind in fields.items())})")

    @property
    def mangling_args(self) -> tuple[str, tuple[()]]:
        """In place of the name, which would make every symbol thousands of bytes long."""
        return f"reference_{hashlib.sha256(self.name.encode()).hexdigest()[:16]}", ()


def by_reference(named_tuple: Tuple) -> Tuple:
    """Compiled code can read its fields by name and pass it on, but not keep or return it."""
    typeof_impl.register(named_tuple)(_type_of)
    return named_tuple


def _type_of(value: Any, context: Any) -> _Reference:
    return _Reference(
        {name: typeof_impl(field, context) for name, field in value._asdict().items()}
    )


@register_model(_Reference)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _Reference) -> None:
        super().__init__(manager, kind, manager.lookup(kind.contents).get_value_type().as_pointer())


@unbox(_Reference)  # type: ignore[untyped-decorator]
def _unbox(kind: _Reference, value: Any, context: Any) -> Any:
    """The fields lie in the frame of the entry's wrapper, which numba never inlines it into."""
    contents = context.unbox(kind.contents, value)
    pointer = cgutils.alloca_once_value(context.builder, contents.value)
    return NativeValue(pointer, contents.is_error, contents.cleanup)


@infer_getattr
class _Fields(AttributeTemplate):  # type: ignore[misc]
    key = _Reference

    def generic_resolve(self, kind: _Reference, name: str) -> Any:
        return kind.fields.get(name)


@lower_getattr_generic(_Reference)  # type: ignore[untyped-decorator]
def _field(context: Any, builder: Any, kind: _Reference, pointer: Any, name: str) -> Any:
    return _load(builder, cgutils.gep_inbounds(builder, pointer, 0, list(kind.fields).index(name)))


def _load(builder: Any, pointer: Any) -> Any:
    """Word by word: LLVM forgets that a load is invariant when it splits one."""
    kind = pointer.type.pointee
    if not hasattr(kind, "elements"):
        word = builder.load(pointer)
        word.set_metadata("invariant.load", builder.module.add_metadata([]))
        return word
    whole = kind(None)
    for index in range(len(kind.elements)):
        part = _load(builder, cgutils.gep_inbounds(builder, pointer, 0, index))
        whole = builder.insert_value(whole, part, index)
    return whole
