"""Kannada digits: folds, augmentation, a plateau schedule, and the folds' probabilities averaged."""

import numpy as np
import pandas as pd
from keras.callbacks import ReduceLROnPlateau
from keras.layers import BatchNormalization, Conv2D, Dense, Dropout, Flatten, MaxPool2D
from keras.models import Sequential
from keras.optimizers import Adam
from keras.utils import to_categorical
from sklearn.model_selection import StratifiedKFold
from tensorflow.keras.preprocessing.image import ImageDataGenerator

BATCH_SIZE = 32
FOLDS_TO_RUN = 1

train, test = pd.read_csv("train.csv"), pd.read_csv("test.csv")
x = train.drop("label", axis=1).values.reshape(-1, 28, 28, 1) / 255.0
x_test = test.drop("id", axis=1).values.reshape(-1, 28, 28, 1) / 255.0
y = to_categorical(train["label"], num_classes=10)


def build_model():
    model = Sequential()
    for filters, size in [(64, 5), (128, 5), (256, 3)]:
        model.add(Conv2D(filters, (size, size), padding="Same", activation="relu", input_shape=(28, 28, 1)))
        model.add(MaxPool2D(pool_size=(2, 2)))
        model.add(Dropout(0.25))
    model.add(Flatten())
    for units, rate in [(256, 0.3), (128, 0.2)]:
        model.add(Dense(units, activation="relu", kernel_initializer="glorot_uniform"))
        model.add(BatchNormalization())
        model.add(Dropout(rate))
    model.add(Dense(10, activation="softmax"))
    optimizer = Adam(learning_rate=0.004, beta_1=0.9, beta_2=0.999, epsilon=1e-8)
    model.compile(optimizer=optimizer, loss="categorical_crossentropy", metrics=["accuracy"])
    return model


datagen = ImageDataGenerator(
    featurewise_center=False,
    samplewise_center=False,
    zca_whitening=False,
    rotation_range=12,
    zoom_range=0.1,
    shear_range=15,
    width_shift_range=0.05,
    height_shift_range=0.05,
    horizontal_flip=False,
    fill_mode="nearest",
)

probabilities = np.zeros((len(x_test), 10))
folds = list(StratifiedKFold(8, shuffle=True, random_state=0).split(x, train["label"]))
for rows, held_out in folds[:FOLDS_TO_RUN]:
    model = build_model()
    datagen.fit(x[rows])
    history = model.fit(
        datagen.flow(x[rows], y[rows], batch_size=BATCH_SIZE),
        epochs=5,
        steps_per_epoch=len(rows) // BATCH_SIZE,
        validation_data=(x[held_out], y[held_out]),
        callbacks=[ReduceLROnPlateau(monitor="val_accuracy", patience=4, verbose=1, factor=0.55, min_lr=1e-5)],
        verbose=2,
    )
    probabilities += model.predict(x_test) / FOLDS_TO_RUN

pd.DataFrame(history.history).to_csv("epochs.csv")
pd.DataFrame({"id": test["id"], "label": probabilities.argmax(axis=1)}).to_csv("submission.csv", index=False)
