"""The worth of given coalitions under each metric, in plain NumPy. Higher is better."""

from safe_tui.valuation.names import Metric
from safe_tui.valuation.players import Players
from safe_tui.valuation.scoring.auroc import Auroc
from safe_tui.valuation.scoring.decisions import Accuracy, MacroF1
from safe_tui.valuation.scoring.losses import Brier, LogLoss
from safe_tui.valuation.scoring.scorer import Number, Scorer

__all__ = ["Accuracy", "Auroc", "Brier", "LogLoss", "MacroF1", "Number", "Scorer", "scorer_for"]


def scorer_for(players: Players, metric: Metric) -> Scorer:
    match metric:
        case "accuracy" | "balanced-accuracy":
            return Accuracy(players, balanced=metric != "accuracy")
        case "auroc":
            return Auroc(players)
        case "brier":
            return Brier(players)
        case "f1":
            return MacroF1(players)
        case "log-loss":
            return LogLoss(players)
