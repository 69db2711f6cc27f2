import { fileURLToPath } from "node:url";
import type { ChunkStep } from "../../definition/chunk-step.ts";
import { matches } from "../../domain/error-kinds.ts";
import type { ErrorMatcher } from "../../domain/policies.ts";
import type { StepIdentity } from "../../domain/scope.ts";
import type { ContextViews } from "../chunk/context-views.ts";
import { isSkippable } from "../chunk/skipping.ts";
import { Fault } from "../faults.ts";
import type { StepRun } from "../step-run.ts";
import { unpackError } from "./crossing-errors.ts";
import { pack, unpack } from "./crossing.ts";
import { outlineOf } from "./outline.ts";
import type { Outcome, StepOutline, Transport } from "./transport.ts";

/** Items on their way to one stage. */
export interface Consignment {
  readonly stage: number;
  readonly items: readonly unknown[];
  readonly places: readonly string[];
  readonly contexts: ContextViews;
  readonly signal: AbortSignal;
}

/** Returns what the processor returned, or throws what it threw. */
export type Replay = () => unknown;

type Verdict = Exclude<Outcome, string>;

/** How many times larger than the one before a request may be. One quick item proves little. */
const GROWTH = 4;

const WORK_PER_OVERHEAD = 20;

/** The step's end of a transport: it makes calls elsewhere look like calls here. */
export class Dispatcher {
  /** The step, with policies that go by the verdict reached where an error was thrown. */
  readonly step: ChunkStep;
  readonly #transport: Transport;
  readonly #identity: StepIdentity;
  readonly #outline: StepOutline;
  /** The classes that the policies name. */
  readonly #classes: readonly { readonly name: string; readonly prototype: object }[];
  readonly #verdicts = new WeakMap<object, Verdict>();
  readonly #sizes: number[] = [];

  constructor({ address: { module }, scope }: StepRun, step: ChunkStep, transport: Transport) {
    const { skip, retry } = step.options;
    const verdict = (error: unknown): Verdict | undefined => this.#verdicts.get(error as object);
    const retries =
      (on: ErrorMatcher) =>
      (error: unknown): boolean =>
        verdict(error)?.retries ?? matches(on, error);
    const options = {
      ...step.options,
      ...(skip && { skip: { ...skip, on: (error: unknown) => verdict(error)?.skips ?? isSkippable(skip, error) } }),
      ...(retry?.on && { retry: { ...retry, on: retries(retry.on) } }),
    };
    this.step = { ...step, options };
    this.#transport = transport;
    this.#identity = scope.step;
    this.#outline = outlineOf(step, module?.startsWith("file:") ? fileURLToPath(module) : undefined);
    this.#classes = [skip?.on ?? [], retry?.on ?? []].flat().filter((each) => each.prototype instanceof Error);
  }

  /** How many items make a request to the stage worth its cost, going by how long the last took. */
  sizeFor(stage: number): number {
    return this.#sizes[stage] ?? 1;
  }

  /** Makes one attempt at each item. It rejects, with a Fault, only for what is no item's doing. */
  async each(consignment: Consignment): Promise<Replay[]> {
    const items: string[] = [];
    const places: string[] = [];
    const refusals = consignment.items.map((item, at): Replay | undefined => {
      try {
        items.push(pack(item, "An item"));
        places.push(consignment.places[at] as string);
        return undefined;
      } catch (error) {
        return throwing(error);
      }
    });
    const replays = await this.#send({ ...consignment, places }, items);
    let next = 0;
    return refusals.map((refusal) => refusal ?? (replays[next++] as Replay));
  }

  /** Makes one call of `processChunk`. */
  async whole(consignment: Consignment): Promise<unknown> {
    const items = consignment.items.map((item) => pack(item, "An item"));
    return (await this.#send(consignment, items))[0]?.();
  }

  async #send({ stage, places, contexts, signal }: Consignment, items: readonly string[]): Promise<Replay[]> {
    const request = { step: this.#identity, outline: this.#outline, stage, items, places, contexts: contexts.snapshot };
    const { outcomes, reads, ms, overheadMs } = await this.#transport
      .process(request, signal)
      .catch((error: unknown) => {
        throw new Fault(error, { phase: "process" });
      });
    contexts.add(reads);
    const wantedMs = Math.max(this.#transport.requestMs, WORK_PER_OVERHEAD * overheadMs);
    this.#sizes[stage] = Math.max(1, Math.floor(items.length * Math.min(wantedMs / ms, GROWTH)) || 1);
    return outcomes.map((outcome) => {
      if (typeof outcome === "string") return () => unpack(outcome);
      const error = unpackError(outcome.error, this.#classes);
      if (error instanceof Error) this.#verdicts.set(error, outcome);
      return throwing(error);
    });
  }
}

function throwing(error: unknown): Replay {
  return () => {
    throw error;
  };
}
