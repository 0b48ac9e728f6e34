"""Export to ONNX. Only `api` can be imported without the `onnx` extra."""
