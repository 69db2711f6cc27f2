import { dirname, resolve } from "node:path";
import { setImmediate } from "node:timers/promises";
import { step, type ChunkStepOptions } from "../../../definition/chunk-step.ts";
import { flow, type FlowStep } from "../../../definition/flow.ts";
import { WorkingContext } from "../../../domain/execution-context.ts";
import type { StepScope } from "../../../domain/scope.ts";
import { JobDefinitionError, type Origin } from "../../../errors/errors.ts";
import { compositeWriter } from "../../../item/composite-writer.ts";
import { nextCount, Unreadable, type Batch, type ItemReader } from "../../../item/item-reader.ts";
import { toWriter, type ItemWriter, type WriteFunction } from "../../../item/item-writer.ts";
import { lateBound } from "../../../item/late-bound.ts";
import { recorded } from "../../../item/recorded-writers.ts";
import type { Awaitable } from "../../../runtime/awaitable.ts";
import { isRemote } from "../../../stores/paths.ts";
import type { PackagingOptions } from "../../packaging/output-packaging.ts";
import { checkText } from "../../../values/option-checks.ts";
import { ByteList } from "../../../values/byte-list.ts";
import { Order, unfit, type SortKey } from "../sort-key.ts";
import { BATCH_BYTES, beginRecord, endKey, endRecord, type Span } from "./packed-record.ts";
import {
  areaOf,
  openRunMerger,
  openRunWriter,
  restored,
  type Runs,
  type RunsInProgress,
  type RunSource,
} from "./sorted-runs.ts";
import { verbatimCodec, type Verbatim } from "../verbatim.ts";
import { runFilesOf } from "./run-files.ts";

export interface SortOptions<Item> extends Omit<ChunkStepOptions, "atomic" | "commitAfter"> {
  readonly from: ItemReader<Item>;
  /** The keys, the most significant first. Items with equal keys keep their order. */
  readonly by: readonly SortKey<NoInfer<Item>>[];
  /** A writer of the items, or `verbatim(path)` to copy the records as they stood. */
  readonly to: ItemWriter<NoInfer<Item>> | WriteFunction<NoInfer<Item>> | Verbatim;
  /** How much is sorted at a time, from `"64KiB"` to `"1GiB"`. The default is `"64MiB"`. */
  readonly memory?: `${number}${"KiB" | "MiB" | "GiB"}`;
  /** Where the sorted runs wait. The default is the directory of a local output that is not encrypted, or else the working directory. */
  readonly directory?: string;
}

/** What the first half of a sort leaves in the job's context for the second. */
interface Sorted extends Runs {
  /** The kind of the {@link SortCodec}. */
  readonly carrier: string;
}

/** The default chunk sizes. Packed records take far less memory than items, so more of them fit in a chunk. */
const [PACKED_CHUNK_SIZE, ITEM_CHUNK_SIZE] = [10_000, 2000];

/**
 * Sorts any number of items, stably and in bounded memory. It is a flow of two chunk steps, each of which resumes at its
 * last commit: `NAME.read` makes sorted runs on disk, and `NAME.write` merges and then removes them.
 */
export function sortStep<Item>(name: string, options: SortOptions<Item>): FlowStep {
  const {
    from,
    by,
    to,
    memory = "64MiB",
    directory,
    chunkSize,
    skip,
    retry,
    listeners,
    database,
    undo,
    ...whole
  } = { ...options };
  checkText(directory ?? ".", "`directory`");
  if (typeof from?.open !== "function" || !(isVerbatim(to) || typeof toWriter(to)?.open === "function")) {
    throw new JobDefinitionError(`sortStep("${name}") needs a reader \`from\`, and a writer or verbatim(path) \`to\`.`);
  }
  const codec: SortCodec = isVerbatim(to) ? verbatimCodec(from, to) : itemCodec(toWriter(to));
  const keys = { form: `batchwright.sort-form:${name}`, runs: `batchwright.sort-runs:${name}` };
  const bytes = bytesIn(memory);
  if (isRemote(directory ?? ".")) throw new JobDefinitionError("A sort's `directory` must be on a local disk.");
  const path = "path" in to && typeof to.path === "string" ? to.path : undefined;
  // Runs are plaintext, and a partner may collect from the directory of an encrypted output.
  const isBeside = path !== undefined && !isRemote(path) && !encrypts(to);
  const place = resolve(directory ?? (isBeside ? dirname(path) : "."));
  const reader = packingReader(from, new Order(by), codec, keys.form);
  const source: RunSource = { directory: place, records: (scope) => recordsOf(reader, scope) };

  const runWriter: ItemWriter<Span, RunsInProgress> = {
    kind: "sorted runs",
    open: async (state, scope) =>
      openRunWriter(
        state ? await restored(state, source, scope) : { directory: place, key: scope.step.key, files: [] },
        bytes,
        scope,
        (runs, { jobContext }) => jobContext.set(keys.runs, { ...runs, carrier: codec.kind } satisfies Sorted),
      ),
  };

  const runsIn = ({ jobContext }: StepScope): Runs => {
    const sorted = jobContext.get<Sorted>(keys.runs);
    if (sorted?.carrier === codec.kind) return sorted;
    throw new JobDefinitionError(
      `Step "${name}" has changed between a writer and verbatim() since it read its input. Change it back, or run ` +
        "the job anew with a different identifying parameter.",
    );
  };

  const runReader: ItemReader<never, readonly number[]> = {
    kind: "sorted runs",
    async open(offsets = [], scope) {
      const [stored, form] = [runsIn(scope), scope.jobContext.get(keys.form)];
      const runs = await restored(stored, source, scope);
      if (runs !== stored) scope.jobContext.set(keys.runs, { ...runs, carrier: codec.kind } satisfies Sorted);
      const packing = await codec.load();
      // The cast holds because these records go only to the codec's own writer.
      return openRunMerger(
        runFilesOf(scope),
        runs,
        offsets,
        bytes,
        (bodies) => packing.unpack(bodies, form) as never[],
      );
    },
  };

  // The runs go only when the output is sealed, and so can never be needed again.
  const remover: ItemWriter<unknown> = {
    kind: "removal of runs",
    open: () => ({ pipelined: true, write() {} }),
    publish: (_state, scope) => areaOf(runsIn(scope)).sweep(Infinity, []),
  };
  const output = isVerbatim(to)
    ? { ...lateBound(({ jobContext }) => codec.writer(jobContext.get(keys.form))), outputs: [to.path] }
    : codec.writer(undefined);

  // `commitAfter` keeps a chunk of large records from growing to the full count.
  const optionsFor = (usual: number): ChunkStepOptions => ({
    ...(chunkSize === undefined ? { chunkSize: usual, commitAfter: "40ms" } : { chunkSize }),
    retry,
    listeners,
    database,
  });
  const halves = [
    step(`${name}.read`, { ...optionsFor(PACKED_CHUNK_SIZE), skip, undo: undo && "none" })
      .read(reader)
      .write(recorded(runWriter)),
    step(`${name}.write`, { ...optionsFor(isVerbatim(to) ? PACKED_CHUNK_SIZE : ITEM_CHUNK_SIZE), undo })
      .read(runReader)
      .write(compositeWriter([output, recorded(remover)])),
  ];
  return flow(name, halves, whole);
}

/** Reads the records once more, for a step that has lost its runs. Their rejects and what they leave in the contexts are stored. */
async function* recordsOf(reader: ItemReader<Span>, scope: StepScope): AsyncGenerator<Span[]> {
  const { jobContext } = scope;
  const copy = new WorkingContext([...jobContext.keys()].map((key) => [key, jobContext.get(key)]));
  const open = await reader.open(undefined, { ...scope, context: new WorkingContext(), jobContext: copy });
  try {
    // A source that enlists in its commits, such as a queue, gives each record only once.
    for (let batch; (batch = await open.read(PACKED_CHUNK_SIZE)) && !batch.enlist;) {
      scope.signal.throwIfAborted();
      yield batch.records.filter((record): record is Span => !(record instanceof Unreadable));
      // A reader that never waits would keep the heartbeat from running.
      await setImmediate();
    }
  } finally {
    await open.close?.();
  }
}

function isVerbatim(to: unknown): to is Verbatim {
  return typeof to === "object" && to !== null && "verbatim" in to;
}

function bytesIn(memory: string): number {
  const [, amount, unit = ""] = /^(\d+(?:\.\d+)?)([KMG])iB$/.exec(memory) ?? [];
  const bytes = Math.floor(Number(amount) * 1024 ** (1 + "KMG".indexOf(unit)));
  if (bytes >= 2 ** 16 && bytes <= 2 ** 30) return bytes;
  throw new JobDefinitionError(`\`memory\` must be from "64KiB" to "1GiB", not ${JSON.stringify(memory)}.`);
}

/**
 * How a sort encodes each record as a body of text, and writes it out again. `Form` is what all records share, such as
 * their keys or their file's header. It is taken from the first record, and stored once.
 */
export interface SortCodec<Form = unknown> {
  readonly kind: string;
  /** Called when a step starts, which is the time to load a library. */
  load(): Awaitable<Packing<Form>>;
  /** The writer of what `unpack` gives. There is no form if there were no records. */
  writer(form: Form | undefined): ItemWriter<never>;
}

export interface Packing<Form = unknown> {
  formOf(batch: Batch<unknown>, index: number, scope: StepScope): Awaitable<Form>;
  /** Adds a record's body to `out`. Throws a DataError for one that cannot be encoded. */
  pack(batch: Batch<unknown>, index: number, form: Form, out: ByteList): void;
  /** `bodies` follow each other from the start of one list. */
  unpack(bodies: readonly Span[], form: Form): readonly unknown[];
}

/** Encodes items with their types, for any writer. */
function itemCodec(writer: ItemWriter<never>): SortCodec {
  return { kind: "items", load: async () => (await import("./item-packing.ts")).itemPacking, writer: () => writer };
}

/**
 * Each batch costs a position. Whole items are read few enough at a time to be gone before the garbage collector has to
 * move them. For verbatim() they are usually no more than their keys.
 */
const [ITEM_BATCH_SIZE, KEY_BATCH_SIZE] = [500, 2500];

/** Reads each item as a record of its key and body. The form of the bodies is left in the job's context at `formKey`. */
function packingReader<Item>(
  from: ItemReader<Item>,
  order: Order<Item>,
  codec: SortCodec,
  formKey: string,
): ItemReader<Span> {
  return {
    kind: `${from.kind ?? "custom"} as ${codec.kind} by ${order.describe()}`,
    changesSource: from.changesSource,

    async open(position, scope) {
      const { jobContext } = scope;
      if (position === undefined) jobContext.delete(formKey);
      const packing = await codec.load();
      const source = await from.open(position, scope);
      const most = codec.kind === "items" ? ITEM_BATCH_SIZE : KEY_BATCH_SIZE;
      let [size, count] = [0, 1];
      return {
        async read(limit) {
          const batch = await source.read(Math.min(limit, count));
          if (!batch) return null;
          const first = jobContext.has(formKey) ? -1 : batch.records.findIndex((each) => !(each instanceof Unreadable));
          if (first >= 0) jobContext.set(formKey, await packing.formOf(batch, first, scope));
          const list = new ByteList(Math.ceil(size * 1.1));
          const packed = pack(batch, list, order, packing, jobContext.get(formKey));
          size = list.length;
          count = Math.min(nextCount(count, size / (batch.records.length || 1), BATCH_BYTES), most);
          return packed;
        },
        position: () => source.position(),
        progress: () => source.progress?.(),
        close: () => source.close?.(),
      };
    },

    changedInput: (position, scope) => from.changedInput?.(position, scope),
  };
}

/** Packs a batch. Only unreadable records keep their origins, since a packed one can no longer be rejected. */
function pack<Item>(
  batch: Batch<Item>,
  list: ByteList,
  order: Order<Item>,
  packing: Packing,
  form: unknown,
): Batch<Span> {
  const origins = new Map<number, Origin | undefined>();
  const records = batch.records.map((record, index) => {
    const start = list.length;
    try {
      if (!(record instanceof Unreadable)) {
        beginRecord(list);
        order.addKey(record, list);
        endKey(list, start);
        packing.pack(batch, index, form, list);
        endRecord(list, start);
        return { list, start, end: list.length };
      }
    } catch (error) {
      list.length = start;
      record = unfit(error, batch.origin?.(index));
    }
    origins.set(index, batch.origin?.(index));
    return record;
  });
  // A closure here would keep the items alive.
  return { records, bytes: list.length, origin: origins.get.bind(origins), enlist: batch.enlist };
}

function encrypts(writer: object): boolean {
  const { verbatim, definition } = writer as {
    verbatim?: PackagingOptions;
    definition?: { options: PackagingOptions };
  };
  return (verbatim ?? definition?.options)?.encrypt !== undefined;
}
