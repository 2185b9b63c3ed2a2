"""LiteRT inference on the CPU."""

from collections.abc import Callable

import numpy as np

from models.stderr import suppress_stderr


def open_interpreter(
    content: bytes, threads: int, input_shape: tuple[int, ...] | None = None
) -> Callable[[np.ndarray], np.ndarray]:
    """Load a .tflite network, and return a function from its input tensor to its output tensor."""
    with suppress_stderr():
        from ai_edge_litert.interpreter import Interpreter

        interpreter = Interpreter(model_content=content, num_threads=threads)
        if input_shape:
            interpreter.resize_tensor_input(interpreter.get_input_details()[0]["index"], input_shape)
        interpreter.allocate_tensors()
    input_index = interpreter.get_input_details()[0]["index"]
    output_index = interpreter.get_output_details()[0]["index"]

    def run_inference(inputs: np.ndarray) -> np.ndarray:
        interpreter.set_tensor(input_index, inputs)
        interpreter.invoke()
        return np.asarray(interpreter.get_tensor(output_index))

    return run_inference
