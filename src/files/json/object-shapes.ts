import { generate, numberedKeys } from "../../runtime/generated-code.ts";
import { isPlainObject } from "../../values/value-kinds.ts";

/** The objects whose first keys are the same, in the same order. */
export interface Shape {
  /** The last of those keys with its quotes, in words of four bytes, and how many bytes that is. */
  readonly words: Int32Array;
  readonly size: number;
  readonly name: string;
  /** One for each key that has followed. */
  readonly next: Shape[];
  /** Makes an object that has just those keys, from their values. Undefined until such an object has been seen. */
  build: ((values: readonly unknown[], first: number) => unknown) | undefined;
}

/** An object of more keys is a dictionary, which JSON.parse makes as fast. */
const MAX_KEYS = 127;

/** Keys that are data, such as ids, must neither fill memory nor make the search for a key long. */
const [MAX_BRANCHES, MAX_SHAPES, MAX_BUILDERS, MAX_KEY_LENGTH] = [16, 4096, 128, 200];

/** The sequences of keys that a file's objects have had, as a tree. No path through it has a key twice. */
export class ObjectShapes {
  readonly root = shapeOf("");
  #shapes = 0;
  #builders = 0;

  /** Adds the objects in `value`, down to so many `levels`. */
  add(value: unknown, levels: number): void {
    if (levels === 0 || this.#builders >= MAX_BUILDERS || typeof value !== "object" || value === null) return;
    if (isPlainObject(value)) this.#addKeys(Object.keys(value));
    for (const member of Object.values(value)) this.add(member, levels - 1);
  }

  #addKeys(names: readonly string[]): void {
    if (names.length > MAX_KEYS) return;
    let shape = this.root;
    for (const name of names) {
      let next = shape.next.find((each) => each.name === name);
      if (!next) {
        if (shape.next.length === MAX_BRANCHES || this.#shapes === MAX_SHAPES || name.length > MAX_KEY_LENGTH) return;
        shape.next.push((next = shapeOf(name)));
        this.#shapes++;
      }
      shape = next;
    }
    if (shape.build) return;
    const entries = names.map((_, at) => `[key${at}]: values[first + ${at}]`);
    shape.build = generate(`return (values, first) => ({ ${entries.join(", ")} });`, numberedKeys(names));
    this.#builders++;
  }
}

function shapeOf(name: string): Shape {
  const spelt = Buffer.from(JSON.stringify(name));
  const padded = Buffer.concat([spelt], 4 * Math.ceil(spelt.length / 4));
  const words = Int32Array.from({ length: padded.length / 4 }, (_, word) => padded.readInt32LE(4 * word));
  return { words, size: spelt.length, name, next: [], build: undefined };
}
