import type { Row } from "../../domain/sql.ts";
import { DryRunRefusedError } from "../../errors/errors.ts";
import { pathsIn, writesIn } from "../sql-text.ts";

/** SQL that runs, or a table that is looked at, when a name is used. */
export interface Link {
  readonly schema: string;
  readonly name: string;
  readonly text: string;
  /** Whether a write to the name is one to what `text` names, as with a view. */
  readonly isAlias: boolean;
}

/** From the rows of a catalogue, which have its `schema`, `name`, `text` and `kind`. */
export function toLink({ schema, name, text, kind }: Row): Link {
  return {
    schema: String(schema),
    name: String(name),
    text: typeof text === "string" ? text : "",
    isAlias: kind === "view",
  };
}

/** Where a connection is on its server. All names are in lower case. */
export interface Namespaces {
  /** The same for all connections that can reach each other's tables. */
  readonly server: string;
  /** The default one. */
  readonly schema: string;
  readonly links: readonly Link[];
}

/**
 * The tables that one sandbox has written to. Another on the same server has a transaction of its own, in which it would
 * miss those rows or wait for their locks, so it must keep off them.
 */
export class Footprint {
  readonly #server: string;
  readonly #schema: string;
  readonly #links = new Map<string, Link[]>();
  readonly #all: Set<Footprint>;
  readonly #written = new Set<string>();

  /** `all` are those of one dry run, which this one joins. */
  constructor({ server, schema, links }: Namespaces, all: Set<Footprint>) {
    this.#server = server;
    this.#schema = schema;
    this.#all = all.add(this);
    for (const link of links) {
      const table = `${link.schema}.${link.name}`;
      this.#links.set(table, [...(this.#links.get(table) ?? []), link]);
    }
  }

  /** Throws if some SQL may reach a table that another sandbox has written to. */
  note(text: string, { mayWrite }: { mayWrite: boolean }): void {
    const { used, written } = this.#reach(text);
    for (const other of this.#all) {
      if (other === this || other.#server !== this.#server) continue;
      const table = [...used].find((each) => other.#written.has(each));
      if (table === undefined) continue;
      throw new DryRunRefusedError(
        `The dry run has written to ${table} through a database whose default schema is ${other.#schema}, and cannot show ` +
          `that to one whose default schema is ${this.#schema}. Give the steps that use this table the same database.`,
      );
    }
    if (mayWrite) for (const table of written) this.#written.add(table);
  }

  #reach(text: string): { used: Set<string>; written: Set<string> } {
    const [used, written] = [new Set<string>(), new Set<string>()];
    const visit = (link: Pick<Link, "schema" | "text">, writesAll: boolean): void => {
      const targets = new Set(writesIn(link.text).flatMap(({ names }) => names));
      for (const path of pathsIn(link.text)) {
        const [schema, name = ""] = path.length > 1 ? path.slice(-2) : [link.schema, ...path];
        const [table, isWritten] = [`${schema}.${name}`, writesAll || targets.has(name)];
        if ((isWritten ? written : used).has(table)) continue;
        used.add(table);
        if (isWritten) written.add(table);
        for (const next of this.#links.get(table) ?? []) visit(next, isWritten && next.isAlias);
      }
    };
    visit({ schema: this.#schema, text }, false);
    return { used, written };
  }
}
