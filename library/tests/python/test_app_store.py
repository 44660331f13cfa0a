import base64
import json
import os
import time
from pathlib import Path
from typing import Any

from support import HelperTest, openssl

from library import HelperError, _apple_key, apple_ads_keywords, asc_api

CONNECT = "api.appstoreconnect.apple.com"


def decode(part: str) -> bytes:
    return base64.urlsafe_b64decode(part + "==")


class ConnectTest(HelperTest):
    hosts = (CONNECT,)

    def setUp(self) -> None:
        super().setUp()
        self.use_apple_key()

    def verified_token(self) -> list[Any]:
        """The header and claims of the token sent, once OpenSSL accepts its signature."""
        token = self.only_request().headers["Authorization"].removeprefix("Bearer ")
        signed, _, signature = token.rpartition(".")
        raw = decode(signature)
        self.assertEqual(len(raw), 64)
        Path("signed").write_text(signed)
        Path("pair").write_text(
            "asn1=SEQUENCE:pair\n[pair]\n"
            f"r=INTEGER:0x{raw[:32].hex()}\ns=INTEGER:0x{raw[32:].hex()}\n"
        )
        openssl("asn1parse", "-genconf", "pair", "-out", "der")
        openssl("pkey", "-in", "key.p8", "-pubout", "-out", "public")
        verdict = openssl(
            "dgst", "-sha256", "-verify", "public", "-signature", "der", "signed"
        )
        self.assertEqual(verdict, "Verified OK\n")
        return [json.loads(decode(part)) for part in signed.split(".")]

    def test_a_request_carries_a_valid_token(self) -> None:
        apps = {"data": [{"type": "apps", "id": "1", "attributes": {}}]}
        self.service.will_answer(apps)
        self.assertEqual(asc_api("get", "/v1/apps?filter[name]=My App"), apps)
        self.assertEqual(
            self.only_request().path, f"/{CONNECT}/v1/apps?filter[name]=My%20App"
        )
        header, claims = self.verified_token()
        self.assertEqual(header, {"alg": "ES256", "kid": "KEY123", "typ": "JWT"})
        self.assertEqual(
            (claims["iss"], claims["aud"]), ("issuer-1", "appstoreconnect-v1")
        )
        self.assertTrue(
            claims["iat"] < time.time() < claims["exp"] <= claims["iat"] + 1200
        )

    def test_an_individual_key_in_a_file_signs_as_a_user(self) -> None:
        del os.environ["ASC_ISSUER_ID"]
        os.environ["ASC_PRIVATE_KEY"] = "key.p8"
        self.service.will_answer(b"", 204)
        self.assertIsNone(
            asc_api("PATCH", f"https://{CONNECT}/v1/apps/1", {"data": {}})
        )
        self.assertEqual(self.only_request().json(), {"data": {}})
        _, claims = self.verified_token()
        self.assertEqual((claims["sub"], claims.get("iss")), ("user", None))

    def test_short_and_sign_padded_numbers_get_their_full_width(self) -> None:
        short, padded = b"\x01" * 31, b"\x00" + b"\xff" * 32
        der = b"\x30\x44\x02\x1f" + short + b"\x02\x21" + padded
        self.assertEqual(_apple_key._raw_signature(der), b"\x00" + short + b"\xff" * 32)

    def test_a_failure_gives_apples_detail(self) -> None:
        error = {"status": "409", "code": "X", "title": "Conflict", "detail": "In use"}
        self.service.will_answer({"errors": [error]}, 409)
        with self.assertRaisesRegex(HelperError, "409: In use"):
            asc_api("POST", "/v1/apps", {})

    def test_a_wrong_key_or_host_sends_nothing(self) -> None:
        self.assertRaises(ValueError, asc_api, "GET", f"{self.service.url}/v1/apps")
        self.use_apple_key("P-384")
        self.assertRaisesRegex(HelperError, "P-256", asc_api, "GET", "/v1/apps")
        self.assertEqual(self.service.received, [])


class KeywordsTest(HelperTest):
    hosts = ("itunes.apple.com",)

    def test_competitors_are_listed_and_popularity_is_not_guessed(self) -> None:
        apps = [
            {"trackId": n, "trackName": f"App {n}", "userRatingCount": 9}
            for n in (1, 2)
        ]
        self.service.will_answer({"resultCount": 2, "results": apps})
        found = apple_ads_keywords("to do", "gb", top_n=1)
        query = "term=to+do&country=GB&media=software&limit=1"
        self.assertEqual(self.only_request().path, f"/itunes.apple.com/search?{query}")
        (app,) = found["apps"]
        self.assertEqual(
            (app["name"], app["ratings"], app["rating"]), ("App 1", 9, None)
        )
        self.assertIsNone(found["popularity"])

    def test_a_country_must_be_a_code(self) -> None:
        self.assertRaisesRegex(
            ValueError, "two-letter", apple_ads_keywords, "to do", "Peru"
        )
