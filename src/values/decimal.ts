import { inspect, type InspectOptionsStylized } from "node:util";
import { ValidationError } from "../errors/errors.ts";
import { show } from "./bad-value.ts";
import { checkRoundingMode, roundsAway, type RoundingMode } from "./rounding.ts";
import { isDecimal, type DecimalLike } from "./value-kinds.ts";

/** What {@link decimal} and each operation take. */
export type DecimalValue = Decimal | string | number | bigint | DecimalLike;

/** A whole number: a safe integer where it fits, since that is several times faster, and a bigint elsewhere. */
type Units = number | bigint;

/** Of the units and of the scale, so that no input and no loop of products can take all the time or memory. */
const MAX_DIGITS = 10_000;

/** Any number of this many digits comes back from a double as it was written. */
const DOUBLE_DIGITS = 15;

const POWERS_OF_TEN = Array.from({ length: DOUBLE_DIGITS + 1 }, (_, power) => Number(`1e${power}`));

const UNCLONEABLE = Symbol("a Decimal, which is immutable and needs no copy,");

/**
 * An exact, immutable number: `units` divided by ten to the power of `scale`. Make one with {@link decimal}.
 *
 * The fields are public and canonical, so that deep equality holds only between the same value at the same scale.
 */
export class Decimal {
  /** The digits without the point. It is a bigint only if it is no safe integer. */
  readonly units: number | bigint;
  /** How many of the digits follow the point. */
  readonly scale: number;
  /** A symbol makes `structuredClone` throw. It would otherwise give a plain object, which a writer would take for JSON. */
  protected readonly brand: symbol = UNCLONEABLE;

  constructor(units: number | bigint, scale: number) {
    if (!Number.isInteger(scale) || scale < 0 || !(typeof units === "bigint" || Number.isSafeInteger(units)))
      throw new TypeError("`new Decimal` takes whole units and a scale. For any other value, call decimal(value).");
    if (scale > MAX_DIGITS) throw tooLong();
    // Adding zero turns -0 into 0.
    this.units = typeof units === "bigint" ? narrow(units) : units + 0;
    this.scale = scale;
  }

  /** The exact sum, at the greater of the two scales. */
  plus(value: DecimalValue): Decimal {
    const other = decimal(value);
    const scale = Math.max(this.scale, other.scale);
    return new Decimal(sum(unitsAt(this, scale), unitsAt(other, scale)), scale);
  }

  /** The exact difference, at the greater of the two scales. */
  minus(value: DecimalValue): Decimal {
    const other = decimal(value);
    const scale = Math.max(this.scale, other.scale);
    return new Decimal(sum(unitsAt(this, scale), -unitsAt(other, scale)), scale);
  }

  /** The exact product, at the sum of the two scales. */
  times(value: DecimalValue): Decimal {
    const other = decimal(value);
    return new Decimal(product(this.units, other.units), this.scale + other.scale);
  }

  /** The quotient with `scale` decimals, rounded once. Division by zero throws a ValidationError. */
  dividedBy(value: DecimalValue, scale: number, mode: RoundingMode): Decimal {
    checkScale(scale);
    checkRoundingMode(mode);
    const other = decimal(value);
    if (other.units === 0) throw new ValidationError("A decimal cannot be divided by zero.");
    const shift = scale + other.scale - this.scale;
    const [dividend, divisor] = [shifted(this.units, Math.max(shift, 0)), shifted(other.units, Math.max(-shift, 0))];
    return new Decimal(quotient(dividend, divisor, mode), scale);
  }

  /** The number with exactly `scale` decimals. */
  round(scale: number, mode: RoundingMode): Decimal {
    checkScale(scale);
    checkRoundingMode(mode);
    if (scale >= this.scale) return new Decimal(unitsAt(this, scale), scale);
    return new Decimal(quotient(this.units, powerOfTen(this.scale - scale), mode), scale);
  }

  /** -1, 0 or 1 as this number is less than, equal to or greater than `value`, whatever their scales. */
  compare(value: DecimalValue): -1 | 0 | 1 {
    const other = decimal(value);
    const scale = Math.max(this.scale, other.scale);
    const [ours, theirs] = [unitsAt(this, scale), unitsAt(other, scale)];
    return ours < theirs ? -1 : ours > theirs ? 1 : 0;
  }

  /** Every digit, with the trailing zeros of the scale and no exponent, as in `"12.50"`. */
  toString(): string {
    return scaledText(this.units, this.scale);
  }

  /** The text with `scale` decimals, or with its own. It never rounds: it throws if a digit other than zero would be lost. */
  toFixed(scale?: number): string {
    if (scale === undefined) return this.toString();
    const cut = this.round(scale, "down");
    if (cut.compare(this) === 0) return cut.toString();
    throw new RangeError(
      `toFixed(${scale}) would have to round. Name the mode first, as in round(${scale}, "half-even").`,
    );
  }

  /** A string, since whoever parses a JSON number may round it. */
  toJSON(): string {
    return this.toString();
  }

  /** pg calls this for a parameter, which it would otherwise send as JSON, in quotes. */
  toPostgres(): string {
    return this.toString();
  }

  /** Throws, because `a + b` would join two texts and `a < b` would compare them letter by letter. */
  valueOf(): never {
    throw new TypeError(
      "A Decimal does not work with operators or Number(). Use plus, minus, times, dividedBy and compare, or toString for its text.",
    );
  }

  [inspect.custom](_depth: number, options: InspectOptionsStylized): string {
    return `Decimal(${options.stylize(this.toString(), "number")})`;
  }
}

/**
 * An exact number, from text such as `"12.50"` or `"1e3"`, a bigint, a number of big.js, or a JavaScript number that is
 * a safe integer or has at most 15 digits, such as `0.19`. Any other text or number throws a ValidationError.
 */
export function decimal(value: DecimalValue): Decimal {
  if (typeof value === "string") return parseShort(value) ?? parse(value);
  if (typeof value === "number") return Number.isSafeInteger(value) ? new Decimal(value, 0) : fromDouble(value);
  if (value instanceof Decimal) return value;
  if (typeof value === "bigint") return new Decimal(value, 0);
  return fromObject(value);
}

/** The same number at the least scale that holds it, so that equal numbers are deeply equal. */
export function withoutTrailingZeros(value: Decimal): Decimal {
  return value.scale === 0 ? value : decimal(value.toString().replace(/\.0*$|(\.\d*[1-9])0+$/, "$1"));
}

/** A whole number of units as a decimal: -5 with a scale of 2 is `-0.05`. */
export function scaledText(units: number | bigint, scale: number): string {
  if (scale === 0) return String(units);
  if (units < 0) return `-${scaledText(-units, scale)}`;
  const power = POWERS_OF_TEN[scale];
  if (typeof units === "number" && power !== undefined) {
    const whole = Math.floor(units / power);
    const fraction = `${units - whole * power}`;
    return `${whole}.${fraction.length < scale ? fraction.padStart(scale, "0") : fraction}`;
  }
  const digits = String(units).padStart(scale + 1, "0");
  return `${digits.slice(0, -scale)}.${digits.slice(-scale)}`;
}

const [MINUS, POINT, ZERO] = [45, 46, 48];

/** The usual spelling, if its digits make a safe integer. */
function parseShort(text: string): Decimal | undefined {
  const first = text.charCodeAt(0) === MINUS ? 1 : 0;
  if (text.length === first || text.length > first + DOUBLE_DIGITS) return undefined;
  let units = 0;
  let point = -1;
  for (let at = first; at < text.length; at++) {
    const code = text.charCodeAt(at);
    if (code >= ZERO && code <= ZERO + 9) units = units * 10 + (code - ZERO);
    else if (code === POINT && point < 0 && at > first) point = at;
    else return undefined;
  }
  return new Decimal(first ? -units : units, point < 0 ? 0 : text.length - point - 1);
}

const SPELLING = /^([-+]?)(?=\.?\d)(\d*)(?:\.(\d*))?(?:e([-+]?\d+))?$/i;

function parse(text: string): Decimal {
  const [isNumber, sign = "", whole = "", fraction = "", exponent = "0"] = SPELLING.exec(text) ?? [];
  if (!isNumber) throw new ValidationError(`${show(text)} is not a decimal number, such as "-1234.50".`);
  const scale = fraction.length - Number(exponent);
  if (Math.max(whole.length, fraction.length, Math.abs(scale)) > MAX_DIGITS) throw tooLong();
  return new Decimal(shifted(BigInt(sign + whole + fraction), Math.max(-scale, 0)), Math.max(scale, 0));
}

function fromDouble(value: number): Decimal {
  const text = String(value);
  if (!Number.isFinite(value)) throw new ValidationError(`${text} is not a decimal number.`);
  const exact = decimal(text);
  if (Math.abs(Number(exact.units)) < 10 ** DOUBLE_DIGITS) return exact;
  throw new ValidationError(
    `The number ${text} has more digits than a JavaScript number is sure to keep, so it may have been rounded. ` +
      "Give the value as text, and do all of its arithmetic with decimal().",
  );
}

function fromObject(value: unknown): Decimal {
  if (value === null) throw new ValidationError("null is not a decimal number.");
  if (!isDecimal(value) || value instanceof Number)
    throw new TypeError(`decimal() takes text, a number, a bigint or a decimal, not ${inspect(value, { depth: -1 })}.`);
  // With its exponent, so that 1e999999999 is refused before it is written out.
  const { toExponential } = value as { toExponential?: () => string };
  return decimal(toExponential ? toExponential.call(value) : value.toFixed());
}

function checkScale(scale: number): void {
  if (Number.isInteger(scale) && scale >= 0 && scale <= MAX_DIGITS) return;
  throw new RangeError(`A scale is a number of decimals, from 0 to ${MAX_DIGITS}, not ${inspect(scale)}.`);
}

function tooLong(): ValidationError {
  return new ValidationError(
    `A decimal may have at most ${MAX_DIGITS} digits. Products keep all their decimals, so round one that is multiplied repeatedly.`,
  );
}

let leastTooLong: bigint | undefined;

function narrow(units: bigint): Units {
  const size = units < 0n ? -units : units;
  if (size <= Number.MAX_SAFE_INTEGER) return Number(units);
  if (size >= (leastTooLong ??= 10n ** BigInt(MAX_DIGITS))) throw tooLong();
  return units;
}

// A double holds the sum or product of safe integers exactly whenever the result is itself a safe integer.

function sum(a: Units, b: Units): Units {
  if (typeof a === "number" && typeof b === "number" && Number.isSafeInteger(a + b)) return a + b;
  return BigInt(a) + BigInt(b);
}

function product(a: Units, b: Units): Units {
  if (typeof a === "number" && typeof b === "number" && Number.isSafeInteger(a * b)) return a * b;
  return BigInt(a) * BigInt(b);
}

function quotient(dividend: Units, divisor: Units, mode: RoundingMode): Units {
  const isNegative = dividend < 0 !== divisor < 0;
  if (typeof dividend === "number" && typeof divisor === "number") {
    // A quotient of safe integers is never so near the next whole number that a double rounds it up to that.
    const cut = Math.trunc(dividend / divisor);
    const rest = Math.abs(dividend - cut * divisor);
    const isAway = rest !== 0 && roundsAway(mode, isNegative, cut % 2 !== 0, 2 * rest - Math.abs(divisor));
    return isAway ? cut + (isNegative ? -1 : 1) : cut;
  }
  const [a, b] = [BigInt(dividend < 0 ? -dividend : dividend), BigInt(divisor < 0 ? -divisor : divisor)];
  const [cut, rest] = [a / b, a % b];
  const size = rest !== 0n && roundsAway(mode, isNegative, cut % 2n !== 0n, Number(2n * rest - b)) ? cut + 1n : cut;
  return isNegative ? -size : size;
}

function powerOfTen(power: number): Units {
  return POWERS_OF_TEN[power] ?? 10n ** BigInt(power);
}

function shifted(units: Units, places: number): Units {
  return places === 0 ? units : product(units, powerOfTen(places));
}

function unitsAt({ units, scale }: Decimal, greaterScale: number): Units {
  return shifted(units, greaterScale - scale);
}
