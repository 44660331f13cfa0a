"""Uploads to TestFlight through Xcode."""

from __future__ import annotations

import os
import plistlib
import shutil
import subprocess
import tempfile
from pathlib import Path

from ._apple_key import AppleKey, apple_key
from ._service import HelperError, setting

PROJECT_FLAGS = {".xcodeproj": "-project", ".xcworkspace": "-workspace"}
SHOWN_LINES = 30


def testflight(project: str | Path, scheme: str, configuration: str = "Release") -> str:
    """Archives an iOS app and uploads it to TestFlight. Needs macOS and Xcode.

    `project` is an .xcodeproj or .xcworkspace. The app needs a record in App Store
    Connect and a build number not used before. It takes the settings of `asc_api`, with
    a team's key, and APPLE_TEAM_ID if the project names no team. Give the cell a
    `timeout` of many minutes. This helper has not been run on a Mac.
    """
    if shutil.which("xcodebuild") is None:
        raise HelperError("There is no xcodebuild. Use a Mac with Xcode installed.")
    project = Path(project)
    if project.suffix not in PROJECT_FLAGS or not project.exists():
        raise ValueError(f"{project} is not an existing .xcodeproj or .xcworkspace.")
    with apple_key() as key, tempfile.TemporaryDirectory() as folder:
        common = ["-archivePath", f"{folder}/App.xcarchive", *_signing_flags(key)]
        _xcodebuild(
            "archive",
            *(PROJECT_FLAGS[project.suffix], str(project)),
            *("-scheme", scheme),
            *("-configuration", configuration),
            *("-destination", "generic/platform=iOS"),
            *common,
        )
        options = Path(folder, "ExportOptions.plist")
        options.write_bytes(plistlib.dumps(_export_options()))
        _xcodebuild(
            "-exportArchive",
            *("-exportPath", f"{folder}/export"),
            *("-exportOptionsPlist", str(options)),
            *common,
        )
    return f"Uploaded {scheme}. It appears in TestFlight once Apple has processed it."


def _signing_flags(key: AppleKey) -> list[str]:
    return [
        "-allowProvisioningUpdates",
        *("-authenticationKeyPath", str(key.path)),
        *("-authenticationKeyID", key.id),
        *("-authenticationKeyIssuerID", setting("ASC_ISSUER_ID")),
    ]


def _export_options() -> dict[str, str]:
    options = {"method": "app-store-connect", "destination": "upload"}
    if team := os.environ.get("APPLE_TEAM_ID"):
        options["teamID"] = team
    return options


def _xcodebuild(step: str, *arguments: str) -> None:
    build = subprocess.run(
        ["xcodebuild", step, *arguments],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        check=False,
    )
    if build.returncode != 0:
        lines = build.stdout.decode(errors="replace").splitlines()
        errors = [line for line in lines if "error:" in line.lower()]
        shown = "\n".join((errors or lines)[-SHOWN_LINES:])
        raise HelperError(f"xcodebuild {step} failed:\n{shown}")
