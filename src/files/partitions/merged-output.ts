import { gzipSync } from "node:zlib";
import { step, type ChunkStep } from "../../definition/chunk-step.ts";
import type { StepOptions } from "../../definition/step.ts";
import { WorkingContext } from "../../domain/execution-context.ts";
import type { Partition } from "../../domain/partition.ts";
import type { StepScope } from "../../domain/scope.ts";
import { BatchError, JobDefinitionError } from "../../errors/errors.ts";
import type { ItemWriter } from "../../item/item-writer.ts";
import { iterableReader } from "../../item/iterable-reader.ts";
import { recorded } from "../../item/recorded-writers.ts";
import { shown } from "../../stores/paths.ts";
import type { CopybookOptions } from "../copybook/options.ts";
import type { CsvWriterOptions } from "../csv/csv-writer.ts";
import type { SealedOutput } from "../output/destination.ts";
import { extend, isSame, NO_CONTENT, type Content } from "../output/disk.ts";
import { fileWriter, type TextWriterOptions } from "../output/file-writer.ts";
import type { OpenOutputFormat, Output, OutputFormat } from "../output/output-format.ts";
import { isGzipName, memberName } from "../packaging/output-packaging.ts";
import type { EnvelopeOptions } from "../records/envelope.ts";
import { loadEncoding } from "../text-encoding.ts";
import { partStoreOf, type PartStore, type StoredPart } from "./part-stores.ts";

/** One file that the partitions of a step write together. */
export interface MergedOutput<Item> {
  /** The writer for every partition. Each writes a hidden part of its own. */
  readonly part: ItemWriter<Item>;
  /** The step, for after the partitioned one, that joins those files in the order of the plan and then removes them. */
  merge(name: string, options?: Omit<StepOptions, "allowStartIfComplete">): ChunkStep;
}

/** What each partition leaves in the job's context for the merge. */
interface WrittenPart extends StoredPart {
  /** The name of its own step, and how many partitions the plan has. */
  readonly step: string;
  readonly count: number;
  readonly seams: Seams | undefined;
}

/** Lets partitions write side by side the file that `writer` would write in one step. The merge only copies bytes. */
export function mergedOutput<Item>(writer: ItemWriter<Item>): MergedOutput<Item> {
  const { path, definition } = mergeable(writer);
  const { writeEmpty = true } = definition.options;
  const store = partStoreOf(path, definition.options);
  const isKept = ({ seams }: WrittenPart): boolean => seams !== undefined || writeEmpty;
  return {
    part: recorded(partWriter(store, definition)),
    merge: (name, options) =>
      step(name, { ...options, allowStartIfComplete: false })
        .read(iterableReader(async (scope) => (await partsOf(store, scope)).filter(isKept)))
        .write(mergeWriter(path, store, definition)),
  };
}

function mergeable<Item>(writer: ItemWriter<Item>): { path: string; definition: WriterDefinition<Item> } {
  const { path, definition } = { ...writer } as { path?: string; definition?: WriterDefinition<Item> };
  if (path === undefined || !definition) {
    throw new JobDefinitionError("mergedOutput takes a file writer, as in mergedOutput(csvWriter(path)).");
  }
  const refuse = (reason: string): never => {
    throw new JobDefinitionError(`Partitions cannot write ${shown(path)} together: ${reason}`);
  };
  const copy = "Merge JSON Lines, and copy that to this writer in a later step.";
  const { itemsPerFile, headerRecord, trailer, header, columns, fields, types }: CsvWriterOptions<never> =
    definition.options;
  const { totals, recordFormat } = definition.options as EnvelopeOptions & Partial<CopybookOptions>;
  if (["xlsx", "parquet"].includes(definition.kind)) refuse(`files of ${definition.kind} cannot be joined. ${copy}`);
  if (itemsPerFile !== undefined) refuse(`\`itemsPerFile\` counts over all of them. ${copy}`);
  if (recordFormat === "blocked") refuse(`a block may hold records of several. ${copy}`);
  if (totals ?? headerRecord?.totals ?? trailer?.totals) refuse(`control totals count over all of them. ${copy}`);
  if (definition.kind === "csv" && header === false && !(columns ?? fields ?? types))
    refuse("nothing would show that their columns agree. Give the writer `columns`.");
  return { path, definition };
}

function partWriter<Item>(store: PartStore, definition: WriterDefinition<Item>): ItemWriter<Item> {
  const path = store.output;
  const writerFor = (scope: StepScope, onSeal: (seams: Seams | undefined) => void = () => {}): ItemWriter<Item> => {
    const { number } = partitionOf(path, scope);
    const openFormat = async (): Promise<OutputFormat<Item, PartState>> =>
      partFormat(await loadPrinter(path, definition, scope), onSeal);
    return fileWriter(String(number), {}, definition.kind, openFormat, store.destinationOf(number, scope));
  };
  return {
    kind: `part of ${definition.kind}`,

    async open(state, scope) {
      const { number, count } = partitionOf(path, scope);
      await store.prepare(scope);
      let seams: Seams | undefined;
      const open = await writerFor(scope, (sealed) => (seams = sealed)).open(state, scope);
      return {
        ...open,
        async finish(last) {
          // With the real job context, the inner writer would store a second record for each of thousands of parts.
          const sealed = (await open.finish?.({ ...last, jobContext: new WorkingContext() })) as SealedOutput;
          const part: WrittenPart = { ...store.partIn(sealed, last), step: scope.step.name, count, seams };
          last.jobContext.set(keyOf(path, number), part);
          return sealed;
        },
      };
    },

    publish: (state, scope) => writerFor(scope).publish?.(state, scope),
  };
}

function partitionOf(path: string, { step: { name, partition }, jobContext }: StepScope): Partition {
  if (!partition) throw new JobDefinitionError(`Only a partition can write a part of ${path}, and "${name}" is none.`);
  const other = jobContext.get<WrittenPart>(keyOf(path, partition.number))?.step ?? name;
  if (other === name) return partition;
  throw new JobDefinitionError(
    `"${other}" and "${name}" write the same part of ${path}. Give each partitioned step an output of its own.`,
  );
}

function mergeWriter<Item>(path: string, store: PartStore, definition: WriterDefinition<Item>): ItemWriter<unknown> {
  const { bom, ...options } = definition.options;
  const member = options.member ?? memberName(path, options, definition.kind);
  const asBytes = { ...options, member, gzip: false, encoding: undefined, columns: undefined };
  const writer = fileWriter(path, asBytes, "merged parts", async (scope) => {
    const printer = await loadPrinter(path, definition, scope);
    return {
      start: () => null,
      encode: () => ({ output: "", state: null }),
      end: () => "",
      convert: (_spool, _state, last) => joined(store, printer, bom ? "\uFEFF" : "", last),
      report(_state, { jobContext }) {
        for (const key of jobContext.keys()) if (key.startsWith(keyOf(store.output))) jobContext.delete(key);
      },
    };
  });
  return {
    ...writer,
    // The parts go only when the output is sealed, and so can never be needed again.
    async publish(state, scope) {
      await writer.publish?.(state, scope);
      await store.remove(scope);
    },
  };
}

async function* joined<Item>(
  store: PartStore,
  { format, bytes }: Printer<Item>,
  mark: string,
  scope: StepScope,
): AsyncGenerator<Buffer> {
  if (mark) yield bytes(mark);
  let first: (Seams & { readonly number: number }) | undefined;
  for (const [at, part] of (await partsOf(store, scope)).entries()) {
    const [{ seams }, number] = [part, at + 1];
    if (!seams) continue;
    if (first && !isSame(first.opening, seams.opening)) throw headersDiffer(store.output, first.number, number);
    if (first?.joint) yield bytes(first.joint);
    let skipped = first ? seams.opening.size : 0;
    for await (const block of store.blocksOf(part, number, scope)) {
      yield block.subarray(skipped);
      skipped = Math.max(skipped - block.length, 0);
    }
    first ??= { ...seams, number };
  }
  yield bytes(first?.closing ?? format.end(format.start(undefined)));
}

/** In the order of the plan. There are none if it had no partitions. */
async function partsOf(store: PartStore, scope: StepScope): Promise<WrittenPart[]> {
  const path = store.output;
  const count = scope.jobContext.get<WrittenPart>(keyOf(path, 1))?.count ?? ((await store.isBegun(scope)) ? 1 : 0);
  return Array.from({ length: count }, (_, at) => {
    const part = scope.jobContext.get<WrittenPart>(keyOf(path, at + 1));
    if (part) return part;
    throw new JobDefinitionError(
      `Cannot merge ${path}: partition ${at + 1} has not finished its part in ${store.where(scope)}. Every partition must ` +
        "write to the output's `part`, and the merge must run after they have all completed.",
    );
  });
}

function headersDiffer(path: string, one: number, other: number): BatchError {
  return new BatchError(
    "FILE_UNWRITABLE",
    `Cannot merge ${path}: partitions ${one} and ${other} wrote different headers. Give the writer \`columns\`, and run ` +
      "the job anew with a different identifying parameter.",
  );
}

function keyOf(path: string, number?: number): string {
  return `batchwright.parts:${JSON.stringify(path)}${number ?? ""}`;
}

/** What a file writer was made from. */
interface WriterDefinition<Item> {
  readonly options: TextWriterOptions;
  readonly kind: string;
  readonly openFormat: OpenOutputFormat<Item, unknown>;
}

/** A format, with the encoding and the compression of one output. */
interface Printer<Item> {
  readonly format: OutputFormat<Item, unknown>;
  readonly layout: unknown;
  /** Final bytes. Those of several calls make a file when they follow each other, as the members of gzip do. */
  readonly bytes: (output: Output) => Buffer;
}

async function loadPrinter<Item>(
  path: string,
  definition: WriterDefinition<Item>,
  scope: StepScope,
): Promise<Printer<Item>> {
  const { gzip = isGzipName(path, definition.options), encoding } = definition.options;
  const [format, { name, encode }] = [await definition.openFormat(scope), await loadEncoding(encoding)];
  const bytesOf = format.isBinary ? (text: string) => Buffer.from(text, "latin1") : encode;
  return {
    format,
    layout: [name, gzip, format.layout],
    bytes(output) {
      const bytes = Buffer.concat([output].flat().map((piece) => (typeof piece === "string" ? bytesOf(piece) : piece)));
      return gzip ? gzipSync(bytes) : bytes;
    },
  };
}

/** How a partition's file begins and ends, so that a merge can join it to the others. A file without items has none. */
interface Seams {
  /** The bytes at its start that are no items, such as the header. */
  readonly opening: Content;
  /** What stands between two items, such as the comma of JSON, and what follows the last. */
  readonly joint: string;
  readonly closing: string;
}

interface PartState {
  readonly inner: unknown;
  readonly seams?: Omit<Seams, "closing">;
}

/** The format of a partition's file: the opening and the items, or nothing if there is no item. */
function partFormat<Item>(
  { format, layout, bytes }: Printer<Item>,
  onSeal: (seams: Seams | undefined) => void,
): OutputFormat<Item, PartState> {
  return {
    layout,
    start: () => ({ inner: format.start(undefined) }),
    encode(items, { inner, seams }) {
      const { output, state } = format.encode(items, inner);
      if (seams) return { output: bytes(output), state: { inner: state, seams } };
      // To find the opening, the items are encoded as a file's first and as later ones, and the two are compared.
      const [first, later] = [textOf(output, format), textOf(format.encode(items, state).output, format)];
      let shared = 0;
      while (shared < later.length && first.at(-1 - shared) === later.at(-1 - shared)) shared++;
      const opening = bytes(first.slice(0, first.length - shared));
      const found = { opening: extend(NO_CONTENT, opening), joint: later.slice(0, later.length - shared) };
      return { output: [opening, bytes(first.slice(first.length - shared))], state: { inner: state, seams: found } };
    },
    end: () => "",
    report({ inner, seams }, scope) {
      format.report?.(inner, scope);
      onSeal(seams && { ...seams, closing: textOf(format.end(inner), format) });
    },
  };
}

/** A text format gives bytes only where its encoding is UTF-8. Any other has a character for each byte here. */
function textOf(output: Output, { isBinary }: Pick<OutputFormat<never, unknown>, "isBinary">): string {
  const pieces = [output].flat();
  return pieces
    .map((piece) => (typeof piece === "string" ? piece : Buffer.from(piece).toString(isBinary ? "latin1" : "utf8")))
    .join("");
}
