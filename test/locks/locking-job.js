import { existsSync, writeSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { iterableReader, job, jobStep, step, tasklet } from "batchwright";
import { database } from "batchwright/sql";

const { INTERRUPT, TARGET } = process.env;

/** Waits until the test creates the file `go`. */
async function interrupt() {
  // The heartbeat's timer is not set again. A heartbeat would warn the step of its loss, and leave the fence untried.
  if (INTERRUPT === "fall silent") Object.getPrototypeOf(setTimeout(() => {})).refresh = () => {};
  writeSync(1, "interrupted\n");
  while (!existsSync("go")) await sleep(5);
}

/** Three times adds one to the highest number in `items`, which is right only if nobody else does so meanwhile. */
const count = () =>
  step("count", { chunkSize: 1, ...(TARGET && { database: database(TARGET) }) })
    .read(iterableReader(() => [1, 2, 3]))
    .process(async (turn, scope) => {
      const [{ last }] = await scope.database.sql`select coalesce(max(n), 0) as last from items`;
      await (turn === 2 && INTERRUPT ? interrupt() : sleep(10));
      return Number(last) + 1;
    })
    .write(([n], { tx }) => tx.sql`insert into items values (${n})`);

/** Counts the rows twice, and writes nothing. */
const audit = tasklet("audit", async ({ connect }) => {
  const items = await connect(database(TARGET));
  const before = await items.sql`select n from items`;
  writeSync(1, "counted\n");
  while (!existsSync("count again")) await sleep(5);
  if ((await items.sql`select n from items`).length !== before.length) throw new Error("The rows have changed.");
});

export default job("counter", {
  locks: { exclusive: ["counter"] },
  steps: ({ nested, audits }) => [
    audits ? audit : nested ? jobStep("nest", job("inner", { steps: [count()] })) : count(),
  ],
});
