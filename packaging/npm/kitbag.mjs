#!/usr/bin/env node
// Runs the binary of this platform's package, or says why it cannot run and what to do.
import { spawn, spawnSync } from "node:child_process";
import { closeSync, openSync, readSync } from "node:fs";
import { createRequire } from "node:module";
import { constants } from "node:os";

const require = createRequire(import.meta.url);
const { platform, arch } = process;
const NAME = `kitbag-${platform}-${arch}`;
const PROGRAM = platform === "win32" ? "kitbag.exe" : "kitbag";
const BUILD = "build kitbag from its source with `cargo install`";
const REINSTALL = "remove node_modules or npm's global kitbag, and install it again on this machine";
// These are the numbers by which a Linux program's header names its processor.
const ELF_PROCESSORS = { 62: "x64", 183: "arm64" };

/**
 * @param {string} cause
 * @param {string} fix
 * @returns {never}
 */
function fail(cause, fix) {
  console.error(`error: ${cause}\n  hint: ${fix}`);
  process.exit(1);
}

/**
 * Returns the version of the glibc that Node runs on. It is slow, so only a failure asks.
 * @returns {string | undefined}
 */
function glibcVersion() {
  process.report.excludeNetwork = true;
  return process.report.getReport().header.glibcVersionRuntime;
}

/** Ends the process on a Linux without glibc, where npm leaves the package out and it could not run. */
function requireGlibc() {
  if (platform === "linux" && !glibcVersion()) {
    fail(
      "kitbag's program needs glibc, and this system has another C library, such as Alpine's musl",
      `use a system with glibc, such as Debian, or ${BUILD}`,
    );
  }
}

/**
 * @param {string} name
 * @returns {string | undefined}
 */
function locate(name) {
  try {
    return require.resolve(name);
  } catch {
    return undefined;
  }
}

/** @returns {never} */
function explainMissingPackage() {
  requireGlibc();
  const built = Object.keys(require("./package.json").optionalDependencies);
  if (!built.includes(NAME)) fail(`kitbag has no package for ${platform} on ${arch}`, BUILD);
  const other = built.find((name) => locate(`${name}/package.json`));
  if (other) fail(`${other} is installed, but this Node is for ${platform} on ${arch}`, REINSTALL);
  fail(
    `the package ${NAME}, which holds kitbag's program, is not installed`,
    "install it beside this one; npm leaves it out under --omit=optional",
  );
}

/**
 * Linux hands a file that it cannot load to the shell, so the header is read before anything runs.
 * @param {string} binary
 */
function checkElfHeader(binary) {
  const header = Buffer.alloc(20);
  try {
    const file = openSync(binary);
    readSync(file, header);
    closeSync(file);
  } catch (error) {
    explainFailedStart(binary, error);
  }
  if (header.toString("latin1", 0, 4) !== "\x7fELF") fail(`${binary} is not a Linux program`, REINSTALL);
  const processor = ELF_PROCESSORS[header.readUInt16LE(18)] ?? "another processor";
  if (processor !== arch) fail(`${binary} is built for ${processor}, but this machine is ${arch}`, REINSTALL);
}

/**
 * @param {string} binary
 * @param {NodeJS.ErrnoException} error
 * @returns {never}
 */
function explainFailedStart(binary, error) {
  if (error.code === "EACCES" || error.code === "EPERM") {
    const fix = platform === "win32" ? "allow it in your security software" : "run `chmod a+rx` on it";
    fail(`there is no permission to run ${binary}`, `${fix}, or install kitbag in a folder where programs may run`);
  }
  // The file is there, so what is missing is the loader that it names.
  if (error.code === "ENOENT" && platform === "linux") {
    requireGlibc();
    fail(`this system lacks the loader that ${binary} names`, `on NixOS, enable nix-ld; or ${BUILD}`);
  }
  fail(`${binary} cannot be started (${error.code})`, `${REINSTALL}, or ${BUILD}`);
}

/**
 * Runs the binary once on trial, since a failed `process.execve` aborts Node with no explanation.
 * @param {string} binary
 */
function checkThatItRuns(binary) {
  if (platform === "linux") checkElfHeader(binary);
  const trial = spawnSync(binary, ["--version"], { encoding: "utf8", windowsHide: true });
  if (trial.error) explainFailedStart(binary, trial.error);
  if (trial.status === 0) return;

  requireGlibc();
  const missing = [...trial.stderr.matchAll(/GLIBC_2\.(\d+)/g)].map((match) => Number(match[1]));
  if (missing.length > 0) {
    fail(
      `kitbag's program needs glibc 2.${Math.max(...missing)}, and this system has ${glibcVersion()}`,
      `use a newer system, or ${BUILD}`,
    );
  }
  const reason = trial.stderr.trim() || `it ended with ${trial.signal ?? trial.status}`;
  fail(`${binary} does not run here: ${reason}`, `${REINSTALL}, or ${BUILD}`);
}

const binary = locate(`${NAME}/${PROGRAM}`) ?? explainMissingPackage();
checkThatItRuns(binary);

const args = process.argv.slice(2);
// Node has this since 22.15, and then leaves no process between the client and kitbag. On Windows it throws.
if (platform !== "win32") process.execve?.(binary, [binary, ...args], process.env);

const child = spawn(binary, args, { stdio: "inherit" });
// A terminal sends its SIGINT to both, and kitbag takes a second one for "at once". On Windows every
// signal comes from a console, and passing one on would end kitbag with no time to stop its toolkits.
for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) {
  process.on(signal, () => {
    const hasReachedKitbag = platform === "win32" || (signal === "SIGINT" && process.stdin.isTTY);
    if (!hasReachedKitbag) child.kill(signal);
  });
}
child.on("error", (error) => explainFailedStart(binary, error));
child.on("exit", (code, signal) => process.exit(code ?? 128 + constants.signals[signal]));
