import { BadValue, show } from "../../values/bad-value.ts";
import { isDeclaration, type Attributes, type NamespaceScope } from "./namespace-scope.ts";
import type { XmlElement, XmlReaderOptions, XmlValue } from "./xml.ts";

const SCHEMA_INSTANCE = "http://www.w3.org/2001/XMLSchema-instance";

interface Node {
  readonly parent: Node | undefined;
  readonly key: string;
  readonly scope: NamespaceScope;
  members: XmlElement | undefined;
  text: string;
  hasChildren: boolean;
  isNil: boolean;
}

/** Makes an item of the tags and text of one record. */
export class RecordBuilder {
  readonly #prefixes: ReadonlyMap<string | undefined, string>;
  readonly #arrays: ReadonlySet<string>;
  #node: Node | undefined;
  #problem: BadValue | undefined;

  constructor({ namespaces = {}, arrays }: XmlReaderOptions) {
    this.#prefixes = new Map(Object.entries(namespaces).map(([prefix, uri]) => [uri, prefix]));
    this.#arrays = new Set(arrays);
  }

  /** The scope of the innermost open element, or undefined between records. */
  get scope(): NamespaceScope | undefined {
    return this.#node?.scope;
  }

  open(name: string, attributes: Attributes | undefined, scope: NamespaceScope): void {
    const parent = this.#node;
    const key = this.#keyOf(name, scope, true);
    const node: Node = { parent, key, scope, members: undefined, text: "", hasChildren: false, isNil: false };
    if (parent) parent.hasChildren = true;
    this.#node = node;
    if (!attributes) return;
    for (const attribute in attributes) {
      const value = attributes[attribute] ?? "";
      if (isDeclaration(attribute)) continue;
      if (attribute.endsWith(":nil") && scope.resolve(attribute, false).uri === SCHEMA_INSTANCE) {
        node.isNil = value === "true" || value === "1";
      } else this.#add(node, `@${this.#keyOf(attribute, scope, false)}`, value);
    }
  }

  text(text: string): void {
    if (this.#node) this.#node.text += text;
  }

  /** Makes the record unreadable. */
  refuse(reason: string): void {
    this.#problem ??= new BadValue(reason);
  }

  /** Returns the record, if this was its end tag. */
  close(): XmlElement | BadValue | undefined {
    const node = this.#node;
    if (!node) return undefined;
    const { parent, text } = node;
    this.#node = parent;
    const hasText = text !== "" && (!node.hasChildren || /[^ \t\n\r]/.test(text));
    if (hasText && (node.members || !parent)) this.#add(node, "#text", text);
    if (parent) {
      this.#add(parent, node.key, node.members ?? (node.isNil && !hasText ? null : text));
      return undefined;
    }
    const problem = this.#problem;
    this.#problem = undefined;
    return problem ?? node.members ?? {};
  }

  #keyOf(name: string, scope: NamespaceScope, isElement: boolean): string {
    if (this.#prefixes.size === 0 && !name.includes(":")) return name;
    const { uri, local } = scope.resolve(name, isElement);
    if (uri === undefined) this.refuse(`The prefix of ${show(name)} is not declared as a namespace.`);
    const prefix = this.#prefixes.get(uri);
    return prefix ? `${prefix}:${local}` : local;
  }

  #add(node: Node, key: string, value: XmlValue): void {
    const members = (node.members ??= {});
    const earlier = members[key];
    if (earlier !== undefined && Object.hasOwn(members, key)) {
      if (Array.isArray(earlier)) earlier.push(value);
      else members[key] = [earlier, value];
      return;
    }
    if (key === "__proto__")
      Object.defineProperty(members, key, { enumerable: true, writable: true, configurable: true });
    members[key] = this.#arrays.size > 0 && this.#arrays.has(key) ? [value] : value;
  }
}
