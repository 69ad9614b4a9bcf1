"""Ways of valuing that were tried. Each gives values from one trained study, with no retraining."""

import numpy as np
from scipy.special import softmax

from safe_tui.learning import distilling
from safe_tui.learning.heads import fit_head
from safe_tui.learning.networks import features
from safe_tui.models.heads import logits, own_head
from safe_tui.study.seeds import seed_for
from safe_tui.valuation import Game, value


def values_of(scenario, heads, test_features, weights=None):
    said = [softmax(logits(head, test_features), axis=1).astype(np.float32) for head in heads]
    found = value(Game(said, scenario.test.labels, weights=weights), workers=1)
    return np.array([site.value for site in found.sites])


def scaled(head, factor):
    return {name: factor * tensor for name, tensor in head.items()}


def candidates(scenario, first, final):
    study, sites, sizes = scenario.study, scenario.sites, list(scenario.rows.values())
    quick = scenario.changed("heads", solver="lbfgs").study
    at_first, at_last = (features(study, model, scenario.test.inputs) for model in (first, final))

    def by_size(heads, test_features=at_last):
        return values_of(scenario, heads, test_features, sizes)

    late, early = (
        [fit_head(quick, model, data, site, 0) for site, data in sites.items()]
        for model in (final, first)
    )
    counts = [np.bincount(d.labels, minlength=len(study.data.classes)) + 1 for d in sites.values()]
    corrected = [{**h, "bias": h["bias"] - np.log(n)} for h, n in zip(late, counts, strict=True)]
    soft = [[scaled(head, 1 / distilling.TEMPERATURE) for head in each] for each in (late, early)]
    found = {
        "Fitted to labels, votes by size": by_size(late),
        "The same, less each site's class priors": by_size(corrected),
        "The same, softened": by_size(soft[0]),
        "On the first model's features, by size": by_size(early, at_first),
        "The mean of the first and final games, by size": by_size(late) + by_size(early, at_first),
        "The same, both softened": by_size(soft[0]) + by_size(soft[1], at_first),
    }

    alone = [distilling.train_alone(study, first, d, s, lambda *_: None) for s, d in sites.items()]
    lessons = [
        (features(study, final, d.inputs), logits(own_head(own), features(study, own, d.inputs)))
        for own, d in zip(alone, sites.values(), strict=True)
    ]

    seeds = [seed_for(study, "head", site, study.training.rounds) for site in sites]

    def distilled(temperature=distilling.TEMPERATURE, **fit):
        return [
            distilling.mimic(rows, taught / temperature, seed, **fit)
            for (rows, taught), seed in zip(lessons, seeds, strict=True)
        ]

    found["Distilled, with equal votes"] = values_of(scenario, distilled(), at_last)
    found["Distilled, not softened"] = by_size(distilled(temperature=1))
    found["Distilled, with no errors put back"] = by_size(distilled(restored=0))
    return {name: values.tolist() for name, values in found.items()}
