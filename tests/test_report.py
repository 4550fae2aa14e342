import csv
import shutil
import subprocess
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import CLIPPED, SMALL, run, write_recipe

import gsbench
from gsbench.analysis.groups import sections_of
from gsbench.reporting.chart import GREY, Chart, Trace
from gsbench.reporting.document import compose
from gsbench.reporting.figures import _figure
from gsbench.reporting.gallery import galleries

HOSTILE = ["<script>window.hacked=1</script>", "[bold]x", "a_b & 50%", "$", "=1+1", "../x", "_a $b^$ |β| ℓ₂⁻é ✓"]


def terminal(cli, *arguments):
    return cli("report", *arguments, "--format", "terminal").stdout


def charts(runs):
    (gallery,) = galleries(compose(sections_of(runs), []), None)
    return {name: next(iter(by_unit.values())) for name, by_unit in gallery.curves.items()}, gallery.others


def test_no_argument_shows_the_latest_experiment_and_a_folder_shows_all(cli):
    cli("run", write_recipe({"name": "nsgd", "lr": 0.1}))
    cli("run", write_recipe(CLIPPED))
    assert "nsgd" not in terminal(cli) and "clip_sgd" in terminal(cli)
    assert "nsgd" in terminal(cli, "results")


def test_folders_merge_by_seed_and_problems_stay_apart(cli):
    run(seeds=[0, 1], out="a"), run(seeds=[1, 2], out="b"), run(problem=SMALL | {"dim": 6}, seeds=2, out="c")
    text = terminal(cli, "a", "b", "c", "a")
    assert "(dim=5)" in text and "(dim=6)" in text and "0/3" in text and "0/2" in text


def test_notes_and_labels_at_80_columns(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    grid = {"name": "nsgd", "lr": [1e-3, 1e-2], "label": "a rather long label for a method", "batch_size": 8}
    never, always = CLIPPED | {"clip": 1e9, "lr": 1e-5, "label": "never"}, CLIPPED | {"clip": 1e-3, "label": "always"}
    text = cli("run", write_recipe(grid, never, always, seeds=1, target=1)).stdout
    assert all(len(line) <= 80 for line in text.split("Note")[0].splitlines()) and "…" not in text
    assert "(lr=0.001)" in text and "batch_size" not in text
    for note in ("never: clipping never fired", "always: clipping always fired", "highest tried", "One seed only"):
        assert note in text


def test_curves_are_medians_and_divergence_does_not_wreck_the_axis():
    runs = run(CLIPPED, {"name": "sgd", "lr": 10})
    chart = charts(runs)[0]["objective"]
    np.testing.assert_allclose(chart.traces[0].y, np.median([result.curve["objective"] for result in runs[:3]], axis=0))
    assert chart.y_range[1] < 10 * max(result.curve["objective"][0] for result in runs)
    assert chart.y_label == "objective" and [trace.kind for trace in chart.traces][-1] == "crosses"
    assert chart.traces[1].name == "sgd (3/3 diverged)"


def test_suboptimality_needs_a_known_optimum_and_styles_stay_put():
    alone = charts(run(problem={"name": "norm_power"}))[0]
    together = charts(run({"name": "adam"}, CLIPPED, target=50))[0]
    assert alone["objective"].y_label == "objective − optimum"
    styles = {
        trace.style
        for chart in (*alone.values(), *together.values())
        for trace in chart.traces
        if trace.name == "clip_sgd"
    }
    assert len(styles) == 1


def test_a_grid_gets_sensitivity_and_stability_charts():
    sensitivity, stability = charts(run(CLIPPED | {"lr": [1e-3, 1e-2, 1e9], "clip": [1, 10]}))[1]
    assert sensitivity.traces[0].x.tolist() == [1e-3, 1e-2, 1e9] and np.isnan(sensitivity.traces[0].y[-1])
    assert [(trace.kind, len(trace.x)) for trace in stability.traces] == [("cells", 4), ("crosses", 2)]


@pytest.mark.parametrize("span", [1.5, 4, 9, 60, 250, 900, 1e8])
def test_a_log_axis_has_labels_that_do_not_touch(span):
    line = Trace("a", np.array([1.2e-3, 1.2e-3 * span]), np.ones(2), GREY)
    figure = _figure(Chart("key", "title", "rate", "score", traces=[line], x_log=True))
    figure.draw_without_rendering()
    (axes,) = figure.axes
    low, high = axes.get_xlim()
    shown = [t for t in axes.get_xticklabels(which="both") if t.get_text() and low <= t.get_position()[0] <= high]
    boxes = sorted(tuple(text.get_window_extent().intervalx) for text in shown)
    assert len(boxes) >= 2 and all(left[1] < right[0] for left, right in pairwise(boxes))


def test_the_data_frame_is_tidy_and_the_csv_agrees(cli):
    runs = run(CLIPPED, {"name": "adam"})
    frame = gsbench.load("results").to_dataframe()
    assert (
        len(frame) == 6 * 7
        and frame.groupby(["label", "seed"]).objective.last()["adam", 2] == runs[-1].curve["objective"][-1]
    )
    cli("report", "--format", "csv", "--to", "out")
    pd.testing.assert_frame_equal(pd.read_csv("out/curves.csv", dtype={"context": str}), frame, check_dtype=False)


@pytest.fixture
def hostile_report(cli):
    optimizers = [CLIPPED | {"label": label, "lr": 0.01 * (1 + index)} for index, label in enumerate(HOSTILE)]
    optimizers[5] |= {"lr": [0.01, 0.02, 1e9], "clip": [5, 6]}
    cli("run", write_recipe(*optimizers, target=50, seeds=8))
    return lambda *formats: cli(
        "report", "--to", "out", "--metric", "objective", *(f"--format={name}" for name in formats)
    )


def test_labels_stay_text_in_the_terminal_files_and_figures(hostile_report):
    printed = hostile_report("markdown", "csv", "png", "pdf", "svg").stdout
    assert all(label in printed for label in HOSTILE)
    assert {path.name for path in Path().iterdir()} - {"cache"} == {"recipe.yaml", "results", "out"}
    assert {path.suffix for path in Path("out").glob("stability-*")} == {".png", ".pdf", ".svg"}
    assert "<script>" not in Path("out/tables.md").read_text() + Path("out/objective-steps.svg").read_text()
    for name in ("summary.csv", "curves.csv"):
        cells = {cell for row in csv.reader(Path("out", name).read_text().splitlines()) for cell in row}
        assert "'=1+1" in cells and "=1+1" not in cells and "a_b & 50%" in cells


def compiled():
    Path("paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{out/tables}\end{document}"
    )
    return subprocess.check_output(["pdflatex", "-halt-on-error", "paper.tex"], stdin=subprocess.DEVNULL)


def test_the_latex_table_is_booktabs_with_the_best_in_bold(hostile_report):
    hostile_report("latex")
    text = Path("out/tables.tex").read_text()
    assert all(piece in text for piece in (r"\toprule", r"\textbf{", r"a\_b \& 50\%")) and r"\hline" not in text
    if shutil.which("pdflatex"):
        compiled()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_long_settings_wrap_within_an_articles_page(cli):
    grid = {"name": "ian_sgd", "lr": [1e-3, 1e-2], "clip": [5, 6], "independent_batch_size": [2, 4]}
    cli("run", write_recipe(grid, target=50))
    cli("report", "--format", "latex", "--to", "out")
    assert b"Overfull" not in compiled()


def test_latex_carries_the_caveat_on_few_seeds(cli):
    cli("run", write_recipe(seeds=3))
    cli("report", "--format", "latex", "--to", "out")
    assert "the brackets are the runs' range" in Path("out/tables.tex").read_text()


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_page_works_offline_and_its_controls_respond(hostile_report):
    playwright = pytest.importorskip("playwright.sync_api")
    hostile_report("html")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-quic"])
        page, problems = browser.new_context(offline=True).new_page(), []
        page.on("console", lambda message: message.type == "error" and problems.append(message.text))
        page.on("pageerror", problems.append)
        page.on("request", lambda request: request.url.startswith("http") and problems.append(request.url))
        page.goto(Path("out/report.html").resolve().as_uri())
        plot = page.locator(".plot").first
        assert set(HOSTILE) - {"../x"} <= set(plot.locator(".legendtext").all_text_contents())
        plot.locator(".legendtoggle").first.click()
        page.wait_for_function("document.querySelector('.plot').data[0].visible === 'legendonly'")
        for name, value in (("metric", "grad_norm"), ("unit", "samples"), ("scale", "linear")):
            page.select_option(f"select[name={name}]", value)
        shown = plot.evaluate(
            "p => [p.layout.yaxis.title.text, p.layout.xaxis.title.text, p.layout.yaxis.type, p.data[2].visible]"
        )
        assert shown == ["full gradient norm", "samples", "linear", "legendonly"]
        edges = (
            page.locator(".plot")
            .nth(1)
            .evaluate(
                "p => p._fullData.filter(t => t.marker?.symbol === 'x' && t.y[0] !== null)"
                ".map(t => p._fullLayout.yaxis.isPtWithinRange({y: t.y[0] * 1.0001}))"
            )
        )
        assert edges == [True], "a cross on the edge must show, whichever way it was rounded"
        assert page.evaluate("window.hacked") is None and problems == []
        browser.close()
