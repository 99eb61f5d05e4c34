"""PyTorch as a peer, set up to run as fast as it can. The words of its name choose the options."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from engines import SINGLE_IMAGES, Engine, Turns, at_best_batch_size
from networks import Network
from torch import nn

import scratchnet as sn
from scratchnet import layers

COMPILED_INFERENCE_BATCH_SIZE = 128  # one only, since each size is compiled anew


class Peer(Engine):
    def __init__(self, name: str, network: Network, x: np.ndarray, y: np.ndarray) -> None:
        super().__init__(name, network, x, y)
        self.device = "cuda" if "CUDA" in name else "cpu"
        torch.backends.cudnn.benchmark = torch.backends.cuda.matmul.allow_tf32 = self.device == "cuda"
        self.layout = torch.channels_last if "channels-last" in name else torch.contiguous_format
        self.twin = torch_twin(network.model).to(self.device, memory_format=self.layout)  # type: ignore[call-overload]
        self.images, self.labels = (torch.from_numpy(array).to(self.device) for array in (x, y))
        self.run: Callable[[torch.Tensor], torch.Tensor] = self.twin
        if "compiled" in name:
            options = {"triton.cudagraphs": True} if self.device == "cuda" else {"freezing": True}
            self.run = torch.compile(self.twin, dynamic=False, options=dict(options))

    def logits(self, images: torch.Tensor) -> torch.Tensor:
        with torch.autocast(self.device, enabled="autocast" in self.name):
            return self.run(images.permute(0, 3, 1, 2).to(torch.float32, memory_format=self.layout))

    def training(self, turns: Turns) -> None:
        optimizer = torch.optim.Adam(self.twin.parameters(), fused=True)
        for _ in turns:
            for rows in torch.randperm(len(self.x), device=self.device).split(self.batch_size):
                optimizer.zero_grad()
                loss = nn.functional.cross_entropy(self.logits(self.images[rows]), self.labels[rows])
                loss.backward()
                optimizer.step()
            loss.item()  # waits for a GPU

    @torch.inference_mode()
    def inference(self, turns: Turns) -> None:
        def infer(size: int) -> None:
            size = COMPILED_INFERENCE_BATCH_SIZE if "compiled" in self.name else size
            for part in self.images.split(size):
                probabilities = self.logits(part).softmax(1)
            probabilities.cpu()  # waits for a GPU

        self.twin.eval()
        at_best_batch_size(infer, turns)

    @torch.inference_mode()
    def one_image(self, turns: Turns) -> None:
        self.twin.eval()
        for _ in turns:
            for _ in range(SINGLE_IMAGES):
                self.logits(torch.from_numpy(self.x[:1])).softmax(1).numpy()


class Lambda(nn.Module):
    def __init__(self, function: Callable[[torch.Tensor], torch.Tensor]) -> None:
        super().__init__()
        self.function = function

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.function(x)


class Residual(nn.Module):
    def __init__(self, layer: layers.Residual) -> None:
        super().__init__()
        self.body, self.shortcut = (nn.Sequential(*_modules(path)) for path in (layer.body, layer.shortcut))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.body(x) + self.shortcut(x)


def torch_twin(model: sn.Sequential) -> nn.Sequential:
    """It takes (N, C, H, W) and gives logits. To its advantage it has no augmentation, and pools before its ReLUs."""
    modules: list[nn.Module] = []
    for module in (module for layer in model.layers for module in _modules(layer)):
        pools_first = isinstance(module, nn.MaxPool2d) and isinstance(modules[-1], nn.ReLU | nn.LeakyReLU)
        modules.insert(len(modules) - pools_first, module)
    twin = nn.Sequential(*modules)
    assert sum(p.numel() for p in twin.parameters()) == sum(w.value.size for w in model.trainable_weights)
    return twin


def _modules(layer: layers.Layer) -> Iterator[nn.Module]:
    shape = layer.input_shape or ()
    match layer:
        case layers.Conv2D(kernel_size=(height, width)):
            padding = (height // 2, width // 2) if layer.padding == "same" else 0
            yield nn.Conv2d(shape[-1], layer.filters, (height, width), layer.strides, padding, bias=layer.use_bias)
            yield from _modules(layer.activation)
        case layers.Dense():
            yield nn.Linear(shape[-1], layer.units, bias=layer.use_bias)
            yield from _modules(layer.activation)
        case layers.BatchNormalization():
            yield (nn.BatchNorm2d if len(shape) == 3 else nn.BatchNorm1d)(shape[-1], layer.epsilon)
        case layers.MaxPooling2D():
            yield nn.MaxPool2d(
                layer.pool_size, layer.strides, (layer.pool_size[0] - 1) // 2 * (layer.padding == "same")
            )
        case layers.LeakyReLU(negative_slope=slope):
            yield nn.LeakyReLU(slope, inplace=True) if slope else nn.ReLU(inplace=True)
        case layers.Dropout():
            yield (nn.Dropout2d if isinstance(layer, layers.SpatialDropout2D) else nn.Dropout)(layer.rate)
        case layers.GlobalAveragePooling2D():
            yield Lambda(lambda x: x.mean(dim=(2, 3)))
        case layers.Residual():
            yield Residual(layer)
        case layers.Chain():
            for inner in layer.layers:
                yield from _modules(inner)
        case layers.Flatten():
            yield nn.Flatten()
        case layers.Rescaling(scale=scale):
            yield Lambda(lambda x: x * scale)
        case layers.UnitNormalization():
            yield Lambda(lambda x: x / torch.linalg.vector_norm(x, dim=(1, 2, 3), keepdim=True))
        case layers.Identity() | layers.Softmax() | layers.RandomAffine():
            pass
        case _:
            raise ValueError(f"No PyTorch twin for {type(layer).__name__}.")
