"""ONNX Runtime as a peer for inference, on the network as PyTorch exports it."""

import io
import warnings

import numpy as np
import onnxruntime
import torch
from engines import SINGLE_IMAGES, Engine, Turns, at_best_batch_size
from networks import Network
from torch_engine import torch_twin


class Peer(Engine):
    training = None  # type: ignore[assignment]

    def __init__(self, name: str, network: Network, x: np.ndarray, y: np.ndarray) -> None:
        super().__init__(name, network, x, y)
        last = torch.nn.Identity() if network.is_autoencoder else torch.nn.Softmax(1)
        twin, file = torch_twin(network.model).append(last).eval(), io.BytesIO()
        example = (torch.from_numpy(self.channels_first(x[:2])),)
        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(twin, example, file, input_names=["x"], dynamic_axes={"x": [0]}, dynamo=False)  # type: ignore[arg-type]
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        self.session = onnxruntime.InferenceSession(file.getvalue(), options)

    @staticmethod
    def channels_first(images: np.ndarray) -> np.ndarray:
        return images.transpose(0, 3, 1, 2).astype(np.float32, order="C")

    def inference(self, turns: Turns) -> None:
        def infer(size: int) -> None:
            for start in range(0, len(self.x), size):
                self.session.run(None, {"x": self.channels_first(self.x[start : start + size])})

        at_best_batch_size(infer, turns)

    def one_image(self, turns: Turns) -> None:
        for _ in turns:
            for _ in range(SINGLE_IMAGES):
                self.session.run(None, {"x": self.channels_first(self.x[:1])})
