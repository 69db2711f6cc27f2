import { JobDefinitionError } from "../../domain/errors.ts";
import { show } from "../fields/bad-value.ts";
import { listTitles } from "../fields/header-matching.ts";
import type { OutputFormat } from "./output-format.ts";

/**
 * Keeps a wrong name among `columns` from passing for an empty column. A key that none of the first items has is
 * refused if they have one like it that is not written. Any other may be optional, and is reported if it never comes.
 */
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
      const missing = (absent ?? columns).filter((key) => !rows.some((row) => key in row));
      if (!absent && missing.length > 0) refuseMisspelt(path, missing, unwritten(rows, columns));
      absent = missing;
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

function unwritten(rows: readonly object[], columns: readonly string[]): string[] {
  const keys = new Set(rows.flatMap((row) => Object.keys(row)));
  for (const key of columns) keys.delete(key);
  return [...keys];
}

function refuseMisspelt(path: string, missing: readonly string[], others: readonly string[]): void {
  for (const key of missing) {
    const meant = others.find((other) => areAlike(key, other));
    if (meant === undefined) continue;
    throw new JobDefinitionError(
      `${path}: \`columns\` names ${show(key)}, which the items lack. Did you mean ${show(meant)}? ` +
        "If the column is to be empty, give the items that key with null.",
    );
  }
}

/** The same but for case and punctuation and, in names of some length, for one slip in two adjacent letters. */
function areAlike(first: string, second: string): boolean {
  const [a = "", b = ""] = [first, second].map((name) => name.toLowerCase().replace(/[\s_.-]/g, ""));
  let [start, end] = [0, 0];
  const shorter = Math.min(a.length, b.length);
  while (start < shorter && a[start] === b[start]) start++;
  while (start + end < shorter && a.at(-1 - end) === b.at(-1 - end)) end++;
  const [x = "", y = ""] = [a, b].map((name) => name.slice(start, name.length - end));
  const isSlip = Math.max(x.length, y.length) === 1 || (x.length === 2 && y === `${x[1]}${x[0]}`);
  // `line1` and `line2` are two columns.
  return a === b || (isSlip && a.length + b.length > 6 && !/\d/.test(x + y));
}
