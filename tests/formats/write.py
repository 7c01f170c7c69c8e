"""Write one tiny file of each stored format, from generated data, into a new folder.

Run it once for each format version, and never rewrite an earlier folder:

    python tests/formats/write.py tests/formats/v1
"""

import sys
from pathlib import Path

import joblib
import numpy as np

from sktsdc import AutoLDTClassifier, TimeDCCondenser, TSFEClassifier, TSFEForecaster
from sktsdc.datasets import make_classification_series, make_forecasting_frame


def write(folder):
    folder.mkdir()
    X, y = make_classification_series(40, length=12, n_classes=2, random_state=0)
    y = np.array(["down", "up"], dtype=object)[y]
    frame = make_forecasting_frame(300, n_channels=2, random_state=0)
    tiny = {"depth": 1, "width": 4, "max_steps": 6, "random_state": 0}
    condensing = tiny | {"n_series": 4, "n_experts": 1, "teacher_steps": 2}

    labelled = TimeDCCondenser(soft_labels=True, memory=folder, **condensing).fit(X, y)
    dated = TimeDCCondenser(horizon=4, lookback=8, **condensing).fit(frame)
    labelled.condensed_set_.save(folder / "labelled.npz")
    dated.condensed_set_.save(folder / "dated.npz")
    search = AutoLDTClassifier(
        search_space={"width": [4, 8]}, n_candidates=2, max_steps=6, random_state=0
    )
    models = {
        "condenser": labelled.set_params(memory=None),
        "auto": search.fit(X[:8], y[:8]),
        "tsfe": TSFEClassifier(**tiny).fit(X, y),
        "forecaster": TSFEForecaster(4, lookback=8, **tiny).fit(frame),
        "crossed": TSFEForecaster(4, lookback=8, target="y", **tiny).fit(frame),
    }
    joblib.dump(models, folder / "models.joblib", compress=9)
    np.savez(
        folder / "expected.npz",
        X=X[-5:],
        history=frame.to_numpy()[-8:],
        labelled=labelled.X_condensed_,
        dated=dated.y_condensed_,
        **{name: models[name].predict_proba(X[-5:]) for name in ("auto", "tsfe")},
        **{
            name: np.array(models[name].predict_interval(frame))
            for name in ("forecaster", "crossed")
        },
    )


if __name__ == "__main__":
    write(Path(sys.argv[1]))
