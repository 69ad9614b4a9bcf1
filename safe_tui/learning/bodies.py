"""The layers that turn inputs into features, for each kind of model."""

from collections import OrderedDict

from torch import Tensor, nn

from safe_tui.study.image_schema import ImageSchema
from safe_tui.study.settings import Study


def body_for(study: Study) -> tuple[nn.Sequential, int]:
    """A body with fresh weights, and the number of its features."""
    model, data = study.model, study.data
    if isinstance(data, ImageSchema):
        if model.kind == "cnn":
            return _cnn(
                data.channels, model.width, model.dense_inputs(data.size), model.hidden
            ), model.hidden
        if model.kind in ("resnet18", "mc3-18"):
            return _resnet18(data.channels, model.width, data.is_volume), 8 * model.width
    flatten = [nn.Flatten()] if isinstance(data, ImageSchema) else []
    if model.kind == "mlp":
        return nn.Sequential(*flatten, nn.Linear(data.width, model.hidden), nn.ReLU()), model.hidden
    return nn.Sequential(*flatten), data.width


def _cnn(channels: int, width: int, dense_inputs: int, hidden: int) -> nn.Sequential:
    """The network of McMahan et al. (2017). Pooling before the ReLU gives the same, for less."""
    return nn.Sequential(
        *(nn.Conv2d(channels, width, 5, padding=2), nn.MaxPool2d(2), nn.ReLU()),
        *(nn.Conv2d(width, 2 * width, 5, padding=2), nn.MaxPool2d(2), nn.ReLU()),
        *(nn.Flatten(), nn.Linear(dense_inputs, hidden), nn.ReLU()),
    )


def _resnet18(channels: int, width: int, volumes: bool) -> nn.Sequential:
    """ResNet-18, under the tensor names that published weights have.

    For volumes it is MC3-18 (Tran et al. 2018): only the stem and the first stage look across
    slices, and no layer thins them out.
    """
    across = 3 if volumes else None
    layers: OrderedDict[str, nn.Module] = OrderedDict(
        conv1=_convolution(channels, width, 7, 2, across),
        bn1=_norm(width, volumes),
        relu=nn.ReLU(inplace=True),
    )
    if not volumes:
        layers["maxpool"] = nn.MaxPool2d(3, 2, 1)
    layers["layer1"] = nn.Sequential(*(_Block(width, width, across) for _ in range(2)))
    within = 1 if volumes else None
    for stage in (2, 3, 4):
        width *= 2
        layers[f"layer{stage}"] = nn.Sequential(
            _Block(width // 2, width, within), _Block(width, width, within)
        )
    layers["pool"] = nn.AdaptiveAvgPool3d(1) if volumes else nn.AdaptiveAvgPool2d(1)
    layers["flatten"] = nn.Flatten()
    return nn.Sequential(layers)


class _Block(nn.Module):
    """A residual block. One that widens also halves the height and the width."""

    def __init__(self, inputs: int, outputs: int, depth: int | None) -> None:
        super().__init__()
        stride, volumes = outputs // inputs, depth is not None
        self.conv1 = _convolution(inputs, outputs, 3, stride, depth)
        self.bn1 = _norm(outputs, volumes)
        self.conv2 = _convolution(outputs, outputs, 3, 1, depth)
        self.bn2 = _norm(outputs, volumes)
        self.downsample = nn.Sequential()
        if stride > 1:
            self.downsample.append(_convolution(inputs, outputs, 1, stride, depth))
            self.downsample.append(_norm(outputs, volumes))

    def forward(self, inputs: Tensor) -> Tensor:
        residual: Tensor = self.bn2(self.conv2(self.bn1(self.conv1(inputs)).relu()))
        shortcut: Tensor = self.downsample(inputs)
        return (residual + shortcut).relu()


def _convolution(inputs: int, outputs: int, side: int, stride: int, depth: int | None) -> nn.Module:
    """`depth` is the kernel's extent across slices, and None for flat images."""
    layer: nn.Conv2d | nn.Conv3d
    if depth is None:
        layer = nn.Conv2d(inputs, outputs, side, stride, side // 2, bias=False)
    else:
        kernel, padding = (depth, side, side), (depth // 2, side // 2, side // 2)
        layer = nn.Conv3d(inputs, outputs, kernel, (1, stride, stride), padding, bias=False)
    nn.init.kaiming_normal_(layer.weight, mode="fan_out", nonlinearity="relu")
    return layer


def _norm(channels: int, volumes: bool) -> nn.Module:
    return nn.BatchNorm3d(channels) if volumes else nn.BatchNorm2d(channels)
