"""`safe-agent`, but each update is the parent model unchanged, so a round costs only overhead."""

import sys
from types import ModuleType

from institution_agent import cli
from institution_agent.learner import Learner
from safe_tui.federation.coefficients.heads import own_head


def answer(learner, opened, parent, on_step):
    return own_head(parent) if opened.stage == "head" else parent


if __name__ == "__main__":
    Learner.answer = answer
    sys.modules["safe_tui.learning.training"] = ModuleType("unused")  # so that torch stays out
    cli.main()
