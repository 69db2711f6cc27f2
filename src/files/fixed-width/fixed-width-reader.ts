import type { StandardSchemaV1 } from "@standard-schema/spec";
import type { ItemReader } from "../../item/item-reader.ts";
import type { Fields, Spelling, TextFieldOptions } from "../fields/field.ts";
import { fileReader, type FileReaderOptions, type InputPath } from "../input/file-reader.ts";
import { SINGLE_LINES } from "../lines/line-format.ts";
import { checkOptionNames } from "../option-names.ts";
import { recordFormat, type RecordOptions } from "../records/record-format.ts";
import {
  checkFieldsOrTypes,
  type ReadItem,
  type ReadRecord,
  type RecordTypes,
  type Shape,
} from "../records/record-layout.ts";
import { fixedWidthSyntax } from "./fixed-width-syntax.ts";
import { recordEnd } from "./ruler.ts";
import { commonLength, type WidthOptions } from "./slots.ts";

export interface FixedWidthReaderOptions<Record = never>
  extends FileReaderOptions, RecordOptions<Record>, WidthOptions, Spelling, TextFieldOptions {}

/** Reads records whose fields have fixed widths, with or without line ends between them. */
export function fixedWidthReader<
  F extends Fields | undefined = undefined,
  Types extends RecordTypes | undefined = undefined,
  Group extends string | undefined = undefined,
  Schema extends StandardSchemaV1 | undefined = undefined,
>(
  path: InputPath,
  options: Shape<F, Types, Group, Schema> & Omit<FixedWidthReaderOptions<NoInfer<ReadRecord<F, Types>>>, "schema">,
): ItemReader<ReadItem<F, Types, Group, Schema>>;
export function fixedWidthReader(path: InputPath, options: FixedWidthReaderOptions & Shape = {}): ItemReader<unknown> {
  checkOptionNames("fixed width", options);
  checkFieldsOrTypes("fixedWidthReader", options, true);
  const length = commonLength(options);
  const { fields = {}, unit = "characters" } = options;
  // Where every field may be empty, a whole record of spaces is a record.
  const mayBeBlank =
    options.fields && Object.values(fields).every(({ type, isOptional }) => isOptional || type === "text");
  const format = recordFormat(
    "fixed width",
    { ...options, recordEnd: (encoding) => recordEnd(length, unit, encoding) },
    async (input) => {
      const syntax = await fixedWidthSyntax(input, options, mayBeBlank ? length : undefined);
      return { syntax, open: () => ({ ...SINGLE_LINES, next: syntax.parser(fields), state: () => undefined }) };
    },
  );
  return fileReader(path, options, format);
}
