import type { Fields, Spelling } from "../fields/field.ts";
import type { FileReaderOptions } from "../input/file-reader.ts";
import type { FileWriterOptions } from "../output/file-writer.ts";
import type { ControlRecord } from "../records/record-layout.ts";

/** A group is an object, a table is an array, and a number is a number, a bigint or an exact string. */
export interface CopybookItem {
  [name: string]: CopybookValue;
}

export type CopybookValue = string | number | bigint | boolean | null | CopybookItem | CopybookValue[];

/**
 * Which of the items that share their bytes a record has: always the one of this name, the one that the value of the
 * field `by` has in `when`, or the one that a function names. That is given the record's fields and level 88s by name.
 */
export type CopybookChoice =
  | string
  | { readonly by: string; readonly when: Readonly<Record<string, string>>; readonly otherwise?: string | undefined }
  | ((record: Readonly<CopybookItem>) => string | undefined);

/** A header or trailer record. `record` names its level 01, or its group among those that redefine each other. */
export interface CopybookControl<Item> extends Omit<ControlRecord<Item>, "fields"> {
  readonly record: string;
}

export const RECORD_FORMATS = ["fixed", "variable", "blocked", "lines", "unframed"] as const;

export const FILLS = ["spaces", "low-values", "high-values"] as const;

/** What describes a file of COBOL records, to its reader and its writer alike. */
export interface CopybookOptions<Item = never> extends Pick<Spelling, "nulls" | "centuryStart"> {
  /** The copybook's text. */
  readonly copybook: string;
  /** A code page such as `"ibm037"`, or an encoding such as `"ascii"`. */
  readonly encoding: string;
  /** How records are told apart. The default is `"fixed"`, which is a mainframe's F and FB. */
  readonly recordFormat?: (typeof RECORD_FORMATS)[number] | undefined;
  /** The length of a record, where the copybook leaves the end of it out. */
  readonly recordLength?: number | undefined;
  /** How the record descriptor words differ from IBM's, which are big-endian and count their own four bytes. */
  readonly rdw?: { readonly littleEndian?: boolean; readonly countsItself?: boolean } | undefined;
  /** By the name of an item that is redefined, or of one of several records. Without a choice, an item has every view. */
  readonly redefines?: Readonly<Record<string, CopybookChoice>> | undefined;
  /** Whether what follows a table with DEPENDING ON moves up to its last entry, or the table keeps its full size. */
  readonly occurs?: "shift" | "full" | undefined;
  /** Other types for some elementary items, by name, such as a date, a Decimal or a sensitive value. */
  readonly fields?: Fields | undefined;
  /** What a field is full of when it has no value. It is then null. */
  readonly nullIf?: readonly (typeof FILLS)[number][] | undefined;
  /** Whether items have each level 88 as a boolean. */
  readonly conditions?: boolean | undefined;
  /** The form of COMP-1 and COMP-2: IBM's hexadecimal one, or IEEE 754. */
  readonly floats?: "ibm" | "ieee" | undefined;
  /** Whether COMP-5 and IEEE floats have their least byte first, as on a PC. COMP never has. */
  readonly littleEndian?: boolean | undefined;
  /** How a sign is written in a digit, outside EBCDIC: −121 is `12J` by default, and `12q` with `"ascii"`. */
  readonly overpunch?: "ibm" | "ascii" | undefined;
  /** The file's first record. It is never an item. */
  readonly headerRecord?: CopybookControl<Item> | undefined;
  /** The file's last record. It is never an item. */
  readonly trailer?: CopybookControl<Item> | undefined;
}

export interface CopybookReaderOptions<Item = never> extends CopybookOptions<Item>, FileReaderOptions {}

export interface CopybookWriterOptions<Item = never> extends CopybookOptions<Item>, FileWriterOptions {
  /** The most bytes in a block of a `"blocked"` file. The default is 27,998. */
  readonly blockSize?: number | undefined;
  /** For `"lines"`. The default is a line feed. */
  readonly lineEnd?: "\n" | "\r\n" | undefined;
}
