import { applyChanges, changesBetween } from "../domain/context-changes.ts";
import { decodeContext, WorkingContext } from "../domain/execution-context.ts";
import type { ContextTexts } from "../repository/checkpoints/checkpoint-store.ts";
import type { StepClaim } from "../repository/checkpoints/step-claim.ts";

export interface ContextSnapshot {
  readonly step: string;
  readonly job: string;
}

/** A step's working copies of its own context and the job's. */
export class StepContexts {
  readonly step: WorkingContext;
  readonly job: WorkingContext;
  readonly #jobAsClaimed: string;
  readonly #changesAsClaimed: string;
  /** The job's context as last compared, and its changes then. Most commits leave it as it was. */
  #compared: { readonly job: string; readonly changes: string } | undefined;

  constructor({ checkpoint, jobContext }: StepClaim) {
    this.step = new WorkingContext(decodeContext(checkpoint.context));
    this.job = new WorkingContext(decodeContext(applyChanges(jobContext, checkpoint.jobContextChanges)));
    this.#jobAsClaimed = jobContext;
    this.#changesAsClaimed = checkpoint.jobContextChanges;
  }

  snapshot(): ContextSnapshot {
    return { step: this.step.snapshot(), job: this.job.snapshot() };
  }

  restore({ step, job }: ContextSnapshot): void {
    this.step.restore(step);
    this.job.restore(job);
  }

  mark(): void {
    this.step.mark();
    this.job.mark();
  }

  undo(): void {
    this.step.undo();
    this.job.undo();
  }

  /** The contexts as they are now, in the form in which they are committed. */
  toStore(): ContextTexts {
    const { step, job } = this.snapshot();
    if (this.#compared?.job !== job)
      this.#compared = { job, changes: changesBetween(this.#jobAsClaimed, job, this.#changesAsClaimed) };
    return { context: step, jobContextChanges: this.#compared.changes };
  }
}
