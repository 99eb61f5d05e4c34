"""Sequential: a list of layers that can be trained, run and saved."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from scratchnet import losses
from scratchnet.archive import read_archive, write_archive
from scratchnet.backend import Shape, ceil_div, get_device, to_host
from scratchnet.backend.cluster import ALONE, Cluster
from scratchnet.callbacks import Callback, History
from scratchnet.config import one_of, whole_number
from scratchnet.engine import Batch, Engine, Examples, jobs
from scratchnet.engine.batch import classes_of
from scratchnet.files import StrPath, atomic_write
from scratchnet.layer_names import by_name
from scratchnet.layers import Chain, Ensemble, Input, Layer
from scratchnet.layers.weights import checked_shape
from scratchnet.names import name_array
from scratchnet.pixels import PixelStyle, check_style, remeasured, shared_style
from scratchnet.saving import construct, model_state, model_tree, restore_state
from scratchnet.tables import text_table
from scratchnet.training.examples import check_scoring, checked_examples, checked_inputs
from scratchnet.training.feeds import ArrayFeed, Feed, IterableFeed
from scratchnet.training.loop import SCHEDULE_ENDED, Logs, Run, Tally, check_finite, score, train_step
from scratchnet.training.progress import Progress
from scratchnet.training.splits import stratified_split
from scratchnet.training.trainable import Trainable


class Sequential(Trainable):
    """Layers applied one after another. Arrays go in and come out as NumPy, (N, H, W, C), on either device.

    `class_names` and `metadata` are yours to set, and are saved with the model. So is `pixel_style`, which says how
    pictures are prepared for it: `fit` measures that, but keeps your choice of "pictures", "range" and "shape".
    """

    saved_attributes = ("seed", "steps_taken", "class_names", "pixel_style", "metadata")

    def __init__(
        self,
        layers: Iterable[Layer | Input] = (),
        *,
        device: str = "cpu",
        dtype: DTypeLike = "float32",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._device = get_device(device)
        self._idle_engines: deque[Engine] = deque(maxlen=1)
        self.dtype = np.dtype(one_of("dtype", np.dtype(dtype).name, ("float32", "float64")))
        self.class_names: Sequence[Any] | None = None
        self.pixel_style: PixelStyle | None = None
        self.metadata: dict[str, Any] = {}
        self._wiring: _Wiring | None = _Wiring(self)
        for layer in layers:
            self.add(layer)

    @property
    def device(self) -> str:
        return self._device.name

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_idle_engines": deque(maxlen=1)}

    def get_config(self) -> dict[str, Any]:
        return {"layers": self.layers, "name": self.name, "input_shape": self.input_shape, "dtype": self.dtype.name}

    def add(self, layer: Layer | Input) -> None:
        """Append a layer. It is built at once if the input's shape is known, and otherwise at the first data."""
        if isinstance(layer, Input) and not self.layers:
            self.input_shape = layer.shape
            return
        if not isinstance(layer, Layer):
            raise TypeError(f"Expected a layer such as layers.Dense(10), or an Input in first place; got {layer!r}.")
        if not set(self.walk()).isdisjoint(layer.walk()):
            raise ValueError(f"{layer.name} is already in this model. Make a new layer for each place.")
        self._follow_changes()
        names, stem, count = {other.name for other in self.layers}, layer.name, 0
        while layer.name in names and layer.has_default_name:
            layer.name = f"{stem}_{(count := count + 1)}"
        if not self.layers:
            self.input_shape = self.input_shape or layer.input_shape
        if shape := self.output_shape or self.input_shape:
            self.output_shape = layer.connect(shape)
        if isinstance(layer, Ensemble):
            self._take_after(layer)
        self.layers.append(layer)
        self._wiring = _Wiring(self)

    def connect(self, input_shape: Shape) -> Shape:
        self._follow_changes()
        return super().connect(input_shape)

    def get_layer(self, name: str) -> Layer:
        """The layer of this name."""
        named = by_name(self) | {layer.name: layer for layer in self.layers}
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
            arrays = isinstance(validation_data, tuple | list) and not isinstance(validation_data[0], tuple)
            if arrays and len(validation_data) != 2:
                raise ValueError(f"validation_data must be (x, y); got {len(validation_data)} items.")
            val_x, val_y = validation_data if arrays else (validation_data, None)
            validation = self._feed(val_x, val_y, None, validation_steps, cluster=cluster)
        if cluster.size > 1:
            self._agree(cluster, [feed and (feed.steps, feed.fingerprint()) for feed in (training, validation)])
        history = History()
        run = Run(
            *(self, Engine(self, self._device, self.dtype, cluster), training, validation),
            callbacks=[*(callbacks or ()), history],
            shuffle=bool(shuffle),
            verbose=_verbosity(verbose) if cluster.rank == 0 else 0,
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
        """The mean loss, or [loss, accuracy] if accuracy is a metric."""
        feed = self._feed(x, y, batch_size, steps)
        with self.engine() as engine, Progress("Evaluating", feed.steps, _verbosity(verbose)) as progress:
            logs = score(self, engine, feed.epoch(), progress)
            progress.finish(logs)
        self.release_memory()  # on a GPU, its traces hold on to this call's data
        return _reported(logs, return_dict)

    def predict(self, x: ArrayLike, batch_size: int | None = None, verbose: int | str = "auto") -> np.ndarray:
        """The outputs for each row of x. The default batch size is chosen for speed."""
        x, output_shape = self.checked_inputs(x)
        out = np.empty((len(x), *output_shape), self.dtype)
        with self.engine() as engine:
            size = engine.inference_batch_size if batch_size is None else whole_number("batch_size", batch_size)
            engine.expect(steps := ceil_div(len(x), size))
            with Progress("Predicting", steps, _verbosity(verbose)) as progress:
                for start in range(0, len(x), size):
                    out[start : start + size] = to_host(engine.predict(x[start : start + size]))
                    progress.advance(min(size, len(x) - start))
                progress.finish({})
        return out

    def predict_on_batch(self, x: ArrayLike) -> np.ndarray:
        """`predict` with no progress output: (N, ...) -> (N, outputs)."""
        return self.predict(x, verbose=0)

    def predict_labels(self, x: ArrayLike) -> np.ndarray:
        """Each row's likeliest class: its name if the model has `class_names`, and otherwise its number.

        A single output is the probability of class 1.
        """
        x = _finite("input", self.checked_inputs(x)[0])
        outputs = _finite("output", self.predict(x, verbose=0))
        classes = outputs.argmax(axis=-1) if outputs.shape[-1] > 1 else (outputs[..., 0] > 0.5).astype(np.intp)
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

    def summary(self, *, print_fn: Callable[[str], object] = print) -> None:
        """Print each layer's output shape and number of parameters."""
        self._require_built()
        rows = [("Layer", "Type", "Output shape", "Parameters")]
        for layer in self.layers:
            shape = (None, *(layer.output_shape or ()))
            rows.append((layer.name, type(layer).__name__, str(shape), f"{layer.count_params():,}"))
        total, trainable = self.count_params(), sum(weight.value.size for weight in self.trainable_weights)
        print_fn(
            f'Model "{self.name}" on {self.device}\n{text_table(rows, "<<<>")}\n'
            f"Total parameters: {total:,} ({trainable:,} trainable, {total - trainable:,} not)"
        )

    def save(self, path: StrPath) -> None:
        """Write the architecture, weights and `compile` settings as one .npz. An old file survives a failure."""
        self._require_built()
        _check_attributes(self)
        write_archive(path, model_tree(self))

    def export(self, filepath: StrPath, format: str = "onnx") -> None:
        """Write an ONNX file that computes `predict`, preprocessing included. It needs the onnx extra."""
        one_of("format", format, ("onnx",))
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
        x = checked_inputs(x, self.input_shape)
        if self.layers and self.output_shape is None:
            self.connect(checked_shape(x.shape[1:]))
        return x, self._require_built()

    def _take_after(self, ensemble: Ensemble) -> None:
        """Keep what its members know of their classes and their input, on which they must agree."""
        if not (members := _models_in(ensemble)):
            return
        numbers = range((members[0].output_shape or (0,))[-1])
        names = [list(numbers if member.class_names is None else member.class_names) for member in members]
        if other := next((each for each in names if list(map(str, each)) != list(map(str, names[0]))), None):
            raise ValueError(f"The ensemble's members have different class_names: {names[0]} and {other}.")
        style = shared_style([member.pixel_style for member in members])
        if not self.layers:
            self.pixel_style = style
        if any(member.class_names is not None for member in members):
            self.class_names = names[0]
        self.metadata = members[0].metadata | self.metadata

    def _follow_changes(self) -> None:
        """Work out the shapes again if a list of layers has changed, here or in a nested model."""
        if self._wiring and self._wiring.holds_for(self):
            return
        self._wiring = None  # until the shapes fit
        try:
            _reconnect(self)
        except ValueError as error:
            raise ValueError(f"The layers of {self.name} were changed, and no longer fit together: {error}") from None
        self._wiring = _Wiring(self)

    def _require_built(self) -> Shape:
        self._follow_changes()
        if self.output_shape is None or not self.layers:
            raise ValueError("The model is not built yet. Give it layers, starting with sn.Input(shape).")
        return self.output_shape

    def _require_compiled(self) -> None:
        if not self.compiled:
            raise ValueError("Call model.compile(optimizer=..., loss=...) first.")

    def _examples(self, x: Any, y: Any, class_weight: Mapping[int, float] | None = None) -> Examples:
        self._require_compiled()
        x, output_shape = self.checked_inputs(x)
        check_scoring(output_shape, self.loss, accuracy=bool(self.metrics))
        return checked_examples(x, y, self.loss, output_shape, class_weight)

    def _agree(self, cluster: Cluster, data: object) -> None:
        """Take the first process's weights and seeds."""
        if cluster.broadcast(data) != data:
            raise ValueError(f"Process {cluster.rank} was given other data than process 0.")
        restore_state(self, cluster.broadcast(model_state(self)))

    def _split(self, x: Any, y: Any, fraction: float) -> list[tuple[np.ndarray, np.ndarray]]:
        x, y, _ = self._examples(x, y)
        classes = classes_of(y) if isinstance(self.loss, losses.CategoricalCrossentropy) else np.zeros(len(y))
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
            if batch_size is not None:
                raise ValueError("batch_size cannot be set when x yields its own batches.")
            return IterableFeed(x, lambda x, y: self._examples(x, y, class_weight), steps)
        examples = self._examples(x, y, class_weight)
        if batch_size is None:
            with self.engine() as engine:
                batch_size = cluster.size * cluster.broadcast(engine.inference_batch_size)
        return ArrayFeed(examples, whole_number("batch_size", batch_size), self._device, steps)


def load_model(path: StrPath, custom_objects: Mapping[str, type] | None = None, *, device: str = "cpu") -> Sequential:
    """Open a file from `save` or a checkpoint, on either device. `custom_objects` maps names to your own classes."""
    target = get_device(device)
    classes = {"Sequential": Sequential, **(custom_objects or {})}
    with read_archive(path) as tree:
        model = construct(tree["architecture"], classes)
        for weight in model.all_weights:
            setattr(weight.layer, weight.name, weight.value.astype(model.dtype))
        restore_state(model, tree)
        _check_attributes(model)
        if tree["compiled"]:
            model.compile(**construct(tree["compiled"], classes))
            model.optimizer.iterations = tree["iterations"]
            model.optimizer.clear_slots()
            if model.optimizer.iterations:
                model.claim_optimizer()
    model._device = target
    return model


def _check_attributes(model: Sequential) -> None:
    names = model.class_names
    if names is not None and not (isinstance(names, list | tuple | np.ndarray) and all(map(np.isscalar, names))):
        raise ValueError(f"class_names must be a list of words or numbers; got {names!r:.80}.")
    if not isinstance(model.metadata, dict):
        raise ValueError(f"metadata must be a dict; got {model.metadata!r:.80}.")
    check_style(model.pixel_style)


def _models_in(layer: Layer) -> list[Sequential]:
    if isinstance(layer, Ensemble):
        return [model for member in layer.members for model in _models_in(member)]
    return [layer] if isinstance(layer, Sequential) else []


class _Wiring:
    """A model's lists of layers, as they were when its shapes were worked out."""

    def __init__(self, model: Chain) -> None:
        self._own = list(model.layers)
        inner = (each for layer in model.layers for each in layer.walk())
        self._nested = [(chain, list(chain.layers)) for chain in inner if isinstance(chain, Chain)]

    def holds_for(self, model: Chain) -> bool:
        return model.layers == self._own and all(chain.layers == layers for chain, layers in self._nested)


def _reconnect(layer: Layer) -> None:
    """Innermost first, renew the output shape of each built layer that holds a list of layers."""
    if any(isinstance(each, Chain) for each in layer.walk()):
        for inner in layer.inner_layers():
            _reconnect(inner)
        if layer.input_shape and layer.output_shape:
            layer.output_shape = layer.compute_output_shape(layer.input_shape)


def _finite(what: str, values: np.ndarray) -> np.ndarray:
    axes = tuple(range(1, values.ndim))
    if values.dtype.kind == "f" and not (sound := np.isfinite([values.min(axes), values.max(axes)]).all(axis=0)).all():
        raise ValueError(f"Row {sound.argmin()} has no label: its {what} holds NaN or infinite values.")
    return values


def _verbosity(verbose: int | str) -> int:
    return 1 if one_of("verbose", verbose, ("auto", 0, 1, 2)) == "auto" else int(verbose)


def _reported(logs: Logs, as_dict: bool) -> Any:
    if as_dict:
        return logs
    return list(logs.values()) if len(logs) > 1 else logs["loss"]
