import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { range } from "../support/batch.ts";
import { onEachServer, testDatabase } from "../support/databases.ts";
import { startProcess } from "../support/processes.ts";
import { ormsOn, tablesOn } from "./applications.js";

const SERVER = fileURLToPath(new URL("server.js", import.meta.url));
const KILLS = Number(process.env.BATCHWRIGHT_TEST_KILLS ?? 1);
const POINTS = ["in the transaction", "before commit", "after the transaction", "after commit"];

onEachServer("an application that is killed", (dialect) => {
  test.each(ormsOn(dialect))("%s leaves each row once, and keeps what its requests stored", async (orm) => {
    const { url, query, column } = await testDatabase(dialect);
    const ids = range(1, 23 * KILLS + 15);
    for (const table of tablesOn(dialect)) await query(table);
    await query(`insert into sources values (${ids.join("), (")})`);
    const acknowledged: number[] = [];
    const run = async (...args: (string | number)[]) => {
      const ended = await startProcess(process.execPath, [SERVER, orm, url, ...args.map(String)]).ended;
      acknowledged.push(...ended.stdout.split("\n").filter(Boolean).map(Number));
      return ended;
    };

    for (const kill of range(1, KILLS)) {
      const point = POINTS[(kill + ormsOn(dialect).indexOf(orm)) % POINTS.length];
      expect(await run(kill, 23 * kill, point)).toMatchObject({ signal: "SIGKILL", stderr: "" });
    }
    expect(await run(0)).toMatchObject({ code: 0, stderr: "" });

    const good = ids.filter((id) => id % 17 !== 0);
    expect(await column("select n from entries where n > 0 order by n")).toEqual([
      ...good,
      ...good.map((id) => 1700 * id + 1),
    ]);
    expect(await column("select sum(write_skip_count) from batch_step_execution").then(Number)).toBe(
      ids.length - good.length,
    );
    expect(acknowledged.length).toBeGreaterThanOrEqual(ids.length - good.length);
    expect(await column("select n from entries where n < 0")).toEqual(expect.arrayContaining(acknowledged));
  });
});
