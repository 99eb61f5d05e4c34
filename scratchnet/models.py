"""Models: graphs of layers that can be trained, run and saved."""

import copy
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from contextlib import contextmanager
from functools import wraps
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from scratchnet import saving
from scratchnet.archive import write_archive
from scratchnet.arguments import end_tensors, finite_rows, validation_pair, verbosity, writable, yields_batches
from scratchnet.backend import Shape, ceil_div, get_device, to_host
from scratchnet.backend.cluster import ALONE, Cluster
from scratchnet.callbacks import Callback, History
from scratchnet.config import one_of, whole_number
from scratchnet.engine import Batch, Engine, Examples, jobs
from scratchnet.engine.logits import up_to_logits
from scratchnet.engine.outputs import Outputs
from scratchnet.ensembles import name_members, spelled_out, take_after
from scratchnet.files import StrPath, atomic_write
from scratchnet.layer_names import by_name, name_apart
from scratchnet.layers import Chain, Ensemble, Input, InputLayer, Layer
from scratchnet.layers.tensors import Tensor, nodes_between
from scratchnet.layers.weights import checked_shape
from scratchnet.names import name_array
from scratchnet.pixels import PixelStyle, remeasured
from scratchnet.saving import load_model, model_state, model_tree, restore_state
from scratchnet.summary import summary_text
from scratchnet.training.examples import checked_examples, checked_inputs
from scratchnet.training.feeds import ArrayFeed, Feed, IterableFeed
from scratchnet.training.loop import SCHEDULE_ENDED, Logs, Run, Tally, check_finite, score, train_step
from scratchnet.training.progress import Progress
from scratchnet.training.splits import stratified_split
from scratchnet.training.trainable import Trainable
from scratchnet.wiring import Wiring, reconnect

__all__ = ["Model", "Sequential", "clone_model", "load_model"]

REMOVED = {
    "fit_generator": "model.fit(batches, ...)",
    "evaluate_generator": "model.evaluate(batches)",
    "predict_generator": "model.predict(batches)",
    "predict_classes": "model.predict(x).argmax(axis=-1)",
    "predict_proba": "model.predict(x)",
}
SUBCLASSING = (
    "A model cannot be a subclass with call(), as there is no autograd. Run those lines on a symbolic tensor: "
    "inputs = sn.Input(shape); outputs = layer(inputs); model = sn.Model(inputs, outputs)."
)


class Model(Trainable):
    """The layers between an input tensor and one or more outputs. Arrays go in and out as NumPy, (N, H, W, C).

    `class_names` and `metadata` are yours to set, and are saved with the model. So is `pixel_style`, which says how
    pictures are prepared for it: `fit` measures that, but keeps your choice of "pictures", "range" and "shape".
    """

    saved_attributes = ("seed", "steps_taken", "class_names", "pixel_style", "metadata")
    _tensors: list[Tensor]  # the input, and then the outputs
    _wiring: Wiring | None

    def __init__(self, inputs: Any = None, outputs: Any = None, **kwargs: Any) -> None:
        if inputs is None and outputs is None:
            raise TypeError(SUBCLASSING)
        self._set_up(**kwargs)
        start, *outputs = self._tensors = end_tensors(inputs, outputs)
        nodes, ends, order = nodes_between(start, outputs)
        first = InputLayer(start.shape[1:]) if start.sources else start.layer
        self.wire(nodes, ends if ends[1:] else (), [first, *order])
        name_apart(self.layers)
        self.name = "functional" if self.name == "model" and self.has_default_name else self.name
        self.input_shape, self._wiring = start.shape[1:], Wiring(self)
        self.output_shape = self.compute_output_shape(self.input_shape)
        if not self.trainable:
            self.trainable = False  # now for its layers too

    def _set_up(self, *, device: str = "cpu", dtype: DTypeLike = "float32", **kwargs: Any) -> None:
        if hasattr(self, "call"):
            raise TypeError(SUBCLASSING)
        super().__init__(**kwargs)
        self._device = get_device(device)
        self._idle_engines: deque[Engine] = deque(maxlen=1)
        self.dtype = np.dtype(one_of("dtype", np.dtype(dtype).name, ("float32", "float64")))
        self.class_names: Sequence[Any] | None = None
        self.pixel_style: PixelStyle | None = None
        self.metadata: dict[str, Any] = {}
        self._tensors = []
        self._wiring = Wiring(self)

    @property
    def device(self) -> str:
        return self._device.name

    @property
    def inputs(self) -> list[Tensor]:
        self._require_built()
        return self._tensors[:1]

    @property
    def outputs(self) -> list[Tensor]:
        self._require_built()
        return self._tensors[1:]

    @property
    def input(self) -> Tensor:
        return self._sources[0] if self._sources and self.wiring is None else self.inputs[0]

    @property
    def output(self) -> Any:
        """As in Keras, a Sequential inside another model gives its tensor there."""
        if self._sources and self.wiring is None:
            return Tensor(self, self._sources)
        return self.outputs if self.ends else self.outputs[0]

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if name in REMOVED:
                raise AttributeError(f"Keras 3 removed {name}. Write {REMOVED[name]}.")
            return object.__getattribute__(self, name)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_idle_engines": deque(maxlen=1), "_tensors": []}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if self._wiring and self._wiring.holds_for(self):
            self._link()

    def get_config(self) -> dict[str, Any]:
        config = {"layers": self.layers, "name": self.name, "input_shape": self.input_shape, "dtype": self.dtype.name}
        return config if self.wiring is None else config | {"wiring": self.wiring, "ends": self.ends}

    @classmethod
    def from_saved(cls, **config: Any) -> "Model":
        """The reverse of `get_config`."""
        if "wiring" not in config:
            return cls(**config)
        layers, wiring, ends, _ = map(config.pop, ("layers", "wiring", "ends", "input_shape"))
        tensors, model = [layers[0].output], cls.__new__(cls)  # a subclass's __init__ would make its layers again
        for place, sources in wiring:
            tensors.append(Tensor.made_by(layers[place], tuple(tensors[source] for source in sources)))
        Model.__init__(model, tensors[0], [tensors[end] for end in ends or [-1]], **config)
        return model._listing(layers)

    def unwrapped(self) -> "Model":
        """An uncompiled copy whose `layers` are those inside its ensembles and nested models, member by member."""
        name_members(twin := copy.deepcopy(self))
        start = Input(self.input_shape or ())
        model = Model(start, spelled_out(twin, start), name=self.name, device=self.device, dtype=self.dtype)
        saving.restore_attributes(model, saving.attributes_of(twin))
        model.trained_on, model.run_eagerly = self.trained_on, self.run_eagerly
        return model._listing(model.layers[:1])

    def _listing(self, first: list[Layer]) -> "Model":
        """Itself, with `layers` beginning with these, and the rest in the order in which they run."""
        self._wiring = Wiring(self.wire(self.nodes, self.ends, first))
        return self

    @wraps(Trainable.compile)
    def compile(self, *args: Any, **kwargs: Any) -> None:
        self._require_one_output("train or evaluate")
        super().compile(*args, **kwargs)

    def build(self, input_shape: Shape) -> None:
        """Create the weights for inputs of this shape, given as in Keras: (None, 28, 28, 1)."""
        if input_shape[0] is None:
            self.connect(checked_shape(input_shape[1:]))

    def connect(self, input_shape: Shape) -> Shape:
        self._follow_changes()
        self._require_one_output("be a layer")
        was_built, shape = self.output_shape is not None, super().connect(input_shape)
        if not was_built:
            self._link()
        return shape

    def get_layer(self, name: str | None = None, index: int | None = None) -> Layer:
        """The layer of this name, or at this place in `layers`."""
        if (name is None) == (index is None):
            raise ValueError("get_layer takes either a name or an index.")
        if index is not None:
            return self.layers[index]
        named = by_name(self) | {layer.name: layer for layer in self.layers}
        name = name if name in named else str(name).replace("re_lu", "relu")  # as Keras spells it
        return named[one_of("name", name, list(named))]

    def fit(
        self,
        x: ArrayLike | Iterable[Any],
        y: ArrayLike | None = None,
        batch_size: int | None = None,
        epochs: int = 1,
        verbose: int | str = "auto",
        callbacks: Iterable[Callback] | None = None,
        validation_split: float = 0.0,
        validation_data: Any = None,
        shuffle: bool = True,
        class_weight: Mapping[int, float] | None = None,
        *,
        initial_epoch: int = 0,
        steps_per_epoch: int | None = None,
        validation_steps: int | None = None,
        cluster: Cluster = ALONE,
    ) -> History:
        """Train on arrays, in batches of 32 by default, or on an iterable of (x, y) batches.

        `validation_split` holds out the same stratified sample at every call. `validation_data` is (x, y) or batches.
        With a `cluster` from `sn.mpi.world()`, its processes share out each batch. All must pass the same data.
        """
        if validation_split and (y is None or validation_data is not None):
            raise ValueError("validation_split needs arrays x and y, and cannot be combined with validation_data.")
        if validation_split:
            (x, y), validation_data = self._split(x, y, validation_split)
        if batch_size is None and y is not None:
            batch_size = 32
        training = self._feed(x, y, batch_size, steps_per_epoch, class_weight)
        if y is not None:
            self.pixel_style = remeasured(self.pixel_style, self.checked_inputs(x)[0])
        validation = None
        if validation_data is not None:
            validation = self._feed(*validation_pair(validation_data), None, validation_steps, cluster=cluster)
        if cluster.size > 1:
            self._agree(cluster, [feed and (feed.steps, feed.fingerprint()) for feed in (training, validation)])
        history = History()
        run = Run(
            *(self, Engine(self, self._device, self.dtype, cluster), training, validation),
            callbacks=[*(callbacks or ()), history],
            shuffle=bool(shuffle),
            verbose=verbosity(verbose) if cluster.rank == 0 else 0,
            next_epoch=whole_number("initial_epoch", initial_epoch, least=0),
            epochs=whole_number("epochs", epochs, least=0),
        )
        self.release_memory()
        try:
            run.fit()
        finally:
            self.history, history.model = history, None  # a cycle would keep the model until the next collection
        return history

    def evaluate(
        self,
        x: ArrayLike | Iterable[Any],
        y: ArrayLike | None = None,
        batch_size: int | None = None,
        verbose: int | str = "auto",
        *,
        steps: int | None = None,
        return_dict: bool = False,
    ) -> Any:
        """The mean loss, or [loss, *metrics] in the order of `compile`."""
        feed = self._feed(x, y, batch_size, steps)
        with self.engine() as engine, Progress("Evaluating", feed.steps, verbosity(verbose)) as progress:
            logs = score(self, engine, feed.epoch(), progress)
            progress.finish(logs)
        self.release_memory()  # on a GPU, its traces hold on to this call's data
        return _reported(logs, return_dict)

    def predict(
        self, x: Any, batch_size: int | None = None, verbose: int | str = "auto", steps: int | None = None
    ) -> Any:
        """The outputs for each row of x, or of the batches that it yields. Several outputs come as a list.

        The default batch size is chosen for speed.
        """
        if yields_batches(x):
            steps = whole_number("steps", steps) if steps else len(x) if isinstance(x, Sized) else None
            parts = []
            with Progress("Predicting", steps, verbosity(verbose)) as progress:
                for item in islice(x, steps):
                    parts.append(self._predict(item[0] if isinstance(item, tuple) else item, batch_size))
                    progress.advance(len(parts[-1][0]))
                progress.finish({})
            if not parts:
                raise ValueError("x gave no batches.")
            outputs = [np.concatenate(each) for each in zip(*parts, strict=True)]
        else:
            x = x[: whole_number("steps", steps) * (batch_size or 32)] if steps else x
            outputs = self._predict(x, batch_size, verbose)
        return outputs if self.ends else outputs[0]

    def _predict(self, x: Any, batch_size: int | None, verbose: int | str = 0, training: bool = False) -> list[Any]:
        x, output_shape = self.checked_inputs(x)
        shapes: Any = output_shape if self.ends else [output_shape]
        outputs, job = [np.empty((len(x), *shape), self.dtype) for shape in shapes], Outputs(training)
        with self.engine() as engine:
            size = engine.inference_batch_size if batch_size is None else whole_number("batch_size", batch_size)
            engine.expect(steps := ceil_div(len(x), size))
            with Progress("Predicting", steps, verbosity(verbose)) as progress:
                for start in range(0, len(x), size):
                    results = engine.run(job, Batch(Examples(x[start : start + size])), self.steps_taken + self._calls)
                    for out, result in zip(outputs, results, strict=True):
                        out[start : start + size] = to_host(result)
                    progress.advance(min(size, len(x) - start))
                progress.finish({})
        return outputs

    def _compute(self, x: Any, training: bool) -> Any:
        self._calls += training  # for new random numbers
        outputs = self._predict(x, len(x) if training else None, training=bool(training))
        return outputs if self.ends else outputs[0]

    def predict_on_batch(self, x: ArrayLike) -> np.ndarray:
        """`predict` with no progress output: (N, ...) -> (N, outputs)."""
        return self.predict(x, verbose=0)

    def predict_labels(self, x: ArrayLike) -> np.ndarray:
        """Each row's likeliest class: its name if the model has `class_names`, and otherwise its number.

        A single output is the probability of class 1, or its logit if the loss says so.
        """
        self._require_one_output("give labels")
        x = finite_rows("input", self.checked_inputs(x)[0])
        outputs = finite_rows("output", self.predict(x, verbose=0))
        is_logit = self.compiled and getattr(self.loss, "from_logits", False) and not up_to_logits(self)
        middle = 0 if is_logit else 0.5
        classes = outputs.argmax(axis=-1) if outputs.shape[-1] > 1 else (outputs[..., 0] > middle).astype(np.intp)
        return classes if self.class_names is None else name_array(self.class_names)[classes]

    def train_on_batch(
        self, x: ArrayLike, y: ArrayLike, *, class_weight: Mapping[int, float] | None = None, return_dict: bool = False
    ) -> Any:
        """Take one step. Returns the batch's scores from before it, as `evaluate` does."""
        batch = Batch(self._examples(x, y, class_weight))
        self.claim_optimizer()
        if self.optimizer.schedule_has_ended:
            raise ValueError(SCHEDULE_ENDED)
        with self.engine() as engine:
            logs = Tally(engine.device, self.metrics).add(train_step(self, engine, batch), batch).logs()
        check_finite(self, logs["loss"], f"at step {self.steps_taken}")
        return _reported(logs, return_dict)

    def gradients(self, x: ArrayLike, y: ArrayLike) -> dict[str, np.ndarray]:
        """What the next training step would hand the optimizer for this batch, by "layer/weight". Nothing changes."""
        batch, job = Batch(self._examples(x, y)), jobs.Gradients(self.loss)
        names = {layer: name for name, layer in by_name(self).items()}
        with self.engine() as engine:
            gradients = engine.run(job, batch, self.steps_taken)
        weights = job.chain(self).trainable_weights
        return {
            f"{names.get(w.layer, self.name)}/{w.name}": to_host(g)[0] for w, g in zip(weights, gradients, strict=True)
        }

    def summary(
        self,
        line_length: int | None = None,
        positions: Sequence[float] | None = None,
        print_fn: Callable[[str], object] | None = None,
        expand_nested: bool = False,
        show_trainable: bool = False,
    ) -> None:
        """Print each layer's output shape and number of parameters. Columns are always as wide as their text."""
        self._require_built()
        table = summary_text(self, expand_nested, show_trainable)
        (print_fn or print)(f'Model "{self.name}" on {self.device}\n{table}')

    def save(self, filepath: StrPath | None = None, overwrite: bool = True, *, path: StrPath | None = None) -> None:
        """Write the architecture, weights and `compile` settings as one .npz, whatever the name ends in.

        An old file survives a failure.
        """
        self._require_built()
        saving.check_attributes(self)
        write_archive(writable(filepath or path, overwrite), model_tree(self))

    def save_weights(self, filepath: StrPath, overwrite: bool = True) -> None:
        """Write only the weights, moving statistics included."""
        self._require_built()
        write_archive(writable(filepath, overwrite), saving.weights_tree(self))

    def load_weights(self, filepath: StrPath) -> None:
        """Take the weights from a file of `save_weights`, `save` or a checkpoint, of the same architecture."""
        self._require_built()
        saving.read_weights(filepath, self)

    def export(self, filepath: StrPath, format: str = "onnx") -> None:
        """Write an ONNX file that computes `predict`, preprocessing included. It needs the onnx extra."""
        one_of("format", format, ("onnx",))
        self._require_one_output("be exported")
        self._require_built()
        from scratchnet.onnx_export import onnx_bytes

        with atomic_write(filepath) as file:
            file.write(onnx_bytes(self, self.class_names))

    @contextmanager
    def engine(self) -> Iterator[Engine]:
        """An engine that nobody else is using. Its traces and memory serve the next call too."""
        try:
            engine = self._idle_engines.pop()
        except IndexError:
            engine = Engine(self, self._device, self.dtype, ALONE)
        with engine.running():
            yield engine
        self._idle_engines.append(engine)

    def release_memory(self) -> None:
        """Free the working memory that is kept to make the next `predict` or `train_on_batch` fast."""
        self._idle_engines.clear()

    def checked_inputs(self, x: Any) -> tuple[np.ndarray, Shape]:
        """x as an array that the model takes, and the shape of one output. Builds the model if need be."""
        if isinstance(x, list) and len(x) == 1 and np.shape(x[0])[1:] == self.input_shape:
            (x,) = x  # an array for each of `inputs`
        x = checked_inputs(x, self.input_shape)
        if self.layers and self.output_shape is None:
            self.connect(checked_shape(x.shape[1:]))
        return x, self._require_built()

    def _link(self) -> None:
        """Pass a tensor through the layers, which gives each its `input` and `output`."""
        if self.output_shape and self.input_shape:
            start = (self._tensors or [Input(self.input_shape) if self.wiring is None else self.layers[0].output])[0]
            for layer in self.layers:
                if layer._sources and layer._sources[0].origin is start.origin:  # from before a change
                    layer._sources = None
            ends = self.follow(start, lambda layer, x: Tensor.made_by(layer, x if layer.takes_list else (x,)))
            self._tensors = [start, *(ends if self.ends else [ends])]

    def _follow_changes(self) -> None:
        """Work out the shapes again if a list of layers has changed, here or in a nested model."""
        if self._wiring and self._wiring.holds_for(self):
            return
        if self.wiring is not None and self._wiring and self.layers != self._wiring.own:
            self.layers[:] = self._wiring.own
            raise ValueError(
                "A Model's layers cannot be changed. Write sn.Model(model.input, model.layers[-2].output)."
            )
        self._wiring = None  # until the shapes fit
        try:
            reconnect(self)
        except ValueError as error:
            raise ValueError(f"The layers of {self.name} were changed, and no longer fit together: {error}") from None
        self._wiring = Wiring(self)
        self._link()

    def _require_built(self) -> Shape:
        self._follow_changes()
        if self.output_shape is None or not self.layers:
            raise ValueError("The model is not built yet. Give it layers, starting with sn.Input(shape).")
        return self.output_shape

    def _require_one_output(self, to: str) -> None:
        if self.ends:
            raise ValueError(
                f"A model with several outputs can only predict. To {to}, take one: "
                "sn.Model(model.input, model.outputs[0])."
            )

    def _require_compiled(self) -> None:
        self._require_one_output("train or evaluate")
        if not self.compiled:
            raise ValueError("Call model.compile(optimizer=..., loss=...) first.")

    def _examples(self, x: Any, y: Any, class_weight: Mapping[int, float] | None = None) -> Examples:
        self._require_compiled()
        x, output_shape = self.checked_inputs(x)
        return checked_examples(x, y, self.loss, output_shape, class_weight)

    def _agree(self, cluster: Cluster, data: object) -> None:
        """Take the first process's weights and seeds."""
        if cluster.broadcast(data) != data:
            raise ValueError(f"Process {cluster.rank} was given other data than process 0.")
        restore_state(self, cluster.broadcast(model_state(self)))

    def _split(self, x: Any, y: Any, fraction: float) -> list[tuple[np.ndarray, np.ndarray]]:
        x, y, _ = self._examples(x, y)
        classes = np.zeros(len(y)) if (known := self.loss.classes(y)) is None else known
        return [(x[rows], y[rows]) for rows in stratified_split(classes, fraction)]

    def _feed(
        self,
        x: Any,
        y: Any,
        batch_size: int | None,
        steps: int | None,
        class_weight: Mapping[int, float] | None = None,
        cluster: Cluster = ALONE,
    ) -> Feed:
        self._require_compiled()
        steps = None if steps is None else whole_number("steps", steps)
        if y is None and not hasattr(x, "shape"):
            if batch_size not in (None, getattr(x, "batch_size", None)):
                raise ValueError("batch_size cannot be set when x yields its own batches.")
            return IterableFeed(x, lambda x, y: self._examples(x, y, class_weight), steps)
        examples = self._examples(x, y, class_weight)
        if batch_size is None:
            with self.engine() as engine:
                batch_size = cluster.size * cluster.broadcast(engine.inference_batch_size)
        return ArrayFeed(examples, whole_number("batch_size", batch_size), self._device, steps)


class Sequential(Model, Chain):
    """A model of layers that are applied one after another."""

    def __init__(self, layers: Iterable[Layer | Tensor] = (), **kwargs: Any) -> None:
        self._set_up(**kwargs)
        for layer in layers:
            self.add(layer)

    def add(self, layer: Layer | Tensor) -> None:
        """Append a layer. It is built at once if the input's shape is known, and otherwise at the first data."""
        layer = layer.output if isinstance(layer, InputLayer) else layer
        if isinstance(layer, Tensor) and not layer.sources and not self.layers:
            self.input_shape, self._tensors = layer.shape[1:], [layer]
            return
        if not isinstance(layer, Layer):
            raise TypeError(f"Expected a layer such as layers.Dense(10), or an Input in first place; got {layer!r}.")
        if not set(self.walk()).isdisjoint(layer.walk()):
            raise ValueError(f"{layer.name} is already in this model. Make a new layer for each place.")
        self._follow_changes()
        if (self.layers or self.input_shape) and layer.output_shape is None:
            layer.input_shape = None  # Keras ignores the argument here
        if not self.layers:
            self.input_shape = self.input_shape or layer.input_shape
        name_apart([layer], taken={other.name for other in self.layers})
        if shape := self.output_shape or self.input_shape:
            self.output_shape = layer.connect(shape)
        if isinstance(layer, Ensemble):
            take_after(self, layer)
        self.layers.append(layer)
        self._wiring = Wiring(self)
        self._link()

    def pop(self) -> Layer:
        """Remove the last layer, and return it."""
        layer = self.layers.pop()
        self._follow_changes()
        return layer


def clone_model(model: Model) -> Model:
    """The same architecture with new weights, and not compiled."""
    description = saving.describe(model, parts := [])  # type: ignore[var-annotated]
    clone = saving.construct(description, {type(each).__name__: type(each) for each in parts})
    clone._device = get_device(model.device)
    return clone


saving.BUILT_IN.update(Model=Model, Sequential=Sequential)


def _reported(logs: Logs, as_dict: bool) -> Any:
    if as_dict:
        return logs
    return list(logs.values()) if len(logs) > 1 else logs["loss"]
