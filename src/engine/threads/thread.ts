import { setTimeout as sleep } from "node:timers/promises";
import { parentPort, Worker } from "node:worker_threads";
import { holdLaunches } from "../../definition/job-module.ts";
import { BatchError, messageOf } from "../../errors/errors.ts";
import { settled } from "../../runtime/awaitable.ts";
import { threadModule } from "../../runtime/own-package.ts";
import type { LogEntry, LogFields } from "../../secrets/log.ts";
import { settlesWithin } from "../abort.ts";
import { Channel, type Calls } from "./channel.ts";
import { packLoosely } from "./crossing-errors.ts";
import { unpack } from "./crossing.ts";

type PackedEntry = Omit<LogEntry, "fields"> & { readonly fields: string };

/** How long a thread gets to hand over what it has printed, before it is ended. */
const FLUSH_GRACE_MS = 500;

export interface ThreadOptions {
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
export interface Parent<Offers extends Calls<Offers>> {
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
