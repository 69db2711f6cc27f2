import { JobDefinitionError } from "../../errors/errors.ts";
import type { FileReaderOptions } from "../input/file-reader.ts";
import type { DepthOptions } from "../input/nested-format.ts";
import type { TextOptions } from "../lines/text-input.ts";
import type { TextWriterOptions } from "../output/file-writer.ts";

export interface JsonLinesReaderOptions extends FileReaderOptions, TextOptions, DepthOptions {
  /** Whether to give every number as the string that it was written as, such as `"12.50"`. */
  readonly numbersAsText?: boolean | undefined;
}

export interface ArrayOptions {
  /** The keys that lead to the array, as in `"data.orders"` or `["data", "orders"]`. By default it is the whole file. */
  readonly at?: string | readonly string[] | undefined;
}

export interface JsonReaderOptions extends JsonLinesReaderOptions, ArrayOptions {}

export interface JsonWriterOptions extends TextWriterOptions, ArrayOptions {}

export function pathOf({ at = [] }: ArrayOptions): readonly string[] {
  if (typeof at !== "string") return at;
  const path = at.split(".");
  if (!path.includes("")) return path;
  throw new JobDefinitionError(`\`at\` must be keys with a dot between them, or a list of keys, not "${at}".`);
}
