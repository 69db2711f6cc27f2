import { existsSync, writeSync } from "node:fs";
import { setImmediate, setTimeout as sleep } from "node:timers/promises";
import { compositeWriter, iterableReader, job, step, type Duration, type WriteScope } from "batchwright";
import { csvWriter } from "batchwright/files";

const ACTIONS = {
  /** Waits until the test creates the file `go`. */
  async wait() {
    while (!existsSync("go")) await sleep(5);
  },
  hang: () => new Promise(() => {}),
  freeze: () => process.kill(process.pid, "SIGSTOP"),
  /** Keeps the event loop from turning until the test creates the file `go`. */
  block() {
    while (!existsSync("go")) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 5);
  },
};

/** Does what INTERRUPT asks for, such as `freeze at write 35`, if this is the place. */
async function reach(place: string) {
  const [action, at] = process.env.INTERRUPT?.split(" at ") ?? [];
  if (at !== place) return;
  // A heartbeat that the last commit kept waiting gets to finish first.
  await setImmediate();
  writeSync(1, "interrupted\n");
  await ACTIONS[action as keyof typeof ACTIONS]();
}

async function insert(items: readonly { n: number }[], { tx }: WriteScope) {
  for (const { n } of items) await tx.sql`insert into items values (${n})`;
}

async function visit(items: readonly { n: number }[]) {
  for (const { n } of items) await reach(`write ${n}`);
}

/** Writes 1 to 100, in chunks of 10, to the table `items`, or to a file if `file` is given. */
export default job("numbers", {
  steps: ({ file }) => [
    step("load", { chunkSize: 10, timeout: process.env.STEP_TIMEOUT as Duration | undefined })
      .read(iterableReader(() => Array.from({ length: 100 }, (_, index) => index + 1)))
      .process(async (n) => (await reach(`process ${n}`), { n }))
      .write(compositeWriter([typeof file === "string" ? csvWriter<{ n: number }>(file) : insert, visit])),
  ],
  listeners: [{ afterChunk: ({ totals }) => reach(`commit ${totals.read}`) }],
});
