import { BadValue, show } from "../../values/bad-value.ts";
import { isDeclaration, type Attributes, type NamespaceScope } from "./namespace-scope.ts";
import type { XmlElement, XmlReaderOptions, XmlValue } from "./xml.ts";

const SCHEMA_INSTANCE = "http://www.w3.org/2001/XMLSchema-instance";

/** An attribute or a child of an element. */
interface Member {
  readonly key: string;
  /** As the file spells it. */
  readonly name: string;
  readonly scope: NamespaceScope;
  value: XmlValue;
  previous: Member | undefined;
}

interface Node extends Member {
  readonly parent: Node | undefined;
  /** The index of its first piece of text among the record's. */
  readonly start: number;
  members: XmlElement | undefined;
  last: Member | undefined;
  text: string;
  hasChildren: boolean;
  hasRepeats: boolean;
  isNil: boolean;
}

/** Makes an item of the tags and text of one record. */
export class RecordBuilder {
  readonly #prefixes: ReadonlyMap<string | undefined, string>;
  readonly #arrays: ReadonlySet<string>;
  readonly #texts: ReadonlySet<string>;
  readonly #isNamed: boolean;
  #pieces: string[] = [];
  #node: Node | undefined;
  #problem: BadValue | undefined;
  /** Whether the record has a prefix or a declaration, without which names that are alike are the same. */
  #hasNamespaces = false;

  /** With `isNamed`, an item has the name of its element as `"#name"`. */
  constructor({ namespaces = {}, arrays, texts }: XmlReaderOptions, isNamed = false) {
    this.#prefixes = new Map(Object.entries(namespaces).map(([prefix, uri]) => [uri, prefix]));
    this.#arrays = new Set(arrays);
    this.#texts = new Set(texts);
    this.#isNamed = isNamed;
  }

  /** The scope of the innermost open element, or undefined between records. */
  get scope(): NamespaceScope | undefined {
    return this.#node?.scope;
  }

  open(name: string, attributes: Attributes | undefined, scope: NamespaceScope): void {
    const parent = this.#node;
    const key = this.#keyOf(name, scope, true);
    const node: Node = {
      key,
      name,
      scope,
      value: null,
      previous: undefined,
      parent,
      start: this.#pieces.length,
      members: !parent && this.#isNamed ? { "#name": key } : undefined,
      last: undefined,
      text: "",
      hasChildren: false,
      hasRepeats: false,
      isNil: false,
    };
    if (parent) parent.hasChildren = true;
    this.#node = node;
    if (!attributes) return;
    for (const name in attributes) {
      const value = attributes[name] ?? "";
      if (isDeclaration(name)) this.#hasNamespaces = true;
      else if (name.endsWith(":nil") && scope.resolve(name, false).uri === SCHEMA_INSTANCE) {
        node.isNil = value === "true" || value === "1";
      } else this.#link(node, { key: `@${this.#keyOf(name, scope, false)}`, name, scope, value, previous: undefined });
    }
  }

  text(text: string): void {
    if (!this.#node) return;
    this.#node.text += text;
    this.#pieces.push(text);
  }

  /** Makes the record unreadable. */
  refuse(reason: string): void {
    this.#problem ??= new BadValue(reason);
  }

  /** Returns the record, if this was its end tag. With `asChild`, one that has only text is that text. */
  close(): XmlElement | BadValue | undefined;
  close(asChild: true): XmlValue | BadValue | undefined;
  close(asChild = false): XmlValue | BadValue | undefined {
    const node = this.#node;
    if (!node) return undefined;
    const { parent } = node;
    this.#node = parent;
    node.value = this.#valueOf(node, !parent && !asChild);
    if (parent) {
      this.#link(parent, node);
      return undefined;
    }
    const problem = this.#problem;
    [this.#problem, this.#pieces, this.#hasNamespaces] = [undefined, [], false];
    return problem ?? node.value;
  }

  #valueOf(node: Node, isRecord: boolean): XmlValue {
    const isText = this.#texts.size > 0 && this.#texts.has(node.key);
    const hasText = isText || (node.text !== "" && (!node.hasChildren || /[^ \t\n\r]/.test(node.text)));
    const text = hasText && node.hasChildren ? this.#pieces.slice(node.start).join("") : node.text;
    if (!isRecord && (isText || !node.members)) return node.isNil && text === "" ? null : text;
    if (node.hasRepeats && this.#hasNamespaces) this.#separate(node);
    if (hasText) this.#add(node, "#text", text);
    return node.members ?? {};
  }

  #keyOf(name: string, scope: NamespaceScope, isElement: boolean): string {
    if (this.#prefixes.size === 0 && !name.includes(":")) return name;
    this.#hasNamespaces = true;
    const { uri, local } = scope.resolve(name, isElement);
    if (uri === undefined) this.refuse(`The prefix of ${show(name)} is not declared as a namespace.`);
    const prefix = this.#prefixes.get(uri);
    return prefix ? `${prefix}:${local}` : local;
  }

  /** Names of different namespaces that have come to share a key get the file's own prefixes back. */
  #separate(node: Node): void {
    const members: Member[] = [];
    for (let member = node.last; member; member = member.previous) members.push(member);
    const shared = sharedKeys(members.reverse());
    if (shared.size === 0) return;
    const renamed = members.map((member) => {
      const { key, name, scope } = member;
      const isAttribute = key.startsWith("@");
      if (!shared.has(key) || this.#prefixes.has(scope.resolve(name, !isAttribute).uri)) return member;
      return { ...member, key: isAttribute ? `@${name}` : name };
    });
    for (const key of sharedKeys(renamed)) {
      this.refuse(`${show(key)} stands for names of two namespaces. Give each its own prefix in \`namespaces\`.`);
    }
    node.members = !node.parent && this.#isNamed ? { "#name": node.key } : {};
    for (const { key, value } of renamed) this.#add(node, key, value);
  }

  #link(node: Node, member: Member): void {
    member.previous = node.last;
    node.last = member;
    this.#add(node, member.key, member.value);
  }

  #add(node: Node, key: string, value: XmlValue): void {
    const members = (node.members ??= {});
    const earlier = members[key];
    if (earlier !== undefined && Object.hasOwn(members, key)) {
      node.hasRepeats = true;
      if (Array.isArray(earlier)) earlier.push(value);
      else members[key] = [earlier, value];
      return;
    }
    if (key === "__proto__")
      Object.defineProperty(members, key, { enumerable: true, writable: true, configurable: true });
    members[key] = this.#arrays.size > 0 && this.#arrays.has(key) ? [value] : value;
  }
}

/** The keys that members of more than one namespace have. */
function sharedKeys(members: readonly Member[]): Set<string> {
  const [firsts, shared] = [new Map<string, Member>(), new Set<string>()];
  const uriOf = ({ key, name, scope }: Member): string | undefined => scope.resolve(name, !key.startsWith("@")).uri;
  for (const member of members) {
    const first = firsts.get(member.key);
    if (!first) firsts.set(member.key, member);
    else if ((first.name !== member.name || first.scope !== member.scope) && uriOf(first) !== uriOf(member))
      shared.add(member.key);
  }
  return shared;
}
