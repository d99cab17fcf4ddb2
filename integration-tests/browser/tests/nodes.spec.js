import { expect, expectJobs, test } from "../support/fixtures.js";

const TABLE = "Jobs on the selected nodes";

test("selecting nodes shows their jobs, and outlives a reload", async ({ page, open, ids }) => {
  await open("/nodes");
  const map = page.getByRole("listbox", { name: "Nodes" });
  await map.getByRole("option", { name: "node01" }).click();
  await expectJobs(page, [ids["sim-beta"]], TABLE);
  await map.getByRole("option", { name: "node02" }).click();
  await expectJobs(page, [ids["sim-alpha"], ids["sim-beta"]], TABLE);

  await page.reload();
  await expect(map.getByRole("option", { selected: true })).toHaveText([/node01/, /node02/]);
  await expect(page.getByRole("table", { name: TABLE }).locator("mark")).toHaveText(["node02", "node01"]);
  await page.getByRole("button", { name: "Clear selection" }).click();
  await expect(map.getByRole("option", { selected: true })).toHaveCount(0);
});

test("the keyboard selects nodes", async ({ page, open, ids }) => {
  await open("/nodes");
  const map = page.getByRole("listbox", { name: "Nodes" });
  await map.press("ArrowRight");
  await map.press("Space");
  await expectJobs(page, [ids["sim-alpha"]], TABLE);
});
