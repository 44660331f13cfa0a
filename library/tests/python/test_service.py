import os

from support import HelperTest

from library import HelperError, blob_list


class ServiceTest(HelperTest):
    def setUp(self) -> None:
        super().setUp()
        os.environ["BLOB_READ_WRITE_TOKEN"] = "vercel_blob_rw_Store1_secret"

    def test_a_missing_key_says_where_to_put_it(self) -> None:
        del os.environ["BLOB_READ_WRITE_TOKEN"]
        with self.assertRaisesRegex(HelperError, r"BLOB_READ_WRITE_TOKEN.*\.env"):
            blob_list()

    def test_a_rate_limit_says_when_to_retry(self) -> None:
        error = {"error": {"code": "rate_limited", "message": "Slow down"}}
        self.service.will_answer(error, 429, {"Retry-After": "7"})
        with self.assertRaisesRegex(HelperError, "vercel.com.*429: Slow down.*7 s"):
            blob_list()

    def test_an_html_error_is_quoted(self) -> None:
        self.service.will_answer(b"<h1>Bad\n gateway</h1>", 502)
        with self.assertRaisesRegex(HelperError, "502: <h1>Bad gateway"):
            blob_list()

    def test_an_unexpected_shape_is_quoted(self) -> None:
        self.service.will_answer({"files": []})
        with self.assertRaisesRegex(HelperError, 'unexpected shape.*{"files"'):
            blob_list()

    def test_a_reply_cut_short_is_an_error(self) -> None:
        self.service.will_answer(b"{", headers={"Content-Length": "99"})
        with self.assertRaisesRegex(HelperError, "cut short"):
            blob_list()

    def test_a_token_does_not_follow_a_redirect(self) -> None:
        self.service.will_answer(b"", 302, {"Location": f"{self.service.url}/moved"})
        self.service.will_answer({"blobs": [], "hasMore": False})
        self.assertEqual(blob_list(), [])
        tokens = [each.headers["Authorization"] for each in self.service.received]
        self.assertEqual(tokens, ["Bearer vercel_blob_rw_Store1_secret", None])
