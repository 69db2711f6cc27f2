import { existsSync, readFileSync, realpathSync } from "node:fs";
import { join } from "node:path";
import { command, job, tasklet, TimeoutError, type CommandLine } from "batchwright";
import { expect, test } from "vitest";
import { failureOf, testBatch } from "../support/batch.ts";
import { scratchDirectory } from "../support/databases.ts";

const node = (script: string, ...args: string[]): CommandLine => [process.execPath, "-e", script, ...args];

function isAlive(pid: number) {
  try {
    process.kill(pid, 0);
    // A process that has ended stays listed until its parent, which may be gone too, has asked for its exit code.
    return !existsSync("/proc/self") || !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, "utf8"));
  } catch {
    return false;
  }
}

test("a command gets its arguments as they are, with its directory and environment, and its output is logged", async () => {
  const { launcher, logged } = await testBatch("sqlite");
  const cwd = realpathSync(scratchDirectory());
  const script = "console.log(process.argv[1]); console.log(process.cwd(), process.env.DAY); console.error('careful')";
  const run = command("c", ({ params }) => node(script, String(params.text)), { cwd, env: { DAY: "mon" } });

  await launcher.run(job("j", { steps: [run] }), { text: "$HOME; 'a b' *" });

  expect(logged.map(({ level, message }) => `${level} ${message}`).sort()).toEqual([
    "info $HOME; 'a b' *",
    `info ${cwd} mon`,
    "warn careful",
  ]);
});

test("a command that exits with 3 fails, with the end of what it said", async () => {
  const { launcher } = await testBatch("sqlite");
  const run = command("c", node("console.error('no such day'); process.exitCode = 3"));

  expect((await failureOf(launcher.run(job("j", { steps: [run] })))).message).toMatch(
    /exited with code 3\.\nno such day/,
  );
});

test("a command's exit codes can be mapped to branches, and it can be retried", async () => {
  const { launcher } = await testBatch("sqlite");
  const codes = [9, 1];
  const run = command("c", () => node(`process.exit(${codes.shift()})`), {
    exitCodes: { 1: "NOTHING FOUND" },
    retry: { attempts: 2, backoff: "0ms" },
    on: { "NOTHING FOUND": [tasklet("idle", () => {})] },
  });

  const { steps } = await launcher.run(job("j", { steps: [run] }));

  expect(steps.map(({ exitStatus }) => exitStatus.code)).toEqual(["NOTHING FOUND", "COMPLETED"]);
});

test.for<[string, Parameters<typeof command>, string]>([
  ["a program that is not there", ["c", ["batchwright-no-such-program"]], "Cannot run batchwright-no-such-program"],
  [
    "a directory that is not there",
    ["c", node(""), { cwd: "/batchwright-no-such-place" }],
    "/batchwright-no-such-place",
  ],
  ["a program that is killed", ["c", node("process.kill(process.pid, 'SIGKILL')")], "was ended by SIGKILL"],
  ["a line of text in place of a list", ["c", "ls -l" as never], "a list"],
])("a command fails on %s", async ([, args, message]) => {
  const { launcher } = await testBatch("sqlite");

  expect((await failureOf(launcher.run(job("j", { steps: [command(...args)] })))).message).toContain(message);
});

/** Starts a child, and says the ids of both once both ignore SIGTERM. */
const STUBBORN = `
  process.on("SIGTERM", () => {});
  const script = "process.on('SIGTERM', () => {}); console.log(process.ppid, process.pid); setInterval(() => {}, 1000)";
  require("node:child_process").spawn(process.execPath, ["-e", script], { stdio: "inherit" });`;

test(
  "a command's program and its children have ended by the time that its timeout fails the step",
  { tags: "slow" },
  async () => {
    const { launcher, logged } = await testBatch("sqlite");
    let alive: boolean[] = [];
    const check = tasklet("check", () => (alive = (logged[0]?.message ?? "").split(" ").map(Number).map(isAlive)));
    const run = command("c", node(STUBBORN), { timeout: "2s", on: { FAILED: [check] } });

    expect((await failureOf(launcher.run(job("j", { steps: [run] })))).cause).toBeInstanceOf(TimeoutError);
    expect(alive).toEqual([false, false]);
  },
);

test("a command that a stop has ended is run again, even if it exited with 0", async () => {
  const { launcher, logged } = await testBatch("sqlite");
  const marker = join(scratchDirectory(), "done");
  const waits = node("process.on('SIGTERM', () => process.exit(0)); console.log('ready'); setInterval(() => {}, 1000)");
  const running = await launcher.start(job("j", { steps: [command("c", waits)] }));
  await expect.poll(() => logged).toHaveLength(1);

  running.stop();

  expect((await failureOf(running.completion)).execution.status).toBe("STOPPED");
  await launcher.run(job("j", { steps: [command("c", node("fs.writeFileSync(process.argv[1], '')", marker))] }));
  expect(existsSync(marker)).toBe(true);
});
