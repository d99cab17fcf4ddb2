import { expect, expectJobs, rowsOf, test } from "../support/fixtures.js";

const TARGET_MS = 2000;

/** From before the command starts until the page shows what it did. */
async function timed(what, change, isShown) {
  const start = performance.now();
  const outcome = await change();
  await expect.poll(isShown, { intervals: [20] }).toBe(true);
  const took = Math.round(performance.now() - start);
  console.log(`${what} showed after ${took} ms`);
  // Only a quiet machine can be held to a time.
  if (process.env.QORUM_TIMED) expect(took).toBeLessThan(TARGET_MS);
  return outcome;
}

test("changes show without a reload", async ({ page, open, cluster }) => {
  const name = `live-${Date.now()}`;
  await open(`/jobs?q=${name}`);
  const empty = page.getByText("No jobs match");
  await expect(empty).toBeVisible();
  const shows = (state) => () => rowsOf(page).filter({ hasText: state }).isVisible();
  const id = await timed("qsub", () => cluster.submit(name, ["-h"]), shows("Held"));
  await timed("qrls", () => cluster.run("qrls", id), shows("Running"));
  await timed(
    "qdel",
    () => cluster.run("qdel", id),
    () => empty.isVisible(),
  );
  // The other tests count on an idle node.
  await expect.poll(() => cluster.run("qstat", "-xf", id)).toContain("job_state = F");
});

test.describe("without a network", () => {
  test.use({ requestsMayFail: true });
  test("a page says that it is disconnected, keeps its data, and recovers", async ({ page, context, open, ids }) => {
    await open("/jobs?q=sim-beta");
    await expectJobs(page, [ids["sim-beta"]]);
    await context.setOffline(true);
    await expect(page.getByRole("alert")).toContainText("Disconnected");
    await expectJobs(page, [ids["sim-beta"]]);
    await context.setOffline(false);
    await expect(page.getByRole("alert")).toHaveCount(0);
    await expectJobs(page, [ids["sim-beta"]]);
  });
});
