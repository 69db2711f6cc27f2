import { badValue, BadValue } from "../../values/bad-value.ts";
import type { CopybookOptions } from "./options.ts";

interface FloatCodec {
  readonly read: (bytes: Buffer, at: number) => number;
  readonly write: (bytes: Buffer, at: number, value: number) => void;
}

/** COMP-1 and COMP-2. Writing never rounds. */
export function floatCodec(size: number, { floats, littleEndian = false }: CopybookOptions): FloatCodec {
  const { read, write } = floats === "ibm" ? hexadecimal(size) : ieee(size, littleEndian);
  return {
    read(bytes, at) {
      const value = read(bytes, at);
      if (Number.isFinite(value)) return value;
      throw new BadValue("are not a finite number");
    },
    write(bytes, at, value) {
      if (Number.isFinite(value)) write(bytes, at, value);
      if (read(bytes, at) !== value) throw badValue(String(value), `is not exactly a float of ${size} bytes`);
    },
  };
}

function ieee(size: number, isLittleEndian: boolean): FloatCodec {
  const form = `${size === 4 ? "Float" : "Double"}${isLittleEndian ? "LE" : "BE"}` as const;
  return {
    read: (bytes, at) => bytes[`read${form}`](at),
    write: (bytes, at, value) => void bytes[`write${form}`](value, at),
  };
}

/** IBM's form: a sign, a power of 16 from −64 to 63, and a fraction. */
function hexadecimal(size: number): FloatCodec {
  const digits = 2 * (size - 1);
  return {
    read(bytes, at) {
      const head = bytes.readUInt8(at);
      const fraction = Number(BigInt(`0x${bytes.toString("hex", at + 1, at + size)}`));
      const magnitude = fraction * 16 ** ((head & 127) - 64 - digits);
      return head > 127 ? 0 - magnitude : magnitude;
    },
    write(bytes, at, value) {
      const magnitude = Math.abs(value);
      let power = -64;
      while (power < 63 && magnitude >= 16 ** power) power++;
      const fraction = BigInt.asUintN(
        4 * digits,
        BigInt(Math.floor(Math.min(magnitude / 16 ** power, 1) * 16 ** digits)),
      );
      bytes[at] = (value < 0 ? 128 : 0) + power + 64;
      bytes.write(fraction.toString(16).padStart(digits, "0"), at + 1, "hex");
    },
  };
}
