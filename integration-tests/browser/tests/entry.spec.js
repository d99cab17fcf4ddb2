import { expect, rowsOf, test } from "../support/fixtures.js";

test.use({ requestsMayFail: true });

async function expectTurnedAway(page, url) {
  expect((await page.goto(url)).status()).toBe(401);
  await expect(page.getByText("qorum view", { exact: true })).toBeVisible();
  await expect(page.locator("script, table")).toHaveCount(0);
}

test("without a cookie there is only the way in", async ({ page, cluster }) => {
  for (const path of ["/", "/jobs", "/assets/viewer.js"]) await expectTurnedAway(page, cluster.origin("head1") + path);
});

test("an altered link is refused", async ({ page, context, cluster }) => {
  const link = await cluster.link();
  const altered = (at) => link.slice(0, at) + (link[at] === "A" ? "B" : "A") + link.slice(at + 1);
  for (const url of [altered(link.indexOf("pass=") + 15), altered(link.length - 10), link.slice(0, -4)]) {
    await expectTurnedAway(page, url);
  }
  expect(await context.cookies()).toEqual([]);
});

test("a link becomes a cookie that scripts cannot read, and leaves the address", async ({ page, cluster }) => {
  const link = await cluster.link();
  await page.goto(link);
  await expect(rowsOf(page, "Queues").first()).toBeVisible();
  await expect(page).toHaveURL(new URL("/", link).href);
  expect(await page.evaluate("document.cookie")).toBe("");
});

test("an open page that loses its cookie says how to get in again", async ({ page, context, open }) => {
  await open("/jobs");
  await expect(rowsOf(page).first()).toBeVisible();
  // A visit to the other head that is still under way could set it again.
  await expect(async () => {
    await context.clearCookies();
    await expect(page.getByRole("alert")).toContainText("qorum view", { timeout: 5000 });
  }).toPass({ timeout: 60_000 });
  await expect(rowsOf(page)).toHaveCount(0);
});
