import { itemToJson } from "../domain/reject.ts";

/** Roughly how many characters a row's values take. */
export function lengthOf(values: readonly unknown[]): number {
  return values.reduce((sum: number, value) => {
    if (typeof value === "string" || value instanceof Uint8Array) return sum + value.length;
    return sum + (typeof value === "object" ? itemToJson(value).length : 8);
  }, 0);
}
