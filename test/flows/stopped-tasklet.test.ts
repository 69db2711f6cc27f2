import { setTimeout as sleep } from "node:timers/promises";
import { job, repeat, tasklet, type WriteScope } from "batchwright";
import { expect, test } from "vitest";
import { failureOf, insertItems, testBatch } from "../support/batch.ts";
import { onEachDatabase } from "../support/databases.ts";

onEachDatabase("a tasklet that returns during a stop", (dialect) => {
  /** Launches twice, and tells what each launch has left. `stop` stops the first launch and does nothing in the second. */
  async function stopAndRestart(run: (scope: WriteScope, stop: () => Promise<void>) => unknown) {
    const { launcher, items } = await testBatch(dialect);
    let isFirst = true;
    const stop = async () => (isFirst ? (await starting).stop() : undefined);
    const steps = [tasklet("work", (scope) => run(scope, stop), { retry: { attempts: 3, on: Error } })];
    const stoppable = job("j", { steps: [...steps, tasklet("next", () => {})] });

    const starting = launcher.start(stoppable);
    const { execution } = await failureOf((await starting).completion);
    const stopped = [execution.status, execution.steps[0]?.status, await items()];
    isFirst = false;
    const { context } = await launcher.run(stoppable);
    return { stopped, items: await items(), calls: context.get("calls") };
  }

  test("rolls back and runs again if it has taken the signal, even though it swallowed the abort", async () => {
    const outcome = await stopAndRestart(async (scope, stop) => {
      scope.jobContext.set("calls", (scope.jobContext.get<number>("calls") ?? 0) + 1);
      for (const n of [1, 2, 3]) {
        if (n === 2) await stop();
        const isSent = await sleep(1, true, { signal: scope.signal }).catch(() => false);
        if (isSent) await insertItems([n], scope);
      }
    });

    expect(outcome).toEqual({ stopped: ["STOPPED", "STOPPED", []], items: [1, 2, 3], calls: 1 });
  });

  test("stays completed if it never took the signal", async () => {
    const outcome = await stopAndRestart(async (scope, stop) => {
      await stop();
      await insertItems([1], scope);
    });

    expect(outcome).toMatchObject({ stopped: ["STOPPED", "COMPLETED", [1]], items: [1] });
  });

  test("keeps its work by returning repeat(), and goes on from there", async () => {
    const outcome = await stopAndRestart(async (scope, stop) => {
      const { context, signal } = scope;
      for (let n = context.get<number>("next") ?? 1; n <= 3; context.set("next", ++n)) {
        if (signal.aborted) return repeat();
        await insertItems([n], scope);
        await stop();
      }
      return undefined;
    });

    expect(outcome).toMatchObject({ stopped: ["STOPPED", "STOPPED", [1]], items: [1, 2, 3] });
  });

  test("runs again if it took the signal in an earlier call", async () => {
    let kept: AbortSignal | undefined;

    const outcome = await stopAndRestart(async (scope, stop) => {
      if (!kept) return ((kept = scope.signal), repeat());
      await stop();
      if (!kept.aborted) await insertItems([1], scope);
      kept = undefined;
      return undefined;
    });

    expect(outcome).toMatchObject({ stopped: ["STOPPED", "STOPPED", []], items: [1] });
  });
});
