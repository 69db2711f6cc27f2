import type { Step } from "../definition/step.ts";
import { COMPLETED_WITH_SKIPS } from "../domain/exit-status.ts";
import { placeOf, type Arrival } from "./flow-trail.ts";
import { COMPLETED, type Result } from "./result.ts";

/** The steps that one execution has passed in one flow. It numbers the arrivals at each, since a loop may come back. */
export class FlowPath {
  readonly #prefix: string;
  readonly #arrivals = new Map<string, number>();
  readonly #completions = new Map<string, number>();
  readonly #steps: { readonly arrival: Arrival; readonly result: Result; readonly hasBranched: boolean }[] = [];

  constructor(prefix: string) {
    this.#prefix = prefix;
  }

  arriveAt(name: string): string {
    return placeOf(this.#prefix, name, count(this.#arrivals, name));
  }

  /** The places inside a step are numbered by its completions, so that a `goTo` back to a failed flow resumes it. */
  arriveAtStep(step: Step): Arrival {
    const inside = `${placeOf(this.#prefix, step.name, (this.#completions.get(step.name) ?? 0) + 1)}/`;
    return { step, place: this.arriveAt(step.name), inside };
  }

  leave(arrival: Arrival, result: Result, hasBranched: boolean): void {
    if (result.status === "COMPLETED") count(this.#completions, arrival.step.name);
    this.#steps.push({ arrival, result, hasBranched });
  }

  /** The arrivals from the last one at the named step onwards, and how that one ended. */
  since(name: string | undefined): { arrivals: Arrival[]; result: Result | undefined } {
    const steps = this.#steps.slice(this.#steps.findLastIndex(({ arrival }) => arrival.step.name === name));
    return { arrivals: steps.map(({ arrival }) => arrival), result: steps[0]?.result };
  }

  /** The last step's own code, unless a branch has used that up or the flow was ended on purpose. */
  exitCode(isExplicit: boolean, tellsSkips: boolean): string {
    const last = this.#steps.at(-1);
    if (last && !isExplicit && !last.hasBranched && last.result.code !== COMPLETED.code) return last.result.code;
    const hasSkips = tellsSkips && this.#steps.some(({ result }) => result.code === COMPLETED_WITH_SKIPS);
    return hasSkips ? COMPLETED_WITH_SKIPS : COMPLETED.code;
  }
}

function count(counts: Map<string, number>, name: string): number {
  const next = (counts.get(name) ?? 0) + 1;
  counts.set(name, next);
  return next;
}
