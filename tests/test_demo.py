import re
import subprocess
import sys


def test_the_demo_beats_its_baseline_from_any_folder(tmp_path):
    shown = subprocess.run([sys.executable, "-m", "hardcase"], cwd=tmp_path, capture_output=True, text=True, check=True)
    baseline, ours = map(float, re.findall(r"([\d.]+)%", shown.stdout)[:2])
    assert ours > max(baseline + 5, 85)
    assert "Estimated accuracy" in shown.stdout
    assert not shown.stderr
