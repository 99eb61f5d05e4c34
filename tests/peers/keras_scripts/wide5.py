import keras
import numpy as np
from keras import layers

keras.utils.set_random_seed(0)
x, y = np.random.rand(20, 28, 28, 1), keras.utils.to_categorical(np.arange(20) % 10, 10)

model = keras.models.Sequential([keras.Input(shape=(28, 28, 1))])
for filters, size in [(64, 5), (128, 5), (256, 3)]:
    model.add(layers.Conv2D(filters=filters, kernel_size=(size, size), padding="same", activation="relu"))
    model.add(layers.MaxPool2D(pool_size=(2, 2)))
    model.add(layers.Dropout(0.25))
model.add(layers.Flatten())
for units, rate in [(256, 0.3), (128, 0.2)]:
    model.add(layers.Dense(units, activation="relu", kernel_initializer="glorot_uniform"))
    model.add(layers.BatchNormalization())
    model.add(layers.Dropout(rate))
model.add(layers.Dense(10, activation="softmax"))

optimizer = keras.optimizers.Adam(learning_rate=0.004, beta_1=0.9, beta_2=0.999, epsilon=1e-8)
model.compile(optimizer=optimizer, loss="categorical_crossentropy", metrics=["accuracy"])
plateau = keras.callbacks.ReduceLROnPlateau(monitor="val_accuracy", patience=4, factor=0.55, min_lr=1e-5)
history = model.fit(x, y, batch_size=128, epochs=2, validation_data=(x[:5], y[:5]), callbacks=[plateau], verbose=2)
