"""An entry in the start menu that opens the window, so that nobody needs a terminal twice."""

import plistlib
import re
import shlex
import shutil
import sys
from pathlib import Path

import platformdirs
from PIL import Image, ImageDraw

from napari_malaria.files import data_folder, replacing

NAME = "napari-malaria"
PURPOSE = "Find, confirm and count malaria parasites"
ARGUMENTS = ("-m", "napari_malaria", "view")


def add_launchers() -> list[Path]:
    """For this account, and this installation's Python. Returns what was written."""
    write = {"win32": _write_link, "darwin": _write_bundle}.get(sys.platform, _write_desktop_entry)
    for place in launcher_places():
        write(place)
    return launcher_places()


def remove_launchers() -> list[Path]:
    present = [place for place in launcher_places() if place.exists()]
    for place in present:
        shutil.rmtree(place) if place.is_dir() else place.unlink()
    return present


def launcher_places() -> list[Path]:
    if sys.platform == "win32":
        from win32com.shell import shell, shellcon

        folders = (shellcon.CSIDL_PROGRAMS, shellcon.CSIDL_DESKTOPDIRECTORY)
        return [Path(shell.SHGetFolderPath(0, folder, None, 0), f"{NAME}.lnk") for folder in folders]
    if sys.platform == "darwin":
        return [Path.home() / "Applications" / f"{NAME}.app"]
    return [platformdirs.user_data_path() / "applications" / f"{NAME}.desktop"]


def _write_link(path: Path) -> None:
    import pythoncom
    from win32com.shell import shell

    link = pythoncom.CoCreateInstance(shell.CLSID_ShellLink, None, pythoncom.CLSCTX_INPROC_SERVER, shell.IID_IShellLink)
    link.SetPath(str(Path(sys.executable).with_name("pythonw.exe")))  # which opens no console
    link.SetArguments(" ".join(ARGUMENTS))
    link.SetWorkingDirectory(sys.prefix)  # `-m` would import whatever lies in a folder of downloads
    link.SetDescription(PURPOSE)
    link.SetIconLocation(str(_icon(data_folder() / "icon.ico")), 0)
    with replacing(path) as draft:
        link.QueryInterface(pythoncom.IID_IPersistFile).Save(str(draft), False)


def _write_bundle(path: Path) -> None:
    contents = path / "Contents"
    about = {
        "CFBundleName": NAME,
        "CFBundleExecutable": NAME,
        "CFBundleIconFile": "icon",
        "CFBundlePackageType": "APPL",
    }
    _icon(contents / "Resources" / "icon.icns")
    with replacing(contents / "Info.plist") as draft:
        draft.write_bytes(plistlib.dumps(about | {"LSArchitecturePriority": ["arm64"]}))  # or a script runs as Intel
    with replacing(contents / "MacOS" / NAME) as draft:
        draft.write_text(f"#!/bin/sh\nexec {shlex.join([sys.executable, *ARGUMENTS])}\n", encoding="utf-8")
        draft.chmod(0o755)


def _write_desktop_entry(path: Path) -> None:
    # The format escapes twice: within an argument's quotes, and then within the value.
    python = re.sub(r'["`$\\]', r"\\\g<0>", sys.executable).replace("\\", "\\\\").replace("%", "%%")
    entry = {
        "Type": "Application",
        "Name": NAME,
        "Comment": PURPOSE,
        "Exec": f'"{python}" {" ".join(ARGUMENTS)} %f',
        "Path": sys.prefix,
        "Icon": _icon(data_folder() / "icon.png"),
        "Terminal": "false",
        "Categories": "Science;MedicalSoftware;",
    }
    with replacing(path) as draft:
        draft.write_text("[Desktop Entry]\n" + "".join(f"{key}={value}\n" for key, value in entry.items()), "utf-8")


def _icon(path: Path) -> Path:
    """A red cell with a ring in it."""
    image = Image.new("RGBA", (1024, 1024))
    draw = ImageDraw.Draw(image)
    draw.ellipse((40, 40, 984, 984), "#e9a3ad", "#c9707f", 36)
    draw.ellipse((270, 330, 690, 750), "#f6dde2", "#5560b8", 64)
    draw.ellipse((540, 270, 750, 480), "#7a1553")
    with replacing(path) as draft:
        image.resize((256, 256), Image.Resampling.LANCZOS).save(draft)
    return path
