import { escapeAttribute } from "./xml-text.ts";

export type Attributes = Readonly<Record<string, string>>;

export interface Name {
  /** Empty for no namespace, and undefined if the prefix is not declared. */
  readonly uri: string | undefined;
  readonly local: string;
}

const COLON = 58;

export function isDeclaration(attribute: string): boolean {
  return attribute === "xmlns" || attribute.startsWith("xmlns:");
}

export function localName(name: string): string {
  // Names are short, and a loop looks through one in less time than a call to indexOf takes.
  for (let at = name.length - 2; at > 0; at--) if (name.charCodeAt(at) === COLON) return name.slice(at + 1);
  return name;
}

/** The namespaces in force at one element. An element that declares none shares its parent's. */
export class NamespaceScope {
  readonly #parent: NamespaceScope | undefined;
  /** By the name of the attribute that declares each. */
  readonly #declared: ReadonlyMap<string, string>;

  constructor(parent?: NamespaceScope, declared = new Map([["xmlns:xml", "http://www.w3.org/XML/1998/namespace"]])) {
    this.#parent = parent;
    this.#declared = declared;
  }

  inside(attributes: Attributes | undefined): NamespaceScope {
    if (!attributes) return this;
    let declared: Map<string, string> | undefined;
    for (const name in attributes) if (isDeclaration(name)) (declared ??= new Map()).set(name, attributes[name] ?? "");
    return declared ? new NamespaceScope(this, declared) : this;
  }

  /** The default namespace is for elements alone. */
  resolve(name: string, isElement: boolean): Name {
    const colon = name.indexOf(":");
    if (colon < 0) return { uri: (isElement ? this.#find("xmlns") : undefined) ?? "", local: name };
    return { uri: this.#find(`xmlns:${name.slice(0, colon)}`), local: name.slice(colon + 1) };
  }

  /** The attributes that declare this scope's own namespaces. */
  declarations(): string {
    return [...this.#declared].map(([name, uri]) => ` ${name}="${escapeAttribute(uri)}"`).join("");
  }

  #find(attribute: string): string | undefined {
    return this.#declared.get(attribute) ?? (this.#parent && this.#parent.#find(attribute));
  }
}
