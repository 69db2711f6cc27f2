import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import { getEnvironmentData } from "node:worker_threads";
import { idempotencyKey, job, step, Unreadable, ValidationError } from "batchwright";
import { z } from "zod";

class Refused extends Error {}
class Flaky extends Error {}

/** What the step's own thread has seen in the latest run. */
export const seen = { written: [], hooks: [] };

/** A job that follows the plan which the test has left in the environment data, where threads find it too. */
export default job("planned", {
  module: import.meta.url,
  steps: ({ way }) => {
    const { plan, attempts, ways } = getEnvironmentData("planned");
    const note = (hook, what) => void seen.hooks.push(`${hook} ${JSON.stringify(what)}`);
    const count = ({ context }, key, more) => context.set(key, (context.get(key) ?? 0) + more);
    const hooks = {
      beforeChunk: (scope) => count(scope, "chunks", 1),
      afterRead: (_, scope) => count(scope, "read", 1),
      beforeProcess: (item) => note("before", item.id),
      afterProcess: (item, result) => note("after", [item.id, result === null]),
      onProcessError: (error) => note("error", error.message),
      onSkip: ({ phase, error }) => note("skip", [phase, error.message]),
    };

    const act = (item, stage, scope) => {
      const { fate, at } = plan.records[item.id];
      const isDue = at % plan.stages.length === stage;
      item.visits++;
      if (isDue && fate === "refused") throw new Refused(`${item.id} is refused`);
      if (isDue && fate === "fatal") throw new TypeError(`${item.id} is fatal`);
      const failures = isDue ? { once: 1, thrice: 3 }[fate] : 0;
      if (failures && Atomics.add(attempts, item.id, 1) < failures) throw new Flaky(`${item.id} is flaky`);
      if (isDue && fate === "filtered") return null;
      const key = idempotencyKey({ ...scope, step: { key: "the same for all ways" } }, item);
      return { ...item, keys: [...item.keys, key], isValid: fate !== "invalid" };
    };
    const delayed = (item, work) => {
      const { delay } = plan.records[item.id];
      return delay === 0 ? work() : (delay === 1 ? nextTurn() : sleep(delay - 1)).then(work);
    };
    const add = {
      process: (items, stage) => items.process((item, scope) => delayed(item, () => act(item, stage, scope))),
      flatMap: (items, stage) =>
        items.flatMap((item, scope) =>
          delayed(item, () => [act(item, stage, scope)].flatMap((made) => (made ? [made, { ...made }] : []))),
        ),
      processChunk: (items, stage) =>
        items.processChunk((all, scope) => delayed(all[0], () => all.map((item) => act(item, stage, scope)))),
      validate: (items) => items.validate(z.looseObject({ isValid: z.literal(true) })),
    };

    const reader = {
      open: (position = 0) => ({
        position: () => position,
        read(limit) {
          const start = position;
          position = Math.min(start + limit, plan.records.length);
          const records = plan.records
            .slice(start, position)
            .map(({ fate }, at) =>
              fate === "unreadable"
                ? new Unreadable(new Refused(`${start + at} is unreadable`))
                : { id: start + at, visits: 0, keys: [], isValid: true },
            );
          return records.length > 0 ? { records, origin: (at) => ({ source: "plan", line: start + at }) } : null;
        },
      }),
    };
    const options = {
      chunkSize: plan.chunkSize,
      skip: { limit: plan.skipLimit, on: [Refused, Flaky, ValidationError] },
      retry: { attempts: 3, on: (error) => error instanceof Flaky, backoff: "0ms" },
      listeners: [Object.fromEntries(plan.hooks.map((name) => [name, hooks[name]]))],
      ...ways[way],
    };
    return [
      plan.stages
        .reduce((items, kind, stage) => add[kind](items, stage), step("planned", options).read(reader))
        .write((items, scope) => {
          const bad = items.find(({ id }) => plan.records[id].fate === "unwritable");
          if (bad) throw new Refused(`${bad.id} is unwritable`);
          count(scope, "written", items.length);
          scope.tx.onCommit(() => void seen.written.push(items.map(({ id, visits, keys }) => [id, visits, keys])));
        }),
    ];
  },
});
