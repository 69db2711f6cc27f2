import type { StandardSchemaV1 } from "@standard-schema/spec";
import type { StepScope } from "../../domain/scope.ts";
import { ValidationError } from "../../errors/errors.ts";
import {
  decodedSize,
  Unreadable,
  type Batch,
  type ItemReader,
  type OpenReader,
  type RejectedRecord,
} from "../../item/item-reader.ts";
import { withForm } from "../../item/raw-records.ts";
import { after, closeAfter, closeOnError, isPromiseLike, type Awaitable } from "../../runtime/awaitable.ts";
import { checkCount, describeIssues } from "../../values/option-checks.ts";
import { maskingSensitive, type SensitiveSpans } from "../fields/sensitive.ts";
import { firstForm, LINE_KINDS } from "../lines/record-form.ts";
import { unpacking, type UnpackingOptions } from "../packaging/input-packaging.ts";
import { finishBound, openBound } from "./bound-file.ts";
import type { BytePosition, InputFile } from "./input-file.ts";
import { checkInputPath, type InputPath } from "./input-list.ts";
import { manyFilesReader } from "./many-files-reader.ts";
import { openFormat } from "./open-format.ts";

export type { InputPath };

/** What every file reader takes. */
export interface FileReaderOptions extends UnpackingOptions {
  /** Checks each record, and may transform it. The items are its output. */
  readonly schema?: StandardSchemaV1 | undefined;
  /** Whether a file that is absent, or a glob that matches nothing, is an empty input. By default it fails the step. */
  readonly allowNoFiles?: boolean | undefined;
  /** How many bytes are read at a time. */
  readonly bufferSize?: number | undefined;
}

/** Turns the bytes of one file into records. `State` is what it needs, besides the byte position, to go on. */
export interface InputFormat<Item, State> {
  readonly kind: string;
  /** For a format that reads `file.bytes` at random: the whole file counts as consumed, and cannot be gzip. */
  readonly randomAccess?: boolean;
  /** For a format that verifies the records it has given, so that the bytes of the file may change. */
  readonly verifiesRecords?: boolean;
  /** For a format that reads the files inside a zip or a PGP message. It is given the stored file from its start, and verifies its own state. */
  readonly unpacks?: boolean;
  /** Without this, a record that has a sensitive field is masked whole. */
  readonly sensitiveSpans?: SensitiveSpans | undefined;
  /** How a rejected record is read by itself, if not by this format from its text below its header. */
  readonly alone?: (record: RejectedRecord) => Awaitable<RecordAlone<Item>>;
  /** `file` stands, verified, just after the bytes that were consumed when `state` was taken. */
  open(file: InputFile, state: State | undefined, scope: StepScope): Awaitable<OpenFormat<Item, State>>;
}

/** A file that holds just one rejected record. By default it has the record's header and text, and is read from its start. */
export interface RecordAlone<Item> {
  readonly format: Pick<InputFormat<Item, unknown>, "open">;
  readonly content?: string | Buffer;
  readonly state?: unknown;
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
  /** For a format that unpacks: lends the file that its last records came from, opened anew. */
  withContent?<T>(work: (file: InputFile) => Promise<T>): Promise<T>;
  close?(): Awaitable<void>;
}

export interface FilePosition<State = unknown> extends BytePosition {
  readonly state: State;
}

/** What a file reader was made from. */
export interface FileSource {
  readonly path: InputPath;
  readonly options: FileReaderOptions;
  readonly format: InputFormat<unknown, unknown>;
}

const sources = new WeakMap<object, FileSource>();

/** Undefined for any reader that {@link fileReader} did not make. */
export function sourceOf(reader: ItemReader<unknown>): FileSource | undefined {
  return sources.get(reader);
}

/** A reader of any format, with verified restarts, gzip, zip, PGP, globs and `schema`. With a schema, `Item` is its output. */
export function fileReader<Item, State>(
  path: InputPath,
  options: FileReaderOptions,
  plain: InputFormat<Item, State>,
): ItemReader<Item> {
  checkInputPath(path);
  checkCount(options.bufferSize, "bufferSize");
  const format = unpacking(maskingSensitive(plain, options), options);
  const reader = manyFilesReader(path, options, format.kind, (one) => oneFileReader(one, options, format));
  reader.reread = async (record, scope) =>
    (await import("./reread.ts")).rereadRecord({ path, options, format: plain }, record, scope) as Promise<Batch<Item>>;
  const source = { path, options, format };
  sources.set(reader, source);
  return LINE_KINDS.includes(format.kind) ? withForm(reader, (scope) => firstForm(source, scope)) : reader;
}

function oneFileReader<Item, State>(
  path: string,
  options: FileReaderOptions,
  format: InputFormat<Item, State>,
): ItemReader<Item, FilePosition<State>> {
  return {
    async open(position, scope) {
      const stored = format.unpacks ? {} : { resume: position, atRandom: format.randomAccess };
      const opening = { bufferSize: options.bufferSize, ...stored };
      return closeOnError(await openBound(path, scope, opening), async (file) =>
        openReader(file, await openFormat(file, format, position, scope), options, (hasRead) =>
          finishBound(file, scope, hasRead || position !== undefined),
        ),
      );
    },
  };
}

/** `finish` is called after the last record, with whether there was any, and may refuse the file. */
export function openReader<Item, State>(
  file: InputFile,
  format: OpenFormat<Item, State>,
  { schema }: FileReaderOptions,
  finish: (hasRead: boolean) => Awaitable<void>,
): OpenReader<Item, FilePosition<State>> {
  const here = (): FilePosition<State> => Object.assign(file.position(), { state: format.state() });
  // Kept from one batch to the next, because a read that is under way or has failed may have consumed more.
  let position = here();
  let hasRead = false;
  const end = async (): Promise<null> => {
    await finish(hasRead);
    position = here();
    return null;
  };
  const handOver = (batch: Batch<Item> | null): Awaitable<Batch<Item> | null> => {
    if (!batch) return end();
    hasRead = true;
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
export function validateBatch<Item>(batch: Batch<Item>, schema: StandardSchemaV1): Awaitable<Batch<Item>> {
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
