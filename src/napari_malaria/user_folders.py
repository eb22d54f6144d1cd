"""This account's own folders. None is made here."""

from pathlib import Path

import platformdirs

_NAME = "napari-malaria"


def data_folder() -> Path:
    return platformdirs.user_data_path(_NAME, appauthor=False)


def config_folder() -> Path:
    return platformdirs.user_config_path(_NAME, appauthor=False)


def cache_folder() -> Path:
    return platformdirs.user_cache_path(_NAME, appauthor=False)
