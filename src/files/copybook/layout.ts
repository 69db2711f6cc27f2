import { MAX_RECORD_SIZE } from "../input/input-errors.ts";
import { parseEntries, type Entry, type SignClause, type Usage } from "./entries.ts";
import { isNumber, storageOf, type Storage } from "./storage.ts";
import { badCopybook } from "./tokens.ts";

/** A data item, and where it is. */
export interface DataItem {
  readonly entry: Entry;
  /** Its key in an item. Undefined for FILLER, and for a group whose members stand in the object around it. */
  readonly name: string | undefined;
  /** From the start of the record, in the first occurrence, with every table at its full size. */
  readonly offset: number;
  /** Of one occurrence. */
  readonly size: number;
  /** Whether it may be elsewhere than at `offset`: it is in a table, or after one of variable length. */
  readonly moves: boolean;
  /** The groups around it, from the outside in. */
  readonly parents: readonly Entry[];
  /** The item that OCCURS DEPENDING ON names. */
  readonly counter: DataItem | undefined;
  /** Undefined for a group. */
  readonly storage: Storage | undefined;
  readonly areas: readonly Area[];
}

/** The views of the same bytes: an item, and those that redefine it. */
export type Area = readonly DataItem[];

/** A copybook's bytes. Its records of level 01 are views of one area, as they are in a COBOL file. */
export function layOut(copybook: string): readonly Area[] {
  const entries = parseEntries(copybook);
  const records = entries.filter(({ level }) => level === 1);
  // A copybook may leave its level 01 to the program that copies it.
  if (records.length === 0)
    return [[new Placing().item({ line: 1, level: 1, name: undefined, children: entries, conditions: [] }, 0, TOP)]];
  if (records.length < entries.length)
    throw badCopybook(records[0]?.line ?? 1, "items stand above the first level 01.");
  return [records.map((record) => new Placing().item(record, 0, TOP))];
}

/** The bytes that an item takes with all its occurrences. */
export function extentOf({ size, entry }: DataItem): number {
  return size * (entry.occurs?.max ?? 1);
}

/** The offset after the last of these areas. */
export function endOf(areas: readonly Area[]): number {
  return (areas.at(-1) ?? []).reduce((end, view) => Math.max(end, view.offset + extentOf(view)), 0);
}

/** Every item, at any depth, in the copybook's order. */
export function itemsIn(areas: readonly Area[]): DataItem[] {
  return areas.flat().flatMap((item) => [item, ...itemsIn(item.areas)]);
}

/** COBOL ignores case. */
export function isNamed({ name }: Entry, wanted: string): boolean {
  return name?.toUpperCase() === wanted.toUpperCase();
}

/** What an item takes over from the groups around it. */
interface Surroundings {
  readonly parents: readonly Entry[];
  readonly usage: Usage;
  readonly sign: SignClause | undefined;
}

const TOP: Surroundings = { parents: [], usage: "DISPLAY", sign: undefined };

/** Gives the entries of one record their places, in order. */
class Placing {
  /** By their names in capitals. */
  readonly #earlier = new Map<string, DataItem[]>();
  #isAfterVariable = false;

  areas(entries: readonly Entry[], start: number, around: Surroundings): Area[] {
    const areas: DataItem[][] = [];
    for (const entry of entries) {
      const { redefines, line } = entry;
      const last = areas.at(-1);
      if (redefines === undefined) areas.push([this.item(entry, last ? endOf(areas) : start, around)]);
      else if (last?.some((view) => isNamed(view.entry, redefines)))
        last.push(this.item(entry, last[0]?.offset ?? start, around));
      else
        throw badCopybook(line, `REDEFINES must name the item just before it, at its level, and ${redefines} is not.`);
    }
    return areas;
  }

  item(entry: Entry, offset: number, { parents, ...around }: Surroundings): DataItem {
    const { line, name, children, occurs, usage = around.usage, sign = around.sign } = entry;
    if (children.length > 0 && entry.picture) throw badCopybook(line, "a group cannot have a PICTURE.");
    const path = [...parents, entry];
    const moves = this.#isAfterVariable || path.some((each) => each.occurs);
    const counter = occurs?.dependingOn && this.#counter(occurs.dependingOn, entry, parents);
    const storage = children.length === 0 ? storageOf(entry, usage, sign) : undefined;
    const areas = this.areas(children, offset, { parents: path, usage, sign });
    const size = storage?.size ?? endOf(areas) - offset;
    const item = { entry, name, offset, size, moves, parents, counter, storage, areas };
    if (offset + extentOf(item) > MAX_RECORD_SIZE)
      throw badCopybook(line, `the record is larger than the limit of ${MAX_RECORD_SIZE} bytes.`);
    if (counter) this.#isAfterVariable = true;
    const key = name?.toUpperCase() ?? "";
    if (!this.#earlier.get(key)?.push(item)) this.#earlier.set(key, [item]);
    return item;
  }

  #counter([name = "", ...groups]: readonly string[], table: Entry, parents: readonly Entry[]): DataItem {
    const [counter, other] = (this.#earlier.get(name.toUpperCase()) ?? []).filter((item) =>
      groups.every((group) => item.parents.some((each) => isNamed(each, group))),
    );
    const refuse = (reason: string): never => {
      throw badCopybook(table.line, `DEPENDING ON names ${name}, which ${reason}.`);
    };
    if (!counter) return refuse("does not stand before the table, in the same record");
    if (other) return refuse("is the name of several items. Say which, with OF and its group");
    if (!isNumber(counter.storage) || counter.storage.scale !== 0) return refuse("is not a whole number");
    const isRepeated = [...counter.parents, counter.entry].some((each) => each.occurs && !parents.includes(each));
    return isRepeated ? refuse("is in another table") : counter;
  }
}
