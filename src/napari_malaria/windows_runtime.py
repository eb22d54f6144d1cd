"""On Windows, a C++ runtime that is new enough for ONNX Runtime and torch.

PyQt5's wheel brings a `msvcp140.dll` from 2020. Windows gives every library the first one of that name that was loaded,
and libraries built since 2024 crash on it as they start.
"""

import ctypes
import struct
import sys
from contextlib import suppress
from ctypes import wintypes
from pathlib import Path

from napari_malaria.errors import InputError

RUNTIME = "msvcp140.dll"
NEW_ENOUGH = (14, 40)
VERSION_SIGNATURE = struct.pack("<I", 0xFEEF04BD)  # begins a file's VS_FIXEDFILEINFO


class _Name(ctypes.Structure):
    _fields_ = [("bytes", wintypes.USHORT), ("room", wintypes.USHORT), ("text", ctypes.c_void_p)]


class _LoaderEntry(ctypes.Structure):
    """The start of Windows' LDR_DATA_TABLE_ENTRY, which has been the same since NT."""

    _fields_ = [
        ("links", ctypes.c_void_p * 6),
        ("base", ctypes.c_void_p),
        ("entry_point", ctypes.c_void_p),
        ("size", wintypes.ULONG),
        ("path", _Name),
        ("name", _Name),
    ]


def load_new_runtime() -> None:
    """Call before Qt is imported if you can. It also works afterwards, as for a plugin in a running napari."""
    handle, version = _loaded()
    if version >= NEW_ENOUGH:
        return
    ctypes.CDLL("kernel32").GetSystemDirectoryW(system := ctypes.create_unicode_buffer(260), len(system))
    newest = max((Path(folder, RUNTIME) for folder in (system.value, sys.prefix, sys.base_prefix)), key=_version)
    if _version(newest) > version:
        if handle:
            _hide(handle)
        with suppress(OSError):  # `check_runtime` says what to do
            ctypes.CDLL(str(newest))


def check_runtime() -> None:
    """A message in the place of a crash."""
    if sys.platform == "win32" and _loaded()[1] < NEW_ENOUGH:
        remedy = "Install Microsoft's latest Visual C++ Redistributable, and start again."
        raise InputError(f"This computer's C++ runtime ({RUNTIME}) is missing, or too old for the analysis. {remedy}")


def _loaded() -> tuple[int | None, tuple[int, int]]:
    """The handle and the version of the runtime that a library would get now."""
    kernel = ctypes.CDLL("kernel32")
    kernel.GetModuleHandleW.restype = wintypes.HMODULE
    if not (handle := kernel.GetModuleHandleW(RUNTIME)):
        return None, (0, 0)
    kernel.GetModuleFileNameW(wintypes.HMODULE(handle), path := ctypes.create_unicode_buffer(32768), len(path))
    return handle, _version(Path(path.value))


def _version(library: Path) -> tuple[int, int]:
    with suppress(OSError, ValueError):
        data = library.read_bytes()
        minor, major = struct.unpack_from("<HH", data, data.rindex(VERSION_SIGNATURE) + 8)
        return major, minor
    return 0, 0


def _hide(handle: int) -> None:
    """Change the old runtime's name in this process's list of libraries. Qt keeps it, and no newcomer finds it."""
    entry = ctypes.POINTER(_LoaderEntry)()
    if ctypes.CDLL("ntdll").LdrFindEntryForAddress(ctypes.c_void_p(handle), ctypes.byref(entry)) == 0:
        name = entry.contents.name
        if entry.contents.base == handle and ctypes.wstring_at(name.text, name.bytes // 2).lower() == RUNTIME:
            ctypes.c_wchar.from_address(name.text).value = "_"
