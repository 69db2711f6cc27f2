import { expect, it } from "vitest";
import { range } from "../support/batch.ts";
import { onEachDatabase, testDatabase } from "../support/databases.ts";
import { testProject } from "../support/processes.ts";

const JOB = `
  import { job, step } from "batchwright";
  import { csvReader, field } from "batchwright/files";
  import { tableWriter } from "batchwright/sql";
  const reader = csvReader("in.csv", { fields: { n: field.integer() } });
  export default job("load", { steps: [step("load", { chunkSize: 10 }).read(reader).write(tableWriter("items"))] });`;

/** The numbers from 1 to 50, with some replaced. */
const csv = (changes = {}) => ["n", ...range(1, 50).map((n) => changes[n] ?? n), ""].join("\n");

onEachDatabase("running the same command again", (dialect) => {
  async function setUp(input) {
    const { url, query, column } = await testDatabase(dialect);
    await query("create table items (n integer)");
    const project = testProject({ "job.js": JOB, "in.csv": input }, { BATCHWRIGHT_DB: url });
    return { ...project, items: () => column("select n from items order by n") };
  }

  it("is refused once the instance is complete, while other parameters make a new one", async () => {
    const { cli, json, items } = await setUp(csv());
    expect(await cli("run job.js day=1")).toMatchObject({ code: 0 });
    expect(await cli("run job.js day=1")).toMatchObject({ code: 3 });
    expect(await cli("run job.js day=1 --ok-if-complete")).toMatchObject({ code: 0 });
    expect(await items()).toEqual(range(1, 50));

    expect(await json("run job.js day=2")).toMatchObject({ instanceId: 2, status: "COMPLETED" });
    expect(await items()).toHaveLength(100);
  });

  it("does not pass over new content under the old name, even with --ok-if-complete", async () => {
    const { cli, write } = await setUp(csv());
    await cli("run job.js");
    write("in.csv", csv({ 7: 8 }));
    expect(await cli("run job.js --ok-if-complete")).toMatchObject({
      code: 3,
      stderr: expect.stringContaining("in.csv has changed"),
    });
  });

  it("completes once a bad line is mended", async () => {
    const { cli, json, write, items } = await setUp(csv({ 35: "thirty-five" }));
    const { code, stderr } = await cli("run job.js");
    expect(code).toBe(1);
    expect(stderr).toMatch(/Step "load" failed in read:[^]*in\.csv:36\n +Record: thirty-five\n/);
    expect(await items()).toEqual(range(1, 30));

    write("in.csv", csv());
    expect(await json("run job.js")).toMatchObject({ status: "COMPLETED", steps: [{ read: 20, written: 20 }] });
    expect(await items()).toEqual(range(1, 50));
  });

  it("is refused if rows that are already loaded have changed", async () => {
    const { cli, write, items } = await setUp(csv({ 35: "thirty-five" }));
    await cli("run job.js");
    write("in.csv", csv({ 7: 8 }));
    expect(await cli("run job.js")).toMatchObject({ code: 1, stderr: expect.stringContaining("InputChangedError") });
    expect(await items()).toEqual(range(1, 30));
  });
});
