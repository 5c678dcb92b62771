"""The model file and ONNX. Private."""
