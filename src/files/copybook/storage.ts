import { show } from "../../values/bad-value.ts";
import type { Entry, SignClause, Usage } from "./entries.ts";
import { badCopybook } from "./tokens.ts";

/** How an elementary item is held in its bytes. */
export type Storage = TextStorage | NumberStorage | { readonly kind: "float"; readonly size: number };

interface TextStorage {
  readonly kind: "text";
  readonly size: number;
}

/** An exact number. Its value is its stored digits divided by ten to the power of `scale`, which P can make negative. */
export interface NumberStorage {
  /** `binary` is COMP, which a picture limits, and `native` is COMP-5, which only its size does. */
  readonly kind: "zoned" | "edited" | "packed" | "binary" | "native";
  readonly size: number;
  readonly digits: number;
  readonly scale: number;
  readonly isSigned: boolean;
  readonly sign?: SignClause | undefined;
  /** The picture with its repeats written out. */
  readonly symbols: string;
}

export function isNumber(storage: Storage | undefined): storage is NumberStorage {
  return storage !== undefined && "digits" in storage;
}

/** Whether its bytes are characters, and so never those of a line end or a descriptor word. */
export function isCharacters({ kind }: Storage): boolean {
  return kind === "text" || kind === "zoned" || kind === "edited";
}

/** A double holds every whole number of this many digits. */
export const EXACT_DIGITS = 15;

const MAX_DIGITS = 38;

const MAX_SYMBOLS = 100;

/** The type of an elementary item's values. A number with decimals is an exact string. */
export function valueTypeOf(storage: Storage): "string" | "number" | "bigint" {
  if (!isNumber(storage)) return storage.kind === "text" ? "string" : "number";
  const { kind, size, digits, scale } = storage;
  if (scale > 0) return "string";
  const most = kind === "native" ? String(256 ** size).length : digits;
  return most - scale > EXACT_DIGITS ? "bigint" : "number";
}

/** `usage` and `sign` are the entry's own, or else those of a group around it. */
export function storageOf(entry: Entry, usage: Usage, sign: SignClause | undefined): Storage {
  const { line, picture } = entry;
  if (usage === "COMP-1" || usage === "COMP-2") {
    if (picture === undefined) return { kind: "float", size: usage === "COMP-1" ? 4 : 8 };
    throw badCopybook(line, `${usage} with a PICTURE is not supported.`);
  }
  if (picture === undefined) throw badCopybook(line, `${entry.name ?? "FILLER"} has no PICTURE, and no item below it.`);
  const refuse = (reason: string): never => {
    throw badCopybook(line, `the PICTURE ${show(picture)} ${reason}.`);
  };
  if (picture.length > MAX_SYMBOLS) refuse(`is longer than the limit of ${MAX_SYMBOLS} characters`);
  const runs = [...picture.matchAll(/(CR|DB|.)(?:\((0*[1-9]\d{0,8})\))?/gs)].map(([, symbol = "", count = 1]) => {
    if (!/^(CR|DB|[XA9SVPZ*$+\-.,B0/])$/.test(symbol)) refuse(`has the symbol ${show(symbol)}, which is not supported`);
    return { symbol, count: Number(count) };
  });
  const has = (pattern: RegExp): boolean => runs.some(({ symbol }) => pattern.test(symbol));
  const length = runs.reduce((sum, { symbol, count }) => sum + symbol.length * count, 0);
  // With spaces, zeros or slashes put in, as in 99/99/99, the characters are the value.
  if (has(/^[XAB0/]$/)) {
    if (has(/[SVP]/) || usage !== "DISPLAY" || entry.sign)
      refuse("is text, and so cannot have a sign, a scale or a USAGE");
    if (has(/^[XA]$/) && has(/[^XA9B0/]/)) refuse("mixes text with the symbols of a number");
    return { kind: "text", size: length };
  }
  if (length > MAX_SYMBOLS) refuse(`has more than the limit of ${MAX_DIGITS} digits`);
  const symbols = runs.map(({ symbol, count }) => symbol.repeat(count)).join("");
  // A program can swap the two marks with DECIMAL-POINT IS COMMA, which its copybook does not show.
  if (/,[9Z*]{1,2}(?![9Z*,.V])/.test(symbols))
    refuse("seems to have a decimal comma, which is not supported. Make it PIC X");
  const storage =
    plainNumber(symbols, usage, entry.sign, sign) ?? (usage === "DISPLAY" ? editedNumber(symbols) : undefined);
  if (!storage || (entry.sign && storage.kind !== "zoned")) return refuse(`is not valid for a number in ${usage}`);
  return storage.digits > MAX_DIGITS ? refuse(`has more than the limit of ${MAX_DIGITS} digits`) : storage;
}

function plainNumber(
  symbols: string,
  usage: Usage,
  own: SignClause | undefined,
  inherited: SignClause | undefined,
): NumberStorage | undefined {
  // Some compilers allow a real point beside a sign that has no column, as in S999.99.
  const hasPoint = usage === "DISPLAY" && /^S9+\.9+$/.test(symbols);
  if (!hasPoint && !/^S?(9+V?9*|V9+|V?P+9+|9+P+V?)$/.test(symbols)) return undefined;
  const digits = symbols.replace(/[^9]/g, "").length;
  const zeros = symbols.replace(/[^P]/g, "").length;
  const decimals = /[V.](9*)/.exec(symbols)?.[1]?.length ?? 0;
  const scale = zeros === 0 ? decimals : symbols.endsWith("9") ? zeros + digits : -zeros;
  const isSigned = symbols.startsWith("S") || own !== undefined;
  const number = { digits, scale, isSigned, symbols };
  if (usage === "COMP-3") return { ...number, kind: "packed", size: Math.floor(digits / 2) + 1 };
  if (usage !== "DISPLAY") return { ...number, kind: usage === "COMP" ? "binary" : "native", size: binarySize(digits) };
  const sign = isSigned ? inherited : undefined;
  return { ...number, kind: "zoned", sign, size: digits + Number(hasPoint) + Number(sign?.isSeparate ?? false) };
}

/** IBM's sizes. Past its 18 digits, as many bytes as the digits and a sign need. */
function binarySize(digits: number): number {
  return digits <= 4 ? 2 : digits <= 9 ? 4 : digits <= 18 ? 8 : Math.ceil((digits * Math.log2(10) + 1) / 8);
}

/** A number as it is printed, such as `$$,$$9.99-`. */
function editedNumber(symbols: string): NumberStorage | undefined {
  const isValid = /^[-+]?\$?(?:[Z,]*|[*,]*|[$,]*|[+,]*|[-,]*)[9,]*(?:[.V](?:9*|Z*|\**))?(?:[-+]|CR|DB)?$/.test(symbols);
  const marked = digitPlaces(symbols);
  const [whole = 0, scale = 0] = marked.split(/[.V]/).map((part) => part.replace(/[^9#]/g, "").length);
  const signs = symbols.match(/[-+][-+,]*|CR|DB/g)?.length ?? 0;
  if (!isValid || whole + scale === 0 || signs > 1) return undefined;
  const size = symbols.replace("V", "").length;
  return { kind: "edited", size, digits: whole + scale, scale, isSigned: signs > 0, symbols };
}

/** The symbols, with `#` for each digit whose leading zero is not shown. The first of a run of signs is no digit. */
export function digitPlaces(symbols: string): string {
  return symbols.replace(/[Z*]|([-+$])(?<=\1,*\1)/g, "#");
}
