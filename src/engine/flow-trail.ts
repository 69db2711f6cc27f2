import type { DatabaseTransaction } from "../database/database-transaction.ts";
import type { Step } from "../definition/step.ts";
import { COMPLETED_WITH_SKIPS } from "../domain/exit-status.ts";
import type { Ownership } from "../repository/launches/ownership.ts";
import {
  changeTrail,
  REOPENED,
  type Outcome,
  type Trail,
  type TrailChanges,
  type TrailEntry,
} from "../repository/launches/trail.ts";
import { changedKeys, checkBranches } from "./context-conflicts.ts";
import { COMPLETED, STOPPED, type Result } from "./result.ts";

/** A place is one arrival at a step, such as `load#1`. Inside a flow, it follows that flow's: `nightly#1/load#1`. */
export function placeOf(prefix: string, name: string, arrival: number): string {
  return `${prefix}${escapeName(name)}#${arrival}`;
}

function escapeName(name: string): string {
  return name.replaceAll("%", "%25").replaceAll("/", "%2F");
}

/** One arrival at a step, and where the places of the steps inside it start. */
export interface Arrival {
  readonly step: Step;
  readonly place: string;
  readonly inside: string;
}

/** Stores a change to a trail in the given transaction. */
type Write = (tx: DatabaseTransaction) => void;

/** The log of an instance's step outcomes. A restart walks the flow from its start, and replays these in place of the steps. */
export class FlowTrail {
  readonly #ownership: Ownership;
  readonly #pending: PendingChanges;
  readonly #entries: Trail;
  readonly #steps: ReadonlyMap<string, Step>;

  constructor(ownership: Ownership, pending: PendingChanges, entries: Trail, steps: readonly Step[]) {
    this.#pending = pending;
    this.#ownership = ownership;
    this.#entries = entries;
    this.#steps = new Map(steps.map((step) => [escapeName(step.name), step]));
  }

  at(place: string): TrailEntry | undefined {
    return this.#entries.get(place);
  }

  /** Records a step's outcome in memory. Returns what stores it, together with the changes that were pending inside the step. */
  settle({ place, inside }: Arrival, { status, code }: Outcome): Write {
    const write = this.#apply(new Map([[place, { status, code }]]));
    const released = this.#pending.release(inside, false);
    return (tx) => [...released, { write }].forEach((change) => change.write(tx));
  }

  /** Records that the `branches` around a step have made `changes` to the job's context. */
  recordKeys(tx: DatabaseTransaction, branches: readonly string[], changes: readonly string[]): void {
    this.#apply(changedKeys(branches, changes))(tx);
  }

  /** Throws if two branches of the split have changed one key. */
  checkKeys({ step, inside }: Arrival): Promise<void> {
    return checkBranches(this.#ownership, step.name, inside, this.#entries);
  }

  /** Makes a restart pass the stop at `place`, once the job has ended by it. */
  stopAt(place: string): void {
    this.#pending.hold(place, [{ cause: "stop", write: this.#writeOf(new Map([[place, STOPPED]])) }]);
  }

  /** Whether no loop has come back to the step since this arrival, and run it to an outcome. */
  isLast({ place }: Arrival): boolean {
    return !this.at(place.replace(/\d+$/, (count) => String(Number(count) + 1)));
  }

  /** Makes a step, and all inside it, run from the beginning. What `alongside` writes commits with that. */
  startOver({ place, inside }: Arrival, alongside: Write): Promise<void> {
    const write = this.#apply(new Map([place, ...this.#within(inside)].map((each) => [each, null])));
    return this.#ownership.transaction((tx) => (write(tx), alongside(tx)));
  }

  /** Makes a flow be walked again, past the outcomes inside it. */
  reenter({ place }: Arrival): Promise<void> {
    return this.#ownership.transaction(this.#apply(new Map([[place, null]])));
  }

  /**
   * Makes a restart run the step that branched again, and its branch if that is taken again, once the failure is stored.
   *
   * If that step is a flow, only those of its steps run again that gave an exit code of their own. Another may have
   * emptied a table for a load that has completed and is not repeated.
   */
  rewind([branched, ...branch]: readonly Arrival[]): void {
    if (!branched) return;
    const hasFailed = this.at(branched.place)?.status === "FAILED";
    const places = [
      branched.place,
      ...(hasFailed ? [] : this.#within(branched.inside).filter((place) => this.#hasOwnExitCode(place))),
      ...branch.flatMap(({ place, inside }) => [place, ...this.#within(inside)]),
    ];
    const write = this.#apply(new Map(places.map((place) => [place, this.#keepsItsWork(place) ? REOPENED : null])));
    this.#pending.hold(branched.place, [{ cause: "fail", write }]);
  }

  /** Makes the changes in memory. */
  #apply(changes: TrailChanges): Write {
    for (const [place, entry] of changes) {
      if (entry) this.#entries.set(place, entry);
      else this.#entries.delete(place);
    }
    return this.#writeOf(changes);
  }

  #writeOf(changes: TrailChanges): Write {
    return (tx) => changeTrail(this.#ownership, tx, changes);
  }

  #within(prefix: string): string[] {
    return [...this.#entries.keys()].filter((place) => place.startsWith(prefix));
  }

  #hasOwnExitCode(place: string): boolean {
    const entry = this.at(place);
    return entry?.status === "COMPLETED" && entry.code !== "COMPLETED";
  }

  /** Reading and writing everything a second time would post each record twice. */
  #keepsItsWork(place: string): boolean {
    const step = this.#steps.get(place.slice(place.lastIndexOf("/") + 1, place.lastIndexOf("#")));
    return (step?.type === "chunk" || step?.type === "job") && !step.options.allowStartIfComplete;
  }
}

/** A change to the trail of this job or a nested one, which makes a restart pass a `stop()` or go back from a `fail()`. */
export interface PendingChange {
  readonly cause: "stop" | "fail";
  readonly write: Write;
}

/**
 * Trail changes that commit only with the end of the outermost job, or of a step whose failure a branch takes. If they
 * were stored at once, a crash before that end would take the next launch past a stop or failure that nobody has seen.
 */
export class PendingChanges {
  #pending: { readonly place: string; readonly change: PendingChange }[] = [];

  /** `place` is where in the flow the changes arose. */
  hold(place: string, changes: readonly PendingChange[]): void {
    this.#pending.push(...changes.map((change) => ({ place, change })));
  }

  /** Takes out the changes inside the step or job at `prefix`, which has ended. Those of a stop are dropped unless `hasStopped`. */
  release(prefix: string, hasStopped: boolean): PendingChange[] {
    const within = this.#pending.filter(({ place }) => place.startsWith(prefix));
    this.#pending = this.#pending.filter((each) => !within.includes(each));
    return within.map(({ change }) => change).filter(({ cause }) => hasStopped || cause !== "stop");
  }
}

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
