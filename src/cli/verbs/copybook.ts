import { readFile } from "node:fs/promises";
import { messageOf } from "../../errors/errors.ts";
import { describeCopybook } from "../../files/copybook/description.ts";
import { UsageError } from "../exit-codes.ts";
import { print, printJson } from "../output.ts";

/** Prints where each item of a copybook is, and the type of the items that a reader gives. */
export async function copybook(file: string, { json }: { readonly json?: boolean }): Promise<unknown> {
  const text = await readFile(file, "utf8").catch((error: unknown) => {
    throw new UsageError(`Cannot read ${file}: ${messageOf(error)}.`);
  });
  const description = describeCopybook(text);
  if (json) return printJson(description);
  const rows = description.layout.map(({ level, name, depth, offset, length, clauses }) => ({
    place: `${String(offset).padStart(6)}  ${String(length).padStart(6)}`,
    item: `${"  ".repeat(depth)}${String(level).padStart(2, "0")} ${name}`,
    clauses,
  }));
  const width = rows.reduce((widest, { item }) => Math.max(widest, item.length), 0);
  const lines = rows.map(({ place, item, clauses }) => `${place}  ${item.padEnd(width)}  ${clauses}`.trimEnd());
  return print(["Offset  Length  Item", ...lines, "", ...description.type.split("\n")]);
}
