import type { Awaitable } from "../../runtime/awaitable.ts";
import { Abort } from "../abort.ts";
import { packError, unpackError, type PackedError } from "./crossing-errors.ts";

/** The functions that one side offers the other. Arguments and results are cloned, so they must be plain data. */
export type Calls<Self> = { readonly [Name in keyof Self]: (argument: never, signal: AbortSignal) => unknown };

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
