import { expect, test } from "vitest";
import { testDatabase } from "../support/databases.ts";
import { testProject } from "../support/processes.ts";

// Only the built package has the thread's module, so these loads run in a process of their own. The trigger of `loaded`
// notes which connection wrote each row: the thread's has a page cache of another size.
const JOB = `
  import { iterableReader, job, step } from "batchwright";
  import { tableWriter } from "batchwright/sql";

  /** Goes on until the thread has written a row, and then gives three chunks more. The middle one repeats a key. */
  async function* rows({ database }) {
    let id = 0;
    const chunk = () => Array.from({ length: 1000 }, () => ({ id: ++id, big: 2n ** 60n, amount: "12.50", bytes: Buffer.from("é") }));
    while ((await database.sql\`select count(distinct cache) as n from writers\`)[0].n < 2) yield* chunk();
    yield* chunk();
    yield* chunk().with(500, { id: 1 });
    yield* chunk();
  }

  export default job("load", {
    steps: [step("load", { skip: { limit: 1 } }).read(iterableReader(rows)).write(tableWriter("loaded"))],
  });`;

test("a long load into SQLite moves to a thread, with the same rows, counts and skips", async () => {
  const { url, query } = await testDatabase("sqlite");
  await query("create table loaded (id integer primary key, big integer, amount numeric, bytes blob)");
  await query("create table writers (cache integer)");
  await query(`create trigger note after insert on loaded when new.id % 1000 = 0
    begin insert into writers select cache_size from pragma_cache_size; end`);
  const { json } = testProject({ "job.js": JOB }, { BATCHWRIGHT_DB: url });

  const { status, steps } = await json("run job.js");

  const [found] = await query(`
    select count(*) as rows, max(id) as last, count(distinct big || amount || typeof(amount) || hex(bytes)) as forms,
      min(big || ' ' || amount || ' ' || hex(bytes)) as form
    from loaded`);
  expect(status).toBe("COMPLETED");
  expect(steps).toMatchObject([{ read: found?.last, written: found?.rows, skipped: { write: 1 } }]);
  expect(found).toMatchObject({ rows: Number(found?.last) - 1, forms: 1, form: "1152921504606846976 12.5 C3A9" });
});
