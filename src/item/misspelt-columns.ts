import { show } from "../values/bad-value.ts";
import { JobDefinitionError } from "../errors/errors.ts";

/** The keys among `columns` that none of the items has. */
export function absentColumns(items: readonly object[], columns: readonly string[]): string[] {
  return columns.filter((key) => !items.some((item) => key in item));
}

/**
 * Keeps a wrong name among a writer's `columns` from passing for an empty column. A key that none of the items has is
 * refused if they have one like it that is not written. Any other may be optional. A key that `isSpeltRight` holds no slip, but
 * the items may have it in another case.
 */
export function refuseMisspeltColumns(
  items: readonly object[],
  columns: readonly string[],
  writer: string,
  isSpeltRight = (_key: string): boolean => false,
): void {
  const absent = absentColumns(items, columns);
  if (absent.length === 0) return;
  const unwritten = [...new Set(items.flatMap((item) => Object.keys(item)))].filter((key) => !columns.includes(key));
  for (const key of absent) {
    const meant = unwritten.find((other) => areAlike(key, other, !isSpeltRight(key)));
    if (meant === undefined) continue;
    throw new JobDefinitionError(
      `${writer}: \`columns\` names ${show(key)}, which the items lack. Did you mean ${show(meant)}? ` +
        "If the column is to be empty, give the items that key with null.",
    );
  }
}

/** The same but for case and punctuation and, in names of some length, for one slip in two adjacent letters. */
function areAlike(first: string, second: string, maySlip: boolean): boolean {
  const [a = "", b = ""] = [first, second].map((name) => name.toLowerCase().replace(/[\s_.-]/g, ""));
  let [start, end] = [0, 0];
  const shorter = Math.min(a.length, b.length);
  while (start < shorter && a[start] === b[start]) start++;
  while (start + end < shorter && a.at(-1 - end) === b.at(-1 - end)) end++;
  const [x = "", y = ""] = [a, b].map((name) => name.slice(start, name.length - end));
  const isSlip = Math.max(x.length, y.length) === 1 || (x.length === 2 && y === `${x[1]}${x[0]}`);
  // `line1` and `line2` are two columns.
  return a === b || (maySlip && isSlip && a.length + b.length > 6 && !/\d/.test(x + y));
}
