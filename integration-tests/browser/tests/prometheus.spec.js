import { spawnSync } from "node:child_process";
import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { HEADS } from "../support/cluster.js";
import { expect, test } from "../support/fixtures.js";

const EXAMPLE = fileURLToPath(new URL("../../../examples/prometheus", import.meta.url));

function promtool(words, options) {
  const { status, error, stdout, stderr } = spawnSync("promtool", words, { cwd: EXAMPLE, ...options });
  expect(status, error?.message ?? `${stdout}${stderr}`).toBe(0);
}

async function scrape(cluster, head) {
  const headers = { Authorization: `Bearer ${await cluster.run("token")}` };
  const get = () => fetch(`${cluster.origin(head)}/metrics`, { headers });
  // A follower may not have the token yet.
  await expect.poll(async () => (await get()).status).toBe(200);
  return (await get()).text();
}

const seriesIn = (metrics) => metrics.match(/^qorum_\S+/gm);

test("both heads give the same series, and promtool accepts them", async ({ cluster }) => {
  const scrapes = await Promise.all(HEADS.map((head) => scrape(cluster, head)));
  for (const input of scrapes) promtool(["check", "metrics"], { input });
  expect(seriesIn(scrapes[0])).toEqual(seriesIn(scrapes[1]));
});

test("every metric and label that the alerts select exists", async ({ cluster }) => {
  const series = seriesIn(await scrape(cluster, HEADS[0]));
  const selectors = [...readFileSync(`${EXAMPLE}/alerts.yml`, "utf8").matchAll(/(qorum_\w+)(?:\{(.*?)\})?/g)];
  expect(selectors).not.toEqual([]);
  const exists = ([, name, label = ""]) => series.some((one) => one.split("{")[0] === name && one.includes(label));
  expect(selectors.filter((selector) => !exists(selector)).map(([text]) => text)).toEqual([]);
});

test("the example's configuration and rules pass their checks", () => {
  const cwd = test.info().outputPath();
  cpSync(EXAMPLE, cwd, { recursive: true });
  writeFileSync(`${cwd}/qorum.token`, "unused");
  promtool(["check", "config", "prometheus.yml"], { cwd });
  promtool(["check", "rules", "alerts.yml"]);
  promtool(["test", "rules", "alerts.test.yml"]);
});
