import type { FieldContext } from "../fields/field.ts";
import type { TextInput } from "../lines/text-input.ts";
import { PREFIX } from "../records/record-layout.ts";
import type { RecordSyntax } from "../records/record-types.ts";
import { quoteOf, SEPARATORS, type LayoutOptions } from "./csv-layout.ts";
import { CsvParser } from "./csv-parser.ts";
import { anyOf, singleLinesFinder } from "./single-lines.ts";

/** Rows that are known by their first value. Each shows its own separator, as the first one in its line. */
export function csvSyntax(input: TextInput, options: LayoutOptions & FieldContext): RecordSyntax {
  const separators = options.separator === undefined ? SEPARATORS : [options.separator];
  const separator = new RegExp(`[${anyOf(separators)}]`);
  const blank = new RegExp(`^[\\s${anyOf(separators)}]*$`);
  const quote = quoteOf(options);
  return {
    isBlank: (line) => blank.test(line),

    singleLinesEnd: singleLinesFinder(input, options.separator ?? "", quote),

    startsWith(line, prefix) {
      const end = line.search(separator);
      const first = (end < 0 ? line : line.slice(0, end)).trim();
      return first === prefix || first === quote + prefix + quote;
    },

    parser(fields) {
      const parsers = new Map<string, CsvParser>();
      // A spreadsheet fills a header or trailer record to the width of the other rows.
      const width = PREFIX in fields ? Infinity : Object.keys(fields).length;
      return () => {
        const used = separator.exec(input.peekLine())?.[0] ?? options.separator ?? ",";
        const layout = { separator: used, width, ...(used === ";" && { doubtsPoint: true as const }) };
        const parser = parsers.get(used) ?? new CsvParser(input, layout, { ...options, fields });
        parsers.set(used, parser);
        return parser.next();
      };
    },
  };
}
