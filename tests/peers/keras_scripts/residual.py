"""A small ResNet for CIFAR-10."""

import keras
from keras import layers, regularizers
from keras.datasets import cifar10
from keras.optimizers.schedules import ExponentialDecay

print("Keras", keras.__version__)
(x_train, y_train), (x_test, y_test) = cifar10.load_data()
x_train, x_test = x_train.astype("float32") / 255, x_test.astype("float32") / 255


def conv_bn(x, filters, size=3, strides=1):
    x = layers.Conv2D(filters, size, strides, "same", use_bias=False, kernel_regularizer=regularizers.l2(1e-4))(x)
    return layers.BatchNormalization(momentum=0.8)(x)


def block(x, filters, strides):
    y = layers.Activation("relu")(conv_bn(x, filters, strides=strides))
    y = conv_bn(y, filters)
    shortcut = x if strides == 1 and x.shape[-1] == filters else conv_bn(x, filters, 1, strides)
    return layers.ReLU()(layers.add([y, shortcut]))


inputs = keras.Input(shape=(32, 32, 3), name="image")
x = layers.ReLU()(conv_bn(inputs, 8, strides=2))
for filters, strides in [(8, 1), (16, 2), (32, 2)]:
    x = block(x, filters, strides)
outputs = layers.Dense(10)(layers.Flatten()(layers.AveragePooling2D(2)(x)))
model = keras.Model(inputs=inputs, outputs=outputs, name="small_resnet")
model.summary(line_length=100)

model.compile(
    optimizer=keras.optimizers.SGD(ExponentialDecay(0.03, 20, 0.5), momentum=0.9, global_clipnorm=2.0),
    loss=keras.losses.SparseCategoricalCrossentropy(from_logits=True),
    metrics=["accuracy", keras.metrics.SparseTopKCategoricalAccuracy(k=3, name="top3")],
)
history = model.fit(x_train, y_train, batch_size=32, epochs=3, validation_data=(x_test, y_test))
print(model.evaluate(x_test, y_test, return_dict=True))
