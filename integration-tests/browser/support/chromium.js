import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";

const executablePath = process.env.PATH.split(delimiter)
  .map((folder) => join(folder, "chromium"))
  .find(existsSync);
if (!executablePath) throw new Error("chromium is not on PATH");

export const launchOptions = { executablePath, args: ["--disable-gpu", "--disable-quic"] };
