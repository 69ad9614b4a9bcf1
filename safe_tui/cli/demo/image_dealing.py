"""The demo's images, dealt out as a simulation's are."""

from functools import partial

from safe_tui.cli import shell
from safe_tui.simulation import image_dealing

deal_images = partial(image_dealing.deal_images, notice=shell.notice)
