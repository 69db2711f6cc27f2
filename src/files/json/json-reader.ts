import type { StandardSchemaV1 } from "@standard-schema/spec";
import type { ItemReader } from "../../item/item-reader.ts";
import { checkCount } from "../../values/option-checks.ts";
import { fileReader, type InputPath } from "../input/file-reader.ts";
import { OpenNested, type NestedState } from "../input/nested-format.ts";
import { checkOptionNames } from "../option-names.ts";
import { loadDecoding } from "../text-encoding.ts";
import type { ArrayPlace } from "./array-parser.ts";
import { pathOf, type JsonReaderOptions } from "./json-options.ts";

/** Reads the items of a JSON array. A number that a double would round becomes a bigint or a big.js number. */
export function jsonReader<Schema extends StandardSchemaV1>(
  path: InputPath,
  options: JsonReaderOptions & { readonly schema: Schema },
): ItemReader<StandardSchemaV1.InferOutput<Schema>>;
export function jsonReader<Item = unknown>(path: InputPath, options?: JsonReaderOptions): ItemReader<Item>;
export function jsonReader(path: InputPath, options: JsonReaderOptions = {}): ItemReader<unknown> {
  checkOptionNames("json", options);
  checkCount(options.maxRecordSize, "maxRecordSize");
  checkCount(options.maxDepth, "maxDepth");
  const keys = pathOf(options);
  return fileReader<unknown, NestedState<ArrayPlace>>(path, options, {
    kind: keys.length > 0 ? `json at ${keys.join(".")}` : "json",
    async open(file, start = { line: 1, place: "start" }) {
      const { ArrayParser } = await import("./array-parser.ts");
      const parser = new ArrayParser(file.path, keys, start, options);
      return new OpenNested(file, await loadDecoding(options.encoding), parser, start);
    },
  });
}
