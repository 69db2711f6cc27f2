import { Sql } from "../domain/sql.ts";
import { JobDefinitionError } from "../errors/errors.ts";
import type { ItemWriter } from "../item/item-writer.ts";
import { checkKeys, describeArgument } from "../values/option-checks.ts";
import type { DatabaseOption } from "./database.ts";

/** One statement, or several in order. */
export type Statements = Sql | readonly Sql[];

/** Runs the statements that `statementsFor` gives for each item. They are queued, and sent with the chunk's commit. */
export function sqlWriter<Item>(statementsFor: (item: Item) => Statements, options?: DatabaseOption): ItemWriter<Item> {
  checkStatements(statementsFor);
  return bulkSqlWriter((items) => items.flatMap((item) => statementsFor(item)), options);
}

/** The same, for statements that take many items at once. It may be given any part of a chunk, and never no items. */
export function bulkSqlWriter<Item>(
  statementsFor: (items: readonly Item[]) => Statements,
  options: DatabaseOption = {},
): ItemWriter<Item> {
  checkStatements(statementsFor);
  checkKeys(options, ["database"], "A SQL writer");
  return {
    kind: "sql",
    databases: [options.database],
    overwrites: () => true,
    open: () => ({
      pipelined: true,
      callsJobCode: true,
      write(items, { tx }) {
        for (const statement of [statementsFor(items)].flat()) {
          if (statement instanceof Sql) tx.defer(statement);
          else
            throw new JobDefinitionError(
              "A SQL writer's function must return sql`…` or a list of them, and not be async.",
            );
        }
      },
    }),
  };
}

function checkStatements(statementsFor: unknown): void {
  if (typeof statementsFor === "function") return;
  throw new JobDefinitionError(
    `A SQL writer takes a function that gives sql\`…\`, not ${describeArgument(statementsFor)}.`,
  );
}
