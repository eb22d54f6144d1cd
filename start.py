#!/usr/bin/env python3
"""Sets up napari-malaria in .venv, the first time, and then runs it.

python3 start.py                          the window, on the sample
python3 start.py view PATH                or any other napari-malaria command
python3 start.py test [PYTEST ARGUMENTS]  the tests
python3 start.py install VENV PACKAGE...  another environment, also with PyTorch's CPU build
"""

import hashlib
import importlib.util
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
LINUX = sys.platform == "linux"
# PyQt5 has no build for Linux on Arm.
QT = "pyqt6" if LINUX and platform.machine() != "x86_64" else "pyqt5"
CPU_TORCH = "torch==2.13.0+cpu"
CPU_TORCH_INDEX = "https://download.pytorch.org/whl/cpu"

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


def succeeds(*command, quiet=False):
    output = subprocess.DEVNULL if quiet else sys.stderr
    return subprocess.call([str(word) for word in command], stdout=output, stderr=output) == 0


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


def python_in(venv):
    return venv / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def install(venv, *requirements):
    python = python_in(venv)
    if not (python.exists() and succeeds(python, "-m", "pip", "--version", quiet=True)):
        if importlib.util.find_spec("ensurepip") is None:
            install_debian_packages("python3-venv")
        if not succeeds(sys.executable, "-m", "venv", venv):
            sys.exit(f"Could not make a Python environment in {venv}.")
    # Most of what is installed is never imported, so compiling it all would double the wait.
    pip = [python, "-m", "pip", "install", "--no-compile", "--quiet"]
    # On Linux, PyPI's torch brings gigabytes of CUDA. Elsewhere it is the CPU build already.
    if LINUX and not succeeds(python, "-m", "pip", "show", "torch", quiet=True):
        say("Installing PyTorch's CPU build")
        torch = [*pip, "--no-deps", CPU_TORCH]
        from_pytorch = [*torch, "--index-url", CPU_TORCH_INDEX, "--retries", "1", "--timeout", "15"]
        # A folder of wheels, where pip is set up with one, comes before the network.
        if not (succeeds(*torch, "--no-index", quiet=True) or succeeds(*from_pytorch)):
            say("That build could not be had, so PyPI's is used: about 3 GB with its CUDA libraries.")
    say("Installing napari-malaria and its libraries. This takes a few minutes, once.")
    if not succeeds(*pip, *requirements):
        sys.exit("The installation failed, for the reason above. Run this again to carry on.")
    # What is imported at every start is compiled now, or never where PYTHONDONTWRITEBYTECODE is set (-E ignores it).
    succeeds(python, "-E", "-c", f"import {', '.join(ALWAYS_IMPORTED.split())}", quiet=True)


def set_up(extras):
    """Installs again only when pyproject.toml has changed or the folder has moved."""
    venv = ROOT / ".venv"
    project = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + os.fsencode(ROOT)).hexdigest()[:16]
    stamps = [venv / f"has-{extra}-{project}" for extra in extras]
    if not (python_in(venv).exists() and all(stamp.exists() for stamp in stamps)):
        install(venv, "--editable", f"{ROOT}[{','.join(extras)}]")
        for stamp in stamps:
            stamp.touch()
    return python_in(venv)


def run_tests(arguments):
    screen = []
    if has_display():
        install_debian_packages(WINDOW_PACKAGES)
    else:
        install_debian_packages(f"{WINDOW_PACKAGES} {VIRTUAL_SCREEN_PACKAGES}")
        if not shutil.which("xvfb-run"):
            sys.exit("The window's tests need a display, or Xvfb with its xvfb-run command.")
        screen = ["xvfb-run", "--auto-servernum", "--server-args=-screen 0 1920x1080x24"]
    return subprocess.call([*screen, str(set_up([QT, "test"])), "-m", "pytest", *arguments], cwd=ROOT)


def main(arguments):
    if sys.version_info < (3, 11):
        sys.exit(f"napari-malaria needs Python 3.11 or newer, and this is {platform.python_version()}.")
    command = arguments[0] if arguments else "view"
    if command in ("-h", "--help") or (command == "install" and len(arguments) < 3):
        print(__doc__)
        return 0 if command != "install" else 2
    if command == "test":
        return run_tests(arguments[1:])
    if command == "install":
        install(Path(arguments[1]), *arguments[2:])
        return 0
    if command == "view" and has_display():
        install_debian_packages(WINDOW_PACKAGES)
    return subprocess.call([str(set_up([QT])), "-m", "napari_malaria", *arguments])


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)
