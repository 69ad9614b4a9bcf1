"""Games of default heads from the largest hospitals of the stroke trial. Nothing is trained."""

from safe_tui.simulation.running import play_plan
from safe_tui.simulation.scenario import Source, prepare
from safe_tui.steps.heads import Heads
from safe_tui.steps.lineup import Lineup
from safe_tui.study.file import chosen_keys

KEYS = (
    "data.label=OCCODE",
    "data.classes={independent=[3,4], dead_or_dependent=[1,2]}",
    "data.columns=RDELAY,RCONSC,SEX,AGE,RSLEEP,RATRIAL,RCT,RVISINF,RHEP24,RASP3,RSBP,"
    "RDEF1,RDEF2,RDEF3,RDEF4,RDEF5,RDEF6,RDEF7,RDEF8,STYPE",
)


def scenario_of(trial, sites, seed=0):
    """As `safe simulate --split sites` deals it: a fifth of each hospital's patients judge."""
    keys = chosen_keys(None, None, [*KEYS, f"training.seed={seed}"])
    return prepare(Source([trial], "sites", sites=sites, site_column="HOSPNUM"), keys)


def lineup_of(scenario):
    """Private heads, with new noise."""
    step = Heads(scenario.study)
    played = play_plan(scenario, [step])
    return Lineup(scenario.study, played.published[step.base], played.heads, scenario.patients)
