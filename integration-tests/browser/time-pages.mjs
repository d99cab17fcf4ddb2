// node time-pages.mjs LINK JOB_ID: prints the milliseconds until each page shows real data in a fresh tab.

import { chromium } from "@playwright/test";
import { launchOptions } from "./support/chromium.js";
import { pagesOf } from "./support/pages.js";

const PATIENCE_MS = 60_000;
const POLL_MS = 10;

const [link, id] = process.argv.slice(2);
if (!id) {
  console.error("usage: node time-pages.mjs LINK JOB_ID");
  process.exit(2);
}

const browser = await chromium.launch(launchOptions);
try {
  const context = await browser.newContext({ viewport: { width: 1440, height: 900 } });
  // Only for the cookie, so that the first page starts with nothing in the cache.
  const entrance = await context.request.get(link);
  if (!entrance.ok()) throw new Error(`the link was refused with status ${entrance.status()}`);
  const blank = await context.newPage();
  const times = {};
  for (const path of Object.keys(pagesOf(blank, id))) {
    const page = await context.newPage();
    const start = performance.now();
    await page.goto(new URL(path, link).href, { waitUntil: "commit" });
    // Playwright's own waiting looks ever less often, and would add up to half a second.
    while (!(await pagesOf(page, id)[path].isVisible())) {
      if (performance.now() - start > PATIENCE_MS) throw new Error(`${path} showed no data`);
      await page.waitForTimeout(POLL_MS);
    }
    times[path] = Math.round(performance.now() - start);
    await page.close();
  }
  console.log(JSON.stringify(times));
} finally {
  await browser.close();
}
