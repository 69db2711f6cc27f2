/** The text that each entity of a DOCTYPE stands for, as it is declared. */
export type Declared = Readonly<Record<string, string>>;

/** A record's entities may expand to this many characters, and to so many more for each character of its own. */
const [ALWAYS_ALLOWED, MAX_EXPANSION] = [10_000, 100];
const MAX_LENGTH = 100_000;
const MAX_NESTING = 20;

const PREDEFINED = new Map(Object.entries({ amp: "&", lt: "<", gt: ">", quot: '"', apos: "'" }));

/** Comments and quoted text are matched so that a declaration inside one is passed over. */
const DECLARATION = /<!--.*?(?:-->|$)|<!ENTITY\s+([^\s%]+)\s+(?:"([^"]*)"|'([^']*)')?|"[^"]*"|'[^']*'/gs;
const REFERENCE = /&(#?[^\s&;]+);|[<&]/g;

export const UNKNOWN_ENTITY =
  "It uses an entity that its own DOCTYPE does not declare as plain text, or that expands beyond the limit. " +
  "Nothing is fetched.";

/** The entities that a DOCTYPE spells out. The first declaration of a name counts, even if it names a file. */
export function declaredIn(doctype: string): Declared {
  const found = new Map<string, string | undefined>();
  for (const [, name, double, single] of doctype.matchAll(DECLARATION)) {
    if (name && !found.has(name) && !PREDEFINED.has(name)) found.set(name, double ?? single);
  }
  return Object.fromEntries([...found].flatMap(([name, text]) => (text === undefined ? [] : [[name, text]])));
}

/** Expands declared entities, within a limit for each record. */
export class Entities {
  readonly #declared: ReadonlyMap<string, string>;
  readonly #texts = new Map<string, string | undefined>(PREDEFINED);
  #expanded = 0;

  constructor(declared: Declared) {
    this.#declared = new Map(Object.entries(declared));
  }

  startRecord(): void {
    this.#expanded = 0;
  }

  /** Undefined if the entity holds markup or itself, or is too much for a record that is `size` long so far. */
  expand(name: string, size: number): string | undefined {
    const text = this.#textOf(name, 0);
    this.#expanded += text?.length ?? 0;
    return this.#expanded <= ALWAYS_ALLOWED + MAX_EXPANSION * size ? text : undefined;
  }

  #textOf(name: string, depth: number): string | undefined {
    if (name.startsWith("#")) return characterOf(name);
    if (this.#texts.has(name)) return this.#texts.get(name);
    const declared = this.#declared.get(name);
    if (declared === undefined || depth > MAX_NESTING) return undefined;
    this.#texts.set(name, undefined);
    // XML replaces character references where an entity is declared, and parses the result where it is used.
    const source = declared.replace(/&(#\w+);/g, (whole, code: string) => characterOf(code) ?? whole);
    let [text, at] = ["", 0];
    for (const { 0: whole, 1: inner, index } of source.matchAll(REFERENCE)) {
      const part = inner === undefined ? undefined : this.#textOf(inner, depth + 1);
      if (part === undefined || text.length > MAX_LENGTH) return undefined;
      [text, at] = [text + source.slice(at, index) + part, index + whole.length];
    }
    this.#texts.set(name, (text += source.slice(at)));
    return text;
  }
}

function characterOf(reference: string): string | undefined {
  const code = Number(reference.replace("#", "0"));
  return /^#(\d+|x[\da-fA-F]+)$/.test(reference) && code > 0 && code <= 0x10ffff
    ? String.fromCodePoint(code)
    : undefined;
}
