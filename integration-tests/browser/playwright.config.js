// QORUM=../../target/debug/qorum npm test

import { defineConfig } from "@playwright/test";
import { launchOptions } from "./support/chromium.js";

export default defineConfig({
  testDir: "tests",
  outputDir: "../../target/browser-tests",
  reporter: "list",
  workers: 1,
  forbidOnly: true,
  // Patience for a busy machine. No test that passes waits so long.
  timeout: 180_000,
  expect: { timeout: 60_000 },
  use: { launchOptions, viewport: { width: 1440, height: 900 }, screenshot: "only-on-failure" },
});
