import os
import subprocess
import sys

PROGRAM = """
from tutorlens.compiled import kernel

@kernel(fastmath=True)
def double(number):
    return 2 * number

print(double(21), double.stats.cache_path is not None)
"""


def test_a_kernel_runs_with_or_without_a_folder_for_its_cache(tmp_path):
    (script := tmp_path / "program.py").write_text(PROGRAM)
    # A file where each folder should be stops even root from writing.
    (blocked := tmp_path / "__pycache__").touch()
    folders = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(blocked))

    def run():
        return subprocess.check_output([sys.executable, script], env=os.environ | folders).split()

    assert run() == [b"42", b"False"]
    blocked.unlink()
    assert run() == [b"42", b"True"]
