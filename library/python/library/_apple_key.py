"""An App Store Connect API key, and the tokens that it signs."""

from __future__ import annotations

import base64
import contextlib
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ._service import HelperError, setting

# Apple refuses a token that lasts over 20 minutes, or that starts in its future.
LIFETIME_SECONDS = 600
BACKDATING_SECONDS = 60
P256_BYTES = 32


@dataclass(frozen=True)
class AppleKey:
    id: str
    # An individual's key has none.
    issuer: str | None
    path: Path

    def token(self) -> str:
        """A JSON Web Token, signed with ES256."""
        now = int(time.time())
        header = {"alg": "ES256", "kid": self.id, "typ": "JWT"}
        claims = {
            **({"iss": self.issuer} if self.issuer else {"sub": "user"}),
            "iat": now - BACKDATING_SECONDS,
            "exp": now + LIFETIME_SECONDS,
            "aud": "appstoreconnect-v1",
        }
        signed = ".".join(
            _encode(json.dumps(part).encode()) for part in (header, claims)
        )
        return f"{signed}.{_encode(_raw_signature(self._sign(signed.encode())))}"

    def _sign(self, message: bytes) -> bytes:
        command = ["openssl", "dgst", "-sha256", "-sign", str(self.path)]
        try:
            signer = subprocess.run(
                command, input=message, capture_output=True, check=False
            )
        except FileNotFoundError:
            raise HelperError("Signing needs `openssl` on PATH. Install it.") from None
        if signer.returncode != 0:
            raise _wrong_key()
        return signer.stdout


@contextlib.contextmanager
def apple_key() -> Iterator[AppleKey]:
    """The configured key, in a file that lasts for the `with` block."""
    key_id = setting("ASC_KEY_ID")
    source = setting("ASC_PRIVATE_KEY")
    pem = source.replace("\\n", "\n") if "-----BEGIN" in source else _read_key(source)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"AuthKey_{key_id}.p8")
        path.write_text(pem + "\n")
        yield AppleKey(key_id, os.environ.get("ASC_ISSUER_ID") or None, path)


def _read_key(path: str) -> str:
    try:
        return Path(path).read_text()
    except OSError as error:
        # Not the path itself: it may be a key that lacks its first line.
        raise HelperError(
            f"Cannot read the App Store Connect key's file: {error.strerror}. Add it to"
            " the repl pack's `read` in the settings, or put its text in ASC_PRIVATE_KEY."
        ) from None


def _raw_signature(der: bytes) -> bytes:
    """Turns OpenSSL's SEQUENCE of two INTEGERs into the fixed-width pair of a JWT."""
    raw, rest = b"", der[2:]
    while len(rest) > 2 and rest[0] == 0x02:
        end = 2 + rest[1]
        raw += rest[2:end].lstrip(b"\0").rjust(P256_BYTES, b"\0")
        rest = rest[end:]
    if rest or len(raw) != 2 * P256_BYTES:
        raise _wrong_key()
    return raw


def _wrong_key() -> HelperError:
    return HelperError("The key is no P-256 private key. Use the .p8 file from Apple.")


def _encode(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()
