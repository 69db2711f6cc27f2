import { JobDefinitionError } from "../../errors/errors.ts";
import { show } from "../../values/bad-value.ts";
import { badCopybook, tokensOf, type Token } from "./tokens.ts";

export type Usage = "DISPLAY" | "COMP" | "COMP-1" | "COMP-2" | "COMP-3" | "COMP-5";

export interface SignClause {
  readonly isLeading: boolean;
  readonly isSeparate: boolean;
}

/** A constant. One that `repeats` fills its field, as SPACES does, and any other text is followed by spaces. */
export interface Literal {
  readonly kind: "text" | "hex" | "number";
  readonly value: string;
  readonly repeats?: boolean;
}

/** A level 88: a name for some values of the item above it. */
export interface Condition {
  readonly name: string;
  readonly ranges: readonly (readonly [from: Literal, to: Literal])[];
}

export interface Occurs {
  readonly min: number;
  readonly max: number;
  /** The counter's name, and then those of the groups that qualify it. */
  readonly dependingOn?: readonly string[] | undefined;
}

/** One data description, as it is written. */
export interface Entry {
  readonly line: number;
  readonly level: number;
  /** Undefined for FILLER. */
  readonly name: string | undefined;
  readonly children: Entry[];
  readonly conditions: Condition[];
  picture?: string;
  usage?: Usage;
  sign?: SignClause;
  occurs?: Occurs;
  redefines?: string;
  values?: Condition["ranges"];
  isJustified?: boolean;
  isBlankWhenZero?: boolean;
}

const CONDITION = 88;

/** The copybook's outermost entries, each with those below it. */
export function parseEntries(copybook: string): Entry[] {
  const words = new Words(tokensOf(copybook));
  const outermost: Entry[] = [];
  const open: Entry[] = [];
  while (words.peek() !== undefined) {
    if (words.accept(".")) continue;
    const entry = parseEntry(words);
    const { level, line, name, values } = entry;
    if (level === CONDITION) {
      const subject = open.at(-1);
      if (!subject || !name || !values)
        throw badCopybook(line, "a level 88 needs a name, a VALUE and an item above it.");
      subject.conditions.push({ name, ranges: values });
      continue;
    }
    while ((open.at(-1)?.level ?? 0) >= level) open.pop();
    (open.at(-1)?.children ?? outermost).push(entry);
    open.push(entry);
  }
  if (outermost.length > 0) return outermost;
  throw new JobDefinitionError("The copybook describes no field. Give its text, and not the name of its file.");
}

function parseEntry(words: Words): Entry {
  const { line } = words;
  const first = words.take();
  if (first === "66") throw unsupported(line, "RENAMES (level 66)");
  if (/^(COPY|REPLACE|EXEC)$/i.test(first)) throw unsupported(line, first.toUpperCase());
  if (!/^(0?[1-9]|[1-4]\d|77|88)$/.test(first))
    throw badCopybook(line, `an entry starts with a level from 01 to 49, and not with ${show(first)}.`);
  const name = words.accept("FILLER") || !isName(words.peek()) ? undefined : words.take();
  const entry: Entry = { line, level: first === "77" ? 1 : Number(first), name, children: [], conditions: [] };
  while (!words.accept(".")) {
    const at = words.line;
    const clause = parseClause(words);
    if (Object.keys(clause).some((key) => key in entry)) throw badCopybook(at, "the entry has this clause twice.");
    Object.assign(entry, clause);
  }
  return entry;
}

const USAGES = new Map<string, Usage>([
  ...(["DISPLAY", "COMP", "COMP-1", "COMP-2", "COMP-3", "COMP-5"] as const).map((usage) => [usage, usage] as const),
  ...["BINARY", "COMP-0", "COMP-4"].map((usage) => [usage, "COMP"] as const),
  ["PACKED-DECIMAL", "COMP-3"],
]);

/** The words with which a clause starts, whether or not it is supported. None of them can be a name. */
const CLAUSE =
  /^(PIC(TURE)?|USAGE|DISPLAY(-1)?|COMP(UTATIONAL)?(-[\dXN])?|BINARY(-(CHAR|SHORT|LONG|DOUBLE))?|PACKED-DECIMAL|FLOAT-(SHORT|LONG)|SIGN|LEADING|TRAILING|OCCURS|ASCENDING|DESCENDING|INDEXED|REDEFINES|RENAMES|VALUES?|JUST(IFIED)?|BLANK|IS|GLOBAL|EXTERNAL|SYNC(HRONI[SZ]ED)?|INDEX|((PROCEDURE|FUNCTION)-)?POINTER|NATIONAL|GROUP-USAGE|TYPEDEF|BASED|VOLATILE)$/;

function isName(word: string | undefined): boolean {
  return word !== undefined && /^[\p{L}\d:#@$][\p{L}\d:#@$_-]*$/u.test(word) && /\D/.test(word) && !CLAUSE.test(word);
}

function parseClause(words: Words): Partial<Entry> {
  const { line } = words;
  const word = words.take().toUpperCase();
  const usage = USAGES.get(word.replace("COMPUTATIONAL", "COMP"));
  if (usage) return { usage };
  switch (word) {
    // The word after these says it all, or they have no bearing on a record's bytes.
    case "USAGE":
    case "SIGN":
    case "IS":
    case "GLOBAL":
    case "EXTERNAL":
      return {};
    case "PIC":
    case "PICTURE":
      words.accept("IS");
      return { picture: words.take().toUpperCase() };
    case "LEADING":
    case "TRAILING": {
      const isSeparate = words.accept("SEPARATE");
      words.accept("CHARACTER");
      return { sign: { isLeading: word === "LEADING", isSeparate } };
    }
    case "REDEFINES":
      return { redefines: words.take() };
    case "OCCURS":
      return { occurs: parseOccurs(words) };
    case "ASCENDING":
    case "DESCENDING":
    case "INDEXED":
      while (words.accept("IS") || isName(words.peek())) if (isName(words.peek())) words.take();
      return {};
    case "VALUE":
    case "VALUES":
      return { values: parseValues(words) };
    case "JUST":
    case "JUSTIFIED":
      words.accept("RIGHT");
      return { isJustified: true };
    case "BLANK":
      words.accept("WHEN");
      if (words.accept("ZERO", "ZEROS", "ZEROES")) return { isBlankWhenZero: true };
      throw badCopybook(line, "BLANK must be followed by WHEN ZERO.");
    default:
      if (/^\d+$/.test(word)) throw badCopybook(line, `the entry before this one has no period. ${PAST_MARGIN}`);
      throw unsupported(line, CLAUSE.test(word) ? word : show(word));
  }
}

const PAST_MARGIN = "What stands after column 72 is not code.";

function unsupported(line: number, clause: string): JobDefinitionError {
  return badCopybook(line, `${clause} is not supported. Describe the same bytes without it.`);
}

function parseOccurs(words: Words): Occurs {
  const { line } = words;
  const count = (): number => {
    const word = words.take();
    if (/^\d{1,9}$/.test(word)) return Number(word);
    throw badCopybook(line, `OCCURS takes a number, and ${show(word)} is not supported.`);
  };
  const first = count();
  const last = words.accept("TO") ? count() : undefined;
  words.accept("TIMES");
  const max = last ?? first;
  if (max === 0 || max < first) throw badCopybook(line, `OCCURS cannot end at ${max}.`);
  if (!words.accept("DEPENDING")) {
    if (last === undefined) return { min: max, max };
    throw badCopybook(line, "OCCURS with TO needs DEPENDING ON.");
  }
  words.accept("ON");
  const dependingOn = [words.take()];
  while (words.accept("OF", "IN")) dependingOn.push(words.take());
  return { min: last === undefined ? 0 : first, max, dependingOn };
}

function parseValues(words: Words): Condition["ranges"] {
  const literal = (): Literal => {
    const { line } = words;
    const repeats = words.accept("ALL");
    const word = words.take();
    const found = literalOf(word);
    if (found) return repeats ? { ...found, repeats } : found;
    throw unsupported(line, `the VALUE ${show(word)}`);
  };
  const ranges: [Literal, Literal][] = [];
  words.accept("IS", "ARE");
  do {
    const from = literal();
    ranges.push([from, words.accept("THRU", "THROUGH") ? literal() : from]);
  } while (words.peek() === "ALL" || literalOf(words.peek() ?? ""));
  return ranges;
}

const FIGURATIVE: readonly (readonly [RegExp, Literal["kind"], string])[] = [
  [/^SPACES?$/i, "text", " "],
  [/^QUOTES?$/i, "text", '"'],
  [/^ZERO(E?S)?$/i, "number", "0"],
  [/^LOW-VALUES?$/i, "hex", "00"],
  [/^HIGH-VALUES?$/i, "hex", "FF"],
];

function literalOf(word: string): Literal | undefined {
  const quote = word.charAt(0);
  if (quote === '"' || quote === "'")
    return { kind: "text", value: word.slice(1, -1).replaceAll(quote + quote, quote) };
  if (/^X["']([\dA-F]{2})+["']$/i.test(word)) return { kind: "hex", value: word.slice(2, -1) };
  if (/^[-+]?(\d{1,38}|\d{0,38}\.\d{1,38})$/.test(word)) return { kind: "number", value: word };
  const [, kind, value = ""] = FIGURATIVE.find(([pattern]) => pattern.test(word)) ?? [];
  return kind && { kind, value, repeats: true };
}

class Words {
  readonly #tokens: readonly Token[];
  #at = 0;

  constructor(tokens: readonly Token[]) {
    this.#tokens = tokens;
  }

  get line(): number {
    return (this.#tokens[this.#at] ?? this.#tokens.at(-1))?.line ?? 1;
  }

  /** The next word, in capitals. */
  peek(): string | undefined {
    return this.#tokens[this.#at]?.text.toUpperCase();
  }

  take(): string {
    const token = this.#tokens[this.#at++];
    if (token) return token.text;
    throw badCopybook(this.line, `the last entry has no period. ${PAST_MARGIN}`);
  }

  /** Passes over the next word if it is one of these. */
  accept(...words: readonly string[]): boolean {
    const isNext = words.includes(this.peek() ?? "");
    if (isNext) this.#at++;
    return isNext;
  }
}
