import type { StepScope } from "../../domain/scope.ts";
import type { StepRun } from "../step-run.ts";

/** What reading and processing need of a run. */
export type StepView = Pick<
  StepRun,
  "job" | "claim" | "hooks" | "scope" | "windingDown" | "retries" | "whereabouts"
> & {
  readonly contexts: Pick<StepRun["contexts"], "mark" | "undo">;
};

const UNCHANGING = { mark() {}, undo() {} };

/** The run as work sees it that is ahead of the commits, and so has contexts and signals of its own. */
export function viewOf(run: StepRun, own: Partial<StepScope>, windingDown: AbortSignal): StepView {
  const { job, claim, hooks } = run;
  const view: StepView = {
    job,
    claim,
    hooks,
    windingDown,
    scope: { ...run.scope, ...own },
    contexts: UNCHANGING,
    whereabouts: () => ({}),
    retries: (...options) => run.retries.apply(view, options),
  };
  return view;
}
