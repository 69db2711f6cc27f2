import type { StandardSchemaV1 } from "@standard-schema/spec";
import { JobDefinitionError } from "../../errors/errors.ts";
import { badValue, BadValue } from "../../values/bad-value.ts";
import { field, type Field, type Fields, type ItemOf } from "../fields/field.ts";
import { listTitles, type Item } from "../fields/bindings.ts";
import { NEEDS_MORE, NO_RECORD, type LineParser } from "../lines/line-format.ts";
import type { TextInput } from "../lines/text-input.ts";
import type { Counted, Total } from "./totals.ts";

/** A kind of record that is known by how it starts. */
export interface RecordLayout {
  /** In CSV, the row's first value. Elsewhere, the line's first characters. */
  readonly prefix: string;
  /** What follows the prefix. */
  readonly fields: Fields;
}

/** The kinds of record in one file, by the name that each has as an item's `type`. */
export type RecordTypes = Readonly<Record<string, RecordLayout>>;

/** The union of the items that `types` describe, told apart by `type`. */
export type RecordOf<Types extends RecordTypes> = {
  [Name in keyof Types & string]: { type: Name } & ItemOf<Types[Name]["fields"]>;
}[keyof Types & string];

/** A header or trailer record. A writer writes it and a reader checks it, from the same description. */
export interface ControlRecord<Item> extends RecordLayout {
  /** The fields that hold control totals over the file's other records. */
  readonly totals?: Readonly<Record<string, Total<Item>>> | undefined;
  /** The fields that hold a value known beforehand, such as the business date. */
  readonly values?: Readonly<Record<string, unknown>> | undefined;
}

export interface ControlOptions<Item> {
  /** The file's first record, above any row of titles. It is never an item. */
  readonly headerRecord?: ControlRecord<Item> | undefined;
  /** The file's last record. It is never an item. */
  readonly trailer?: ControlRecord<Item> | undefined;
}

/** The key under which a control record's prefix is read, and which no field can have. */
export const PREFIX = "";

/** The layout's fields after one for its prefix, which is read as `value` and written as the prefix. */
export function withPrefix({ prefix, fields }: RecordLayout, key = PREFIX, value = prefix): Fields {
  if (prefix === "") throw new JobDefinitionError("A record's `prefix` cannot be empty.");
  if (Object.hasOwn(fields, key))
    throw new JobDefinitionError(`"${key}" names the kind of record, so no field can have that name.`);
  const marker: Field<string> = {
    ...field.text({ width: Array.from(prefix).length }),
    parser: () => () => value,
    printer: () => () => prefix,
  };
  return { [key]: marker, ...fields };
}

export function checkControlRecords({ headerRecord, trailer }: ControlOptions<never>): void {
  for (const [option, record] of Object.entries({ headerRecord, trailer })) {
    const unknown = Object.keys({ ...record?.totals, ...record?.values }).find((name) => !record?.fields[name]);
    if (unknown !== undefined)
      throw new JobDefinitionError(`\`${option}\` has a total or value "${unknown}", and no such field.`);
  }
}

/** Why a file with these control records cannot be read in parts, followed by `advice`, or false if it can. */
export function whyIndivisible(
  {
    headerRecord,
    trailer,
  }: { headerRecord?: { totals?: object | undefined } | undefined; trailer?: object | undefined },
  advice: string,
): string | false {
  const control = trailer ? "`trailer`" : headerRecord?.totals && "`headerRecord` with `totals`";
  return control ? `its ${control} is checked against the whole file, which no part sees. ${advice}` : false;
}

/** Refuses options that give both `fields` and `types`, or neither where one is needed. */
export function checkFieldsOrTypes(
  what: string,
  { fields, types }: { fields?: unknown; types?: unknown },
  needsOne: boolean,
): void {
  if (fields && types) throw new JobDefinitionError(`${what} takes \`fields\` or \`types\`, not both.`);
  if (needsOne && !fields && !types) throw new JobDefinitionError(`${what} needs \`fields\` or \`types\`.`);
}

/** The options from which the type of a reader's items follows. */
export interface Shape<
  F = Fields | undefined,
  Types = RecordTypes | undefined,
  Group = string | undefined,
  Schema = StandardSchemaV1 | undefined,
> {
  /** The values of a record, with their types. */
  readonly fields?: F;
  /** In place of `fields`, for a file with several kinds of record. The longest prefix that fits decides. */
  readonly types?: Types;
  /** Makes each item an array: a record of this type, and the records up to the next of this type. */
  readonly groupFrom?: Group;
  /** Checks each item, and may transform it. The reader's items are its output. */
  readonly schema?: Schema;
}

/** One record, as control totals see it. */
export type ReadRecord<F, Types> = Counted<OneRecord<F, Types>>;

type OneRecord<F, Types> = F extends Fields
  ? ItemOf<F>
  : Types extends RecordTypes
    ? RecordOf<Types>
    : Record<string, string>;

/** What a reader hands over. */
export type ReadItem<F, Types, Group, Schema> = Schema extends StandardSchemaV1
  ? StandardSchemaV1.InferOutput<Schema>
  : Group extends string
    ? RecordGroup<OneRecord<F, Types>, Group>
    : OneRecord<F, Types>;

/** A record of the type `Head`, and those of other types that follow it. */
type RecordGroup<Item, Head> = string extends Head
  ? [Item, ...Item[]]
  : [Extract<Item, { type: Head }>, ...Exclude<Item, { type: Head }>[]];

/** Parses the record that the input stands at, as {@link LineParser.next} does. */
export type NextRecord<Record = Item> = LineParser<Record, unknown>["next"];

/** What a format knows about the records of one open file, for the code that all formats share. */
export interface RecordSyntax {
  /** Whether a line holds nothing. */
  isBlank(line: string): boolean;
  /** Whether the line starts a record with this prefix. */
  startsWith(line: string, prefix: string): boolean;
  /** As {@link LineParser.singleLinesEnd}, whatever the types of the records. */
  singleLinesEnd(stop: number): number;
  /** A parser of records whose first field is their prefix. */
  parser(fields: Fields): NextRecord;
}

export interface TypeOptions {
  readonly types?: RecordTypes | undefined;
  readonly groupFrom?: string | undefined;
}

export function checkTypes({ types = {}, groupFrom }: TypeOptions): void {
  const prefixes = Object.values(types).map(({ prefix }) => prefix);
  if (new Set(prefixes).size < prefixes.length)
    throw new JobDefinitionError("Each of `types` needs a prefix of its own.");
  if (groupFrom !== undefined && !Object.hasOwn(types, groupFrom)) {
    throw new JobDefinitionError(`\`groupFrom\` must name one of \`types\`, and "${groupFrom}" does not.`);
  }
}

/** Tells a parser which lines are not records. */
export interface LineClassifier {
  /** Whether it is blank, or is to be ignored. */
  isFiller(line: string): boolean;
  isTrailer(line: string): boolean;
}

/** Parses records of several types, one at a time or in groups. */
export function typedRecords(
  input: TextInput,
  syntax: RecordSyntax,
  { types = {}, groupFrom }: TypeOptions,
  classifier: LineClassifier,
): NextRecord<Item | Item[]> {
  const known = Object.entries(types)
    .map(([name, layout]) => ({ name, prefix: layout.prefix, next: syntax.parser(withPrefix(layout, "type", name)) }))
    .sort((a, b) => b.prefix.length - a.prefix.length);
  const typeOf = (line: string): (typeof known)[number] | undefined =>
    known.find(({ prefix }) => syntax.startsWith(line, prefix));
  const next: NextRecord = () => {
    const line = input.peekLine();
    const type = typeOf(line);
    if (type) return type.next();
    input.takeLine();
    if (syntax.isBlank(line)) return NO_RECORD;
    throw badValue(line, `starts with none of the prefixes ${listTitles(known.map(({ prefix }) => prefix))}`);
  };
  if (groupFrom === undefined) return next;
  return groups(input, next, groupFrom, (line) => typeOf(line)?.name === groupFrom, classifier);
}

/** A bad record makes its whole group unreadable, so that no item is handed over with a part missing. */
function groups(
  input: TextInput,
  next: NextRecord,
  first: string,
  startsGroup: (line: string) => boolean,
  classifier: LineClassifier,
): NextRecord<Item[]> {
  return () => {
    const { at, line } = input;
    const records: Item[] = [];
    let fault: BadValue | undefined;
    const again = (): typeof NEEDS_MORE => {
      input.rewind(at, line);
      return NEEDS_MORE;
    };
    while (input.at < input.text.length) {
      const text = input.peekLine();
      if (classifier.isFiller(text)) {
        input.takeLine();
        if (records.length === 0 && !fault) return NO_RECORD;
        continue;
      }
      if (input.at > at && (startsGroup(text) || classifier.isTrailer(text))) break;
      if (input.at === at && !startsGroup(text)) fault = new BadValue(`No "${first}" record stands before this one.`);
      const start = input.line;
      try {
        const record = next();
        if (record === NEEDS_MORE) return again();
        if (record !== NO_RECORD) records.push(record);
      } catch (error) {
        if (!(error instanceof BadValue)) throw error;
        fault ??= new BadValue(`Line ${start}: ${error.message}`);
      }
    }
    if (input.at === input.text.length && !input.ended) return again();
    input.checkRecordSize(input.at, at, line);
    if (fault) throw fault;
    return records;
  };
}
