import { setImmediate as nextTurn } from "node:timers/promises";
import { getEnvironmentData } from "node:worker_threads";
import { compositeWriter, job, step, ValidationError } from "batchwright";
import { jsonLinesWriter } from "batchwright/files";
import { sql, sqlWriter, tableWriter } from "batchwright/sql";

class Flaky extends Error {}

const KEY = Symbol("key");

class Money {
  cents = 0;
}

class Vault {
  #cents = 0;
  add(cents) {
    return (this.#cents += cents);
  }
}

/** The values that an item can hold: how to make one, and how to add to it in place, which returns its new worth. */
export const VALUES = {
  nested: [() => ({ lines: [{ price: { cents: 0 } }] }), (value, n) => (value.lines[0].price.cents += n)],
  list: [() => [], (value, n) => value.push(n)],
  keys: [() => ({}), (value, n) => ((value[`key${Object.keys(value).length}`] = n), Object.keys(value).length)],
  date: [() => new Date(0), (value, n) => value.setTime(value.getTime() + n)],
  map: [() => new Map([["a", [0]]]), (value, n) => (value.get("a")[0] += n) + value.set(value.size, n).size],
  set: [() => new Set(), (value) => value.add(value.size).size],
  bytes: [() => Buffer.alloc(2), (value, n) => (value[1] += n)],
  cycle: [() => ((ring) => (ring.self = ring))({ n: 0 }), (value, n) => (value.self.self.n += n)],
  symbol: [() => ({ [KEY]: { n: 0 } }), (value, n) => (value[KEY].n += n)],
  instance: [() => new Money(), (value, n) => (value.cents += n)],
  private: [() => new Vault(), (value, n) => value.add(n)],
};

export function itemsOf({ records, shares }) {
  const make = () => ({ processed: 0, written: [] });
  const shared = make();
  return records.map(({ kind }, id) => ({ id, kind, value: VALUES[kind][0](), shared: shares ? shared : make() }));
}

/** Changes all that a processor may change. Only a serial step's can change what items share, and the contexts. */
export function charge(item, totals) {
  item.charged = VALUES[item.kind][1](item.value, 3);
  if (!totals) return;
  item.rank = ++item.shared.processed;
  totals.set(item.kind, (totals.get(item.kind) ?? 0) + item.charged);
}

/** Changes all that a writer may change, and returns the row that shows it. */
export function post(item, posted, { records, mode }) {
  const worth = VALUES[item.kind][1](item.value, 5);
  // A thread's items are copies, and so share nothing.
  const turn = mode === "threads" ? 0 : item.shared.written.push(item.id);
  posted.ids.push(item.id);
  return { ...rowOf(item, records), note: `${item.charged} ${item.rank} ${worth} ${turn}` };
}

export function rowOf(item, records) {
  return { id: item.id, ok: records[item.id].fate === "unwritable" ? 0 : 1, note: `${item.charged} ${item.rank}` };
}

export const isSerial = ({ mode }) => mode !== "concurrency" && mode !== "threads";

/** A job that follows the plan which the test has left in the environment data, where threads find it too. */
export default job("changing", {
  module: import.meta.url,
  steps: ({ path }) => {
    const { plan, calls, failures } = getEnvironmentData("changing");
    const { records, mode } = plan;
    const failsNow = (id, fate) => records[id].fate === fate && Atomics.add(failures, id, 1) === 0;
    // Held as a job's author would hold it, and so stale if a rollback replaced it.
    let posted;
    const beforeStep = ({ context }) => {
      context.set("posted", (posted = { ids: [] }));
      context.set("totals", new Map());
    };

    const process = (item, { context }) => {
      Atomics.add(calls, item.id, 1);
      charge(item, isSerial(plan) ? context.get("totals") : undefined);
      if (isSerial(plan)) context.set("count", (context.get("count") ?? 0) + 1);
      if (records[item.id].fate === "invalid") throw new ValidationError("Invalid.");
      if (failsNow(item.id, "flaky")) throw new Flaky("Not yet.");
      if (records[item.id].fate === "filtered") return null;
      return plan.writer === "table" ? rowOf(item, records) : item;
    };
    const later = (item, scope) => nextTurn().then(() => process(item, scope));
    const processing = {
      synchronous: (items) => items.process(process),
      sometimes: (items) => items.process((item, scope) => (item.id % 7 === 6 ? later : process)(item, scope)),
      chunk: (items) => items.processChunk((all, scope) => all.map((item) => process(item, scope))),
      threads: (items) => items.process(process),
    };

    const insert = (item) => {
      const { id, ok, note } = post(item, posted, plan);
      if (failsNow(id, "flaky write")) throw new Flaky("Not yet.");
      return sql`insert into posted values (${id}, ${ok}, ${note})`;
    };
    const byHand = async (items, { tx }) => {
      for (const item of items.splice(0)) await tx.sql`${insert(item)}`;
    };
    const writers = {
      function: () => byHand,
      sql: () => sqlWriter(insert),
      table: () => tableWriter("posted"),
      composite: () => compositeWriter([byHand, lineWriter(jsonLinesWriter(path))]),
    };

    const items = itemsOf(plan);
    const reader = {
      open: (at = 0) => ({
        position: () => at,
        read: (limit) => (at < items.length ? { records: items.slice(at, (at += limit)) } : null),
      }),
    };
    const options = {
      chunkSize: plan.chunkSize,
      skip: { limit: Infinity },
      retry: { attempts: 50, on: [Flaky], backoff: "0ms" },
      listeners: [{ beforeStep }],
      ...{ concurrency: { concurrency: 5 }, threads: { threads: 1 }, atomic: { atomic: true } }[mode],
    };
    const read = step("changing", options).read(reader);
    return [(processing[mode]?.(read) ?? read.process(later)).write(writers[plan.writer]())];
  },
});

/** Writes each item's id with what it is worth after one more change, which shows whether the writer before changed it. */
function lineWriter(file) {
  return {
    ...file,
    async open(state, scope) {
      const open = await file.open(state, scope);
      const lineOf = ({ id, kind, value }) => [id, VALUES[kind][1](value, 1)];
      return {
        write: (items, writing) => open.write(items.map(lineOf), writing),
        flush: (writing) => open.flush(writing),
        finish: (writing) => open.finish(writing),
        close: () => open.close(),
      };
    },
  };
}
