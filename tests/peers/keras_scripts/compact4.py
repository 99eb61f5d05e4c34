"""Digit Recognizer: early stopping, a confusion matrix, and a model that is saved and opened again."""

import keras
import pandas as pd
from keras.callbacks import EarlyStopping
from keras.layers import BatchNormalization, Conv2D, Dense, Dropout, Flatten, MaxPooling2D, SpatialDropout2D
from sklearn.metrics import confusion_matrix
from sklearn.model_selection import train_test_split

train, test = pd.read_csv("train.csv"), pd.read_csv("test.csv")
x = train.drop(columns="label").to_numpy().reshape(-1, 28, 28, 1) / 255
x_test = test.drop(columns="id").to_numpy().reshape(-1, 28, 28, 1) / 255
x_train, x_val, y_train, y_val = train_test_split(x, train["label"], test_size=0.1, random_state=0)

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
stop = EarlyStopping(monitor="val_loss", patience=2, baseline=None, restore_best_weights=True)
history = model.fit(x_train, y_train, batch_size=32, epochs=3, validation_data=(x_val, y_val), callbacks=[stop])
loss, accuracy = model.evaluate(x_val, y_val)
print(confusion_matrix(y_val, model.predict(x_val).argmax(axis=1), labels=range(10)))

model.save("digits.keras")
labels = keras.models.load_model("digits.keras").predict(x_test).argmax(axis=1)
pd.DataFrame({"ImageId": range(1, len(labels) + 1), "Label": labels}).to_csv("submission.csv", index=False)
