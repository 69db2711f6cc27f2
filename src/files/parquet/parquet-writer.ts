import type { ItemWriter } from "../../item/item-writer.ts";
import { withPeers } from "../../runtime/optional-peers.ts";
import { checkChoice, checkCount } from "../../values/option-checks.ts";
import { checkOptionNames } from "../option-names.ts";
import { fileWriter } from "../output/file-writer.ts";
import type { ParquetWriterOptions } from "./parquet-options.ts";

/** Writes items as the rows of a Parquet file. No value is ever rounded. It needs the package hyparquet-writer. */
export function parquetWriter<Item extends object>(path: string, options: ParquetWriterOptions = {}): ItemWriter<Item> {
  checkOptionNames("parquet", options);
  checkChoice(options.compression, "compression", ["snappy", "gzip", "none"]);
  checkCount(options.rowGroupSize, "rowGroupSize");
  for (const [key, field] of Object.entries(options.fields ?? {})) {
    if (typeof field === "string") checkChoice(field, `fields.${key}`, ["double", "binary", "json"]);
  }
  return fileWriter(path, options, "parquet", async () => {
    const { parquetFormat } = await withPeers(
      "Writing Parquet",
      "hyparquet-writer",
      () => import("./parquet-format.ts"),
    );
    return parquetFormat(options);
  });
}
