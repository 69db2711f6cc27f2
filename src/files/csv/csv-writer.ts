import { isDeepStrictEqual } from "node:util";
import { JobDefinitionError } from "../../errors/errors.ts";
import { isFromDatabase, sourceKinds, sourceOf } from "../../item/item-source.ts";
import type { ItemWriter } from "../../item/item-writer.ts";
import { inColumn } from "../../values/bad-value.ts";
import { checkChoice } from "../../values/option-checks.ts";
import type { Fields, Spelling } from "../fields/field.ts";
import { checkOptionNames, refuseOption } from "../option-names.ts";
import { fileWriter, type TextWriterOptions } from "../output/file-writer.ts";
import {
  checkItemKeys,
  keysOf,
  layoutChanged,
  titlesOf,
  type Columns,
  type Output,
  type OutputFormat,
} from "../output/output-format.ts";
import { checkControlRecords, type ControlOptions, type RecordTypes } from "../records/record-layout.ts";
import { asRow, byType, cellPrinter, withControlRecords, type FieldsFor, type Row } from "../records/record-writer.ts";
import type { Counted } from "../records/totals.ts";
import { checkNullAs, type NullOptions } from "./empty-values.ts";
import { withArrayLiterals } from "./array-literals.ts";
import { RowEncoder } from "./row-encoder.ts";
import { checkDialect } from "./row-splitter.ts";

export interface CsvWriterOptions<Item, F = Fields>
  extends TextWriterOptions, ControlOptions<Item>, NullOptions, Pick<Spelling, "decimalMark" | "centuryStart"> {
  /** The keys to write, in order, or an object from each key to its title. By default, the keys of the first item. */
  readonly columns?: Columns<Item> | undefined;
  /** In place of `columns`: the keys to write, each checked and spelled as its field says. */
  readonly fields?: F | undefined;
  /** In place of `columns`: each item is written, under no titles, in the layout that its `type` names. */
  readonly types?: RecordTypes | undefined;
  /** False to leave out the row of titles. */
  readonly header?: boolean | undefined;
  /** One ASCII character. The default is a comma, or a tab if the path ends in `.tsv`. */
  readonly separator?: string | undefined;
  /** The default is a line feed. */
  readonly lineEnd?: "\n" | "\r\n" | undefined;
  /** Whether to quote every value but null. By default, only those that need it are quoted. */
  readonly quoteAll?: boolean | undefined;
  /** For files that only programs read: text that a spreadsheet would run as a formula gets no leading apostrophe. */
  readonly verbatim?: boolean | undefined;
}

interface CsvState {
  /** The keys being written, once there has been an item. */
  readonly keys: readonly string[] | undefined;
  readonly begun: boolean;
  /** How many values have been guarded, in this file and those before it. */
  readonly guarded: number;
}

/** Writes items as rows of CSV or TSV. Bytes are written in hexadecimal, and an object or array as JSON. */
export function csvWriter<Item extends object, F extends Fields = Fields>(
  path: string,
  options?: CsvWriterOptions<NoInfer<Counted<Item>>, FieldsFor<Item, F>>,
): ItemWriter<Item>;
export function csvWriter<Item extends object>(path: string, options: CsvWriterOptions<Item> = {}): ItemWriter<Item> {
  checkOptionNames("csv", options);
  checkDialect({ separator: options.separator });
  refuseOption(options, "escape", "csvWriter doubles its quotes, and takes no `escape`.");
  checkNullAs(options, options.separator);
  checkChoice(Reflect.get(options, "quote"), "quote", ['"']);
  checkChoice(options.lineEnd, "lineEnd", ["\n", "\r\n"]);
  if ((options.separator ?? "") > "\x7f" || (options.separator ?? "").length > 1)
    throw new JobDefinitionError("csvWriter's `separator` must be one ASCII character.");
  if ([options.columns, options.fields, options.types].filter(Boolean).length > 1) {
    throw new JobDefinitionError("csvWriter takes only one of `columns`, `fields` and `types`.");
  }
  if (options.decimalMark === "," && !options.fields && !options.types) {
    throw new JobDefinitionError("csvWriter needs `fields` with `decimalMark`, to tell decimals from text.");
  }
  checkControlRecords(options);
  return fileWriter(path, options, "csv", async (scope) =>
    withArrayLiterals(
      csvFormat(path, options as CsvWriterOptions<object>, isFromDatabase(sourceOf(scope)?.store)),
      await sourceKinds(scope),
    ),
  );
}

function csvFormat(path: string, options: CsvWriterOptions<object>, isStored: boolean): OutputFormat<object, unknown> {
  const { fields, types, lineEnd = "\n", quoteAll = false, verbatim = false, nullAs } = options;
  const separator = options.separator ?? (/\.tsv(\.gz)?$/i.test(path) ? "\t" : ",");
  const titles = titlesOf(options);
  const given = titles && [...titles.keys()];
  const cellsOf = types
    ? byType(types, (layout) => cellPrinter(layout, options))
    : fields && cellPrinter(fields, options);
  const rows = new RowEncoder({ separator, lineEnd, quoteAll, verbatim, nullAs, isStored });

  const begin = (keys: readonly string[] | undefined, { begun }: CsvState): void => {
    rows.begin();
    if (begun || !keys || options.header === false || types) return;
    rows.row(keys.map((key) => titles?.get(key) ?? key));
  };
  const output = (): Output => (options.encoding === undefined ? rows.bytes() : rows.bytes().toString());

  /** The fast path, and the keys that it was made for. They differ only if the first item was rolled back. */
  let fast: { readonly keys: readonly string[]; readonly add: (item: unknown) => boolean } | undefined;
  const fastPath = (keys: readonly string[]): ((item: unknown) => boolean) => {
    if (fast?.keys !== keys) {
      const columns = keys.map((key) => ({ key, print: fields?.[key]?.printer(options) }));
      fast = { keys, add: types ? () => false : rows.itemEncoder(columns, given ? "any" : "no others") };
    }
    return fast.add;
  };

  const body: OutputFormat<object, CsvState> = {
    layout: [separator, lineEnd, options.decimalMark, ...(nullAs ? [nullAs] : [])],
    start: (previous) => ({ keys: undefined, guarded: 0, ...previous, begun: false }),
    encode(items, state) {
      const keys = given ?? state.keys ?? keysOf(asRow(items[0]));
      if (state.keys && keys !== state.keys && !isDeepStrictEqual(keys, state.keys)) throw layoutChanged(path);
      begin(keys, state);
      const addUsual = fastPath(keys);
      for (const item of items) {
        if (addUsual(item)) continue;
        if (cellsOf) rows.row(cellsOf(asRow(item)));
        else writeRow(rows, asRow(item), keys, !given);
      }
      return { output: output(), state: { keys, begun: true, guarded: state.guarded + rows.guarded } };
    },
    end(state) {
      begin(given, state);
      return output();
    },
    report({ guarded }, { context, log }) {
      if (guarded === 0) return;
      context.set("guardedFormulas", { ...context.get<object>("guardedFormulas"), [path]: guarded });
      log.warn(
        `${path}: ${guarded} ${guarded === 1 ? "value" : "values"} that a spreadsheet would run as a formula got a leading apostrophe. ` +
          "If only programs read this file, set `verbatim: true`.",
        { guarded },
      );
    },
  };
  return withControlRecords(body, options, (layout, row) => {
    rows.begin();
    rows.row(cellPrinter(layout, options)(row));
    return rows.bytes().toString();
  });
}

/** With `refusesOthers`, an item must have no value that `keys` leave out. */
function writeRow(rows: RowEncoder, row: Row, keys: readonly string[], refusesOthers: boolean): void {
  let at = 0;
  try {
    // Most items have the columns' keys in the columns' order, and for…in is the fastest way to their values.
    for (const key in row) {
      if (key !== keys[at]) {
        if (refusesOthers) checkItemKeys(row, keys);
        break;
      }
      rows.cell(row[key]);
      at++;
    }
    for (; at < keys.length; at++) rows.cell(row[keys[at] ?? ""]);
  } catch (error) {
    throw inColumn(keys[at] ?? "", error);
  }
  rows.endRow();
}
