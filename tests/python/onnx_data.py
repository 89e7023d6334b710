"""Compares `opmatch import` with the onnx package's data: onnx_data.py JOB OPMATCH FOLDER."""

import json
import re
import subprocess
import sys
from pathlib import Path

import onnx
from onnx import helper, numpy_helper

JOB, OPMATCH, DATA = sys.argv[1], sys.argv[2], Path(sys.argv[3])
FIRST_SLOPE = 1000


def imported(model):
    done = subprocess.run(
        [OPMATCH, "import", "-"], input=model.SerializeToString(), capture_output=True
    )
    assert done.returncode in (0, 2), done
    return done.stdout.decode(), done.stderr.decode()


def count_agreeing(model, shapes):
    """Feeds each value to an activation with a slope of its own, whose case shows its shape."""
    graph = model.graph
    del graph.value_info[:], graph.output[:]
    graph.input.append(helper.make_tensor_value_info("!", onnx.TensorProto.FLOAT, []))
    for slope, name in enumerate(shapes, FIRST_SLOPE):
        graph.node.extend(
            [
                helper.make_node("Add", ["!", name], [name + "!"]),
                helper.make_node("LeakyRelu", [name + "!"], [name + "!!"], alpha=float(slope)),
            ]
        )
    found = re.findall(r"x=(\S+) fn=leaky_relu slope=(\d{4,})", imported(model)[0])
    wanted = ["x".join(map(str, shape)) or "1" for shape in shapes.values()]
    for shape, slope in found:
        assert shape == wanted[int(slope) - FIRST_SLOPE], (graph.name, shape, wanted)
    return len(found)


def networks():
    paths = list(DATA.glob("light/*.onnx"))
    assert paths
    for path in paths:
        model = onnx.load(path)
        graph = onnx.shape_inference.infer_shapes(model, data_prop=True).graph
        types = {value.name: value.type.tensor_type for value in [*graph.value_info, *graph.output]}
        shapes = {
            name: [size.dim_value for size in kind.shape.dim]
            for name, kind in types.items()
            if kind.HasField("shape")
        }
        assert count_agreeing(model, shapes) == len(shapes), path


def examples():
    """Each model on plain tensors, with its inputs and outputs. Small settings become constants."""
    for path in sorted([*DATA.glob("node/*/model.onnx"), *DATA.glob("pytorch-*/*/model.onnx")]):
        model = onnx.load(path)
        graph = model.graph
        if not all(value.type.HasField("tensor_type") for value in [*graph.input, *graph.output]):
            continue
        inputs, outputs = (
            [numpy_helper.to_array(onnx.load_tensor(file)) for file in sorted(files)]
            for files in (path.parent.glob(f"*_0/{side}_?.pb") for side in ("input", "output"))
        )
        takes_reals = graph.node[0].op_type in ("Range", "Resize", "Upsample")
        for value, array in zip(graph.input, inputs):
            if array.size <= 32 and (array.dtype.kind == "i" or takes_reals):
                graph.initializer.append(numpy_helper.from_array(array, value.name))
        weights = {weight.name: weight for weight in graph.initializer}
        inputs += [
            numpy_helper.to_array(weights[v.name])
            for v in graph.input[len(inputs) :]
            if v.name in weights
        ]
        yield path.parent.name, model, inputs, outputs


def nodes():
    agreeing = 0
    for _, model, _, outputs in examples():
        shapes = {value.name: array.shape for value, array in zip(model.graph.output, outputs)}
        agreeing += count_agreeing(model, shapes)
    print("# outputs whose shapes are inferred, all rightly:", agreeing)
    assert agreeing >= 1846


def save(name, case, tensors):
    header, data = {"__metadata__": {"case": case}}, b""
    for key, array in tensors.items():
        ends = [len(data), len(data) + array.nbytes]
        header[key] = {"dtype": "F32", "shape": array.shape, "data_offsets": ends}
        data += array.tobytes()
    text = json.dumps(header).encode()
    Path(name + ".safetensors").write_bytes(len(text).to_bytes(8, "little") + text + data)


def record():
    """Writes a recording of each lone op that is imported unchanged, with ONNX's own output."""
    tensors = {
        "Conv": "x w bias y",
        "ConvTranspose": "dy w dx",
        "MaxPool": "x y",
        "AveragePool": "x y",
        "GlobalAveragePool": "x y",
        "LeakyRelu": "x y",
        "Gelu": "x y",
        "LayerNormalization": "x scale shift y",
        "BatchNormalization": "x scale shift running_mean running_var y",
    }
    rounded = "test_averagepool_2d_ceil_last_window_starts_on_pad"  # its output has four digits
    saved = 0
    for name, model, inputs, outputs in examples():
        op = model.graph.node[0].op_type
        if len(model.graph.node) > 1 or op not in tensors or name == rounded:
            continue
        case, remarks = imported(model)
        if case and "changed" not in remarks and inputs[0].dtype == "float32":
            *names, output = tensors[op].split()
            save(name, case.strip(), {**dict(zip(names, inputs)), "out." + output: outputs[0]})
            saved += 1
    print("# recordings:", saved)
    assert saved >= 123


{"networks": networks, "nodes": nodes, "record": record}[JOB]()
