"""ONNX models as C. Only `source` can be imported without the extra `onnx`."""
