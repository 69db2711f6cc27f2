import { EventEmitter } from "node:events";
import { types } from "node:util";

/** One part of what an object holds, such as its properties or a Map's entries, as a flat list of values. */
export interface StatePart<Target extends object = object> {
  /** Writes the values into `list` from index `at`, and returns the index after the last. */
  read(target: Target, list: unknown[], at: number): number;
  /** Makes the target hold `values` again. Returns false if it does not let itself be changed. */
  write(target: Target, values: readonly unknown[]): boolean;
}

type Properties = Record<PropertyKey, unknown>;

function properties(read: StatePart<Properties>["read"]): StatePart {
  const write = (target: Properties, values: readonly unknown[]): boolean => {
    const present: unknown[] = [];
    read(target, present, 0);
    // The order of keys is that of a file's columns, so from the first key that is out of place all are added anew.
    let same = 0;
    while (same < present.length && present[same] === values[same]) same += 2;
    let isDone = true;
    for (let at = same; at < present.length; at += 2) isDone &&= Reflect.deleteProperty(target, present[at] as string);
    for (let at = 0; at < values.length; at += 2) {
      const [key, value] = [values[at] as PropertyKey, values[at + 1]];
      const old = Object.getOwnPropertyDescriptor(target, key);
      if (!old) isDone &&= Reflect.defineProperty(target, key, { ...ORDINARY, value });
      else if ((old.set || !old.get) && !Object.is(present[at + 1], value)) isDone &&= Reflect.set(target, key, value);
    }
    return isDone;
  };
  return { read, write };
}

const ORDINARY = { writable: true, enumerable: true, configurable: true };

/** The quick one, for plain objects without symbols as keys. It throws if a getter does. */
export const ENUMERABLE = properties((target, list, at) => {
  for (const key in target) {
    list[at++] = key;
    list[at++] = target[key];
  }
  return at;
});

/** All own properties but getters. */
export const FIELDS = properties((target, list, at) => {
  for (const key of Reflect.ownKeys(target)) {
    const field = Object.getOwnPropertyDescriptor(target, key);
    if (!field || !("value" in field)) continue;
    list[at++] = key;
    list[at++] = field.value;
  }
  return at;
});

export const ELEMENTS: StatePart<unknown[]> = {
  read(target, list, at) {
    for (let index = 0; index < target.length; index++) list[at++] = target[index];
    return at;
  },
  write: (target, values) =>
    Reflect.set(target, "length", values.length) && values.every((value, index) => Reflect.set(target, index, value)),
};

export const ENTRIES: StatePart<Map<unknown, unknown>> = {
  read(target, list, at) {
    if (target.size === 0) return at;
    for (const [key, value] of target) {
      list[at++] = key;
      list[at++] = value;
    }
    return at;
  },
  write(target, values) {
    Map.prototype.clear.call(target);
    for (let at = 0; at < values.length; at += 2) Map.prototype.set.call(target, values[at], values[at + 1]);
    return true;
  },
};

const MEMBERS: StatePart<Set<unknown>> = {
  read(target, list, at) {
    for (const member of target) list[at++] = member;
    return at;
  },
  write(target, values) {
    Set.prototype.clear.call(target);
    for (const member of values) Set.prototype.add.call(target, member);
    return true;
  },
};

/** For an object that holds one primitive value. */
function single<Target extends object, Value>(
  get: (target: Target) => Value,
  set: (target: Target, value: Value) => unknown,
): StatePart<Target> {
  return {
    read: (target, list, at) => ((list[at] = get(target)), at + 1),
    write: (target, [value]) => (set(target, value as Value), Object.is(get(target), value)),
  };
}

function bytesOf(target: ArrayBufferView | ArrayBuffer): Buffer {
  if (!ArrayBuffer.isView(target)) return Buffer.from(target);
  return Buffer.from(target.buffer, target.byteOffset, target.byteLength);
}

const BYTES = single(
  (target: ArrayBufferView | ArrayBuffer) => bytesOf(target).toString("latin1"),
  (target, bytes) => bytesOf(target).write(bytes, "latin1"),
);
const TIME = single(
  (date: Date) => date.getTime(),
  (date, time) => date.setTime(time),
);
const HREF = single(
  (url: URL) => url.href,
  (url, href) => (url.href = href),
);

const partsByPrototype = new WeakMap<object, readonly StatePart[] | null>();

/** The parts that make up an instance's state, or null if some of it is out of reach. */
export function partsOf(instance: object, prototype: object): readonly StatePart[] | null {
  let parts = partsByPrototype.get(prototype);
  if (parts === undefined) partsByPrototype.set(prototype, (parts = findParts(instance, prototype)));
  return parts;
}

function findParts(instance: object, prototype: object): readonly StatePart[] | null {
  if (ArrayBuffer.isView(instance) || types.isArrayBuffer(instance)) return [BYTES];
  if (instance instanceof URL) return [HREF];
  const tag = Object.prototype.toString.call(instance);
  if (/ (Promise|Temporal\.|Intl\.)/.test(tag)) return [];
  // What a stream, a connection or an iterator has given cannot be given back to it.
  if (instance instanceof EventEmitter || /Iterator|Generator/.test(tag) || hidesState(prototype)) return null;
  if (Array.isArray(instance)) return [ELEMENTS];
  if (types.isMap(instance)) return [ENTRIES, FIELDS];
  if (types.isSet(instance)) return [MEMBERS, FIELDS];
  return types.isDate(instance) ? [TIME, FIELDS] : [FIELDS];
}

/** The built-in classes whose state the parts above cover, or which never change. */
const COVERED = /^(Object|Array|Map|Set|Date|RegExp|String|Number|Boolean|\w*Error)$/;

/** The use of a private field, as it is written and as TypeScript, Babel, SWC and esbuild compile it. */
const PRIVATE_FIELD = /\.#[\w$]+(?![\w$(])|class_?private_?field|__private/i;

function hidesState(prototype: object | null): boolean {
  if (prototype === null) return false;
  const constructor: unknown = Object.getOwnPropertyDescriptor(prototype, "constructor")?.value;
  if (typeof constructor === "function") {
    const source = Function.prototype.toString.call(constructor);
    if (source.endsWith("[native code] }") ? !COVERED.test(constructor.name) : PRIVATE_FIELD.test(source)) return true;
  }
  return hidesState(Object.getPrototypeOf(prototype) as object | null);
}
