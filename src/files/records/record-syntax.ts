import type { Item } from "../fields/item-builder.ts";
import type { Fields } from "../fields/field.ts";
import type { LineParser } from "../lines/line-format.ts";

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
