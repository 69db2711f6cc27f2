import type { StandardSchemaV1 } from "@standard-schema/spec";
import type { ItemReader } from "../../item/item-reader.ts";
import { parseJson } from "../../values/exact-json.ts";
import { checkCount } from "../../values/option-checks.ts";
import { fileReader, type InputPath } from "../input/file-reader.ts";
import { malformedFile } from "../input/input-errors.ts";
import { MAX_DEPTH, type NestedState, nestedTooDeep, OpenNested } from "../input/nested-format.ts";
import { lineFormat, NO_RECORD, SINGLE_LINES, type LineParser } from "../lines/line-format.ts";
import type { TextInput } from "../lines/text-input.ts";
import { checkOptionNames } from "../option-names.ts";
import { loadDecoding } from "../text-encoding.ts";
import type { ArrayPlace } from "./array-parser.ts";
import { type JsonLinesReaderOptions, type JsonReaderOptions, pathOf } from "./json-options.ts";
import { ValueScanner } from "./value-scanner.ts";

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

/** How a file starts that is one JSON document: with a bracket alone on its line, or with an array of objects. */
const DOCUMENT = /^\s*(?:[[{][ \t]*[\r\n]|\[[ \t]*\{[^\r\n]*(?:,[ \t]*[\r\n]|[\r\n]\s*$))/;

/** Reads one JSON value from each line. A number that a double would round becomes a bigint or a big.js number. */
export function jsonLinesReader<Schema extends StandardSchemaV1>(
  path: InputPath,
  options: JsonLinesReaderOptions & { readonly schema: Schema },
): ItemReader<StandardSchemaV1.InferOutput<Schema>>;
export function jsonLinesReader<Item = unknown>(path: InputPath, options?: JsonLinesReaderOptions): ItemReader<Item>;
export function jsonLinesReader(path: InputPath, options: JsonLinesReaderOptions = {}): ItemReader<unknown> {
  checkOptionNames("json lines", options);
  checkCount(options.maxDepth, "maxDepth");
  const { maxDepth = MAX_DEPTH, numbersAsText } = options;
  const open = async (input: TextInput): Promise<LineParser<unknown, undefined>> => {
    if (input.line === 1 && (await isDocument(input))) {
      throw malformedFile(input.origin(), "this is one JSON document, not one value on each line. Use jsonReader.");
    }
    return {
      ...SINGLE_LINES,
      next() {
        // Files that were joined end to end have a byte order mark in the middle, which this takes off too.
        const text = input.takeLine().trim();
        if (text === "") return NO_RECORD;
        if (text.length > maxDepth && isDeeper(text, maxDepth)) {
          throw nestedTooDeep(input.origin(input.line - 1), maxDepth);
        }
        return parseJson(text, numbersAsText);
      },
      state: () => undefined,
    };
  };
  return fileReader(path, options, lineFormat("json lines", options, open));
}

async function isDocument(input: TextInput): Promise<boolean> {
  // The sample may be a first line that is long, and not the only one.
  if (!DOCUMENT.test(await input.sample())) return false;
  await input.more();
  return DOCUMENT.test(input.text.slice(input.at));
}

function isDeeper(text: string, maxDepth: number): boolean {
  const scanner = new ValueScanner(1, maxDepth);
  scanner.scan(text, 0);
  return scanner.fault === "depth";
}
