import { TransactionError } from "../../errors/errors.ts";
import { settled } from "../../runtime/awaitable.ts";
import { ambient, hasUnmarkedCalls, outside, type Call, type StepCode } from "../ambient.ts";
import type { Isolation } from "../driver.ts";
import { leadingWords, type Control } from "../script.ts";
import type { Library, Request } from "./library.ts";
import { Level, NestedTransactions } from "./nested-transactions.ts";
import type { SessionCheck } from "./same-session.ts";

/** The transaction that is open on a connection. It belongs to whoever began it. */
type Open =
  { readonly owner: undefined } | { readonly owner: StepCode } | { readonly owner: Call; readonly level: Level };

interface Part {
  readonly text: string;
  readonly control: Control | "set transaction";
}

const UNMARKED =
  "transactional() was first called while a writer or tasklet was running, so this statement may be one of that " +
  "call's, and has not run. Wrap the pool before any job is launched, as in a module that the job imports at its top.";

const FOREIGN =
  "A step used a connection on which the application, or another chunk, has a transaction open, and would commit with that and not " +
  "with its chunk. Launch the job outside that transaction, and do not hand it to the job.";

const WRITE_IN_STEP =
  "A reader, processor or listener tried to write through a transactional pool. That would not commit with the " +
  "chunk, and a restart would repeat it. Move the write into the step's writer, or into a tasklet.";

const STRAY_END =
  "COMMIT or ROLLBACK is not allowed without a BEGIN on the same connection: Batchwright commits the chunk's " +
  "transaction together with the checkpoint. Return to commit, or throw to roll back.";

/** Spares most statements a closer look. */
const MAY_CONTROL = /(?:^|[;\n/])\s*(?:begin|start|commit|rollback|end|abort|set\s+transaction)\b/i;

/** Whether the running code is the application's own, to which a transactional pool is the pool itself. */
export function isApplication(): boolean {
  return ambient() === undefined && !hasUnmarkedCalls();
}

/**
 * A connection that a transactional pool has given out. An ORM may keep it and lend it to anybody, so nothing depends on
 * who asked for it: each statement goes where its transaction went, or else where the code that sends it belongs.
 */
export class RoutedConnection<Native> {
  readonly #library: Library<Native>;
  readonly #check: SessionCheck;
  /** Taken from the pool when a statement first needs it, which one in a chunk never does. */
  #native: Native | undefined;
  /** The last of the work that is queued for it. */
  #busy: Promise<void> | undefined;
  #open: Open | undefined;
  /** An ORM answers a failed BEGIN or COMMIT with a ROLLBACK. */
  #expectsRollback = false;

  constructor(library: Library<Native>, check: SessionCheck) {
    this.#library = library;
    this.#check = check;
  }

  adopt(native: Native): void {
    [this.#native, this.#open] = [native, undefined];
  }

  /** The pool's connection, if the statement is the application's and can go straight there, which it then must. */
  direct(text: string): Native | undefined {
    if (!this.#native || this.#busy || this.#open?.owner || !isApplication()) return undefined;
    for (const { control } of this.#partsOf(text)) this.#note(control, undefined);
    return this.#native;
  }

  run(request: Request<Native>): Promise<unknown> {
    const parts = this.#partsOf(request.text);
    const answer = parts.length > 1 ? this.#runEach(request, parts) : this.#route(request, parts[0] as Part);
    // The step remembers a failure, and a forgotten statement's must not end the process.
    if (ambient()?.kind === "call") answer.catch(() => undefined);
    return answer;
  }

  /** Runs one request and releases the connection, as `pool.query` does. */
  runOnce(request: Request<Native>): Promise<unknown> {
    const answer = this.run(request);
    const release = (): void => this.release(false);
    answer.then(release, release);
    return answer;
  }

  release(destroy: boolean): void {
    if (this.#busy) return void this.#busy.then(() => this.release(destroy));
    const [native, owner] = [this.#native, this.#open?.owner];
    [this.#native, this.#open, this.#expectsRollback] = [undefined, undefined, false];
    if (owner?.kind === "call" && owner.isOpen) {
      owner.refuse("A connection was released with a BEGIN that had no COMMIT or ROLLBACK.");
      owner.nesting?.end();
    }
    if (native) outside(() => this.#library.giveBack(native, destroy || owner?.kind === "step"));
  }

  /** A script is taken apart only if it begins or ends a transaction. */
  #partsOf(script: string): Part[] {
    const parts = (MAY_CONTROL.test(script) ? this.#library.parse(script) : []).map(({ text, control }): Part => {
      return {
        text,
        control: /^set transaction (isolation|read)/.test(leadingWords(text, false)) ? "set transaction" : control,
      };
    });
    return parts.some(({ control }) => control) ? parts : [{ text: script, control: undefined }];
  }

  async #runEach(request: Request<Native>, parts: readonly Part[]): Promise<unknown[]> {
    const answers: unknown[] = [];
    for (const part of parts) answers.push(await this.#route(request, part));
    return this.#library.joinAnswers(answers);
  }

  #route(request: Request<Native>, part: Part): Promise<unknown> {
    try {
      const sender = ambient();
      const owner = this.#open ? this.#open.owner : sender;
      if (sender && sender !== owner && (sender.kind === "call" || owner?.kind !== "step")) {
        throw refusal(sender, FOREIGN);
      }
      if (owner?.kind === "call") return this.#join(owner, request, part);
      if (!sender && hasUnmarkedCalls()) throw new TransactionError(UNMARKED);
      if (sender?.kind === "step") sender.onRead?.(part.text);
      const wasOpen = this.#open !== undefined;
      this.#note(part.control, owner);
      const onPool = (): Promise<unknown> =>
        this.#onNative(owner?.commits, (native) =>
          owner ? this.#read(owner, native, wasOpen, request, part) : request.on(native, part.text),
        );
      // BEGIN and COMMIT go to the pool in a dry run too, so that its connection is in the state that `#open` says.
      if (!owner?.sandboxes || part.control) return onPool();
      return this.#check.sandboxAmong(owner.sandboxes).then((sandbox) => {
        if (!sandbox) return onPool();
        return request.under(sandbox.readerFor(part.text), part.text).catch((error: unknown) => {
          throw this.#library.isRefusedWrite(error) ? refusal(owner, WRITE_IN_STEP) : error;
        });
      });
    } catch (error) {
      return Promise.reject(error as Error);
    }
  }

  #note(control: Part["control"], owner: StepCode | undefined): void {
    if (control === "begin") this.#open = { owner } as Open;
    else if (control === "commit" || control === "rollback" || control === "prepare") this.#open = undefined;
  }

  #join(call: Call, request: Request<Native>, { text, control }: Part): Promise<unknown> {
    const nesting = (call.nesting ??= new NestedTransactions(call)) as NestedTransactions;
    const own = this.#open && "level" in this.#open ? this.#open.level : undefined;
    const admitted = (work: () => Promise<unknown>): Promise<unknown> => this.#check.admit(call)?.then(work) ?? work();

    if (control === "begin" || control === "set transaction") {
      this.#expectsRollback = true;
      if (!call.isOpen) throw call.late();
      const isolation = isolationIn(text);
      if (isolation) call.requireIsolation(isolation);
      if (control !== "begin") return Promise.resolve(this.#library.emptyAnswer());
      if (own) throw call.refuse("BEGIN was sent on a connection that is in a transaction already.");
      const level = new Level();
      const begun = admitted(() => nesting.begin(level));
      this.#open = { owner: call, level };
      begun.catch(() => {
        nesting.withdraw(level);
        if (this.#open && "level" in this.#open && this.#open.level === level) this.#open = undefined;
      });
      return begun.then(this.#library.emptyAnswer);
    }
    if (control !== "commit" && control !== "rollback") {
      const send = (level: Level): Promise<unknown> => {
        if (level.parent) level.restores.unshift(...(request.saveSettings?.(call, text) ?? []));
        return request.under(call, text);
      };
      return admitted(() => nesting.run(own, send));
    }
    this.#open = undefined;
    if (!own && !(control === "rollback" && this.#expectsRollback)) throw refusal(call, STRAY_END);
    if (own && control === "commit")
      return admitted(() => nesting.finish(own, control)).then(this.#library.emptyAnswer);
    // If it cannot be done, the whole transaction is lost, and an error here would hide the one that says why.
    const rollback = own && call.isOpen ? admitted(() => nesting.finish(own, "rollback")) : undefined;
    return settled(rollback).then(this.#library.emptyAnswer);
  }

  /** Only the server can tell whether a statement writes, so each runs in a read-only transaction. */
  async #read(step: StepCode, native: Native, isOpen: boolean, request: Request<Native>, part: Part): Promise<unknown> {
    const { text, control } = part;
    const send = (own: string): Promise<unknown> => this.#library.request(own).on(native, own);
    if (control === "set transaction") return request.on(native, text.replace(/read\s+write/i, "read only"));
    const begun = isOpen ? undefined : await send("start transaction read only");
    if (control === "begin") {
      const isolation = isolationIn(text);
      return isolation ? send(`set transaction isolation level ${isolation}`) : (begun ?? this.#library.emptyAnswer());
    }
    try {
      return await request.on(native, text);
    } catch (error) {
      throw this.#library.isRefusedWrite(error) ? refusal(step, WRITE_IN_STEP) : error;
    } finally {
      if (!isOpen) await settled(send("commit"));
    }
  }

  #onNative(before: StepCode["commits"], work: (native: Native) => Promise<unknown>): Promise<unknown> {
    const earlier = this.#busy;
    const answer = (async () => {
      await earlier;
      // A chunk that is committing may need a connection, so none is taken before.
      await before?.();
      return work((this.#native ??= await outside(() => this.#library.take())));
    })();
    const free = (): void => {
      if (this.#busy === busy) this.#busy = undefined;
    };
    const busy: Promise<void> = (this.#busy = answer.then(free, free));
    return answer;
  }
}

/**
 * Makes a pool's `connect`. The application gets a connection of the pool at once, and the same object for it each time,
 * since ORMs go by identity to set each up once. A step gets a stand-in, so a chunk never waits for a second connection.
 */
export function connector<Native extends object>(
  library: Library<Native>,
  check: SessionCheck,
  present: (route: RoutedConnection<Native>, native: Native | undefined) => Native,
): () => Promise<Native> {
  const known = new WeakMap<Native, { route: RoutedConnection<Native>; connection: Native }>();
  return async () => {
    if (!isApplication()) return present(new RoutedConnection(library, check), undefined);
    const native = await outside(() => library.take());
    const route = known.get(native)?.route ?? new RoutedConnection(library, check);
    const connection = known.get(native)?.connection ?? present(route, native);
    known.set(native, { route, connection });
    route.adopt(native);
    return connection;
  };
}

/** Fails the sender's step, and returns the error to throw. */
export function refusal(sender: Call | StepCode, message: string): Error {
  if (sender.kind === "call") return sender.isOpen ? sender.refuse(message) : sender.late();
  const error = new TransactionError(message);
  sender.fail?.(error);
  return error;
}

/** The level that a statement asks for, if it is stricter than that of a chunk. */
function isolationIn(text: string): Isolation | undefined {
  if (/\bserializable\b/i.test(text)) return "serializable";
  return /\brepeatable\s+read\b|\bconsistent\s+snapshot\b/i.test(text) ? "repeatable read" : undefined;
}
