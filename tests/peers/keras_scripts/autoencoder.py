"""A convolutional autoencoder that takes the noise out of digits."""

import keras
import numpy as np
from keras import layers
from keras.datasets import mnist

(clean, _), (clean_test, _) = mnist.load_data()
clean, clean_test = (each.reshape(-1, 28, 28, 1).astype("float32") / 255 for each in (clean, clean_test))
noise = np.random.default_rng(0).normal
x_train, x_test = (np.clip(each + 0.3 * noise(size=each.shape), 0, 1) for each in (clean, clean_test))

encoder = keras.Sequential(
    [
        keras.Input((28, 28, 1)),
        layers.Conv2D(16, (3, 3), activation="relu", padding="same"),
        layers.MaxPooling2D((2, 2), padding="same"),
        layers.Conv2D(8, (3, 3), strides=2, activation="relu", padding="same"),
    ],
    name="encoder",
)
code = keras.Input(encoder.outputs[0].shape[1:])
x = layers.Conv2DTranspose(16, (3, 3), strides=2, activation="relu", padding="same")(code)
x = layers.UpSampling2D((2, 2))(x)
decoder = keras.Model(code, layers.Conv2D(1, (3, 3), activation="sigmoid", padding="same")(x), name="decoder")

noisy = keras.Input((28, 28, 1))
model = keras.Model(noisy, decoder(encoder(noisy)))
model.compile(optimizer=keras.optimizers.Adam(0.01), loss="binary_crossentropy")
history = model.fit(x=x_train, y=clean, epochs=3, batch_size=32, shuffle=True, validation_data=(x_test, clean_test))

keras.utils.array_to_img(decoder.predict(encoder.predict(x_test))[0]).save("denoised.png")
