import { settled, type Awaitable } from "../runtime/awaitable.ts";
import { JobDefinitionError } from "../errors/errors.ts";
import type { WriteScope } from "../domain/scope.ts";
import { cannotRepeat, Snapshot, type Change } from "../values/snapshot.ts";
import {
  closeAll,
  leavesItemsAlone,
  outputsOf,
  toWriter,
  writeShare,
  type ItemWriter,
  type OpenWriter,
  type WriteFunction,
} from "./item-writer.ts";
import { recorded } from "./recorded-writers.ts";
import { isReplayable } from "./replayable.ts";
import { forwarding } from "./scope-use.ts";

type Writer<Item> = ItemWriter<Item> | WriteFunction<Item>;

/** Writes every item to each of `writers` in turn, all in the chunk's one commit. */
export function compositeWriter<Item>(writers: readonly Writer<Item>[]): ItemWriter<Item> {
  return fanOut(new Map(writers.map((writer, index) => [String(index + 1), writer])), undefined);
}

/** Writes each item to the writer that `choose` names for it, all in the chunk's one commit. */
export function routingWriter<Item, Route extends string>(
  choose: (item: Item) => NoInfer<Route>,
  writers: Readonly<Record<Route, Writer<NoInfer<Item>>>>,
): ItemWriter<Item> {
  const routes = new Map(Object.entries<Writer<Item>>(writers));
  return fanOut(routes, (items) => {
    const shares = new Map([...routes.keys()].map((route) => [route, [] as Item[]]));
    for (const item of items) {
      const route = choose(item);
      const share = shares.get(route);
      if (!share) {
        const known = [...routes.keys()].join(", ");
        throw new JobDefinitionError(`routingWriter has no writer named ${JSON.stringify(route)}. It has: ${known}.`);
      }
      share.push(item);
    }
    return (route) => shares.get(route) ?? [];
  });
}

type States = ReadonlyMap<string, unknown>;

/** Gives the items for each writer's name. */
type Divide<Item> = (items: readonly Item[]) => (name: string) => readonly Item[];

/** Without `divide`, every writer gets all items. */
function fanOut<Item>(
  named: ReadonlyMap<string, Writer<Item>>,
  divide: Divide<Item> | undefined,
): ItemWriter<Item, States> {
  const writers = [...named].map(([name, writer]) => ({ name, writer: toWriter(writer) }));
  const several: ItemWriter<Item, States> = {
    kind: `several (${writers.map(({ name, writer }) => `${name}: ${writer.kind ?? "custom"}`).join(", ")})`,
    databases: writers.flatMap(({ writer }) => writer.databases ?? []),
    replayable: writers.every(({ writer }) => isReplayable(writer)),
    overwrites: async (scope) =>
      (await Promise.all(writers.map(async ({ writer }) => writer.overwrites?.(scope)))).includes(true),
    idempotent: writers.every(({ writer }) => writer.idempotent),
    outputs: writers.flatMap(({ writer }) => outputsOf(writer)),

    async open(states, scope) {
      const parts: Part<Item>[] = [];
      try {
        for (const { name, writer } of writers) {
          const state = states?.get(name);
          parts.push({ name, open: await writer.open(state, scope), state });
        }
      } catch (error) {
        await settled(closeAll(parts.map(({ open }) => open)));
        throw error;
      }
      return openFanOut(parts, divide);
    },

    async takesNull(scope) {
      // The function that divides the items is the job's own, and expects strings.
      if (divide) return undefined;
      const tests = await Promise.all(writers.map(async ({ writer }) => writer.takesNull?.(scope)));
      return (key) => {
        const answers = tests.map((test) => test?.(key));
        return answers.every(Boolean) && (answers.includes(true) || "for empty text");
      };
    },

    async checkResume(states, scope) {
      for (const { name, writer } of writers) {
        if (states.get(name) !== undefined) await writer.checkResume?.(states.get(name), scope);
      }
    },

    async publish(states, scope) {
      for (const { name, writer } of writers) await writer.publish?.(states.get(name), scope);
    },
  };
  return recorded(
    several,
    writers.map(({ writer }) => writer),
  );
}

interface Part<Item> {
  readonly name: string;
  readonly open: OpenWriter<Item>;
  state: unknown;
}

function openFanOut<Item>(parts: readonly Part<Item>[], divide: Divide<Item> | undefined): OpenWriter<Item, States> {
  const collect = async (call: (open: OpenWriter<Item>) => Awaitable<unknown>): Promise<States> => {
    const states = await Promise.all(parts.map(async (part) => (part.state = (await call(part.open)) ?? part.state)));
    return new Map(parts.map(({ name }, index) => [name, states[index]]));
  };
  const pipelined = parts.every(({ open }) => open.pipelined);
  /** Calls each writer, and yields what it returns. What one does to the items is hidden until all have had them. */
  function* writes(items: readonly Item[], scope: WriteScope): Generator<Awaitable<unknown>> {
    const shareOf = divide?.(items);
    const hidden: Change[] = [];
    for (const [index, { name, open }] of parts.entries()) {
      const share = shareOf?.(name) ?? items;
      if (share.length === 0) continue;
      const hides = !shareOf && !leavesItemsAlone(open) && (index < parts.length - 1 || hidden.length > 0);
      const snapshot = hides ? new Snapshot(scope.step.key).take(items) : undefined;
      if (snapshot) scope.tx.onRollback(() => snapshot.release());
      yield writeShare(open, share, scope);
      if (snapshot) hide(snapshot, hidden);
    }
    for (const change of hidden) change.redo();
  }
  const writeAtOnce = (items: readonly Item[], scope: WriteScope): void => void Array.from(writes(items, scope));
  const writeInTurn = async (items: readonly Item[], scope: WriteScope): Promise<void> => {
    for (const writing of writes(items, scope)) await writing;
  };
  return {
    pipelined,
    callsJobCode: divide !== undefined || parts.some(({ open }) => open.callsJobCode),
    write: forwarding(
      parts.map(({ open }) => open.write),
      pipelined ? writeAtOnce : writeInTurn,
    ),
    ...(parts.some(({ open }) => open.flush !== undefined) && {
      flush: (scope) => collect((open) => (open.flush ? open.flush(scope) : open.state?.())),
    }),
    ...(parts.some(({ open }) => open.state !== undefined) && {
      state: () => new Map(parts.map(({ name, open }) => [name, open.state?.()])),
    }),
    finish: (scope) => collect((open) => open.finish?.(scope)),
    close: () => closeAll(parts.map(({ open }) => open)),
  };
}

/** Undoes a writer's changes, and adds them to those that are `hidden`. */
function hide(snapshot: Snapshot, hidden: Change[]): void {
  const earlier = new Set(hidden.map(({ object }) => object));
  const changes = snapshot.restore();
  const clashes = changes.some(({ object, isShared }) => isShared && earlier.has(object));
  const { obstacle = clashes ? "two of them change an object that items share. Change it in only one" : "" } =
    snapshot.release();
  if (obstacle) throw cannotRepeat(`The writers cannot each be given the items as they were: ${obstacle}`);
  for (const change of changes) hidden.push(change);
}
