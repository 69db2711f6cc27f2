import type { DatabaseTransaction } from "../../database/database-transaction.ts";
import { dialectOf, type Definition } from "../../database/dialect.ts";
import { callsIn, namesIn, tablesIn, writesIn } from "../../database/sql-text.ts";
import { sql } from "../../domain/sql.ts";

/** What a step's statements are held against, to tell whether they may put a row in a reader's way. */
export interface Exposure {
  /** The text of a query that gives the reader's rows. */
  readonly query: string;
  /** The columns whose change moves a row. */
  readonly key: readonly string[];
  /** Set for a key of one whole number. If an insert leaves that to the database, its row comes after the last. */
  readonly serial?: string | undefined;
}

/** A column, or a list of them, on the left of an assignment. */
const ASSIGNED = /(?:\bset\b|\bupdate\b|,)\s*(\([^()]*\)|[^\s,=()]+)\s*=/gi;

/** A column that a trigger sets in the row which is being written. */
const ASSIGNED_TO_NEW = /(?:^|[;,]|\b(?:set|begin|then|else|into)\b)\s*new\.(\S+?)\s*(?::?=|;|\bfrom\b)/gi;

/** Whether a query gives one of the columns of `key` under a name of its own making. */
export function computesKey(query: string, key: readonly string[]): boolean {
  const words = namesIn(query);
  const isKey = (word: string): boolean => key.some((name) => name.toLowerCase() === word);
  return words.some((word, at) => words[at - 1] === "as" && words[at - 2] !== word && isKey(word));
}

/**
 * Tells whether a statement may add a row to those of a reader, or change a row's key. It follows the views, triggers
 * and routines that the catalogue shows, and errs towards yes, which costs only time.
 */
export class OwnWrites {
  readonly #exposure: Exposure;
  readonly #definitions = new Map<string, Definition[]>();
  #source: Reach | undefined;

  constructor(exposure: Exposure) {
    this.#exposure = exposure;
  }

  /** With `isOfKnownRows` it is an insert whose keys are all there already, so that only its triggers count. */
  async mayChangeRows(statement: string, isOfKnownRows: boolean, tx: DatabaseTransaction): Promise<boolean> {
    const texts = new Set<string | null>([statement]);
    for (const text of texts) {
      if (text === null || (text !== statement && /\b(?:execute|prepare)\b/i.test(text))) return true;
      const calls = callsIn(text);
      const writes = writesIn(text);
      await this.#lookUp([...calls, ...writes.flatMap(({ names }) => names)], tx);
      for (const routine of this.#known(calls, "routine")) texts.add(routine.text);
      for (const { verb, names, columns } of writes) {
        const source = (this.#source ??= await this.#reach(tablesIn(this.#exposure.query), tx));
        const target = await this.#reach(names, tx);
        const isRead = (name: string): boolean => source.tables.has(name);
        if (source.texts.includes(null) || target.texts.includes(null)) return true;
        if ([...target.tables].some(isRead) && !(isOfKnownRows && text === statement)) {
          const isAnyKey = !names.some(isRead) || this.#isComputed(source);
          if (this.#isInTheWay(text, verb, columns, isAnyKey)) return true;
        }
        for (const trigger of this.#known([...target.tables], "trigger")) {
          if (!fires(trigger, text)) continue;
          if (isRead(trigger.name) && /update/i.test(trigger.events) && this.#assignsKey(trigger.text, ASSIGNED_TO_NEW))
            return true;
          texts.add(trigger.text);
        }
      }
    }
    return false;
  }

  #isInTheWay(text: string, verb: string, columns: string | undefined, isAnyKey: boolean): boolean {
    if (verb === "delete") return false;
    const { serial, key } = this.#exposure;
    const isGenerated = serial !== undefined && columns !== undefined && !hasAny(columns, [serial, "select", "with"]);
    if (verb === "merge" || (verb !== "update" && !isGenerated)) return true;
    return (isAnyKey && key.length > 0) || this.#assignsKey(text, ASSIGNED);
  }

  #assignsKey(text: string | null, assignment: RegExp): boolean {
    return [...(text ?? "").matchAll(assignment)].some(([, left = ""]) => hasAny(left, this.#exposure.key));
  }

  #isComputed({ texts }: Reach): boolean {
    const { query, key } = this.#exposure;
    return [query, ...texts].some((text) => computesKey(text ?? "", key) || /^create view \S+\s*\(/i.test(text ?? ""));
  }

  /** The tables behind `names`, through any depth of views. */
  async #reach(names: readonly string[], tx: DatabaseTransaction): Promise<Reach> {
    const reach: Reach = { tables: new Set(), texts: [] };
    for (let next = names; next.length > 0;) {
      await this.#lookUp(next, tx);
      const texts = [...this.#known(next, "view"), ...this.#known(next, "routine")].map(({ text }) => text);
      for (const name of next) reach.tables.add(name);
      reach.texts.push(...texts);
      next = texts.flatMap((text) => tablesIn(text ?? "")).filter((name) => !reach.tables.has(name));
    }
    return reach;
  }

  /** It asks in the step's own transaction, since a pool may have no other connection to give. */
  async #lookUp(names: readonly string[], tx: DatabaseTransaction): Promise<void> {
    const unknown = [...new Set(names)].filter((name) => !this.#definitions.has(name));
    if (unknown.length === 0) return;
    const found = await tx.query<Definition>(dialectOf(tx.driver).definitions(sql.join(unknown)));
    for (const name of unknown)
      this.#definitions.set(
        name,
        found.filter((each) => each.name === name),
      );
  }

  #known(names: readonly string[], kind: Definition["kind"]): Definition[] {
    return names.flatMap((name) => this.#definitions.get(name) ?? []).filter((each) => each.kind === kind);
  }
}

interface Reach {
  readonly tables: Set<string>;
  /** Of the views and functions on the way. */
  readonly texts: (string | null)[];
}

function fires({ events }: Definition, statement: string): boolean {
  const verbs = namesIn(events).filter((word) => /^(?:insert|update|delete)$/.test(word));
  return hasAny(statement, [...verbs, "merge", "replace"]);
}

function hasAny(text: string, names: readonly string[]): boolean {
  const words = namesIn(text);
  return names.some((name) => words.includes(name.toLowerCase()));
}
