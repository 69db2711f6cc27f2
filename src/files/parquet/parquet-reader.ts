import type { StandardSchemaV1 } from "@standard-schema/spec";
import type { ItemReader } from "../../item/item-reader.ts";
import { withPeers } from "../../runtime/optional-peers.ts";
import { checkCount } from "../../values/option-checks.ts";
import { fileReader, type InputPath } from "../input/file-reader.ts";
import { checkOptionNames } from "../option-names.ts";
import type { ParquetReaderOptions } from "./parquet-options.ts";

/** Reads the rows of a Parquet file. Decimals, dates and times are exact strings. It needs the package hyparquet. */
export function parquetReader<Schema extends StandardSchemaV1>(
  path: InputPath,
  options: ParquetReaderOptions & { readonly schema: Schema },
): ItemReader<StandardSchemaV1.InferOutput<Schema>>;
export function parquetReader<Item = Record<string, unknown>>(
  path: InputPath,
  options?: ParquetReaderOptions,
): ItemReader<NoInfer<Item>>;
export function parquetReader(path: InputPath, options: ParquetReaderOptions = {}): ItemReader<unknown> {
  checkOptionNames("parquet", options);
  checkCount(options.maxPageSize, "maxPageSize");
  return fileReader<unknown, { readonly row: number }>(path, options, {
    kind: "parquet",
    randomAccess: true,
    async open(file, state, { signal }) {
      const { ParquetRows } = await withPeers("Reading Parquet", "hyparquet", () => import("./parquet-rows.ts"));
      return ParquetRows.open(file, state?.row ?? 0, options, signal);
    },
  });
}
