import { extentOf, itemsIn, layOut, type Area, type DataItem } from "./layout.ts";
import { asRecord, keyOf } from "./plan.ts";
import { valueTypeOf } from "./storage.ts";

/** One line of a copybook's layout. */
export interface LayoutLine {
  readonly level: number;
  readonly name: string;
  readonly depth: number;
  /** From 0, and with every table at its full size. The length is that of all occurrences. */
  readonly offset: number;
  readonly length: number;
  readonly clauses: string;
}

/** A copybook's items in order, and the TypeScript type of what a reader gives for it. */
export function describeCopybook(copybook: string): { layout: LayoutLine[]; type: string } {
  const all = layOut(copybook);
  const layout = itemsIn(all).flatMap((item) => {
    const { entry, offset, parents } = item;
    const line = {
      level: entry.level,
      name: entry.name ?? "FILLER",
      depth: parents.length,
      offset,
      length: extentOf(item),
    };
    const conditions = entry.conditions.map(({ name }) => ({
      ...line,
      level: 88,
      name,
      depth: line.depth + 1,
      clauses: "",
    }));
    return [{ ...line, clauses: clausesOf(item) }, ...conditions];
  });
  const [records = []] = all;
  const isUnion = records.length > 1 && records[0]?.entry.level === 1;
  const shapes = isUnion ? records.map((record) => [[record]]) : [asRecord(all)];
  return { layout, type: `type Item = ${shapes.map((areas) => objectType(areas, "")).join(" | ")};` };
}

const USAGES = { packed: "COMP-3", binary: "COMP", native: "COMP-5", text: "", zoned: "", edited: "" };

function clausesOf({ entry: { picture, redefines, occurs }, storage }: DataItem): string {
  const sign = storage?.kind === "zoned" && storage.sign;
  return [
    redefines && `REDEFINES ${redefines}`,
    picture,
    storage && (storage.kind === "float" ? `COMP-${storage.size / 4}` : USAGES[storage.kind]),
    sign && `SIGN ${sign.isLeading ? "LEADING" : "TRAILING"}${sign.isSeparate ? " SEPARATE" : ""}`,
    occurs?.dependingOn
      ? `OCCURS ${occurs.min} TO ${occurs.max} DEPENDING ON ${occurs.dependingOn.join(" OF ")}`
      : occurs && `OCCURS ${occurs.max}`,
  ]
    .filter(Boolean)
    .join(" ");
}

function objectType(areas: readonly Area[], indent: string): string {
  return ["{", ...members(areas, `${indent}  `, false), `${indent}}`].join("\n");
}

/** A view is optional, since `redefines` may choose another. */
function members(areas: readonly Area[], indent: string, isInView: boolean): string[] {
  return areas.flatMap((area) =>
    area.flatMap((item) => {
      const [key, isOptional] = [keyOf(item), isInView || area.length > 1];
      if (key === undefined) return members(item.areas, indent, isOptional);
      const type = item.storage ? valueTypeOf(item.storage) : objectType(item.areas, indent);
      const name = /^[A-Z]\w*$/i.test(key) ? key : JSON.stringify(key);
      return `${indent}${name}${isOptional ? "?" : ""}: ${type}${item.entry.occurs ? "[]" : ""};`;
    }),
  );
}
