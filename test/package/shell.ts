import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, symlinkSync } from "node:fs";
import { delimiter, join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { CLI, PACKAGE_ROOT, testProject } from "../support/processes.ts";

const preload = (reaction: string) =>
  `--import=data:text/javascript,${encodeURIComponent(`
    import { subscribe } from "node:diagnostics_channel";
    let commits = 0;
    subscribe("batchwright.protocol", ({ point }) => { ${reaction} });`)}`;

const DYING = preload(`if (point === "after commit" && ++commits === 2) process.kill(process.pid, "SIGKILL");`);

/** For `NODE_OPTIONS`: the job stands still in its first step. */
export const HELD = preload(
  `if (point === "step claimed") Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);`,
);

export const lacks = (...programs: string[]) => programs.some((program) => spawnSync(program, ["--version"]).error);

/** Puts the test's own addresses, paths and sizes in place of a block's. */
export function adapt(code: string, replacements: Readonly<Record<string, string>>) {
  for (const shown of Object.keys(replacements)) expect(code).toContain(shown);
  const replaced = (pairs: string[][]) => pairs.reduce((text, [shown, own = ""]) => text.replaceAll(shown, own), code);
  expect(replaced(Object.keys(replacements).map((shown) => [shown])), "An address is left.").not.toContain("://");
  return replaced(Object.entries(replacements));
}

/** `npm run check-package` runs the installs, and `npx` itself. A line whose comment says `kill -9` is killed midway. */
function asScript(code: string) {
  const lines = code
    .replace(/^npm install .*/gm, "")
    .replaceAll("npx ", "")
    .replace(/^(.*)#.*kill -9.*/gm, (_, command) => `NODE_OPTIONS="${DYING}" ${command} && exit 1 || [ $? = 137 ]`);
  return `set -eo pipefail\ntrap 'kill $(jobs -p) 2>/dev/null || true' EXIT\n${lines}`;
}

/** A user's project, and a shell in it. */
export function shellProject(files: Readonly<Record<string, string>> = {}) {
  const project = testProject(files);
  const bin = project.path("node_modules/.bin");
  mkdirSync(bin);
  symlinkSync(CLI, join(bin, "batchwright"));
  symlinkSync(join(PACKAGE_ROOT, "node_modules/.bin/jiti"), join(bin, "jiti"));
  symlinkSync(join(PACKAGE_ROOT, "node_modules/@opentelemetry"), project.path("node_modules/@opentelemetry"));

  /** Whatever the code has left running is killed after the test. */
  function start(code: string, env = {}) {
    const shell = spawn("bash", ["-c", asScript(code)], {
      cwd: project.directory,
      env: { PATH: `${bin}${delimiter}${process.env.PATH}`, ...env },
      stdio: ["ignore", "pipe", "pipe"],
      detached: true,
    });
    let output = "";
    for (const stream of [shell.stdout, shell.stderr])
      stream.setEncoding("utf8").on("data", (text) => (output += text));
    const ended = once(shell, "close");
    async function stop(signal: NodeJS.Signals) {
      if (shell.pid && shell.exitCode === null && shell.signalCode === null) process.kill(-shell.pid, signal);
      await ended;
    }
    onTestFinished(() => stop("SIGKILL"));
    return { ended, stop, output: () => output };
  }

  /** Runs code to its end, and gives all that it has printed. */
  async function sh(code: string, expected = 0) {
    const { ended, output } = start(code);
    const [status] = await ended;
    expect(status, `${code}\n${output()}`).toBe(expected);
    return output();
  }

  /** Starts code that ends in `batchwright serve`, on a free port. */
  async function serve(code: string) {
    const { output, stop } = start(`${code.trim()} --port 0`);
    const address = /http:\/\/127\.0\.0\.1:\d+/;
    await expect.poll(output).toMatch(address);
    return { url: address.exec(output())?.[0] ?? "", output, stop };
  }

  return { ...project, start, sh, serve };
}
