"""Kannada digits: nine convolutions on images of unit length, and the best epoch's weights kept in a file."""

import numpy as np
import pandas as pd
from tensorflow import keras
from tensorflow.keras import layers
from tensorflow.keras.preprocessing.image import ImageDataGenerator

train, test = pd.read_csv("train.csv").head(120), pd.read_csv("test.csv")
x = keras.utils.normalize(train.iloc[:, 1:].values, axis=1).reshape(-1, 28, 28, 1)
x_test = keras.utils.normalize(test.iloc[:, 1:].values, axis=1).reshape(-1, 28, 28, 1)
y = train.iloc[:, 0].values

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

datagen = ImageDataGenerator(rotation_range=10, shear_range=0.1, zoom_range=0.05, validation_split=0.2)
best = keras.callbacks.ModelCheckpoint("best.weights.h5", save_best_only=True, save_weights_only=True)
history = model.fit(
    datagen.flow(x, y, batch_size=16, subset="training"),
    validation_data=datagen.flow(x, y, batch_size=24, subset="validation"),
    epochs=2,
    callbacks=[best, keras.callbacks.CSVLogger("epochs.csv")],
)

model.load_weights("best.weights.h5")
labels = np.argmax(model.predict(ImageDataGenerator().flow(x_test, shuffle=False)), axis=1)
pd.DataFrame({"id": test["id"], "label": labels}).to_csv("submission.csv", index=False)
