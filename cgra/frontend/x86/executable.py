"""What makes a linked file a program: its `main`, and the libraries that it needs."""

from cgra.arch.errors import InputError
from cgra.frontend.x86.decode import Decoder
from cgra.frontend.x86.image import Image, reading

_START_INSTRUCTIONS = 32


def check_program(image: Image) -> None:
    """Refuse a file that is not a dynamically linked program."""
    with reading(image.path, "the ELF file"):
        has_loader = any(True for _ in image.elf.iter_segments("PT_INTERP"))
    if has_loader:
        return
    if image.is_object or needed_libraries(image) or not image.is_code(image.elf["e_entry"]):
        kind = "an object file" if image.is_object else "a library"
        raise InputError(
            f"{image.path}: it is {kind}, not a program; "
            "give --function, or --address for a stripped file"
        )
    raise InputError(
        f"{image.path}: it is linked statically, so its C library makes system calls of its own; "
        "link it dynamically (without -static), or give --function"
    )


def needed_libraries(image: Image) -> list[str]:
    with reading(image.path, "the dynamic section"):
        segments = image.elf.iter_segments("PT_DYNAMIC")
        return [tag.needed for segment in segments for tag in segment.iter_tags("DT_NEEDED")]


def find_main(decoder: Decoder) -> int:
    """The address that the entry point passes to `__libc_start_main`."""
    image = decoder.image
    named = {x.address for x in image.symbols if x.name == "main" and x.is_global}
    address, found = image.elf["e_entry"], next(iter(named), None)
    for _ in range(0 if named else _START_INSTRUCTIONS):
        instruction = decoder.at(address)
        if instruction.mnemonic == "CALL":
            break
        if instruction.operands[:1] in (("RDI",), ("EDI",)):
            source = instruction.ops[0].inputs[0]
            is_slot = source.space == "ram" and source.offset in image.pointers
            found = image.pointers[source.offset].address if is_slot else source.offset
        address = instruction.end
    if found is None or not image.is_code(found) or "__libc_start_main" not in image.outside:
        raise InputError(
            f"{image.path}: its entry point passes no `main` to the C library; "
            "give --function, or --address for a stripped file"
        )
    return found
