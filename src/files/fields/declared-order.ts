import { JobDefinitionError } from "../../errors/errors.ts";

/**
 * The entries of `fields` or `columns`, where their order counts. JavaScript lists a name that is a whole number before
 * all others, so its place is lost and it is refused.
 */
export function inDeclaredOrder<Value>(declared: Readonly<Record<string, Value>>): [string, Value][] {
  const entries = Object.entries(declared);
  const [first = ""] = entries[0] ?? [];
  if (entries.length < 2 || !/^(0|[1-9]\d{0,9})$/.test(first)) return entries;
  throw new JobDefinitionError(
    `The name "${first}" is a number, which JavaScript moves before all other names, and here their order counts. ` +
      `Choose one such as "n${first}". A writer also takes its \`columns\` as a list.`,
  );
}
