"""A model's inference as an ONNX graph. Tensors stay channels-last, as the model's inputs and outputs are."""

import json
from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from scratchnet import layers
from scratchnet.backend import Window, batch_first, solo_step
from scratchnet.config import is_built_in
from scratchnet.extras import needs_extra
from scratchnet.layers import Layer
from scratchnet.layers.augmentation import RandomResampling
from scratchnet.layers.kernel_layer import KernelLayer
from scratchnet.layers.resizing import mixtures

with needs_extra("onnx"):
    from onnx import TensorProto, helper, numpy_helper

OPSET = 17
MAX_BYTES = 2**31 - 2**20  # protobuf's limit, less room for the nodes


def onnx_bytes(model: Layer, class_names: Sequence[Any] | None) -> bytes:
    """The input "images" is float32 with any batch size. The output is "outputs"."""
    if 4 * model.count_params() > MAX_BYTES:
        raise ValueError("The model is over ONNX's limit of 2 GiB for one file.")
    graph = _Graph()
    graph.nodes.append(helper.make_node("Identity", [graph.layer(model, "images")], ["outputs"]))
    images, outputs = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", *(shape or ())])
        for name, shape in (("images", model.input_shape), ("outputs", model.output_shape))
    )
    exported = helper.make_model_gen_version(
        helper.make_graph(graph.nodes, model.name, [images], [outputs], list(graph.constants.values())),
        opset_imports=[helper.make_opsetid("", OPSET)],
        producer_name="scratchnet",
    )
    if class_names is not None:
        helper.set_model_props(exported, {"class_names": json.dumps(np.asarray(class_names).tolist())})
    return exported.SerializeToString()


class _Graph:
    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: dict[tuple[Any, ...], Any] = {}  # by content, so that shared weights are stored once

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node, and return its output's name. Inputs are names, lists of integers, or floats."""
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        self.nodes.append(helper.make_node(kind, names, [f"{kind}_{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def layer(self, layer: Layer, x: Any) -> str:
        weights = {name: weight.numpy() for name, weight in layer.own_weights.items()}
        match layer:
            case _ if not _runs_built_in_code(layer):
                pass
            case layers.Graph():
                return layer.follow(x, self.layer)
            case layers.Add():
                return self.op("Sum", *self._aligned(layer, x))
            case layers.Average():
                return self.op("Div", self.op("Sum", *self._aligned(layer, x)), float(len(x)))
            case layers.Multiply():
                return reduce(partial(self.op, "Mul"), self._aligned(layer, x))
            case layers.Concatenate():
                return self.op("Concat", *x, axis=layer.axis)
            case KernelLayer():
                return self.layer(layer.activation, self._linear(layer, x, weights))
            case layers.Activation():
                return self.layer(layer.activation, x)
            case layers.ReLU(max_value=float(cap)):
                return self.op("Clip", x, 0.0, cap)
            case layers.ELU():
                return self.op("Elu", x, alpha=layer.alpha)
            case layers.Swish():
                return self.op("Mul", x, self.op("Sigmoid", x))
            case layers.GELU():
                return self.op("Mul", self.op("Mul", x, 0.5), self.op("Add", self._gelu_curve(layer, x), 1.0))
            case layers.LeakyReLU(negative_slope=slope):
                return self.op("LeakyRelu", x, alpha=slope) if slope else self.op("Relu", x)
            case layers.Sigmoid():
                return self.op("Sigmoid", x)
            case layers.Tanh():
                return self.op("Tanh", x)
            case layers.Softmax():
                return self.op("Softmax", x)
            case layers.BatchNormalization():
                gain = weights.get("gamma", 1) / np.sqrt(weights["moving_variance"] + layer.epsilon)
                return self.op("Add", self.op("Mul", x, gain), weights.get("beta", 0) - gain * weights["moving_mean"])
            case layers.LayerNormalization():
                return self._layer_normalized(layer, x, weights)
            case layers.Resizing() | layers.UpSampling2D():
                return self._resized(layer, x)
            case layers.UnitNormalization():
                return self.op("Div", x, self.op("Max", self.op("ReduceL2", x, axes=layer.axis), 1e-12))
            case layers.Rescaling():
                return self.op("Add", self.op("Mul", x, layer.scale), layer.offset)
            case layers.MaxPooling2D() | layers.AveragePooling2D():
                kind = "MaxPool" if isinstance(layer, layers.MaxPooling2D) else "AveragePool"
                return self._channels_first(kind, x, **_placement(layer.window(layer.input_shape or ())))
            case layers.GlobalMaxPooling2D() | layers.GlobalAveragePooling2D():
                kind = "ReduceMax" if isinstance(layer, layers.GlobalMaxPooling2D) else "ReduceMean"
                return self.op(kind, x, axes=[1, 2], keepdims=int(layer.keepdims))
            case layers.Reshape():
                return self.op("Reshape", x, [-1, *(layer.output_shape or ())])
            case layers.ZeroPadding2D(padding=((top, bottom), (left, right))):
                return self.op("Pad", x, [0, top, left, 0, 0, bottom, right, 0])
            case layers.Ensemble():
                total = self.op("Sum", *(self.layer(member, x) for member in layer.members))
                return self.op("Div", total, float(len(layer.members)))
            case layers.Residual():
                return self.op("Add", self.layer(layer.body, x), self.layer(layer.shortcut, x))
            case layers.Affine():
                return self._resampled(layer, x)
            case layers.Identity() | layers.Dropout() | layers.RandomAffine() | RandomResampling():
                return x
            case layers.RandomFlip() | layers.RandomLines():
                return x
        raise ValueError(f"Cannot export the layer {layer.name}: {type(layer).__name__} has no ONNX form.")

    def _aligned(self, layer: Any, names: Sequence[str]) -> list[str]:
        """ONNX would line up a shorter shape's batch with the pixels."""
        missing = [list(range(1, 1 + len(layer.output_shape) - len(shape))) for shape in layer.input_shape]
        return [self.op("Unsqueeze", x, axes) if axes else x for x, axes in zip(names, missing, strict=True)]

    def _linear(self, layer: KernelLayer, x: str, weights: dict[str, np.ndarray]) -> str:
        bias = [weights["bias"]] if layer.use_bias else []
        if isinstance(layer, layers.Conv2D):
            kernel, *pointwise = (each.transpose(3, 2, 0, 1) for name, each in weights.items() if name != "bias")
            kind = "Conv"
            options: dict[str, Any] = {"dilations": layer.dilation_rate, **_placement(layer.window)}
            if isinstance(layer, layers.Conv2DTranspose):
                kind, options["output_padding"] = "ConvTranspose", [each.padded - each.reach for each in layer.window]
            if isinstance(layer, layers.DepthwiseConv2D):
                kernel, options["group"] = kernel.swapaxes(0, 1).reshape(-1, 1, *layer.kernel_size), kernel.shape[1]
            z = self._channels_first(kind, x, kernel, *([] if pointwise else bias), **options)
            return self._channels_first("Conv", z, *pointwise, *bias) if pointwise else z
        z = self.op("MatMul", x, weights["kernel"])
        return self.op("Add", z, *bias) if bias else z

    def _gelu_curve(self, layer: layers.GELU, x: str) -> str:
        if not layer.approximate:
            return self.op("Erf", self.op("Div", x, 2**0.5))
        cubic = self.op("Mul", self.op("Pow", x, 3.0), layer.APPROXIMATE[1])
        return self.op("Tanh", self.op("Add", self.op("Mul", x, layer.APPROXIMATE[0]), cubic))

    def _layer_normalized(self, layer: layers.LayerNormalization, x: str, weights: dict[str, np.ndarray]) -> str:
        weights = {name: batch_first(each.reshape(layer.spread)) for name, each in weights.items()}
        centred = self.op("Sub", x, self.op("ReduceMean", x, axes=layer.axis))
        variance = self.op("ReduceMean", self.op("Mul", centred, centred), axes=layer.axis)
        x_hat = self.op("Div", centred, self.op("Sqrt", self.op("Add", variance, layer.epsilon)))
        return self.op("Add", self.op("Mul", x_hat, weights.get("gamma", 1.0)), weights.get("beta", 0.0))

    def _resized(self, layer: layers.Resizing | layers.UpSampling2D, x: str) -> str:
        """Resize may round a centre that lies between two pixels either way, so "nearest" names its pixels."""
        old, new = layer.input_shape or (), layer.output_shape or ()
        if layer.interpolation == "bilinear":
            sizes = self.op("Concat", self.op("Shape", x, end=1), [new[2], *new[:2]], axis=0)
            return self._channels_first("Resize", x, "", "", sizes, mode="linear")
        for axis in (0, 1):
            x = self.op("Gather", x, mixtures(old[axis], new[axis], "nearest").argmax(axis=1).tolist(), axis=axis + 1)
        return x

    def _resampled(self, layer: layers.Affine, x: str) -> str:
        height, width, _ = layer.input_shape or ()
        rows, columns = layer.source_points((height, width, 1, 1), solo_step(1, np.float64))
        # ONNX wants (x, y), from −1 to 1 between the image's outer edges.
        grid = np.concatenate([(2 * columns + 1) / width - 1, (2 * rows + 1) / height - 1], axis=-1)
        for_batch = self.op("Expand", grid, self.op("Concat", self.op("Shape", x, end=1), [1, 1, 1], axis=0))
        edge = {"nearest": "border", "constant": "zeros", "reflect": "reflection"}[layer.fill_mode]
        return self._channels_first("GridSample", x, for_batch, padding_mode=edge)

    def _channels_first(self, kind: str, x: str, *inputs: Any, **attributes: Any) -> str:
        """ONNX's image operators take (N, C, H, W). Runtimes cancel the transposes between neighbouring ones."""
        y = self.op(kind, self.op("Transpose", x, perm=[0, 3, 1, 2]), *inputs, **attributes)
        return self.op("Transpose", y, perm=[0, 2, 3, 1])

    def _constant(self, value: Any) -> str:
        array = np.array(value, np.int64 if isinstance(value, list) else np.float32)
        key = array.shape, array.dtype, array.tobytes()
        return self.constants.setdefault(key, numpy_helper.from_array(array, f"constant_{len(self.constants)}")).name


def _placement(window: Window) -> dict[str, list[int]]:
    return {
        "kernel_shape": [slide.taps for slide in window],
        "strides": [slide.stride for slide in window],
        "pads": [slide.before for slide in window] + [slide.padded - slide.size - slide.before for slide in window],
    }


def _runs_built_in_code(layer: Layer) -> bool:
    """A user's subclass may only configure a built-in layer, not replace one of its methods."""
    own = [cls for cls in type(layer).__mro__[:-1] if not is_built_in(cls)]
    built_in = type(layer).__mro__[len(own)]
    replaced = {name for cls in own for name in vars(cls) if callable(getattr(built_in, name, None))}
    return replaced <= {"__init__", "get_config"}
