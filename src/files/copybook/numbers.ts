import { BadValue } from "../../values/bad-value.ts";
import { OVERPUNCHED_DIGITS } from "../fields/signs.ts";
import type { Charset } from "./charset.ts";
import { editedCodec } from "./edited.ts";
import type { CopybookOptions } from "./options.ts";
import { EXACT_DIGITS, type NumberStorage } from "./storage.ts";

/** A number's digits and sign as one whole number, without its scale. */
export type Units = number | bigint;

export interface NumberCodec {
  /** Throws a BadValue that completes the sentence "The bytes … ". */
  readonly read: (bytes: Buffer, at: number) => Units;
  /** `units` is within the range that {@link rangeOf} gives. */
  readonly write: (bytes: Buffer, at: number, units: Units) => void;
}

export function numberCodec(storage: NumberStorage, charset: Charset, options: CopybookOptions): NumberCodec {
  if (storage.kind === "packed") return packedCodec(storage);
  if (storage.kind === "zoned") return zonedCodec(storage, charset, options);
  if (storage.kind === "edited") return editedCodec(storage, charset);
  return binaryCodec(storage, storage.kind === "native" && options.littleEndian === true);
}

/** The least and the most units that may be written. */
export function rangeOf({ kind, size, digits, isSigned }: NumberStorage): [bigint, bigint] {
  if (kind !== "native") return [isSigned ? 1n - 10n ** BigInt(digits) : 0n, 10n ** BigInt(digits) - 1n];
  const count = 256n ** BigInt(size);
  return isSigned ? [-count / 2n, count / 2n - 1n] : [0n, count - 1n];
}

function digitsOf(units: Units, count: number): string {
  return String(units < 0 ? -units : units).padStart(count, "0");
}

/** The half bytes that are signs. As in COBOL's NUMERIC test, no other is. */
const [PLUS, MINUS, UNSIGNED] = [0xc, 0xd, 0xf];

const badDigit = (): BadValue => new BadValue("have a bad digit");

/** `sign` is a half byte. */
function signed(units: Units, sign: number, isSigned: boolean): Units {
  if (sign === PLUS || sign === UNSIGNED) return units;
  if (sign !== MINUS) throw new BadValue("have a bad sign");
  if (!isSigned) throw new BadValue("have a minus sign, and the picture has no S");
  return typeof units === "bigint" ? -units : 0 - units;
}

/** The number from 0 to 99 that each byte holds, or -1. */
const DIGIT_PAIRS = Int8Array.from({ length: 256 }, (_, byte) =>
  byte > 0x9f || (byte & 15) > 9 ? -1 : Number(byte.toString(16)),
);

/** COMP-3: two digits in each byte, and the sign in the last half. */
function packedCodec({ size, digits, isSigned }: NumberStorage): NumberCodec {
  const hasSpareHalf = digits % 2 === 0;
  return {
    read(bytes, at) {
      const last = at + size - 1;
      let units = 0;
      for (let index = at; index < last; index++) {
        const pair = DIGIT_PAIRS[bytes[index] as number] as number;
        if (pair < 0) throw badDigit();
        units = units * 100 + pair;
      }
      const byte = bytes[last] as number;
      if (byte > 0x9f) throw badDigit();
      const exact =
        digits > EXACT_DIGITS ? BigInt(bytes.toString("hex", at, at + size).slice(0, -1)) : units * 10 + (byte >> 4);
      const value = signed(exact, byte & 15, isSigned);
      if (hasSpareHalf && (bytes[at] as number) > 15) throw new BadValue("have more digits than the picture");
      return value;
    },
    write(bytes, at, units) {
      const sign = !isSigned ? UNSIGNED : units < 0 ? MINUS : PLUS;
      if (typeof units === "bigint")
        return void bytes.write(digitsOf(units, 2 * size - 1) + sign.toString(16), at, "hex");
      let rest = Math.abs(units);
      for (let index = at + size - 1, low = sign; index >= at; index--) {
        const [tenth, hundredth] = [Math.floor(rest / 10), Math.floor(rest / 100)];
        bytes[index] = ((rest - 10 * tenth) << 4) | low;
        low = tenth - 10 * hundredth;
        rest = hundredth;
      }
    },
  };
}

/** COMP and COMP-5, in two's complement. A program may store more than the picture allows, and that is read as it is. */
function binaryCodec({ size, isSigned }: NumberStorage, isLittleEndian: boolean): NumberCodec {
  const ordered = (bytes: Buffer): Buffer => (isLittleEndian ? Buffer.from(bytes).reverse() : bytes);
  return {
    read(bytes, at) {
      if (size > 4) {
        const units = BigInt(`0x${ordered(bytes.subarray(at, at + size)).toString("hex")}`);
        return isSigned ? BigInt.asIntN(8 * size, units) : units;
      }
      if (isLittleEndian) return isSigned ? bytes.readIntLE(at, size) : bytes.readUIntLE(at, size);
      return isSigned ? bytes.readIntBE(at, size) : bytes.readUIntBE(at, size);
    },
    write(bytes, at, units) {
      if (size <= 4) {
        const word = Number(units);
        for (let index = 0; index < size; index++)
          bytes[isLittleEndian ? at + index : at + size - 1 - index] = word >> (8 * index);
        return;
      }
      const hex = BigInt.asUintN(8 * size, BigInt(units)).toString(16);
      ordered(Buffer.from(hex.padStart(2 * size, "0"), "hex")).copy(bytes, at);
    },
  };
}

/** The digits 0 to 9 with a plus and then with a minus, outside EBCDIC: as IBM's look once they are converted, and as PC compilers have them. */
const OVERPUNCHED = { ibm: OVERPUNCHED_DIGITS, ascii: "0123456789pqrstuvwxy" };

/** For each such ASCII byte, the EBCDIC one, whose upper half is the sign. */
const AS_EBCDIC = new Map(
  Object.values(OVERPUNCHED).flatMap((digits) =>
    Array.from(digits, (each, at) => [each.charCodeAt(0), ((at < 10 ? PLUS : MINUS) << 4) | (at % 10)] as const),
  ),
);

/** DISPLAY: a character for each digit. The sign is in the last or the first of them, or is a character of its own. */
function zonedCodec(storage: NumberStorage, charset: Charset, { overpunch = "ibm" }: CopybookOptions): NumberCodec {
  const { size, digits, scale, isSigned, symbols, sign: { isLeading = false, isSeparate = false } = {} } = storage;
  const { zero, isEbcdic } = charset;
  const [plus = 0, minus = 0, point = 0] = charset.encode("+-.");
  const signAt = isLeading ? 0 : size - 1;
  const pointAt = symbols.includes(".") ? size - 1 - scale - Number(isSeparate && !isLeading) : -1;
  return {
    read(bytes, at) {
      let units = 0;
      let text = "";
      let sign = UNSIGNED;
      for (let index = 0; index < size; index++) {
        const byte = bytes[at + index] as number;
        let digit = byte - zero;
        if (index === signAt && isSeparate) {
          sign = byte === plus ? PLUS : byte === minus ? MINUS : 0;
          continue;
        }
        if (index === pointAt) {
          if (byte !== point) throw badDigit();
          continue;
        }
        if (index === signAt && isSigned) {
          const punched = isEbcdic ? byte : (AS_EBCDIC.get(byte) ?? 0);
          sign = punched >> 4;
          digit = punched & 15;
        }
        if (digit < 0 || digit > 9) throw badDigit();
        if (digits > EXACT_DIGITS) text += digit;
        else units = units * 10 + digit;
      }
      return signed(digits > EXACT_DIGITS ? BigInt(text) : units, sign, isSigned);
    },
    write(bytes, at, units) {
      const text = digitsOf(units, digits);
      const sign = units < 0 ? MINUS : PLUS;
      for (let index = 0, next = 0; index < size; index++) {
        if (index === pointAt) bytes[at + index] = point;
        else if (index === signAt && isSeparate) bytes[at + index] = sign === MINUS ? minus : plus;
        else {
          const digit = Number(text[next++]);
          const punched = isEbcdic
            ? (sign << 4) | digit
            : OVERPUNCHED[overpunch].charCodeAt(units < 0 ? 10 + digit : digit);
          bytes[at + index] = index === signAt && isSigned ? punched : zero + digit;
        }
      }
    },
  };
}
