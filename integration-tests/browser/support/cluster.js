import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { promisify } from "node:util";

if (!process.env.QORUM) throw new Error("set QORUM to the program to test");
export const program = resolve(process.env.QORUM);

export const HEADS = ["head1", "head2"];

/** The first line of a process's output that matches. */
export async function lineFrom(child, pattern) {
  for await (const line of createInterface({ input: child.stdout })) {
    if (pattern.test(line)) {
      child.stdout.resume();
      return line;
    }
  }
  throw new Error(`${child.spawnargs.join(" ")} printed no line like ${pattern}`);
}

/** A real `qorum local` with two heads. */
export class Cluster {
  /** Calls `use` with a new cluster, and then removes it. */
  static async during(nodes, use) {
    const folder = mkdtempSync(join(tmpdir(), "browser-test-"));
    const shape = ["--heads", "2", "--nodes", `${nodes}`, "--ncpus", "4", "--mem", "8gb", "--dir", folder];
    // It lives until its input ends, so it also stops if this process is killed.
    const command = ["sh", "-c", 'echo "$QORUM_SOCKET" && exec cat'];
    const child = spawn(program, ["local", ...shape, "--", ...command], { stdio: ["pipe", "pipe", "inherit"] });
    const ended = once(child, "exit");
    try {
      await use(new Cluster(folder, await lineFrom(child, /\.sock$/)));
    } finally {
      child.stdin.end();
      await ended;
      rmSync(folder, { recursive: true, force: true });
    }
  }

  constructor(folder, socket) {
    this.folder = folder;
    this.socket = socket;
  }

  async run(...words) {
    const options = { cwd: this.folder, env: { ...process.env, QORUM_SOCKET: this.socket } };
    return (await promisify(execFile)(program, words, options)).stdout.trim();
  }

  /** Gives the job's id as the viewer shows it. */
  async submit(name, options = [], command = ["/bin/sleep", "900"]) {
    const id = await this.run("qsub", "-N", name, "-j", "oe", "-o", "/dev/null", ...options, "--", ...command);
    return id.split(".")[0];
  }

  link() {
    return this.run("view");
  }

  origin(head) {
    const config = readFileSync(join(this.folder, head, "qorum.toml"), "utf8");
    return `http://${/^\[viewer\][^[]*?^listen = "(.*?)"/ms.exec(config)[1]}`;
  }

  async leader() {
    return /leader (head\d)/.exec(await this.run("status"))[1];
  }

  signal(daemon, signal) {
    process.kill(Number(readFileSync(join(this.folder, daemon, "pid"), "utf8")), signal);
  }
}
