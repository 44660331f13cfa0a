import os
from pathlib import Path

from support import HelperTest

from library import HelperError, blob_delete, blob_get, blob_list, blob_put

STORE = "store1.private.blob.vercel-storage.com"


def blob(name: str) -> dict[str, object]:
    return {"url": f"https://{STORE}/{name}", "pathname": name, "size": 3}


class BlobTest(HelperTest):
    hosts = ("vercel.com", STORE)

    def setUp(self) -> None:
        super().setUp()
        os.environ["BLOB_READ_WRITE_TOKEN"] = "vercel_blob_rw_Store1_secret"

    def test_a_listing_follows_the_cursor(self) -> None:
        self.service.will_answer(
            {"blobs": [blob("a")], "hasMore": True, "cursor": "c1"}
        )
        self.service.will_answer({"blobs": [blob("b")], "hasMore": False})
        self.assertEqual(blob_list("x/"), [blob("a"), blob("b")])
        first, second = self.service.received
        self.assertEqual(first.path, "/vercel.com/api/blob?prefix=x%2F&limit=1000")
        self.assertEqual(second.path, first.path + "&cursor=c1")
        self.assertEqual(first.headers["x-api-version"], "13")
        self.assertEqual(first.headers["x-vercel-blob-store-id"], "Store1")

    def test_a_listing_stops_at_its_limit(self) -> None:
        self.service.will_answer(
            {"blobs": [blob("a")], "hasMore": True, "cursor": "c1"}
        )
        self.assertEqual(blob_list(limit=1), [blob("a")])

    def test_a_put_is_private_and_keeps_what_exists_by_default(self) -> None:
        self.service.will_answer(blob("a b.txt"))
        self.assertEqual(blob_put("a b.txt", "é"), blob("a b.txt"))
        request = self.only_request()
        self.assertEqual((request.method, request.body), ("PUT", "é".encode()))
        self.assertEqual(request.path, "/vercel.com/api/blob/?pathname=a+b.txt")
        self.assertEqual(request.headers["x-vercel-blob-access"], "private")
        self.assertEqual(request.headers["x-allow-overwrite"], "0")
        self.assertEqual(request.headers["x-content-type"], "text/plain")

    def test_a_put_takes_a_file(self) -> None:
        Path("data").write_bytes(b"\0\xff")
        self.service.will_answer(blob("data"))
        blob_put("data", Path("data"), access="public", overwrite=True)
        request = self.only_request()
        self.assertEqual(request.body, b"\0\xff")
        self.assertEqual(request.headers["x-vercel-blob-access"], "public")
        self.assertEqual(request.headers["x-allow-overwrite"], "1")

    def test_a_get_takes_a_pathname_or_a_url(self) -> None:
        for name in ("x/a b.txt", f"https://{STORE}/x/a%20b.txt"):
            self.service.will_answer(b"abc")
            self.assertEqual(blob_get(name), b"abc")
            self.assertEqual(self.service.received.pop().path, f"/{STORE}/x/a%20b.txt")

    def test_a_missing_blob_is_an_error(self) -> None:
        self.service.will_answer(b"Not found", 404)
        with self.assertRaises(HelperError) as raised:
            blob_get("absent")
        self.assertEqual(raised.exception.status, 404)

    def test_the_token_goes_to_no_other_host(self) -> None:
        self.assertRaises(ValueError, blob_get, f"{self.service.url}/{STORE}/a")
        self.assertEqual(self.service.received, [])

    def test_a_delete_names_its_blobs(self) -> None:
        self.service.will_answer(b"")
        blob_delete("a", "b")
        request = self.only_request()
        self.assertEqual(request.path, "/vercel.com/api/blob/delete")
        self.assertEqual(
            (request.method, request.json()), ("POST", {"urls": ["a", "b"]})
        )
