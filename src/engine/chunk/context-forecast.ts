import { decodeContext, type ExecutionContext } from "../../domain/execution-context.ts";
import type { StepScope } from "../../domain/scope.ts";
import type { ContextSnapshot, StepContexts } from "../step-contexts.ts";
import { checkReads, entryText, SIDES, WatchedContext, type Side } from "./context-views.ts";

/** What the reading of one chunk did to the contexts. */
export interface ContextStage {
  /** The contexts as it left them. */
  readonly snapshot: ContextSnapshot;
  /** Does the same to the real contexts, or fails if what it read there has changed. */
  apply(): void;
}

/** The contexts for the reader, `beforeChunk` and the read hooks. They run in order, but many chunks ahead. */
export class ContextForecast {
  readonly scope: Pick<StepScope, "context" | "jobContext">;
  readonly #real: StepContexts;
  readonly #copies: Readonly<Record<Side, WatchedContext>>;
  #last: ContextSnapshot;

  constructor(real: StepContexts) {
    this.#real = real;
    this.#last = real.snapshot();
    this.#copies = { step: new WatchedContext(this.#last.step), job: new WatchedContext(this.#last.job) };
    this.scope = { context: this.#copies.step, jobContext: this.#copies.job };
  }

  /** Takes in what has been done to the real contexts. For when nothing is ahead of them. */
  catchUp(): void {
    const now = this.#real.snapshot();
    for (const side of SIDES) transfer(this.#last[side], now[side], [], this.#copies[side].copy);
    this.#last = now;
  }

  /** What was done since the last cut. */
  cut(): ContextStage {
    const before = this.#last;
    const after = { step: this.#copies.step.copy.snapshot(), job: this.#copies.job.copy.snapshot() };
    this.#last = after;
    const uses = SIDES.map((side) => {
      const { read, written } = this.#copies[side];
      const use = { side, read: [...read], written: [...written] };
      read.clear();
      written.clear();
      return use;
    });
    const apply = (): void => {
      for (const { side, read, written } of uses) {
        checkReads(side, read, before[side], this.#real[side]);
        transfer(before[side], after[side], written, this.#real[side]);
      }
    };
    return { snapshot: after, apply };
  }
}

/** Gives `target` the new state of the keys that were written, and of those whose value was changed in place. */
function transfer(before: string, after: string, written: readonly string[], target: ExecutionContext): void {
  if (before === after && written.length === 0) return;
  const [was, is] = [decodeContext(before), decodeContext(after)];
  for (const key of new Set([...is.keys(), ...was.keys(), ...written])) {
    if (!written.includes(key) && entryText(was, key) === entryText(is, key)) continue;
    if (is.has(key)) target.set(key, is.get(key));
    else target.delete(key);
  }
}
