import js from "@eslint/js";
import { defineConfig } from "eslint/config";
import globals from "globals";

export default defineConfig(js.configs.recommended, {
  languageOptions: { globals: globals.node },
  // Playwright reads a fixture's needs from its first parameter, even if it has none.
  rules: { "no-empty-pattern": ["error", { allowObjectPatternsAsParameters: true }] },
});
