import type { WriteScope } from "../domain/scope.ts";
import { JobDefinitionError } from "../errors/errors.ts";
import type { OpenWriter } from "../item/item-writer.ts";
import { absentColumns, refuseMisspeltColumns } from "../item/misspelt-columns.ts";
import { forwarding } from "../item/scope-use.ts";
import { show } from "../values/bad-value.ts";

/** The keys of a mapping that no item has had so far. It is undefined until there has been an item. */
export type AbsentKeys = readonly string[] | undefined;

/**
 * Refuses a mapping with a key that no item has, whose column would be left empty. Where the first items have a key that
 * is not written, and so may be the one that was meant, that is done before any row is. Otherwise the key may be an
 * optional one, and there is time until the last item.
 */
export function requiringKeys<Item extends object>(
  writer: OpenWriter<Item>,
  keys: readonly string[],
  stored: AbsentKeys,
  owner: string,
): OpenWriter<Item, AbsentKeys> {
  let absent = stored;
  const refusal = (key: string, hint: string): Error =>
    new JobDefinitionError(
      `${owner}: \`columns\` maps ${show(key)}, which ${hint}. If the key is optional, give it to the items with undefined.`,
    );
  return {
    pipelined: writer.pipelined ?? false,
    write: forwarding([writer.write], (items: readonly Item[], scope: WriteScope) => {
      if (absent?.length === 0) return writer.write(items, scope);
      const rows = items.filter((item) => typeof item === "object" && item !== null);
      const missing = absentColumns(rows, absent ?? keys);
      if (!absent && missing[0] !== undefined) {
        refuseMisspeltColumns(rows, keys, owner);
        const others = new Set(rows.flatMap((row) => Object.keys(row)).filter((key) => !keys.includes(key)));
        if (others.size > 0) throw refusal(missing[0], `the items lack. They have ${[...others].map(show).join(", ")}`);
      }
      absent = missing;
      return writer.write(items, scope);
    }),
    flush: () => absent,
    finish() {
      if (absent?.[0] !== undefined) throw refusal(absent[0], "no item had");
      return absent;
    },
  };
}
