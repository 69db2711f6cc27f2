import { absentColumns, refuseMisspeltColumns } from "../../item/misspelt-columns.ts";
import { listTitles } from "../fields/header-matching.ts";
import type { OutputFormat } from "./output-format.ts";

/** Refuses a name among `columns` that the first items show to be misspelt, and reports one that no item ever has. */
export function withColumnCheck<Item, State>(
  format: OutputFormat<Item, State>,
  path: string,
  columns: readonly string[],
): OutputFormat<Item, State> {
  let absent: readonly string[] | undefined;
  return {
    layout: format.layout,
    start: (previous) => format.start(previous),
    encode(items, state) {
      const encoded = format.encode(items, state);
      // The format has refused any item that is no object.
      const rows = items as readonly object[];
      if (!absent) refuseMisspeltColumns(rows, columns, path);
      absent = absentColumns(rows, absent ?? columns);
      return encoded;
    },
    end: (state) => format.end(state),
    ...(format.convert && { convert: format.convert.bind(format) }),
    report(state, scope) {
      format.report?.(state, scope);
      if (!absent?.length) return;
      scope.log.warn(`${path}: no item had the key ${listTitles(absent)} of \`columns\`, so that column is empty.`);
    },
  };
}
