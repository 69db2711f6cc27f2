import { randomBytes } from "node:crypto";
import { loggedMessage, storable } from "../domain/failure.ts";
import { isTransient } from "../domain/retry.ts";
import { KEPT_LINES, storeLogLines, type LogLine } from "../repository/history/log-lines.ts";
import type { Store } from "../repository/job-repository.ts";
import type { LogFields, MaskedEntry } from "../secrets/log.ts";
import { settlesWithin } from "./abort.ts";

const STORE_EVERY_MS = 1000;
/** Enough for a commit, so that a script which exits as soon as its launch returns still has its last lines stored. */
const END_GRACE_MS = 50;
const LONGEST_LINE = 1000;
/** Bounds the memory of a long-lived process whose lines cannot be stored. */
const MOST_EXECUTIONS = 100;

type Sink = (entry: MaskedEntry) => void;

/**
 * Keeps what executions log in the repository, so that it can be read from anywhere. Lines are gathered and stored in
 * transactions of their own: no step waits for one, or learns that it has failed.
 */
export class LogRecorder {
  readonly #store: Store;
  readonly #sink: Sink;
  /** By execution, and then by level. */
  readonly #unstored = new Map<number, Map<string, LogLine[]>>();
  #writer: string | undefined;
  #count = 0;
  #isScheduled = false;
  #storing: Promise<void> | undefined;

  constructor(store: Store, sink: Sink) {
    this.#store = store;
    this.#sink = sink;
  }

  /** The sink for one execution's entries. It hands them on as well. */
  of(executionId: number): Sink {
    return (entry) => {
      const { level } = entry;
      if (level !== "debug") this.#add(executionId, this.#lineOf(level, entry));
      this.#sink(entry);
    };
  }

  /** Stores the last lines of an execution that has ended. If that takes long, it goes on until the repository closes. */
  async finish(executionId: number): Promise<void> {
    if (!this.#unstored.has(executionId)) return;
    const flushing = this.flush(executionId);
    this.#store.closeAfter(flushing);
    await settlesWithin(flushing, END_GRACE_MS);
  }

  /** Tries once to store what an execution has logged, or all of them. It never rejects, and gives up within seconds. */
  async flush(executionId?: number): Promise<void> {
    // One at a time, so that the log takes one connection at most.
    while (this.#storing) await this.#storing;
    const ids = executionId === undefined ? [...this.#unstored.keys()] : [executionId];
    await (this.#storing = this.#storeAll(ids).finally(() => (this.#storing = undefined)));
  }

  #lineOf(level: LogLine["level"], { message, fields, flattened = [] }: MaskedEntry): LogLine {
    const time = Date.now();
    this.#writer ??= randomBytes(5).toString("hex");
    const { job: _job, executionId: _id, partition: _partition, step, ...own } = fields;
    return {
      key: time.toString(16).padStart(12, "0") + this.#writer + (this.#count++).toString(16).padStart(10, "0"),
      time,
      level,
      step: typeof step === "string" ? storable(step, 100) : null,
      message: storable(message + describeFields(own, flattened), LONGEST_LINE),
    };
  }

  #add(executionId: number, line: LogLine): void {
    const levels = this.#unstored.get(executionId) ?? new Map<string, LogLine[]>();
    const lines = levels.get(line.level) ?? [];
    this.#unstored.set(executionId, levels.set(line.level, lines));
    if (lines.push(line) >= 2 * KEPT_LINES) lines.splice(0, KEPT_LINES);
    const [oldest = executionId] = this.#unstored.keys();
    if (this.#unstored.size > MOST_EXECUTIONS) this.#unstored.delete(oldest);
    this.#storeSoon();
  }

  #storeSoon(): void {
    if (this.#isScheduled) return;
    this.#isScheduled = true;
    setTimeout(() => {
      void this.flush().then(() => {
        this.#isScheduled = false;
        if (this.#unstored.size > 0) this.#storeSoon();
      });
    }, STORE_EVERY_MS).unref();
  }

  async #storeAll(executionIds: readonly number[]): Promise<void> {
    for (const id of executionIds) {
      const levels = this.#unstored.get(id);
      if (!levels) continue;
      const batch = [...levels.values()].map((lines) => lines.slice(-KEPT_LINES));
      const storedUpTo = new Set(batch.map((lines) => lines.at(-1)));
      try {
        await storeLogLines(this.#store, id, batch);
      } catch (error) {
        // The lines wait for a database that is busy or away. One that refuses them would refuse them again.
        if (isTransient(error) || isTimeout(error)) return;
      }
      for (const [level, lines] of levels) {
        lines.splice(0, lines.findIndex((line) => storedUpTo.has(line)) + 1);
        if (lines.length === 0) levels.delete(level);
      }
      if (levels.size === 0 && this.#unstored.get(id) === levels) this.#unstored.delete(id);
    }
  }
}

function isTimeout(error: unknown): boolean {
  return error instanceof DOMException && error.name === "TimeoutError";
}

/** An object may be a record, whose content the log does not keep. */
const AN_OBJECT = "…";

function describeFields(fields: LogFields, flattened: readonly string[]): string {
  return Object.entries(fields)
    .filter(([, value]) => value !== undefined)
    .map(([name, value]) => ` ${name}=${flattened.includes(name) ? AN_OBJECT : describeValue(value)}`)
    .join("");
}

function describeValue(value: unknown): string {
  if (value instanceof Error) return JSON.stringify(loggedMessage(value));
  if (typeof value === "string" || value instanceof Date) return JSON.stringify(value);
  if (typeof value === "number" || typeof value === "bigint" || typeof value === "boolean") return String(value);
  return value === null ? "null" : AN_OBJECT;
}
