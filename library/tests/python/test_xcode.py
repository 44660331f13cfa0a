import os
import plistlib
from pathlib import Path

from support import HelperTest

import library

# Notes its arguments, and keeps the export options, which are gone after the call.
RECORDING_XCODEBUILD = """
echo "$@" >> calls
while [ $# -gt 0 ]; do [ "$1" = -exportOptionsPlist ] && cp "$2" options; shift; done
"""


class TestFlightTest(HelperTest):
    def setUp(self) -> None:
        super().setUp()
        self.use_apple_key()
        Path("App.xcworkspace").mkdir()

    def use_xcodebuild(self, script: str) -> None:
        Path("xcodebuild").write_text(f"#!/bin/sh\n{script}")
        Path("xcodebuild").chmod(0o755)
        os.environ["PATH"] = f"{self.folder}:{os.environ['PATH']}"

    def test_it_archives_and_then_uploads(self) -> None:
        self.use_xcodebuild(RECORDING_XCODEBUILD)
        os.environ["APPLE_TEAM_ID"] = "TEAM1"
        self.assertIn("Uploaded", library.testflight("App.xcworkspace", "Main"))
        archive, export = Path("calls").read_text().splitlines()
        common = archive[archive.index("-archivePath") :]
        self.assertEqual(
            archive.removesuffix(common),
            "archive -workspace App.xcworkspace -scheme Main -configuration Release"
            " -destination generic/platform=iOS ",
        )
        self.assertRegex(
            common,
            r"^-archivePath \S+\.xcarchive -allowProvisioningUpdates"
            r" -authenticationKeyPath \S+/AuthKey_KEY123\.p8"
            " -authenticationKeyID KEY123 -authenticationKeyIssuerID issuer-1$",
        )
        self.assertRegex(
            export, r"^-exportArchive -exportPath \S+ -exportOptionsPlist "
        )
        self.assertTrue(export.endswith(common))
        self.assertEqual(
            plistlib.loads(Path("options").read_bytes()),
            {"method": "app-store-connect", "destination": "upload", "teamID": "TEAM1"},
        )

    def test_a_failed_archive_shows_its_errors_and_uploads_nothing(self) -> None:
        self.use_xcodebuild(
            "echo $1 >> calls; echo 'a.swift: error: no'; seq 99; exit 65"
        )
        with self.assertRaisesRegex(
            library.HelperError, "failed:\na.swift: error: no$"
        ):
            library.testflight("App.xcworkspace", "Main")
        self.assertEqual(Path("calls").read_text(), "archive\n")

    def test_without_xcode_it_says_so(self) -> None:
        os.environ["PATH"] = str(self.folder)
        with self.assertRaisesRegex(library.HelperError, "Mac with Xcode"):
            library.testflight("App.xcworkspace", "Main")
