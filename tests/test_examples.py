import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from matplotlib.image import imread

from examples import exam_admission

ROOT = Path(__file__).parents[1]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a script in this process, where the kernels are compiled already, and return what it printed."""

    def run(script, *arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", [script, *map(str, arguments)])
        runpy.run_path(ROOT / script, run_name="__main__")
        return capsys.readouterr().out

    return run


def row(output, name):
    """Return the numbers on the printed line that starts with this name."""
    return [float(cell.rstrip("%")) for cell in re.search(rf"^ *{name}  +([-\d].*)", output, re.MULTILINE)[1].split()]


def assert_pictures(folder, count):
    pictures = [imread(path) for path in folder.glob("*.png")]
    assert len(pictures) == count
    assert all(np.ptp(picture[..., :3], axis=-1).any() for picture in pictures)  # Empty axes have no colour.


def test_parquet_folder_recovers_the_model_behind_its_loans(tmp_path):
    command = [sys.executable, ROOT / "examples/parquet_folder.py"]  # a process of its own, since it starts a cluster
    output = subprocess.run(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True, timeout=600, check=True).stdout
    found = [row(output, name)[0] for name in ("income", "debt_ratio", "late_payments")]
    np.testing.assert_allclose(found, [-1 / 50_000, 2, 0.5], rtol=0.06)


def test_exam_admission_runs_from_anywhere_on_its_default_data(tmp_path):
    command = [sys.executable, ROOT / "examples" / "exam_admission.py"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert (result.returncode, result.stderr) == (0, "")
    output = result.stdout
    assert row(output, "descent") == row(output, "naive descent")
    np.testing.assert_allclose(row(output, "descent"), row(output, "fmin_tnc"), rtol=0.02)
    assert re.search(r"naive .* NaN at [1-9]", output)
    assert re.search(r"fastlr .* NaN at 0 of", output)
    assert re.search(r"ConvergenceWarning: .*too large", output)
    assert_pictures(tmp_path / "figures", 4)


def test_exam_admission_on_the_course_data(run, shared_data, tmp_path):
    output = run("examples/exam_admission.py", shared_data / "tutorial" / "ex2data1.txt", "--output", "a/b")
    for published in ("-25.16", "0.206", "0.201", "0.2035", "89.0%", "probability 0.776"):
        assert published in output
    assert_pictures(tmp_path / "a" / "b", 4)


@pytest.mark.parametrize(
    "text",
    [
        "34.5,78,0\n60,86.25,1\n",
        '\ufeff"34.5","78","0"\r\n\r\n"60","86.25","1"',
        "Applicants of 2020\n\nexam 1, exam 2, admitted\n34.5, 78, no\n60, 86.25, Yes\n,,\n",
        "first;second;admitted\n34,5;78;0\n60;86,25;1\n",
        "# scores\n34.5\t78\t0\n60\t86.25\t1.0\n",
        "  34.5   78     0\n  60     86.25  1\n",
    ],
)
def test_applicants_are_read_as_people_save_them(tmp_path, text):
    (tmp_path / "exams.csv").write_bytes(text.encode())
    scores, admitted = exam_admission.read_applicants(tmp_path / "exams.csv")
    assert (scores.tolist(), admitted.tolist()) == ([[34.5, 78], [60, 86.25]], [0, 1])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "No such file"),
        (b"", "admitted and rejected"),
        (b"1,2,1\n3,4,1\n", "admitted and rejected"),
        (b"1,2,0\n1,4,1\n", "scores that vary"),
        (b"1,2,0\n3,,1\n", "line 2"),
        (b"1,2,0\n3,4,2\n", "line 2"),
        (b"1,2,0\n#N/A,4,1\n5,6,1\n", "line 2"),
        (b"1,2,0\n3,4,5,1\n", "line 2"),
        (b"1,NA,0\n3,4,1\n5,6,0\n", "line 1"),
        ("1,2,0\n3,4,1\n".encode("utf-16"), "UTF-8"),
    ],
)
def test_unusable_file_gets_a_message(run, tmp_path, content, message):
    if content is not None:
        (tmp_path / "exams.csv").write_bytes(content)
    with pytest.raises(SystemExit, match=rf"exams\.csv.*{message}"):
        run("examples/exam_admission.py", "exams.csv")


def test_two_clusters(run, tmp_path):
    output = run("examples/two_clusters.py")
    steps, descent_loss, _, descent_accuracy = row(output, "gd")
    _, optimal_loss, _, optimal_accuracy = row(output, "auto")
    assert (steps, round(descent_loss, 2), round(optimal_loss, 3)) == (500, 0.32, 0.040)
    assert optimal_accuracy >= descent_accuracy > 90
    assert_pictures(tmp_path / "figures", 1)


def test_data_files_are_what_their_script_writes(run, tmp_path):
    run("data/make.py", tmp_path)
    for name in ("exams_synthetic.csv", "anes96.csv"):
        assert (tmp_path / name).read_text() == (ROOT / "data" / name).read_text()


def test_lasso_path(run, tmp_path):
    output = run("examples/lasso_path.py")
    best, simpler = row(output, "best"), row(output, "1se")
    assert simpler[0] < best[0]
    assert output.count("  column ") == simpler[1] <= best[1] < 30
    assert min(best[3], simpler[3]) > 90
    assert_pictures(tmp_path / "figures", 1)


def test_election(run, tmp_path):
    output = run("examples/election.py", "--output", tmp_path)
    assert "Event: vote = 'Dole' (393 of 944)" in output
    assert "SeparationWarning: The classes are separated: column 'strong_democrat[True]'" in output
    assert "Firth's logistic regression" in output
    assert_pictures(tmp_path, 2)


def test_association_scan_finds_the_causal_variants(run):
    output = run("examples/association_scan.py")
    assert re.findall(r"variant (\d+):", output) == ["700", "3100"]
    assert re.search(r" [1-9]\d+ needed Firth", output)
    assert "4 converged" in output
    low, high = map(float, re.search(r"interval (\S+) to (\S+)\)", output).groups())
    assert low < np.exp(0.6) < high


def test_paper(run, tmp_path):
    output = run("examples/paper.py", "--output", tmp_path)
    assert re.search(r"\| party\[Republican\] +\| +[\d.]+ \([\d.]+ to [\d.]+\) \|", output)
    assert 0.5 < row(output, "Republican")[0] < 1
    assert r"high\_income" in (tmp_path / "paper_table.tex").read_text()
    assert_pictures(tmp_path, 1)
