import { setTimeout as sleep } from "node:timers/promises";
import { parentPort, Worker } from "node:worker_threads";
import { holdLaunches } from "../../definition/job-module.ts";
import { BatchError, messageOf } from "../../errors/errors.ts";
import { settled, type Awaitable } from "../../runtime/awaitable.ts";
import { threadModule } from "../../runtime/own-package.ts";
import type { LogEntry, LogFields } from "../../secrets/log.ts";
import { Abort, settlesWithin } from "../abort.ts";
import { packError, packLoosely, unpack, unpackError, type PackedError } from "./crossing.ts";

/** The functions that one side offers the other. Arguments and results are cloned, so they must be plain data. */
type Calls<Self> = { readonly [Name in keyof Self]: (argument: never, signal: AbortSignal) => unknown };

type Message =
  | { readonly type: "call"; readonly id: number; readonly name: string; readonly argument: unknown }
  | { readonly type: "result"; readonly id: number; readonly value: unknown }
  | { readonly type: "error" | "abort"; readonly id: number; readonly error: PackedError };

interface Port {
  postMessage(message: Message): void;
  on(event: "message", listener: (message: Message) => void): unknown;
}

type Handler = (argument: unknown, signal: AbortSignal) => Awaitable<unknown>;

/** One end of the line between two threads. It calls `Theirs`, and answers the other end's calls. */
export class Channel<Theirs extends Calls<Theirs>> {
  readonly #port: Port;
  readonly #ours: Readonly<Record<string, Handler>>;
  readonly #asked = new Map<number, { resolve(value: unknown): void; reject(error: unknown): void }>();
  readonly #answering = new Map<number, Abort>();
  #lastId = 0;
  #broken: Error | undefined;

  constructor(port: Port, ours: object) {
    this.#port = port;
    // The other end's `Theirs` has checked each argument's type.
    this.#ours = ours as Record<string, Handler>;
    port.on("message", (message) => this.#receive(message));
  }

  /** How many calls await their answer. */
  get load(): number {
    return this.#asked.size;
  }

  /** When `signal` aborts, so does that of the function called, with the same reason. Its end is still waited for. */
  async call<Name extends keyof Theirs & string>(
    name: Name,
    argument: Parameters<Theirs[Name]>[0],
    signal?: AbortSignal,
  ): Promise<Awaited<ReturnType<Theirs[Name]>>> {
    if (this.#broken) throw this.#broken;
    signal?.throwIfAborted();
    const id = ++this.#lastId;
    const abort = (): void => this.#port.postMessage({ type: "abort", id, error: packError(signal?.reason) });
    this.#port.postMessage({ type: "call", id, name, argument });
    signal?.addEventListener("abort", abort);
    try {
      return await new Promise((resolve, reject) => this.#asked.set(id, { resolve, reject }));
    } finally {
      this.#asked.delete(id);
      signal?.removeEventListener("abort", abort);
    }
  }

  /** Fails every call, now and later, because the other end has gone. */
  break(error: Error): void {
    this.#broken ??= error;
    for (const asked of this.#asked.values()) asked.reject(this.#broken);
    for (const abort of this.#answering.values()) abort.abort(this.#broken);
  }

  #receive(message: Message): void {
    const { id } = message;
    if (message.type === "call") void this.#answer(id, message.name, message.argument);
    else if (message.type === "result") this.#asked.get(id)?.resolve(message.value);
    else if (message.type === "error") this.#asked.get(id)?.reject(unpackError(message.error));
    else if (message.type === "abort") this.#answering.get(id)?.abort(unpackError(message.error));
  }

  async #answer(id: number, name: string, argument: unknown): Promise<void> {
    const abort = new Abort();
    this.#answering.set(id, abort);
    try {
      this.#port.postMessage({ type: "result", id, value: await this.#ours[name]?.(argument, abort.signal) });
    } catch (error) {
      this.#port.postMessage({ type: "error", id, error: packError(error) });
    } finally {
      this.#answering.delete(id);
    }
  }
}

type PackedEntry = Omit<LogEntry, "fields"> & { readonly fields: string };

/** How long a thread gets to hand over what it has printed, before it is ended. */
const FLUSH_GRACE_MS = 500;

interface ThreadOptions {
  /** Starts the error for a thread that has died, as in `A thread of step "load"`. */
  readonly title: string;
  readonly log: (entry: LogEntry) => void;
  /** The functions that the thread may call in this one. */
  readonly offers?: object;
}

/** A worker thread that starts at `ENTRY-thread.ts`. If it dies, its calls fail with the code `THREAD_DIED`. */
export class Thread<Theirs extends Calls<Theirs>> extends Channel<Theirs> {
  readonly #worker: Worker;

  constructor(entry: string, { title, log, offers }: ThreadOptions) {
    const worker = new Worker(threadModule(entry), { argv: process.argv.slice(2) });
    super(worker, {
      ...offers,
      log: ({ fields, ...rest }: PackedEntry) => log({ ...rest, fields: unpack(fields) as LogFields }),
    });
    this.#worker = worker;
    const died = (how: string, options?: ErrorOptions): void =>
      this.break(
        new BatchError("THREAD_DIED", `${title} ${how}. What was committed stands; run the job again.`, options),
      );
    worker.on("exit", (code) => died(`exited with code ${code} before its work was done`));
    worker.on("error", (cause: NodeJS.ErrnoException | undefined) => {
      const isFull = cause?.code === "ERR_WORKER_OUT_OF_MEMORY";
      died(isFull ? "ran out of memory" : `died of an error that nothing caught: ${messageOf(cause)}`, { cause });
    });
  }

  /** Ends the thread, whatever it is doing. */
  async close(): Promise<void> {
    // Every entry offers `flush` beside its own calls.
    const flushing = (this as Channel<object> as Channel<{ flush(nothing: undefined): void }>).call("flush", undefined);
    await settlesWithin(flushing, FLUSH_GRACE_MS);
    await this.#worker.terminate();
  }
}

/** The thread that started this one. */
interface Parent<Offers extends Calls<Offers>> {
  readonly call: Channel<Offers>["call"];
  readonly log: (entry: LogEntry) => void;
}

/** For a thread's entry: answers the calls of its {@link Thread} with `calls`. */
export function serveThread<Offers extends Calls<Offers> = object>(calls: object): Parent<Offers> {
  if (!parentPort) throw new TypeError("This module is the entry of a worker thread.");
  holdLaunches();
  const channel = new Channel<Offers>(parentPort, { ...calls, flush });
  // Every Thread offers `log` beside what it was given.
  const logging = channel as Channel<object> as Channel<{ log(entry: PackedEntry): void }>;
  return {
    call: channel.call.bind(channel),
    log: (entry) => void settled(logging.call("log", { ...entry, fields: packLoosely(entry.fields) })),
  };
}

async function flush(): Promise<void> {
  while (process.stdout.writableLength + process.stderr.writableLength > 0) await sleep(1);
}
