"""Build the packages into dist/, and try every way to install sknce.

The wheel is built from the sdist. It, the sdist and the git URL of this checkout's last
commit each go into a new environment elsewhere, which then runs check_install.py.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
ENVIRONMENT = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}


def run(*command: str | Path, cwd: Path, **variables: str) -> None:
    print("+", *command, flush=True)
    subprocess.run(command, cwd=cwd, env=ENVIRONMENT | variables, check=True)


def try_install(source: str | Path, *options: str, **variables: str) -> None:
    with tempfile.TemporaryDirectory(prefix="sknce-") as name:
        folder = Path(name)
        python = folder / ("Scripts" if os.name == "nt" else "bin") / "python"
        run(sys.executable, "-m", "venv", folder, cwd=folder)
        install = python, "-m", "pip", "install", "--quiet", "--no-compile", *options
        run(*install, source, cwd=folder, **variables)
        script = shutil.copy(ROOT / "tools" / "check_install.py", folder)
        run(python, "-I", script, cwd=folder)


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="sknce-") as name:
        output = Path(name)
        run(sys.executable, "-m", "build", "-q", "--outdir", output, ROOT, cwd=output)
        (wheel,), (sdist,) = output.glob("*.whl"), output.glob("*.tar.gz")
        shutil.copytree(output, ROOT / "dist", dirs_exist_ok=True)
        try_install(wheel, "--only-binary=:all:", CC="false", CXX="false", PATH="")
        try_install(sdist)
        try_install(f"git+{ROOT.as_uri()}")
    print("The wheel, the sdist and the git URL all work.")


if __name__ == "__main__":
    main()
