import type { SchemaElement } from "hyparquet-writer";
import { epochDays } from "../epoch-days.ts";
import { PRECISION, type Column } from "./column-types.ts";

export interface ColumnEncoding {
  readonly element: Omit<SchemaElement, "name">;
  /** From a spooled value that is not null to what hyparquet-writer stores as it is. */
  readonly encode: (value: string | number | boolean) => unknown;
}

/** How a column is stored, once all its values are known. */
export function encodingOf({ type = "text", scale, isZoned = true }: Column): ColumnEncoding {
  switch (type) {
    case "text":
      return {
        element: { type: "BYTE_ARRAY", converted_type: "UTF8", logical_type: { type: "STRING" } },
        encode: String,
      };
    case "json":
      return {
        element: { type: "BYTE_ARRAY", logical_type: { type: "JSON" } },
        encode: (text) => Buffer.from(String(text)),
      };
    case "binary":
      return { element: { type: "BYTE_ARRAY" }, encode: (text) => Buffer.from(String(text), "base64") };
    case "boolean":
      return { element: { type: "BOOLEAN" }, encode: Boolean };
    case "integer":
    case "bigint":
      return { element: { type: "INT64" }, encode: BigInt };
    case "double":
      return { element: { type: "DOUBLE" }, encode: Number };
    case "date":
      return {
        element: { type: "INT32", converted_type: "DATE", logical_type: { type: "DATE" } },
        encode: (date) => epochDays(String(date)),
      };
    case "decimal": {
      const size = { precision: PRECISION, scale };
      const annotations = { converted_type: "DECIMAL", logical_type: { type: "DECIMAL", ...size }, ...size } as const;
      return {
        element: { type: "FIXED_LEN_BYTE_ARRAY", type_length: 16, ...annotations },
        encode(value) {
          const text = String(value);
          const point = text.indexOf(".");
          const digits =
            point < 0 ? text + "0".repeat(scale) : text.slice(0, point) + text.slice(point + 1).padEnd(scale, "0");
          return BigInt(digits);
        },
      };
    }
    case "timestamp": {
      const [unit, digits] = scale > 6 ? (["NANOS", 9] as const) : (["MICROS", 6] as const);
      return {
        element: { type: "INT64", logical_type: { type: "TIMESTAMP", isAdjustedToUTC: isZoned, unit } },
        encode: (text) => unitsOf(String(text), digits),
      };
    }
  }
}

function unitsOf(timestamp: string, digits: number): bigint {
  const [, fraction = "", zone] = /^\.?(\d*)(.*)$/.exec(timestamp.slice(19)) ?? [];
  const seconds = Date.parse(timestamp.slice(0, 19) + (zone || "Z")) / 1000;
  return BigInt(seconds) * BigInt(10 ** digits) + BigInt(fraction.padEnd(digits, "0").slice(0, digits));
}
