"""The tensors of a study's model, worked out without torch, so that a site can see them early."""

from collections.abc import Iterator

from safe_tui.study.defaults import RESNETS
from safe_tui.study.settings import Study

_Shape = tuple[int, ...]
_Entry = tuple[str, tuple[str, _Shape]]


def model_layout(study: Study) -> dict[str, tuple[str, _Shape]]:
    """Each tensor's dtype and shape."""
    model, data = study.model, study.data
    body: list[_Entry] = []
    features = data.width if model.kind == "linear" else model.hidden
    if data.kind == "image" and model.kind in RESNETS:
        body, features = list(_resnet(data.channels, model.width, data.is_volume)), 8 * model.width
    elif data.kind == "image" and model.kind == "cnn":
        body = [
            *_layer("0", model.width, data.channels, 5, 5),
            *_layer("3", 2 * model.width, model.width, 5, 5),
            *_layer("7", model.hidden, model.dense_inputs(data.size)),
        ]
    elif model.kind == "mlp":
        body = _layer("1" if data.kind == "image" else "0", model.hidden, data.width)
    last = _layer("classifier", len(data.classes), features)
    return {f"body.{name}": form for name, form in body} | dict(last)


def _layer(name: str, *shape: int) -> list[_Entry]:
    return [(f"{name}.weight", ("float32", shape)), (f"{name}.bias", ("float32", shape[:1]))]


def _resnet(channels: int, width: int, volumes: bool) -> Iterator[_Entry]:
    def pair(
        kernel: str, norm: str, outputs: int, inputs: int, depth: int, side: int
    ) -> Iterator[_Entry]:
        yield f"{kernel}.weight", ("float32", (outputs, inputs, *[depth] * volumes, side, side))
        for part in ("weight", "bias", "running_mean", "running_var"):
            yield f"{norm}.{part}", ("float32", (outputs,))
        yield f"{norm}.num_batches_tracked", ("int64", ())

    yield from pair("conv1", "bn1", width, channels, 3, 7)
    inputs = width
    for stage in range(4):
        outputs, depth = width << stage, 1 if stage else 3
        for block in (f"layer{stage + 1}.0", f"layer{stage + 1}.1"):
            yield from pair(f"{block}.conv1", f"{block}.bn1", outputs, inputs, depth, 3)
            yield from pair(f"{block}.conv2", f"{block}.bn2", outputs, outputs, depth, 3)
            if inputs != outputs:
                yield from pair(
                    f"{block}.downsample.0", f"{block}.downsample.1", outputs, inputs, 1, 1
                )
            inputs = outputs
