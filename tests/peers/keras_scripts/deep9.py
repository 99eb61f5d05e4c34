import keras
import numpy as np
from keras import layers

keras.utils.set_random_seed(0)
x, y = keras.utils.normalize(np.random.rand(20, 784)).reshape(-1, 28, 28, 1), np.arange(20) % 10

stack = [layers.Input((28, 28, 1))]
for filters in (64, 128, 256):
    for _ in range(3):
        stack.append(layers.Conv2D(filters, 3, padding="same"))
        stack.append(layers.BatchNormalization(momentum=0.9, epsilon=1e-5, gamma_initializer="uniform"))
        stack.append(layers.LeakyReLU(negative_slope=0.1))
    stack += [layers.MaxPooling2D(2, 2), layers.Dropout(0.25)]
stack += [layers.Flatten(), layers.Dense(80), layers.Activation("relu"), layers.Dense(120), layers.ReLU()]
model = keras.Sequential([*stack, layers.BatchNormalization(), layers.Dense(10, activation="softmax")])

model.compile(optimizer="adam", loss=keras.losses.SparseCategoricalCrossentropy(), metrics=["accuracy"])
model.summary()
history = model.fit(x, y, batch_size=100, epochs=2, validation_split=0.2)
