import { setImmediate } from "node:timers/promises";
import { iterableReader, job, step, tasklet, ValidationError } from "batchwright";
import { database, tableWriter } from "batchwright/sql";

const target = database(process.env.TARGET);
const holdAt = Number(process.env.HOLD_AT ?? Infinity);

/** It first lets the repository's transactions end: one that is frozen on SQLite cannot be displaced. */
async function freeze() {
  await setImmediate();
  process.kill(process.pid, "SIGSTOP");
}

/** Writes 0, and then 1 to 20,000 without the multiples of 1,000, to a database that is not the repository's. */
export default job("elsewhere", {
  steps: [
    tasklet("first", ({ tx }) => tx.sql`insert into items values (0)`, { database: target }),
    step("load", { chunkSize: 100, skip: { limit: 20 } })
      .read(iterableReader(() => Array.from({ length: 20_000 }, (_, index) => index + 1)))
      .process((n) => {
        if (n % 1000 === 0) throw new ValidationError("round");
        return { n };
      })
      .write(tableWriter("items", { database: target })),
  ],
  listeners: [
    {
      afterChunk({ totals }) {
        console.log(`read ${totals.read};`);
        if (String(totals.read) === process.env.FREEZE_AT) return freeze();
        // The job waits here, so that it cannot outrun a test that is slow to kill it.
        return totals.read >= holdAt && new Promise(() => console.log("held"));
      },
    },
  ],
});
