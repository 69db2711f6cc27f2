import { readdirSync, readFileSync, renameSync, truncateSync } from "node:fs";
import { describe, expect, it } from "vitest";
import { dyingAt, type CrashPoint } from "../../src/testing/crash-points.ts";
import { CLI, startProcess, testProject } from "../support/processes.ts";

const INPUT = "n\n1\n2\n3\n4\n5\n";
const WHOLE = { "1.csv": "n\n1\n2\n", "2.csv": "n\n3\n4\n", "3.csv": "n\n5\n" };
const RUN = ["run", "job.js", "--lease", "400ms"];

const JOB = `
  import { writeSync } from "node:fs";
  import { job, step } from "batchwright";
  import { csvReader, csvWriter } from "batchwright/files";
  const writer = csvWriter("out/{n}.csv", { itemsPerFile: 2 });
  async function publish(state, scope) {
    if (process.env.FREEZE) {
      // A heartbeat that the seal kept waiting gets to finish first.
      await new Promise(setImmediate);
      writeSync(1, "sealed\\n");
      process.kill(process.pid, "SIGSTOP");
    }
    await writer.publish(state, scope);
  }
  export default job("j", { steps: [step("copy", { chunkSize: 1 }).read(csvReader("in.csv")).write({ ...writer, publish })] });`;

function copying() {
  const project = testProject({ "job.js": JOB, "in.csv": INPUT });
  const names = () => readdirSync(project.path("out")).sort();
  return {
    ...project,
    names,
    files: () => Object.fromEntries(names().map((name) => [name, readFileSync(project.path(`out/${name}`), "utf8")])),
    killAt: (point: CrashPoint["point"], nth = 1) =>
      startProcess(process.execPath, [...dyingAt({ point, step: "copy", nth }), CLI, ...RUN], {
        cwd: project.directory,
      }).ended,
  };
}

it.each([
  ["that it has rolled over from", "after commit", 3],
  ["that is sealed", "after seal", 1],
] as const)("a restart refuses a staging file %s, if that is too short", async (_, point, nth) => {
  const { cli, path, names, killAt } = copying();
  await killAt(point, nth);
  truncateSync(path(`out/${names()[0]}`), 3);

  expect(await cli(RUN)).toMatchObject({ code: 1, stderr: expect.stringContaining("is missing or has changed") });
  expect(names().filter((name) => !name.startsWith("."))).toEqual([]);
});

describe("an owner that is frozen between its seal and its renames", () => {
  it("leaves its successor's files alone, and brings back none that was collected", async () => {
    const { start, cli, path, files } = copying();
    const frozen = start(RUN, { env: { FREEZE: "1" } });
    await frozen.printed(/sealed/);

    expect(await cli(RUN)).toMatchObject({ code: 0 });
    expect(files()).toEqual(WHOLE);
    renameSync(path("out/1.csv"), path("collected.csv"));

    expect(await frozen.end("SIGCONT")).toMatchObject({ code: 4 });
    expect(files()).toEqual({ ...WHOLE, "1.csv": undefined });
  });
});
