import type { StepScope, WriteScope } from "../../domain/scope.ts";
import { BatchError, JobDefinitionError, ValidationError } from "../../errors/errors.ts";
import { closeAll, writeShare, type ItemWriter, type OpenWriter } from "../../item/item-writer.ts";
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
    open: (state = [], scope) => openSplit({ by, to, maxOutputs }, state, scope),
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

function openSplit<Item>(
  { by, to, maxOutputs }: SplitOptions<Item> & { readonly maxOutputs: number },
  stored: SplitState,
  scope: StepScope,
): OpenWriter<Item, SplitState> {
  const valueOf = select<Item>(by);
  const outputs = new Map(stored.map(([value, name, state]) => [value, { name, state, isDirty: false }]));
  const foldedNames = new Set(stored.map(([, name]) => fold(name)));
  /** The open writers, by name. One whose only items were rolled back stays open, and is not finished. */
  const writers = new Map<string, OpenWriter<Item>>();
  const states = (): SplitState => [...outputs].map(([value, { name, state }]) => [value, name, state]);

  function textOf(item: Item): string | null {
    const value = valueOf(item);
    if (value === undefined) throw new ValidationError("The item has no value to split by. If it need not, give null.");
    return value === null ? null : valueText(value);
  }

  function begin(value: string | null, { tx }: WriteScope): Output {
    if (outputs.size >= maxOutputs) {
      throw new BatchError(
        "TOO_MANY_OUTPUTS",
        `The value ${value === null ? "null" : show(value)} needs one more output than the limit of ${maxOutputs}. ` +
          "If this is the right field to split by, raise `maxOutputs` and run the job again.",
      );
    }
    const name = nameFor(value, (folded) => foldedNames.has(folded));
    tx.onRollback(() => {
      outputs.delete(value);
      foldedNames.delete(fold(name));
    });
    const output = { name, state: undefined, isDirty: false };
    outputs.set(value, output);
    foldedNames.add(fold(name));
    return output;
  }

  async function open({ name, state }: Output): Promise<OpenWriter<Item>> {
    const writer = await to(name).open(state, scope);
    writers.set(name, writer);
    return writer;
  }

  return {
    async write(items, chunk) {
      const shares = new Map<Output, Item[]>();
      for (const item of items) {
        const value = textOf(item);
        const output = outputs.get(value) ?? begin(value, chunk);
        const share = shares.get(output);
        if (share) share.push(item);
        else shares.set(output, [item]);
      }
      for (const [output, share] of shares) {
        output.isDirty = true;
        const writing = writeShare(writers.get(output.name) ?? (await open(output)), share, chunk);
        if (isPromiseLike(writing)) await writing;
      }
    },

    async flush(chunk) {
      const flushOne = async (output: Output): Promise<void> => {
        output.isDirty = false;
        output.state = (await writers.get(output.name)?.flush?.(chunk)) ?? output.state;
      };
      await Promise.all([...outputs.values()].filter(({ isDirty }) => isDirty).map(flushOne));
      return states();
    },

    async finish(last) {
      for (const output of outputs.values()) {
        const writer = writers.get(output.name) ?? (await open(output));
        output.state = (await writer.finish?.(last)) ?? output.state;
      }
      return states();
    },

    close: () => closeAll([...writers.values()]),
  };
}
