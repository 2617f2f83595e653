"""The chart and the tables that `./dev bench` writes."""
import json
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

TOP = Path(__file__).resolve().parents[2]
FILES = ("performance.json", "performance.md", "performance.svg")


def draw(folder, results):
    for name in FILES:
        shutil.copyfile(TOP / "docs" / name, folder / name)
    (folder / "new").write_text("".join(json.dumps(result) + "\n" for result in results))
    subprocess.run([sys.executable, TOP / "bench/chart.py", folder, folder / "new"], check=True)


def test_the_page_and_the_chart_show_the_kept_results(tmp_path):
    draw(tmp_path, [])
    for name in FILES:
        assert (tmp_path / name).read_text() == (TOP / "docs" / name).read_text(), name


def test_a_new_result_changes_its_own_row_alone(tmp_path):
    draw(tmp_path, [{"warm": {"git": 1000, "ringfort": 7770}}])
    before = (TOP / "docs/performance.md").read_text().splitlines()
    after = (tmp_path / "performance.md").read_text().splitlines()
    assert len(after) == len(before)
    assert [line for line in after if line not in before] == [
        "| Warm run; `git status` | 7,770 ms | 1,000 ms | 7.77 | 1.5 |"]
    words = list(ElementTree.parse(tmp_path / "performance.svg").getroot().itertext())
    assert {"7.77×", "bubblewrap", "nginx", "./dev bench workspace"} <= set(words)
