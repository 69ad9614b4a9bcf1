"""The architectures that a study can name, so that no code reaches a site, and their tensors."""

from safe_tui.models.architecture import Architecture
from safe_tui.models.cnn import Cnn
from safe_tui.models.linear import Linear
from safe_tui.models.mlp import Mlp
from safe_tui.models.regression import Regression
from safe_tui.models.resnet import Mc3, ResNet18
from safe_tui.models.vit import Vit

__all__ = ["ARCHITECTURES", "Architecture"]

ARCHITECTURES: dict[str, type[Architecture]] = {
    "mlp": Mlp,
    "linear": Linear,
    "regression": Regression,
    "cnn": Cnn,
    "resnet18": ResNet18,
    "vit": Vit,
    "mc3-18": Mc3,
}
