import { JobDefinitionError } from "../../errors/errors.ts";
import { badValue, BadValue, maskedFor } from "../../values/bad-value.ts";
import { decimal, type Decimal } from "../../values/decimal.ts";
import { checkChoice, checkCount, checkKeys } from "../../values/option-checks.ts";
import {
  checkCentury,
  dateFormatter,
  dateParser,
  timestampParser,
  type DateContext,
  type DateOptions,
  type DateSpelling,
} from "./dates.ts";
import { bigintParser, decimalParser, integerParser, type NumberContext, type NumberSpelling } from "./numbers.ts";
import { checkSigns, signedParser, signsAdvice, signWriter, type SignOptions } from "./signs.ts";
import { usualFormOf, withUsualForm } from "./usual-forms.ts";
import { valueText } from "./value-text.ts";

export type FieldType = "text" | "integer" | "bigint" | "decimal" | "date" | "timestamp" | "boolean";

/** How a whole file spells its values. A field's own options come first. */
export interface Spelling extends NumberSpelling, DateSpelling {
  /** Words that an optional field reads as null, such as `"NULL"` or `"N/A"`. */
  readonly nulls?: readonly string[] | undefined;
}

/** Where a field stands in its record. */
export interface Placement {
  /** The column's title, where that is not the field's name. */
  readonly column?: string | undefined;
  /** In a fixed-width record, how much room the field takes. */
  readonly width?: number | undefined;
  /** In a fixed-width record, its first column, counted from 1. By default it follows the field before it. */
  readonly start?: number | undefined;
  /** The side that the value keeps to. By default numbers keep right, and all else left. */
  readonly align?: "left" | "right" | undefined;
  /** The character that fills the rest of the width. The default is a space. */
  readonly pad?: string | undefined;
  /** The same as {@link Field.sensitive}. */
  readonly sensitive?: boolean | undefined;
}

export interface TextFieldOptions {
  /** Whether to drop the white space around the text. */
  readonly trim?: boolean | undefined;
}

export interface DecimalOptions {
  /** The number of decimals. Fewer are filled with zeros, and more are an error. */
  readonly scale?: number | undefined;
  /** Whether the file leaves the decimal mark out, so that `001250` is 12.50. It needs `scale`. */
  readonly implied?: boolean | undefined;
  /** What a reader gives: the exact text, which is the default, or a Decimal to compute with. */
  readonly as?: "string" | "Decimal" | undefined;
}

export interface BooleanOptions {
  /** The words for true and for false, in any case. By default: true, yes, t, y, 1 and false, no, f, n, 0. */
  readonly words?: readonly [yes: string, no: string] | undefined;
}

export type FieldOptions = Placement &
  Spelling &
  TextFieldOptions &
  DecimalOptions &
  SignOptions &
  DateOptions &
  BooleanOptions;

/** What a field is told about the file that it is in. */
export type FieldContext = Spelling & NumberContext & Pick<DateContext, "shownOrder"> & TextFieldOptions;

/** One typed value of a record. */
export interface Field<Value> {
  readonly type: FieldType;
  readonly options: FieldOptions;
  readonly isOptional: boolean;
  /** The same field, with an empty value read as null. */
  optional(): Field<Value | null>;
  /** The same field, masked wherever a record or an error is shown. Items, output and exported rejects keep the value. */
  sensitive(): Field<Value>;
  /** A function from a file's text to the value. It throws a ValidationError that shows the text and the reason. */
  parser(context?: FieldContext): (text: string) => Value;
  /** The reverse: a function from a value to a file's text, or to null for no value. It never rounds a number. */
  printer(context?: FieldContext): (value: unknown) => string | null;
}

/** A record's fields, by the names that they have in an item. */
export type Fields = Readonly<Record<string, Field<unknown>>>;

/** The item that `fields` describe. */
export type ItemOf<F extends Fields> = { -readonly [Name in keyof F]: F[Name] extends Field<infer V> ? V : never } & {};

type Parse<Value> = (text: string) => Value;
type ParserOf<Value> = (options: FieldOptions & FieldContext) => Parse<Value>;

/** The types of a record's values. One set serves CSV, fixed width and xlsx. */
export const field = {
  /** Text as it stands. An empty value is the empty string. */
  text: (options: Placement & TextFieldOptions = {}): Field<string> =>
    define("text", options, ({ trim }) =>
      trim ? (text) => text.trim() : withUsualForm({ type: "text" }, (text) => text),
    ),

  /** A whole number that JavaScript holds exactly. */
  integer: (options: Placement & NumberSpelling & SignOptions = {}): Field<number> =>
    define("integer", options, integerParser),

  /** A whole number of any size. */
  bigint: (options: Placement & NumberSpelling & SignOptions = {}): Field<bigint> =>
    define("bigint", options, bigintParser),

  /** An exact number as a string, such as `"-1234.50"`, or with `as: "Decimal"` as a Decimal. */
  decimal: decimalField,

  /** A day as an ISO string, such as `"2026-01-31"`. */
  date: (options: Placement & DateOptions = {}): Field<string> => define("date", options, dateParser),

  /** A date and time as an ISO string, with the fraction and the offset that the file gives. */
  timestamp: (options: Placement & DateOptions = {}): Field<string> => define("timestamp", options, timestampParser),

  /** True or false. */
  boolean: (options: Placement & BooleanOptions = {}): Field<boolean> => define("boolean", options, booleanParser),
};

type DecimalFieldOptions = Placement & NumberSpelling & SignOptions & DecimalOptions;

function decimalField(options: DecimalFieldOptions & { readonly as: "Decimal" }): Field<Decimal>;
function decimalField(options?: DecimalFieldOptions & { readonly as?: "string" | undefined }): Field<string>;
function decimalField(options: DecimalFieldOptions): Field<string | Decimal>;
function decimalField(options: DecimalFieldOptions = {}): Field<string | Decimal> {
  checkCount(options.scale ?? (options.implied ? NaN : undefined), "scale", 0);
  checkChoice(options.as, "as", ["string", "Decimal"]);
  return define("decimal", options, options.implied ? impliedParser : (all) => decimalParser(all.scale, all));
}

const PLACEMENT = ["column", "width", "start", "align", "pad", "sensitive"];

const OWN_OPTIONS: Readonly<Record<FieldType, readonly (keyof FieldOptions)[]>> = {
  text: ["trim"],
  integer: ["decimalMark", "currency", "signs"],
  bigint: ["decimalMark", "currency", "signs"],
  decimal: ["scale", "implied", "as", "decimalMark", "currency", "signs"],
  date: ["format", "dateOrder", "centuryStart"],
  timestamp: ["format", "dateOrder", "centuryStart"],
  boolean: ["words"],
};

function define<Value>(type: FieldType, options: FieldOptions, parserOf: ParserOf<Value>): Field<Value> {
  checkKeys(options, [...OWN_OPTIONS[type], ...PLACEMENT], `field.${type}`);
  checkCount(options.width, "width");
  checkCount(options.start, "start");
  checkSigns(options.signs);
  checkChoice(options.align, "align", ["left", "right"]);
  const own = Object.fromEntries(Object.entries(options).filter(([, value]) => value !== undefined));
  const parser = (context: FieldContext = {}): Parse<Value> => {
    const all = { ...context, ...own };
    checkChoice(all.decimalMark, "decimalMark", [".", ","]);
    checkChoice(all.dateOrder, "dateOrder", ["DMY", "MDY", "YMD"]);
    checkCentury(all.centuryStart);
    const parse = options.signs ? signedParser(options.signs, parserOf(all)) : parserOf(all);
    // The overloads of `decimalField` tie this option to the type of the value.
    return options.as === "Decimal" ? (text) => decimal(parse(text) as string) as Value : parse;
  };
  // A wrong option is reported where the field is declared.
  parser();
  const optional: Field<Value | null> = {
    type,
    options,
    isOptional: true,
    optional: () => optional,
    sensitive: () => required.sensitive().optional(),
    printer: (context) => printerOf(optional, { ...context, ...own }, parserOf),
    parser(context = {}) {
      const parse = parser(context);
      const nulls = new Set(context.nulls);
      const trims = type !== "text" || (options.trim ?? context.trim);
      const mayHideUsual = [...nulls].some((word) => type === "text" || /\d/.test(word));
      return withUsualForm({ ...(!mayHideUsual && usualFormOf(parse)), isNullIfEmpty: true }, (text) => {
        const word = trims ? text.trim() : text;
        return word === "" || (nulls.size > 0 && nulls.has(word)) ? null : parse(text);
      });
    },
  };
  const required: Field<Value> = {
    ...optional,
    isOptional: false,
    sensitive: () => define(type, { ...options, sensitive: true }, parserOf),
    parser,
    printer: (context) => printerOf(required, { ...context, ...own }, parserOf),
  };
  return required;
}

function printerOf(
  { type, isOptional }: Field<unknown>,
  options: FieldOptions,
  parserOf: ParserOf<unknown>,
): (value: unknown) => string | null {
  // A value is checked by reading it in the plain spelling, which also fills in its decimals.
  const check =
    type === "decimal"
      ? decimalParser(options.scale, { decimalMark: "." })
      : parserOf(type === "text" ? {} : { decimalMark: "." });
  const spell = spellerOf(type, options);
  const sign = options.signs ? signWriter(options.signs) : (text: string) => text;
  const print = (value: unknown): string | null => {
    const text = valueText(value);
    if (text !== "" || (type === "text" && value === "")) return sign(spell(String(check(text))));
    if (isOptional) return null;
    throw new BadValue("The item has no value. If it may have none, make the field `.optional()`.");
  };
  if (!options.sensitive) return print;
  return (value) => {
    try {
      return print(value);
    } catch (error) {
      throw maskedFor({ options }, error);
    }
  };
}

function spellerOf(
  type: FieldType,
  { implied, decimalMark, format, centuryStart, words }: FieldOptions,
): (plain: string) => string {
  if (implied) return (plain) => plain.replace(".", "").replace(/^(-?)0+(?=\d)/, "$1");
  if (type === "decimal" && decimalMark === ",") return (plain) => plain.replace(".", ",");
  if (format !== undefined) return dateFormatter(format, centuryStart);
  return words ? (plain) => (plain === "true" ? words[0] : words[1]) : (plain) => plain;
}

export function isNumeric({ type }: Field<unknown>): boolean {
  return type === "integer" || type === "bigint" || type === "decimal";
}

function impliedParser({ scale = 0 }: FieldOptions): Parse<string> {
  const parse = decimalParser(scale, { decimalMark: "." });
  return (text) => {
    const [, before = "", digits, after = ""] = /^([-+]?) *(\d+)([-+]?)$/.exec(text.trim()) ?? [];
    if (!digits || (before && after))
      throw badValue(text, `is not digits with an \`implied\` decimal mark${signsAdvice(text)}`);
    const padded = digits.replace(/^0+/, "").padStart(scale + 1, "0");
    const point = padded.length - scale;
    return parse(`${before + after === "-" ? "-" : ""}${padded.slice(0, point)}.${padded.slice(point)}`);
  };
}

function booleanParser({ words }: FieldOptions): Parse<boolean> {
  const yes = words ? [words[0]] : ["true", "yes", "t", "y", "1"];
  const no = words ? [words[1]] : ["false", "no", "f", "n", "0"];
  const values = new Map([...yes, ...no].map((word) => [word.toLowerCase(), yes.includes(word)]));
  return (text) => {
    const value = values.get(text) ?? values.get(text.trim().toLowerCase());
    if (value !== undefined) return value;
    throw badValue(text, `is neither "${yes[0]}" nor "${no[0]}". Other \`words\` can be given to the field`);
  };
}

/** Says more about an error of a field's parser, where the text seems to stand for no value at all. */
export function explainAbsence(text: string, error: unknown): unknown {
  if (!(error instanceof BadValue)) return error;
  if (text.trim() === "") return new BadValue("The value is empty. If it may be, make the field `.optional()`.");
  if (!/^(null|none|nil|nan|#?n\/?a|-+|—|\\N)$/i.test(text.trim())) return error;
  return new BadValue(
    `${error.message} If it means no value, list it in \`nulls\` and make the field \`.optional()\`.`,
  );
}

/** The field without its spelling, for formats that store a number or a date as such. */
export function plainField({ type, options, isOptional }: Field<unknown>): Field<unknown> {
  const plain: Field<unknown> =
    type === "decimal" ? field.decimal({ scale: options.scale, as: options.as }) : field[type]();
  return isOptional ? plain.optional() : plain;
}

/**
 * The entries of `fields` or `columns`, where their order counts. JavaScript lists a name that is a whole number before
 * all others, so its place is lost and it is refused.
 */
export function inDeclaredOrder<Value>(declared: Readonly<Record<string, Value>>): [string, Value][] {
  const entries = Object.entries(declared);
  const [first = ""] = entries[0] ?? [];
  if (entries.length < 2 || !/^(0|[1-9]\d{0,9})$/.test(first)) return entries;
  throw new JobDefinitionError(
    `The name "${first}" is a number, which JavaScript moves before all other names, and here their order counts. ` +
      `Choose one such as "n${first}". A writer also takes its \`columns\` as a list.`,
  );
}
