import { execFile } from "node:child_process";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { expect, test } from "../support/fixtures.js";
import { pagesOf } from "../support/pages.js";
import { MARKUP } from "../support/seed.js";

for (const [look, use] of Object.entries({
  "wide and light": { colorScheme: "light" },
  "narrow and dark": { colorScheme: "dark", viewport: { width: 390, height: 800 } },
})) {
  test.describe(look, () => {
    test.use(use);
    test("every page shows data, with no error and nothing from elsewhere", async ({ page, open, ids }) => {
      for (const [path, data] of Object.entries(pagesOf(page, ids["sim-beta"]))) {
        await open(path);
        await expect(data, path).toBeVisible();
        await expect(page.getByText("Loading…"), path).toHaveCount(0);
        await expect(page.getByRole("alert"), path).toHaveCount(0);
      }
    });
  });
}

test("markup in an account or a node's comment stays text", async ({ page, open, ids }) => {
  for (const path of ["/jobs", `/jobs/${ids.marked}`, "/nodes", "/nodes?view=table"]) {
    await open(path);
    await expect(page.getByText(MARKUP).first(), path).toBeVisible();
    await expect(page.locator("img[src=x], b:text-is('bold')"), path).toHaveCount(0);
  }
});

test("time-pages gives a time for each page", async ({ page, cluster, ids }) => {
  const script = fileURLToPath(new URL("../time-pages.mjs", import.meta.url));
  const { stdout } = await promisify(execFile)(process.execPath, [script, await cluster.link(), ids.blocked]);
  console.log(stdout.trim());
  expect(Object.keys(JSON.parse(stdout))).toEqual(Object.keys(pagesOf(page, ids.blocked)));
});
