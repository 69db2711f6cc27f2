import { inspect, isDeepStrictEqual } from "node:util";
import { allSteps, type FlowGraph } from "../../definition/flow-graph.ts";
import type { JobStep } from "../../definition/flow.ts";
import type { Job } from "../../definition/job.ts";
import type { JobExecution } from "../../domain/job-execution.ts";
import { PARENT, RUN_ID, SCHEDULED_TIME, type JobParameter } from "../../domain/job-parameters.ts";
import { daysIn, isPeriod, namesFile, workParameters } from "./work-keys.ts";

// Equal parameters are the same work, unless a schedule or an outer job gives them again itself, as a poller does.

/**
 * How often whoever makes a launch asks for the same work.
 *
 * - `once`: the parameters name the work, and any other launch with them is the same launch.
 * - `perhaps again`: they name work that a person may have done, but this launcher may also give them again on purpose.
 * - `each time`: they are a poller's or a nested job's settings, and name no work.
 */
export type Recurrence = "once" | "perhaps again" | "each time";

/** What a nested job's launch knows of the one around it. */
export interface OuterLaunch {
  readonly instanceId: number;
  readonly parameters: readonly JobParameter[];
  readonly recurrence: Recurrence;
  readonly job: Job;
  readonly graph: FlowGraph;
  /** The step that makes this launch. */
  readonly step: JobStep;
  /** The key of that step's visit. */
  readonly key: string;
}

export async function recurrenceOf(
  job: Job,
  parameters: readonly JobParameter[],
  outer: OuterLaunch | undefined,
): Promise<Recurrence> {
  const work = workParameters(parameters);
  const time = parameters.find(({ name }) => name === SCHEDULED_TIME);
  if (!outer && !time) return "once";
  if (outer?.step.options.allowStartIfComplete) return "each time";
  if (work.length === 0 || work.some(({ name }) => name === RUN_ID)) return "each time";
  if (outer) return ofNestedJob(work, outer);
  // Most launches are no ticks, and need no cron parser.
  return (await import("./ticks.ts")).recurrenceOfTick(job, work, Date.parse(time?.text ?? ""));
}

/** Refuses a new launch whose parameters cannot be those that its tick stands for. */
export async function checkTick(job: Job, parameters: readonly JobParameter[]): Promise<void> {
  const time = parameters.find(({ name }) => name === SCHEDULED_TIME);
  if (time) await (await import("./ticks.ts")).checkDateOfTick(job, workParameters(parameters), Date.parse(time.text));
}

/** A nested job's parameters name its work if they carry all that tells the outer job's instances apart. */
function ofNestedJob(work: readonly JobParameter[], outer: OuterLaunch): Recurrence {
  const days = daysIn(work);
  const around = workParameters(outer.parameters);
  const periods = around.filter(isPeriod);
  const span = daysIn(periods).sort();
  const [first = "", last = ""] = [span[0], span.at(-1)];
  const isInSpan = days.some((day) => day >= first && day.slice(0, last.length) <= last);
  const isCarried = (each: JobParameter): boolean =>
    each.name !== RUN_ID &&
    (work.some((own) => (own.hiddenText ?? own.text) === (each.hiddenText ?? each.text)) ||
      (isInSpan && periods.includes(each)));

  const carriesAll = outer.recurrence === "once" && around.every(isCarried);
  if (carriesAll && (around.length > 0 || days.length > 0)) return "once";
  const mayVary = days.length > 0 || isOneOfList(work, outer) || isComputed(work, outer);
  return mayVary || (carriesAll && allSteps(outer.graph).length === 1) ? "perhaps again" : "each time";
}

/** The steps of the outer job that run the same job, this one too. */
function siblingsOf({ graph, step }: OuterLaunch): JobStep[] {
  return allSteps(graph).flatMap((each) => (each.type === "job" && each.job.name === step.job.name ? [each] : []));
}

/** Steps that are made from a list give one job different parameters, or at least have their item in their names. */
function isOneOfList(work: readonly JobParameter[], outer: OuterLaunch): boolean {
  const { name, options } = outer.step;
  const words = name.split(/[^\p{L}\p{N}]+/u);
  return (
    work.some(({ text }) => words.includes(text)) ||
    siblingsOf(outer).some((each) => !isDeepStrictEqual(each.options.params, options.params))
  );
}

/** Whether the job's code has chosen the parameters while it ran, or a file while it laid out its steps. */
function isComputed(work: readonly JobParameter[], { job, step }: OuterLaunch): boolean {
  if (typeof step.options.params === "function") return true;
  return (typeof job.steps === "function" || !step.options.params) && work.some(({ text }) => namesFile(text));
}

/**
 * Whether a job step may take for its own the work that another launch has completed. It cannot where the parameters may
 * be mere settings, or where two jobs each end in a third, which may be a report that both mean to refresh.
 */
export function standsFor(done: JobExecution, work: readonly JobParameter[], outer: OuterLaunch): boolean {
  const { step, graph } = outer;
  if (step.options.allowStartIfComplete === false) return true;
  const runsOnce = outer.recurrence === "once" && workParameters(outer.parameters).length === 0;
  const namesWork = runsOnce || daysIn(work).length > 0 || ofNestedJob(work, outer) === "once";
  const siblings = siblingsOf(outer);
  const isBackfill =
    (graph.start.type === "step" && graph.start.step.name === step.name) ||
    siblings.length === allSteps(graph).length ||
    new Set(siblings.map(({ options }) => daysIn([{ text: inspect(options.params) }]).join())).size > 1;
  return namesWork && (isBackfill || !(PARENT in done.parameters));
}
