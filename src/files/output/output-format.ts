import type { StepScope } from "../../domain/scope.ts";
import { JobDefinitionError, ValidationError } from "../../errors/errors.ts";
import { absentColumns, refuseMisspeltColumns } from "../../item/misspelt-columns.ts";
import type { Awaitable } from "../../runtime/awaitable.ts";
import { show } from "../../values/bad-value.ts";
import type { KeyOf } from "../../values/key-types.ts";
import { inDeclaredOrder, type Fields } from "../fields/field.ts";
import { listTitles } from "../fields/bindings.ts";

/** Text, which is written in the writer's `encoding`, or bytes, which are written as they are, or several of these. */
export type Output = string | Uint8Array | readonly (string | Uint8Array)[];

export function partsOf(output: Output): readonly (string | Uint8Array)[] {
  return typeof output === "string" || ArrayBuffer.isView(output) ? [output] : output;
}

/**
 * Turns items into the bytes of a file. `State` is whatever it must remember, such as whether a comma is due. It is
 * stored with each commit and taken back on a rollback, so it is plain data, and is replaced, never changed.
 */
export interface OutputFormat<Item, State> {
  /** The options that must be the same throughout a file, as JSON keeps them. A restart with others is refused. */
  readonly layout?: unknown;
  /** Set if the bytes that it gives are not UTF-8. */
  readonly isBinary?: boolean;
  /** The state of an empty file. When output rolls over, `previous` is the last state of the file before. */
  start(previous: State | undefined): State;
  /** The output for one or more items, after the file's opening if they are its first. */
  encode(items: readonly Item[], state: State): { readonly output: Output; readonly state: State };
  /** The file's closing, after its opening if it has no items. */
  end(state: State): Output;
  /**
   * For a format that cannot be cut and resumed. What `encode` and `end` gave is then only a spool, and this makes the
   * real file from it when the step is sealed. `spool` is those bytes, and can be read once.
   */
  convert?(spool: AsyncIterable<Buffer>, state: State, scope: StepScope): AsyncIterable<Output>;
  /** Called in the commit that seals the step, with the state of the last file. */
  report?(state: State, scope: StepScope): void;
}

/** Makes a format when its step starts, which is the time to load a library. */
export type OpenOutputFormat<Item, State> = (scope: StepScope) => Awaitable<OutputFormat<Item, State>>;

export function layoutChanged(path: string): JobDefinitionError {
  return new JobDefinitionError(
    `Part of ${path} is already committed in another layout: the writer's columns, widths, separator or encoding have ` +
      "changed. Change them back, or run the job anew with a different identifying parameter.",
  );
}

/** The keys to write, in order, or an object from each key to its title. */
export type Columns<Item> = readonly KeyOf<Item>[] | Readonly<Partial<Record<KeyOf<Item>, string>>>;

/** The title of each key, in order, if a writer is given its columns either way. */
export function titlesOf(options: {
  readonly fields?: Fields | undefined;
  readonly columns?: Columns<Record<string, unknown>> | undefined;
}): ReadonlyMap<string, string | undefined> | undefined {
  const { fields, columns } = options;
  if (fields) return new Map(inDeclaredOrder(fields).map(([key, field]) => [key, field.options.column]));
  if (Array.isArray(columns)) return new Map(columns.map((key) => [key, key]));
  return columns && new Map(inDeclaredOrder(columns as Record<string, string>));
}

/** The columns of a writer that was given none. `option` is the one that names them. */
export function keysOf(first: object, option = "columns"): readonly string[] {
  const keys = Object.keys(first);
  if (keys.length > 0) return keys;
  throw new ValidationError(`The item has no keys to take the columns from. Give \`${option}\`.`);
}

/** Refuses an item that would lose a value, because there is no column for it. */
export function checkItemKeys(
  row: Readonly<Record<string, unknown>>,
  keys: readonly string[],
  option = "columns",
): void {
  let at = 0;
  for (const key in row) {
    // Searching on from the last key found keeps this linear for keys that are in order.
    at = keys.indexOf(key, at) + 1 || keys.indexOf(key) + 1;
    if (at > 0 || row[key] === undefined) continue;
    throw new ValidationError(
      `The item has the key ${show(key)}, but the columns, taken from the first item, are ${listTitles(keys)}. ` +
        `List all the keys to write in \`${option}\`.`,
    );
  }
}

/** Refuses a name among `columns` that the first items show to be misspelt, and reports one that no item ever has. */
export function withColumnCheck<Item, State>(
  format: OutputFormat<Item, State>,
  path: string,
  columns: readonly string[],
): OutputFormat<Item, State> {
  let absent: readonly string[] | undefined;
  return {
    ...format,
    encode(items, state) {
      const encoded = format.encode(items, state);
      // The format has refused any item that is no object.
      const rows = items as readonly object[];
      if (!absent) refuseMisspeltColumns(rows, columns, path);
      absent = absentColumns(rows, absent ?? columns);
      return encoded;
    },
    report(state, scope) {
      format.report?.(state, scope);
      if (!absent?.length) return;
      scope.log.warn(`${path}: no item had the key ${listTitles(absent)} of \`columns\`, so that column is empty.`);
    },
  };
}
