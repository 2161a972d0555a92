import re
import shutil
import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import fastlr

ROOT = Path(__file__).parents[1]
PAGES = {
    page.relative_to(ROOT).as_posix(): page.read_text(encoding="utf-8")
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
}
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", [page for page, text in PAGES.items() if BLOCK.search(text)])
def test_code_blocks_run_in_order(page, tmp_path, monkeypatch):
    if page == "docs/exporting.md":
        monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
        warnings.simplefilter("ignore")  # these libraries warn of their own affairs. pytest restores the filters.
        for module in ("duckdb", "mlflow", "onnxruntime", "orbital", "skl2onnx", "skops"):
            pytest.importorskip(module, reason="it needs the extra 'exporters'")
    shutil.copytree(ROOT / "data", tmp_path / "data")
    monkeypatch.chdir(tmp_path)
    text, names = PAGES[page], {"__name__": "__main__"}
    try:
        for block in BLOCK.finditer(text):
            padding = "\n" * text.count("\n", 0, block.start(1))  # so that a traceback shows the page's own lines
            exec(compile(padding + block[1], ROOT / page, "exec"), names)
    finally:
        plt.close("all")


def test_no_python_block_is_fenced_so_as_to_escape_the_run():
    for page, text in PAGES.items():
        assert len(re.findall(r"(?i)(?:```|~~~) *py", text)) == len(BLOCK.findall(text)), page


def test_the_reference_has_every_public_name():
    documented = re.findall(r"^::: fastlr\.(\w+)$", "\n".join(PAGES.values()), re.MULTILINE)
    assert sorted(documented) == sorted([*fastlr.__all__, "plot"])


@pytest.mark.parametrize("example", sorted(path.name for path in ROOT.glob("examples/*.py")))
def test_each_example_is_described_and_run(example):
    assert f"python examples/{example}" in PAGES["docs/examples.md"]
    assert f'"examples/{example}"' in (ROOT / "tests" / "test_examples.py").read_text(encoding="utf-8")
