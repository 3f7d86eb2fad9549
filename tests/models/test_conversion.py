"""From a model to C: what the C computes, and what is refused."""

import numpy as np
import onnx
import pytest
from models.support import assert_agrees, program_for, random, run_natively, saved
from onnx import helper

from apps.models import networks
from apps.models.networks import Builder
from cgra import InputError
from cgra.frontend.onnx.files import read_model
from cgra.frontend.onnx.front import model_program


def check(model, inputs, folder, tolerance=1e-5):
    program = program_for(model, inputs)
    assert_agrees(run_natively(program, inputs, folder), model, inputs, tolerance)
    return program


@pytest.mark.parametrize(
    ("model", "name", "shape"),
    [
        (lambda: networks.resnet(blocks=1), "image", (2, 3, 32, 32)),
        (lambda: networks.mobilenet(side=64), "image", (1, 3, 64, 64)),
        (lambda: networks.transformer(width=32), "x", (2, 5, 32)),
    ],
)
def test_the_c_of_a_network_agrees_with_onnx_runtime(model, name, shape, tmp_path):
    check(model(), {name: random(*shape)}, tmp_path)


WINDOWS = [
    {"pads": [1, 0, 2, 1]},
    {"pads": [1, 1, 1, 1], "strides": [2, 3]},
    {"pads": [2, 1, 2, 1], "dilations": [2, 1]},
    {"auto_pad": "SAME_UPPER", "strides": [2, 1]},
    {"auto_pad": "SAME_LOWER", "strides": [2, 1]},
    {"auto_pad": "VALID", "strides": [3, 3]},
]


def test_rewritten_convolutions_and_averages_keep_their_results(tmp_path):
    net = Builder(opset=19)
    x, outputs = net.input("x", [2, 8, 10, 9]), []
    for window in WINDOWS:
        outputs.append(net.node("Conv", x, net.weight(6, 4, 3, 4), group=2, **window))
        for counts, rounds in (0, 0), (1, 0), (0, 1), (1, 1):
            more = {"count_include_pad": counts, "ceil_mode": rounds * ("pads" in window)}
            outputs.append(net.node("AveragePool", x, kernel_shape=[3, 4], **window, **more))
    program = check(net.model(*outputs), {"x": random(2, 8, 10, 9)}, tmp_path)
    assert [layer["operator"] for layer in program.layers[:2]] == ["Pad", "Conv"]


def test_joining_and_splitting_take_any_axis_and_empty_parts(tmp_path):
    net = Builder()
    x, past = net.input("x", [2, 3, 6]), net.input("past", [2, "past", 6])
    outputs = [net.node("Concat", x, net.weight(2, 3, 1), x, axis=-1)]
    outputs.append(net.node("Concat", past, x, axis=1))
    net.nodes.append(helper.make_node("Split", [x, net.constant([1, 0, 5])], list("abc"), axis=2))
    check(net.model(*outputs, *"abc"), {"x": random(2, 3, 6), "past": random(2, 0, 6)}, tmp_path)


def test_an_output_may_be_an_input_a_constant_or_another_output(tmp_path):
    net = Builder()
    x = net.input("x", [2, 3])
    y = net.node("Relu", x)
    others = net.node("Flatten", y, axis=0), net.node("Identity", x), net.node("Shape", y)
    check(net.model(y, *others, net.node("Neg", y)), {"x": random(2, 3)}, tmp_path)


def test_what_the_converter_alone_gets_wrong_is_right(tmp_path):
    net = Builder()
    x, ones = net.input("x", [1, 2, 8, 8]), net.constant([1, 1], "float16")
    scales = net.constant([1, 1, 0.6, 0.6], "float32")
    corners = {"mode": "linear", "coordinate_transformation_mode": "align_corners"}
    large = net.node("Mul", x, net.constant(300, "float32"))
    half = net.node("Cast", large, to=onnx.TensorProto.FLOAT16)
    normalised = net.node("InstanceNormalization", half, ones, ones)
    model = net.model(net.node("Resize", x, "", scales, **corners), normalised)
    check(model, {"x": random(1, 2, 8, 8)}, tmp_path, tolerance=3e-3)


def test_quantised_weights_may_have_a_zero_point_for_each_column(tmp_path):
    net = Builder()
    x, b = net.input("x", [2, 3, 5], "uint8"), net.constant(50 * abs(random(5, 4)), "uint8")
    zeros = [net.constant(zero, "uint8") for zero in ([3, 3, 3, 3], [0, 255, 7, 128])]
    outputs = [net.node("MatMulInteger", x, b, net.constant(9, "uint8"), zero) for zero in zeros]
    check(net.model(*outputs), {"x": np.arange(30, dtype=np.uint8).reshape(2, 3, 5) * 8}, tmp_path)


def test_a_branch_on_a_size_is_taken_when_compiling(tmp_path):
    def arm(operator):
        result = helper.make_empty_tensor_value_info("z")
        return helper.make_graph([helper.make_node(operator, ["x"], ["z"])], operator, [], [result])

    net = Builder()
    is_long = net.node("Greater", net.node("Size", net.input("x", ["n"])), net.constant(4))
    model = net.model(net.node("If", is_long, then_branch=arm("Abs"), else_branch=arm("Neg")))
    assert [layer["operator"] for layer in program_for(model, {"x": random(3)}).layers] == ["Neg"]
    check(model, {"x": random(5)}, tmp_path)


def test_equal_layers_share_a_function_and_weights_stay_out_of_the_text():
    program = program_for(networks.transformer(), {"x": random(1, 8, 256)})
    functions = {layer["name"]: layer["function"] for layer in program.layers}
    assert functions["query"] == functions["key"] == functions["project"] != functions["widen"]
    assert not {layer["operator"] for layer in program.layers} & {"Shape", "Reshape", "Gather"}
    assert len(program.weights) > 3_000_000 and len(program.text) < 30_000


def test_names_stay_text(tmp_path):
    net = Builder()
    x = net.input('*/ "x" \\', [40])
    names = ["a */ #error\n#error", "ends in \\", "??/", "int", "é中", "unnamed"]
    outputs = [net.node("Add", x, net.weight(40), name=name) for name in names]
    program = check(net.model(*outputs), {x: random(40)}, tmp_path)
    assert [layer["name"] for layer in program.layers] == names


def one_layer(operator, *constants, opset=17, axes=(4, 4), dtype="float32", **attributes):
    net = Builder(opset)
    x = net.input("x", list(axes), dtype)
    return net.model(net.node(operator, x, *map(net.constant, constants), name="it", **attributes))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (one_layer("Frobnicate"), r"layer 'it' \(Frobnicate\): the operator is not supp.*extract_"),
        (one_layer("Relu", domain="my.own"), r"\(my.own.Relu\): the operator is not supported"),
        (one_layer("GlobalLpPool", axes=(1, 1, 4)), "the operator is not supported"),
        (one_layer("NonZero"), r"'it' \(NonZero\): the size of its result depends on the data"),
        (one_layer("Slice", [3], [0], [0], [-1]), "cannot convert it: .*positive steps; export"),
        (one_layer("Reshape", [5, 5]), r"layer 'it' \(Reshape\): it "),
        (one_layer("Gather", [4]), "an index is outside -4 to 3"),
        (one_layer("MaxPool", axes=(1, 1, 2), kernel_shape=[5]), "too small|invalid"),
        (one_layer("Relu", alpha=1.0), r"invalid for float32\[4, 4\]: .*alpha"),
        (one_layer("Gelu", opset=20, approximate="*/ x"), "attribute 'approximate' holds text"),
        (one_layer("Identity", dtype="object"), "'x' has the type string"),
        (one_layer("Relu", axes=(1 << 20, 1 << 20)), "passes the limit of 960 MiB"),
        (one_layer("Relu", axes=("batch", 4)), r"\[batch, 4\]; give --size batch=N, or"),
        (one_layer("Relu", axes=(None, 4)), r"\[\?, 4\]; give --size x=N,4, or"),
    ],
)
def test_a_refusal_names_the_cause(model, message):
    with pytest.raises(InputError, match=message):
        model_program(model, (), {})


@pytest.mark.skipif(onnx.defs.onnx_opset_version() < 28, reason="the attribute is from opset 28")
def test_an_attribute_that_is_newer_than_the_converter_is_not_ignored():
    def model(mode):
        return one_layer("SpaceToDepth", opset=28, axes=(1, 2, 4, 4), blocksize=2, mode=mode)

    assert model_program(model("DCR"), (), {}).layers
    with pytest.raises(InputError, match="export the model for opset 26"):
        model_program(model("CRD"), (), {})


@pytest.mark.parametrize("sizes", [["n=2"], [" n = 2 "], ["x=2,4"], ["x=2X4"], ["x=(2, 4)"]])
def test_sizes_may_be_spelt_in_several_ways(sizes):
    program = model_program(one_layer("Relu", axes=("n", 4)), sizes, {})
    assert program.interface["outputs"] == [{"name": "it", "dtype": "float32", "shape": [2, 4]}]


@pytest.mark.parametrize(
    ("sizes", "message"),
    [
        (["m=2"], "no size or input is named 'm'; there are 'n', 'x'"),
        (["n=-1"], "write it as batch=1"),
        (["2"], "write it as batch=1"),
        (["n=2,4"], "'n' is one number"),
        (["x=2,5"], r"must have the shape \[n, 4\], not \[2, 5\]"),
        (["n=3", "x=2,4"], "where 'n' is 3"),
    ],
)
def test_a_wrong_size_is_refused(sizes, message):
    with pytest.raises(InputError, match=message):
        model_program(one_layer("Relu", axes=("n", 4)), sizes, {})


def test_external_data_gives_the_same_program(tmp_path):
    expected = model_program(networks.convnet(8, (16,)), ["batch=1"], {})
    how = {"save_as_external_data": True, "location": "net.data", "size_threshold": 0}
    path = saved(networks.convnet(8, (16,)), tmp_path, **how)
    assert model_program(read_model(path), ["batch=1"], {}) == expected
    data = tmp_path / "net.data"
    data.write_bytes(data.read_bytes()[:-100])
    with pytest.raises(InputError, match=r"external data|is damaged"):
        model_program(read_model(path), ["batch=1"], {})
    data.unlink()
    with pytest.raises(InputError, match=r"net.onnx: cannot read its external data: .*net.data"):
        read_model(path)


def test_linked_external_data_is_refused_with_the_way_out(tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshot"
    blobs.mkdir(), snapshot.mkdir()
    saved(networks.convnet(8, (16,)), blobs, save_as_external_data=True, location="net.data")
    for number, name in enumerate(["net.onnx", "net.data"]):
        (snapshot / name).symlink_to((blobs / name).rename(blobs / str(number)))
    with pytest.raises(InputError, match="cp -L"):
        read_model(snapshot / "net.onnx")


def test_external_data_cannot_name_a_file_elsewhere(tmp_path):
    (tmp_path / "inner").mkdir()
    path = saved(networks.convnet(8, (16,)), tmp_path, save_as_external_data=True, location="data")
    model = onnx.load(path, load_external_data=False)
    for entry in (entry for weight in model.graph.initializer for entry in weight.external_data):
        entry.value = "../data" if entry.key == "location" else entry.value
    (tmp_path / "inner/net.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(InputError, match="cannot read its external data"):
        read_model(tmp_path / "inner/net.onnx")


@pytest.mark.parametrize("content", [b"", b"int main() {}", b"version https://git-lfs.github"])
def test_another_kind_of_file_is_refused(content, tmp_path):
    (tmp_path / "net.onnx").write_bytes(content)
    with pytest.raises(InputError, match=r"net.onnx: (not a whole ONNX model|only a pointer)"):
        read_model(tmp_path / "net.onnx")


def test_a_damaged_model_converts_or_is_refused(tmp_path):
    whole, generator = networks.convnet(4, (1,)).SerializeToString(), np.random.default_rng(0)
    refused = 0
    for _ in range(300):
        content = bytearray(whole)
        content[generator.integers(len(whole))] = generator.choice([0, 1, 2, 7, 0x7F, 0xFF])
        (tmp_path / "net.onnx").write_bytes(content)
        try:
            model_program(read_model(tmp_path / "net.onnx"), ["batch=1"], {})
        except InputError:
            refused += 1
    assert 50 < refused < 300
