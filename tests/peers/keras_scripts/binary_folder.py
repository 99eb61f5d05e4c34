"""Two classes of pictures in folders, with augmentation inside the model."""

import keras
import numpy as np
from keras import layers

IMAGE_SIZE = (24, 24)

train_ds, val_ds = keras.utils.image_dataset_from_directory(
    "pictures", label_mode="binary", validation_split=0.2, subset="both", seed=1337, image_size=IMAGE_SIZE, batch_size=8
)
class_names = train_ds.class_names
for images, labels in train_ds.take(1):
    print(images.shape, class_names[int(labels[0][0])])

rescale = layers.Rescaling(1.0 / 255)
train_ds = train_ds.map(lambda x, y: (rescale(x), y)).cache().shuffle(100).prefetch(buffer_size=2)
val_ds = val_ds.map(lambda x, y: (rescale(x), y)).cache().prefetch(buffer_size=2)

augmentation = keras.Sequential(
    [
        layers.RandomFlip("horizontal"),
        layers.RandomRotation(0.03),
        layers.RandomZoom(0.1),
        layers.RandomTranslation(0.05, 0.05),
    ]
)
model = keras.Sequential(
    [
        keras.Input(shape=(*IMAGE_SIZE, 3)),
        augmentation,
        layers.Conv2D(8, 3, padding="same", activation="relu"),
        layers.MaxPooling2D(),
        layers.Conv2D(16, 3, padding="same", activation="relu"),
        layers.MaxPooling2D(),
        layers.Dropout(0.2),
        layers.Flatten(),
        layers.Dense(1, activation="sigmoid"),
    ]
)
model.compile(optimizer=keras.optimizers.RMSprop(3e-3), loss="binary_crossentropy", metrics=["accuracy"])
history = model.fit(train_ds, validation_data=val_ds, epochs=5)

picture = keras.utils.load_img("pictures/one/1.png", target_size=IMAGE_SIZE)
x_test = np.expand_dims(keras.utils.img_to_array(picture), 0) / 255
print(f"This is {100 * float(model.predict(x_test)[0][0]):.1f}% {class_names[1]}.")
