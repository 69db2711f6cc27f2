import type { ItemWriter } from "../../item/item-writer.ts";
import { jsonTexts } from "../../values/exact-json.ts";
import { checkOptionNames } from "../option-names.ts";
import { fileWriter, type TextWriterOptions } from "../output/file-writer.ts";
import { pathOf, type JsonWriterOptions } from "./json-options.ts";

/** Writes a JSON array, with one item on each line. A bigint or a big.js number is written with all its digits. */
export function jsonWriter<Item>(path: string, options: JsonWriterOptions = {}): ItemWriter<Item> {
  checkOptionNames("json", options);
  const keys = pathOf(options);
  const opening = `${keys.map((key) => `{${JSON.stringify(key)}:`).join("")}[`;
  const closing = `]${"}".repeat(keys.length)}\n`;
  return fileWriter<Item, { readonly begun: boolean }>(path, options, "json", () => ({
    layout: keys,
    start: () => ({ begun: false }),
    encode: (items, { begun }) => ({
      output: `${begun ? "," : opening}\n${jsonTexts(items, ",\n")}`,
      state: { begun: true },
    }),
    end: ({ begun }) => (begun ? "\n" : opening) + closing,
  }));
}

/** Writes each item as JSON on a line of its own. A bigint or a big.js number is written with all its digits. */
export function jsonLinesWriter<Item>(path: string, options: TextWriterOptions = {}): ItemWriter<Item> {
  checkOptionNames("json lines", options);
  return fileWriter<Item, undefined>(path, options, "json lines", () => ({
    start: () => undefined,
    encode: (items) => ({ output: `${jsonTexts(items, "\n")}\n`, state: undefined }),
    end: () => "",
  }));
}
