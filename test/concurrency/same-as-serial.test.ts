import { setEnvironmentData } from "node:worker_threads";
import { JobExecutionError } from "batchwright";
import fc from "fast-check";
import { expect, test } from "vitest";
import { testBatch } from "../support/batch.ts";
import planned, { seen } from "./planned-job.js";

const FATES = {
  good: 50,
  filtered: 6,
  refused: 4,
  invalid: 3,
  unreadable: 3,
  unwritable: 2,
  once: 5,
  thrice: 2,
  fatal: 1,
};
const HOOKS = ["beforeChunk", "afterRead", "beforeProcess", "afterProcess", "onProcessError", "onSkip"];

const plans = fc.record({
  chunkSize: fc.integer({ min: 1, max: 25 }),
  skipLimit: fc.constantFrom(0, 2, 5, 1000, 1000),
  stages: fc.array(fc.constantFrom("process", "flatMap", "processChunk", "validate"), { minLength: 1, maxLength: 3 }),
  hooks: fc.subarray(HOOKS),
  records: fc.array(
    fc.record({
      fate: fc.oneof(...Object.entries(FATES).map(([fate, weight]) => ({ arbitrary: fc.constant(fate), weight }))),
      at: fc.nat(5),
      delay: fc.constantFrom(0, 0, 1, 1, 2),
    }),
    { maxLength: 40, size: "max" },
  ),
});

test.each([
  ["concurrency", 80, fc.record({ concurrency: fc.integer({ min: 2, max: 40 }) })],
  ["threads", 8, fc.record({ threads: fc.integer({ min: 1, max: 2 }) })],
  ["both", 6, fc.constant({ threads: 2, concurrency: 7 })],
])(
  "%s gives the commits, rejects, counts, context and failure of a serial run",
  { tags: "slow" },
  async (_, numRuns, options) => {
    const { launcher, explorer } = await testBatch("sqlite");
    let runs = 0;
    const observe = async (plan, way, ways) => {
      setEnvironmentData("planned", { plan, ways, attempts: new Int32Array(new SharedArrayBuffer(4 * 40)) });
      Object.assign(seen, { written: [], hooks: [] });
      const execution = await launcher.run(planned, { way, run: runs++ }).catch((error) => {
        if (error instanceof JobExecutionError) return error.execution;
        throw error;
      });
      const [{ read, written, filtered, skipped, commits, rollbacks, context, failures }] = execution.steps;
      return {
        status: execution.status,
        counts: { read, written, filtered, skipped, commits, rollbacks },
        context,
        written: seen.written,
        failures: failures.map(({ name, message, phase, origin, item }) => ({ name, message, phase, origin, item })),
        rejects: (await explorer.rejects(execution.instance.id)).items.map(({ id: _id, ...reject }) => reject),
        // A run that fails has called hooks for items beyond the one at fault.
        hooks: execution.status === "COMPLETED" && seen.hooks.toSorted(),
      };
    };

    const statuses = new Set();
    const property = fc.asyncProperty(plans, options, async (plan, parallel) => {
      const ways = { serial: {}, parallel };
      const serial = await observe(plan, "serial", ways);
      statuses.add(serial.status);
      expect(await observe(plan, "parallel", ways)).toEqual(serial);
    });
    await fc.assert(property, { seed: 6, numRuns, endOnFailure: true });
    expect(statuses).toEqual(new Set(["COMPLETED", "FAILED"]));
  },
);
