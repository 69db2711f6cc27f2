import { narrow } from "../../database/driver.ts";
import { BadValue } from "../../values/bad-value.ts";
import { scaledText } from "../../values/decimal.ts";
import { parseJson } from "../../values/exact-json.ts";
import { MAX_DEPTH } from "../../values/value-kinds.ts";
import { isoDate } from "../fields/dates.ts";
import { objectOf, timeOfDay, timestamp, utf8 } from "./stored-values.ts";

// The Variant binary encoding of Parquet's specification. hyparquet's decoder goes through doubles and Dates.

/** Makes a decoder for the values of one row, whose `metadata` lists the keys that they use. */
export function variantDecoder(metadata: Buffer): (value: Buffer) => unknown {
  return (value) => {
    try {
      if ((metadata.readUInt8(0) & 15) !== 1) throw new Error("its version is unknown");
      return decode(value, (id) => keyAt(metadata, id), 0);
    } catch (error) {
      throw error instanceof BadValue ? error : new BadValue(`The VARIANT cannot be decoded (${String(error)}).`);
    }
  };
}

function keyAt(metadata: Buffer, id: number): string {
  const width = (metadata.readUInt8(0) >> 6) + 1;
  const count = metadata.readUIntLE(1, width);
  if (id >= count) throw new Error("a key is not in its dictionary");
  const offsetOf = (index: number): number =>
    1 + (count + 2) * width + metadata.readUIntLE(1 + (index + 1) * width, width);
  return utf8.decode(bytesAt(metadata, offsetOf(id), offsetOf(id + 1) - offsetOf(id)));
}

function bytesAt(bytes: Buffer, start: number, length: number): Buffer {
  if (length < 0 || start + length > bytes.length) throw new Error("it is cut short");
  return bytes.subarray(start, start + length);
}

const [PRIMITIVE, SHORT_STRING, OBJECT] = [0, 1, 2];

function decode(bytes: Buffer, keyOf: (id: number) => string, depth: number): unknown {
  const [type, header] = [bytes.readUInt8(0) & 3, bytes.readUInt8(0) >> 2];
  if (type === SHORT_STRING) return utf8.decode(bytesAt(bytes, 1, header));
  if (type === PRIMITIVE) {
    const read = PRIMITIVES[header];
    if (read) return read(bytes.subarray(1));
    throw new Error(`it has the unknown type ${header}`);
  }
  if (depth >= MAX_DEPTH) throw new Error(`it is nested deeper than ${MAX_DEPTH}`);
  // A count, an object's ids of keys, one offset more than there are members, and then the members.
  const isObject = type === OBJECT;
  const countWidth = header & (isObject ? 16 : 4) ? 4 : 1;
  const [idWidth, offsetWidth] = [isObject ? ((header >> 2) & 3) + 1 : 0, (header & 3) + 1];
  const count = bytes.readUIntLE(1, countWidth);
  const ids = bytesAt(bytes, 1 + countWidth, count * idWidth);
  const offsets = bytesAt(bytes, 1 + countWidth + ids.length, (count + 1) * offsetWidth);
  const start = 1 + countWidth + ids.length + offsets.length;
  const members = Array.from({ length: count }, (_, at) =>
    decode(bytes.subarray(start + offsets.readUIntLE(at * offsetWidth, offsetWidth)), keyOf, depth + 1),
  );
  return isObject
    ? objectOf(members.map((member, at) => [keyOf(ids.readUIntLE(at * idWidth, idWidth)), member]))
    : members;
}

type Read = (bytes: Buffer) => unknown;

/** As in JSON, it is a number where a double holds it, and otherwise a bigint or a Decimal. */
function decimal(units: (bytes: Buffer) => number | bigint): Read {
  return (bytes) => parseJson(scaledText(units(bytes.subarray(1)), bytes.readUInt8(0)));
}

function moment(digits: number, zone: string): Read {
  const text = timestamp(digits, zone);
  return (bytes) => text(bytes.readBigInt64LE());
}

const sized = (bytes: Buffer): Buffer => bytesAt(bytes, 4, bytes.readUInt32LE());

/** By the number of their type. */
const PRIMITIVES: readonly Read[] = [
  () => null,
  () => true,
  () => false,
  (bytes) => bytes.readInt8(),
  (bytes) => bytes.readInt16LE(),
  (bytes) => bytes.readInt32LE(),
  (bytes) => narrow(bytes.readBigInt64LE()),
  (bytes) => bytes.readDoubleLE(),
  decimal((bytes) => bytes.readInt32LE()),
  decimal((bytes) => bytes.readBigInt64LE()),
  decimal((bytes) => (bytes.readBigInt64LE(8) << 64n) | bytes.readBigUInt64LE()),
  (bytes) => isoDate(bytes.readInt32LE()),
  moment(6, "Z"),
  moment(6, ""),
  (bytes) => bytes.readFloatLE(),
  (bytes) => Buffer.from(sized(bytes)),
  (bytes) => utf8.decode(sized(bytes)),
  (bytes) => timeOfDay(Number(bytes.readBigInt64LE()), 6),
  moment(9, "Z"),
  moment(9, ""),
  (bytes) =>
    bytesAt(bytes, 0, 16)
      .toString("hex")
      .replace(/^(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-"),
];
