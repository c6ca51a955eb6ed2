"""Run the tests, the benchmark and the profiler on this machine's GPU, and pack what they print into one archive."""

import argparse
import shlex
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path

from bench import workloads
from bench.problem import MODES


def steps(folder: Path) -> dict[str, str]:
    saved, times = (shlex.quote(str(folder / name)) for name in ("tuning.txt", "times.csv"))
    profile = f"./dev profile --csv {shlex.quote(str(workloads.DEFAULT))} --save {saved}"
    return {
        "versions": "git describe --always --dirty; hipcc --version; nvcc --version; python -m torch.utils.collect_env",
        "tests": "./dev test",
        "python_tests": "./dev test python",
        "benchmark": f"./dev bench --csv {times}",
        **{f"presets_{mode}": f"{profile} --mode {mode}" for mode in MODES},
    }


def write(commands: Mapping[str, str], folder: Path) -> Path:
    """Return the archive. A step that fails is what a report is for, so the others still run."""
    folder.mkdir(parents=True)
    with (folder / "summary.txt").open("w") as summary:
        for name, command in commands.items():
            print(f"{name}: ", end="", flush=True)
            with (folder / f"{name}.log").open("w") as log:
                status = subprocess.run(
                    command, shell=True, stdout=log, stderr=subprocess.STDOUT, check=False
                ).returncode
            print(outcome := f"failed with status {status}" if status else "done")
            print(f"{name}: {outcome}", file=summary)
    return Path(shutil.make_archive(str(folder), "zip", folder))


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev report", description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=Path("build/report"), help="a new one (build/report)")
    folder = parser.parse_args().folder
    if existing := [path for path in (folder, folder.with_name(f"{folder.name}.zip")) if path.exists()]:
        parser.error(f"{existing[0]} exists; remove it, or name another folder")
    archive = write(steps(folder), folder)
    print(f"The report is {archive}. Its logs show this machine's paths, so read them before you send it.")


if __name__ == "__main__":
    main()
