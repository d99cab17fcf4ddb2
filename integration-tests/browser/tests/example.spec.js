import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, symlinkSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { expect, test } from "@playwright/test";
import { lineFrom, program } from "../support/cluster.js";
import { rowsOf } from "../support/fixtures.js";

const SCRIPT = fileURLToPath(new URL("../../../examples/busy-cluster.sh", import.meta.url));

test("busy-cluster.sh gives a link to a busy cluster, and leaves nothing behind", async ({ page }) => {
  symlinkSync(program, test.info().outputPath("qorum"));
  const env = { ...process.env, PATH: `${test.info().outputDir}:${process.env.PATH}`, QORUM_SOCKET: "" };
  // The seconds end it even if this process is killed.
  const example = spawn(SCRIPT, ["180"], { env, stdio: ["ignore", "pipe", "inherit"] });
  const ended = once(example, "exit");
  let output = "";
  example.stdout.on("data", (text) => (output += text));
  try {
    const link = await lineFrom(example, /^http/);
    const open = (path) => page.goto(`${link}&next=${path}`);
    await open("/nodes");
    await expect(page.getByRole("listbox", { name: "Nodes" }).getByRole("option")).toHaveCount(12);
    await expect(page.getByRole("option", { name: "node12, offline" })).toContainText("DIMM");
    await open("/plan");
    await expect(rowsOf(page, "Plan").filter({ hasText: "mpi-course" })).toContainText("Reservation");
    await expect(rowsOf(page, "Plan").filter({ hasText: "ocean-spinup" })).toContainText("Planned");
    await open("/jobs");
    await expect(rowsOf(page).filter({ hasText: "jupyter" })).toContainText("Wasteful");
    await expect(rowsOf(page).filter({ hasText: "analysis.R" })).toContainText("Pressing");
  } finally {
    example.kill("SIGTERM");
    await ended;
  }
  expect(existsSync(/QORUM_SOCKET=(\S+)\/login/.exec(output)[1])).toBe(false);
});
