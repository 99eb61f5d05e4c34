"""Separable convolutions with squeeze-and-excitation, for MNIST."""

import keras
from keras import layers

(x_train, y_train), (x_test, y_test) = keras.datasets.mnist.load_data()
x_train, x_test = x_train[..., None], x_test[..., None]


def excitation(x, ratio=4):
    channels = x.shape[-1]
    gate = layers.GlobalAveragePooling2D()(x)
    gate = layers.Dense(channels // ratio, activation=keras.activations.relu)(gate)
    gate = layers.Dense(channels, activation="sigmoid")(gate)
    return layers.Reshape((1, 1, channels))(gate)


keras.backend.clear_session()
inputs = layers.Input(shape=(28, 28, 1))
x = layers.Conv2D(16, 3, strides=2, padding="same", activation="swish")(layers.Rescaling(1.0 / 255)(inputs))
y = layers.BatchNormalization(momentum=0.8)(layers.SeparableConv2D(16, 3, padding="same", use_bias=False)(x))
x = layers.MaxPooling2D()(x + layers.multiply([y, excitation(y)]))
y = layers.Conv2D(24, 1, activation="gelu")(layers.DepthwiseConv2D(3, strides=2)(x))
x = layers.LayerNormalization()(layers.Flatten()(y * excitation(y)))
model = keras.Model(inputs, layers.Dense(10, activation="softmax")(x))

optimizer = keras.optimizers.Adamax(learning_rate=0.005, clipnorm=1.0)
model.compile(optimizer, keras.losses.sparse_categorical_crossentropy, metrics=["accuracy"])
history = model.fit(x_train, y_train, batch_size=32, epochs=3, validation_data=(x_test, y_test), verbose=2)
print("Likeliest class:", model(x_test[:1], training=False).argmax())
