from benchopt import BaseObjective

from benchmarks.peers import numpy_objective


class Objective(BaseObjective):
    name = "phase_retrieval"

    def set_data(self, inputs):
        self.inputs = inputs

    def get_objective(self):
        return {"inputs": self.inputs}

    def evaluate_result(self, w):
        return {"value": numpy_objective(w, self.inputs["A"], self.inputs["y"])}

    def get_one_result(self):
        return {"w": self.inputs["w0"]}
