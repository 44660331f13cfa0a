"""Helpers for the `repl` tool. `man()` lists them. They need only Python itself."""

from ._service import HelperError
from .app_store import apple_ads_keywords, asc_api
from .blob import blob_delete, blob_get, blob_list, blob_put
from .images import edit_image, generate_icon, generate_image
from .manual import man
from .xcode import testflight

__all__ = [
    "HelperError",
    "apple_ads_keywords",
    "asc_api",
    "blob_delete",
    "blob_get",
    "blob_list",
    "blob_put",
    "edit_image",
    "generate_icon",
    "generate_image",
    "man",
    "testflight",
]
