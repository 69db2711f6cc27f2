import { job, partitioned, step, type ItemReader } from "batchwright";
import { tableReader, type Row } from "batchwright/sql";
import type { Dialect } from "../../support/databases.ts";
import { withTable } from "../tables.ts";

/** A table `t` whose column `n` numbers its rows, and a way to see which of them each partition reads. */
export async function withRows(dialect: Dialect, columns: string, rows: readonly string[] = []) {
  const batch = await withTable(dialect, columns, rows);
  let runs = 0;
  const divide = async (by, reader = (part): ItemReader<Row> => tableReader("t", { partition: part }), workers = 1) => {
    const read = new Map<string, number[]>();
    const collect = (part, { name }) => {
      read.set(name, []);
      return step("read")
        .read(reader(part))
        .write((items) => read.get(name)?.push(...items.map(({ n }) => n)));
    };
    await batch.launcher.run(job("j", { steps: [partitioned("all", { by, step: collect, workers })] }), {
      run: runs++,
    });
    return Object.fromEntries(read);
  };
  return {
    ...batch,
    divide,
    /** What each partition read, in the order of the plan. */
    shares: async (...given: Parameters<typeof divide>) =>
      Object.entries(await divide(...given))
        .sort(([a], [b]) => a.localeCompare(b))
        .map(([, some]) => some),
  };
}

export const ascending = (a: number, b: number) => a - b;
