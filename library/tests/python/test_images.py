import base64
import os
from pathlib import Path

from support import HelperTest

from library import HelperError, edit_image, generate_icon, generate_image


class ImagesTest(HelperTest):
    hosts = ("openrouter.ai",)

    def setUp(self) -> None:
        super().setUp()
        os.environ["OPENROUTER_KEY"] = "test-key"

    def will_draw(self, content: bytes, media_type: str = "image/png") -> None:
        image = {
            "b64_json": base64.b64encode(content).decode(),
            "media_type": media_type,
        }
        self.service.will_answer(
            {"created": 1, "data": [image], "usage": {"cost": 0.03}}
        )

    def test_an_image_is_saved_under_a_name_from_its_prompt(self) -> None:
        self.will_draw(b"fox", "image/jpeg")
        path = generate_image("A red fox!", model="some/model")
        self.assertRegex(str(path), r"^generated_images/a-red-fox-\w+\.jpg$")
        self.assertEqual(path.read_bytes(), b"fox")
        request = self.only_request()
        self.assertEqual(request.path, "/openrouter.ai/api/v1/images")
        self.assertEqual(request.headers["Authorization"], "Bearer test-key")
        self.assertEqual(
            request.json(), {"model": "some/model", "prompt": "A red fox!"}
        )

    def test_an_edit_sends_the_original_and_keeps_it(self) -> None:
        Path("fox.png").write_bytes(b"red")
        self.will_draw(b"blue", "image/webp")
        edited = edit_image("fox.png", "Make it blue", "out/fox.webp")
        self.assertEqual(edited.read_bytes(), b"blue")
        self.assertEqual(Path("fox.png").read_bytes(), b"red")
        order = self.only_request().json()
        original = {
            "type": "image_url",
            "image_url": {"url": "data:image/png;base64,cmVk"},
        }
        self.assertEqual(order["input_references"], [original])
        self.assertEqual(order["output_format"], "webp")

    def test_an_icon_is_square_and_in_its_style(self) -> None:
        self.will_draw(b"icon")
        self.assertEqual(generate_icon("a kite", "flat").read_bytes(), b"icon")
        order = self.only_request().json()
        self.assertEqual(order["aspect_ratio"], "1:1")
        self.assertRegex(order["prompt"], "a kite.*flat")

    def test_a_refusal_gives_the_services_reason(self) -> None:
        self.service.will_answer({"error": {"code": 402, "message": "No credit"}}, 402)
        with self.assertRaisesRegex(HelperError, "402: No credit"):
            generate_image("A fox")

    def test_bad_input_costs_nothing(self) -> None:
        self.assertRaises(ValueError, generate_image, " ")
        self.assertRaises(ValueError, edit_image, "notes.txt", "Make it blue")
        self.assertRaises(FileNotFoundError, edit_image, "absent.png", "Make it blue")
        self.assertEqual(self.service.received, [])
