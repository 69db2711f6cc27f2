import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { EXACT_TYPES, onEachDatabase, testDatabase } from "../support/databases.ts";
import { testProject } from "../support/processes.ts";

const EXPORT = `
  import { job, step } from "batchwright";
  import { csvWriter } from "batchwright/files";
  import { tableReader } from "batchwright/sql";

  export default job("export", {
    steps: [
      step("export", { chunkSize: 1 })
        .read(tableReader("facts", { key: ["id"] }))
        .process(async (row) => (String(row.id) === process.env.DIE_AT ? process.kill(process.pid, "SIGKILL") : row))
        .write(csvWriter("facts.csv")),
    ],
  });`;

onEachDatabase("an export that is killed midway", (dialect) => {
  test("keeps big integers, decimals, dates and microseconds exact in any time zone", async () => {
    const { url, query, column } = await testDatabase(dialect);
    const { decimal, day, time } = EXACT_TYPES[dialect];
    // The time does not exist in Berlin, where the clocks go forward that night.
    const rest = ["12345678901234567.89", "2026-01-15", "2026-03-29T02:30:00.123456"];
    const ids = ["9007199254740992", "9007199254740993", "9007199254740994"];
    await query(`create table facts (id bigint primary key, amount ${decimal(2)}, day ${day}, at ${time})`);
    for (const id of ids) await query(`insert into facts values (${id}, '${rest.join("', '")}')`);
    const { cli, path } = testProject({ "job.js": EXPORT }, { BATCHWRIGHT_DB: url });

    const killed = await cli("run job.js", { env: { TZ: "Asia/Tokyo", DIE_AT: "9007199254740994" } });
    expect(killed.signal).toBe("SIGKILL");
    expect(await column("select state from batch_checkpoint")).toEqual([expect.stringContaining('"9007199254740993"')]);
    expect((await cli("run job.js", { env: { TZ: "Europe/Berlin" } })).code).toBe(0);

    const lines = ["id,amount,day,at", ...ids.map((id) => [id, ...rest].join()), ""];
    expect(readFileSync(path("facts.csv"), "utf8")).toBe(lines.join("\n"));
  });
});
