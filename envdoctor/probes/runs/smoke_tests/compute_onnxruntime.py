import numpy
import onnxruntime

# An ONNX model (IR 7, opset 13) of one node, y = MatMul(x, x), for 2x2 floats.
MODEL = (
    b'\x08\x07:@\n\x11\n\x01x\n\x01x\x12\x01y"\x06MatMul\x12\x01g'
    b"Z\x13\n\x01x\x12\x0e\n\x0c\x08\x01\x12\x08\n\x02\x08\x02\n\x02\x08\x02"
    b"b\x13\n\x01y\x12\x0e\n\x0c\x08\x01\x12\x08\n\x02\x08\x02\n\x02\x08\x02B\x02\x10\r"
)

getattr(onnxruntime, "preload_dlls", tuple)()
session = onnxruntime.InferenceSession(MODEL, providers=["CUDAExecutionProvider"])
if "CUDAExecutionProvider" not in session.get_providers():
    raise RuntimeError("ONNX Runtime fell back to the CPU")
total = (session.run(None, {"x": numpy.ones((2, 2), "float32")})[0] + 1).sum()
