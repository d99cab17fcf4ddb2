import { expect, expectJobs, rowsOf, test } from "../support/fixtures.js";

const sims = (ids, ...names) => names.map((name) => ids[`sim-${name}`]);

test("search and filters narrow the jobs, reach into history, and outlive a reload", async ({ page, open, ids }) => {
  await open("/jobs");
  const search = page.getByRole("searchbox", { name: "Search jobs" });
  await search.fill("sim-");
  await expectJobs(page, sims(ids, "gamma", "alpha", "beta"));
  await page.getByRole("combobox", { name: "Scope" }).selectOption("all");
  await expectJobs(page, sims(ids, "done", "gamma", "alpha", "beta"));
  await page.getByRole("combobox", { name: "Queue" }).selectOption("workq");
  await expectJobs(page, sims(ids, "done", "gamma", "beta"));
  await page.getByRole("combobox", { name: "State" }).selectOption("running");
  await expectJobs(page, sims(ids, "gamma", "beta"));

  await page.reload();
  await expectJobs(page, sims(ids, "gamma", "beta"));
  await expect(search).toHaveValue("sim-");
  await page.goBack();
  await expectJobs(page, sims(ids, "done", "gamma", "beta"));
  await search.fill("no-such-job");
  await expect(page.getByText("No jobs match")).toBeVisible();
});

test("a column sorts both ways, and the order outlives a reload", async ({ page, open, ids }) => {
  await open("/jobs?q=sim-");
  await page.getByRole("button", { name: "Name", exact: true }).click();
  await expectJobs(page, sims(ids, "alpha", "beta", "gamma"));
  const cpus = page.getByRole("button", { name: "CPUs", exact: true });
  await cpus.click();
  await expectJobs(page, sims(ids, "beta", "gamma", "alpha"));
  await cpus.press("Enter");
  await expectJobs(page, sims(ids, "alpha", "gamma", "beta"));

  await page.reload();
  await expectJobs(page, sims(ids, "alpha", "gamma", "beta"));
  await expect(page.getByRole("columnheader", { name: "CPUs", exact: true })).toHaveAttribute("aria-sort", "ascending");
});

test("an array unfolds into its subjobs", async ({ page, open, ids }) => {
  await open("/jobs?q=sweep");
  await expectJobs(page, [ids.sweep]);
  const fold = page.getByRole("button", { name: `Subjobs of ${ids.sweep}` });
  await fold.click();
  await expect(rowsOf(page)).toHaveCount(3);
  for (const index of [1, 2]) {
    await expect(page.getByRole("link", { name: ids.sweep.replace("[]", `[${index}]`), exact: true })).toBeVisible();
  }
  await fold.click();
  await expectJobs(page, [ids.sweep]);
});

test("a wasteful job is marked in words", async ({ page, open, ids }) => {
  await open("/jobs?q=sim-&mark=wasteful");
  await expect(rowsOf(page).filter({ hasText: "sim-beta" })).toContainText("Wasteful");
  await expect(page.getByRole("link", { name: ids["sim-alpha"], exact: true })).toHaveCount(0);
});

test("a waiting job's page gives the cause that checkjob does", async ({ page, open, cluster, ids }) => {
  await open("/jobs?q=blocked");
  await page.getByRole("link", { name: ids.blocked, exact: true }).click();
  const cause = page.getByRole("region", { name: "Why it waits" }).locator("dt:text-is('Cause') + dd");
  await expect(cause).toContainText(/\w+ \w+/);
  await expect(async () => {
    expect(await cluster.run("checkjob", ids.blocked)).toContain(`Cause: ${await cause.textContent()}\n`);
  }).toPass({ timeout: 60_000 });
});
