import { closeOnError, type Awaitable } from "../runtime/awaitable.ts";
import { JobDefinitionError } from "../errors/errors.ts";
import type { StepIdentity, StepScope } from "../domain/scope.ts";
import { replayNumberOf } from "../domain/job-parameters.ts";
import { reread, type ItemReader } from "./item-reader.ts";
import { toWriter, type ItemWriter, type OpenWriter, type WriteFunction } from "./item-writer.ts";
import { formOf, withForm } from "./raw-records.ts";
import { CHANGING_READER, isRecorded, recorded, requireOwnUndo, UNRECORDED_WRITER } from "./recorded-writers.ts";
import { checkReplayable } from "./replayable.ts";

/** What readers and writers have in common, and the one call that each has of its own. */
interface Delegate
  extends
    Pick<ItemWriter<unknown>, "databases" | "takesNull" | "replayable" | "overwrites">,
    Pick<ItemReader<unknown>, "describe" | "changesSource" | "reread"> {
  open(state: unknown, scope: StepScope): Awaitable<unknown>;
  changedInput?(position: unknown, scope: StepScope): Awaitable<string | undefined>;
  checkResume?(state: unknown, scope: StepScope): Awaitable<void>;
  publish?(state: unknown, scope: StepScope): Awaitable<void>;
}

/**
 * A reader or writer that is made when its step starts, from values known only then, such as those that an earlier
 * step left in `jobContext`. `make` must give the same one again on a restart.
 */
export function lateBound<Item>(make: (scope: StepScope) => Awaitable<ItemReader<Item>>): ItemReader<Item>;
export function lateBound<Item>(
  make: (scope: StepScope) => Awaitable<ItemWriter<Item> | WriteFunction<Item>>,
): ItemWriter<Item>;
export function lateBound(make: (scope: StepScope) => Awaitable<Delegate | WriteFunction<unknown>>): Delegate {
  // One for each claim of the step, so that a writer publishes what it opened.
  const made = new WeakMap<StepIdentity, Delegate>();
  const delegate = async (scope: StepScope): Promise<Delegate> => {
    const bound = made.get(scope.step) ?? (await make(scope));
    const normal = typeof bound === "function" ? toWriter(bound) : bound;
    if (typeof normal?.open !== "function") {
      throw new JobDefinitionError("lateBound's function must return a reader or a writer.");
    }
    made.set(scope.step, normal);
    return normal;
  };
  const late: Delegate = {
    replayable: true,
    reread: async (record, scope) => reread(await delegate(scope), record, scope),
    async open(state, scope) {
      const bound = await delegate(scope);
      // A replay opens no reader, so this is a writer.
      if (replayNumberOf(scope.params) !== undefined) checkReplayable(bound, scope.step.name);
      for (const database of bound.databases ?? []) {
        if ((await scope.connect(database)) === scope.target) continue;
        throw new JobDefinitionError(
          "A late-bound writer needs another database than its step's transaction is on. " +
            "Name that database in the step's options too: step(name, { database }).",
        );
      }
      if (bound.changesSource) requireOwnUndo(scope, CHANGING_READER);
      const open = await bound.open(state, scope);
      return closeOnError(open as Pick<OpenWriter<never>, "close">, async () => {
        // Only once it is open can a writer be told from a reader.
        if (!isRecorded(bound) && "write" in (open as object)) requireOwnUndo(scope, UNRECORDED_WRITER);
        return open;
      });
    },
    describe: async (scope) => (await delegate(scope)).describe?.(scope),
    overwrites: async (scope) => (await delegate(scope)).overwrites?.(scope),
    takesNull: async (scope) => (await delegate(scope)).takesNull?.(scope),
    changedInput: async (position, scope) => (await delegate(scope)).changedInput?.(position, scope),
    checkResume: async (state, scope) => (await delegate(scope)).checkResume?.(state, scope),
    publish: async (state, scope) => (await delegate(scope)).publish?.(state, scope),
  };
  return withForm(recorded(late), async (scope) => formOf(await delegate(scope), scope));
}
