import contextlib
import io
import unittest

import library


def printed(*arguments: str) -> str:
    with contextlib.redirect_stdout(io.StringIO()) as output:
        library.man(*arguments)
    return output.getvalue()


class ManualTest(unittest.TestCase):
    def test_every_helper_is_listed_with_a_summary(self) -> None:
        manual = printed()
        for name in set(library.__all__) - {"HelperError"}:
            self.assertRegex(manual, rf"(?m)^{name}\(.*\)\n    \w.+\.$")
        self.assertIn("generate_icon(concept, style='modern'", manual)

    def test_one_helper_is_described_in_full(self) -> None:
        self.assertIn("ASC_KEY_ID", printed("asc_api"))

    def test_an_unknown_name_lists_the_real_ones(self) -> None:
        with self.assertRaisesRegex(ValueError, "blob_put"):
            printed("blob_upload")
