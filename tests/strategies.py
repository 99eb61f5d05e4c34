"""Hypothesis strategies: for each kind of layer, (a new layer, a batch shape that it accepts)."""

from hypothesis import strategies as st

from scratchnet import Model, layers
from scratchnet.gradient_check.samples import needs_no_arguments

sizes = st.integers
paddings = st.sampled_from(["valid", "same"])
activations = st.sampled_from([None, "relu", "leaky_relu", "sigmoid", "tanh", "softmax", "elu", "gelu", "swish"])
images = st.tuples(sizes(1, 3), sizes(1, 7), sizes(1, 7), sizes(1, 4))
vectors = st.tuples(sizes(1, 5), sizes(1, 6))
either = images | vectors


def pairs(least, most):
    return st.tuples(sizes(least, most), sizes(least, most))


@st.composite
def fitting_images(draw, span, padding):
    least = span if padding == "valid" else (1, 1)
    height, width = (draw(sizes(side, side + 6)) for side in least)
    return draw(sizes(1, 3)), height, width, draw(st.sampled_from([1, 2, 3, 9]))


@st.composite
def convs(draw, activations=activations, kind=layers.Conv2D):
    kernel, dilation, padding = draw(pairs(1, 5)), draw(pairs(1, 2)), draw(paddings)
    layer = kind(
        *(draw(sizes(1, 4)), kernel, draw(pairs(1, 3)), padding),
        dilation_rate=dilation,
        activation=draw(activations),
        use_bias=draw(st.booleans()),
        bias_initializer="uniform",
    )
    return layer, draw(fitting_images([(k - 1) * d + 1 for k, d in zip(kernel, dilation, strict=True)], padding))


@st.composite
def pools(draw, kind):
    size, padding = draw(pairs(1, 4)), draw(paddings)
    return kind(size, draw(st.none() | pairs(1, 4)), padding), draw(fitting_images(size, padding))


@st.composite
def merges(draw, kind):
    """A model in which the input meets up to two branches, of shapes that broadcast or can be joined."""
    shape = draw(images)
    x = layers.Input(shape[1:])
    if kind is layers.Concatenate:
        axis = draw(st.sampled_from([1, 2, 3, -1, -2, -3]))
        merge, padding = kind(axis), {1: (1, 0), 2: (0, 1)}.get(axis % 4)
        branches = [layers.Tanh, lambda: layers.ZeroPadding2D(padding) if padding else layers.Dense(2)]
    else:
        merge, pool = kind(), layers.GlobalAveragePooling2D
        branches = [layers.Tanh, pool, lambda: pool(keepdims=True), lambda: layers.Dense(1)]
    others = [make()(x) for make in draw(st.lists(st.sampled_from(branches), min_size=1, max_size=2))]
    return Model(x, merge(draw(st.permutations([x, *others])))), shape


def case(kind, shapes, *args, **kwargs):
    return st.tuples(st.builds(kind, *args, **kwargs), shapes)


def depthwise(multiplier, *geometry, **options):
    return layers.DepthwiseConv2D(*geometry, 1 + multiplier // 3, **options)


def separable(filters, *geometry, **options):
    return layers.SeparableConv2D(filters, *geometry, depth_multiplier=1 + filters // 3, **options)


factors = st.floats(0, 0.9) | st.tuples(st.floats(-0.9, 0.9), st.floats(-0.9, 0.9))
fill_modes = st.sampled_from(["nearest", "constant", "reflect"])
interpolations = st.sampled_from(["bilinear", "nearest"])
rates = st.sampled_from([0, 0.2, 0.7])
LAYERS = {name: case(kind, either) for name, kind in layers.BUILT_IN.items() if needs_no_arguments(kind)} | {
    **{name: merges(kind) for name, kind in layers.BUILT_IN.items() if kind.takes_list},
    "Activation": case(layers.Activation, either, activations),
    "Affine": case(
        layers.Affine, images, st.floats(-90, 90), st.floats(-0.5, 0.5), st.floats(-0.5, 1), fill_mode=fill_modes
    ),
    "Residual": case(
        lambda: layers.Residual(
            [layers.Conv2D(3, 3, 2, "same"), layers.BatchNormalization(), layers.Residual(layers.Dense(3, "tanh"))],
            shortcut=layers.Conv2D(3, 1, 2),
        ),
        images,
    ),
    "TestTimeAugmentation": case(
        lambda: layers.TestTimeAugmentation(layers.Dense(3, "softmax"), [layers.Affine(9), layers.Affine(zoom=0.2)]),
        images,
    ),
    "AveragePooling2D": pools(layers.AveragePooling2D),
    "BatchNormalization": case(
        layers.BatchNormalization,
        either,
        center=st.booleans(),
        scale=st.booleans(),
        trainable=st.booleans(),
        gamma_initializer=st.sampled_from(["ones", "uniform"]),
    ),
    "Chain": case(lambda: layers.Chain([layers.Dense(3), layers.Tanh(), layers.Dense(2)]), either),
    "Conv2D": convs(),
    "Conv2DTranspose": convs(kind=layers.Conv2DTranspose),
    "DepthwiseConv2D": convs(kind=depthwise),
    "SeparableConv2D": convs(kind=separable),
    "ELU": case(layers.ELU, either, st.sampled_from([1, 0.3])),
    "GELU": case(layers.GELU, either, st.booleans()),
    "ReLU": case(layers.ReLU, either, st.sampled_from([None, 0.5])),
    "LayerNormalization": case(layers.LayerNormalization, either, center=st.booleans(), scale=st.booleans())
    | case(layers.LayerNormalization, images, st.sampled_from([1, -2, (1, 2), (3, 1), (1, 2, 3)])),
    "RandomFlip": case(layers.RandomFlip, images, st.sampled_from(["horizontal", "horizontal_and_vertical"])),
    "RandomLines": case(layers.RandomLines, images, st.sampled_from([0.5, 0.99])),
    "RandomRotation": case(layers.RandomRotation, images, factors, fill_modes),
    "RandomTranslation": case(layers.RandomTranslation, images, factors, factors, fill_modes, interpolations),
    "RandomZoom": case(layers.RandomZoom, images, factors, st.none() | factors, fill_modes),
    "Resizing": case(layers.Resizing, images, sizes(1, 9), sizes(1, 9), interpolations),
    "UpSampling2D": case(layers.UpSampling2D, images, pairs(1, 3), interpolation=interpolations),
    "Dense": case(layers.Dense, either, sizes(1, 5), activations, use_bias=st.booleans()),
    "Dropout": case(layers.Dropout, either, rates),
    "Ensemble": case(lambda: layers.Ensemble([layers.Dense(3, "softmax"), layers.Dense(3, "tanh")]), either),
    "GlobalAveragePooling2D": case(layers.GlobalAveragePooling2D, images, keepdims=st.booleans()),
    "GlobalMaxPooling2D": case(layers.GlobalMaxPooling2D, images, keepdims=st.booleans()),
    "LeakyReLU": case(layers.LeakyReLU, either, st.sampled_from([0, 0.1, 0.3, 2])),
    "MaxPooling2D": pools(layers.MaxPooling2D),
    "RandomAffine": case(
        layers.RandomAffine,
        images,
        rotation=st.floats(0, 180),
        shift=st.floats(0, 0.5),
        zoom=st.floats(0, 0.5),
        shear=st.floats(0, 30),
        flip=st.sampled_from([None, "horizontal", "horizontal_and_vertical"]),
        fill_mode=st.sampled_from(["nearest", "constant"]),
    ),
    "Rescaling": case(layers.Rescaling, either, st.floats(0.01, 2), st.floats(-1, 1)),
    "Reshape": case(
        layers.Reshape,
        st.sampled_from([(2, 12), (3, 2, 3, 2), (1, 4, 3)]),
        st.sampled_from([(12,), (3, 4), (2, -1, 3)]),
    ),
    "SpatialDropout2D": case(layers.SpatialDropout2D, images, rates),
    "UnitNormalization": case(layers.UnitNormalization, images, st.sampled_from([-1, 1, -2, (1, 2), (1, 2, 3)])),
    "ZeroPadding2D": case(
        layers.ZeroPadding2D, images, sizes(0, 2) | pairs(0, 2) | st.tuples(pairs(0, 2), pairs(0, 2))
    ),
}


@st.composite
def networks(draw):
    """The layers of a classifier of three classes."""
    channels = draw(sizes(1, 9))
    stack = [layers.Input((draw(sizes(4, 12)), draw(sizes(4, 12)), channels))]
    for _ in range(draw(sizes(1, 6))):
        conv = st.builds(layers.Conv2D, sizes(1, 9), pairs(1, 4), pairs(1, 2), st.just("same"), activation=activations)
        pool = st.sampled_from([layers.MaxPooling2D, layers.AveragePooling2D]).flatmap(
            lambda kind: st.builds(kind, pairs(1, 3), st.none() | pairs(1, 2), st.just("same"))
        )
        plain = ("BatchNormalization", "Dropout", "LeakyReLU", "ReLU", "Rescaling", "Residual", "RandomAffine", "Tanh")
        stack.append(draw(conv | pool | st.sampled_from(plain).flatmap(LAYERS.get).map(lambda case: case[0])))
    head = draw(st.sampled_from([layers.Flatten, layers.GlobalAveragePooling2D, layers.GlobalMaxPooling2D]))
    return [*stack, head(), layers.Dense(3, "softmax")]
