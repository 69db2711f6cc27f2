import { crashTest } from "batchwright/testing";
import { expect, test } from "vitest";
import { range } from "../support/batch.ts";
import { testDatabase } from "../support/databases.ts";
import { describeS3, describeSftp } from "../support/file-servers.ts";
import { contentsOf, s3Folder, sftpFolder, type OutputFolder } from "../support/output-stores.ts";
import { testProject } from "../support/processes.ts";

/** With STOP_AT, it sends itself SIGNAL at that point of the commit protocol, once its upload has begun. */
const JOB = `
import { subscribe } from "node:diagnostics_channel";
import { writeSync } from "node:fs";
import { iterableReader, job, step } from "batchwright";
import { csvWriter } from "batchwright/files";

const { STOP_AT, SIGNAL, OUTPUT } = process.env;
let left = STOP_AT === "after commit" ? 4 : 1;
subscribe("batchwright.protocol", ({ point }) => {
  if (point !== STOP_AT || --left !== 0) return;
  writeSync(2, "Stopping.\\n");
  process.kill(process.pid, SIGNAL);
});
const rows = Array.from({ length: 15 }, (_, index) => ({ n: String(index + 1).padEnd(400_000, "x") }));
export default job("export", {
  steps: [step("export", { chunkSize: 3 }).read(iterableReader(() => rows)).write(csvWriter(OUTPUT))],
});
`;

const OUTPUT = `n\n${range(1, 15)
  .map((n) => `${String(n).padEnd(400_000, "x")}\n`)
  .join("")}`;

/** The names in the folder, each with whether it holds the output. */
async function outcomeIn(folder: OutputFolder) {
  return Object.entries(await contentsOf(folder)).map(([name, text]) => [name, text === OUTPUT]);
}

function onEachStore(folderOf: typeof s3Folder) {
  async function setUp() {
    const [folder, { url, column }] = await Promise.all([folderOf(), testDatabase("sqlite")]);
    const env = { ...folder.env, OUTPUT: `${folder.url}/out.csv`, BATCHWRIGHT_DB: url };
    // Each run has a directory of its own, and so nothing of the one before.
    const start = (more = {}, lease = "30s") =>
      testProject({ "job.js": JOB }, { ...env, ...more }).start(`run job.js --lease ${lease}`);
    return { folder, env, start, column };
  }

  test("kills in mid-file, before the seal and after it leave the one file", async () => {
    const { folder, start } = await setUp();
    for (const point of ["after commit", "before seal", "after seal"]) {
      expect(await start({ STOP_AT: point, SIGNAL: "SIGKILL" }).ended).toMatchObject({ signal: "SIGKILL" });
      expect(await folder.names()).not.toContain("out.csv");
    }
    expect(await start().ended).toMatchObject({ code: 0 });
    expect(await outcomeIn(folder)).toEqual([["out.csv", true]]);
  });

  test.each(["after commit", "after seal"])(
    "an owner that froze %s wakes after its successor's file was collected, and leaves nothing",
    async (point) => {
      const { folder, start, column } = await setUp();
      const frozen = start({ STOP_AT: point, SIGNAL: "SIGSTOP" }, "1s");
      await frozen.printed(/Stopping/);
      expect(await start().ended).toMatchObject({ code: 0 });
      expect(await outcomeIn(folder)).toEqual([["out.csv", true]]);
      await folder.remove("out.csv");
      expect((await frozen.end("SIGCONT")).code).not.toBe(0);
      expect(await folder.names()).toEqual([]);
      expect(await column("select 1 from BATCH_OUTPUT_SEGMENT")).toEqual([]);
    },
  );

  // It starts about thirty processes.
  if (process.env.BATCHWRIGHT_TEST_RUNS === undefined) return;
  test("the job passes crashTest", { timeout: 900_000 }, async () => {
    const { folder, env } = await setUp();
    const crashes = await crashTest(testProject({ "job.js": JOB }).path("job.js"), {
      env,
      setUp: async () => Promise.all((await folder.names()).map(folder.remove)),
      observe: () => outcomeIn(folder),
    });
    expect(crashes.length).toBeGreaterThan(10);
  });
}

describeS3("an output to S3", () => onEachStore(s3Folder));
describeSftp("an output over SFTP", () => onEachStore(sftpFolder));
