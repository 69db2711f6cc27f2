import type { WriteScope } from "../domain/scope.ts";
import { streamableWrites, type ItemWriter } from "../item/item-writer.ts";
import { refuseEmptied, refuseResume } from "../item/resume-checks.ts";
import { forwarding } from "../item/scope-use.ts";

interface FillState {
  /** The table, once a row has been written to it. */
  readonly filled: string | undefined;
  readonly inner: unknown;
}

/**
 * Has a writer that `adds` rows remember that it has, and refuse to resume if its table is empty by then: the rows that
 * are left would pass for all of them.
 */
export function fillingTable<Item>(name: string, adds: boolean, writer: ItemWriter<Item>): ItemWriter<Item> {
  if (!adds) return writer;
  const filling: ItemWriter<Item, FillState | undefined> = {
    ...writer,

    async open(stored, scope) {
      const open = await writer.open(stored?.inner, scope);
      let state = stored;
      const withInner = (inner: unknown): FillState => ({ filled: state?.filled, inner });
      const write = forwarding([open.write], (items: readonly Item[], chunk: WriteScope) => {
        const before = state;
        if (before?.filled !== name) {
          chunk.tx.onRollback(() => (state = before));
          // Frozen, so that it is encoded once and not for each chunk.
          state = Object.freeze({ filled: name, inner: undefined });
        }
        return open.write(items, chunk);
      });
      if (streamableWrites.has(open.write)) streamableWrites.add(write);
      return {
        ...open,
        write,
        state: () => state,
        flush: open.flush && (async (chunk) => withInner(await open.flush?.(chunk))),
        finish: open.finish && (async (last) => withInner(await open.finish?.(last))),
      };
    },

    async checkResume(stored, scope) {
      if (stored?.filled === undefined) return;
      if (stored.filled !== name) {
        const problem = `This step has committed rows to ${stored.filled}, and now writes to ${name}.`;
        return refuseResume(scope, "OUTPUT_RENAMED", problem, "Restore the writer");
      }
      await refuseEmptied(scope, (await scope.target.table(name)).name, name);
    },
  };
  return filling;
}
