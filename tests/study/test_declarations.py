import subprocess
import sys

SCRIPT = """
import sys
import coordinator.screens.app, institution_agent.screens.app, safe_tui.ui.auditor.app
from safe_tui.models import ARCHITECTURES
from safe_tui.steps import plan
from safe_tui.study.settings import Study
from safe_tui.valuation.metrics import METRICS

VIT = dict.fromkeys(("hidden_size", "num_hidden_layers", "num_attention_heads", "patch_size"), 2)
VIT |= {"model_type": "vit", "intermediate_size": 2, "layer_norm_eps": 1e-6, "qkv_bias": True}
VIT |= {"image_mean": [0.5] * 3, "image_std": [0.5] * 3}
for kind, architecture in ARCHITECTURES.items():
    size = [16] * (architecture.dimensions or 2)
    data = {"kind": "image", "classes": ["a", "b"], "size": size, "channels": 1}
    data |= {"label": "label", "intensity": "type", "mean": [0], "std": [1]}
    if architecture.dimensions == 0:
        age = {"name": "age", "kind": "number", "centre": 0, "scale": 1}
        data = {"classes": ["a", "b"], "label": "label", "features": [age]}
    model = {"kind": kind, "vit": VIT if architecture.is_configured else None}
    study = Study(sites=["a", "b"], model=model, data=data)
    assert all(step.layout and step.runs and step.readers for step in plan(study))
assert all(METRICS[name].title for name in METRICS)
print(sorted({"torch", "sklearn", "nibabel", "PIL", "pydicom", "opacus"} & set(sys.modules)))
"""


def test_declarations_and_screens_load_no_torch_and_no_extra():
    assert subprocess.check_output([sys.executable, "-c", SCRIPT], text=True) == "[]\n"
