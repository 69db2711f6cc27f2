import {
  job,
  JobExecutionAlreadyRunningError,
  JobInstanceAlreadyCompleteError,
  JobOperationError,
  JobOperator,
  jobStep,
  openRepository,
  step,
  tasklet,
} from "batchwright";
import { expect, onTestFinished, test } from "vitest";
import { failureOf, insertItems, numbers, range, testBatch } from "../support/batch.ts";
import { onEachDatabase } from "../support/databases.ts";
import { loads } from "./play.ts";

/** An operator with connections of its own, as one on another host has. */
async function operatorElsewhere(url: string) {
  const repository = await openRepository(url);
  onTestFinished(() => repository.close());
  return new JobOperator(repository);
}

const untilStopped = tasklet(
  "wait",
  ({ signal }) => new Promise((_resolve, reject) => signal.addEventListener("abort", () => reject(signal.reason))),
);

onEachDatabase("the operator", (dialect) => {
  test("stops a job from elsewhere after the chunk in hand, and restarts it by its execution's id", async () => {
    const { operator, url, items } = await testBatch(dialect);
    const elsewhere = await operatorElsewhere(url);
    const statuses: string[] = [];
    const load = step("load", { chunkSize: 3 })
      .read(numbers(10))
      .process(async (n, { step }) => (n === 5 && statuses.push((await elsewhere.stop(step.executionId)).status), n))
      .write(insertItems);
    const loading = job("j", { steps: [load] });

    const { executionId, instanceId } = await operator.start(loading, { day: new Date(0) });
    statuses.push((await elsewhere.waitFor(executionId)).status);
    expect([statuses, await items()]).toEqual([["STOPPING", "STOPPED"], range(1, 6)]);

    const restarted = await (await elsewhere.restart(loading, executionId)).completion;
    expect(restarted).toMatchObject({ instance: { id: instanceId }, parameters: { day: new Date(0) } });
    expect(await items()).toEqual(range(1, 10));
    expect((await elsewhere.stop(restarted.id)).status).toBe("COMPLETED");
  });

  test("stops a step that commits nothing, also inside a nested job, at the next heartbeat", async () => {
    const { operator, url, column } = await testBatch(dialect, { lease: "300ms" });
    const nested = jobStep("n", job("inner", { steps: [untilStopped] }));
    const { executionId, completion } = await operator.start(job("j", { steps: [nested] }));
    await expect.poll(() => column("select step_name from batch_step_execution")).toContain("wait");

    await (await operatorElsewhere(url)).stop(executionId);

    await failureOf(completion);
    expect(await column("select status from batch_job_execution")).toEqual(["STOPPED", "STOPPED"]);
  });

  test("starts the next instance with no parameter of the last, and a restart keeps instance and checkpoint", async () => {
    const { operator, items } = await testBatch(dialect);
    const failsOn: number[] = [];
    const loading = job("j", { steps: [loads("load", { failsOn })] });
    const next = async (params: Record<string, number>) => (await operator.startNext(loading, params)).completion;

    const first = await next({ a: 1 });
    failsOn.push(3);
    const { execution: second } = await failureOf(next({ b: 2 }));
    const restarted = await (await operator.restart(loading, second.id)).completion;

    expect([first, second, restarted, await next({})].map(({ parameters }) => parameters)).toEqual([
      { a: 1, "run.id": 1 },
      { b: 2, "run.id": 2 },
      { b: 2, "run.id": 2 },
      { "run.id": 3 },
    ]);
    expect(restarted).toMatchObject({ instance: second.instance, steps: [{ read: 2 }] });
    expect(await items()).toEqual(range(1, 4).flatMap((n) => [n, n, n]));
  });

  test("abandons a failed execution, after which its instance is refused and the next one is new", async () => {
    const { operator } = await testBatch(dialect);
    const loading = job("j", { steps: [loads("load", { failsOn: [1] })] });
    const { execution } = await failureOf((await operator.startNext(loading)).completion);

    expect((await operator.abandon(execution.id)).status).toBe("ABANDONED");

    await expect(operator.restart(loading, execution.id)).rejects.toMatchObject({ code: "ABANDONED" });
    expect((await (await operator.startNext(loading)).completion).parameters).toEqual({ "run.id": 2 });
  });

  test("refuses what an execution's state does not allow", async () => {
    const { operator, launcher } = await testBatch(dialect, { lease: "300ms" });
    const loading = job("j", { steps: [loads("load", { failsOn: [1] })] });
    const { execution: failed } = await failureOf(launcher.run(loading));
    const completed = await launcher.run(loading);
    const waiting = job("waiting", { steps: [untilStopped] });
    const running = await operator.start(waiting);

    await expect(operator.abandon(failed.id)).rejects.toThrow("has been restarted");
    await expect(operator.abandon(completed.id)).rejects.toThrow("has completed");
    await expect(operator.abandon(running.executionId)).rejects.toThrow(JobExecutionAlreadyRunningError);
    await expect(operator.restart(waiting, running.executionId)).rejects.toThrow(JobExecutionAlreadyRunningError);
    await expect(operator.restart(loading, failed.id)).rejects.toThrow(JobInstanceAlreadyCompleteError);
    await expect(operator.restart(waiting, failed.id)).rejects.toThrow('is of job "j"');
    await expect(operator.stop(999)).rejects.toThrow(JobOperationError);
    running.stop();
    await failureOf(running.completion);
  });
});
