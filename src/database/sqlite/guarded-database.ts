import type BetterSqlite from "better-sqlite3";
import type { Guard } from "../driver.ts";
import { controlOf } from "../script.ts";

type Database = BetterSqlite.Database;

/** A better-sqlite3 database whose statements run in the chunk's transaction, and cannot end it. */
export function guardedDatabase(guard: Guard): object {
  const use = <T>(work: (db: Database) => T, recovers = false): T =>
    guard.lendNow((native) => work(native as Database), recovers);

  const exec = (script: string): void => {
    for (const { text, recovers } of guard.vet(script)) use((db) => db.prepare(text).run(), recovers);
  };

  const prepare = (text: string): object => {
    if (controlOf(text, false) !== undefined) {
      const run = (): BetterSqlite.RunResult => (exec(text), { changes: 0, lastInsertRowid: 0 });
      return { source: text, reader: false, run };
    }
    // A pragma takes effect as soon as it is prepared, so the guard must see the text first.
    guard.vet(text);
    const prepared = use((db) => db.prepare(text));
    const guardedStatement: object = new Proxy(prepared, {
      get(target, key) {
        if (key === "database") return facade;
        const member: unknown = Reflect.get(target, key);
        if (typeof member !== "function") return member;
        return (...args: unknown[]): unknown =>
          use(() => {
            // An iterator left open would make the connection refuse the commit.
            if (key === "iterate") return target.all(...args).values();
            const result: unknown = Reflect.apply(member, target, args);
            return result === target ? guardedStatement : result;
          });
      },
    });
    return guardedStatement;
  };

  const transaction = (work: (...args: unknown[]) => unknown): object => {
    const nested = (...args: unknown[]): unknown => {
      exec("begin");
      let outcome = "rollback";
      try {
        const result = work(...args);
        outcome = "commit";
        return result;
      } finally {
        exec(outcome);
      }
    };
    return Object.assign(nested, { default: nested, deferred: nested, immediate: nested, exclusive: nested });
  };

  const facade: object = {
    open: true,
    inTransaction: true,
    prepare,
    transaction,
    exec: (script: string) => (exec(script), facade),
    pragma: (source: string, options?: BetterSqlite.PragmaOptions) => {
      guard.vet(`pragma ${source}`);
      return use((db) => db.pragma(source, options));
    },
    close: () => facade,
  };
  return facade;
}
