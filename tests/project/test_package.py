import json
import random
from dataclasses import replace

import pytest

from apps.fuzz_readers.formats import seal, unseal
from cgra.arch.abi import IMAGE_START, MEMORY_END
from cgra.arch.errors import InputError
from cgra.arch.loader import load_machine
from cgra.arch.package import (
    Image,
    Package,
    package_from_bytes,
    package_to_bytes,
    read_package,
    write_package,
)

NUMBER = {"pointer": False, "dtype": "int32"}
PROGRAM = Image("program", "nest0", 0, IMAGE_START, bytes(range(16)))
CONFIGURATION = Image(
    "configuration", "nest0.main", 0, IMAGE_START + 64, b"\xff\x00\x01", ((3, 0, "café.c:8"),)
)


@pytest.fixture(scope="module")
def package():
    overrides = ["pe_types.divider.where=[[0, 1], [2, 3]]"]
    return Package(
        load_machine("16pe", overrides),
        b"\x7fELF host",
        b"\x7fELF baseline",
        (PROGRAM, CONFIGURATION),
        function="kernel",
        tolerance=1e-5,
        signatures={"kernel": {"name": "kernel", "result": None, "parameters": [NUMBER]}},
        report={"loops": [{"location": "café.c:7", "ii": 1}], "config": {"similarity": 0.5}},
        source_lines={"café.c:8": "y[i] += x[i];"},
    )


def edited(package, change, version=1):
    text, blobs = unseal(package_to_bytes(package))
    manifest = json.loads(text)
    change(manifest)
    return seal(json.dumps(manifest).encode(), blobs, version)


def refusal(data):
    with pytest.raises(InputError) as caught:
        package_from_bytes(data, "app.cgra")
    assert str(caught.value).startswith("app.cgra: ")
    assert "\n" not in str(caught.value)
    return str(caught.value)


def test_a_package_survives_a_file(package, tmp_path):
    write_package(package, tmp_path / "app.cgra")
    assert read_package(tmp_path / "app.cgra") == package
    assert [path.name for path in tmp_path.iterdir()] == ["app.cgra"]


def test_equal_packages_have_equal_bytes(package):
    reordered = replace(package, report=dict(reversed(package.report.items())))
    assert package_to_bytes(reordered) == package_to_bytes(package)


def test_a_key_from_a_later_release_is_ignored(package):
    data = edited(package, lambda manifest: manifest.update(debug_lines=[1, 2]))
    assert package_from_bytes(data) == package


def test_a_machine_field_from_a_later_release_asks_for_an_upgrade(package):
    data = edited(package, lambda manifest: manifest["machine"]["pe"].update(lanes=2))
    assert "machine.pe.lanes is unknown to this release; upgrade" in refusal(data)


def test_a_newer_format_asks_for_an_upgrade(package):
    assert "version 2 is newer" in refusal(edited(package, lambda manifest: None, version=2))


def test_every_truncation_is_called_one(package):
    data = package_to_bytes(package)
    assert "empty" in refusal(b"")
    for size in range(1, len(data)):
        assert "truncated" in refusal(data[:size])


def test_every_damaged_byte_is_noticed(package):
    data = package_to_bytes(package)
    for place in range(len(data)):
        message = refusal(data[:place] + bytes([data[place] ^ 4]) + data[place + 1 :])
        assert place < 24 or "checksum does not match" in message
    assert "checksum does not match" in refusal(data + b"\n")


@pytest.mark.parametrize("data", [b"define i32 @main()", b"\x7fELF" + bytes(99), b"P"])
def test_a_foreign_file_is_not_a_package(data):
    assert "not a CGRA package" in refusal(data)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda m: m["images"][0].update(address=0x10000), "lie outside 0x7f000000 to"),
        (lambda m: m["images"][0].update(address=MEMORY_END), "lie outside"),
        (lambda m: m["images"][0].update(address=IMAGE_START + 8), "not the start of a line"),
        (lambda m: m["images"][1].update(address=IMAGE_START), "'nest0': it overlaps 'nest0.main'"),
        (lambda m: m["images"][0]["bits"].update(size=7), "whole number of instructions"),
        (lambda m: m["images"][1].update(nest=1), "no nest 1"),
        (lambda m: m["images"][1].update(kind="script"), "manifest.images[1].kind"),
        (lambda m: m["host"].update(offset=999), "runs past the file's end"),
        (lambda m: m["host"].update(size=-1), "manifest.host.size"),
        (lambda m: m["images"].extend(m["images"]), "more than the file holds"),
        (lambda m: m.pop("baseline"), "manifest.baseline: Field required"),
        (lambda m: m.update(tolerance=-1), "manifest.tolerance"),
        (lambda m: m["report"].update(loops=3), "report.loops"),
        (lambda m: m["report"]["loops"][0].update(location=3), "report.loops[0].location"),
        (lambda m: m["signatures"]["kernel"].pop("result"), "lacks its result"),
        (lambda m: m["signatures"]["kernel"]["parameters"][0].update(dtype="O"), "[0].dtype"),
        (lambda m: m["signatures"]["kernel"]["parameters"][0].update(dtype=None), "a real dtype"),
        (lambda m: m["machine"]["cluster"].update(rows=3), "machine.cluster.rows: clusters of 3"),
        (lambda m: m["machine"]["pe"].update(registers="16"), "machine.pe.registers"),
    ],
)
def test_contents_are_checked_behind_a_good_checksum(package, change, message):
    assert message in refusal(edited(package, change))


@pytest.mark.parametrize("manifest", [b"", b"[]", b"\xff\xfe", b"[" * 100_000, b'{"report": NaN}'])
def test_a_manifest_must_be_a_json_object(manifest):
    assert "invalid package: manifest" in refusal(seal(manifest, b""))


def test_a_garbled_manifest_is_read_or_refused(package):
    text, blobs = unseal(package_to_bytes(package))
    rng, refused = random.Random(0), 0
    for _ in range(1000):
        manifest = bytearray(text)
        manifest[rng.randrange(len(manifest))] = rng.choice(b'019-"[]{},:ex')
        try:
            package_from_bytes(seal(bytes(manifest), blobs))
        except InputError:
            refused += 1
    assert 500 < refused < 1000


def test_unusable_paths_are_named(package, tmp_path):
    with pytest.raises(InputError, match=r"absent\.cgra: cannot read: No such file"):
        read_package(tmp_path / "absent.cgra")
    with pytest.raises(InputError, match="cannot write: there is no folder"):
        write_package(package, tmp_path / "absent" / "app.cgra")
