"""Runs on aarch64: calls Arm Compute Library 24.11 for each request pickled to stdin, and pickles the answer to stdout.

These operators have no C interface, so C++ objects are built in raw memory through their mangled names. Layouts follow
that release's headers. A quantised tensor is a tuple of values, scale and zero point.
"""

import ctypes
import pickle
import struct
import sys

import numpy as np

LIBRARY = ctypes.CDLL("libarm_compute.so.43")
DATA_TYPES = {"uint8": 4, "int8": 5, "uint16": 10, "int32": 12, "float32": 17}  # as in enum DataType
OBJECT_BYTES = 2**16  # more than any of these classes takes
_allocations = []  # C++ holds pointers into them


class _String(ctypes.Structure):
    _fields_ = (("text", ctypes.c_char_p), ("rest", ctypes.c_size_t * 3))


def _memory(content):
    """A pointer to a copy of some bytes, or to that many zeros."""
    _allocations.append(ctypes.create_string_buffer(content))
    return ctypes.c_void_p(ctypes.addressof(_allocations[-1]))


def _call(name, *arguments, scope="_ZN11arm_compute"):
    function = LIBRARY[scope + name]
    function.restype = ctypes.c_void_p
    return ctypes.c_void_p(function(*arguments))


def _new(constructor, *arguments):
    instance = _memory(OBJECT_BYTES)
    _call(constructor, instance, *arguments)
    return instance


def _vector_of_one(code, value):
    begin = _memory(struct.pack(code, value)).value
    return struct.pack("3Q", begin, begin + 4, begin + 4)


class _Tensor:
    def __init__(self, given):
        self._values, *self._affine = given if isinstance(given, tuple) else (given,)
        sides = [*self._values.shape[::-1], *[1] * (6 - self._values.ndim)]
        rank = max((axis + 1 for axis, side in enumerate(sides) if side != 1), default=1)
        info = _new(
            "10TensorInfoC1ERKNS_11TensorShapeEmNS_8DataTypeE",
            _memory(struct.pack("7Q", *sides, rank)),
            ctypes.c_size_t(1),
            DATA_TYPES[self._values.dtype.name],
        )
        if self._affine:
            quantization = _vector_of_one("f", self._affine[0]) + _vector_of_one("i", self._affine[1]) + bytes(8)
            _call("10TensorInfo21set_quantization_infoERKNS_16QuantizationInfoE", info, _memory(quantization))
        self._as_parameter_ = _new("6TensorC1EPNS_15IRuntimeContextE", None)
        allocator = _call("6Tensor9allocatorEv", self)
        _call("16ITensorAllocator4initERKNS_10TensorInfoEm", allocator, info, ctypes.c_size_t(0))
        _call("15TensorAllocator8allocateEv", allocator)
        self._buffer = _call("6Tensor6bufferEv", self, scope="_ZNK11arm_compute")
        ctypes.memmove(self._buffer, self._values.tobytes(), self._values.nbytes)

    def read(self):
        values = np.frombuffer(ctypes.string_at(self._buffer, self._values.nbytes), self._values.dtype)
        values = values.reshape(self._values.shape)
        return (values, *self._affine) if self._affine else values


def version():
    function = LIBRARY["_ZN11arm_compute17build_informationB5cxx11Ev"]
    function.restype = _String
    return function().text.decode().split()[0].partition("=")[2]


def non_max_suppression(boxes, scores, max_output_size, score_threshold, nms_threshold):
    kept, layer = _Tensor(np.zeros(max_output_size, np.int32)), _new("18ICPPSimpleFunctionC1Ev")
    _call(
        "24CPPNonMaximumSuppression9configureEPKNS_7ITensorES3_PS1_jff",
        *(layer, _Tensor(boxes), _Tensor(scores), kept),
        *(max_output_size, ctypes.c_float(score_threshold), ctypes.c_float(nms_threshold)),
    )
    _call("18ICPPSimpleFunction3runEv", layer)
    return kept.read()


def bounding_box_transform(
    boxes, deltas, img_width, img_height, scale, apply_scale, weights, correct_transform_coords, bbox_xform_clip
):
    quantized = isinstance(boxes, tuple)
    result = _Tensor((np.zeros(deltas[0].shape, np.uint16), *boxes[1:]) if quantized else np.zeros_like(deltas))
    info = struct.pack(
        "3f2?5f", img_width, img_height, scale, apply_scale, correct_transform_coords, *weights, bbox_xform_clip
    )
    layer = _new("25INESimpleFunctionNoBorderC1EPNS_15IRuntimeContextE", None)
    _call(
        "22NEBoundingBoxTransform9configureEPKNS_7ITensorEPS1_S3_RKNS_24BoundingBoxTransformInfoE",
        *(layer, _Tensor(boxes), result, _Tensor(deltas), _memory(info)),
    )
    _call("25INESimpleFunctionNoBorder3runEv", layer)
    return result.read()


def detection_postprocess(box_encodings, class_scores, anchors, **options):
    fields = (
        *("max_detections", "max_classes_per_detection", "nms_score_threshold", "nms_iou_threshold", "num_classes"),
        *("y_scale", "x_scale", "h_scale", "w_scale", "use_regular_nms", "detections_per_class"),
    )
    dequantize_scores = True
    info = struct.pack("2I2fI4f?I?3x", *(options[field] for field in fields), dequantize_scores)
    rows = options["max_detections"] * options["max_classes_per_detection"]
    outputs = [_Tensor(np.zeros(shape, np.float32)) for shape in ((1, rows, 4), (1, rows), (1, rows), (1,))]
    no_memory_manager = _memory(16)
    layer = _new("28CPPDetectionPostProcessLayerC1ESt10shared_ptrINS_14IMemoryManagerEE", no_memory_manager)
    _call(
        "28CPPDetectionPostProcessLayer9configureEPKNS_7ITensorES3_S3_PS1_S4_S4_S4_NS_29DetectionPostProcessLayerInfoE",
        *(layer, _Tensor(box_encodings), _Tensor(class_scores), _Tensor(anchors), *outputs, _memory(info)),
    )
    _call("28CPPDetectionPostProcessLayer3runEv", layer)
    return [output.read() for output in outputs]


if __name__ == "__main__":
    while sys.stdin.buffer.peek(1):
        name, arguments = pickle.load(sys.stdin.buffer)
        pickle.dump(globals()[name](**arguments), sys.stdout.buffer)
        sys.stdout.buffer.flush()
