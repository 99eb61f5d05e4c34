"""Every layer, each with its forward pass and its hand-derived backward pass side by side."""

from scratchnet.layers.activations import Activation, Identity, LeakyReLU, ReLU, Sigmoid, Softmax, Tanh
from scratchnet.layers.augmentation import RandomAffine
from scratchnet.layers.base import Layer
from scratchnet.layers.chain import Chain
from scratchnet.layers.conv import Conv2D
from scratchnet.layers.dense import Dense
from scratchnet.layers.dropout import Dropout, SpatialDropout2D
from scratchnet.layers.ensemble import Ensemble, TestTimeAugmentation
from scratchnet.layers.input import Input
from scratchnet.layers.normalization import BatchNormalization, UnitNormalization
from scratchnet.layers.pooling import AveragePooling2D, GlobalAveragePooling2D, GlobalMaxPooling2D, MaxPooling2D
from scratchnet.layers.resampling import Affine
from scratchnet.layers.rescaling import Rescaling
from scratchnet.layers.reshaping import Flatten, Reshape, ZeroPadding2D
from scratchnet.layers.residual import Residual

# Keras's short names
AvgPool2D, MaxPool2D = AveragePooling2D, MaxPooling2D
GlobalAvgPool2D, GlobalMaxPool2D = GlobalAveragePooling2D, GlobalMaxPooling2D

__all__ = [
    "Activation",
    "Affine",
    "AveragePooling2D",
    "AvgPool2D",
    "BatchNormalization",
    "Chain",
    "Conv2D",
    "Dense",
    "Dropout",
    "Ensemble",
    "Flatten",
    "GlobalAveragePooling2D",
    "GlobalAvgPool2D",
    "GlobalMaxPool2D",
    "GlobalMaxPooling2D",
    "Identity",
    "Input",
    "Layer",
    "LeakyReLU",
    "MaxPool2D",
    "MaxPooling2D",
    "RandomAffine",
    "ReLU",
    "Rescaling",
    "Reshape",
    "Residual",
    "Sigmoid",
    "Softmax",
    "SpatialDropout2D",
    "Tanh",
    "TestTimeAugmentation",
    "UnitNormalization",
    "ZeroPadding2D",
]
