import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { range } from "../support/batch.ts";
import { describePostgres, testDatabase } from "../support/databases.ts";
import { privatePooler } from "../support/private-server.ts";
import { testProject } from "../support/processes.ts";

const JOB = `
  import { iterableReader, job, step, tasklet } from "batchwright";
  import { csvWriter } from "batchwright/files";
  import { queryReader, sql, tableReader, tableWriter } from "batchwright/sql";

  const rows = Array.from({ length: 2000 }, (_, at) => ({ n: at + 1, part: at === 4 ? 0 : 1 }));
  const mortal = (row) => (String(row.n) === process.env.DIE_AT ? process.kill(process.pid, "SIGKILL") : row);

  export default job("pooled", {
    steps: [
      tasklet("create", async ({ tx }) => void (await tx.sql\`create table items (n int, part int check (part > 0))\`)),
      step("load", { chunkSize: 250, skip: { limit: 1 } }).read(iterableReader(() => rows)).process(mortal).write(tableWriter("items")),
      step("page", { chunkSize: 4 }).read(tableReader("items", { key: ["n"], columns: ["n"] })).write(csvWriter("paged.csv")),
      step("fetch").read(queryReader(sql\`select n from items order by n\`)).write(csvWriter("fetched.csv")),
    ],
  });`;

describePostgres("a job behind PgBouncer in transaction mode", () => {
  test("loads, skips, exports and resumes after a kill", async () => {
    const { url, column } = await testDatabase("postgres");
    const { cli, json, path } = testProject({ "job.js": JOB }, { BATCHWRIGHT_DB: await privatePooler(url, 3) });

    expect((await cli("run job.js", { env: { DIE_AT: "1234" } })).signal).toBe("SIGKILL");
    expect(await json("run job.js")).toMatchObject({ status: "COMPLETED" });

    const expected = range(1, 2000).filter((n) => n !== 5);
    expect(await column("select n from items order by n")).toEqual(expected);
    for (const name of ["paged.csv", "fetched.csv"]) {
      expect(readFileSync(path(name), "utf8")).toBe(["n", ...expected, ""].join("\n"));
    }
  });
});
