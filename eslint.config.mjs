import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["build*/"] },
  js.configs.recommended,
  { rules: { eqeqeq: "error", "no-var": "error", "prefer-const": "error" } },
  { files: ["user/**/*.js"], languageOptions: { sourceType: "script", globals: globals.browser } },
  { files: ["user/viewer/*.js"], languageOptions: { sourceType: "module" } },
  {
    files: ["tests/**/*.{js,mjs}"],
    languageOptions: { globals: { ...globals.browser, ...globals.node } },
  },
];
