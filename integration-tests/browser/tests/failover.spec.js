import { Cluster, HEADS } from "../support/cluster.js";
import { expect, expectJobs, test as base } from "../support/fixtures.js";

const test = base.extend({ cluster: ({}, use) => Cluster.during(1, use) });
test.use({ requestsMayFail: true });

const PATH = "/jobs?q=kept";

/** Opens the page on the leader, signals it, and waits until the page shows a job submitted after that. */
async function failOver({ page, open, cluster }, signal) {
  const before = await cluster.submit("kept-before");
  const leader = await cluster.leader();
  await open("/");
  await page.goto(cluster.origin(leader) + PATH);
  await expectJobs(page, [before]);

  const start = performance.now();
  cluster.signal(leader, signal);
  const ids = [await cluster.submit("kept-after"), before];
  await expectJobs(page, ids);
  await expect(page.getByRole("alert")).toHaveCount(0);
  console.log(`the page was live ${Math.round(performance.now() - start)} ms after ${signal}`);
  return { ids, lost: leader };
}

async function expectBookmarksToWork(page, cluster, ids) {
  for (const head of HEADS) {
    const bookmark = cluster.origin(head) + PATH;
    await expect(async () => expect((await page.goto(bookmark)).status()).toBe(200)).toPass({ timeout: 60_000 });
    await expectJobs(page, ids);
  }
}

test("a page recovers when the leader is killed and starts again", async ({ page, open, cluster }) => {
  const { ids } = await failOver({ page, open, cluster }, "SIGKILL");
  await expectBookmarksToWork(page, cluster, ids);
});

test("a page moves to the other head when the leader stays silent", async ({ page, open, cluster }) => {
  const { ids, lost } = await failOver({ page, open, cluster }, "SIGSTOP");
  await expect(page).toHaveURL(cluster.origin(HEADS.find((head) => head !== lost)) + PATH);
  cluster.signal(lost, "SIGCONT");
  await expectBookmarksToWork(page, cluster, ids);
});
