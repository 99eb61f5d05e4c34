"""Every layer, each with its forward pass and its hand-derived backward pass side by side."""
# ruff: noqa: F401

from types import ModuleType

from scratchnet.layers.activations import (
    ELU,
    GELU,
    Activation,
    Identity,
    LeakyReLU,
    ReLU,
    Sigmoid,
    Softmax,
    Swish,
    Tanh,
)
from scratchnet.layers.augmentation import (
    RandomAffine,
    RandomFlip,
    RandomLines,
    RandomRotation,
    RandomTranslation,
    RandomZoom,
)
from scratchnet.layers.base import Layer
from scratchnet.layers.chain import Chain, InferenceMode
from scratchnet.layers.conv import Conv2D
from scratchnet.layers.conv_transpose import Conv2DTranspose
from scratchnet.layers.dense import Dense
from scratchnet.layers.depthwise import DepthwiseConv2D, SeparableConv2D
from scratchnet.layers.dropout import Dropout, SpatialDropout2D
from scratchnet.layers.ensemble import Ensemble, TestTimeAugmentation
from scratchnet.layers.graph import Graph
from scratchnet.layers.input import Input, InputLayer
from scratchnet.layers.merging import Add, Average, Concatenate, Multiply, add, average, concatenate, multiply
from scratchnet.layers.normalization import BatchNormalization, LayerNormalization, UnitNormalization
from scratchnet.layers.pooling import AveragePooling2D, GlobalAveragePooling2D, GlobalMaxPooling2D, MaxPooling2D
from scratchnet.layers.resampling import Affine
from scratchnet.layers.rescaling import Rescaling
from scratchnet.layers.reshaping import Flatten, Reshape, ZeroPadding2D
from scratchnet.layers.residual import Residual
from scratchnet.layers.resizing import Resizing, UpSampling2D

# Keras's short names
AvgPool2D, MaxPool2D = AveragePooling2D, MaxPooling2D
Convolution2D = Conv2D
GlobalAvgPool2D, GlobalMaxPool2D = GlobalAveragePooling2D, GlobalMaxPooling2D

# Whatever else these files define is exported, saved and checked too, with no list to keep.
BUILT_IN = {
    name: kind
    for module in [each for each in globals().values() if isinstance(each, ModuleType)]
    for name, kind in vars(module).items()
    if isinstance(kind, type) and issubclass(kind, Layer) and not (name[0] == "_" or vars(kind).get("is_base"))
}
globals().update(BUILT_IN)
__all__ = sorted(
    [*BUILT_IN, "AvgPool2D", "Convolution2D", "GlobalAvgPool2D", "GlobalMaxPool2D", "Input", "Layer", "MaxPool2D"]
)
