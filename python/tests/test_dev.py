"""./dev on a machine that lacks its tools."""

import shutil
import subprocess
from pathlib import Path

DEV = Path(__file__).resolve().parents[2] / "dev"


def test_it_names_each_missing_program_even_one_named_like_a_folder_of_the_checkout(tmp_path):
    for program in ("bash", "dirname", "git"):
        (tmp_path / program).symlink_to(shutil.which(program))
    result = subprocess.run([DEV, "example"], env={"PATH": str(tmp_path)}, capture_output=True, text=True)
    assert result.returncode == 1
    assert "Debian packages: g++ cmake ninja-build" in result.stderr
