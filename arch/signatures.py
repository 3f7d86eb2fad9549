"""What a package may say of the functions that can be called. Unknown keys are ignored."""

import math
from typing import Annotated, Literal, Self, get_args

from pydantic import BaseModel, Field, model_validator

from cgra.arch.abi import MEMORY_END

Dtype = Literal[
    "bool",
    "int8",
    "int16",
    "int32",
    "int64",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "float16",
    "float32",
    "float64",
    "complex64",
    "complex128",
]
DTYPES: tuple[str, ...] = get_args(Dtype)
TENSOR_DTYPES = tuple(name for name in DTYPES if not name.startswith("complex"))
# It takes a model's weights, its inputs and its outputs.
MODEL_FUNCTION = "infer"

_Count = Annotated[int, Field(ge=0, lt=1 << 63)]
_Sizes = Annotated[list[_Count], Field(min_length=1, max_length=3)]


class Value(BaseModel):
    """A parameter or a result. Debug information gives its `name` and its `c_type`."""

    pointer: bool
    dtype: Dtype | None  # a pointer's is that of its elements, or None if unknown or mixed
    name: str = ""
    c_type: str = ""
    element_bytes: _Count = 0  # the size of what it points to
    holds_pointers: bool = False  # so that no array could stand for that
    space: Literal["global", "local", "value", "number"] | None = None  # in OpenCL
    lanes: _Count | None = None  # of a vector that is passed by value
    image: str = ""  # the parameter whose size or format this is; a caller does not give it

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if not self.pointer and (self.dtype is None or self.dtype.startswith("complex")):
            raise ValueError("a number needs a real dtype")
        needed = {"local": {"element_bytes"}, "value": {"element_bytes", "lanes"}}
        if missing := needed.get(self.space or "", set()) - self.model_fields_set:
            raise ValueError(f"it lacks {min(missing)}")
        return self


class Scratch(BaseModel):
    name: str
    size: _Count | str  # in bytes, or the parameter that gives them
    per: Literal["item", "group"]


class Launch(BaseModel):
    """What an OpenCL kernel was compiled for."""

    required_local_size: _Sizes | None
    sizes: dict[Literal["global_size", "local_size", "global_offset"], _Sizes] | None
    constants: dict[str, int]
    rank: int = Field(ge=0, le=3)
    scratch: list[Scratch]


class Tensor(BaseModel):
    name: str
    dtype: Dtype
    shape: list[_Count] = Field(max_length=64)

    @model_validator(mode="after")
    def _fits_memory(self) -> Self:
        if math.prod(filter(None, self.shape)) >= MEMORY_END:
            raise ValueError("no memory holds a tensor of this shape")
        return self


class Model(BaseModel):
    """What an ONNX model was compiled for."""

    inputs: list[Tensor]
    outputs: list[Tensor]
    faults: list[str]  # what its function means by returning 1, 2 and so on


class Signature(BaseModel):
    name: str  # in the source
    unsupported: str = ""  # why it cannot be called, in place of the other keys
    result: Value | None = None
    parameters: list[Value] = []
    launch: Launch = Launch(required_local_size=None, sizes=None, constants={}, rank=0, scratch=[])
    model: Model | None = None

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if not self.unsupported and not {"result", "parameters"} <= self.model_fields_set:
            raise ValueError("it lacks its result or its parameters")
        numbers = [parameter for parameter in self.parameters if not parameter.pointer]
        integers = {number.name for number in numbers if "int" in str(number.dtype)}
        sized_by = (room.size for room in self.launch.scratch if isinstance(room.size, str))
        if unknown := {*self.launch.constants, *sized_by} - integers:
            raise ValueError(f"its launch names {min(unknown)!r}, which is no integer parameter")
        return self
