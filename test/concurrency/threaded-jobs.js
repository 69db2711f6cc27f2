import { getEnvironmentData, isMainThread, threadId } from "node:worker_threads";
import { database, sql } from "batchwright/sql";
import { decimal, iterableReader, job, step, tasklet } from "batchwright";
import Big from "big.js";

export class Declined extends Error {
  code = "DECLINED";
}

class Money {
  cents = 1;
}

/** What the step's own thread has been given in the latest run. */
export const seen = { written: [], errors: [] };

const Rough = Big();
Rough.DP = 1;

export const VALUES = [
  { id: 2n ** 70n, at: new Date(5), bytes: Buffer.from("hé"), price: new Big("-0.050"), gone: undefined },
  {
    map: new Map([[1, new Set([NaN])]]),
    floats: new Float32Array([0.5]),
    zero: -0,
    fee: decimal("0.50"),
    text: "\ud800",
  },
  { third: new Rough(1) },
];

const count = (last) => Array.from({ length: last }, (_, index) => index + 1);

/** Whether the test has yet to mend the job. */
const isBroken = () => getEnvironmentData("broken") === true;

const CASES = {
  values: {
    items: VALUES,
    process: (item) => (item.third ? { third: item.third.div(3).toFixed() } : { ...item, threadId: threadId > 0 }),
  },
  strangeItem: { items: [1, { amount: new Money() }], process: (item) => item },
  strangeResult: { items: [1, 2], process: (n) => (n === 2 ? { amounts: [new Money()] } : n) },
  errors: {
    options: { skip: { limit: 1, on: [Declined] }, listeners: [{ onSkip: ({ error }) => seen.errors.push(error) }] },
    items: [1, 2],
    process(n) {
      const cause = Object.assign(new RangeError("Too much."), { limit: 5n, socket: new Money() });
      if (n === 1) throw new Declined("Declined.", { cause });
      return n;
    },
  },
  scope: {
    items: [1, 2],
    async process(n, { database: db, connect, log, jobContext, params }) {
      log.info("Looking up.", { n, strange: new Money() });
      const rows = await db.sql`select n from items where n >= ${n} and ${sql.id("n")} < ${3}`;
      const cursor = await (await connect(database(params.url))).cursor(sql`select n from items order by n`);
      const [first] = await cursor.fetch(1);
      const { columns } = await db.table("items");
      const failure = await db.sql`select * from nowhere`.catch((error) => error.kind);
      return [rows.rowCount, first.n, columns[0].name, failure, jobContext.get("rate")];
    },
  },
  setsContext: { items: [1], process: (n, { context }) => (context.set("total", n), n) },
  staleContext: { items: count(20), process: (n, { context }) => n + (context.get("written") ?? 0) },
  exits: { items: count(40), process: (n) => (n === 25 && isBroken() ? process.exit(3) : n) },
  strayError: {
    items: count(40),
    process: (n) => (n === 25 && isBroken() ? new Promise(() => void Promise.reject(new Error("Stray."))) : n),
  },
  spins: {
    options: { timeout: "1500ms" },
    items: [1],
    process() {
      for (;;);
    },
  },
  otherShape: { options: { chunkSize: isMainThread ? 5 : 6 }, items: [1], process: (n) => n },
  otherCode: { items: [1], process: isMainThread ? (n) => n : (n) => -n },
  limited: { options: { rateLimit: { calls: 2, per: "200ms" } }, items: count(8), process: () => Date.now() },
  overlaps: {
    options: { concurrency: 6 },
    items: count(6),
    async process() {
      const arrived = getEnvironmentData("arrived");
      Atomics.add(arrived, 0, 1);
      while (Atomics.load(arrived, 0) < 6) await new Promise((resolve) => setTimeout(resolve, 1));
      return threadId;
    },
  },
};

export default job("threaded", {
  module: import.meta.url,
  steps: ({ name }) => [
    tasklet("prepare", ({ jobContext }) => jobContext.set("rate", 7n)),
    step("compute", { chunkSize: 5, threads: 2, ...CASES[name].options })
      .read(iterableReader(() => CASES[name].items))
      .process(CASES[name].process)
      .write((items, { context }) => context.set("written", seen.written.push(...items))),
  ],
});
