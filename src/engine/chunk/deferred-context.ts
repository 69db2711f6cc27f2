import { WorkingContext, type ExecutionContext } from "../../domain/execution-context.ts";

/**
 * A reader's view of a context. The reader runs ahead of the commits, so what it sets is held back until the chunk that
 * it was reading is taken up.
 */
export class DeferredContext implements ExecutionContext {
  readonly #target: ExecutionContext;
  readonly #set = new WorkingContext();
  readonly #deleted = new Set<string>();
  #isChanged = false;

  constructor(target: ExecutionContext) {
    this.#target = target;
  }

  get<T = unknown>(key: string): T | undefined {
    return this.has(key) ? (this.#set.has(key) ? this.#set : this.#target).get(key) : undefined;
  }

  has(key: string): boolean {
    return this.#set.has(key) || (!this.#deleted.has(key) && this.#target.has(key));
  }

  keys(): string[] {
    return [...new Set([...this.#target.keys(), ...this.#set.keys()])].filter((key) => this.has(key));
  }

  set(key: string, value: unknown): void {
    this.#set.set(key, value);
    this.#isChanged = true;
  }

  delete(key: string): void {
    this.#set.delete(key);
    this.#deleted.add(key);
    this.#isChanged = true;
  }

  apply(): void {
    if (!this.#isChanged) return;
    for (const key of this.#deleted) this.#target.delete(key);
    for (const key of this.#set.keys()) {
      this.#target.set(key, this.#set.get(key));
      this.#set.delete(key);
    }
    this.#deleted.clear();
    this.#isChanged = false;
  }
}
