import { readFileSync } from "node:fs";
import { describe, expect, it } from "vitest";
import { onEachDatabase, testDatabase } from "../support/databases.ts";
import { testProject } from "../support/processes.ts";

/** Dies at the `KILL`th point of the protocol that it reaches. */
const jobText = (business: string | undefined) => `
import { subscribe } from "node:diagnostics_channel";
import { job, step } from "batchwright";
import { csvReader, field } from "batchwright/files";
import { database, tableWriter } from "batchwright/sql";
let points = 0;
subscribe("batchwright.protocol", () => ++points === Number(process.env.KILL) && process.kill(process.pid, "SIGKILL"));
export default job("load", { steps: [
  step("load", { skip: { limit: 9 }, chunkSize: 2, ${business ? `database: database(${JSON.stringify(business)})` : ""} })
    .read(csvReader("in.csv", { fields: { n: field.integer(), note: field.text() } }))
    .write(tableWriter("posted")),
] });`;

const INPUT = 'n,note\n1,a\nx2,b\nx3,"c\nc"\nx4,d\nyy,e\nx6,f\n';
/** The fourth point is the first after a commit. Each run gets further than the one before, or dies sooner. */
const KILLS = (process.env.BATCHWRIGHT_TEST_KILL_POINTS ?? "4,3").split(",");

onEachDatabase("a replay that is killed", (dialect) => {
  it("posts each reject once when the same command is given again", async () => {
    const repository = await testDatabase(dialect);
    const business = dialect === "sqlite" ? repository : await testDatabase(dialect);
    await business.query("create table posted (n integer, note text)");
    const files = { "job.js": jobText(business === repository ? undefined : business.url), "in.csv": INPUT };
    const { cli, json, write } = testProject(files, { BATCHWRIGHT_DB: repository.url });
    await cli("run job.js");
    write("fixed.csv", INPUT.replace("1,a\n", "").replaceAll("x", ""));

    for (const KILL of KILLS) await cli("replay 1 --from fixed.csv", { env: { KILL } });
    expect(await business.column("select n from posted")).not.toEqual([1]);
    expect(await cli("replay 1 --from fixed.csv")).toMatchObject({ code: 1 });
    expect(await business.column("select n from posted order by n")).toEqual([1, 2, 3, 4, 6]);
    const rejects: { replay: { state: string } }[] = await json("rejects 1");
    expect(rejects.map(({ replay }) => replay.state)).toEqual([
      "resolved",
      "resolved",
      "resolved",
      "failed",
      "resolved",
    ]);
  });
});

describe("replay --from", () => {
  it("takes an export again as it is corrected further, and refuses one whose records have moved", async () => {
    const { url, query, column } = await testDatabase("sqlite");
    await query("create table posted (n integer, note text)");
    const { cli, path, write } = testProject(
      { "job.js": jobText(undefined), "in.csv": INPUT },
      { BATCHWRIGHT_DB: url },
    );
    const replay = (text: string) => (write("fixed.csv", text), cli("replay 1 --from fixed.csv"));
    await cli("run job.js");
    await cli("rejects 1 --export first.csv");
    const first = readFileSync(path("first.csv"), "utf8").replaceAll("x", "");

    const refusal = (text: string) => ({ code: 2, stderr: expect.stringContaining(text) });
    expect(await replay(first.replace("n,note", "note,n"))).toMatchObject(refusal("its header"));
    expect(await replay(first.replace("4,d\n", ""))).toMatchObject(
      refusal("it has 5 lines of records, and they have 6"),
    );
    expect(await replay(`\uFEFF${first.replaceAll("\n", "\r\n")}`)).toMatchObject({ code: 1 });
    expect(await replay(first.replace("4,d\nyy,e", "5,e\n4,d"))).toMatchObject(refusal("not the one with which"));
    await cli("rejects 1 --export second.csv");
    expect(readFileSync(path("second.csv"), "utf8")).toBe("n,note\nyy,e\n");
    expect(await replay(first.replace("yy", "5"))).toMatchObject({ code: 0 });
    expect(await replay("n,note\n5,e\n")).toMatchObject({ code: 3 });
    expect(await column("select n || note from posted order by n")).toEqual(["1a", "2b", "3c\nc", "4d", "5e", "6f"]);
  });
});
