import { badValue } from "../values/bad-value.ts";
import { isDecimal } from "../values/value-kinds.ts";

const [POINT, LETTER_E] = [46, 101];

/** A copy keeps every digit. `size` is how many the column keeps after the point. */
export function refusingRounding(size: number, isTime: boolean): (text: string) => string {
  return (text) => {
    if (surelyFits(text, size) || !dropsDigits(isTime ? fractionOf(text) : text, size)) return text;
    throw badValue(
      text,
      `has more than the ${size} digits after the point that the column keeps. Widen it, or round in a query or a processor`,
    );
  };
}

/** The fraction of a time's seconds. Its date may have points too. */
function fractionOf(text: string): string {
  return /(?<=:\d\d|\d{6})\.\d+/.exec(text)?.[0] ?? "";
}

const DIGITS = /(\d*)(?:\.(\d*)|(?=e))(?:e([-+]?\d+))?/i;

/** Whether a number has a digit other than 0 that is more than `size` places after the point. */
function dropsDigits(text: string, size: number): boolean {
  const [, whole = "", fraction = "", exponent = 0] = DIGITS.exec(text) ?? [];
  return /[1-9]/.test((whole + fraction).slice(Math.max(whole.length + Number(exponent) + size, 0)));
}

/** Spares most text the pattern: it has no exponent, and no point or few characters after it. */
function surelyFits(text: string, size: number): boolean {
  for (let at = text.length - 1; at >= 0; at--) {
    const code = text.charCodeAt(at);
    if (code === POINT) return text.length - at <= size + 1;
    if ((code | 32) === LETTER_E) return false;
  }
  return true;
}

/** A quick test of a number, before its digits are looked at. */
export function mayHaveMoreDigits(value: number, size: number): boolean {
  return Number.isFinite(value) && Math.round(value * 10 ** size) / 10 ** size !== value;
}

/** Refuses a number if the nearest 32-bit float differs from it in one of its digits. */
export function checkSingle(value: unknown): void {
  const number = Number(textOf(value));
  const error = Math.abs(Math.fround(number) - number);
  if (!Number.isFinite(number) || error === 0) return;
  const [digits = "", exponent] = Math.abs(number).toExponential().split("e");
  const lastPlace = 10 ** (Number(exponent) - Math.max(digits.length - 2, 0));
  // A float that lies halfway is printed with either neighbour, so the bound has room for this sum's own error.
  if (error > 0.500001 * lastPlace) throw tooPrecise(textOf(value), "double precision or decimal");
}

/**
 * The same for a double. A fraction is checked only if it `isExact`: that of a query or a file is most often a quotient,
 * which was cut at some digit already.
 */
export function checkDouble(value: unknown, isExact: boolean): void {
  const text = textOf(value);
  if (text.length <= 15 || !(isExact ? /^[-+]?\d*\.?\d*$/ : /^[-+]?\d+$/).test(text)) return;
  const [number, digits] = [Number(text), significantDigits(text)];
  const printed = [number.toExponential(), number.toExponential(Math.min(Math.max(digits.length - 1, 0), 100))];
  if (!printed.some((each) => significantDigits(each) === digits)) throw tooPrecise(text, "decimal or text");
}

function textOf(value: unknown): string {
  return isDecimal(value) ? value.toFixed() : String(value);
}

function significantDigits(text: string): string {
  return text.replace(/e.*|\D/g, "").replace(/^0+|0+$/g, "");
}

function tooPrecise(text: string, types: string): unknown {
  return badValue(
    text,
    `has more digits than the column's floats keep. Declare it ${types} or, to store the nearest, add \`.process((row) => row)\``,
  );
}
