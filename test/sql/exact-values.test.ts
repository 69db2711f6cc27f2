import { readFileSync } from "node:fs";
import { queryReader, sql, tableWriter } from "batchwright/sql";
import Big from "big.js";
import { expect, test } from "vitest";
import { describePostgres, EXACT_TYPES, onEachDatabase, testDatabase } from "../support/databases.ts";
import { testProject } from "../support/processes.ts";
import { withTable } from "./tables.ts";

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

onEachDatabase("a value inside a JSON column", (dialect) => {
  const columns = `id integer, doc ${dialect === "sqlite" ? "text" : "json"}`;

  test("is a number with all its digits if it is big.js's, and is rejected if JSON would lose it", async () => {
    const { write, column } = await withTable(dialect, columns);
    const docs = [{ sums: [new Big("0.12345678901234567890123")] }, { sum: Number.NaN }, { tags: new Set(["a"]) }];

    const { steps } = await write(
      docs.map((doc, id) => ({ id, doc })),
      tableWriter("t"),
      { skip: { limit: 2 } },
    );

    expect(await column("select doc || '' from t")).toEqual(['{"sums":[0.12345678901234567890123]}']);
    expect(steps).toMatchObject([{ skipped: { write: 2 } }]);
  });
});

describePostgres("a json value with a long number", () => {
  test("gives a decimal that can be written to a column", async () => {
    const price = "0.12345678901234567890123";
    const { read, write, column } = await withTable("postgres", "doc jsonb, price numeric", [
      `'{"n": ${price}}', null`,
    ]);

    const [{ doc }] = await read(queryReader(sql`select doc from t`));
    await write([{ price: doc.n }], tableWriter("t"));

    expect(await column("select price from t where doc is null")).toEqual([price]);
  });

  test("is refused if a key has two values, and can be read as jsonb", async () => {
    const { repository } = await withTable("postgres", "doc json", [`'{"n": 1, "n": 9007199254740993}'`]);

    await expect(repository.database.sql`select doc from t`).rejects.toThrow('"n" is a key twice');
    expect(await repository.database.sql`select doc::jsonb from t`).toEqual([{ doc: { n: 9007199254740993n } }]);
  });
});
