import { DatabaseError, DryRunRefusedError } from "../../errors/errors.ts";
import { outside, type Call, type Sandboxed } from "../ambient.ts";
import { statement, type Driver } from "../driver.ts";
import type { Library } from "./library.ts";

/** The pool may be used up by requests that wait for this chunk's locks. A rollback then frees them. */
const PATIENCE_MS = 10_000;

/** What differs, nothing if it is the same, or a promise while that is being found out. */
type Verdict = readonly string[] | Promise<readonly string[]>;

/** Finds out, once for each of the steps' databases, whether the pool's statements would mean the same there. */
export class SessionCheck {
  readonly #library: Library<unknown>;
  readonly #verdicts = new WeakMap<Driver, Verdict>();

  constructor(library: Library<unknown>) {
    this.#library = library;
  }

  /** Throws or rejects if the pool cannot join `call`. Returns nothing if it is known that it can. */
  admit(call: Call): Promise<void> | undefined {
    const verdict = this.#verdicts.get(call.driver) ?? this.#find(call.driver);
    if (verdict instanceof Promise) return call.track(() => patiently(verdict)).then((found) => refuseAny(call, found));
    refuseAny(call, verdict);
    return undefined;
  }

  /** The one of a dry run's databases that the pool leads to, if the dry run has written there. */
  async sandboxAmong(sandboxes: readonly Sandboxed[]): Promise<Sandboxed | undefined> {
    for (const each of sandboxes.filter(({ hasBegun }) => hasBegun)) {
      const differences = await (this.#verdicts.get(each.driver) ?? this.#find(each.driver));
      if (differences.length === 0) return each;
      if (differences.some((name) => ["server", "database", "search path"].includes(name))) continue;
      throw new DryRunRefusedError(
        `A transactional pool cannot see what the dry run has written in ${each.driver.location}, because it has another ${differences[0]}.`,
      );
    }
    return undefined;
  }

  #find(driver: Driver): Verdict {
    if (driver.dialect !== this.#library.dialect) return ["server"];
    const finding = outside(() => this.#compare(driver));
    this.#verdicts.set(driver, finding);
    finding.then(
      (differences) => this.#verdicts.set(driver, differences),
      () => this.#verdicts.delete(driver),
    );
    return finding;
  }

  async #compare(driver: Driver): Promise<string[]> {
    const theirs = await this.#library.describeSession().catch((error: unknown) => {
      throw driver.classify(error);
    });
    const [ours = {}] = await driver.read(statement(this.#library.sessionQuery));
    return Object.keys(ours).filter((name) => ours[name] !== theirs?.[name]);
  }
}

function refuseAny(call: Call, differences: readonly string[]): void {
  const [first] = differences;
  if (first === undefined) return;
  if (!call.isOpen) throw call.late();
  const zone = differences.includes("time zone")
    ? " A chunk on MySQL runs in UTC, so the pool's sessions must too."
    : "";
  throw call.refuse(
    `A transactional pool cannot join this step's transaction in ${call.driver.location}, because it has another ` +
      `${first}. Give the step { database: database(pool) }, or for a second database wrap the writer in ` +
      `atLeastOnce(writer, { database: database(pool) }).${zone}`,
  );
}

function patiently<T>(work: Promise<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    const message = "No connection of the application's pool came free within 10 s.";
    const timer = setTimeout(() => reject(new DatabaseError("connection", undefined, message)), PATIENCE_MS);
    void work.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}
