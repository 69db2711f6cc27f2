import { JobDefinitionError } from "../../errors/errors.ts";
import { generate, numbered, returningObject } from "../../runtime/generated-code.ts";
import { BadValue, show } from "../../values/bad-value.ts";
import type { Item } from "../fields/bindings.ts";
import { valueText } from "../fields/value-text.ts";
import type { Charset } from "./charset.ts";
import { entryCounter, ShortRecord, type Cursor } from "./cursor.ts";
import type { Area, DataItem } from "./layout.ts";
import type { CopybookChoice, CopybookItem } from "./options.ts";
import { choiceFor, keyOf, type Plan } from "./plan.ts";
import { isNumber } from "./storage.ts";
import { conditionTest, valueCodec, type ValueCodec } from "./values.ts";

type Read = () => unknown;

interface Keyed {
  readonly key: string;
  readonly read: Read;
  /** For a value that generated code can take straight from its place. */
  readonly direct?: { readonly item: DataItem; readonly codec: ValueCodec };
}

/** One key of an object, or a step that adds what keys it has. */
type Member = Keyed | ((object: Record<string, unknown>) => void);

/** V8 does not optimise a function that is much longer. */
const MAX_GENERATED = 500;

/** Makes the functions that read a layout from the record at a cursor. */
export class Decoder {
  readonly #plan: Plan;
  readonly #charset: Charset;
  readonly #cursor: Cursor;
  readonly #readsValues: boolean;
  /** Whether anything looks back at an item that it has passed. */
  readonly #looksBack: boolean;
  #byName: Readonly<CopybookItem> | undefined;

  /** Without `readsValues`, it only follows counters and choices, which is enough to find the record's end. */
  constructor(plan: Plan, charset: Charset, cursor: Cursor, readsValues = true) {
    this.#plan = plan;
    this.#charset = charset;
    this.#cursor = cursor;
    this.#readsValues = readsValues;
    this.#looksBack = plan.options.redefines !== undefined || plan.items.some(({ counter }) => counter?.moves);
  }

  object(areas: readonly Area[]): () => Item {
    const members = this.#members(areas);
    return (
      generated(members, this.#cursor) ??
      (() => {
        const object = {};
        fill(object, members);
        return object;
      })
    );
  }

  #members(areas: readonly Area[]): Member[] {
    return areas.flatMap((area) => {
      const choice = choiceFor(area, this.#plan.options);
      if (choice !== undefined) return this.#chosen(area, choice);
      const members = area.flatMap((item) => this.#membersOf(item));
      return area.length > 1 ? members.map((member) => advising(member, area)) : members;
    });
  }

  #membersOf(item: DataItem): Member[] {
    const [cursor, { options }] = [this.#cursor, this.#plan];
    const { entry } = item;
    const conditions = options.conditions && this.#readsValues && !entry.occurs ? entry.conditions : [];
    // They come first, since reading a group may move the cursor.
    const flags = conditions.map((condition) => {
      const test = conditionTest(condition, item, this.#charset, options);
      return { key: condition.name, read: () => test(cursor, cursor.at(item)) };
    });
    const key = keyOf(item);
    if (key !== undefined)
      return [...flags, { key, ...(entry.occurs ? { read: this.#table(item) } : this.#one(item)) }];
    if (!entry.occurs) return [...flags, ...this.#members(item.areas)];
    // A table of nothing but FILLER still moves what follows it.
    const pass = this.#table(item);
    return [() => void pass()];
  }

  #table(table: DataItem): Read {
    const cursor = this.#cursor;
    const count = entryCounter(table, cursor, this.#charset, this.#plan.options);
    const { read } = this.#one(table);
    return () => {
      const entries: unknown[] = [];
      cursor.repeat(table, count(), () => entries.push(read()));
      return entries;
    };
  }

  #one(item: DataItem): Omit<Keyed, "key"> {
    if (!item.storage) return { read: this.object(item.areas) };
    const cursor = this.#cursor;
    const codec = valueCodec(item, this.#charset, this.#plan.options);
    const isWanted = this.#readsValues && item.name !== undefined;
    const read = isWanted ? () => codec.read(cursor, cursor.at(item)) : () => null;
    if (!item.moves || !this.#looksBack) return isWanted ? { read, direct: { item, codec } } : { read };
    return {
      read() {
        cursor.places.set(item.entry, cursor.base + item.offset);
        return read();
      },
    };
  }

  #chosen(area: Area, choice: CopybookChoice): Member {
    const views = new Map(area.map((view) => [view.name, { view, members: this.#membersOf(view) }]));
    const record = (this.#byName ??= this.#fieldsByName());
    const names = area.flatMap(({ name }) => name ?? []).join(", ");
    const choose =
      typeof choice === "object" ? this.#byField(choice, names) : typeof choice === "string" ? () => choice : choice;
    return (object) => {
      const name = choose(record);
      if (name === undefined) throw new BadValue(`\`redefines\` chooses none of ${names} for this record.`);
      const found = views.get(name);
      if (!found)
        throw new JobDefinitionError(`\`redefines\` gave ${JSON.stringify(name)}, which is none of ${names}.`);
      this.#cursor.chosen.push(found.view);
      fill(object, found.members);
    };
  }

  /** As in COBOL, "01" and "1" are the same number, and "A " and "A" are the same text. */
  #byField(
    { by, when, otherwise }: Extract<CopybookChoice, { by: string }>,
    names: string,
  ): (record: Readonly<CopybookItem>) => string {
    const isNumeric = isNumber(this.#plan.items.find(({ name, storage }) => name === by && storage)?.storage);
    const plain = (text: string): string =>
      isNumeric ? text.replace(/^\+?(-?)0*(?=\d)/, "$1") : text.replace(/(?<! ) +$/, "");
    const views = new Map(Object.entries(when).map(([value, view]) => [plain(value), view]));
    return (record) => {
      const value = valueText(record[by]);
      const name = views.get(plain(value)) ?? otherwise;
      if (name !== undefined) return name;
      throw new BadValue(`Column ${show(by)}: ${show(value)} is not in \`when\`, so it chooses none of ${names}.`);
    };
  }

  /** What a choice is given. Each field is read only when it is asked for, since most are of other views. */
  #fieldsByName(): Readonly<CopybookItem> {
    const [cursor, charset, { items, options }] = [this.#cursor, this.#charset, this.#plan];
    const known = new Map<string, { item: DataItem; make: () => (source: Cursor, at: number) => unknown }[]>();
    const add = (name: string, item: DataItem, make: () => (source: Cursor, at: number) => unknown): void => {
      if (!known.get(name)?.push({ item, make })) known.set(name, [{ item, make }]);
    };
    for (const item of items) {
      if (item.name && item.storage) add(item.name, item, () => valueCodec(item, charset, options).read);
      for (const each of item.entry.conditions) add(each.name, item, () => conditionTest(each, item, charset, options));
    }
    const getterOf = (name: string): Read => {
      const [first, ...others] = known.get(name) ?? [];
      const refuse = (reason: string): never => {
        throw new JobDefinitionError(`\`redefines\` cannot choose by "${name}": ${reason}.`);
      };
      if (!first) return refuse("the copybook has no such field or level 88");
      const { item, make } = first;
      // Each of several records may declare their common type code.
      const isSame = (other: DataItem): boolean =>
        !other.moves && other.offset === item.offset && JSON.stringify(other.storage) === JSON.stringify(item.storage);
      if (!others.every((other) => isSame(other.item))) return refuse("several items have that name");
      const read = make();
      return () =>
        read(cursor, cursor.find(item) ?? refuse("it is in or after a table, and so must come before the choice"));
    };
    const getters = new Map<string, Read>();
    return new Proxy<CopybookItem>(
      {},
      {
        get(_, name) {
          if (typeof name !== "string") return undefined;
          if (!getters.has(name)) getters.set(name, getterOf(name));
          return getters.get(name)?.();
        },
      },
    );
  }
}

function fill(object: Record<string, unknown>, members: readonly Member[]): void {
  for (const member of members) {
    if (typeof member === "function") member(object);
    else object[member.key] = member.read();
  }
}

/** The fast path of {@link fill}, for an object that always has the same keys. It leaves the wording of errors to `read`. */
function generated(members: readonly Member[], cursor: Cursor): (() => Item) | undefined {
  const keyed = members.filter((member) => typeof member !== "function");
  if (keyed.length < members.length || keyed.length > MAX_GENERATED) return undefined;
  const steps = keyed.map(({ direct }, n) => {
    if (!direct) return `const value${n} = read${n}();`;
    return `let value${n}; at = cursor.base + ${direct.item.offset};
      try { value${n} = at + ${direct.item.size} <= cursor.end ? quick${n}(cursor, at) : read${n}(); } catch { value${n} = read${n}(); }`;
  });
  const { body, scope } = returningObject(
    keyed.map(({ key }) => key),
    keyed.map((_, n) => `value${n}`),
  );
  const [reads, quicks] = [keyed.map(({ read }) => read), keyed.map(({ direct }) => direct?.codec.readQuickly)];
  const names = { ...scope, cursor, ...numbered("read", reads), ...numbered("quick", quicks) };
  return generate(`return () => { let at; ${steps.join("\n")} ${body} };`, names);
}

/** Bytes that are bad in one view may be meant for another. */
function advising(member: Member, area: Area): Member {
  if (typeof member === "function") return member;
  const advice = ` These bytes have several views. If a record has only one, choose it with \`redefines\` for ${area[0]?.entry.name}.`;
  return {
    ...member,
    read() {
      try {
        return member.read();
      } catch (error) {
        if (!(error instanceof BadValue) || error.message.includes("several views")) throw error;
        throw new (error instanceof ShortRecord ? ShortRecord : BadValue)(error.message + advice);
      }
    },
  };
}
