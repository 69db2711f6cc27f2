import type { StepScope, WriteScope } from "../../domain/scope.ts";
import { BatchError, JobDefinitionError, ValidationError } from "../../errors/errors.ts";
import { closeAll, type ItemWriter, type OpenWriter } from "../../item/item-writer.ts";
import { isPromiseLike } from "../../runtime/awaitable.ts";
import { show } from "../../values/bad-value.ts";
import { checkCount, checkKeys } from "../../values/option-checks.ts";
import type { Decimal } from "../../values/value-kinds.ts";
import { valueText } from "../fields/value-text.ts";
import { select, type Selector } from "./sort-key.ts";
import { fold, nameFor } from "./output-names.ts";

export interface SplitOptions<Item> {
  /** The field whose value chooses the output, or a function that gives that value. */
  readonly by: Selector<Item, string | number | bigint | boolean | Date | Decimal>;
  /** Makes the writer for one value. `name` stands for it, is safe in a path, and is unlike every other's in any case. */
  readonly to: (name: string) => ItemWriter<Item>;
  /** One more value than this fails the step. The default is 1000, and the most is 10,000. */
  readonly maxOutputs?: number | undefined;
}

/** The name of each value so far, and the state of its writer. */
type SplitState = readonly (readonly [value: string | null, name: string, state: unknown])[];

/** Each output holds a descriptor, and has its state stored with every commit. */
const MOST_OUTPUTS = 10_000;

/** Writes the items of each value of a field to an output of their own, all in the chunk's one commit. */
export function splitWriter<Item>(options: SplitOptions<NoInfer<Item>>): ItemWriter<Item> {
  checkKeys(options, ["by", "to", "maxOutputs"], "splitWriter");
  const { by, to, maxOutputs = 1000 } = options;
  if (!["string", "function"].includes(typeof by) || typeof to !== "function") {
    throw new JobDefinitionError(
      'splitWriter takes, for example, { by: "city", to: (name) => csvWriter(`${name}.csv`) }.',
    );
  }
  checkCount(maxOutputs, "maxOutputs");
  if (maxOutputs > MOST_OUTPUTS) throw new JobDefinitionError(`\`maxOutputs\` can be at most ${MOST_OUTPUTS}.`);
  const { kind = "custom", databases } = to("name");
  const writer: ItemWriter<Item, SplitState> = {
    databases,
    kind: `${kind} split by ${typeof by === "string" ? show(by) : "a function"}`,
    open: (state = [], scope) => new OpenSplit({ by, to, maxOutputs }, state, scope),
    async publish(state, scope) {
      for (const [, name, sealed] of state) await to(name).publish?.(sealed, scope);
    },
  };
  return writer;
}

interface Output {
  readonly name: string;
  state: unknown;
  isDirty: boolean;
}

class OpenSplit<Item> implements OpenWriter<Item, SplitState> {
  readonly #options: SplitOptions<Item> & { readonly maxOutputs: number };
  readonly #valueOf: (item: Item) => unknown;
  readonly #scope: StepScope;
  readonly #outputs = new Map<string | null, Output>();
  readonly #foldedNames = new Set<string>();
  /** The open writers, by name. One whose only items were rolled back stays open, and is not finished. */
  readonly #writers = new Map<string, OpenWriter<Item>>();

  constructor(options: SplitOptions<Item> & { readonly maxOutputs: number }, stored: SplitState, scope: StepScope) {
    this.#options = options;
    this.#valueOf = select<Item>(options.by);
    this.#scope = scope;
    for (const [value, name, state] of stored) this.#add(value, name, state);
  }

  readonly write = async (items: readonly Item[], scope: WriteScope): Promise<void> => {
    const shares = new Map<Output, Item[]>();
    for (const item of items) {
      const value = this.#textOf(item);
      const output = this.#outputs.get(value) ?? this.#begin(value, scope);
      const share = shares.get(output);
      if (share) share.push(item);
      else shares.set(output, [item]);
    }
    for (const [output, share] of shares) {
      output.isDirty = true;
      const writing = (this.#writers.get(output.name) ?? (await this.#open(output))).write(share, scope);
      if (isPromiseLike(writing)) await writing;
    }
  };

  async flush(scope: WriteScope): Promise<SplitState> {
    const flushOne = async (output: Output): Promise<void> => {
      output.isDirty = false;
      output.state = (await this.#writers.get(output.name)?.flush?.(scope)) ?? output.state;
    };
    await Promise.all([...this.#outputs.values()].filter(({ isDirty }) => isDirty).map(flushOne));
    return this.#state();
  }

  async finish(scope: WriteScope): Promise<SplitState> {
    for (const output of this.#outputs.values()) {
      const writer = this.#writers.get(output.name) ?? (await this.#open(output));
      output.state = (await writer.finish?.(scope)) ?? output.state;
    }
    return this.#state();
  }

  close(): Promise<void> {
    return closeAll([...this.#writers.values()]);
  }

  #state(): SplitState {
    return [...this.#outputs].map(([value, { name, state }]) => [value, name, state]);
  }

  #textOf(item: Item): string | null {
    const value = this.#valueOf(item);
    if (value === undefined) throw new ValidationError("The item has no value to split by. If it need not, give null.");
    return value === null ? null : valueText(value);
  }

  #begin(value: string | null, { tx }: WriteScope): Output {
    const { maxOutputs } = this.#options;
    if (this.#outputs.size >= maxOutputs) {
      throw new BatchError(
        "TOO_MANY_OUTPUTS",
        `The value ${value === null ? "null" : show(value)} needs one more output than the limit of ${maxOutputs}. ` +
          "If this is the right field to split by, raise `maxOutputs` and run the job again.",
      );
    }
    const name = nameFor(value, (folded) => this.#foldedNames.has(folded));
    tx.onRollback(() => {
      this.#outputs.delete(value);
      this.#foldedNames.delete(fold(name));
    });
    return this.#add(value, name, undefined);
  }

  #add(value: string | null, name: string, state: unknown): Output {
    const output = { name, state, isDirty: false };
    this.#outputs.set(value, output);
    this.#foldedNames.add(fold(name));
    return output;
  }

  async #open({ name, state }: Output): Promise<OpenWriter<Item>> {
    const writer = await this.#options.to(name).open(state, this.#scope);
    this.#writers.set(name, writer);
    return writer;
  }
}
