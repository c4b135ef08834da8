// A home for one kitbag, holding a settings file with a single toolkit under its own names.

import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";

export const KITBAG = process.env.KITBAG ?? "kitbag";
export const TOOLKIT = "subject";

/** Returns the flags and the environment to run kitbag with. The home goes when this process does. */
export function scratchHome(entry) {
  // Not the system's temporary folder, which on macOS is too long for a socket's path.
  const home = mkdtempSync("/tmp/kitbag-conformance-");
  process.on("exit", () => rmSync(home, { recursive: true, force: true, maxRetries: 5 }));
  const config = join(home, "settings.json");
  writeFileSync(config, JSON.stringify({ toolkits: { [TOOLKIT]: { ...entry, prefix: false } } }));
  return { flags: ["--config", config], env: { PATH: process.env.PATH, HOME: home, XDG_RUNTIME_DIR: home } };
}
