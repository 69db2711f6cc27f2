import type { StepScope, WriteScope } from "../../domain/scope.ts";
import { BatchError, JobDefinitionError, ValidationError } from "../../errors/errors.ts";
import {
  closeAll,
  outputsOf,
  pipelinedUntil,
  writeShare,
  type ItemWriter,
  type OpenWriter,
} from "../../item/item-writer.ts";
import { sharing } from "../../item/raw-records.ts";
import { isRecorded, recorded, requireOwnUndo, UNRECORDED_WRITER } from "../../item/recorded-writers.ts";
import { isReplayable } from "../../item/replayable.ts";
import { isPromiseLike, type Awaitable } from "../../runtime/awaitable.ts";
import { show } from "../../values/bad-value.ts";
import { checkCount, checkKeys } from "../../values/option-checks.ts";
import { tolerateCredentials } from "../../secrets/references.ts";
import type { DecimalLike } from "../../values/value-kinds.ts";
import { valueText } from "../fields/value-text.ts";
import { isFileWriter } from "../output/file-writer.ts";
import { select, type Selector } from "./sort-key.ts";
import { fold, nameFor } from "./output-names.ts";

export interface SplitOptions<Item> {
  /** The field whose value chooses the output, or a function that gives that value. */
  readonly by: Selector<Item, string | number | bigint | boolean | Date | DecimalLike>;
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
  const model = to("name");
  const { kind = "custom", databases } = model;
  const writer: ItemWriter<Item, SplitState> = {
    databases,
    outputs: outputsOf(model),
    replayable: isReplayable(model),
    overwrites: (scope) => model.overwrites?.(scope),
    kind: `${kind} split by ${typeof by === "string" ? show(by) : "a function"}`,
    open: (state = [], scope) => openSplit({ by, to, maxOutputs, expectsFiles: isFileWriter(model) }, state, scope),
    async checkResume(state, scope) {
      for (const [, name, last] of state) if (last !== undefined) await to(name).checkResume?.(last, scope);
    },
    async publish(state, scope) {
      for (const [, name, sealed] of state) await to(name).publish?.(sealed, scope);
    },
  };
  return recorded(writer, [model]);
}

interface SplitSetup<Item> extends SplitOptions<Item> {
  readonly maxOutputs: number;
  /** Whether `to` has been seen to give a file writer. It may yet give another kind for some names. */
  readonly expectsFiles: boolean;
}

interface Output {
  readonly name: string;
  /** What its last flush gave, or will give. */
  state: Awaitable<unknown>;
  isDirty: boolean;
}

function openSplit<Item>(
  { by, to, maxOutputs, expectsFiles }: SplitSetup<Item>,
  stored: SplitState,
  scope: StepScope,
): OpenWriter<Item, SplitState> {
  const valueOf = select<Item>(by);
  const outputs = new Map<string | null, Output>(
    stored.map(([value, name, state]) => [value, { name, state, isDirty: false }]),
  );
  const foldedNames = new Set(stored.map(([, name]) => fold(name)));
  /** The open writers, by name. One whose only items were rolled back stays open, and is not finished. */
  const writers = new Map<string, OpenWriter<Item>>();
  let stopPipelining: (() => Promise<void>) | undefined;
  const states = (): Promise<SplitState> =>
    Promise.all([...outputs].map(async ([value, { name, state }]) => [value, name, await state] as const));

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
    // It is stored with the state, and is a record's data however much it looks like a credential.
    if (value !== null) tolerateCredentials(value);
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

  async function open({ name, state }: Output, beforeJobCode?: () => Promise<void>): Promise<OpenWriter<Item>> {
    const target = to(name);
    if (!isRecorded(target)) requireOwnUndo(scope, UNRECORDED_WRITER);
    if (!isFileWriter(target)) await beforeJobCode?.();
    const writer = await target.open(await state, scope);
    writers.set(name, writer);
    return writer;
  }

  async function write(items: readonly Item[], chunk: WriteScope): Promise<void> {
    const shares = new Map<
      string | null,
      { readonly output: Output; readonly share: Item[]; readonly indexes: number[] }
    >();
    items.forEach((item, index) => {
      const value = textOf(item);
      let found = shares.get(value);
      if (!found)
        shares.set(value, (found = { output: outputs.get(value) ?? begin(value, chunk), share: [], indexes: [] }));
      found.share.push(item);
      found.indexes.push(index);
    });
    const scopeFor = sharing(items, chunk);
    for (const { output, share, indexes } of shares.values()) {
      output.isDirty = true;
      const writer = writers.get(output.name) ?? (await open(output, stopPipelining));
      const writing = writeShare(writer, share, scopeFor(share, indexes));
      if (isPromiseLike(writing)) await writing;
    }
  }

  async function flushed({ name, state }: Output, chunk: WriteScope): Promise<unknown> {
    const writer = writers.get(name);
    return (await (writer?.flush ? writer.flush(chunk) : writer?.state?.())) ?? state;
  }

  const split: OpenWriter<Item, SplitState> = {
    callsJobCode: typeof by === "function",
    write,

    /** The states are those of this moment, whatever is written before they resolve. */
    flush(chunk) {
      for (const output of outputs.values()) {
        if (output.isDirty) output.state = flushed(output, chunk);
        output.isDirty = false;
      }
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
  if (expectsFiles) pipelinedUntil.set(split, (stop) => (stopPipelining = stop));
  return split;
}
