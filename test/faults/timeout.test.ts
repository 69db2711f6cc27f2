import {
  decider,
  flow,
  goTo,
  iterableReader,
  job,
  jobStep,
  JobStoppedError,
  repeat,
  split,
  step,
  tasklet,
  TimeoutError,
  type Steps,
  type StepScope,
} from "batchwright";
import { sql } from "batchwright/sql";
import { expect, test } from "vitest";
import { failureOf, insertItems, numbers, range, testBatch } from "../support/batch.ts";
import { onEachDatabase, onEachServer } from "../support/databases.ts";

const never = () => new Promise<never>(() => {});

/** A step that writes 1 to 6 in chunks of two, and awaits `wait` in one place during its second chunk. */
function waiting(place: string, wait: (scope: StepScope) => unknown, options = {}) {
  const pass = async (here: string, n: number, scope: StepScope) => (
    here === place && n === 4 && (await wait(scope)),
    n
  );
  const listeners = [
    { afterWrite: (chunk: readonly unknown[], scope: StepScope) => pass("hook", chunk[1] as number, scope) },
  ];
  return step("load", { chunkSize: 2, skip: { limit: 9, on: Error }, retry: { attempts: 9 }, listeners, ...options })
    .read(
      iterableReader(async function* (scope) {
        for (const n of range(1, 6)) yield await pass("read", n, scope);
      }),
    )
    .process((n, scope) => pass("process", n, scope))
    .write(async (chunk, scope) => {
      for (const n of chunk) await insertItems([await pass("write", n, scope)], scope);
    });
}

const PLACES = ["read", "process", "write", "hook"];

onEachDatabase("a timeout", (dialect) => {
  test.for(PLACES)("fails a step whose %s never settles, rolls back, and can be restarted", async (place) => {
    const { launcher, items } = await testBatch(dialect);
    let signal: AbortSignal | undefined;
    const stuck = waiting(place, (scope) => ((signal = scope.signal), never()), { timeout: "700ms" });

    const { cause, execution } = await failureOf(launcher.run(job("j", { steps: [stuck] })));

    expect(cause).toBeInstanceOf(TimeoutError);
    expect(signal?.reason).toBe(cause);
    expect(execution.failures).toMatchObject([{ step: "load", phase: place === "hook" ? "write" : place }]);
    if (place === "process") expect(execution.failures[0]).toMatchObject({ item: "4", origin: { line: 4 } });
    expect(await items()).toEqual([1, 2]);
    await launcher.run(job("j", { steps: [waiting(place, () => {})] }));
    expect(await items()).toEqual(range(1, 6));
  });

  test("lets nothing commit that wakes up after it", async () => {
    const { launcher, items } = await testBatch(dialect);
    let wake = () => {};
    let outcome: unknown;
    const late = tasklet(
      "late",
      async (scope) => {
        await new Promise<void>((resolve) => (wake = resolve));
        outcome = await insertItems([1], scope).catch((error: unknown) => error);
      },
      { timeout: "100ms" },
    );

    await failureOf(launcher.run(job("j", { steps: [late] })));
    wake();

    await expect.poll(() => outcome).toBeInstanceOf(Error);
    expect(await items()).toEqual([]);
  });

  test("of a step can be caught by a FAILED branch, and that of a job cannot", async () => {
    const { launcher, items } = await testBatch(dialect);
    const steps = (timeout?: "100ms") => [
      tasklet("stuck", never, { timeout, on: { FAILED: [tasklet("clean", (scope) => insertItems([1], scope))] } }),
    ];

    const ofJob = await failureOf(launcher.run(job("a", { timeout: "100ms", steps: steps() })));
    expect([ofJob.message, await items()]).toEqual([expect.stringContaining('Job "a" ran longer'), []]);
    const ofStep = await failureOf(launcher.run(job("b", { steps: steps("100ms") })));
    expect([ofStep.message, await items()]).toEqual([expect.stringContaining('Step "stuck" ran longer'), [1]]);
  });

  const stuck = (name: string) => tasklet(name, never);
  test.for<[string, Steps]>([
    ["a decider", [decider("d", never, { on: {} })]],
    ["a split", [split("s", [[stuck("a")], [stuck("b")]])]],
    ["a flow", [flow("f", [stuck("a")])]],
    ["a nested job", [jobStep("n", job("inner", { steps: [stuck("a")] }))]],
    ["beforeStep", [tasklet("a", () => {}, { listeners: [{ beforeStep: never }] })]],
    ["afterStep", [tasklet("a", () => {}, { listeners: [{ afterStep: never }] })]],
    ["a tasklet that repeats for ever", [tasklet("a", repeat)]],
    ["an endless loop of tasklets", [tasklet("a", () => {}), goTo("a")]],
    ["an endless loop of deciders", [decider("d", () => "AGAIN", { on: { AGAIN: [goTo("d")] } })]],
    [
      "endless synchronous input",
      [
        step("a")
          .read({ open: () => ({ read: () => ({ records: [1] }), position: () => 0 }) })
          .write(() => {}),
      ],
    ],
  ])("of a job ends %s, and leaves nothing marked as running", async ([, steps]) => {
    const { launcher, column } = await testBatch(dialect);

    const { execution } = await failureOf(launcher.run(job("j", { timeout: "200ms", steps })));

    expect(execution.status).toBe("FAILED");
    expect(JSON.stringify(execution.failures)).toContain("TIMED_OUT");
    for (const table of ["batch_job_execution", "batch_step_execution"]) {
      expect(await column(`select status from ${table} where end_time is null`)).toEqual([]);
    }
  });

  test("leaves afterStep and afterJob to report it", async () => {
    const { launcher } = await testBatch(dialect);
    const reports: string[] = [];
    const report = async ({ status }: { status: string }) => {
      await new Promise((resolve) => setTimeout(resolve, 20));
      reports.push(status);
    };
    const listeners = [{ afterStep: report, afterJob: report }];

    await failureOf(launcher.run(job("j", { timeout: "200ms", listeners, steps: [stuck("a")] })));

    expect(reports).toEqual(["FAILED", "FAILED"]);
  });
});

test.for(["beforeJob", "afterStep", "afterJob"])(
  "a failing job times out in a %s that never settles",
  { tags: "slow" },
  async (hook) => {
    const { launcher } = await testBatch("sqlite");
    const steps = [tasklet("a", () => Promise.reject(new Error("Down.")))];

    const { execution } = await failureOf(
      launcher.run(job("j", { timeout: "200ms", listeners: [{ [hook]: never }], steps })),
    );

    expect(execution.failures.map(({ code }) => code)).toContain("TIMED_OUT");
  },
);

onEachServer("a timeout", (dialect) => {
  test("ends a statement that is still running, and frees its locks", async () => {
    const { launcher, query } = await testBatch(dialect);
    const script = {
      postgres: sql`lock table items; select pg_sleep(600)`,
      mysql: sql`insert into items values (1); select benchmark(1e12, 1)`,
    };
    const slow = tasklet("slow", ({ tx }) => tx.sql`${script[dialect]}`, { timeout: "300ms" });

    expect((await failureOf(launcher.run(job("j", { steps: [slow] })))).cause).toBeInstanceOf(TimeoutError);
    expect(await query("select * from items for update")).toEqual([]);
  });
});

onEachDatabase("cancelling", (dialect) => {
  test.for(PLACES)("during a %s rolls the chunk back and stops the job", async (place) => {
    const { launcher, items } = await testBatch(dialect);
    const controller = new AbortController();
    const cancel = ({ signal }: StepScope) =>
      new Promise((_resolve, reject) => {
        signal.addEventListener("abort", () => reject(new Error("The request was aborted.")));
        void expect
          .poll(items)
          .toEqual([1, 2])
          .then(() => controller.abort());
      });

    const error = await failureOf(
      launcher.run(job("j", { steps: [waiting(place, cancel)] }), {}, { signal: controller.signal }),
    );

    expect(error).toBeInstanceOf(JobStoppedError);
    expect(error.execution).toMatchObject({ failures: [], steps: [{ status: "STOPPED", written: 2 }] });
    await launcher.run(job("j", { steps: [waiting(place, () => {})] }));
    expect(await items()).toEqual(range(1, 6));
  });

  test("before the launch runs no step", async () => {
    const { launcher, items } = await testBatch(dialect);
    const load = step("load").read(numbers(1)).write(insertItems);

    const { execution } = await failureOf(
      launcher.run(job("j", { steps: [load] }), {}, { signal: AbortSignal.abort() }),
    );

    expect([execution.status, await items()]).toEqual(["STOPPED", []]);
  });
});
