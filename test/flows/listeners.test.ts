import {
  exitCode,
  iterableReader,
  job,
  JobLauncher,
  ParseError,
  step,
  tasklet,
  Unreadable,
  ValidationError,
  type JobListener,
} from "batchwright";
import { tableWriter } from "batchwright/sql";
import { expect, test } from "vitest";
import { failureOf, insertItems, numbers, range, testBatch } from "../support/batch.ts";
import { onEachDatabase } from "../support/databases.ts";

function recorder(calls: string[]): Required<JobListener> {
  const note = (...words: unknown[]) => calls.push(words.map(String).join(" "));
  return {
    beforeJob: ({ status }) => note("beforeJob", status),
    afterJob: ({ status }) => note("afterJob", status),
    beforeStep: ({ step }) => note("beforeStep", step.name),
    afterStep: ({ status, counts }) => note("afterStep", status, counts.written),
    beforeChunk: () => note("beforeChunk"),
    afterChunk: ({ totals }) => note("afterChunk", totals.written),
    onChunkError: () => note("onChunkError"),
    beforeRead: () => note("beforeRead"),
    afterRead: (item) => note("afterRead", item),
    onReadError: () => note("onReadError"),
    beforeProcess: (item) => note("beforeProcess", item),
    afterProcess: (item, result) => note("afterProcess", item, result),
    onProcessError: (_error, item) => note("onProcessError", item),
    beforeWrite: (items) => note("beforeWrite", items),
    afterWrite: (items) => note("afterWrite", items),
    onWriteError: (_error, items) => note("onWriteError", items),
    onSkip: ({ phase, origin }) => note("onSkip", phase, origin?.line),
    onRetry: ({ phase }) => note("onRetry", phase),
  };
}

/** One chunk, with a skip in each phase and a filtered item. Each kind of hook is called in it. */
function eventful(listener: JobListener) {
  let failures = 1;
  const load = step("load", { skip: { limit: 9 }, retry: { attempts: 2, backoff: "0ms" } })
    .read(iterableReader(() => [new Unreadable(new ParseError("No.")), ...range(2, 5)]))
    .process((n) => {
      if (n === 2) throw failures-- > 0 ? new Error("Again.") : new ValidationError("No.");
      return n === 3 ? null : n;
    })
    .write((items, scope) =>
      items.includes(4) ? Promise.reject(new ValidationError("No.")) : insertItems(items, scope),
    );
  return job("j", { listeners: [listener], steps: [load] });
}

onEachDatabase("listeners", (dialect) => {
  test("hear of each event of a chunk, in order", async () => {
    const { launcher } = await testBatch(dialect);
    const calls: string[] = [];

    await launcher.run(eventful(recorder(calls)));

    expect(calls.join("; ")).toBe(
      [
        "beforeJob STARTED; beforeStep load; beforeRead; beforeRead; beforeChunk",
        "onReadError; afterRead 2; afterRead 3; afterRead 4; afterRead 5",
        "beforeProcess 2; onProcessError 2; onRetry process; beforeProcess 2; onProcessError 2",
        "beforeProcess 3; afterProcess 3 null; beforeProcess 4; afterProcess 4 4",
        "beforeProcess 5; afterProcess 5 5",
        "beforeWrite 4,5; onWriteError 4,5; beforeWrite 4; onWriteError 4; beforeWrite 5; afterWrite 5",
        "onSkip read 1; onSkip process 2; onSkip write 4; afterChunk 1",
        "afterStep COMPLETED 1; afterJob COMPLETED",
      ].join("; "),
    );
  });

  test("hear of a chunk that is given up", async () => {
    const { launcher } = await testBatch(dialect);
    const calls: string[] = [];
    const load = step("load")
      .read(numbers(2))
      .write(() => Promise.reject(new Error("Down.")));

    await failureOf(launcher.run(job("j", { listeners: [recorder(calls)], steps: [load] })));

    expect(calls.slice(-4)).toEqual(["onWriteError 1,2", "onChunkError", "afterStep FAILED 0", "afterJob FAILED"]);
  });

  test.for(Object.keys(recorder([])).filter((hook) => hook !== "onChunkError"))(
    "that throw in %s fail the job, are neither skipped nor retried, and lose nothing",
    async (hook) => {
      const { launcher, items, explorer } = await testBatch(dialect);
      const error = new ValidationError("This would be skippable from a processor.");
      let calls = 0;

      const { cause } = await failureOf(launcher.run(eventful({ [hook]: () => (calls++, Promise.reject(error)) })));
      const { instance } = await launcher.run(eventful({}));

      expect([cause, calls]).toEqual([error, 1]);
      expect(await items()).toEqual([5]);
      expect((await explorer.rejects(instance.id)).items.map(({ line }) => line)).toEqual([1, 2, 4]);
    },
  );

  test.for(["onProcessError", "onChunkError", "afterStep", "afterJob"])(
    "that throw in %s do not hide the error that they were told of",
    async (hook) => {
      const { launcher } = await testBatch(dialect);
      const load = step("load")
        .read(numbers(1))
        .process(() => Promise.reject<number>(new Error("The first error.")))
        .write(insertItems);
      const listeners = [{ [hook]: () => Promise.reject(new Error("The second error.")) }];

      const { execution } = await failureOf(launcher.run(job("j", { listeners, steps: [load] })));

      expect(JSON.stringify(execution.failures)).toContain("The first error.");
      expect(JSON.stringify(execution.failures)).toContain("The second error.");
    },
  );

  test("of the launcher, the job and the step nest in that order, and keep their `this`", async () => {
    const { repository } = await testBatch(dialect);
    const calls: string[] = [];
    class Named {
      readonly name: string;
      constructor(name: string) {
        this.name = name;
      }
      beforeStep = () => calls.push(`<${this.name}`);
      afterStep() {
        calls.push(`${this.name}>`);
      }
    }
    const steps = [tasklet("a", () => {}, { listeners: [new Named("step")] })];

    await new JobLauncher(repository, { listeners: [new Named("launcher")] }).run(
      job("j", { listeners: [new Named("job")], steps }),
    );

    expect(calls).toEqual(["<launcher", "<job", "<step", "step>", "job>", "launcher>"]);
  });

  test("can give a completed step its exit code and promote a value, and cannot excuse a failure", async () => {
    const { launcher } = await testBatch(dialect);
    const listener: JobListener = {
      afterStep: ({ totals }, { jobContext }) => (jobContext.set("written", totals.written), exitCode("SEEN")),
    };
    const run = (write: typeof insertItems) =>
      launcher.run(
        job("j", {
          steps: [
            step("load", { listeners: [listener] })
              .read(numbers(3))
              .write(write),
          ],
        }),
      );

    const { execution } = await failureOf(run(() => Promise.reject(new Error("Down."))));
    const { exitStatus, context } = await run(insertItems);

    expect([execution.exitStatus.code, execution.context.size]).toEqual(["FAILED", 0]);
    expect([exitStatus.code, context.get("written")]).toEqual(["SEEN", 3]);
  });

  test("hear of each commit of a step that runs ahead, in order", async () => {
    const { launcher } = await testBatch(dialect);
    const progress: unknown[] = [];
    const listener: JobListener = { afterChunk: ({ totals, fraction }) => progress.push([totals.written, fraction]) };
    const load = step("load", { chunkSize: 2, listeners: [listener] })
      .read(numbers(8))
      .process((n) => ({ n }))
      .write(tableWriter("items"));

    await launcher.run(job("j", { steps: [load] }));

    expect(progress).toEqual([2, 4, 6, 8].map((written) => [written, written / 8]));
  });
});
