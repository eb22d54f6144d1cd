#!/usr/bin/env python3
"""Sets up napari-malaria in .venv, the first time, and then runs it.

python3 start.py                          the window, on the sample
python3 start.py view PATH                or any other napari-malaria command
python3 start.py test [PYTEST ARGUMENTS]  the tests
python3 start.py install VENV PACKAGE...  another environment, also with PyTorch's CPU build

Any Python from 3.8 on can run this. The environment has the one that .python-version names.
NAPARI_MALARIA_TORCH_INDEX says where PyTorch comes from on Linux. Empty is for PyPI's build, with CUDA.
"""

import hashlib
import importlib.util
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
LINUX = sys.platform == "linux"
PYTHON = (ROOT / ".python-version").read_text().strip()
TORCH_INDEX = os.environ.get("NAPARI_MALARIA_TORCH_INDEX", "https://download.pytorch.org/whl/cpu")

WINDOW_PACKAGES = """
    libdbus-1-3 libegl1 libfontconfig1 libgl1 libgl1-mesa-dri libglib2.0-0 libglx-mesa0 libsm6 libx11-xcb1
    libxcb-cursor0 libxcb-icccm4 libxcb-image0 libxcb-keysyms1 libxcb-randr0 libxcb-render-util0 libxcb-shape0
    libxcb-xfixes0 libxcb-xinerama0 libxkbcommon-x11-0 fonts-dejavu-core fonts-droid-fallback fonts-noto-core
"""
VIRTUAL_SCREEN_PACKAGES = "xvfb xauth"
ALWAYS_IMPORTED = """
    scipy.special tifffile rich.progress napari_malaria.cli.main napari_malaria.analysis.run
    napari_malaria.methods.thin.method napari_malaria.viewer.app.window
"""


def say(text):
    print(text, file=sys.stderr, flush=True)


def succeeds(*command, quiet=False, **options):
    output = subprocess.DEVNULL if quiet else sys.stderr
    return subprocess.call([str(word) for word in command], stdout=output, stderr=output, **options) == 0


def has_display():
    return not LINUX or bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))


def install_debian_packages(names):
    """Those that are missing. Other systems bring their own, and a failure is told but stops nothing."""
    if not (LINUX and shutil.which("apt-get")):
        return
    listing = ["dpkg-query", "--show", "--showformat=${db:Status-Status} ${Package} ${Provides}\n"]
    lines = subprocess.run(listing, capture_output=True, text=True).stdout.splitlines()
    present = {word for line in lines if line.startswith("installed") for word in line.replace(",", " ").split()}
    missing = [name for name in names.split() if name not in present]
    if not missing:
        return
    say(f"Installing system packages: {' '.join(missing)}")
    sudo = [] if os.geteuid() == 0 else ["sudo"] if sys.stdin.isatty() else ["sudo", "-n"]
    apt = [*sudo, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
    if shutil.which(apt[0]):
        succeeds(*apt, "update")
        if succeeds(*apt, "install", "--no-install-recommends", *missing):
            return
    say("They could not be installed. If the window fails, ask an administrator to install them.")


def program(venv, name="python"):
    return venv / (f"Scripts/{name}.exe" if os.name == "nt" else f"bin/{name}")


def uv_command():
    """uv finds or fetches the right Python, and installs quickly. It has an environment of its own."""
    home = ROOT / ".venv-uv"
    if not program(home, "uv").exists():
        if importlib.util.find_spec("ensurepip") is None:
            install_debian_packages("python3-venv")
        pip = [program(home), "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
        if not (succeeds(sys.executable, "-m", "venv", "--clear", home) and succeeds(*pip, "uv>=0.14")):
            sys.exit("Could not install uv, the installer, for the reason above.")
    return [program(home, "uv"), "--quiet", "--system-certs"]  # a hospital's proxy has a certificate of its own


def make_environment(uv, venv):
    """Our own is replaced if it has another Python. Any other folder, also a linked one, may hold someone's work."""
    python, is_ours = program(venv), venv.resolve() == VENV
    is_right = f"import sys; sys.exit('%d.%d' % sys.version_info[:2] != '{PYTHON}')"
    if python.exists() and succeeds(python, "-c", is_right, quiet=True):
        return
    if python.exists() and not is_ours:
        sys.exit(f"{venv} does not have Python {PYTHON}. Remove it, or name a new folder.")
    say(f"Making an environment with Python {PYTHON} in {venv}")
    clear = "--clear" if is_ours else "--no-clear"
    if not succeeds(*uv, "venv", "--no-project", "--seed", "--python", PYTHON, clear, venv, cwd=ROOT):
        sys.exit(f"That failed, for the reason above. If Python {PYTHON} is missing, install it and run this again.")


def install(venv, *requirements, cwd=None):
    uv, python = uv_command(), program(venv)
    make_environment(uv, venv)
    pip = [*uv, "pip", "install", "--python", python]
    say("Installing napari-malaria and its libraries. This can take a few minutes, once.")
    # On Linux, PyPI's torch brings gigabytes of CUDA. Elsewhere it is the CPU build already.
    if LINUX and TORCH_INDEX:
        torch = re.search(r'"(torch>=.*?)"', (ROOT / "pyproject.toml").read_text(encoding="utf-8")).group(1)
        impatient = dict(os.environ, UV_HTTP_RETRIES="1", UV_HTTP_TIMEOUT="10", UV_HTTP_CONNECT_TIMEOUT="5")
        if not succeeds(*pip, "--no-deps", "--default-index", TORCH_INDEX, torch, quiet=True, env=impatient):
            say(f"PyTorch could not be had from {TORCH_INDEX}, so PyPI's is used: about 3 GB with its CUDA libraries.")
    if not succeeds(*pip, *requirements, cwd=cwd):
        sys.exit("The installation failed, for the reason above. Run this again to carry on.")
    # What is imported at every start is compiled now, or never where PYTHONDONTWRITEBYTECODE is set (-E ignores it).
    succeeds(python, "-E", "-c", f"import {', '.join(ALWAYS_IMPORTED.split())}", quiet=True)


def set_up(extras):
    """Installs again only when pyproject.toml or the Python has changed, or the folder has moved."""
    project = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + os.fsencode(ROOT)).hexdigest()[:16]
    stamps = [VENV / f"has-{extra}-{PYTHON}-{project}" for extra in extras]
    if not (program(VENV).exists() and all(stamp.exists() for stamp in stamps)):
        # From within, since uv would cut a path short at a "#".
        install(VENV, "--editable", f".[{','.join(extras)}]", cwd=ROOT)
        # Earlier releases installed PyQt5, which qtpy would prefer and napari no longer runs on.
        succeeds(*uv_command(), "pip", "uninstall", "--python", program(VENV), "PyQt5", "PyQt5-Qt5", quiet=True)
        for stamp in stamps:
            stamp.touch()
    return program(VENV)


def run_tests(arguments):
    screen = []
    if has_display():
        install_debian_packages(WINDOW_PACKAGES)
    else:
        install_debian_packages(f"{WINDOW_PACKAGES} {VIRTUAL_SCREEN_PACKAGES}")
        if not shutil.which("xvfb-run"):
            sys.exit("The window's tests need a display, or Xvfb with its xvfb-run command.")
        screen = ["xvfb-run", "--auto-servernum", "--server-args=-screen 0 1920x1080x24"]
    return subprocess.call([*screen, str(set_up(["pyqt6", "test"])), "-m", "pytest", *arguments], cwd=ROOT)


def main(arguments):
    if sys.version_info < (3, 8):  # noqa: UP036 (this script is the first thing that an old Python meets)
        sys.exit(f"This Python is too old. Install Python {PYTHON}, and run this again with it.")
    command = arguments[0] if arguments else "view"
    if command in ("-h", "--help") or (command == "install" and len(arguments) < 3):
        print(__doc__)
        return 0 if command != "install" else 2
    if command == "test":
        return run_tests(arguments[1:])
    if command == "install":
        install(Path(arguments[1]).resolve(), *arguments[2:])
        return 0
    if command == "view" and has_display():
        install_debian_packages(WINDOW_PACKAGES)
    return subprocess.call([str(set_up(["pyqt6"])), "-m", "napari_malaria", *arguments])


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)
