import js from "@eslint/js";
import globals from "globals";

export default [
  js.configs.recommended,
  { ignores: ["cli/src/**"], languageOptions: { globals: globals.node } },
  { files: ["cli/src/**/*.mjs"], languageOptions: { globals: globals.browser } },
];
