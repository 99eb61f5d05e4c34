"""Inception modules for Fashion-MNIST, and a look at an inner layer's activations."""

import numpy as np
from keras import Input, Model
from keras.callbacks import LearningRateScheduler
from keras.datasets import fashion_mnist
from keras.layers import Concatenate, Conv2D, Dense, Flatten, MaxPooling2D, concatenate
from keras.utils import to_categorical

(x_train, y_train), (x_test, y_test) = fashion_mnist.load_data()
x_train, x_test = np.expand_dims(x_train, -1) / 255.0, np.expand_dims(x_test, -1) / 255.0
y_train, y_test = to_categorical(y_train), to_categorical(y_test)


def towers(x, filters):
    def conv(size):
        return Conv2D(filters, (size, size), padding="same", activation="elu", data_format="channels_last")

    pooled = MaxPooling2D((3, 3), strides=(1, 1), padding="same")(x)
    return [conv(1)(x), conv(3)(conv(1)(x)), conv(5)(conv(1)(x)), conv(1)(pooled)]


image = Input((28, 28, 1))
x = Conv2D(8, 3, strides=2, activation="relu")(image)
x = MaxPooling2D()(concatenate(towers(x, 4), axis=-1, name="mixed0"))
x = MaxPooling2D()(Concatenate(axis=3, name="mixed1")(towers(x, 8)))
model = Model(image, Dense(10, activation="softmax")(Flatten()(x)))

model.compile(optimizer="nadam", loss="categorical_crossentropy", metrics=["accuracy"])
anneal = LearningRateScheduler(lambda epoch: 5e-3 * 0.9**epoch)
history = model.fit(x_train, y_train, epochs=3, validation_data=(x_test, y_test), callbacks=[anneal], verbose=0)

viewer = Model(model.inputs, [model.get_layer("mixed1").output, model.output])
activations, predictions = viewer.predict(x_test[:2])
assert (activations.shape, predictions.shape) == ((2, 6, 6, 32), (2, 10))
