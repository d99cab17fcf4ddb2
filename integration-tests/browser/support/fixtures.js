import { test as base, expect } from "@playwright/test";
import { Cluster, HEADS } from "./cluster.js";
import { seed } from "./seed.js";

export { expect };

export const test = base.extend({
  /** One filled cluster for all tests that do it no harm. */
  shared: [
    ({}, use) => Cluster.during(4, async (cluster) => use({ cluster, ids: await seed(cluster) })),
    { scope: "worker", timeout: 180_000 },
  ],
  cluster: ({ shared }, use) => use(shared.cluster),
  ids: ({ shared }, use) => use(shared.ids),

  /** For tests in which a head refuses, or is gone. The browser logs each such request as an error. */
  requestsMayFail: [false, { option: true }],

  /** Fails its test on an error in the console, a dialog, or a request to anywhere but a head. */
  page: async ({ page, cluster, requestsMayFail }, use) => {
    const origins = HEADS.map((head) => cluster.origin(head));
    const faults = [];
    page.on("pageerror", (error) => faults.push(`exception: ${error.message}`));
    page.on("dialog", (dialog) => {
      faults.push(`dialog: ${dialog.message()}`);
      return dialog.dismiss();
    });
    page.on("console", (message) => {
      const isExpected = requestsMayFail && message.text().startsWith("Failed to load resource");
      if (message.type() === "error" && !isExpected) faults.push(`${message.text()} (${message.location().url})`);
    });
    page.on("request", (request) => {
      const { protocol, origin } = new URL(request.url());
      if (protocol !== "data:" && !origins.includes(origin)) faults.push(`request: ${request.url()}`);
    });
    await use(page);
    await page.close();
    expect(faults).toEqual([]);
  },

  /** Follows a fresh link to a page. */
  open: ({ page, cluster }, use) =>
    use(async (path) => page.goto(`${await cluster.link()}&next=${encodeURIComponent(path)}`)),
});

export const rowsOf = (page, table = "Jobs") =>
  page.getByRole("table", { name: table, exact: true }).locator("tbody tr");

/** Waits until the table has just these jobs, in this order. */
export function expectJobs(page, ids, table) {
  return expect(rowsOf(page, table).locator("td:first-child").getByRole("link")).toHaveText(ids);
}

/** Clicks, and gives the file that the browser saves. */
export async function download(page, control) {
  const [file] = await Promise.all([page.waitForEvent("download"), control.click()]);
  return { name: file.suggestedFilename(), bytes: Buffer.concat(await (await file.createReadStream()).toArray()) };
}
