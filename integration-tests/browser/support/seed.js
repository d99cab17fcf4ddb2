import { expect } from "@playwright/test";

export const MARKUP = `<img/src=x/onerror=alert(1)><b>bold</b>`;

/** Fills a cluster of four nodes, and gives the jobs' ids by name. Tests leave these jobs as they are. */
export async function seed(cluster) {
  await cluster.run("qmgr", "-c", "create queue long queue_type = execution, enabled = true, started = true");
  await cluster.run("pbsnodes", "-o", "-C", MARKUP, "node04");
  const on = (node, ncpus) => ["-l", `select=1:ncpus=${ncpus}:host=${node}`];
  const jobs = {
    "sim-beta": [on("node01", 3)],
    "sim-alpha": [[...on("node02", 1), "-q", "long"]],
    "sim-gamma": [on("node03", 2)],
    "sim-done": [on("node02", 1), ["/bin/true"]],
    sweep: [[...on("node03", 1), "-J", "1-5"]],
    blocked: [on("node01", 4)],
    marked: [["-h", "-A", MARKUP]],
    "-1+1": [["-h", "-A", "=1+1"]],
    "+cmd": [["-h", "-A", '@SUM(1,"2")']],
  };
  const ids = {};
  for (const [name, request] of Object.entries(jobs)) ids[name] = await cluster.submit(name, ...request);
  await expect.poll(() => cluster.run("qstat", "-xf", ids["sim-done"])).toContain("job_state = F");
  await expect.poll(() => cluster.run("qstat", "-f", ids.sweep)).toContain("Running:2");
  return ids;
}
