"""The choices that a study or a command line can make. Importing this loads nothing heavy."""

from typing import Literal

Metric = Literal["accuracy", "balanced-accuracy", "auroc", "brier", "f1", "log-loss"]
Engine = Literal["auto", "count", "enumerate", "stratified", "tmc"]

# What an answer was computed by. `auto` and `count` solve the Brier score in closed form.
Method = Literal["count", "enumerate", "closed-form", "stratified", "tmc"]

# The score that counts as no gain: that of a head which knows only the test set's class shares,
# or that of the empty coalition, as in the paper.
Baseline = Literal["prevalence", "empty"]

ACCURACIES: tuple[Metric, ...] = ("accuracy", "balanced-accuracy")
SAMPLERS: tuple[Method, ...] = ("stratified", "tmc")
DEFAULT_SAMPLES = 100_000
