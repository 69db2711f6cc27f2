import { JobDefinitionError } from "../../errors/errors.ts";
import { BadValue, badValue } from "../../values/bad-value.ts";
import type { Fields } from "../fields/field.ts";
import { listTitles } from "../fields/header-matching.ts";
import type { Item } from "../fields/item-builder.ts";
import { type LineParser, NEEDS_MORE, NO_RECORD } from "../lines/line-format.ts";
import type { TextInput } from "../lines/text-input.ts";
import { withPrefix, type RecordTypes } from "./record-layout.ts";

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
