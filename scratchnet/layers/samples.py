"""One of each layer, for the commands that check them all."""

from scratchnet import layers

SAMPLE_BATCH = (3, 6, 7, 2)  # a shape that they all take


def one_of_each() -> list[layers.Layer]:
    return [
        layers.Conv2D(3, 3, strides=2, padding="same"),
        *(layers.Dense(3), layers.BatchNormalization(), layers.UnitNormalization()),
        *(layers.MaxPooling2D(), layers.AveragePooling2D()),
        *(layers.GlobalMaxPooling2D(), layers.GlobalAveragePooling2D()),
        *(layers.ReLU(), layers.LeakyReLU(), layers.Sigmoid(), layers.Tanh(), layers.Softmax()),
        *(layers.Dropout(0.3), layers.SpatialDropout2D(0.3), layers.RandomAffine(20, 0.2, 0.2, 10)),
        *(layers.Flatten(), layers.Reshape((7, -1)), layers.ZeroPadding2D(), layers.Rescaling(0.5)),
        *(layers.Affine(10, 0.1, 0.1), layers.Residual(layers.Dense(2))),
        layers.TestTimeAugmentation(layers.Dense(2), [layers.Affine(zoom=0.1)]),
        layers.Ensemble([layers.Dense(2), layers.Dense(2)]),
    ]
