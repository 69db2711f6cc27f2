import type { Row } from "../domain/sql.ts";

/** Makes a row of values that stand in the order of its columns. */
export type RowMaker = (values: readonly unknown[]) => Row;

const MAX_KEPT = 100;

const kept = new Map<string, RowMaker>();

/** Kept from one result to the next, so that the pages of a table share their optimised code. */
export function rowMaker(names: readonly string[]): RowMaker {
  const id = names.join("\0");
  let make = kept.get(id);
  if (make) return make;
  if (kept.size >= MAX_KEPT) kept.clear();
  make = compiled(names) ?? ((values) => Object.fromEntries(names.map((name, at) => [name, values[at]])));
  kept.set(id, make);
  return make;
}

/** One object literal, in which each name is a quoted string. There `__proto__` would set the prototype. */
function compiled(names: readonly string[]): RowMaker | undefined {
  if (names.includes("__proto__")) return undefined;
  const source = `return { ${names.map((name, at) => `${JSON.stringify(name)}: values[${at}]`).join(", ")} };`;
  try {
    // oxlint-disable-next-line typescript/no-implied-eval
    return new Function("values", source) as RowMaker;
  } catch (error) {
    // Node was started with --disallow-code-generation-from-strings.
    if (error instanceof EvalError) return undefined;
    throw error;
  }
}
