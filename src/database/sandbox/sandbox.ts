import type { Table } from "../../domain/transaction.ts";
import { DryRunRefusedError, messageOf, TransactionError } from "../../errors/errors.ts";
import type { Awaitable } from "../../runtime/awaitable.ts";
import type { Sandboxed } from "../ambient.ts";
import { dialectOf } from "../dialect.ts";
import type { Connection, Driver, Guard, Statement, UserStatement } from "../driver.ts";
import { leadingWords } from "../script.ts";
import { namesIn, tablesIn, writesIn } from "../sql-text.ts";
import { facade } from "../transactional/facade.ts";
import { Footprint } from "./footprint.ts";
import type { SandboxRules } from "./sandbox-rules.ts";
import { EMPTY_TRANSACTION, SharedTransaction } from "./shared-transaction.ts";
import { spooled } from "./spooled-cursor.ts";

const ALTERS_SESSION =
  "It leaves a variable, a temporary object or a setting in the session, and a dry run has one session for all its steps";

/** What may stand between a verb and its table. */
const BEFORE_TABLE = new Set(
  "into from table only ignore or replace rollback abort fail low_priority quick".split(" "),
);

/**
 * A database in which nothing lasts. All its transactions run in one that is never committed, and its queries see
 * what they have written. If the process dies, the database rolls that back by itself.
 */
export class Sandbox implements Sandboxed {
  /** Stands in for the real one. */
  readonly driver: Driver;
  readonly #real: Driver;
  readonly #rules: SandboxRules;
  readonly #shared: SharedTransaction;
  readonly #footprint: Footprint | undefined;
  /** The tables that the transaction in hand writes to, whose rows a query outside it must not see. */
  readonly #written = new Set<string>();

  /** `footprints` is shared by the sandboxes of one dry run. */
  static async around(real: Driver, footprints = new Set<Footprint>()): Promise<Sandbox> {
    const rules = await real.sandboxRules();
    return new Sandbox(real, rules, rules.namespaces && new Footprint(rules.namespaces, footprints));
  }

  private constructor(real: Driver, rules: SandboxRules, footprint: Footprint | undefined) {
    const shared = new SharedTransaction(real, rules, () => this.#written.clear());
    const beginNow = real.beginNow?.bind(real);
    const overrides: Partial<Driver> = {
      file: undefined,
      parse: (script) => real.parse(script).map((each) => this.#vet(each)),
      insert: (table, ...rest) => real.insert(this.#admit(table), ...rest),
      insertItems: (table, ...rest) => real.insertItems?.(this.#admit(table), ...rest),
      begin: ({ isEmpty }) => (isEmpty ? EMPTY_TRANSACTION : shared.begin()),
      beginNow: beginNow && (() => shared.beginNow(beginNow)),
      beginEarly: undefined,
      read: (query) =>
        shared.hasBegun ? this.#query(query.text, (each) => each.run([query])) : real.read(this.#admitQuery(query)),
      cursor: (query) =>
        shared.hasBegun
          ? this.#query(query.text, async (each) => spooled(await rules.cursor(each, query)))
          : real.cursor(this.#admitQuery(query)),
      // Where a change of the schema is refused, the catalogue is the same for all.
      table: (name) =>
        shared.hasBegun && dialectOf(real).hasTransactionalDdl
          ? real.table(name, (query) => shared.query((each) => each.run([query])))
          : real.table(name),
      // It has no rival to end, and must end no real run's transaction.
      evict() {},
      close: () => shared.close().finally(() => real.close()),
    };
    this.driver = facade(real, overrides) as Driver;
    this.#real = real;
    this.#rules = rules;
    this.#shared = shared;
    this.#footprint = footprint;
  }

  get hasBegun(): boolean {
    return this.#shared.hasBegun;
  }

  /** Throws if something has lasted after all, as through a trigger that the account cannot see. */
  checkUnchanged(): void {
    const cause = this.#shared.lasting;
    if (cause === undefined) return;
    throw new TransactionError(`The dry run may have changed ${this.#real.location} for good. ${messageOf(cause)}`, {
      cause,
    });
  }

  readerFor(text: string): Guard {
    const refuse = (message: string): Error => new DryRunRefusedError(message);
    return {
      vet: (script) => this.#real.parse(script).map((each) => ({ text: each.text, recovers: false })),
      refuse,
      lend: async (use) => this.#query(text, ({ native }) => use(native)),
      lendNow() {
        throw refuse("A pool cannot be used synchronously.");
      },
    };
  }

  /** For a query that comes before the transaction, and so runs on a connection of the pool. */
  #admitQuery(query: Statement): Statement {
    this.#footprint?.note(query.text, { mayWrite: false });
    return query;
  }

  #query<T>(text: string, work: (connection: Connection) => Awaitable<T>): Awaitable<T> {
    return this.#shared.query((connection) => {
      const refusal = this.#whyNoQuery(text) ?? this.#rules.refusalOf(text);
      if (refusal !== undefined) throw new DryRunRefusedError(cannotRun(refusal));
      this.#footprint?.note(text, { mayWrite: false });
      if (this.#shared.isInTransaction) this.#refuseDirtyRead(text);
      return work(connection);
    });
  }

  /** Not every database can make a part of a transaction read-only. */
  #whyNoQuery(text: string): string | undefined {
    if (this.#real.parse(text).some(({ control }) => control)) return "It would end the dry run's transaction";
    const writes = /^(insert|update|delete|replace|merge|create|alter|drop)\b/.test(leadingWords(text, false));
    return writes ? "It writes outside the transaction of a writer or tasklet" : undefined;
  }

  #refuseDirtyRead(text: string): void {
    const table = tablesIn(text.replaceAll(/\b(not|left)\s/gi, "")).find((name) => this.#written.has(name));
    if (table === undefined) return;
    throw new DryRunRefusedError(
      `Table ${table} is read outside a transaction that has written to it and is still open. A real run would not see ` +
        "those rows yet, and a dry run cannot hide them. Read it before the write, or through tx. An atomic step has one transaction for all its chunks.",
    );
  }

  #vet(statement: UserStatement): UserStatement {
    const standIn = this.#rules.standIn?.(statement.text);
    if (standIn !== undefined) return { ...statement, text: standIn };
    this.#footprint?.note(statement.text, { mayWrite: true });
    const why = statement.altersSession ? ALTERS_SESSION : this.#rules.refusalOf(statement.text);
    for (const { names } of writesIn(statement.text.replaceAll(/[\w$]+["`]?\.(?=["`\w])|["`]/g, ""))) {
      this.#written.add(names.find((name) => !BEFORE_TABLE.has(name)) ?? "");
    }
    return { ...statement, refusal: statement.refusal ?? (why && cannotRun(why)) };
  }

  #admit(table: Table): Table {
    const text = `insert into ${table.name}`;
    this.#footprint?.note(text, { mayWrite: true });
    const why = this.#rules.refusalOf(text);
    if (why !== undefined) throw new DryRunRefusedError(cannotRun(why));
    this.#written.add(namesIn(table.name).at(-1) ?? "");
    return table;
  }
}

function cannotRun(why: string): string {
  return `A dry run has refused a statement, which has not run. ${why}. Leave it out when scope.dryRun is true.`;
}
