import type { StepScope, WriteScope } from "../domain/scope.ts";
import { JobDefinitionError, type Origin, type SourceSpelling } from "../errors/errors.ts";
import type { Awaitable } from "../runtime/awaitable.ts";
import type { ByteList } from "../values/byte-list.ts";

// How records reach a writer as they stood in their file. A reader says what form its file has, the origins of its
// batches copy the records, and a step without a processor passes both on to its writer.

/** What it takes to make a file of a reader's records. */
export interface RecordForm {
  readonly header: string | undefined;
  readonly separator?: string | undefined;
  /** The decimal marks and date orders that the file's own values have shown. */
  readonly columns?: SourceSpelling["columns"];
  readonly encoding: string | undefined;
  readonly bom: boolean;
  readonly lineEnd: string;
  /** For CSV: the options that it takes to add cells to its rows. */
  readonly dialect?: { readonly quote?: string | false; readonly escape?: string; readonly nullAs?: string };
  /** Set to copy only rows that are known to have as many cells as their header. */
  readonly isEven?: true;
}

/** The form of a reader's first record and the kind of its file, or undefined if there are no records. */
export type FindForm = (scope: StepScope) => Promise<(RecordForm & { readonly kind: string }) | undefined>;

const FIND_FORM = Symbol("find form");

/** Marks a reader whose records make a file when they follow each other. */
export function withForm<Reader extends object>(reader: Reader, find: FindForm): Reader {
  return Object.assign(reader, { [FIND_FORM]: find });
}

/** Refuses a reader that has no such mark. */
export async function formOf(reader: object, scope: StepScope): ReturnType<FindForm> {
  if (FIND_FORM in reader) return (reader[FIND_FORM] as FindForm)(scope);
  throw new JobDefinitionError(
    "verbatim() needs a reader of CSV, fixed width, regex lines or JSON Lines, a merge or sequence of such readers, " +
      "or a match with `append`. For any other, use a writer of items.",
  );
}

/** The form of the first reader that has records. Each record is held to that form as it is copied. */
export async function commonForm(readers: readonly object[], scope: StepScope): ReturnType<FindForm> {
  let first: Awaited<ReturnType<FindForm>>;
  for (const reader of readers) {
    const form = await formOf(reader, scope);
    if (!form) continue;
    first ??= form;
    if (form.kind !== first.kind) throw cannotMix(`${first.kind} with ${form.kind}`);
    if (dialectOf(form) !== dialectOf(first)) throw cannotMix("files that differ in `quote`, `escape` or `nullAs`");
  }
  return first;
}

function dialectOf({ dialect: { quote = '"', escape, nullAs } = {} }: RecordForm): string {
  return JSON.stringify([quote, escape, nullAs]);
}

function cannotMix(what: string): JobDefinitionError {
  return new JobDefinitionError(`verbatim() cannot mix ${what}. Use a writer of items.`);
}

/**
 * Adds a record's text to `out` as UTF-8, without its line end. It returns false if the record is not of `form`.
 * Without a form, the text is its origin's `raw`, if it has one.
 */
export type CopyRecord = (index: number, form: RecordForm | undefined, out: ByteList) => boolean;

/** A batch's `origin`. With `copy`, a record's text can be had without making its origin or any string. */
export interface Origins {
  (this: void, index: number): Origin | undefined;
  readonly copy?: CopyRecord | undefined;
}

/** As {@link CopyRecord}, for any origins. */
export function copyRecord(
  origins: Origins | undefined,
  index: number,
  form: RecordForm | undefined,
  out: ByteList,
): boolean {
  if (origins?.copy) return origins.copy(index, form, out);
  const origin = form?.isEven ? undefined : origins?.(index);
  if (origin?.raw === undefined || (form && !isOfForm(origin, form))) return false;
  out.pushText(origin.raw);
  return true;
}

export function isOfForm({ header, spelling }: Pick<Origin, "header" | "spelling">, form: RecordForm): boolean {
  if (header !== form.header || (form.separator !== undefined && spelling?.separator !== form.separator)) return false;
  return Object.entries(form.columns ?? {}).every(([column, { decimalMark, dateOrder }]) => {
    const own = spelling?.columns?.[Number(column)];
    return agree(decimalMark, own?.decimalMark) && agree(dateOrder, own?.dateOrder);
  });
}

function agree(one: string | undefined, other: string | undefined): boolean {
  return one === undefined || other === undefined || one === other;
}

/** The records at `indexes`, as a batch of their own. */
function selected(origins: Origins, indexes: readonly number[]): Origins {
  const copy: CopyRecord = (at, form, out) => copyRecord(origins, indexes[at] ?? -1, form, out);
  return Object.assign((at: number) => origins(indexes[at] ?? -1), { copy });
}

const READER_FORM = Symbol("reader's form");

/** The scope in which a step opens its writer, if that is given the items of `reader` unchanged. */
export function withReader(scope: StepScope, reader: object): StepScope {
  let form: ReturnType<FindForm> | undefined;
  return Object.assign({ [READER_FORM]: () => (form ??= formOf(reader, scope)) }, scope);
}

/** For a writer that copies records, as it opens. */
export function readerFormOf(scope: StepScope): Awaitable<RecordForm | undefined> {
  if (READER_FORM in scope) return (scope[READER_FORM] as () => ReturnType<FindForm>)();
  throw new JobDefinitionError(
    "verbatim() copies records as they were read, so its step can have no processor. Use a writer of items.",
  );
}

/** The items of one call of a writer, and the records that they were read from. */
interface CallRecords {
  readonly items: readonly unknown[];
  /** Asked only by a writer that copies records. */
  readonly origins: () => Origins;
}

const RECORDS = Symbol("records");

/** The scope for a call of a writer that is given the reader's items unchanged. */
export function withRecords(scope: WriteScope, items: readonly unknown[], origins: () => Origins): WriteScope {
  return Object.assign({}, scope, { [RECORDS]: { items, origins } satisfies CallRecords });
}

/**
 * For a writer that divides its `items` among others: a function that gives the scope for the `share` of them that stood at
 * `indexes`. It spares {@link recordsOf} a search for each share.
 */
export function sharing(
  items: readonly unknown[],
  scope: WriteScope,
): (share: readonly unknown[], indexes: readonly number[]) => WriteScope {
  if (!(RECORDS in scope)) return () => scope;
  // The items may themselves be only some of the step's.
  let all: Origins | undefined;
  return (share, indexes) => withRecords(scope, share, () => selected((all ??= recordsOf(items, scope)), indexes));
}

/** The records that a writer's `items` were read from. They may be any of the items that the step has given out. */
export function recordsOf(items: readonly unknown[], scope: WriteScope): Origins {
  const given = RECORDS in scope ? (scope[RECORDS] as CallRecords) : undefined;
  if (!given) throw notAsRead();
  if (items.length === given.items.length && items.every((item, at) => item === given.items[at]))
    return given.origins();
  const indexes = new Map<unknown, number | undefined>();
  for (const [at, item] of given.items.entries()) indexes.set(item, indexes.has(item) ? undefined : at);
  const indexOf = (item: unknown): number => {
    const index = indexes.get(item);
    if (index === undefined) throw notAsRead();
    return index;
  };
  return selected(given.origins(), items.map(indexOf));
}

function notAsRead(): JobDefinitionError {
  return new JobDefinitionError(
    "verbatim() cannot tell which record an item was read from. Each must be an object of its own, as the reader gave it.",
  );
}
