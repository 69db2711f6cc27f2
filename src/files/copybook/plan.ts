import { JobDefinitionError } from "../../errors/errors.ts";
import { checkChoice, checkCount, checkKeys, checkObject, checkText } from "../../values/option-checks.ts";
import { listTitles } from "../fields/bindings.ts";
import { field, type Field, type Fields } from "../fields/field.ts";
import { checkControlRecords, type ControlRecord } from "../records/record-layout.ts";
import { endOf, extentOf, isNamed, itemsIn, layOut, type Area, type DataItem } from "./layout.ts";
import { FILLS, RECORD_FORMATS, type CopybookChoice, type CopybookControl, type CopybookOptions } from "./options.ts";
import { isCharacters, isNumber } from "./storage.ts";
import { badCopybook } from "./tokens.ts";

/** A copybook as the options apply it to one file. */
export interface Plan {
  readonly options: CopybookOptions;
  /** Everything that the copybook describes. */
  readonly items: readonly DataItem[];
  /** The records that are items. */
  readonly body: readonly Area[];
  readonly header: ControlPlan | undefined;
  readonly trailer: ControlPlan | undefined;
  /** Of the longest record. */
  readonly length: number;
}

export interface ControlPlan extends ControlRecord<never> {
  readonly areas: readonly Area[];
}

/** Refuses options that do not fit the copybook, or that leave open how its records are to be read. */
export function planOf(options: CopybookOptions): Plan {
  checkOptions(options);
  const { headerRecord, trailer: trailerRecord, recordLength } = options;
  const all = layOut(options.copybook);
  const items = itemsIn(all);
  checkNames(all, items, options);
  const controls = [headerRecord?.record, trailerRecord?.record];
  const body = asRecord(
    narrowed(all, (area) => {
      const choice = choiceFor(area, options);
      if (typeof choice === "string") return area.filter(({ name }) => name === choice);
      const views = area.filter(({ name }) => !name || !controls.includes(name));
      if (choice === undefined || views.length > 1) return views;
      throw new JobDefinitionError(
        `Every record but the header and the trailer is ${views[0]?.name}, so \`redefines\` has nothing to choose. Drop it there.`,
      );
    }),
  );
  const [header, trailer] = [headerRecord, trailerRecord].map((each) => each && controlPlan(all, each, options));
  checkControlRecords({ headerRecord: header, trailer });
  const layouts = [body, header?.areas ?? [], trailer?.areas ?? []];
  for (const areas of layouts) checkLayout(areas, options);
  for (const control of [header, trailer]) checkTotals(control, body);
  const longest = Math.max(...layouts.map((areas) => fullLength(areas, all)));
  if (longest > (recordLength ?? longest))
    throw new JobDefinitionError(
      `The copybook describes ${longest} bytes, beyond the \`recordLength\` of ${recordLength}.`,
    );
  return { options, items, body, header, trailer, length: recordLength ?? longest };
}

/** A record of level 01 that redefines another is as long as that, as any other view is. */
function fullLength(areas: readonly Area[], [records = []]: readonly Area[]): number {
  const redefined = areas
    .flat()
    .flatMap(({ entry: { redefines } }) => records.filter((each) => redefines && isNamed(each.entry, redefines)));
  return endOf([[...areas.flat(), ...redefined]]);
}

/** A key that the items lack would add nothing, and so make a total of zero. */
function checkTotals(control: ControlPlan | undefined, body: readonly Area[]): void {
  const keys = body.flat().flatMap(keysOf);
  for (const [name, { key }] of Object.entries(control?.totals ?? {})) {
    if (key === undefined || keys.includes(key)) continue;
    throw new JobDefinitionError(
      `The total "${name}" adds up "${key}", and the items have only ${listTitles(keys)}. ` +
        "For a field within a group, give the total a function of the item.",
    );
  }
}

/** What `redefines` says of an area, under the name of any of its views. */
export function choiceFor(area: Area, { redefines = {} }: CopybookOptions): CopybookChoice | undefined {
  if (area.length < 2) return undefined;
  return area.map(({ name }) => ownValue(redefines, name)).find((choice) => choice !== undefined);
}

export function ownValue<Value>(object: Readonly<Record<string, Value>> = {}, key?: string): Value | undefined {
  return key !== undefined && Object.hasOwn(object, key) ? object[key] : undefined;
}

/** `fields`, and as sensitive each other field of an item that shows some bytes of a sensitive one. */
export function withSensitiveViews({ body, options }: Plan): Fields {
  const isSensitive = ({ name }: DataItem): boolean => ownValue(options.fields, name)?.options.sensitive === true;
  const overlap = (a: DataItem, b: DataItem): boolean =>
    a.moves || b.moves || (a.offset < b.offset + b.size && b.offset < a.offset + a.size);
  const shared = [body, ...itemsIn(body).map(({ areas }) => areas)]
    .flat()
    .filter((area) => area.length > 1 && choiceFor(area, options) === undefined);
  const names = shared.flatMap((area) => {
    const views = area.map((view) => itemsIn([[view]]).filter(({ storage }) => storage));
    return views.flatMap((own) => {
      const hidden = views.flatMap((other) => (other === own ? [] : other.filter(isSensitive)));
      return own.flatMap((item) => (item.name && hidden.some((each) => overlap(each, item)) ? item.name : []));
    });
  });
  return { ...options.fields, ...Object.fromEntries(names.map((name) => [name, field.text().sensitive()])) };
}

/** The keys that an item adds to the object around it. A group without a name adds those of its members. */
export function keysOf(item: DataItem): string[] {
  if (item.name !== undefined) return [item.name];
  const members = item.areas.flat().flatMap(keysOf);
  return item.entry.occurs && members.length > 0 ? ["FILLER"] : members;
}

/** The key of an item that is a value, an object or an array of its own. */
export function keyOf(item: DataItem): string | undefined {
  return item.name ?? (item.entry.occurs ? keysOf(item)[0] : undefined);
}

/** The fields of a file's only record are the item's own, with no object between. */
export function asRecord(areas: readonly Area[]): readonly Area[] {
  const [only, other] = areas.flat();
  const isWrapper = only && !other && only.entry.level === 1 && !only.storage && !only.entry.occurs;
  return isWrapper ? [[{ ...only, name: undefined }]] : areas;
}

/** The layout with only those views of each area that `keep` gives. */
function narrowed(areas: readonly Area[], keep: (area: Area) => Area): Area[] {
  return areas.map((area) => keep(area).map((item) => ({ ...item, areas: narrowed(item.areas, keep) })));
}

/** A control record's values are flat, and do not include its prefix. */
function controlPlan(all: readonly Area[], control: CopybookControl<never>, options: CopybookOptions): ControlPlan {
  const { record, prefix } = control;
  const leadsThere = (view: DataItem): boolean => itemsIn([[view]]).some(({ name }) => name === record);
  const flat = (areas: readonly Area[]): Area[] =>
    areas.map((area) =>
      area.map((item) => {
        const isValue = item.entry.occurs ?? (item.storage && item.offset + item.size > prefix.length);
        return { ...item, name: isValue ? item.name : undefined, areas: flat(item.areas) };
      }),
    );
  const areas = flat(narrowed(all, (area) => (area.some(leadsThere) ? area.filter(leadsThere) : area.slice(0, 1))));
  const fields = itemsIn(areas).flatMap((item) =>
    item.name && !item.entry.occurs ? [[item.name, ownValue(options.fields, item.name) ?? fieldOf(item)] as const] : [],
  );
  return { ...control, areas, fields: Object.fromEntries(fields) };
}

function fieldOf({ storage }: DataItem): Field<unknown> {
  return (isNumber(storage) ? field.decimal({ scale: Math.max(storage.scale, 0) }) : field.text()).optional();
}

function checkOptions(options: CopybookOptions): void {
  const { recordFormat, rdw, redefines = {}, nullIf = [], headerRecord, trailer } = options;
  checkText(options.copybook, "`copybook`, the text of the copybook,");
  checkText(options.encoding, '`encoding`, such as "ibm037" or "ascii",');
  checkChoice(recordFormat, "recordFormat", RECORD_FORMATS);
  checkChoice(options.occurs, "occurs", ["shift", "full"]);
  checkChoice(options.floats, "floats", ["ibm", "ieee"]);
  checkChoice(options.overpunch, "overpunch", ["ibm", "ascii"]);
  checkCount(options.recordLength, "recordLength");
  checkObject(redefines, "`redefines`");
  for (const fill of nullIf) checkChoice(fill, "nullIf", FILLS);
  if (rdw) checkKeys(rdw, ["littleEndian", "countsItself"], "`rdw`");
  if (rdw && recordFormat !== "variable") throw new JobDefinitionError('`rdw` needs `recordFormat: "variable"`.');
  if (recordFormat === "unframed" && options.recordLength)
    throw new JobDefinitionError('The length of an "unframed" record follows from its fields. Drop `recordLength`.');
  for (const control of [headerRecord, trailer].filter((each) => each !== undefined)) {
    checkKeys(control, ["record", "prefix", "totals", "values"], "A control record");
    checkText(control.record, "A control record's `record`");
    checkText(control.prefix, "A control record's `prefix`");
  }
}

function checkNames(all: readonly Area[], items: readonly DataItem[], options: CopybookOptions): void {
  const shared = [all, ...items.map(({ areas }) => areas)].flat().filter((area) => area.length > 1);
  const check = (option: string, name: string | undefined, among: readonly DataItem[], what: string): void => {
    if (name === undefined || among.some((item) => item.name === name)) return;
    const names = among.flatMap((item) => item.name ?? []).slice(0, 20);
    throw new JobDefinitionError(
      `\`${option}\` names "${name}", which is no ${what}. The copybook has: ${names.join(", ") || "none"}.`,
    );
  };
  const elementary = items.filter(({ storage }) => storage);
  for (const name of Object.keys(options.fields ?? {})) check("fields", name, elementary, "elementary item");
  for (const option of ["headerRecord", "trailer"] as const)
    check(option, options[option]?.record, shared.flat(), "record or view beside that of the items");
  const ofItems = shared
    .flat()
    .filter(({ name }) => name !== options.headerRecord?.record && name !== options.trailer?.record);
  for (const [name, choice] of Object.entries(options.redefines ?? {})) {
    check("redefines", name, ofItems, "item that shares its bytes");
    if (typeof choice === "function") continue;
    if (typeof choice !== "string") {
      checkKeys(choice, ["by", "when", "otherwise"], `The choice for "${name}"`);
      checkText(choice.by, "`by`");
      checkObject(choice.when, "`when`");
      check("by", choice.by, elementary, "elementary item");
    }
    const named = typeof choice === "string" ? [choice] : [...Object.values(choice.when), choice.otherwise];
    for (const area of shared.filter((views) => views.some((view) => view.name === name)))
      for (const view of named) check("redefines", view, area, `view of ${name}`);
  }
}

function checkLayout(areas: readonly Area[], options: CopybookOptions): void {
  const items = itemsIn(areas);
  const [records = []] = areas;
  const [first] = records;
  if (records.length > 1 && first?.entry.level === 1 && !choiceFor(records, options)) {
    const names = records.map(({ name = "FILLER" }) => name).join(", ");
    throw new JobDefinitionError(
      `The copybook has several records: ${names}. Say which one to take, or how to tell, in \`redefines: { "${first.name}": … }\`.`,
    );
  }
  checkKeysDiffer(areas, options);
  for (const item of items) {
    const { entry, storage, counter } = item;
    const refuse = (reason: string): never => {
      throw badCopybook(entry.line, `${entry.name ?? "FILLER"} ${reason}.`);
    };
    if (keyOf(item) !== undefined) checkKeysDiffer(item.areas, options);
    if (storage?.kind === "float" && item.name && !options.floats)
      refuse('is a float, and machines differ in those. Set `floats` to "ibm" or "ieee"');
    if (options.recordFormat === "lines" && storage && !isCharacters(storage))
      refuse('is not text, and its bytes could be taken for a line end. "lines" cannot hold it');
    if (!counter || options.occurs === "full") continue;
    if (isRedefined(item)) refuse('has DEPENDING ON within a REDEFINES, where nothing can shift. Set `occurs: "full"`');
    if (options.occurs === undefined && isFollowed(item, areas))
      refuse(
        "has DEPENDING ON, and more follows it. If that moves up to the table's last entry, as on a mainframe, set " +
          '`occurs: "shift"`. If the table keeps its size, set `occurs: "full"`',
      );
  }
}

function isRedefined({ parents, entry }: DataItem): boolean {
  return [...parents, entry].some((each, depth) => {
    const siblings = parents[depth - 1]?.children ?? [];
    return each.level > 1 && (each.redefines ?? siblings[siblings.indexOf(each) + 1]?.redefines) !== undefined;
  });
}

function isFollowed(table: DataItem, areas: readonly Area[]): boolean {
  const record = areas[0]?.find(({ entry }) => entry.level === 1 && entry === (table.parents[0] ?? table.entry));
  return table.offset + extentOf(table) < endOf(record ? [[record]] : areas);
}

function checkKeysDiffer(areas: readonly Area[], { conditions }: CopybookOptions): void {
  const seen = new Set<string>();
  const add = (item: DataItem): void => {
    const key = keyOf(item);
    const flags = conditions && !item.entry.occurs ? item.entry.conditions.map(({ name }) => name) : [];
    for (const name of key === undefined ? flags : [key, ...flags]) {
      if (seen.has(name))
        throw badCopybook(item.entry.line, `${name} is the name of two items in one group. Rename one.`);
      seen.add(name);
    }
    if (key === undefined) item.areas.flat().forEach(add);
  };
  areas.flat().forEach(add);
}
