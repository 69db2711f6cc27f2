import type { StandardSchemaV1 } from "@standard-schema/spec";
import type { RetryPolicy, SkipPolicy } from "../domain/retry.ts";
import type { StepScope, WithTransaction } from "../domain/scope.ts";
import type { DatabaseRef } from "../domain/transaction.ts";
import { withFastSpread, withFastSpreadOfEach } from "../item/fast-spread.ts";
import { groupReader } from "../item/group-reader.ts";
import {
  chain,
  eachOfSeveral,
  expanding,
  validating,
  type ChunkProcessor,
  type ItemProcessor,
  type Processed,
} from "../item/item-processor.ts";
import type { ItemReader } from "../item/item-reader.ts";
import { toWriter, type ItemWriter, type WriteFunction } from "../item/item-writer.ts";
import { limited, type RateLimit } from "../item/rate-limit.ts";
import { passesScopeOn } from "../item/scope-use.ts";
import type { Throttle } from "../item/throttle.ts";
import type { Awaitable } from "../runtime/awaitable.ts";
import type { Duration } from "../values/duration.ts";
import type { Hint, IsUntyped, OtherKeys } from "../values/key-types.ts";
import type { RemoteWorkers, StepOptions, UndoOption } from "./step.ts";

export const DEFAULT_CHUNK_SIZE = 1000;

export interface ChunkStepOptions extends StepOptions, UndoOption {
  /** How many records commit together. Default 1000. */
  readonly chunkSize?: number;
  /** Commits a chunk that is not yet full once its first record has waited this long. For slow sources. */
  readonly commitAfter?: Duration;
  /** Commits only once, at the end, so that the step writes all of its items or none. */
  readonly atomic?: boolean;
  readonly skip?: SkipPolicy;
  readonly retry?: RetryPolicy;
  /** Fails the step if its input has no record. */
  readonly failIfEmpty?: boolean | undefined;
  /** Asked between chunks for how long to wait. */
  readonly throttle?: Throttle | undefined;
  /** How many items are processed at once, for processors that wait. Output and commits keep their order. */
  readonly concurrency?: number | undefined;
  /** How many worker threads run the processors, for those that compute. They share the step's `concurrency`. */
  readonly threads?: number | undefined;
  /** The remote workers that run the processors. This process still reads and writes. */
  readonly workers?: RemoteWorkers | undefined;
  /** Limits the calls of the functions given to `process`, `flatMap` and `processChunk`, retries included. */
  readonly rateLimit?: RateLimit | undefined;
  /** The database for `tx` and `scope.database`, in place of the repository's. The step's checkpoint is kept there. */
  readonly database?: DatabaseRef;
}

/** One pass over a chunk. Item processors that follow each other are chained into one stage. */
export type Stage =
  | { readonly each: "item"; readonly process: ItemProcessor<unknown, unknown> }
  | { readonly each: "chunk"; readonly process: ChunkProcessor<unknown, unknown> };

/** A step that reads, processes and writes items, and commits them a chunk at a time. */
export interface ChunkStep {
  readonly type: "chunk";
  readonly name: string;
  readonly options: ChunkStepOptions;
  readonly reader: ItemReader<unknown>;
  readonly stages: readonly Stage[];
  /** What the stages were made from, by which a step that is rebuilt elsewhere is known to be the same. */
  readonly processors: readonly {
    readonly method: keyof Items<unknown>;
    readonly source?: string;
    readonly mayAskForKeys?: boolean;
  }[];
  /** Whether a stage may turn one item into several. */
  readonly expands: boolean;
  readonly writer: ItemWriter<unknown>;
}

export interface StepBuilder<Scope extends StepScope = StepScope> {
  read<Item>(reader: ItemReader<Item>): ReadItems<Item, Scope>;
}

/** The type of `{ ...row, total }` has lost the keys of an untyped row, so what is made of one is marked for the writer. */
type Spread<In, Out> = Out extends object ? MarkOf<In> : unknown;

type MarkOf<In> = In extends readonly (infer Member)[] ? MarkOfOne<Member> : MarkOfOne<In>;
type MarkOfOne<In> = In extends object ? (IsUntyped<In> extends true ? OtherKeys : unknown) : unknown;

/** A step that has its reader, and whose items are of type `Item` so far. */
export interface Items<Item, Scope extends StepScope = StepScope, Mark = unknown> {
  /** Never set. The compiler prints it where this is taken for a step. */
  readonly type?: Hint<"End the step with .write(writer)">;
  /** Turns each item into another. Null filters the item; undefined is an error. */
  process<Out extends Processed | Hint<"Return the item, or null to filter it out">>(
    processor: ItemProcessor<Item, Out, Scope>,
  ): Items<Out, Scope, Mark & Spread<Item, Out>>;
  /** Processes a whole chunk in one call, for batched look-ups. Returns one result, or null, for each item. */
  processChunk<Out extends Processed | Hint<"Return the item, or null to filter it out">>(
    processor: ChunkProcessor<Item, Out, Scope>,
  ): Items<Out, Scope, Mark & Spread<Item, Out>>;
  /** Turns each item into several, which are written or skipped together and count as one. None filters it. */
  flatMap<Out extends Processed>(
    expand: (item: Item, scope: Scope) => Awaitable<readonly Out[]> | Hint<"Return a list of items">,
  ): Items<Out, Scope, Mark & Spread<Item, Out>>;
  /** Hands on a Standard Schema's output. An item that it refuses fails the step, or is skipped, unless filtered. */
  validate<Schema extends StandardSchemaV1>(
    schema: Schema,
    options?: { readonly onInvalid?: "fail" | "filter" },
  ): Items<StandardSchemaV1.InferOutput<Schema>, Scope>;
  write(writer: ItemWriter<Item & Mark> | WriteFunction<Item, WithTransaction<Scope>>): ChunkStep;
}

export interface ReadItems<Item, Scope extends StepScope = StepScope> extends Items<Item, Scope> {
  /** Makes one item of each run of consecutive items with equal keys. A group never straddles a commit. */
  groupBy(keyOf: (item: Item) => unknown): Items<[Item, ...Item[]], Scope>;
}

/** Starts a chunk step: `step("load").read(reader).process(processor).write(writer)`. */
export function step<Scope extends StepScope = StepScope>(name: string, options?: ChunkStepOptions): StepBuilder<Scope>;
export function step(name: string, options: ChunkStepOptions = {}): StepBuilder {
  const from = <Item>(reader: ItemReader<Item>): Items<Item> =>
    items({ type: "chunk", name, options, reader, stages: [], processors: [], expands: false });
  return {
    read: (reader) => ({
      ...from(reader),
      groupBy: (keyOf) => from(groupReader(reader, keyOf, options.skip !== undefined)),
    }),
  };
}

type Draft = Omit<ChunkStep, "writer">;

type Call<In, Out> = (input: In, scope: StepScope) => Awaitable<Out>;

// The casts forget the item types, which the signatures of `Items` have already checked against each other.
function items<Item>(draft: Draft): Items<Item> {
  const { rateLimit } = draft.options;
  const paced = <In, Out>(process: Call<In, Out>): Call<In, Out> => (rateLimit ? limited(rateLimit, process) : process);
  const noting = (method: keyof Items<Item>, given: (...args: never[]) => unknown): Draft => ({
    ...draft,
    processors: [...draft.processors, { method, source: String(given), mayAskForKeys: passesScopeOn(given) }],
  });
  return {
    process: (processor) =>
      items(withProcessor(noting("process", processor), paced(withFastSpread(processor as Call<unknown, unknown>)))),
    processChunk: (processor) => {
      const process = paced(withFastSpreadOfEach(processor as ChunkProcessor<unknown, unknown>));
      const stage: Stage = { each: "chunk", process };
      return items({ ...noting("processChunk", processor), stages: [...draft.stages, stage] });
    },
    flatMap: (expand) => {
      const processor = expanding(paced(withFastSpread(expand as Parameters<typeof expanding>[0])));
      return items({ ...withProcessor(noting("flatMap", expand), processor), expands: true });
    },
    validate: (schema, options) => {
      const noted: Draft = { ...draft, processors: [...draft.processors, { method: "validate" }] };
      return items(withProcessor(noted, validating(schema, options?.onInvalid ?? "fail")));
    },
    write: (writer) => ({ ...draft, writer: toWriter(writer) as ItemWriter<unknown> }),
  };
}

function withProcessor(draft: Draft, processor: ItemProcessor<unknown, unknown>): Draft {
  const next = draft.expands ? eachOfSeveral(processor) : processor;
  const last = draft.stages.at(-1);
  const stages: Stage[] =
    last?.each === "item"
      ? [...draft.stages.slice(0, -1), { each: "item", process: chain(last.process, next) }]
      : [...draft.stages, { each: "item", process: next }];
  return { ...draft, stages };
}
