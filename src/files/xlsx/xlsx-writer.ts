import { JobDefinitionError } from "../../errors/errors.ts";
import type { ItemWriter } from "../../item/item-writer.ts";
import { withPeers } from "../../runtime/optional-peers.ts";
import { checkOptionNames } from "../option-names.ts";
import { fileWriter } from "../output/file-writer.ts";
import type { Row } from "../records/record-writer.ts";
import type { XlsxWriterOptions } from "./xlsx-options.ts";

/** Writes items as the rows of an Excel workbook. Text stays text, whatever it looks like. It needs the package yazl. */
export function xlsxWriter<Item extends object>(
  path: string,
  options: XlsxWriterOptions<NoInfer<Item>> = {},
): ItemWriter<Item> {
  checkOptionNames("xlsx", options);
  if (options.fields && options.columns)
    throw new JobDefinitionError("Give xlsxWriter `fields` or `columns`, not both.");
  if (!/^(?!')[^\\/?*:[\]\p{Cc}]{1,31}(?<!')$/u.test(options.sheet ?? "Sheet1")) {
    throw new JobDefinitionError(
      `A \`sheet\` name has 1 to 31 characters, none of \\ / ? * : [ ], and no apostrophe at an end. "${options.sheet}" will not do.`,
    );
  }
  return fileWriter(path, options, "xlsx", async () => {
    const { SheetFormat } = await withPeers("Writing xlsx", "yazl", () => import("./sheet-format.ts"));
    return new SheetFormat(path, options as XlsxWriterOptions<Row>);
  });
}
