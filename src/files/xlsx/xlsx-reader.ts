import type { StandardSchemaV1 } from "@standard-schema/spec";
import type { ItemReader } from "../../item/item-reader.ts";
import { withPeers } from "../../runtime/optional-peers.ts";
import { checkCount } from "../../values/option-checks.ts";
import type { Fields, ItemOf } from "../fields/field.ts";
import { fileReader, type InputPath } from "../input/file-reader.ts";
import { checkOptionNames, refuseOption } from "../option-names.ts";
import type { XlsxState } from "./open-sheets.ts";
import { rangeOf, type XlsxReaderOptions } from "./xlsx-options.ts";

/**
 * Reads the rows of an Excel workbook. The items are the output of `schema`, or what `fields` describe, or strings
 * keyed by the header. It needs the packages yauzl and saxes.
 */
export function xlsxReader<Schema extends StandardSchemaV1>(
  path: InputPath,
  options: XlsxReaderOptions & { readonly schema: Schema },
): ItemReader<StandardSchemaV1.InferOutput<Schema>>;
export function xlsxReader<F extends Fields>(
  path: InputPath,
  options: XlsxReaderOptions & { readonly fields: F },
): ItemReader<ItemOf<F>>;
export function xlsxReader(path: InputPath, options?: XlsxReaderOptions): ItemReader<Record<string, string>>;
export function xlsxReader(path: InputPath, options: XlsxReaderOptions = {}): ItemReader<unknown> {
  checkOptionNames("xlsx", options);
  refuseOption(
    options,
    "columns",
    "xlsxReader takes its columns as `fields`, with `header: false` if there are no titles.",
  );
  rangeOf(options.range);
  checkCount(options.maxRecordSize, "maxRecordSize");
  checkCount(options.maxExpansion, "maxExpansion");
  for (const sheet of [options.sheet].flat()) if (typeof sheet === "number") checkCount(sheet, "sheet");
  return fileReader<unknown, XlsxState>(path, options, {
    kind: "xlsx",
    randomAccess: true,
    verifiesRecords: true,
    async open(file, state, scope) {
      const { OpenSheets } = await withPeers("Reading xlsx", "yauzl saxes", () => import("./open-sheets.ts"));
      return OpenSheets.open(file, state, options, scope);
    },
  });
}
