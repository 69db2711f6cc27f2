import type { DatabaseTransaction } from "../database/database-transaction.ts";
import type { Step } from "../definition/step.ts";
import type { Ownership } from "../repository/launches/ownership.ts";
import {
  changeTrail,
  loadTrail,
  REOPENED,
  type Outcome,
  type Trail,
  type TrailChanges,
  type TrailEntry,
} from "../repository/launches/trail.ts";
import { changedKeys, checkBranches } from "./context-conflicts.ts";
import { storeChanges, type HeldChanges } from "./held-changes.ts";
import { STOPPED } from "./result.ts";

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

/** What an instance's flow has been through. A restart walks the flow from its start and follows this where it can. */
export class FlowTrail {
  readonly #ownership: Ownership;
  readonly #held: HeldChanges;
  readonly #entries: Trail;
  readonly #steps: ReadonlyMap<string, Step>;

  private constructor(ownership: Ownership, held: HeldChanges, entries: Trail, steps: readonly Step[]) {
    this.#held = held;
    this.#ownership = ownership;
    this.#entries = entries;
    this.#steps = new Map(steps.map((step) => [escapeName(step.name), step]));
  }

  static async load(ownership: Ownership, held: HeldChanges, steps: readonly Step[]): Promise<FlowTrail> {
    return new FlowTrail(ownership, held, await loadTrail(ownership.store, ownership.instanceId), steps);
  }

  at(place: string): TrailEntry | undefined {
    return this.#entries.get(place);
  }

  /** Takes a step's outcome on. Returns what stores it, together with the changes that were held inside the step. */
  settle({ place, inside }: Arrival, { status, code }: Outcome): (tx: DatabaseTransaction) => void {
    const { store, instanceId } = this.#ownership;
    const changes = this.#note(new Map([[place, { status, code }]]));
    const released = this.#held.release(inside, false);
    return (tx) => {
      storeChanges(store, tx, released);
      changeTrail(store, tx, instanceId, changes);
    };
  }

  /** Records that the `branches` around a step have made `changes` to the job's context. */
  recordKeys(tx: DatabaseTransaction, branches: readonly string[], changes: readonly string[]): void {
    const { store, instanceId } = this.#ownership;
    changeTrail(store, tx, instanceId, this.#note(changedKeys(branches, changes)));
  }

  /** Throws if two branches of the split have changed one key. */
  checkKeys({ step, inside }: Arrival): Promise<void> {
    return checkBranches(this.#ownership, step.name, inside, this.#entries);
  }

  /** Makes a restart pass the stop at `place`, once the job has ended by it. */
  stopAt(place: string): void {
    const { instanceId } = this.#ownership;
    this.#held.hold(place, [{ cause: "stop", instanceId, changes: new Map([[place, STOPPED]]) }]);
  }

  /** Makes a step, and all inside it, run from the beginning. */
  startOver({ place, inside }: Arrival): Promise<void> {
    const { store, instanceId } = this.#ownership;
    const changes = this.#note(new Map([place, ...this.#within(inside)].map((each) => [each, null])));
    return this.#ownership.transaction((tx) => changeTrail(store, tx, instanceId, changes));
  }

  /**
   * Makes a restart run the step that branched again, and its branch if that is taken again, once the failure is stored.
   *
   * Inside a flow that branched, that means only the steps that gave an exit code of their own. The others may have
   * prepared for work that is not done again.
   */
  rewind([branched, ...branch]: readonly Arrival[]): void {
    if (!branched) return;
    const hasFailed = this.at(branched.place)?.status === "FAILED";
    const places = [
      branched.place,
      ...(hasFailed ? [] : this.#within(branched.inside).filter((place) => this.#isVerdict(place))),
      ...branch.flatMap(({ place, inside }) => [place, ...this.#within(inside)]),
    ];
    const changes = this.#note(new Map(places.map((place) => [place, this.#keepsItsWork(place) ? REOPENED : null])));
    this.#held.hold(branched.place, [{ cause: "fail", instanceId: this.#ownership.instanceId, changes }]);
  }

  #note(changes: TrailChanges): TrailChanges {
    for (const [place, entry] of changes) {
      if (entry) this.#entries.set(place, entry);
      else this.#entries.delete(place);
    }
    return changes;
  }

  #within(prefix: string): string[] {
    return [...this.#entries.keys()].filter((place) => place.startsWith(prefix));
  }

  #isVerdict(place: string): boolean {
    const entry = this.at(place);
    return entry?.status === "COMPLETED" && entry.code !== "COMPLETED";
  }

  /** Reading and writing everything a second time would post each record twice. */
  #keepsItsWork(place: string): boolean {
    const step = this.#steps.get(place.slice(place.lastIndexOf("/") + 1, place.lastIndexOf("#")));
    return (step?.type === "chunk" || step?.type === "job") && !step.options.allowStartIfComplete;
  }
}
