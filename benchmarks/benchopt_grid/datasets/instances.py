from pathlib import Path

import numpy as np
from benchopt import BaseDataset


class Dataset(BaseDataset):
    name = "instances"
    parameters = {"number": [0]}  # noqa: RUF012

    def get_data(self):
        return {"inputs": dict(np.load(Path(__file__).parents[1] / f"{self.number}.npz"))}
