import { hash } from "node:crypto";
import { itemToJson } from "../domain/reject.ts";
import type { StepScope } from "../domain/scope.ts";
import { InputChangedError, JobDefinitionError } from "../errors/errors.ts";
import { closeOnError, isPromiseLike, type Awaitable } from "../runtime/awaitable.ts";
import { BatchBuilder, type Batch, type ItemReader, type OpenReader, type Unreadable } from "./item-reader.ts";

interface IterablePosition {
  readonly count: number;
  /** The fingerprint of the last item taken. */
  readonly last: string;
}

type Source<Item> = Iterable<Item | Unreadable> | AsyncIterable<Item | Unreadable>;
type SourceIterator<Item> = Iterator<Item | Unreadable> | AsyncIterator<Item | Unreadable>;

/**
 * Reads any sync or async iterable. A restart calls `source` again and passes over as many items as were committed,
 * so it must yield the same items in the same order. It is refused if those items no longer end as they did.
 */
export function iterableReader<Item>(source: (scope: StepScope) => Awaitable<Source<Item>>): ItemReader<Item> {
  if (typeof source !== "function") {
    throw new JobDefinitionError(
      "iterableReader takes a function, which a restart calls again: iterableReader(() => items).",
    );
  }
  const used = new WeakSet<object>();
  const reader: ItemReader<Item, IterablePosition> = {
    kind: "iterable",
    async open(position, scope) {
      const items = await source(scope);
      const iterator = iteratorOf(items);
      // A closed iterator looks like an empty source, and the step would complete without its items.
      if (used.has(iterator)) {
        throw new JobDefinitionError(
          "The source has to be read again, and iterableReader's function returned an iterator that is used up. " +
            "Make a new one in each call, as in iterableReader(() => generate()).",
        );
      }
      used.add(iterator);
      const open = new OpenIterable(iterator, Array.isArray(items) ? items.length : undefined);
      if (position) await closeOnError(open, () => open.passOver(position));
      return open;
    },
  };
  return reader;
}

/** How long a batch waits for a source that has gone quiet, so that a commit which is due is not held up. */
const LINGER_MS = 10;

class OpenIterable<Item> implements OpenReader<Item, IterablePosition> {
  readonly #iterator: SourceIterator<Item>;
  #pending: Awaitable<IteratorResult<Item | Unreadable>> | undefined;
  #position: IterablePosition = { count: 0, last: "" };
  readonly #total: number | undefined;

  constructor(iterator: SourceIterator<Item>, total: number | undefined) {
    this.#iterator = iterator;
    this.#total = total;
  }

  async read(limit: number): Promise<Batch<Item> | null> {
    const batch = new BatchBuilder<Item>(limit);
    this.#takeReady(batch);
    if (this.#pending !== undefined) await this.#takeMore(batch);
    const { records, bytes } = batch;
    if (records.length === 0) return null;
    const { count } = this.#position;
    this.#position = { count: count + records.length, last: fingerprint(records.at(-1)) };
    return { records, bytes, origin: (index) => ({ source: "iterable", line: count + index + 1 }) };
  }

  position(): IterablePosition {
    return this.#position;
  }

  progress(): number | undefined {
    return this.#total ? this.#position.count / this.#total : undefined;
  }

  async passOver({ count, last }: IterablePosition): Promise<void> {
    while (this.#position.count < count && (await this.read(Math.min(count - this.#position.count, 10_000))));
    if (this.#position.count === count && this.#position.last === last) return;
    const found = this.#position.count < count ? `it now has only ${this.#position.count}` : `item ${count} differs`;
    throw new InputChangedError(
      `The source has shifted: ${count} items were committed, and ${found}. ` +
        "Make it yield the same items in the same order, or run the job anew with a different identifying parameter.",
    );
  }

  async close(): Promise<void> {
    const closing = this.#iterator.return?.();
    // A generator that is waiting for its next item does not return until it has one.
    if (this.#pending === undefined) await closing;
    else Promise.resolve(closing).catch(() => undefined);
  }

  /** Adds items until the batch is full, the source ends, or it gives a promise, which is left pending. */
  #takeReady(batch: BatchBuilder<Item>): void {
    while (!batch.isFull && this.#pending === undefined) {
      const next = this.#iterator.next();
      if (isPromiseLike(next)) this.#pending = next;
      else if (next.done) return;
      else batch.add(next.value);
    }
  }

  /** Waits until the batch is full, the source ends, or it has given some items and keeps the rest waiting. */
  #takeMore(batch: BatchBuilder<Item>): Promise<void> {
    let linger: NodeJS.Timeout | undefined;
    let handedOver = false;
    return new Promise<void>((resolve, reject) => {
      const handOver = (): void => {
        handedOver = true;
        resolve();
      };
      const fill = async (): Promise<void> => {
        while (!batch.isFull) {
          const next = (this.#pending ??= this.#iterator.next());
          if (isPromiseLike(next) && batch.records.length > 0) linger ??= setTimeout(handOver, LINGER_MS);
          const result = isPromiseLike(next) ? await next : next;
          if (handedOver) return;
          this.#pending = undefined;
          if (result.done) return;
          batch.add(result.value);
        }
      };
      fill().then(handOver, reject);
    }).finally(() => clearTimeout(linger));
  }
}

function iteratorOf<Item>(source: Source<Item>): SourceIterator<Item> {
  if (isAsync(source)) return source[Symbol.asyncIterator]();
  if (Symbol.iterator in Object(source)) return source[Symbol.iterator]();
  throw new JobDefinitionError("iterableReader's function must return an array, a generator or another iterable.");
}

function isAsync<T>(source: Iterable<T> | AsyncIterable<T>): source is AsyncIterable<T> {
  return Symbol.asyncIterator in Object(source);
}

/** Equal for items of equal content, in any process. */
function fingerprint(item: unknown): string {
  if (typeof item === "number" || typeof item === "bigint") return String(item);
  return hash("sha256", itemToJson(item), "base64").slice(0, 22);
}
