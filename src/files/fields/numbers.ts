import { AmbiguousValue, badValue } from "../../values/bad-value.ts";
import { signsAdvice } from "./signs.ts";
import { MOST_DECIMALS, withUsualForm } from "./usual-forms.ts";
import { halfWidth } from "./value-text.ts";

/** How a file spells its numbers. */
export interface NumberSpelling {
  /** Settles values such as `1,234`. The other mark then groups thousands. */
  readonly decimalMark?: "." | "," | undefined;
  /** A sign or code that may stand before or after the number, such as `"$"` or `"EUR"`. */
  readonly currency?: string | undefined;
}

export interface NumberContext extends NumberSpelling {
  /** Set where a file gives reason to think that the point in `1.234` groups thousands. */
  readonly doubtsPoint?: boolean | undefined;
  /** The decimal mark that the file's first rows show. It stands in for `decimalMark`. */
  readonly shownMark?: "." | "," | undefined;
}

/** Longer than any database's numbers, and short enough that no value takes long to convert. */
const MAX_LENGTH = 1000;

const [MINUS, POINT, ZERO] = [45, 46, 48];

export function integerParser(context: NumberContext): (text: string) => number {
  return withUsualForm(/[-\d]/.test(context.currency ?? "") ? {} : { type: "integer" }, (text) => {
    let value = 0;
    let at = 0;
    for (; at < text.length; at++) {
      const digit = text.charCodeAt(at) - ZERO;
      if (digit < 0 || digit > 9) break;
      value = value * 10 + digit;
    }
    if (at < text.length || at === 0) value = Number(wholeNumber(text, context));
    if (Number.isSafeInteger(value)) return value;
    throw badValue(text, "is too large to be exact as a number. Use field.bigint()");
  });
}

export function bigintParser(context: NumberContext): (text: string) => bigint {
  return (text) => BigInt(/^-?\d{1,40}$/.test(text) ? text : wholeNumber(text, context));
}

/** Gives digits with an optional minus and point, and exactly `scale` decimals if that is set. It never rounds. */
export function decimalParser(scale: number | undefined, context: NumberContext): (text: string) => string {
  const mark = context.decimalMark ?? context.shownMark;
  const trustsPoint = mark === "." || (!mark && !context.doubtsPoint);
  const isFinal = (decimals: number): boolean =>
    decimals >= 0 && decimals === (scale ?? decimals) && (trustsPoint || decimals === 0 || (decimals !== 3 && !mark));
  let decimals = 0;
  for (let count = 0; count <= MOST_DECIMALS; count++) if (isFinal(count)) decimals |= 1 << count;
  return withUsualForm({ type: "decimal", decimals }, (text) =>
    isFinal(plainDecimals(text)) ? text : withScale(text, readNumber(text, context, trustsPoint), scale),
  );
}

/** The number of decimals in text that is already in the form that the parsers give, or -1. */
function plainDecimals(text: string): number {
  const first = text.charCodeAt(0) === MINUS ? 1 : 0;
  let point = -1;
  let digits = 0;
  for (let at = first; at < text.length; at++) {
    const code = text.charCodeAt(at);
    if (code >= ZERO && code <= ZERO + 9) digits |= code - ZERO;
    else if (code === POINT && point < 0) point = at;
    else return -1;
  }
  const whole = (point < 0 ? text.length : point) - first;
  if (whole === 0 || point === text.length - 1 || text.length > MAX_LENGTH) return -1;
  if ((whole > 1 && text.charCodeAt(first) === ZERO) || (first === 1 && digits === 0)) return -1;
  return point < 0 ? 0 : text.length - point - 1;
}

interface Digits {
  readonly negative: boolean;
  readonly whole: string;
  readonly fraction: string;
}

function wholeNumber(text: string, context: NumberContext): string {
  const digits = readNumber(text, context, false);
  if (/[1-9]/.test(digits.fraction)) throw badValue(text, "is not a whole number");
  return withScale(text, digits, 0);
}

function withScale(text: string, { negative, whole, fraction }: Digits, scale = fraction.length): string {
  if (/[1-9]/.test(fraction.slice(scale))) {
    const hint = /^\W*[1-9]\d{0,2}\.\d{3}\W*$/.test(text)
      ? '. If the point groups thousands, set `decimalMark: ","`'
      : "";
    throw badValue(text, `has more than the ${scale} decimals of its \`scale\`${hint}`);
  }
  const sign = negative && /[1-9]/.test(whole + fraction) ? "-" : "";
  const decimals = scale === 0 ? "" : `.${fraction.slice(0, scale).padEnd(scale, "0")}`;
  return sign + (whole.replace(/^0+/, "") || "0") + decimals;
}

const SIGNED = /^(?:\((?<owed>.+)\)|(?<before>[-+−])?\s*(?<plain>[^-+−]+(?:e[-+]\d+)?)(?<after>[-−])?)$/i;
const NUMBER = /^(?<mantissa>[\d.,][\d.,'’\s]*?)(?:e(?<exponent>[-+]?\d{1,3}))?$/i;
/** Groups of three, or India's groups of two before the last three, with one mark throughout. */
const GROUPED = /^[1-9]\d{0,2}([.,'’\s])(?:(?:\d{3}\1)*|(?:\d{2}\1)+)\d{3}$/;

/** Reads a number as people and spreadsheets write it. */
function readNumber(text: string, context: NumberContext, trustsPoint: boolean): Digits {
  const { decimalMark, shownMark, currency } = context;
  if (text.length > MAX_LENGTH)
    throw badValue(text, `is longer than the ${MAX_LENGTH} characters that a number may be`);
  const { owed, before, plain, after } = SIGNED.exec(halfWidth(text.replace(currency ?? "", "")).trim())?.groups ?? {};
  const { mantissa = "", exponent } = NUMBER.exec((owed ?? plain ?? "").trim())?.groups ?? {};
  if (!/\d/.test(mantissa) || (before && after)) {
    const sign = /\p{Sc}/u.exec(text)?.[0];
    const isNew = sign !== undefined && !currency?.includes(sign);
    throw badValue(
      text,
      isNew ? `has a currency sign. To allow it, set \`currency: "${sign}"\`` : `is not a number${signsAdvice(text)}`,
    );
  }
  const mark =
    decimalMark ?? shownMark ?? decimalMarkOf(mantissa) ?? (trustsPoint && mantissa.includes(".") ? "." : undefined);
  if (mark === undefined && /[.,]/.test(mantissa)) {
    throw new AmbiguousValue(text, 'its mark may start decimals or group thousands. Set `decimalMark` to "." or ","');
  }
  const [whole = "", fraction = "", ...rest] = mantissa.split(mark ?? ".");
  if (rest.length > 0 || /\D/.test(fraction) || (/\D/.test(whole) && !GROUPED.test(whole))) {
    const shown = shownMark ? ` with the decimal mark "${shownMark}", which the file's first rows have` : "";
    throw badValue(text, `is not a number${decimalMark ? ` with the \`decimalMark\` "${decimalMark}"` : shown}`);
  }
  const negative = owed !== undefined || (before ?? after ?? "+") !== "+";
  return shifted(text, { negative, whole: whole.replace(/\D/g, ""), fraction }, Number(exponent ?? 0));
}

/** The decimal mark, if the number's own form shows which it is. */
export function decimalMarkOf(number: string): "." | "," | undefined {
  const marks = number.match(/[.,]/g) ?? [];
  const last = marks.at(-1);
  if (last === undefined || /^[1-9]\d{0,2}[.,]\d{3}$/.test(number)) return undefined;
  const groupsThousands = marks.length > 1 && marks[0] === last;
  return (last === ".") === groupsThousands ? "," : ".";
}

/** A well-formed number with marks, between whatever signs and currency it has. */
const MARKED = /^[^\d.,]*(\d+[.,]\d+|[1-9]\d{0,2}(?:[.,'’\s]\d{2,3})*[.,'’\s]\d{3}(?:[.,]\d+)?)[^\d.,]*$/;

/** The decimal mark that a cell shows. A mistyped number shows none. */
export function decimalMarkIn(cell: string): "." | "," | undefined {
  const number = cell.length > MAX_LENGTH ? undefined : MARKED.exec(cell)?.[1];
  return number === undefined ? undefined : decimalMarkOf(number);
}

function shifted(text: string, digits: Digits, exponent: number): Digits {
  if (exponent === 0) return digits;
  if (exponent > digits.fraction.length) {
    throw badValue(text, "may have lost digits to a spreadsheet's scientific notation. Save it with all its digits");
  }
  const all = "0".repeat(Math.max(-exponent, 0)) + digits.whole + digits.fraction;
  const point = all.length - digits.fraction.length + exponent;
  return { negative: digits.negative, whole: all.slice(0, point), fraction: all.slice(point) };
}
