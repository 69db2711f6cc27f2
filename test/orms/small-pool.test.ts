import { job, JobLauncher, openRepository, step } from "batchwright";
import { database, queryReader, sql, tableWriter } from "batchwright/sql";
import { expect, onTestFinished, test } from "vitest";
import { range } from "../support/batch.ts";
import { onEachServer, testDatabase } from "../support/databases.ts";
import { endPool, poolOf } from "./applications.js";

onEachServer("more jobs with cursors than the application's pool has connections", (dialect) => {
  test.each(["repository", "business database"])("take turns, where it is the %s", async (role) => {
    const { url, query, column } = await testDatabase(dialect);
    await query("create table source (n integer primary key)");
    await query("create table copies (n integer)");
    await query(`insert into source values (${range(1, 6).join("), (")})`);
    const pool = poolOf(url, dialect === "postgres" ? { max: 4 } : { connectionLimit: 4 });
    onTestFinished(() => endPool(pool));
    await using repository = await openRepository(role === "repository" ? pool : (await testDatabase("sqlite")).url);
    const copy = step("copy", { chunkSize: 2, database: database(pool) })
      .read(queryReader(sql`select n from source order by n`, { pageSize: 2 }))
      .write(tableWriter("copies"));
    const launcher = new JobLauncher(repository);

    await Promise.all(range(1, 8).map((n) => launcher.run(job("j", { steps: [copy] }), { n })));

    expect(await column("select n from copies order by n")).toEqual(range(1, 6).flatMap((n) => Array(8).fill(n)));
  });
});
