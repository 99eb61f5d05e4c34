import keras
import numpy as np
from keras.callbacks import EarlyStopping
from keras.layers import BatchNormalization, Conv2D, Dense, Dropout, Flatten, MaxPooling2D, SpatialDropout2D

keras.utils.set_random_seed(0)
x, y = np.random.rand(20, 28, 28, 1), np.arange(20) % 10

model = keras.Sequential([keras.Input((28, 28, 1))])
for filters in (32, 64):
    model.add(Conv2D(filters, (3, 3), activation="relu"))
    model.add(Conv2D(filters, (3, 3), activation="relu"))
    model.add(MaxPooling2D((2, 2)))
    model.add(BatchNormalization())
    model.add(SpatialDropout2D(0.2))
model.add(Flatten())
for units, rate in [(256, 0.2), (128, 0.5)]:
    for layer in (Dense(units, activation="relu"), BatchNormalization(), Dropout(rate)):
        model.add(layer)
model.add(Dense(10, activation="sigmoid"))

model.compile(optimizer="adam", loss="sparse_categorical_crossentropy", metrics=["accuracy"])
stop = EarlyStopping(monitor="val_loss", patience=2, restore_best_weights=True)
history = model.fit(x, y, batch_size=32, epochs=2, validation_split=0.1, callbacks=[stop])
loss, accuracy = model.evaluate(x, y)
