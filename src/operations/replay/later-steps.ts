import { allSteps } from "../../definition/flow-graph.ts";
import type { Step } from "../../definition/step.ts";
import type { StepScope } from "../../domain/scope.ts";
import { BatchError } from "../../errors/errors.ts";
import type { Original, RejectingStep } from "../../engine/replay/original.ts";
import { outputsOf } from "../../item/item-writer.ts";
import { isIndependent } from "../../item/replayable.ts";
import type { Store } from "../../repository/job-repository.ts";
import { laterRun, stepsInOrder } from "../../repository/replays.ts";
import { overtakenSteps } from "../../repository/watermarks.ts";

export type LaterStepsCheck = (rejecting: RejectingStep, scope: StepScope) => Promise<void>;

/**
 * Gives what refuses a step whose results others may have built on: a replay would leave a total, a report or a copy
 * without its records, or put an old record in the place of a newer one. Nothing tells what a step has looked at, so any
 * that started after it counts. A refusal has all of its reasons, since --alone overrides them all.
 */
export async function laterStepsCheck(store: Store, original: Original): Promise<LaterStepsCheck> {
  const orders = new Map<Original, string[]>();
  for (let each: Original | undefined = original; each; each = each.outer?.original) {
    orders.set(each, await stepsInOrder(store, each.instanceId));
  }
  const after = (instance: Original, name: string): Step[] => {
    const order = orders.get(instance) ?? [];
    const steps = new Map(allSteps(instance.graph).map((step) => [step.name, step]));
    const own = order.slice(order.indexOf(name) + 1).flatMap((each) => steps.get(each) ?? []);
    return instance.outer ? [...own, ...after(instance.outer.original, instance.outer.step)] : own;
  };
  const overtaken = await overtakenSteps(store, original.instanceId);
  const newer = await laterRun(store, original.job.name, original.instanceId, original.executionId);
  return async ({ name: rejecting, step, inFlow }, scope) => {
    const reasons: string[] = [];
    const stale = "so a replay might replace a row with an older version of it.";
    if (overtaken.includes(rejecting) || overtaken.includes(inFlow.name)) {
      reasons.push(
        `A later run has read on from the watermark of step "${inFlow.name}", ${stale} ` +
          "Change the rows at their source, so that the next run reads them.",
      );
    } else if (newer !== undefined && (await step.writer.overwrites?.(scope))) {
      reasons.push(
        `The job has run again since, last as execution ${newer}, and step "${inFlow.name}" may change existing rows, ${stale} ` +
          "Check that no later run has had these records.",
      );
    }
    const writesFiles = outputsOf(step.writer).length > 0;
    const later = after(original, inFlow.name)
      .filter((each) => mayDepend(each, writesFiles))
      .map(({ name }) => `step "${name}"`);
    if (inFlow.type === "partitioned" && inFlow.options.aggregate) later.unshift("its aggregate");
    if (later.length > 0) {
      reasons.push(
        `Step "${inFlow.name}" was followed by ${later.join(", ")}, which a replay does not run again. ` +
          "If that work must include these records, correct the input, and redo the job.",
      );
    }
    if (reasons.length > 0) throw new BatchError("LATER_STEPS", `${reasons.join(" ")} To replay anyway, use --alone.`);
  };
}

/** A report of rejects depends on no row, and nor does a move, unless it may have delivered the step's file. */
function mayDepend(step: Step, writesFiles: boolean): boolean {
  if (step.type === "chunk") return !isIndependent(step.reader);
  return step.type === "tasklet" ? writesFiles || !isIndependent(step.run) : step.type !== "flow";
}
