import subprocess
from pathlib import Path

ROOT = Path(__file__).parent.parent


def test_the_generated_stubs_are_fresh(tmp_path):
    subprocess.run(["make", "--silent", "stubs", f"STUBS={tmp_path}"], cwd=ROOT, check=True)
    made = {file.name: file.read_text() for file in (tmp_path / "onlinesvc/v1").iterdir()}
    kept = {file.name: file.read_text() for file in (ROOT / "onlinesvc/v1").glob("*_pb2*")}
    assert made == kept, "run `make stubs`"
