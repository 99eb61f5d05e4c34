"""PyTorch as a peer, set up to run as fast as it can. The words of its name choose the options."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from engines import SINGLE_IMAGES, Engine, Turns, at_best_batch_size
from networks import Network
from torch import nn

import scratchnet as sn
from scratchnet import layers
from scratchnet.layers.augmentation import RandomResampling

COMPILED_INFERENCE_BATCH_SIZE = 128  # one only, since each size is compiled anew


class Peer(Engine):
    def __init__(self, name: str, network: Network, x: np.ndarray, y: np.ndarray) -> None:
        super().__init__(name, network, x, y)
        self.device = "cuda" if "CUDA" in name else "cpu"
        torch.backends.cudnn.benchmark = torch.backends.cuda.matmul.allow_tf32 = self.device == "cuda"
        self.layout = torch.channels_last if "channels-last" in name else torch.contiguous_format
        self.twin = torch_twin(network.model).to(self.device, memory_format=self.layout)  # type: ignore[call-overload]
        self.images, self.labels = (torch.from_numpy(array).to(self.device) for array in (x, y))
        self.loss: Callable[..., torch.Tensor] = nn.functional.cross_entropy
        self.output: Callable[[torch.Tensor], torch.Tensor] = nn.Softmax(1)
        if network.is_autoencoder:
            self.labels, self.loss, self.output = self.labels.permute(0, 3, 1, 2), nn.functional.mse_loss, nn.Identity()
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
                loss = self.loss(self.logits(self.images[rows]), self.labels[rows])
                loss.backward()
                optimizer.step()
            loss.item()  # waits for a GPU

    @torch.inference_mode()
    def inference(self, turns: Turns) -> None:
        def infer(size: int) -> None:
            size = COMPILED_INFERENCE_BATCH_SIZE if "compiled" in self.name else size
            for part in self.images.split(size):
                probabilities = self.output(self.logits(part))
            probabilities.cpu()  # waits for a GPU

        self.twin.eval()
        at_best_batch_size(infer, turns)

    @torch.inference_mode()
    def one_image(self, turns: Turns) -> None:
        self.twin.eval()
        for _ in turns:
            for _ in range(SINGLE_IMAGES):
                self.output(self.logits(torch.from_numpy(self.x[:1]))).numpy()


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


class Branches(nn.Module):
    def __init__(self, graph: layers.Graph) -> None:
        super().__init__()
        self.follow, self.places = graph.follow, {layer: place for place, layer in enumerate(graph.layers)}
        self.parts = nn.ModuleList(nn.Sequential(*_modules(layer)) for layer in graph.layers)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.follow(x, lambda layer, inputs: self.parts[self.places[layer]](inputs))


def torch_twin(model: sn.Sequential) -> nn.Sequential:
    """It takes (N, C, H, W) and gives logits. To its advantage it does not augment, and pools before its ReLUs."""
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
        case layers.Conv2D():
            yield from _convolutions(layer, shape[-1])
            yield from _modules(layer.activation)
        case layers.Resizing() | layers.UpSampling2D():
            yield nn.Upsample((layer.output_shape or ())[:2], mode=layer.interpolation)
        case layers.LayerNormalization(axis=(-1,)):
            yield from (Lambda(lambda x: x.permute(0, 2, 3, 1)), nn.LayerNorm(shape[-1], layer.epsilon))
            yield Lambda(lambda x: x.permute(0, 3, 1, 2))
        case layers.ELU() | layers.GELU() | layers.Swish() | layers.Sigmoid():
            yield getattr(nn, type(layer).__name__.replace("Swish", "SiLU"))()
        case layers.RandomFlip():
            yield from (Lambda(partial(_flipped, axis)) for axis in (2, 3))
        case RandomResampling():
            yield Lambda(_distorted)
        case layers.Reshape(target_shape=(1, -1, _)):
            pass  # a mean over the pixels follows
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
        case layers.Graph(wiring=None):
            for inner in layer.layers:
                yield from _modules(inner)
        case layers.Graph():
            yield Branches(layer)
        case layers.Multiply():
            yield Lambda(lambda pair: pair[0] * pair[1][..., None, None])  # images, and a gate for each channel
        case layers.Flatten():
            yield nn.Flatten()
        case layers.Rescaling(scale=scale):
            yield Lambda(lambda x: x * scale)
        case layers.UnitNormalization():
            yield Lambda(lambda x: x / torch.linalg.vector_norm(x, dim=(1, 2, 3), keepdim=True))
        case layers.Identity() | layers.Softmax() | layers.RandomAffine() | layers.RandomLines():
            pass
        case _:
            raise ValueError(f"No PyTorch twin for {type(layer).__name__}.")


def _convolutions(layer: layers.Conv2D, channels: int) -> Iterator[nn.Module]:
    padding = [size // 2 * (layer.padding == "same") for size in layer.kernel_size]
    filters, bias = (layer.output_shape or ())[-1], layer.use_bias
    geometry: Any = {"kernel_size": layer.kernel_size, "stride": layer.strides, "padding": padding}
    if isinstance(layer, layers.Conv2DTranspose):
        yield nn.ConvTranspose2d(channels, filters, output_padding=layer.strides[0] - 1, bias=bias, **geometry)
    elif isinstance(layer, layers.SeparableConv2D):
        yield nn.Conv2d(channels, channels, groups=channels, bias=False, **geometry)
        yield nn.Conv2d(channels, filters, 1, bias=bias)
    else:
        groups = channels if isinstance(layer, layers.DepthwiseConv2D) else 1
        yield nn.Conv2d(channels, filters, groups=groups, bias=bias, **geometry)


def _flipped(axis: int, x: torch.Tensor) -> torch.Tensor:
    flips = torch.rand(len(x), 1, 1, 1, device=x.device) < 0.5
    return torch.where(flips, x.flip(axis), x)


def _distorted(x: torch.Tensor) -> torch.Tensor:
    """A turn, a shift and a zoom all cost the same."""
    matrices = torch.eye(2, 3, device=x.device) + 0.1 * torch.randn(len(x), 2, 3, device=x.device)
    grid = nn.functional.affine_grid(matrices, list(x.shape), align_corners=False)
    return nn.functional.grid_sample(x, grid, padding_mode="reflection", align_corners=False)
