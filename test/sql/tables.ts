import { iterableReader, job, step, type ChunkStepOptions, type ItemReader } from "batchwright";
import type { Row } from "batchwright/sql";
import { testBatch } from "../support/batch.ts";
import type { Dialect } from "../support/databases.ts";

/** A repository with a table `t` beside it, and short ways to read and write through a step. */
export async function withTable(dialect: Dialect, columns: string, rows: readonly string[] = []) {
  const batch = await testBatch(dialect);
  await batch.query(`create table t (${columns})`);
  if (rows.length > 0) await batch.query(`insert into t values ${rows.map((row) => `(${row})`).join()}`);
  const run = async (reader, writer, options: ChunkStepOptions = {}) => {
    const steps = [step("s", options).read(reader).write(writer)];
    return batch.launcher.run(job("j", { steps }), {}, { next: true });
  };
  return {
    ...batch,
    run,
    write: (items: readonly unknown[], writer, options?: ChunkStepOptions) =>
      run(
        iterableReader(() => items),
        writer,
        options,
      ),
    read: async (reader: ItemReader<unknown>, options?: ChunkStepOptions) => {
      const items: Row[] = [];
      await run(reader, { open: () => ({ write: (chunk) => items.push(...chunk) }) }, options);
      return items;
    },
    /** Each row's values, in the order of the first column. */
    rows: async () => (await batch.query("select * from t order by 1")).map(Object.values),
  };
}

/** A type that has two spellings of one value, and those spellings. */
export const TWO_SPELLINGS = {
  sqlite: ["text collate nocase", "a", "A"],
  mysql: ["varchar(20) collate utf8mb4_general_ci", "e", "é"],
  postgres: ["interval", "1 day", "24 hours"],
} as const;
