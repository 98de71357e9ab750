"""The examples, and the code in the README and the manual, run as they are written."""

import re
import runpy
import sys
from annotationlib import Format
from ast import literal_eval
from inspect import Signature, signature
from pathlib import Path

import datasets
import matplotlib.pyplot as plt
import pytest
from sklearn.linear_model import SGDRegressor

from skgd import GDRegressor, GDRegressorCV, plot, to_onnx
from skgd.datasets import load_wine_quality

ROOT = Path(__file__).parent.parent
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if "```python" in page.read_text("utf-8")
]
REFERENCE = (ROOT / "docs" / "reference.md").read_text("utf-8")
METHODS = ["fit", "partial_fit", "fit_dataset", "predict", "score", "from_sgd"]
SHOWS = {
    "claims": r"counts: 0\.99(.|\n)*<25: 2",
    "good_wine": r"GDClassifier +accuracy 0\.72",
    "classroom": "quality = 0.5410 x alcohol",
    "drifting_stream": r"None: typical error 75,(.|\n)*=50: typical error 11,",
    "early_stopping": r"loss 0\.143 at epoch 27\n.*0\.178 at epoch 150",
    "large_data": r"stream: cost (\S+)\nDask:   cost \1",
    "learning_rates": "best alpha after 20 epochs: 0.3",
    "mixed_table": r"log price: 0\.85.*\nRoof_Matl=ClyTile",
    "moving_line": r"/descent\.gif",
    "narrow_valley": r"plain: f = 1 .*\nmomentum: f = 0\.0021 ",
    "scaling": "Raw units: 117 epochs\nStandardised: 9 epochs",
    "sigmoid_neuron": r"GDClassifier: +(cost 0\.5.*)\ngradient_descent: \1",
    "solver_paths": r"stochastic: 200 step(.|\n)*/paths\.png",
}


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    plt.close("all")


@pytest.mark.parametrize(("name", "shown"), SHOWS.items(), ids=SHOWS)
def test_example(name, shown, capsys, tmp_path):
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"))
    assert re.search(shown, capsys.readouterr().out + str(list(tmp_path.iterdir())))


def test_the_wine_example_on_a_hub_dataset(monkeypatch, capsys, tmp_path):
    def load_dataset(name):
        assert name == "codesignal/wine-quality"
        frames = {
            color: load_wine_quality(color, as_frame=True).frame for color in ("red", "white")
        }
        return datasets.DatasetDict({k: datasets.Dataset.from_pandas(v) for k, v in frames.items()})

    monkeypatch.setattr(datasets, "load_dataset", load_dataset)
    runpy.run_path(str(ROOT / "examples" / "wine_quality.py"))["main"](["--hub"])
    printed = capsys.readouterr().out
    assert "6,497 wines, 11 measurements" in printed
    assert re.search(r"diverged(.|\n)*GDRegressor\(\) +0\.2900", printed)
    assert (tmp_path / "convergence.png").exists()
    assert str((tmp_path / "convergence.png").resolve()) in printed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_code_in_the_manual(page):
    """A `print` that ends in a comment must print what the comment says."""
    blocks = re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    if sys.version_info >= (3, 15):  # for which onnxruntime has no build
        blocks = [block for block in blocks if "onnxruntime" not in block]
    code = "\n".join(blocks)
    printed = []
    exec(code, {"print": lambda *values: printed.append(" ".join(map(str, values)))})
    assert printed == re.findall(r"^print\(.*  # (.*)$", code, re.MULTILINE)


def test_the_manual_maps_every_parameter_of_sgd():
    text = (ROOT / "docs" / "from-sgdregressor.md").read_text("utf-8")
    assert [name for name in SGDRegressor().get_params() if f"`{name}`" not in text] == []


def test_the_reference_has_every_default():
    tables = re.findall(r"\| parameter \| default .*?\n\n", REFERENCE, re.DOTALL)
    rows = re.findall(r"^\| (`.*?) \| `(.*?)` \|", "".join(tables), re.MULTILINE)
    listed = {
        name: literal_eval(cell) for names, cell in rows for name in re.findall(r"\w+", names)
    }
    assert listed == GDRegressor().get_params() | GDRegressorCV().get_params()


@pytest.mark.parametrize(
    "function",
    [
        *(getattr(GDRegressor(), name) for name in METHODS),
        *(getattr(plot, name) for name in plot.__all__),
        load_wine_quality,
        to_onnx,
    ],
    ids=lambda function: function.__name__,
)
def test_the_reference_has_the_signature(function):
    parameters = signature(function, annotation_format=Format.STRING).parameters.values()
    bare = Signature([each.replace(annotation=each.empty) for each in parameters])
    assert f"`{function.__name__}{bare}`".replace("'", '"') in REFERENCE
