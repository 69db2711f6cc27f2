import type { StandardSchemaV1 } from "@standard-schema/spec";
import { JobDefinitionError } from "../../errors/errors.ts";
import type { ItemReader } from "../../item/item-reader.ts";
import type { ItemWriter } from "../../item/item-writer.ts";
import { parseJsonRecord, type JsonRecordOptions } from "../../values/exact-json.ts";
import { checkChoice, checkCount, checkWhole, describeArgument } from "../../values/option-checks.ts";
import { fileReader, type FileReaderOptions, type InputFormat, type InputPath } from "../input/file-reader.ts";
import { malformedFile } from "../input/input-errors.ts";
import { MAX_DEPTH, nestedTooDeep, OpenNested, type DepthOptions, type NestedState } from "../input/nested-format.ts";
import { lineFormat, NO_RECORD, SINGLE_LINES, type LineParser } from "../lines/line-format.ts";
import type { TextInput, TextOptions } from "../lines/text-input.ts";
import { checkOptionNames } from "../option-names.ts";
import { fileWriter, type TextWriterOptions } from "../output/file-writer.ts";
import { documentFormat, MAX_INDENT, type EnvelopeOptions } from "../records/envelope.ts";
import { loadDecoding } from "../text-encoding.ts";
import type { ArrayPlace } from "./array-parser.ts";
import { documentSyntax } from "./document-syntax.ts";
import { itemsEncoder } from "./items-encoder.ts";
import { JsonScanner } from "./json-scanner.ts";
import { ValueScanner } from "./value-scanner.ts";

export interface JsonLinesReaderOptions extends FileReaderOptions, TextOptions, DepthOptions, JsonRecordOptions {}

export interface ArrayOptions {
  /** The keys that lead to the array, as in `"data.orders"` or `["data", "orders"]`. By default it is the whole file. */
  readonly at?: string | readonly string[] | undefined;
}

export interface JsonReaderOptions extends JsonLinesReaderOptions, ArrayOptions {}

export interface JsonWriterOptions<Item = never, Name extends string = string>
  extends TextWriterOptions, ArrayOptions, EnvelopeOptions<Item, Name> {}

function pathOf({ at = [] }: ArrayOptions): readonly string[] {
  if (Array.isArray(at) && at.every((key) => typeof key === "string")) return at;
  if (typeof at === "string" && !at.split(".").includes("")) return at.split(".");
  throw new JobDefinitionError(
    `\`at\` must be keys with a dot between them, or a list of keys, not ${describeArgument(at)}.`,
  );
}

/** Reads the items of a JSON array. A number that a double would round becomes a bigint or a Decimal. */
export function jsonReader<Schema extends StandardSchemaV1>(
  path: InputPath,
  options: JsonReaderOptions & { readonly schema: Schema },
): ItemReader<StandardSchemaV1.InferOutput<Schema>>;
export function jsonReader<Item = unknown>(path: InputPath, options?: JsonReaderOptions): ItemReader<Item>;
export function jsonReader(path: InputPath, options: JsonReaderOptions = {}): ItemReader<unknown> {
  checkOptionNames("json", options);
  checkCount(options.maxRecordSize, "maxRecordSize");
  checkCount(options.maxDepth, "maxDepth");
  checkChoice(options.duplicateKeys, "duplicateKeys", ["first", "last"]);
  const formatAt = (keys: readonly string[]): InputFormat<unknown, NestedState<ArrayPlace>> => ({
    kind: keys.length > 0 ? `json at ${keys.join(".")}` : "json",
    alone: ({ raw }) => ({ format: formatAt([]), content: `[${raw}]` }),
    async open(file, start = { line: 1, place: "start" }) {
      const { arrayParser } = await import("./array-parser.ts");
      const parser = arrayParser(file.path, keys, start, options);
      return new OpenNested(file, await loadDecoding(options.encoding), parser, start);
    },
  });
  return Object.assign(fileReader(path, options, formatAt(pathOf(options))), FROM_JSON);
}

const FROM_JSON: Pick<ItemReader<unknown>, "describe"> = { describe: () => ({ store: "json" }) };

/** How a file starts that is one JSON document: with a bracket alone on its line, or with an array of objects. */
const DOCUMENT = /^\s*(?:[[{][ \t]*[\r\n]|\[[ \t]*\{[^\r\n]*(?:,[ \t]*[\r\n]|[\r\n]\s*$))/;

/** Reads one JSON value from each line. A number that a double would round becomes a bigint or a Decimal. */
export function jsonLinesReader<Schema extends StandardSchemaV1>(
  path: InputPath,
  options: JsonLinesReaderOptions & { readonly schema: Schema },
): ItemReader<StandardSchemaV1.InferOutput<Schema>>;
export function jsonLinesReader<Item = unknown>(path: InputPath, options?: JsonLinesReaderOptions): ItemReader<Item>;
export function jsonLinesReader(path: InputPath, options: JsonLinesReaderOptions = {}): ItemReader<unknown> {
  checkOptionNames("json lines", options);
  checkCount(options.maxDepth, "maxDepth");
  checkChoice(options.duplicateKeys, "duplicateKeys", ["first", "last"]);
  const { maxDepth = MAX_DEPTH } = options;
  const open = async (input: TextInput): Promise<LineParser<unknown, undefined>> => {
    if (input.line === 1 && (await isDocument(input))) {
      throw malformedFile(input.origin(), "this is one JSON document, not one value on each line. Use jsonReader.");
    }
    let scanner: JsonScanner | undefined;
    return {
      ...SINGLE_LINES,
      scanner(lines) {
        const json = (scanner = new JsonScanner(lines, options, maxDepth));
        return () => json.next();
      },
      next() {
        // Files that were joined end to end have a byte order mark in the middle, which this takes off too.
        const text = input.takeLine().trim();
        if (text === "") return NO_RECORD;
        if (text.length > maxDepth && isDeeper(text, maxDepth)) {
          throw nestedTooDeep(input.origin(input.line - 1), maxDepth);
        }
        const record = parseJsonRecord(text, options);
        scanner?.learn(record);
        return record;
      },
      state: () => undefined,
    };
  };
  return Object.assign(fileReader(path, options, lineFormat("json lines", options, open)), FROM_JSON);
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

/** Writes a JSON array, with one item on each line. A bigint or a Decimal is written with all its digits. */
export function jsonWriter<Item, Name extends string = string>(
  path: string,
  options: JsonWriterOptions<Item, Name> = {},
): ItemWriter<Item> {
  checkOptionNames("json", options);
  checkWhole(options.indent ?? 0, 0, MAX_INDENT, "`indent`");
  const keys = pathOf(options);
  if (keys.length === 0 && (options.header ?? options.footer))
    throw new JobDefinitionError("A `header` or `footer` stands beside the array, so that needs a key. Set `at`.");
  return fileWriter(path, options, "json", (scope) =>
    documentFormat<Item>(documentSyntax(keys, options, scope), options),
  );
}

/** Writes each item as JSON on a line of its own. A bigint or a Decimal is written with all its digits. */
export function jsonLinesWriter<Item>(path: string, options: TextWriterOptions = {}): ItemWriter<Item> {
  checkOptionNames("json lines", options);
  return fileWriter<Item, undefined>(path, options, "json lines", (scope) => {
    const encode = itemsEncoder("\n", options, scope);
    return {
      start: () => undefined,
      encode: (items) => ({ output: encode("", items, "\n"), state: undefined }),
      end: () => "",
    };
  });
}
