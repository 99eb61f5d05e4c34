"""Keras's arguments that are accepted only where they ask for what happens anyway."""

from typing import Any

ACCEPTED: dict[str, tuple[Any, ...]] = {
    "data_format": ("channels_last", None),
    "dtype": ("float32", None),
    "groups": (1,),
    "moving_mean_initializer": ("zeros",),
    "moving_variance_initializer": ("ones",),
    **dict.fromkeys(["activity_regularizer", "noise_shape", "output_padding"], (None,)),
    **dict.fromkeys(["antialias", "crop_to_aspect_ratio", "pad_to_aspect_ratio", "renorm"], (False,)),
    **dict.fromkeys(["fill_value", "threshold"], (0,)),
    **{f"{name}_constraint": (None,) for name in ("kernel", "depthwise", "pointwise", "bias", "gamma", "beta")},
}
INSTEAD = {
    "data_format": "Put the channels last: x = x.transpose(0, 2, 3, 1).",
    "dtype": 'A whole model has one: Sequential(layers, dtype="float64").',
    "groups": "For one group to each channel, write DepthwiseConv2D(kernel_size).",
    "noise_shape": "To drop whole channels, write SpatialDropout2D(rate).",
}


def check_defaults(kind: str, arguments: dict[str, Any]) -> None:
    for name, given in arguments.items():
        if name not in ACCEPTED:
            raise TypeError(f"{kind} got an unexpected keyword argument {name!r}.")
        if given not in ACCEPTED[name]:
            advice = INSTEAD.get(name, "Leave it out.")
            raise ValueError(f"{kind} supports only {name}={ACCEPTED[name][0]!r}; got {given!r}. {advice}")
