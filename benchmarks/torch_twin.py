"""A recipe's network in PyTorch, set up to run as fast as it can."""

from collections.abc import Callable, Iterator

import torch
from torch import nn

import scratchnet as sn
from scratchnet import layers


class Lambda(nn.Module):
    def __init__(self, function: Callable[[torch.Tensor], torch.Tensor]) -> None:
        super().__init__()
        self.function = function

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.function(x)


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
            yield nn.MaxPool2d(layer.pool_size, layer.strides)
        case layers.LeakyReLU(negative_slope=slope):
            yield nn.LeakyReLU(slope, inplace=True) if slope else nn.ReLU(inplace=True)
        case layers.Dropout():
            yield (nn.Dropout2d if isinstance(layer, layers.SpatialDropout2D) else nn.Dropout)(layer.rate)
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
