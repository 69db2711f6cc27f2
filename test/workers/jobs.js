import { existsSync, readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { exitCode, iterableReader, job, partitioned, step, tasklet, ValidationError } from "batchwright";
import { onWorker, remote } from "batchwright/workers";
import { RATE } from "./rate.js";

const { WHERE, WAIT_FOR = "1m", FAIL_AT, DIE_AT, EXIT_AT, SPIN_AT, TIMEOUT } = process.env;
const workers = WHERE === "threads" ? { threads: 2 } : remote({ waitFor: WAIT_FOR });

const range = (first, last) => Array.from({ length: last - first + 1 }, (_, index) => first + index);
const allowed = () => (existsSync("allowed") ? Number(readFileSync("allowed", "utf8")) : Infinity);

/** Halfway through each hundred, waits until the test allows that number. */
async function pause(n, { log, signal }) {
  if (n % 100 !== 50 || n <= allowed()) return;
  log.info(`${process.pid} waits at ${n}`);
  while (!(n <= allowed())) await sleep(10, undefined, { signal }).catch(() => signal.throwIfAborted());
}

function check(n, { context }) {
  if (n === Number(DIE_AT)) process.kill(process.pid, "SIGKILL");
  if (n === Number(EXIT_AT)) process.exit(9);
  while (n === Number(SPIN_AT));
  if (n === Number(FAIL_AT)) throw new ValidationError(`${n} is bad`);
  context.set("sum", (context.get("sum") ?? 0n) + BigInt(n));
  return n * RATE;
}

/** It pauses inside the chunk's transaction, with its rows written. */
async function insert(items, scope) {
  for (const n of items) await scope.tx.sql`insert into items values (${n}, ${process.pid})`;
  await pause(items.at(-1), scope);
}

const copy = ([first, last], options) =>
  step("copy", { chunkSize: 10, ...options })
    .read(iterableReader(() => range(first, last)))
    .process(check)
    .write(insert);

export const parts = job("parts", {
  steps: ({ count = 16 }) => [
    partitioned("load", {
      by: () => Object.fromEntries(range(1, Number(count)).map((n) => [`p${n}`, [100 * n - 99, 100 * n]])),
      step: (values) => copy(values),
      workers,
      timeout: TIMEOUT,
      aggregate: (all, { jobContext }) =>
        jobContext.set(
          "sum",
          all.reduce((sum, { context }) => sum + context.get("sum"), 0n),
        ),
    }),
  ],
});

export const whole = job("whole", {
  secrets: { key: "PARTNER_KEY" },
  steps: ({ key }) => [
    onWorker(
      copy([1, 100], { listeners: [{ afterStep: () => exitCode("ODD") }], on: { ODD: [tasklet("odd", () => {})] } }),
    ),
    onWorker(tasklet("note", ({ jobContext }) => jobContext.set("note", { pid: process.pid, length: key?.length }))),
  ],
});

export const chunks = job("chunks", {
  steps: [
    step("double", { chunkSize: 20, workers: remote({ waitFor: WAIT_FOR }), skip: { limit: 1 } })
      .read(iterableReader(() => range(1, 300).map((n) => ({ n: BigInt(n), text: "\0é" }))))
      .process(async ({ n, text }, scope) => {
        await pause(Number(n), scope);
        if (Number(n) === Number(DIE_AT)) process.kill(process.pid, "SIGKILL");
        if (n === 7n) throw new ValidationError("7 is bad");
        return { n: Number(n) * (text.length / 2), pid: process.pid };
      })
      .write(async (items, { tx }) => {
        for (const { n, pid } of items) await tx.sql`insert into items values (${n}, ${pid})`;
      }),
  ],
});

export const plain = job("plain", { steps: [copy([1, 200])] });
