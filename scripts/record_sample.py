"""Make the recording that `boxcull demo` decodes: record_sample.py MODEL.tflite LABELS.txt PHOTO CREDIT"""

import io
import sys
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from PIL import Image

RECORDING = Path(__file__).parents[1] / "src" / "boxcull" / "data" / "sample.npz"


def record(model, labels, photo_file, credit):
    photo = Image.open(photo_file).convert("RGB")
    interpreter = Interpreter(model, experimental_preserve_all_tensors=True)
    interpreter.allocate_tensors()
    pixels = np.asarray(photo.resize((300, 300), Image.Resampling.BILINEAR))[None]
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], pixels)
    interpreter.invoke()

    arrays = {}
    tensors = {tensor["name"]: tensor for tensor in interpreter.get_tensor_details()}
    for name, tensor in (("deltas", tensors["Squeeze"]), ("scores", tensors["convert_scores"])):
        arrays[name], arrays[f"{name}_affine"] = interpreter.get_tensor(tensor["index"]), tensor["quantization"]
    jpeg = io.BytesIO()
    photo.save(jpeg, "JPEG", quality=85)
    names = Path(labels).read_text().splitlines()
    np.savez_compressed(
        RECORDING, **arrays, photo=np.frombuffer(jpeg.getvalue(), np.uint8), class_names=names, credit=credit
    )


if __name__ == "__main__":
    record(*sys.argv[1:])
