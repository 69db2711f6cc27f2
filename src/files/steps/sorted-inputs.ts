import { settled } from "../../runtime/awaitable.ts";
import { decode } from "../../values/codec.ts";
import type { StepScope } from "../../domain/scope.ts";
import { SortedInput, type SortedPosition, type SortedSource } from "./sorted-input.ts";

/** What a reader of several sorted sources has to do for each of them. */
export class SortedInputs<Item> {
  readonly all: readonly SortedInput<Item>[];

  private constructor(all: readonly SortedInput<Item>[]) {
    this.all = all;
  }

  static async open<Item>(
    sources: readonly SortedSource<Item>[],
    positions: readonly SortedPosition[] | undefined,
    scope: StepScope,
  ): Promise<SortedInputs<Item>> {
    const all: SortedInput<Item>[] = [];
    const inputs = new SortedInputs(all);
    try {
      for (const [index, source] of sources.entries())
        all.push(await SortedInput.open(source, positions?.[index], scope));
      return inputs;
    } catch (error) {
      await settled(inputs.close());
      throw error;
    }
  }

  static async changedInput<Item>(
    sources: readonly SortedSource<Item>[],
    positions: readonly SortedPosition[],
    scope: StepScope,
  ): Promise<string | undefined> {
    for (const [index, { source }] of positions.entries()) {
      const changed = await sources[index]?.reader.changedInput?.(decode(source), scope);
      if (changed !== undefined) return changed;
    }
    return undefined;
  }

  progress(): number | undefined {
    const known = this.all.map((input) => input.progress()).filter((fraction) => fraction !== undefined);
    return known.length > 0 ? known.reduce((sum, fraction) => sum + fraction) / known.length : undefined;
  }

  async close(): Promise<void> {
    await Promise.all(this.all.map((input) => input.close()));
  }
}
