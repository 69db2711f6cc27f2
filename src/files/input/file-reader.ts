import type { StandardSchemaV1 } from "@standard-schema/spec";
import type { StepScope } from "../../domain/scope.ts";
import { ValidationError } from "../../errors/errors.ts";
import { decodedSize, Unreadable, type Batch, type ItemReader, type OpenReader } from "../../item/item-reader.ts";
import { after, closeAfter, closeOnError, isPromiseLike, type Awaitable } from "../../runtime/awaitable.ts";
import { checkCount, describeIssues } from "../../values/option-checks.ts";
import { consumedInputChanged, unreadableFile } from "./input-errors.ts";
import { InputFile, type BytePosition } from "./input-file.ts";
import { manyFilesReader } from "./many-files-reader.ts";

/** One file, a glob such as `in/*.csv`, or a list of files. */
export type InputPath = string | readonly string[];

/** What every file reader takes. */
export interface FileReaderOptions {
  /** Checks each record, and may transform it. The items are its output. */
  readonly schema?: StandardSchemaV1 | undefined;
  /** Whether a glob that matches nothing is an empty input. By default it fails the step. */
  readonly allowNoFiles?: boolean | undefined;
  /** How many bytes are read from the disk at a time. */
  readonly bufferSize?: number | undefined;
}

/** Turns the bytes of one file into records. `State` is what it needs, besides the byte position, to go on. */
export interface InputFormat<Item, State> {
  readonly kind: string;
  /** For a format that reads `file.handle` at random: the whole file counts as consumed, and cannot be gzip. */
  readonly randomAccess?: boolean;
  /** For a format that verifies the records it has given, so that the bytes of the file may change. */
  readonly verifiesRecords?: boolean;
  /** `file` stands, verified, just after the bytes that were consumed when `state` was taken. */
  open(file: InputFile, state: State | undefined, scope: StepScope): Awaitable<OpenFormat<Item, State>>;
}

export interface OpenFormat<Item, State> {
  /**
   * As {@link OpenReader.read}. By the time it returns, it has consumed the bytes of those records and no others. So
   * only a format that reads at random has to give the batch's `bytes`.
   */
  read(limit: number): Awaitable<Batch<Item> | null>;
  /** A snapshot that later reads leave alone. */
  state(): State;
  /** By default, the share of the file that is consumed. */
  progress?(): number | undefined;
  close?(): Awaitable<void>;
}

export interface FilePosition<State = unknown> extends BytePosition {
  readonly state: State;
}

/** What a file reader was made from. */
interface FileSource {
  readonly path: InputPath;
  readonly options: FileReaderOptions;
  readonly format: InputFormat<unknown, unknown>;
}

const sources = new WeakMap<object, FileSource>();

/** Undefined for any reader that {@link fileReader} did not make. */
export function sourceOf(reader: ItemReader<unknown>): FileSource | undefined {
  return sources.get(reader);
}

/** A reader of any format, with verified restarts, gzip, globs and `schema`. With a schema, `Item` is its output. */
export function fileReader<Item, State>(
  path: InputPath,
  options: FileReaderOptions,
  format: InputFormat<Item, State>,
): ItemReader<Item> {
  checkCount(options.bufferSize, "bufferSize");
  const reader = manyFilesReader(path, options, format.kind, (one) => oneFileReader(one, options, format));
  sources.set(reader, { path, options, format });
  return reader;
}

function oneFileReader<Item, State>(
  path: string,
  options: FileReaderOptions,
  format: InputFormat<Item, State>,
): ItemReader<Item, FilePosition<State>> {
  return {
    open: async (position, scope) =>
      closeOnError(await InputFile.open(path, options.bufferSize), async (file) => {
        if (format.randomAccess && file.isGzip) throw unreadableFile(path, `inflate it first: it is gzip.`);
        if (file.size === 0 && !position) scope.log.warn(`${path} is empty: it has no bytes at all.`);
        await file.consumeTo(format.randomAccess ? Infinity : (position?.offset ?? 0), scope.signal);
        if (position && !format.verifiesRecords && file.position().hash !== position.hash) {
          throw consumedInputChanged(`${path} has changed within its first ${position.offset} bytes.`);
        }
        return openReader(file, await format.open(file, position?.state, scope), options, async () => {
          await file.consumeTo(Infinity);
          await file.checkSize();
        });
      }),
  };
}

/** `finish` is called after the last record, and may refuse the file. */
export function openReader<Item, State>(
  file: InputFile,
  format: OpenFormat<Item, State>,
  { schema }: FileReaderOptions,
  finish: () => Awaitable<void>,
): OpenReader<Item, FilePosition<State>> {
  const here = (): FilePosition<State> => ({ ...file.position(), state: format.state() });
  // Kept from one batch to the next, because a read that is under way or has failed may have consumed more.
  let position = here();
  const end = async (): Promise<null> => {
    await finish();
    position = here();
    return null;
  };
  const handOver = (batch: Batch<Item> | null): Awaitable<Batch<Item> | null> => {
    if (!batch) return end();
    const { records, origin, bytes = file.offset - position.offset } = batch;
    const sized = { records, origin, bytes: decodedSize(records, bytes) };
    position = here();
    return schema ? validateBatch(sized, schema) : sized;
  };
  return {
    read: (limit) => after(format.read(limit), handOver),
    position: () => position,
    progress: () => format.progress?.() ?? file.progress(),
    close: () => closeAfter(file, () => format.close?.()),
  };
}

/** The batch with each item replaced by the schema's output, or by an {@link Unreadable} if the schema refuses it. */
function validateBatch<Item>(batch: Batch<Item>, schema: StandardSchemaV1): Awaitable<Batch<Item>> {
  const { origin, bytes } = batch;
  const results = batch.records.map((record, index) => {
    if (record instanceof Unreadable) return record;
    return after(schema["~standard"].validate(record), (result) =>
      // Each reader's signature makes its item type the schema's output.
      result.issues
        ? new Unreadable(new ValidationError(describeIssues(result.issues), { origin: origin?.(index) }))
        : (result.value as Item),
    );
  });
  const records = results.some(isPromiseLike)
    ? Promise.all(results.map((result) => Promise.resolve(result)))
    : (results as (Item | Unreadable)[]);
  return after<(Item | Unreadable)[], Batch<Item>>(records, (settled) => ({ records: settled, bytes, origin }));
}
