import {
  applyChanges,
  changesBetween,
  decodeContext,
  WorkingContext,
  type ExecutionContext,
} from "../domain/execution-context.ts";
import type { ContextTexts } from "../repository/checkpoints/checkpoint-store.ts";
import type { StepClaim } from "../repository/checkpoints/step-claim.ts";
import { cannotRepeat, Snapshot } from "../values/snapshot.ts";
import type { StepTransaction } from "./step-target.ts";

export type { ContextTexts };

export type ContextName = "context" | "jobContext";

/** Something for each of a step's two contexts. */
export type Contexts<Each = ExecutionContext> = Readonly<Record<ContextName, Each>>;

export function eachContext<Each>(make: (name: ContextName) => Each): Contexts<Each> {
  return { context: make("context"), jobContext: make("jobContext") };
}

/** A step's working copies of its own context and the job's. They are restored in place, so references stay good. */
export class StepContexts {
  readonly context: WorkingContext;
  readonly jobContext: WorkingContext;
  readonly #claim: Pick<StepClaim, "checkpoint" | "jobContext">;
  readonly #entries: readonly unknown[];
  /** The job's context as last compared, and its changes then. Most commits leave it as it was. */
  #compared: { readonly job: string; readonly changes: string } | undefined;
  /** Why they could not be restored. They can then never be committed. */
  #obstacle: string | undefined;

  constructor({ checkpoint, jobContext }: StepClaim) {
    this.context = new WorkingContext(decodeContext(checkpoint.context));
    this.jobContext = new WorkingContext(decodeContext(applyChanges(jobContext, checkpoint.jobContextChanges)));
    this.#claim = { checkpoint, jobContext };
    this.#entries = [this.context.entries, this.jobContext.entries];
  }

  /** Whether user code may hold a reference to an object in them. */
  get isShared(): boolean {
    return this.context.isShared || this.jobContext.isShared;
  }

  get writes(): number {
    return this.context.writes + this.jobContext.writes;
  }

  /** Stays equal for as long as user code cannot have changed them. */
  get version(): number {
    return this.isShared ? Number.NaN : this.writes;
  }

  remember(snapshot = new Snapshot(this.#claim.checkpoint.key)): Snapshot {
    return snapshot.take(this.#entries);
  }

  restore(snapshot: Snapshot): void {
    snapshot.restore();
    this.#obstacle ??= snapshot.obstacle;
  }

  /** Takes them back to what they are now if `tx` rolls back past this point. */
  protect(tx: StepTransaction): void {
    const snapshot = this.remember().release();
    tx.onRollback(() => this.restore(snapshot));
  }

  /** The contexts as they are now, in the form in which they are committed. */
  toStore(): ContextTexts {
    if (this.#obstacle) throw cannotRepeat(`A failed call's changes to a context cannot be undone: ${this.#obstacle}`);
    const job = this.jobContext.encode();
    if (this.#compared?.job !== job) {
      const { jobContext, checkpoint } = this.#claim;
      this.#compared = { job, changes: changesBetween(jobContext, job, checkpoint.jobContextChanges) };
    }
    return { context: this.context.encode(), jobContextChanges: this.#compared.changes };
  }
}
