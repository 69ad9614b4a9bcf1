import subprocess
import sys

SCRIPT = """
import sys
import coordinator.screens.app, institution_agent.screens.app, safe_tui.ui.auditor.app
from safe_tui.models import ARCHITECTURES
from safe_tui.steps import plan
from safe_tui.study.settings import Study
from safe_tui.valuation.metrics import METRICS

for kind, architecture in ARCHITECTURES.items():
    size = [16] * (architecture.dimensions or 2)
    data = {"kind": "image", "classes": ["a", "b"], "size": size, "channels": 1}
    data |= {"label": "label", "intensity": "type", "mean": [0], "std": [1]}
    if architecture.dimensions == 0:
        age = {"name": "age", "kind": "number", "centre": 0, "scale": 1}
        data = {"classes": ["a", "b"], "label": "label", "features": [age]}
    study = Study(sites=["a", "b"], model={"kind": kind}, data=data)
    assert all(step.layout and step.runs and step.readers for step in plan(study))
assert all(METRICS[name].title for name in METRICS)
print(sorted({"torch", "sklearn", "nibabel", "PIL", "pydicom", "opacus"} & set(sys.modules)))
"""


def test_declarations_and_screens_load_no_torch_and_no_extra():
    assert subprocess.check_output([sys.executable, "-c", SCRIPT], text=True) == "[]\n"
