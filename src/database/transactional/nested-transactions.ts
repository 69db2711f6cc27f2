import { AsyncResource } from "node:async_hooks";
import { TransactionError } from "../../errors/errors.ts";
import type { Call, Nesting } from "../ambient.ts";
import { Lineage } from "./lineage.ts";

/** The chunk's transaction, or one that the application has begun inside it. */
export class Level {
  state: "waiting" | "open" | "ended" = "waiting";
  parent: Level | undefined;
  /** The one transaction that is open inside it. */
  child: Level | undefined;
  /** What is to run in it once it is open and has no child, oldest first. */
  readonly queue: ((level: Level) => void)[] = [];

  /** What puts back the settings that are to end with it, newest first. A rollback does that by itself. */
  readonly restores: (() => void)[] = [];

  get savepoint(): string {
    return this.parent ? `${this.parent.savepoint}_1` : "batchwright_app";
  }

  isWithin(outer: Level): boolean {
    return this === outer || (this.parent?.isWithin(outer) ?? false);
  }
}

/** As long as pools commonly wait for a connection. */
const STALL_MS = 60_000;

const STALLED =
  "A transaction that the application began has sent nothing for a minute, while other statements wait for its end. " +
  "In a chunk they share one connection, so it must not wait for work that was started outside it.";

const lineage = new Lineage<Level>();

/**
 * The application's transactions in one call, as savepoints. A rollback undoes all that was sent since its savepoint, and
 * one session's locks do not keep it from itself, so transactions that are begun side by side take turns, and other
 * statements wait for them too. What a transaction's own callback sends or begins runs inside it, on whichever connection.
 */
export class NestedTransactions implements Nesting {
  readonly #call: Call;
  readonly #root = Object.assign(new Level(), { state: "open" });
  #stopFollowing: (() => void) | undefined;
  #isSending = false;
  #unanswered = 0;
  #stall: NodeJS.Timeout | undefined;

  constructor(call: Call) {
    this.#call = call;
  }

  get hasOpenTransaction(): boolean {
    return this.#root.child !== undefined;
  }

  get isBeside(): boolean {
    return !this.#isSending && this.hasOpenTransaction && this.#levelFor(undefined).child !== undefined;
  }

  /** Runs a statement in its turn. `own` is the transaction of its connection. */
  run(own: Level | undefined, send: (level: Level) => Promise<unknown>): Promise<unknown> {
    return this.#inTurn(this.#levelFor(own), (level) => this.#send(level, () => send(level)));
  }

  begin(own: Level): Promise<unknown> {
    return this.#inTurn(this.#levelFor(undefined), (parent) => {
      if (this.#call.isOpen) {
        this.#stopFollowing ??= lineage.follow();
        [parent.child, own.parent] = [own, parent];
      }
      const begun = this.#send(own, () => this.#call.nest("begin", own.savepoint));
      begun.then(
        () => own.state === "waiting" && this.#resume(Object.assign(own, { state: "open" })),
        () => undefined,
      );
      return begun;
    });
  }

  /** For a transaction that could not begin. */
  withdraw(own: Level): void {
    this.#close(own);
  }

  /** Commits or rolls back. A transaction that could not begin has nothing to roll back, and has failed the call. */
  finish(own: Level, how: "commit" | "rollback"): Promise<unknown> {
    return this.#inTurn(own, (level) => {
      if (level !== own) return Promise.reject(new TransactionError("The transaction has failed or ended."));
      const finished = this.#send(this.#root, () => {
        if (how === "commit") for (const restore of own.restores) restore();
        return this.#call.nest(how, own.savepoint);
      });
      this.#close(own);
      return finished;
    });
  }

  /** For a call that has ended or failed. All that waits goes on, to be refused. */
  end(): void {
    clearTimeout(this.#stall);
    while (this.#root.child) {
      let innermost = this.#root.child;
      while (innermost.child) innermost = innermost.child;
      this.#close(innermost);
    }
    this.#stopFollowing?.();
    this.#stopFollowing = undefined;
  }

  #levelFor(own: Level | undefined): Level {
    if (!this.hasOpenTransaction) return own ?? this.#root;
    let level = lineage.current;
    while (level?.state === "ended") level = level.parent;
    return level?.isWithin(own ?? this.#root) ? level : (own ?? this.#root);
  }

  #inTurn(level: Level, act: (level: Level) => Promise<unknown>): Promise<unknown> {
    if (level.state === "ended") return this.#inTurn(level.parent ?? this.#root, act);
    if (level.state === "open" && !level.child) return act(level);
    if (this.#call.isOpen) this.#stall ??= setTimeout(() => this.#checkStall(), STALL_MS);
    return new Promise((resolve) => level.queue.push(AsyncResource.bind((at: Level) => resolve(act(at)))));
  }

  #send(level: Level, send: () => Promise<unknown>): Promise<unknown> {
    let answer: Promise<unknown>;
    this.#isSending = true;
    try {
      answer = send();
    } catch (error) {
      answer = Promise.reject(error as Error);
    }
    this.#isSending = false;
    if (level === this.#root) return answer;
    this.#unanswered++;
    const take = (): void => {
      this.#unanswered--;
      this.#stall?.refresh();
      lineage.mark(level);
    };
    // This runs before the caller's own callbacks, which are added later.
    answer.then(take, take);
    return answer;
  }

  #close(level: Level): void {
    const parent = level.parent ?? this.#root;
    level.state = "ended";
    if (parent.child === level) parent.child = undefined;
    parent.queue.unshift(...level.queue.splice(0));
    this.#resume(parent);
  }

  #resume(level: Level): void {
    while (level.state === "open" && !level.child && level.queue.length > 0) level.queue.shift()?.(level);
  }

  #checkStall(): void {
    let level: Level | undefined = this.#root;
    while (level && level.queue.length === 0) level = level.child;
    if (!level || this.#unanswered > 0) return void this.#stall?.refresh();
    this.#call.refuse(STALLED);
    this.end();
  }
}
