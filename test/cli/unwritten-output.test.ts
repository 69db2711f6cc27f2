import { existsSync } from "node:fs";
import { expect, it } from "vitest";
import { CLI, startProcess, testProject } from "../support/processes.ts";
import { jobFile } from "./job-files.ts";

const rejecting = jobFile(`export default job("j", { steps: [step("load", { skip: { limit: 5000 } })
  .read(csvReader("in.csv", { fields: { id: field.integer() } })).write(() => {})] });`);

function shellIn(rows: number) {
  const { directory } = testProject({ "job.js": rejecting, "in.csv": `id\n${"x\n".repeat(rows)}` });
  const prelude = 'set -o pipefail; bw() { "$NODE" "$CLI" "$@"; };';
  const env = { NODE: process.execPath, CLI };
  return (script: string) => startProcess("bash", ["-c", `${prelude} ${script}`], { cwd: directory, env }).ended;
}

it.runIf(existsSync("/dev/full"))("a command whose output cannot be written fails, and says why", async () => {
  const shell = shellIn(1);
  for (const command of ["run job.js", "rejects 1 --json", "show 1", "--help"]) {
    const { code, stderr } = await shell(`bw ${command} > /dev/full`);
    expect([command, code, stderr]).toEqual([command, 1, expect.stringMatching(/could not be written: ENOSPC/)]);
  }
  expect((await shell("bw run job.js --ok-if-complete > /dev/full")).code).toBe(0);
});

it.runIf(process.platform === "linux")("a file that takes only part of the last write fails the command", async () => {
  const { code, stderr } = await shellIn(0)("ulimit -f 1; bw schema sqlite > schema.sql");

  expect([code, stderr]).toEqual([1, expect.stringContaining("could not be written")]);
});

it.skipIf(process.platform === "win32")("a reader that has had enough is no failure", async () => {
  const ended = await shellIn(2000)("bw run job.js > /dev/null 2>&1 && bw rejects 1 --json | head -1");

  expect(ended).toMatchObject({ code: 0, stdout: "[\n", stderr: "" });
});
