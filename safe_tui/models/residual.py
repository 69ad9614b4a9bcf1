"""The layers of a ResNet, in torch."""

from collections import OrderedDict

from torch import Tensor, nn


def resnet18(channels: int, width: int, volumes: bool, pools_slices: bool) -> nn.Sequential:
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
    elif pools_slices:
        layers["maxpool"] = _SlicePool()
    layers["layer1"] = nn.Sequential(*(_ResidualBlock(width, width, across) for _ in range(2)))
    within = 1 if volumes else None
    for stage in (2, 3, 4):
        width *= 2
        layers[f"layer{stage}"] = nn.Sequential(
            _ResidualBlock(width // 2, width, within), _ResidualBlock(width, width, within)
        )
    layers["pool"] = nn.AdaptiveAvgPool3d(1) if volumes else nn.AdaptiveAvgPool2d(1)
    layers["flatten"] = nn.Flatten()
    return nn.Sequential(layers)


class _SlicePool(nn.Module):
    """A max-pool of (1, 3, 3). On a GPU, that of volumes adds its gradients up in any order."""

    def forward(self, inputs: Tensor) -> Tensor:
        pooled = nn.functional.max_pool2d(inputs.flatten(1, 2), 3, 2, 1)
        return pooled.reshape(-1, *inputs.shape[1:3], *pooled.shape[2:])


class _ResidualBlock(nn.Module):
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
