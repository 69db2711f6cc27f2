import {
  decider,
  end,
  exitCode,
  flow,
  goTo,
  job,
  JobFailedError,
  JobStoppedError,
  jobStep,
  proceed,
  split,
  step,
  stop,
  tasklet,
  type Steps,
  type WriteScope,
} from "batchwright";
import fc from "fast-check";
import { expect, test } from "vitest";
import { numbers, testBatch } from "../support/batch.ts";
import { onEachDatabase } from "../support/databases.ts";

interface Shape {
  readonly kind: "tasklet" | "chunks" | "failing" | "decider" | "flow" | "job" | "split";
  /** How many of a tasklet's visits exit with ODD, before it completes plainly. At 2, a list inside fails. */
  readonly odd: number;
  readonly inner: readonly (readonly Shape[])[];
  /** What follows ODD or FAILED. */
  readonly branch: readonly Shape[];
  readonly closing: "rejoin" | "loop" | "stop" | "end";
}

function shapes(depth: number, minLength: number): fc.Arbitrary<Shape[]> {
  const leaves = ["tasklet", "tasklet", "chunks", "failing", "decider"] as const;
  const shape = fc.record({
    kind: fc.constantFrom(...leaves, ...(depth > 0 ? (["flow", "job", "split"] as const) : [])),
    odd: fc.nat(2),
    inner: depth > 0 ? fc.tuple(shapes(depth - 1, 1), shapes(depth - 1, 1)) : fc.constant([]),
    branch: depth > 0 ? shapes(depth - 1, 0) : fc.constant([]),
    closing: fc.constantFrom("rejoin", "loop", "loop", "stop", "end"),
  });
  return fc.array(shape, { minLength, maxLength: depth + 1 });
}

/** Steps whose every outcome follows from committed rows, and which call `tick` at each moment that they can. */
function build(list: readonly Shape[], path: string, tick: () => void): Steps {
  return list.flatMap(({ kind, odd, inner, branch, closing }, index): Steps => {
    const name = `${path}.${index}`;
    const listeners = [{ beforeStep: tick, afterStep: tick }];
    const mark = async (text: string, { tx }: WriteScope) => (await tx.sql`insert into marks values (${text})`, tick());
    const verdict = async ({ sql }: Pick<WriteScope["tx"], "sql">) =>
      (await sql`select 1 from marks where mark = ${name}`).length <= odd ? "ODD" : "COMPLETED";
    const closings = { rejoin: [], loop: [goTo(name)], stop: [stop()], end: [end("ODD")] };
    const last = (at: number) => (odd === 2 && at === 0 ? [tasklet(`${name}!`, () => JSON.parse("{"))] : []);
    const within = (at: number) => [...build(inner[at] ?? [], `${name}/${at}`, tick), ...last(at)];
    const taken = build(branch, `${name}>`, tick);
    // Only a step that counts its visits is sure to leave a loop.
    const counts = kind === "tasklet" || kind === "decider";
    const on = {
      ODD: [...taken, ...closings[closing === "loop" && !counts ? "rejoin" : closing]],
      FAILED: [proceed()],
    };

    switch (kind) {
      case "tasklet":
        return [
          tasklet(name, async (scope) => (await mark(name, scope), exitCode(await verdict(scope.tx))), {
            on,
            listeners,
          }),
        ];
      case "decider":
        return [
          tasklet(name, (scope) => mark(name, scope)),
          decider(`${name}?`, ({ database }) => (tick(), verdict(database)), { on }),
        ];
      case "failing":
        return [tasklet(name, () => JSON.parse("{"), { on: { FAILED: [...taken, proceed()] }, listeners })];
      case "chunks":
        return [
          step(name, { chunkSize: 2, listeners })
            .read(numbers(3))
            .write((items, scope) => mark(`${name} ${items.join()}`, scope)),
        ];
      case "flow":
        return [flow(name, within(0), { on, listeners })];
      case "job":
        return [jobStep(name, job(name, { steps: within(0) }), { on, listeners })];
      case "split":
        return [split(name, [within(0), within(1)], { on })];
    }
  });
}

const interruptions = fc.array(fc.record({ after: fc.nat(8), how: fc.constantFrom("stop", "cancel") }), {
  maxLength: 12,
  size: "max",
});

onEachDatabase("any flow", (dialect) => {
  test("does the same work however often it is stopped or cancelled", { tags: "slow", timeout: 300_000 }, async () => {
    const { launcher, query, column } = await testBatch(dialect);
    await query("create table marks (mark text)");
    let instances = 0;

    const finish = async (list: readonly Shape[], planned: { after: number; how: string }[]) => {
      await query("delete from marks");
      const name = `job ${++instances}`;
      for (let launches = 0; launches < 500; launches++) {
        const { after = Infinity, how } = planned[launches] ?? {};
        const controller = new AbortController();
        let ticks = 0;
        const tick = (): unknown => ticks++ === after && (how === "stop" ? running.stop() : controller.abort());
        const running = await launcher.start(job(name, { steps: build(list, "s", tick) }), {}, controller);
        const execution = await running.completion.catch((error: unknown) => {
          // A step that has failed when the cancellation comes leaves its branch to the restart.
          const isCutShort = error instanceof JobFailedError && controller.signal.aborted;
          if (!(error instanceof JobStoppedError) && !isCutShort) throw error;
        });
        if (execution) return [execution.exitStatus.code, await column("select mark from marks order by mark")];
      }
      throw new Error("The job makes no headway.");
    };

    const { BATCHWRIGHT_TEST_SEED: seed = 20_240_229, BATCHWRIGHT_TEST_RUNS: runs = 20 } = process.env;
    await fc.assert(
      fc.asyncProperty(shapes(2, 1), interruptions, async (list, planned) => {
        expect(await finish(list, planned)).toEqual(await finish(list, []));
      }),
      { seed: Number(seed), numRuns: Number(runs), endOnFailure: true },
    );
  });
});
