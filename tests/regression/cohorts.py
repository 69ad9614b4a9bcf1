"""Made-up patients in plain arrays, the same as files, and statsmodels' fit of them."""

from dataclasses import dataclass, field

import numpy as np

from safe_tui.data import load_dataset, write_table
from safe_tui.steps.regression import fit_directly
from safe_tui.study.file import build_study, overridden

MODELS = ("logistic", "multinomial", "least squares", "cox")
OUTCOMES = {
    "logistic": {"classes": ["0", "1"]},
    "multinomial": {"classes": ["0", "1", "2"]},
    "least squares": {"outcome": "number", "label_centre": 40, "label_scale": 7},
    "cox": {"outcome": "survival", "time": "days", "horizons": [4, 10]},
}
SITES = ("north", "south", "east")


def number(name, centre=0, scale=1):
    return {"name": name, "kind": "number", "centre": centre, "scale": scale}


def category(name, *levels):
    return {"name": name, "kind": "category", "categories": list(levels)}


@dataclass
class Cohort:
    model: str
    columns: dict
    site: np.ndarray
    features: list = field(
        default_factory=lambda: [
            number("age", 60, 10),
            number("smoker", 0.3, 0.5),
            category("stage", "I", "II", "III"),
        ]
    )

    @classmethod
    def draw(cls, model, seed, rows=300, *, ties=True, clusters=False):
        rng = np.random.default_rng(seed)
        patient = np.sort(rng.integers(0, rows // 3, rows)) if clusters else np.arange(rows)
        age, smoker = rng.normal(62, 11, rows).round(1), (rng.random(rows) < 0.3).astype(int)
        stage, site = rng.choice(["I", "II", "III"], rows), patient % len(SITES)
        risk = 0.04 * (age - 62) + 0.7 * smoker + 0.8 * (stage == "III") + 0.2 * site
        risk += rng.normal(0, 0.5, rows)[patient]
        columns = {"age": age, "smoker": smoker, "stage": stage}
        if model == "cox":
            event, lost = rng.exponential(12 * np.exp(-risk)), rng.exponential(20, rows)
            days = np.minimum(event, lost)
            # statsmodels has no residual for a row that ends before its stratum's first event.
            lost[[np.where(site == each, days, np.inf).argmin() for each in range(3)]] = np.inf
            columns |= {"y": (event < lost).astype(int), "days": np.floor(days) if ties else days}
        elif model == "least squares":
            columns["y"] = 40 + 5 * risk + rng.normal(0, 4, rows)
        else:
            cuts = [0.5] if model == "logistic" else [0, 1.5]
            columns["y"] = np.digitize(risk + rng.logistic(size=rows), cuts)
        return cls(model, columns | ({"patient": patient} if clusters else {}), site)

    def section(self):
        data = {"label": "y", "features": self.features, **OUTCOMES[self.model]}
        return data | ({"patient": "patient"} if "patient" in self.columns else {})

    def study(self, *settings):
        keys = {"sites": SITES, "model": {"kind": "regression"}, "data": self.section()}
        return build_study(overridden(keys, None, settings), "")

    def write(self, folder):
        files = {}
        for code, site in enumerate(SITES):
            own = (each[self.site == code].tolist() for each in self.columns.values())
            cells = (
                [str(cell).replace("nan", "") for cell in row] for row in zip(*own, strict=True)
            )
            write_table(files.setdefault(site, folder / f"{site}.csv"), list(self.columns), cells)
        return files

    def datasets(self, folder, study):
        return {site: load_dataset(path, study.data) for site, path in self.write(folder).items()}

    def fit(self, folder, *settings):
        study = self.study(*settings)
        return fit_directly(study, self.datasets(folder, study))

    def matrix(self, *more):
        own = self.columns
        usual = own["age"], own["smoker"], own["stage"] == "II", own["stage"] == "III"
        return np.column_stack([*usual, *more]).astype(float)

    def reference(self, matrix=None, rows=slice(None)):
        import statsmodels.api as sm

        own = {name: column[rows] for name, column in self.columns.items()}
        matrix, groups = (self.matrix() if matrix is None else matrix)[rows], own.get("patient")
        if self.model == "cox":
            model = sm.PHReg(own["days"], matrix, own["y"], strata=self.site[rows], ties="efron")
            return model.fit(groups=groups)
        kind = {"logistic": sm.Logit, "multinomial": sm.MNLogit, "least squares": sm.OLS}
        options = {} if groups is None else {"cov_type": "cluster", "cov_kwds": {"groups": groups}}
        options |= {"use_t": True} if self.model == "least squares" else {"disp": False}
        return kind[self.model](own["y"], sm.add_constant(matrix)).fit(**options)


def column(fit, name):
    return np.array([getattr(each, name) for each in fit.coefficients])


def assert_equal_fits(fit, estimates, errors, tolerance=1e-6):
    """To that part of a standard error."""
    estimates, errors = np.ravel(estimates, order="F"), np.ravel(errors, order="F")
    np.testing.assert_allclose((column(fit, "estimate") - estimates) / errors, 0, atol=tolerance)
    np.testing.assert_allclose(column(fit, "std_error"), errors, rtol=tolerance)
