import { fileURLToPath } from "node:url";
import type { ChunkStep } from "../../definition/chunk-step.ts";
import { matches, type ErrorMatcher } from "../../domain/retry.ts";
import type { RecordPlace, StepIdentity, StepScope } from "../../domain/scope.ts";
import { placesInOrder } from "../../item/idempotency-key.ts";
import type { ChunkProcessor, ItemProcessor } from "../../item/item-processor.ts";
import { originsInOrder } from "../../item/origin-of.ts";
import type { Chunk } from "../chunk/chunk.ts";
import type { ContextOverlay } from "../chunk/context-overlay.ts";
import { isSkippable } from "../chunk/skipping.ts";
import { Fault } from "../faults.ts";
import { remoteServices } from "../remote-services.ts";
import { eachContext } from "../step-contexts.ts";
import type { StepRun } from "../step-run.ts";
import { pack, unpack, unpackError } from "./crossing.ts";
import { startThreads } from "./thread-pool.ts";
import { outlineOf, type Outcome, type StepOutline, type Transport } from "./transport.ts";

/** Returns what the processor returned, or throws what it threw. */
type Replay = () => unknown;

interface Slice {
  readonly chunk: Chunk;
  readonly from: number;
  readonly to: number;
  readonly at: () => number;
}

/** What travels with an item. */
interface Place {
  readonly name: string;
  readonly origin: RecordPlace | null;
}

type Verdict = Exclude<Outcome, string>;

/** How many times larger than the one before a request may be. One quick item proves little. */
const GROWTH = 4;

const WORK_PER_OVERHEAD = 20;

/** Connects a step to the threads or remote workers that run its processors, if it has any, until the run ends. */
export async function openDispatcher(run: StepRun, step: ChunkStep): Promise<Dispatcher | undefined> {
  const { threads, workers } = step.options;
  const transport = threads
    ? startThreads(run, threads, step)
    : workers && (await remoteServices(workers).transport(run, step));
  if (!transport) return undefined;
  run.closing(() => transport.close());
  return new Dispatcher(run, step, transport);
}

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
  /** Whether the processors may call `scope.originOf`. Otherwise no origin is made or sent. */
  readonly #sendsOrigins: boolean;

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
    this.#sendsOrigins = step.processors.some((each) => each.mayAskForKeys || each.source?.includes("originOf"));
    this.#identity = scope.step;
    this.#outline = outlineOf(step, module?.startsWith("file:") ? fileURLToPath(module) : undefined);
    this.#classes = [skip?.on ?? [], retry?.on ?? []].flat().filter((each) => each.prototype instanceof Error);
  }

  /** How many requests may be under way at once, unless the step gives its `concurrency`. */
  get lanes(): number {
    return this.#transport.lanes;
  }

  /** How many items make a request to the stage worth its cost, going by how long the last took. */
  sliceSize(stage: number, chunkSize: number): number {
    // After a run of quick items, the slow ones must still be spread over all lanes.
    return Math.min(this.#sizes[stage] ?? 1, Math.ceil(chunkSize / (this.step.options.concurrency ?? 1)));
  }

  /**
   * A processor for the values of a slice, to be called for each in turn. Their first attempts have travelled together,
   * and a retry goes alone. `at` gives the index of the value in hand.
   */
  async itemProcessor(
    stage: number,
    { chunk, from, to, at }: Slice,
    scope: StepScope,
  ): Promise<ItemProcessor<unknown, unknown>> {
    const send = (first: number, last: number): Promise<Replay[]> => {
      const places = Array.from({ length: last - first }, (_, offset) => ({
        name: chunk.placeAt(first + offset),
        origin: (this.#sendsOrigins && chunk.recordPlaceAt(first + offset)) || null,
      }));
      return this.#each(stage, chunk, chunk.values.slice(first, last), places, scope);
    };
    const made: (Replay | undefined)[] = to - from > 1 ? await send(from, to) : [];
    return () => {
      const replay = made[at() - from];
      made[at() - from] = undefined;
      return replay ? replay() : send(at(), at() + 1).then(([again]) => again?.());
    };
  }

  chunkProcessor(stage: number, chunk: Chunk): ChunkProcessor<unknown, unknown> {
    return async (items, scope) => {
      const packed = Array.from(items, (item) => pack(item, "An item"));
      const origins = this.#sendsOrigins ? originsInOrder(scope) : [];
      const places = placesInOrder(scope).map((name, at) => ({ name, origin: origins[at] ?? null }));
      const [replay] = await this.#send(stage, chunk, packed, places, scope);
      return replay?.() as unknown[];
    };
  }

  /** Makes one attempt at each item. It rejects, with a Fault, only for what is no item's doing. */
  async #each(stage: number, chunk: Chunk, items: unknown[], places: Place[], scope: StepScope): Promise<Replay[]> {
    const packed: string[] = [];
    const refusals = items.map((item): Replay | undefined => {
      try {
        return void packed.push(pack(item, "An item"));
      } catch (error) {
        return throwing(error);
      }
    });
    const replays = await this.#send(
      stage,
      chunk,
      packed,
      places.filter((_, at) => !refusals[at]),
      scope,
    );
    let next = 0;
    return refusals.map((refusal) => refusal ?? (replays[next++] as Replay));
  }

  async #send(stage: number, chunk: Chunk, items: string[], all: Place[], scope: StepScope): Promise<Replay[]> {
    // The processors of a parallel step are always given overlays.
    const overlays = eachContext((name) => scope[name] as ContextOverlay);
    const contexts = eachContext((name) => overlays[name].encode());
    const { refusesKeys } = chunk;
    const places = all.map(({ name }) => name);
    const origins = this.#sendsOrigins ? all.map(({ origin }) => origin) : undefined;
    const request = {
      step: this.#identity,
      outline: this.#outline,
      stage,
      items,
      places,
      origins,
      refusesKeys,
      contexts,
    };
    const {
      outcomes,
      reads,
      issued = [],
      ms,
      overheadMs,
    } = await this.#transport.process(request, scope.signal).catch((error: unknown) => {
      throw new Fault(error, { phase: "process" });
    });
    for (const place of issued) chunk.issue(place);
    eachContext((name) => overlays[name].addReads(reads[name]));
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
