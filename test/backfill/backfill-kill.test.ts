import { describe, expect, it } from "vitest";
import { jobFile } from "../cli/job-files.ts";
import { testDatabase } from "../support/databases.ts";
import { testProject } from "../support/processes.ts";

const JOB = jobFile(`export default job("daily", { steps: ({ day, file }) => [
  step("post", { chunkSize: 1 })
    .read(iterableReader(() => [1, 2]))
    .write(async ([n], { tx }) => {
      await tx.sql\`insert into posted values (\${file + " " + n})\`;
      if (day === process.env.FAIL) throw new Error("No rates.");
      if (day === process.env.KILL && n === 2) process.kill(process.pid, "SIGKILL");
    }),
] });`);

describe("batchwright backfill", () => {
  it("goes on from a kill with the same command, and ends with a summary and the exit code of the worst day", async () => {
    const { url, query, column } = await testDatabase("sqlite");
    await query("create table posted (what text)");
    const { cli } = testProject({ "job.js": JOB }, { BATCHWRIGHT_DB: url });
    const command = "backfill job.js file=in/{day} day=2024-02-28..2024-03-01";
    expect(await cli(command, { env: { KILL: "2024-02-29" } })).toMatchObject({ signal: "SIGKILL" });

    const failed = await cli(command, { env: { FAIL: "2024-03-01" } });
    expect(failed).toMatchObject({
      code: 1,
      stdout: expect.stringContaining("Backfill: 1 already complete, 1 completed, 1 failed."),
    });
    const last = await cli(`${command} --parallel 2 --json`);
    expect([last.code, JSON.parse(last.stdout)]).toMatchObject([
      0,
      { status: "COMPLETED", runs: [{}, {}, { value: "2024-03-01", outcome: "completed" }] },
    ]);
    expect(await column("select what from posted")).toEqual(
      ["02-28", "02-29", "03-01"].flatMap((day) => [1, 2].map((n) => `in/2024-${day} ${n}`)),
    );
  });
});
