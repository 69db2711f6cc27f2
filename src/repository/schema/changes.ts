import type { Ddl } from "./tables.ts";

/**
 * Gives the changes that lead from one version to the next. A statement that creates a table, a sequence or an index, or
 * adds one column, is passed over if that is there. Any other must be safe to repeat: where DDL commits by itself, a kill
 * leaves a migration half done, and it runs again from its start.
 */
export type Migration = (ddl: Ddl) => readonly (string | Change)[];

export interface Change {
  /** What it makes, in lower case, as `table` or `table.part`. It is not needed if the first of these is there. */
  readonly makes: readonly string[];
  readonly statements: readonly string[];
}

export function primaryKeyOf(table: string): string {
  return `${bare(table)}.primary`;
}

/** Runs `more` only where `creation` is needed. A table that is there may be another account's, which only that can alter. */
export function createdWith(creation: string, more: readonly string[]): Change {
  return { makes: madeBy(creation), statements: [creation, ...more] };
}

/** The statements that are still needed, given what is `made`, to which it adds what they make. */
export function statementsOf(changes: readonly (string | Change)[], made = new Set<string>()): string[] {
  return changes.flatMap((change) => {
    const { makes, statements } = typeof change === "string" ? { makes: madeBy(change), statements: [change] } : change;
    if (makes[0] !== undefined && made.has(makes[0])) return [];
    for (const name of makes) made.add(name);
    return statements;
  });
}

function madeBy(statement: string): string[] {
  const [, created] = /^CREATE (?:TABLE|SEQUENCE) (.+?)(?: \(|$)/.exec(statement) ?? [];
  if (created) return [bare(created), ...(statement.includes("PRIMARY KEY") ? [primaryKeyOf(created)] : [])];
  const pattern = /^CREATE (?:UNIQUE )?INDEX (\w+) ON (.+?) \(|^ALTER TABLE (.+?) ADD COLUMN (\w+)/;
  const [, index, indexed, table = indexed, part = index] = pattern.exec(statement) ?? [];
  return table && part ? [`${bare(table)}.${part.toLowerCase()}`] : [];
}

/** A table's name without its schema. */
function bare(table: string): string {
  return table.slice(table.lastIndexOf(".") + 1).toLowerCase();
}
