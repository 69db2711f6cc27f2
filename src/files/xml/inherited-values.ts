import { BadValue, show } from "../../values/bad-value.ts";
import { isAt, isNamed, type Tag } from "./element-path.ts";
import { isDeclaration, type Attributes } from "./namespace-scope.ts";
import { RecordBuilder } from "./record-builder.ts";
import type { XmlElement, XmlReaderOptions, XmlValue } from "./xml.ts";

/** By key, the values that the next record inherits. Each lasts until the element at its `depth` ends. */
export type Inherited = Readonly<Record<string, { readonly depth: number; readonly values: readonly XmlValue[] }>>;

interface Rule {
  readonly key: string;
  readonly written: string;
  readonly path: readonly string[];
  readonly attribute: string | undefined;
  readonly isOptional: boolean;
  /** It has a scope while it is inside the element that `path` names. */
  readonly builder: RecordBuilder;
}

/** Gathers what `inherit` names from the XML outside the records. Its methods throw a BadValue if that cannot be done. */
export class InheritedValues {
  /** It is replaced and never changed, since positions keep it. */
  held: Inherited;
  readonly #options: XmlReaderOptions;
  readonly #rules: readonly Rule[];
  /** The keys that were found since the last record. Found again, they repeat, and otherwise they replace. */
  readonly #fresh = new Set<string>();

  constructor(options: XmlReaderOptions, held: Inherited = {}) {
    this.held = held;
    this.#options = options;
    this.#rules = Object.entries(options.inherit ?? {}).map(([key, written]) => {
      const [path = "", attribute] = written.replace(/\?$/, "").split("/@");
      const builder = new RecordBuilder(options);
      return { key, written, path: path.split("/"), attribute, isOptional: written.endsWith("?"), builder };
    });
  }

  get isGathering(): boolean {
    return this.#rules.some(({ builder }) => builder.scope);
  }

  open(tag: Tag, attributes: Attributes | undefined, ancestors: readonly Tag[]): void {
    const { namespaces } = this.#options;
    for (const rule of this.#rules) {
      const { builder, path, attribute } = rule;
      if (!builder.scope && !isAt(path, tag, ancestors, namespaces)) continue;
      if (attribute === undefined) builder.open(tag.name, attributes, tag.scope);
      else {
        for (const [name, value] of Object.entries(attributes ?? {})) {
          if (!isDeclaration(name) && isNamed(attribute, { ...tag, name }, namespaces, false))
            this.#hold(rule, value, ancestors.length + 1);
        }
      }
    }
  }

  text(text: string): void {
    for (const { builder } of this.#rules) builder.text(text);
  }

  /** `depth` is that of the element which ends, counted from 1. */
  close(depth: number): void {
    for (const rule of this.#rules) {
      const value = rule.builder.close(true);
      if (value instanceof BadValue) throw value;
      if (value !== undefined) this.#hold(rule, value, depth);
    }
    this.held = Object.fromEntries(Object.entries(this.held).filter(([, each]) => each.depth < depth));
  }

  addTo(item: XmlElement | BadValue): void {
    this.#fresh.clear();
    for (const { key, written, isOptional, builder } of this.#rules) {
      const values = this.held[key]?.values;
      if (builder.scope) throw new BadValue(`${show(written)} in \`inherit\` holds the records. Name a part of it.`);
      if (!values && !isOptional) {
        throw new BadValue(
          `no ${show(written)} stands before this record. A path in \`inherit\` starts at an element around the ` +
            'record, and ends in "?" if the value may be missing.',
        );
      }
      if (item instanceof BadValue) continue;
      if (Object.hasOwn(item, key))
        throw new BadValue(`the record has its own ${show(key)}. Rename that of \`inherit\`.`);
      const isList = values && (values.length > 1 || this.#options.arrays?.includes(key));
      const value = isList ? [...values] : (values?.[0] ?? null);
      item[key] = typeof value === "string" ? value : structuredClone(value);
    }
  }

  #hold({ key, path }: Rule, value: XmlValue, depth: number): void {
    const earlier = (this.#fresh.has(key) && this.held[key]?.values) || [];
    this.held = { ...this.held, [key]: { depth: depth + 1 - path.length, values: [...earlier, value] } };
    this.#fresh.add(key);
  }
}
