import type { StepScope } from "../../domain/scope.ts";
import { sourceOf, type LooseKind } from "../../item/item-source.ts";
import { BadValue, inColumn, show } from "../../values/bad-value.ts";
import { isHexBytes, TRUTHS } from "../../values/csv-spellings.ts";
import type { OutputFormat } from "./output-format.ts";

const inJson = (text: string): boolean => isHexBytes(text) || Buffer.from(text, "base64").toString("base64") === text;

/** For each format that a table is loaded from: whether a load takes some text for bytes. */
const SPELLS_BYTES: Readonly<Record<string, (text: string) => boolean>> = {
  csv: isHexBytes,
  json: inJson,
  "json lines": inJson,
  parquet: () => true,
};

/**
 * A load goes by a column's type to tell what a file's value stands for. SQLite lets a column hold what its type does
 * not say, so this refuses a table's value that would come back as another.
 */
export async function refusingOffTypeValues<Item, State>(
  format: OutputFormat<Item, State>,
  name: string,
  scope: StepScope,
): Promise<OutputFormat<Item, State>> {
  const source = sourceOf(scope);
  const kinds = SPELLS_BYTES[name] && source?.store === "table" && (await source.looseKinds?.());
  if (!kinds) return format;
  const columns = [...kinds].map(([key, kind]) => ({ key, kind }));
  return {
    ...format,
    encode(items, state) {
      for (const item of items) {
        for (const { key, kind } of columns) {
          // The items are a table's rows.
          const change = changeOf((item as Record<string, unknown>)[key], kind, name);
          if (change) throw inColumn(key, new BadValue(`${change}. ${WAY_ON}`));
        }
      }
      return format.encode(items, state);
    },
  };
}

const WAY_ON = "Copy the table directly or, to write the file all the same, add `.process((row) => row)`.";

/** What a load would make of a value, if that is not the value itself. */
function changeOf(value: unknown, kind: LooseKind, format: string): string | undefined {
  if (typeof value === "string") {
    const other = kind === "text" ? undefined : takenFor(value, kind, format);
    return other && `${show(value)} is text in a column of another type, and would come back as ${other}`;
  }
  // Parquet takes the type of such a column from its values.
  const isTyped = format === "parquet" && (kind === "other" || kind === "typeless");
  if (typeof value === "object") {
    const isKept = value === null || kind === "bytes" || kind === "bits" || isTyped;
    return isKept ? undefined : "It is not declared BLOB, so its bytes would come back as text";
  }
  const isLost =
    (format === "csv" && (kind === "typeless" || kind === "bytes")) ||
    (!isTyped && kind !== "float" && (value === Infinity || value === -Infinity));
  return isLost ? "It is not declared to hold such a number, so that would come back as text" : undefined;
}

function takenFor(text: string, kind: LooseKind, format: string): string | undefined {
  if (kind === "other" || kind === "typeless") return undefined;
  if (kind === "bytes") return SPELLS_BYTES[format]?.(text) ? "bytes" : undefined;
  if (text === "") return "NULL";
  if (kind === "float") return /^-?Infinity$/.test(text) ? "a number" : undefined;
  return (kind === "integer" || kind === "decimal" || kind === "boolean") && TRUTHS.has(text) ? "a number" : undefined;
}
