from benchopt import BaseSolver
from benchopt.stopping_criterion import NoCriterion

from benchmarks.peers import EVERY, numpy_step


class Solver(BaseSolver):
    name = "ian_sgd"
    parameters = {"rate": [0.25]}  # noqa: RUF012
    stopping_criterion = NoCriterion(strategy="callback")

    def set_objective(self, inputs):
        self.inputs = inputs

    def get_next(self, stop_val):
        return stop_val + 1

    def run(self, callback):
        A, y, main, independent = (self.inputs[name] for name in ("A", "y", "main", "independent"))
        self.w, done = self.inputs["w0"].copy(), 0
        while callback():
            for step in range(done, done + EVERY):
                numpy_step(self.w, A, y, main[step], independent[step], self.rate)
            done += EVERY

    def get_result(self):
        return {"w": self.w}
